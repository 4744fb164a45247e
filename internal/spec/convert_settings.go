package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/drover/drover/internal/api"
)

// settings decodes a service's x-drover, which has inherited the project's defaults and so must be complete.
func (p *parser) settings(value any) Settings {
	s := p.decodeSettings(SettingsKey, value)
	if s.Rollover != nil && s.Rollover.Handover == "" {
		p.refuse(SettingsKey+".rollover.handover", "missing: give the absolute path of the file in the container that the agent writes")
	}
	if s.ProbeEvery > 0 && len(s.Probe) == 0 {
		p.refuse(SettingsKey+".probe_every", "there is no `probe` command to run")
	}
	if len(s.Undrain) > 0 && len(s.Drain) == 0 {
		p.refuse(SettingsKey+".undrain", "there is no `drain` command for it to undo")
	}
	return s
}

// decodeSettings is strict: a misspelt key must not quietly leave an agent unprotected.
func (p *parser) decodeSettings(key string, value any) Settings {
	var s Settings
	p.fill(key, value, map[string]any{
		"min_uptime": &s.MinUptime, "ready_timeout": &s.ReadyTimeout, "drain_timeout": &s.DrainTimeout, "prompt_timeout": &s.PromptTimeout,
		"pinned": &s.Pinned, "job": &s.Job, "auto_upgrade": &s.AutoUpgrade, "api": &s.API, "halt": &s.Halt,
		"busy": &s.Busy, "prompt": &s.Prompt, "may_message": &s.MayMessage, "rollover": &s.Rollover, "checkpoint": &s.Checkpoint,
		"probation": &s.Probation, "probe": &s.Probe, "probe_every": &s.ProbeEvery, "max_busy": &s.MaxBusy, "max_memory": (*byteSize)(&s.MaxMemory),
		"drain": &s.Drain, "undrain": &s.Undrain, "busy_every": &s.BusyEvery, "follow": &s.Follow, "min_age": &s.MinAge,
		"models": &s.Models, "budget": &s.Budget, "activity": &s.Activity,
	})
	s.MayMessage = sorted(s.MayMessage)
	p.positive(key+".ready_timeout", s.ReadyTimeout)
	s.Follow = strings.ToLower(s.Follow)
	if on, isBoolean := boolean(s.Follow); isBoolean && !on { // a service turns the project's default off
		s.Follow = ""
	}
	if !slices.Contains([]string{"", "patch", "minor", "major"}, s.Follow) {
		p.refuse(key+".follow", "%q is not patch, minor, major or false", s.Follow)
	}
	p.positive(key+".busy_every", s.BusyEvery)
	p.positive(key+".prompt_timeout", s.PromptTimeout)
	return s
}

func (p *parser) rollover(key string, value any) *Rollover {
	if on, ok := boolean(value); ok && !on {
		return nil
	}
	var r Rollover
	p.fill(key, value, map[string]any{
		"handover": &r.Handover, "max_age": &r.MaxAge, "approval": &r.Approval,
		"request": &r.Request, "bootstrap": &r.Bootstrap, "prompt": &r.Prompt, "reset": &r.Reset, "at": &r.At,
	})
	if r.Handover != "" && !path.IsAbs(r.Handover) {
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

// byteSize is a number of bytes, written as Compose writes mem_limit.
type byteSize int64

// store takes a scalar by its text, since a value that came from a variable is always a string.
func (p *parser) store(key string, value, field any) {
	text, ok := scalar(value)
	var want string
	switch field := field.(type) {
	case *string:
		*field, want = text, "text"
	case *bool:
		*field, ok = boolean(value)
		want = "true or false"
	case **bool:
		*field, ok = new(bool), true
		p.store(key, value, *field)
	case **api.Duration:
		d, err := time.ParseDuration(text)
		*field, ok, want = new(api.Duration(d)), err == nil && d >= 0, "a duration, such as 30s or 10m"
	case *api.Duration:
		d, err := time.ParseDuration(text)
		*field, ok, want = api.Duration(d), err == nil && d >= 0, "a duration, such as 30s or 10m"
	case *[]string:
		*field, ok = words(value)
		want = "a list of words, such as [a, b]"
	case *int:
		n, err := strconv.Atoi(text)
		*field, ok, want = n, err == nil && n > 0, "a whole number of 1 or more"
	case *byteSize:
		n, err := units.RAMInBytes(text)
		*field, ok, want = byteSize(n), err == nil && n >= 0 && n < math.MaxInt64, "a size, such as 500m or 10g"
	case **Checkpoint:
		*field, ok = p.checkpoint(key, value), true
	case *map[string]any:
		*field, ok = value.(map[string]any)
		want = "a mapping"
	case *Budget:
		p.fill(key, value, map[string]any{
			"tokens_per_hour": &field.TokensPerHour, "tokens_per_day": &field.TokensPerDay, "requests_per_hour": &field.RequestsPerHour,
		})
		ok = true
	case *Activity:
		p.fill(key, value, map[string]any{"settle": &field.Settle, "tool_timeout": &field.ToolTimeout})
		ok = true
	case *any:
		*field, ok = value, true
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

// booleans are the words that Compose takes for its own keys.
var booleans = map[string]bool{"true": true, "yes": true, "y": true, "on": true, "false": false, "no": false, "n": false, "off": false}

func boolean(value any) (on, ok bool) {
	text, _ := scalar(value)
	on, ok = booleans[strings.ToLower(text)]
	return on, ok
}

func scalar(value any) (string, bool) {
	switch value.(type) {
	case string, bool, int, float64:
		return fmt.Sprint(value), true
	}
	return "", false
}

// show writes a value for a message. JSON cannot write all that YAML can, such as .inf.
func show(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		return fmt.Sprint(value)
	}
	return string(text)
}
