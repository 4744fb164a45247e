package heal

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// updateAttention raises and clears the attentions that follow from what is seen.
func (h *Healer) updateAttention(e roster.Entry, b *backoff) {
	switch taken := nameTaken(e); {
	case taken == "":
		h.Roster.ClearAttention(e, api.AttentionNameTaken)
	case !e.Needs(api.AttentionNameTaken):
		h.Roster.SetAttention(e, api.AttentionNameTaken, taken)
	}
	if !plan.Finished(e) || e.Desired == api.StateStopped || e.Spec.Settings.Job {
		h.Roster.ClearAttention(e, api.AttentionExited)
	}

	looping := e.Needs(api.AttentionCrashLoop)
	switch count := max(b.crashes, b.repairs); {
	case count >= LoopAfter && b.failure != nil && (!e.Up() || len(e.Lacks) > 0):
		// The words of one cause may vary from try to try, and each new message is notified.
		if !looping || b.reportedCause != b.failure.Code {
			b.reportedCause = b.failure.Code
			h.Roster.SetAttention(e, api.AttentionCrashLoop, repairFails(e, b.failure))
		}
	case count >= LoopAfter && !looping && !e.Needs(api.AttentionJobFailed):
		h.Roster.SetAttention(e, api.AttentionCrashLoop, fmt.Sprintf("it has gone down %d times without a stable run; see `drover logs %s`", count, e.Spec.Name))
	case looping && (atRest(e) || h.ranWellFor(e, h.historyOf(e).stableAfter())):
		b.reportedCause = ""
		h.Roster.ClearAttention(e, api.AttentionCrashLoop)
	}
}

func nameTaken(e roster.Entry) string {
	if e.Foreign != nil {
		return "a container that is not drover's has its name: take that over with " +
			"`drover apply --takeover`, or let the agent go with `drover rm --keep " + e.Spec.Name + "`"
	}
	if e.Blocker != "" {
		if refusal := plan.Decide(e, plan.Request{Verb: plan.DoHeal}).Refusal; refusal != nil {
			return refusal.Error()
		}
	}
	return ""
}

// repairFails says why an agent stays broken, in words that a viewer may read.
func repairFails(e roster.Entry, failure *api.Error) string {
	what := "it cannot be started"
	switch {
	case e.Named == nil:
		what = "its container was removed or pruned, and cannot be made again"
	case len(e.Lacks) > 0:
		what = "it runs without its " + strings.Join(e.Lacks, ", ") + ", and cannot be replaced"
	}
	// Later lines are other errors, whose code is not known.
	why, _, _ := strings.Cut(ops.WithoutEngineText(failure).Message, "\n")
	if failure.Code == api.EngineRefused {
		why = cmp.Or(refusalInOwnWords(failure.Message), why)
	}
	return fmt.Sprintf("%s: %s; drover keeps trying", what, strings.TrimSuffix(why, "."))
}

// refusalInOwnWords names the engine's common refusals without quoting it, which could repeat a value from the spec.
func refusalInOwnWords(said string) string {
	has := func(text string) bool { return strings.Contains(strings.ToLower(said), text) }
	switch {
	case has("already allocated"), has("address already in use"):
		return "its port or address is in use"
	case has("no space left"):
		return "the disk is full"
	case has("no such image"):
		return "its image is gone"
	case has("bind source path does not exist"):
		return "a path that it mounts does not exist"
	}
	return ""
}
