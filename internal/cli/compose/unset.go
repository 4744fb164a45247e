package compose

import (
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/template"
	"go.yaml.in/yaml/v4"
)

var unsetWarning = regexp.MustCompile(`^The "(\w+)" variable is not set`)

// unsetVariables returns the variables that the library has warned of.
func unsetVariables(logged []string) (names []string) {
	for _, warning := range logged {
		if match := unsetWarning.FindStringSubmatch(warning); match != nil {
			names = append(names, match[1])
		}
	}
	return names
}

// blankVariables returns the variables at or under a node that are unset or empty. For one that has a value, it returns
// the unset variables that only a .env file uses, since that value may have been built from them.
func (s source) blankVariables(node *yaml.Node, logged []string) (names []string) {
	for name, use := range template.ExtractVariables(map[string]any{"": node.Value}, nil) {
		switch value, _ := s.env(name); {
		case value != "":
			names = append(names, slices.DeleteFunc(unsetVariables(logged), s.mentions)...)
		case use.DefaultValue == "" && use.PresenceValue == "":
			names = append(names, name)
		default:
			names = append(names, s.blankVariables(&yaml.Node{Value: use.DefaultValue}, logged)...)
		}
	}
	for _, e := range entries(node) {
		names = append(names, s.blankVariables(e.value, logged)...)
	}
	return names
}

func (s source) mentions(variable string) bool {
	text := string(s.text)
	return strings.Contains(text, "$"+variable) || strings.Contains(text, "${"+variable)
}

// blankHint is the end of a message that names blank variables, unless the message has done so.
func blankHint(names []string, message string) string {
	const where = "in the environment or in .env"
	switch names = slices.Compact(slices.Sorted(slices.Values(names))); {
	case len(names) == 0 || strings.Contains(message, "required variable"):
		return ""
	case len(names) == 1:
		return "; the variable " + names[0] + " is not set, or is empty: set it " + where
	}
	return "; the variables " + strings.Join(names[:min(len(names), 10)], ", ") + " are not set, or are empty: set them " + where
}
