package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/go-connections/nat"

	"github.com/drover/drover/internal/api"
)

// The limits of a project. The Compose library has none, and what it needs grows far faster than its input: it
// makes a mapping for each port of a range, and copies the keys above a value for every value that it visits.
const (
	MaxDepth   = 32      // of mappings and lists inside each other
	MaxValues  = 200_000 // in the whole project
	MaxEntries = 20_000  // of one mapping or list
	maxPath    = 2048    // bytes of a key together with the keys above it
	maxName    = 255     // bytes of the project's name
	maxPorts   = 20_000  // published, with each port of a range counted
	maxEdges   = 20_000  // entries of depends_on
	maxExposed = 200_000 // counted as the published ones are, and for each replica
)

// containerPorts finds the container's side of an entry of `ports`, if it is a range.
var containerPorts = regexp.MustCompile(`(?:^|:)(\d+-\d+)(?:/[^:]*)?$`)

// Tally checks a project against its limits while it is read, before anything expands it.
type Tally struct {
	values, bytes, ports, edges int
	services                    map[string]bool
}

// Add counts one value: a mapping, a list, or a scalar with its text. It is entry number index, from 0, of the
// mapping or list that holds it, and path has the keys and indexes that lead to it. Add refuses the value that
// takes the project past a limit.
func (t *Tally) Add(path []string, index int, text string) *api.Error {
	length := 0
	for _, key := range path {
		length += len(key)
	}
	t.values++
	t.bytes += len(text)
	if len(path) == 2 && path[0] == "services" {
		if t.services == nil {
			t.services = map[string]bool{}
		}
		t.services[path[1]] = true
	}
	if len(path) == 4 && path[2] == "ports" && !strings.HasPrefix(path[0], "x-") {
		t.ports++
		if match := containerPorts.FindStringSubmatch(text); match != nil {
			t.ports += portsIn(match[1]) - 1
		}
	}
	if len(path) == 4 && path[2] == "depends_on" {
		t.edges++
	}
	switch {
	case len(t.services) > api.MaxAgents:
		return &api.Error{Code: api.TooMany, Field: "services", Message: fmt.Sprintf("services: the project is over the limit of %d services; split it", api.MaxAgents)}
	case t.ports > maxPorts:
		return pastLimit(path[:3], "the project is over the limit of %d published ports, with each port of a range counted; use `network_mode: host` for wide ranges", maxPorts)
	case t.edges > maxEdges:
		return pastLimit(path, "the project is over the limit of %d dependencies", maxEdges)
	case len(path) > MaxDepth:
		return pastLimit(path, "it is nested past the limit of %d levels", MaxDepth)
	case length > maxPath:
		return pastLimit(path, "a key, with the keys above it, is over the limit of %d bytes", maxPath)
	case index >= MaxEntries:
		return pastLimit(path[:len(path)-1], "a list or mapping is over the limit of %d entries", MaxEntries)
	case t.values > MaxValues:
		return pastLimit(path, "the project is over the limit of %d values; split it", MaxValues)
	case len(path) == 1 && path[0] == "name" && len(text) > maxName:
		return pastLimit(path, "it is over the limit of %d bytes", maxName)
	}
	return t.AddBytes(path, 0)
}

// AddBytes counts text that the value at path brings in from elsewhere, such as a file or a variable.
func (t *Tally) AddBytes(path []string, size int) *api.Error {
	if t.bytes += size; t.bytes > api.MaxApplyBody {
		return pastLimit(path, "the project is over the limit of %d MiB once it is expanded; split it", api.MaxApplyBody>>20)
	}
	return nil
}

// pastLimit returns the error for a limit. It shortens the path, which may itself be too long.
func pastLimit(path []string, format string, args ...any) *api.Error {
	field := fmt.Sprintf("%.200s", strings.Join(path[:min(len(path), 3)], "."))
	if field == "" {
		field = "project"
	}
	refusal := api.Invalidf(field, format, args...)
	refusal.Code = api.TooLarge
	return refusal
}

// portsIn returns how many ports a range has. Anything else counts as one, and is refused elsewhere.
func portsIn(ports string) int {
	first, last, err := nat.ParsePortRange(ports)
	if err != nil {
		return 1
	}
	return int(last-first) + 1
}

// tallyJSON checks a JSON value against the limits without building it. path is its place in the project.
func tallyJSON(raw []byte, path ...string) error {
	var tally Tally
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var visit func(path []string, index int) error
	visit = func(path []string, index int) error {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		text, _ := token.(string)
		if refusal := tally.Add(path, index, text); refusal != nil {
			return refusal
		}
		opening, nests := token.(json.Delim)
		if !nests {
			return nil
		}
		for i := 0; decoder.More(); i++ {
			key := strconv.Itoa(i)
			if opening == '{' {
				if token, err = decoder.Token(); err != nil {
					return err
				}
				key, _ = token.(string)
			}
			if err := visit(append(path, key), i); err != nil {
				return err
			}
		}
		_, err = decoder.Token()
		return err
	}
	if err := visit(path, 0); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows the value")
	}
	return nil
}

// countCopy counts text that the service being converted takes from elsewhere in the project. A few references
// can stand for gigabytes, so they are counted as they are followed. It reports whether there is still room.
func (p *parser) countCopy(key string, size int) bool {
	refusal := p.copies.AddBytes([]string{"services", p.service, key}, size)
	p.fail(refusal)
	return refusal == nil
}
