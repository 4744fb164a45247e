package sim

import (
	"fmt"
	"strings"
)

// Marked is a key that tells one spec from another. The mark is in a variable's name, because the API shows no values.
func Marked(mark string) string { return fmt.Sprintf(`"environment": {"MARK_%s": "1"}`, mark) }

func MarkAmong(variables ...string) string {
	for _, variable := range variables {
		if mark, found := strings.CutPrefix(variable, "MARK_"); found {
			return mark
		}
	}
	return ""
}

// StoredMark is the mark of the spec that drover keeps for an agent.
func (w *World) StoredMark(name string) string {
	w.T.Helper()
	return MarkAmong(w.Agent(name).Spec.Environment...)
}

// ContainerMark is the mark of the spec that a container was made from.
func (w *World) ContainerMark(container string) string {
	for variable := range w.Fake.Blueprint(container).Spec.Environment {
		if mark := MarkAmong(variable); mark != "" {
			return mark
		}
	}
	return ""
}
