package compose

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/internal/api"
)

// minHidden is the length from which a piece of a variable's value is hidden. A shorter piece may be in a message
// by chance, and a short value, such as a mistyped 30x, is more useful seen.
const minHidden = 8

var variableUse = regexp.MustCompile(`\$\{?([A-Za-z_]\w*)`)

// variable is a variable that a file uses, with its value.
type variable struct{ name, value string }

// withoutSecrets returns a refusal that does not quote the values of the variables behind its key.
func (all sources) withoutSecrets(refusal *api.Error) *api.Error {
	reason := strings.TrimPrefix(refusal.Message, refusal.Field)
	key := strings.TrimSuffix(refusal.Message, reason)
	done := map[variable]bool{}
	for _, v := range all.variablesBehind(refusal.Field) {
		if !done[v] {
			reason, done[v] = v.hide(reason), true
		}
	}
	return &api.Error{Code: refusal.Code, Field: refusal.Field, Message: key + reason}
}

// variablesAt returns the variables that are used at or under a node.
func (s source) variablesAt(node *yaml.Node) (used []variable) {
	for _, match := range variableUse.FindAllStringSubmatch(node.Value, -1) {
		value, _ := s.env(match[1])
		used = append(used, variable{match[1], value})
	}
	for _, e := range entries(node) {
		used = append(used, s.variablesAt(e.value)...)
	}
	return used
}

// variablesBehind returns the variables that may have gone into the value of a key. If no key is named, or it
// may have been inherited through `extends`, that is all of them.
func (all sources) variablesBehind(key string) (used []variable) {
	var everywhere []variable
	inherited := false
	for _, s := range all {
		for _, document := range s.documents {
			everywhere = append(everywhere, s.variablesAt(document)...)
			found, rest := descend(entry{value: document}, key)
			if rest == "" || found.value.Kind != yaml.MappingNode {
				used = append(used, s.variablesAt(found.value)...)
			}
			inherited = inherited || child(found.value, "extends") != nil
		}
	}
	if inherited {
		return everywhere
	}
	return used
}

// hide replaces the pieces of a variable's value in a message with ${NAME}, since the value may be a secret. It looks
// for pieces because a parser quotes only the part that it could not read, sometimes in lower case.
func (v variable) hide(message string) string {
	forms, mark := v.value+"\x00"+strings.ToLower(v.value), "${"+v.name+"}"
	var shown strings.Builder
	for len(message) >= minHidden {
		at := strings.Index(forms, message[:minHidden])
		if at < 0 {
			shown.WriteByte(message[0])
			message = message[1:]
			continue
		}
		for ; message != "" && at < len(forms) && message[0] == forms[at]; at++ {
			message = message[1:]
		}
		shown.WriteString(mark)
	}
	return shown.String() + message
}
