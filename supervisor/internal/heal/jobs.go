package heal

import (
	"fmt"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// jobTries is how often a job runs and fails before it needs a person.
const jobTries = 3

// countFailedRuns counts a job's failed runs, and raises and clears job_failed, which keeps healing from running it again.
// It reports whether it wrote anything.
func (h *Healer) countFailedRuns(e roster.Entry) (wrote bool) {
	past, failed := h.historyOf(e), e.Needs(api.AttentionJobFailed)
	// The engine counts its own restarts, and a person's start sets that count to zero.
	triedAgain := failed && e.Named != nil && e.Life() != past.LastFailed && e.Named.RestartCount == 0
	over := !e.Spec.Settings.Job || plan.Finished(e) || e.Desired == api.StateStopped
	if triedAgain || over && (failed || past.FailedRuns > 0) {
		past.FailedRuns, past.LastFailed = 0, roster.Life{}
		h.remember(e, past, func(tx *store.Tx, a *roster.Agent) error {
			return h.Roster.Clear(tx, a, api.System, api.AttentionJobFailed)
		})
		return true
	}
	if over || failed || e.Named == nil || e.Named.ID != e.Container {
		return false
	}

	c := e.Named
	how := howItEnded(c.ExitCode, c.OOMKilled)
	switch {
	case e.Up() && c.RestartCount >= jobTries:
		past.FailedRuns, how = c.RestartCount, "was restarted by its restart policy"
	case !e.Up() && e.Life() != past.LastFailed && runFailed(e):
		past.FailedRuns += 1 + c.RestartCount
	default:
		return false
	}
	past.LastFailed = e.Life()
	if past.FailedRuns > 1 {
		how = fmt.Sprintf("failed %d times, and last %s", past.FailedRuns, how)
	}
	h.remember(e, past, func(tx *store.Tx, a *roster.Agent) error {
		if past.FailedRuns < jobTries && !plan.StaysDown(e) {
			return nil
		}
		return h.Roster.Raise(tx, a, api.System, api.Attention{Code: api.AttentionJobFailed, Message: fmt.Sprintf(
			"the job %s; see `drover logs %s`, and run it again with `drover start %[2]s`", how, e.Spec.Name)})
	})
	return true
}

// runFailed reports whether a container that is down ended with an error, and not because it was stopped.
func runFailed(e roster.Entry) bool {
	return e.Named.ExitCode != 0 && !e.Named.StartedAt.IsZero() && !e.IsStoppedByDrover() &&
		e.Ending.Cause != roster.Stopped && e.Ending.InDoubtUntil.IsZero()
}
