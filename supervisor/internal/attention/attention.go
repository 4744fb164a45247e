// Package attention declares each reason for which an agent can need a person: its code, its rank and its words.
// An attention only tells. What drover does is decided by the facts in the agent's record.
package attention

import (
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
)

// ranks orders the codes, most urgent first.
var ranks = []string{
	api.AttentionRestoreFailed, api.AttentionDataEmptied, api.AttentionNameTaken, api.AttentionJobFailed, api.AttentionCrashLoop,
	api.AttentionGateway, api.AttentionModelRefused, api.AttentionOverBudget, api.AttentionUnknownCaller, api.AttentionStuck, api.AttentionProbeFailed,
	api.AttentionAlert, api.AttentionExited, api.AttentionMemoryLimit,
	api.AttentionStillDrained, api.AttentionApproval, api.AttentionRolledBack, api.AttentionMessageFailed, api.AttentionCheckpointFailed,
}

// MostUrgent returns the attention that an agent shows first, with the others in it, or nil.
func MostUrgent(all []api.Attention) *api.Attention {
	if len(all) == 0 {
		return nil
	}
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b api.Attention) int { return slices.Index(ranks, a.Code) - slices.Index(ranks, b.Code) })
	first := all[0]
	for _, other := range all[1:] {
		first.Others = append(first.Others, other.All()...)
	}
	return &first
}

// None stands for the absence of the attention with that code.
func None(code string) api.Attention { return api.Attention{Code: code} }

func say(code, operation, format string, args ...any) api.Attention {
	return api.Attention{Code: code, Operation: operation, Message: fmt.Sprintf(format, args...)}
}

// Alert is an agent's own call for a person.
func Alert(text string) api.Attention { return say(api.AttentionAlert, "", "%s", text) }

// Approval is a rollover that waits for an operator.
func Approval(operation string, since time.Time) api.Attention {
	at := say(api.AttentionApproval, operation, "a rollover waits for approval: `drover rollover approve %s`", operation)
	at.Since = since
	return at
}
