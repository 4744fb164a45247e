package heal

import (
	"cmp"
	"errors"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

// updateAttention raises and clears the attentions that follow from what is seen, and keeps track of crash loops.
func (h *Healer) updateAttention(e roster.Entry, b *backoff) {
	if taken := nameTaken(e); taken.Message == "" {
		h.Roster.SetAttention(e, taken)
	} else {
		h.Roster.RaiseOnce(e, taken)
	}
	if !plan.Finished(e) || e.Desired == api.StateStopped || e.Spec.Settings.Job {
		h.Roster.ClearAttention(e, api.AttentionExited)
	}
	if !e.HeldBack() {
		h.Roster.ClearAttention(e, api.AttentionRestoreFailed)
	}

	switch count := max(b.crashes, b.repairs); {
	case count >= LoopAfter && b.failure != nil && (!e.Up() || len(e.Lacks) > 0):
		// The words of one cause may vary from try to try, and each new message is notified.
		if !e.Looping || b.reportedCause != b.failure.Code {
			b.reportedCause = b.failure.Code
			h.setLooping(e, attention.BeyondRepair(e.Named != nil, e.Lacks, h.whyRepairFails(e, b.failure)))
		}
	case count >= LoopAfter && !e.Looping && !e.JobGivenUp:
		h.setLooping(e, attention.KeepsGoingDown(e.Spec.Name, count))
	case e.Looping && (atRest(e) || h.ranWellFor(e, h.historyOf(e).stableAfter())):
		b.reportedCause = ""
		h.setLooping(e, attention.None(api.AttentionCrashLoop))
	}
}

// setLooping begins a crash loop with that attention or, if that has no message, ends it.
func (h *Healer) setLooping(e roster.Entry, told api.Attention) {
	h.Roster.Update(e.Spec.Name, func(tx *store.Tx, a *roster.Agent) error {
		swap.SetLooping(a, told.Message != "")
		return h.Roster.Raise(tx, a, api.System, told)
	})
}

func nameTaken(e roster.Entry) api.Attention {
	if e.Foreign != nil {
		return attention.NameTaken(e.Spec.Name)
	}
	if e.Blocker != "" {
		if refusal := plan.Decide(e, plan.Request{Verb: plan.DoHeal}).Refusal; refusal != nil {
			return attention.SwapNameTaken(refusal)
		}
	}
	return attention.None(api.AttentionNameTaken)
}

// whyRepairFails says why an agent stays broken, in words that a viewer may read.
func (h *Healer) whyRepairFails(e roster.Entry, failure *api.Error) string {
	// Later lines are other errors, whose code is not known.
	why, _, _ := strings.Cut(ops.WithoutEngineText(failure).Message, "\n")
	if refusal, known := h.refusals.Load(e.Spec.Name); known && failure.Code == api.EngineRefused {
		why = cmp.Or(refusal.(string), why)
	}
	return why
}

// refusalInOwnWords names the engine's common refusals without quoting it, which could repeat a value from the spec.
func refusalInOwnWords(err error) string {
	switch _, noSource := errors.AsType[*engine.MissingSourceError](err); {
	case errors.Is(err, engine.ErrAddressInUse):
		return "its port or address is in use"
	case errors.Is(err, engine.ErrDiskFull):
		return "the disk is full"
	case errors.Is(err, engine.ErrNoImage):
		return "its image is gone"
	case noSource:
		return "a path that it mounts does not exist"
	}
	return ""
}
