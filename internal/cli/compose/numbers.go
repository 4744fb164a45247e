package compose

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/internal/spec"
)

// YAML reads 500.000 as 500, 0600 as 384 and 1.10 as 1.1, and nothing shows it afterwards.

var (
	// textKeys are those of a service whose mappings hold text.
	textKeys = []string{"environment", "labels", "annotations", "args", "options", "driver_opts", "sysctls"}
	// octalKeys are meant to be written as 0440.
	octalKeys = []string{"mode", "umask"}
	dateOrHex = regexp.MustCompile(`^\d+-|^0[xob]`)
)

// checkNumbers finds the values in services that YAML changes as it reads them. One under x-drover is an error. Any
// other is a warning, since Compose reads it in the same way.
func (all sources) checkNumbers() (warnings []string, err error) {
	for _, s := range all {
		var visit func(e entry, path string, text, strict bool)
		visit = func(e entry, path string, text, strict bool) {
			for _, inner := range entries(e.value) {
				isText := text || e.value.Kind == yaml.SequenceNode && inner.value.Kind == yaml.ScalarNode || slices.Contains(textKeys, inner.key)
				visit(inner, path+"."+inner.key, isText, strict || inner.key == spec.SettingsKey)
			}
			problem := misread(e.value, text)
			if problem == "" || !text && slices.Contains(octalKeys, e.key) {
				return
			}
			message := fmt.Sprintf("%s, line %d: %s: %s", s.name(), e.line, path, problem)
			if strict {
				err = cmp.Or(err, errors.New(message))
			} else {
				warnings = append(warnings, message)
			}
		}
		for _, document := range s.documents {
			visit(entry{value: cmp.Or(child(document, "services"), &yaml.Node{})}, "services", false, false)
		}
	}
	return warnings, err
}

// misread says how YAML changes a value that is meant as text, or as a number. It does not quote text, which may be a secret.
func misread(node *yaml.Node, text bool) string {
	var read any
	switch {
	case !slices.Contains([]string{"!!int", "!!float", "!!timestamp"}, node.ShortTag()), node.Decode(&read) != nil, fmt.Sprint(read) == node.Value:
		return ""
	case text, dateOrHex.MatchString(node.Value):
		return "YAML reads this as a number or a date, which changes how it is written; put it in quotes"
	}
	if doubt := spec.DoubtAbout(node.Value); doubt != "" {
		return fmt.Sprintf("YAML reads %s as %v; %s", node.Value, read, doubt)
	}
	return ""
}
