package heal

import (
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// longestJob is the run after which an agent that once completed counts as a service again.
const longestJob = time.Hour

// noticeJob records whether an agent is a job without `job: true`: another waits for it to complete, or it has completed
// after a short run. It reports whether it wrote anything.
func (h *Healer) noticeJob(e roster.Entry, graph plan.Graph) (wrote bool) {
	if e.Spec.Settings.Job || e.Good == nil {
		return false
	}
	revision := e.JobRevision
	switch c := e.Named; {
	case !plan.EndsOnSuccess(e.Spec):
		revision = roster.Key{}
	case graph.Awaited(e.Spec.Name), c != nil && e.Done() && !e.EverHealthy() && c.FinishedAt.Sub(c.StartedAt) < longestJob:
		revision = e.Good.Key
	case e.IsJob() && (e.EverHealthy() || h.ranWellFor(e, longestJob)):
		revision = roster.Key{}
	}
	if revision == e.JobRevision {
		return false
	}
	h.Roster.Update(e.Spec.Name, func(_ *store.Tx, a *roster.Agent) error {
		change.MarkJob(a, revision)
		return nil
	})
	return true
}

// countFailedRuns counts a job's failed runs, and gives up on it after too many.
// It reports whether it wrote anything.
func (h *Healer) countFailedRuns(e roster.Entry) (wrote bool) {
	past, failed := h.historyOf(e), e.JobGivenUp
	// The engine counts its own restarts, and a person's start sets that count to zero.
	triedAgain := failed && e.Named != nil && e.Life() != past.LastFailed && e.Named.RestartCount == 0
	over := !e.IsJob() || plan.Finished(e) || e.Desired == api.StateStopped
	if triedAgain || over && (failed || past.FailedRuns > 0) {
		past.FailedRuns, past.LastFailed = 0, roster.Life{}
		h.remember(e, past, func(tx *store.Tx, a *roster.Agent) error {
			a.JobGivenUp = false
			return h.Roster.Clear(tx, a, api.System, api.AttentionJobFailed)
		})
		return true
	}
	if over || failed || e.Named == nil || e.Named.ID != e.Container {
		return false
	}

	c := e.Named
	last := verdict.Exit(c.ExitCode, c.OOMKilled)
	switch {
	case e.Up() && c.RestartCount >= plan.JobTries:
		past.FailedRuns, last = c.RestartCount, verdict.Verdict{}
	case !e.Up() && e.Life() != past.LastFailed && runFailed(e):
		past.FailedRuns += 1 + c.RestartCount
	default:
		return false
	}
	past.LastFailed = e.Life()
	h.remember(e, past, func(tx *store.Tx, a *roster.Agent) error {
		if past.FailedRuns < plan.JobTries && !plan.StaysDown(e) {
			return nil
		}
		a.JobGivenUp = true
		return h.Roster.Raise(tx, a, api.System, attention.JobFailed(e.Spec.Name, past.FailedRuns, last))
	})
	return true
}

// runFailed reports whether a container that is down ended with an error, and not because it was stopped.
func runFailed(e roster.Entry) bool {
	return e.Named.ExitCode != 0 && !e.Named.StartedAt.IsZero() && !e.IsStoppedByDrover() &&
		e.Ending.Cause != roster.Stopped && e.Ending.InDoubtUntil.IsZero()
}
