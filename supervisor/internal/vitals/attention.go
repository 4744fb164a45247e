package vitals

import (
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// refresh brings an agent's vitals and attentions up to date with what has happened to it.
func (w *Watcher) refresh(e roster.Entry) {
	if e.At.IsZero() || e.Changing {
		return
	}
	outdated := slices.ContainsFunc(attentions(e), func(want api.Attention) bool { return !e.Shows(want) })
	if outdated || current(e) != e.Vitals {
		w.record(e, func(*roster.Vitals) {})
	}
}

// current leaves out what was found for a setting that is gone, and the probes of another container or of an
// agent that a person has stopped.
func current(e roster.Entry) roster.Vitals {
	v, settings := e.Vitals, e.Spec.Settings
	if settings.MaxBusy == 0 {
		v.Busy = roster.BusyPeriod{}
	}
	if settings.MaxMemory == 0 {
		v.OverMemory = roster.Life{}
	}
	if settings.MaxMemory != v.MemoryLimit.Limit || e.Desired == api.StateStopped {
		v.MemoryLimit = roster.UnkeptLimit{}
	}
	if settings.ProbeEvery == 0 || v.Probes.Container != e.Container || e.Desired == api.StateStopped {
		v.Probes = roster.Probes{}
	}
	return v
}

// attentions returns this package's attentions. One that the agent should not have has no message.
func attentions(e roster.Entry) []api.Attention {
	stuck := attention.None(api.AttentionStuck)
	if exec := e.Exec; e.Stuck() {
		stuck = attention.BusyTooLong(e.Spec.Name, time.Duration(e.Spec.Settings.MaxBusy), e.Vitals.Busy.TooLong, !plan.LeavesUnhealthy(e))
	} else if exec != nil && exec.Overdue && e.Running() && exec.Life == e.Life() {
		stuck = attention.CommandOverdue(e.Spec.Name, exec.Operation, exec.Cancelled)
	}
	return []api.Attention{stuck, attention.ProbeFailed(e.Vitals.Probes.GivenUp), attention.MemoryLimit(e.Vitals.MemoryLimit.Limit, e.Vitals.MemoryLimit.Fresh)}
}

// show raises and clears the attentions of an agent that is being edited.
func (w *Watcher) show(tx *store.Tx, e roster.Entry) error {
	for _, at := range attentions(e) {
		if err := w.Roster.Raise(tx, e.Agent, api.System, at); err != nil {
			return err
		}
	}
	return nil
}
