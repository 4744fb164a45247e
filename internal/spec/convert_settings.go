package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/docker/go-units"

	"github.com/drover/drover/internal/api"
)

// settings decodes a service's x-drover, which has inherited the project's defaults and so must be complete.
func (p *parser) settings(value any) Settings {
	s := p.decodeSettings(SettingsKey, value)
	if s.Rollover != nil && s.Rollover.Handover == "" {
		p.refuse(SettingsKey+".rollover.handover", "missing: give the absolute path of the file in the container that the agent writes")
	}
	p.checkPreset(s.Preset)
	p.checkFailOn(s.FailOn)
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
	p.fill(key, value, s.fields())
	s.MayMessage = sorted(s.MayMessage)
	s.Off = turnedOff(value, s)
	return s
}

// fill stores each entry of a mapping through the pointer that into has for its key.
func (p *parser) fill(key string, value any, into fields) {
	entries, ok := value.(map[string]any)
	if !ok && value != nil {
		p.refuse(key, "%s is not a mapping", show(value))
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if field, known := into[name]; !known {
			p.refuse(key+"."+name, "unknown key; the keys here are %s", strings.Join(slices.Sorted(maps.Keys(into)), ", "))
		} else if entries[name] != nil {
			p.store(key+"."+name, entries[name], field)
		}
	}
}

// store parses a value as its field's type says. It parses a scalar from its text, since a value that came from a
// variable is always a string.
func (p *parser) store(key string, value, field any) {
	text, ok := scalar(value)
	var want string
	switch field.(type) {
	case *int, *byteSize, *api.Duration:
		if doubt := DoubtAbout(text); doubt != "" {
			p.refuse(key, "%s can be read in two ways; %s", show(value), doubt)
		}
	}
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
		*field, ok = new(api.Duration), true
		p.store(key, value, *field)
	case *timeout:
		d := new(api.Duration)
		p.store(key, value, d)
		*field, ok = d, true
		if *d == 0 {
			p.refuse(key, "0s leaves no time; leave the key out for its default")
		}
	case *api.Duration:
		d, err := time.ParseDuration(text)
		*field, ok, want = api.Duration(d), err == nil && d >= 0, "a duration, such as 30s or 10m"
	case *[]string:
		*field, ok = words(value)
		want = "a list of words, such as [a, b]"
	case *command:
		p.store(key, value, (*[]string)(field))
		ok = true
		if len(*field) > 0 && strings.TrimSpace((*field)[0]) == "" {
			p.refuse(key, "its first word, the program to run, is empty; if it comes from a variable, set that")
		}
	case *int:
		n, err := strconv.Atoi(text)
		*field, ok, want = n, err == nil && n > 0, "a whole number of 1 or more"
	case *byteSize:
		n, err := units.RAMInBytes(text)
		*field, ok, want = byteSize(n), err == nil && n >= 0 && n < math.MaxInt64, "a size, such as 500m or 10g"
		if ok && !strings.ContainsFunc(text, unicode.IsLetter) && n < minBareSize && text != "0" {
			p.refuse(key, "%s has no unit, so it would be bytes; write it as in 500m or 2g", show(value))
		}
	case *absolutePath:
		*field, ok, want = absolutePath(text), ok && (text == "" || path.IsAbs(text)), "an absolute path in the container, such as /data/notes.md"
	case *absolutePaths:
		*field, ok = words(value)
		ok = ok && !slices.ContainsFunc(*field, func(name string) bool { return !path.IsAbs(name) })
		want = "a list of absolute paths in the container, such as [/data]"
	case *releaseStep:
		step := strings.ToLower(text)
		if isOff(value) {
			step = ""
		}
		*field, ok, want = releaseStep(step), ok && (step == "" || slices.Contains(releaseSteps, step)), "patch, minor, major or false"
	case *ownURL:
		if !isOff(value) {
			*field = ownURL(text)
		}
		ok, want = ok && (*field == "" || isOwnURL(text)), "a URL on the container's own port, such as http://localhost:8080/ready, or false"
	case *nameOrOff:
		on, isBoolean := boolean(value)
		if !isBoolean {
			*field = nameOrOff(text)
		}
		ok, want = ok && !on, "a name or false"
	case *map[string]any:
		*field, ok = value.(map[string]any)
		want = "a mapping"
	case *any:
		*field, ok = value, true
	case **Checkpoint:
		*field, ok = p.checkpoint(key, value), true
	case **Rollover:
		ok = true
		if !isOff(value) {
			*field = new(Rollover)
			p.fill(key, value, (*field).fields())
		}
	case interface{ fields() fields }:
		ok = true
		if !isOff(value) {
			p.fill(key, value, field.fields())
		}
	}
	if !ok {
		p.refuse(key, "%s is not %s", show(value), want)
	}
}

// minBareSize is the least size that may be written as a number of bytes. A smaller one has lost its unit.
const minBareSize = 1_000_000

var (
	thousands   = regexp.MustCompile(`^[1-9]\d{0,2}([.,]\d{3})+ ?\pL*$`)
	leadingZero = regexp.MustCompile(`^0\d+$`)
)

// DoubtAbout says how to rewrite a number that people and programs read in different ways. It is empty for any other text.
func DoubtAbout(number string) string {
	switch {
	case thousands.MatchString(number):
		return "write it with no point or comma between its thousands"
	case leadingZero.MatchString(number):
		return "write it without the leading zero, which can mean octal"
	}
	return ""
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

// isOff reports whether a value is false, with which a service turns off a default of its project.
func isOff(value any) bool {
	on, isBoolean := boolean(value)
	return isBoolean && !on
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
