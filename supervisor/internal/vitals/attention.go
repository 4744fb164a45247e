package vitals

import (
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// refresh brings an agent's vitals and attentions up to date with what has happened to it.
func (w *Watcher) refresh(e roster.Entry) {
	if e.At.IsZero() || e.Changing {
		return
	}
	outdated := slices.ContainsFunc(attentions(e), func(want api.Attention) bool {
		i := slices.IndexFunc(e.Attention, func(at api.Attention) bool { return at.Code == want.Code })
		return i < 0 && want.Message != "" || i >= 0 && e.Attention[i].Message != want.Message
	})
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
	if settings.ProbeEvery == 0 || v.Probes.Container != e.Container || e.Desired == api.StateStopped {
		v.Probes = roster.Probes{}
	}
	return v
}

// attentions returns this package's attentions. One that the agent should not have has no message.
func attentions(e roster.Entry) []api.Attention {
	stuck := api.Attention{Code: api.AttentionStuck}
	switch exec := e.Exec; {
	case e.Stuck():
		next := "drover restarts it, at the latest after its drain_timeout"
		if plan.LeavesUnhealthy(e) {
			next = "its restart policy keeps drover from restarting it; `drover restart --force " + e.Spec.Name + "` does"
		}
		stuck.Message = fmt.Sprintf("it has been busy for longer than its max_busy of %s (%s); %s",
			time.Duration(e.Spec.Settings.MaxBusy), e.Vitals.Busy.TooLong, next)
	case exec == nil || !exec.Overdue || !e.Running() || exec.Life != e.Life():
	case exec.Cancelled:
		stuck.Operation, stuck.Message = exec.Operation, fmt.Sprintf(
			"the command of %s was cancelled, but has not ended; drover keeps trying, and `drover restart --force %s` ends it", exec.Operation, e.Spec.Name)
	default:
		stuck.Operation, stuck.Message = exec.Operation, fmt.Sprintf(
			"the command of %s still runs past its prompt_timeout; `drover cancel %[1]s` ends it", exec.Operation)
	}
	return []api.Attention{stuck, {Code: api.AttentionProbeFailed, Message: e.Vitals.Probes.GivenUp}}
}

// show raises and clears the attentions of an agent that is being edited.
func (w *Watcher) show(tx *store.Tx, e roster.Entry) (err error) {
	for _, at := range attentions(e) {
		if at.Message == "" {
			err = w.Roster.Clear(tx, e.Agent, api.System, at.Code)
		} else {
			err = w.Roster.Raise(tx, e.Agent, api.System, at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
