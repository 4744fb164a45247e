package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
)

// booleans are the words that Compose takes for its own keys.
var booleans = map[string]bool{"true": true, "yes": true, "y": true, "on": true, "false": false, "no": false, "n": false, "off": false}

// settings decodes x-drover strictly: a misspelt key must not quietly leave an agent unprotected.
func (p *parser) settings(value any) Settings {
	var s Settings
	p.fill("x-drover", value, map[string]any{
		"min_uptime": &s.MinUptime, "ready_timeout": &s.ReadyTimeout, "drain_timeout": &s.DrainTimeout, "prompt_timeout": &s.PromptTimeout,
		"pinned": &s.Pinned, "job": &s.Job, "auto_upgrade": &s.AutoUpgrade, "api": &s.API, "halt": &s.Halt,
		"busy": &s.Busy, "prompt": &s.Prompt, "may_message": &s.MayMessage, "rollover": &s.Rollover,
	})
	s.MayMessage = sorted(s.MayMessage)
	p.positive("x-drover.ready_timeout", s.ReadyTimeout)
	p.positive("x-drover.prompt_timeout", s.PromptTimeout)
	return s
}

func (p *parser) rollover(key string, value any) *Rollover {
	var r Rollover
	p.fill(key, value, map[string]any{
		"handover": &r.Handover, "max_age": &r.MaxAge, "approval": &r.Approval,
		"request": &r.Request, "bootstrap": &r.Bootstrap, "prompt": &r.Prompt, "reset": &r.Reset,
	})
	if !path.IsAbs(r.Handover) {
		p.refuse(key+".handover", "%q is not an absolute path: name the file in the container that the agent writes", r.Handover)
	}
	p.positive(key+".max_age", r.MaxAge)
	return &r
}

func (p *parser) positive(key string, d *api.Duration) {
	if d != nil && *d == 0 {
		p.refuse(key, "0s leaves no time; leave the key out for its default")
	}
}

// fill stores each entry of a mapping through the pointer that fields has for its key.
func (p *parser) fill(key string, value any, fields map[string]any) {
	entries, ok := value.(map[string]any)
	if !ok && value != nil {
		p.refuse(key, "%s is not a mapping", show(value))
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if field, known := fields[name]; !known {
			p.refuse(key+"."+name, "unknown key; the keys here are %s", strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		} else if entries[name] != nil {
			p.store(key+"."+name, entries[name], field)
		}
	}
}

// store takes a scalar by its text, since a value that came from a variable is always a string.
func (p *parser) store(key string, value, field any) {
	text, ok := scalar(value)
	var want string
	switch field := field.(type) {
	case *string:
		*field, want = text, "text"
	case *bool:
		*field, ok = booleans[strings.ToLower(text)]
		want = "true or false"
	case **bool:
		*field, ok = new(bool), true
		p.store(key, value, *field)
	case **api.Duration:
		d, err := time.ParseDuration(text)
		*field, ok, want = new(api.Duration(d)), err == nil && d >= 0, "a duration, such as 30s or 10m"
	case *[]string:
		*field, ok = words(value)
		want = "a list of words, such as [a, b]"
	case **Rollover:
		*field, ok = p.rollover(key, value), true
	}
	if !ok {
		p.refuse(key, "%s is not %s", show(value), want)
	}
}

func words(value any) (list []string, ok bool) {
	items, ok := value.([]any)
	for _, item := range items {
		word, isScalar := scalar(item)
		list, ok = append(list, word), ok && isScalar
	}
	return list, ok
}

func scalar(value any) (string, bool) {
	switch value.(type) {
	case string, bool, int, float64:
		return fmt.Sprint(value), true
	}
	return "", false
}

func show(value any) string { return string(must(json.Marshal(value))) }
