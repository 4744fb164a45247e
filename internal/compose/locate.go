package compose

import (
	"errors"
	"fmt"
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

// entries returns what a mapping or a list holds, with aliases followed. Merged keys come last, as they yield.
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
			e.key, e.line = node.Content[i-1].Value, node.Content[i-1].Line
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

// locate puts the file and the line in front of an error that names a key, and the value behind it.
func (all sources) locate(err error) error {
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok || len(all) == 0 {
		return api.Errorf(api.Invalid, "%v", err)
	}
	var names []string
	for _, s := range all {
		names = append(names, s.name())
	}
	place, message, best := strings.Join(names, ", "), refusal.Message, len(refusal.Field)-1
	for _, s := range all {
		for _, document := range s.documents {
			found, rest := descend(entry{value: document}, refusal.Field)
			if len(rest) > best {
				continue
			}
			place, message, best = fmt.Sprintf("%s, line %d", s.name(), found.line), refusal.Message, len(rest)
			value := found.value.Value
			said := strings.Contains(message, strconv.Quote(value)) || strings.Contains(message, "'"+value+"'")
			if rest == "" && value != "" && !said && !strings.Contains(message, "unknown key") {
				message += fmt.Sprintf(" (the file has %.80q)", value)
			}
		}
	}
	return &api.Error{Code: refusal.Code, Field: refusal.Field, Message: place + ": " + message}
}
