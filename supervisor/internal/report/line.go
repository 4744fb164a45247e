package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
)

// inOneLine fills in an agent's line from its events, the latest first. Of its changes, it tells only the latest of each sort.
func inOneLine(part api.AgentReport) api.AgentReport {
	events := slices.Clone(part.Events)
	timed := slices.IndexFunc(append(events, api.Event{}), func(e api.Event) bool { return e.At == nil })
	slices.Reverse(events[:timed])
	var said []string
	var more int64
	var failure string
	for i, event := range events {
		later := events[:i]
		if event.Kind == api.EventChange && (event.At == nil || slices.ContainsFunc(later, func(other api.Event) bool { return sameSort(event, other) })) {
			more += event.Count // one without a time stands for those that were left out already
			continue
		}
		text := strings.TrimSuffix(event.Text, ".")
		if isChange(event) && slices.ContainsFunc(later, isChange) {
			text = overtaken(text)
		}
		said = append(said, text)
		part.At, part.Operation, part.Source = cmp.Or(part.At, event.At), cmp.Or(part.Operation, event.Operation), cmp.Or(part.Source, event.Source)
		if event.Bad && isChange(event) {
			failure = cmp.Or(failure, event.Operation)
		}
		if event.Printed != "" && !slices.Contains(part.Printed, event.Printed) {
			part.Printed = append(part.Printed, event.Printed)
		}
	}
	if more > 0 {
		said = append(said, fmt.Sprintf("%d more in `drover audit --agent %s`", more, part.Agent))
	}
	part.Line, part.Operation = strings.Join(said, " · "), cmp.Or(failure, part.Operation)
	return part
}

// overtaken puts the words of a change into the past, and drops its advice: a rewind would by now undo later work.
func overtaken(text string) string {
	if state, present := strings.CutPrefix(text, "is "); present {
		text = "was " + state
	}
	text, _, _ = strings.Cut(text, "; `drover ")
	return text
}

func isChange(e api.Event) bool { return e.Kind == api.EventChange && e.At != nil }

// sameSort tells apart the changes that failed from those that did not, and those of the version from the rest.
func sameSort(a, b api.Event) bool {
	moves := func(e api.Event) bool { return e.From != "" && e.To != "" && e.From != e.To }
	return isChange(b) && a.Bad == b.Bad && moves(a) == moves(b)
}
