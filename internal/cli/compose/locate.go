package compose

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/internal/api"
)

// entry is a key of a mapping, or an index of a list, with its value.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// entries returns what a mapping or a list holds, with aliases followed. Keys merged in with << come last, since its own keys win.
func entries(node *yaml.Node) []entry {
	if node == nil {
		return nil
	}
	var own, merged []entry
	for i, value := range node.Content {
		e := entry{strconv.Itoa(i), value.Line, value}
		if value.Kind == yaml.AliasNode {
			e.value = value.Alias
		}
		if node.Kind == yaml.MappingNode {
			if i%2 == 0 {
				continue
			}
			key := node.Content[i-1]
			e.key, e.line = cmp.Or(key.Alias, key).Value, key.Line
		}
		switch {
		case e.key != "<<":
			own = append(own, e)
		case e.value.Kind == yaml.MappingNode:
			merged = append(merged, entries(e.value)...)
		default:
			for _, one := range entries(e.value) {
				merged = append(merged, entries(one.value)...)
			}
		}
	}
	return append(own, merged...)
}

func child(node *yaml.Node, key string) *yaml.Node {
	for _, e := range entries(node) {
		if e.key == key {
			return e.value
		}
	}
	return nil
}

// descend follows a dotted path as far as it goes, and returns the rest. Keys may have dots of their own.
func descend(at entry, path string) (entry, string) {
	deepest, rest := at, path
	for _, e := range entries(at.value) {
		if below, ok := strings.CutPrefix(path+".", e.key+"."); ok && path != "" {
			if found, left := descend(e, strings.TrimSuffix(below, ".")); len(left) < len(rest) {
				deepest, rest = found, left
			}
		}
	}
	return deepest, rest
}

// locate puts the file and the line in front of an error that names a key, and hides the values of variables in it. It adds
// what the file has there, and the likely cause: an unset variable, or a character that looks like another. logged are the library's warnings.
func (all sources) locate(err error, logged ...string) error {
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok || len(all) == 0 {
		return api.Errorf(api.Invalid, "%v", err)
	}
	refusal = all.withoutSecrets(refusal)
	var names []string
	for _, s := range all {
		names = append(names, s.name())
	}
	place, message, best := strings.Join(names, ", "), refusal.Message, len(refusal.Field)-1
	var odd string
	var blank []string
	var inherited bool // the key may come from a service that is extended
	for _, s := range all {
		for _, document := range s.documents {
			found, rest := descend(entry{value: document}, refusal.Field)
			if len(rest) > best {
				continue
			}
			if len(rest) < best {
				blank = nil
			}
			place, message, best = fmt.Sprintf("%s, line %d", s.name(), found.line), refusal.Message, len(rest)
			if rest == "" && worthQuoting(refusal, found.value.Value) {
				message += fmt.Sprintf(" (the file has %.80q)", found.value.Value)
			}
			inherited = child(found.value, "extends") != nil
			odd, blank = s.oddLine(found.line, found.line, false), append(blank, s.blankVariables(found.value, logged)...)
		}
	}
	if refusal.Field == "" || inherited {
		blank = unsetVariables(logged)
	}
	if refusal.Code == api.Invalid {
		message += blankHint(blank, message)
		if hint := cmp.Or(append([]string{odd}, all.oddValues()...)...); hint != "" {
			message += "; " + hint
		}
	}
	return &api.Error{Code: refusal.Code, Field: refusal.Field, Message: place + ": " + message}
}

// worthQuoting reports whether a value adds to a refusal. One with a NUL is never shown: it may be a secret.
func worthQuoting(refusal *api.Error, value string) bool {
	return value != "" && !strings.Contains(refusal.Message, ": "+value+" is not ") && !slices.ContainsFunc([]string{strconv.Quote(value), "'" + value + "'", "unknown key", "a NUL character"}, func(said string) bool {
		return strings.Contains(refusal.Message, said)
	})
}
