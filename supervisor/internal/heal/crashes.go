package heal

import (
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// slowLoopAfter crashes within slowLoopWithin make a crash loop, however well the agent runs between them.
const (
	slowLoopAfter  = 3
	slowLoopWithin = time.Hour
)

// recordExits counts and audits the exits that nobody asked for. It reports whether it wrote anything.
func (h *Healer) recordExits(e roster.Entry, b *backoff) (wrote bool) {
	for i, exit := range e.Ending.Exits {
		// What becomes of the agent shows only in a look that began after the exit.
		if !exit.At.After(b.lastExit) || e.At.Before(exit.Heard) {
			continue
		}
		b.lastExit = exit.At
		if exit.Code == 0 && plan.EndsOnSuccess(e.Spec) {
			continue
		}
		b.crashes++
		if e.Named.ID == e.Container { // a failed gate has its own entry
			h.recordCrash(e, b, exit, i == len(e.Ending.Exits)-1 && plan.StaysDown(e))
			wrote = true
		}
	}
	return wrote
}

func (h *Healer) recordCrash(e roster.Entry, b *backoff, exit roster.Exit, staysDown bool) {
	entry := api.Entry{
		Actor: api.System, Action: api.ActionCrash, Agent: e.Spec.Name, Outcome: api.Crashed,
		Details: api.Details{ExitCode: &exit.Code, OOM: exit.OOM},
	}
	switch {
	case exit.Killed:
		entry.Outcome = api.Killed
	case exit.Code == 0:
		entry.Outcome = api.Exited
	}
	entry.Operation = h.probation.Failed(e) // a crash that names one gets no notice, since the rollback has one
	past, loops := h.historyOf(e), false
	past.LastExit = exit.At
	switch {
	case e.IsJob(): // its failed runs are counted apart
	case staysDown:
		entry.Details.Code = api.StaysDown
	case e.Ready == e.Life() && exit.At.Before(e.Named.StartedAt): // a change has since started it, and seen it come up
	case entry.Outcome == api.Crashed:
		past.add(crash{At: exit.Heard, Ran: exit.Ran})
		loops = len(past.Crashes) == slowLoopAfter
	}
	outdated := loops && b.reportedCause != "" // the attention speaks of a repair that has since worked
	if outdated {
		b.reportedCause = ""
	}
	h.remember(e, past, func(tx *store.Tx, a *roster.Agent) error {
		if a.Looping && !outdated || a.JobGivenUp {
			return h.Audit.AppendRepeating(tx, entry)
		}
		if err := h.Audit.Append(tx, entry); err != nil || !loops {
			return err
		}
		swap.SetLooping(a, true)
		told := attention.KeepsCrashing(e.Spec.Name, slowLoopAfter, verdict.Exit(exit.Code, exit.OOM))
		told.Operation = entry.Operation
		return h.Roster.Raise(tx, a, api.System, told)
	})
}

// recordMissedExit audits, once, an exit that happened while drover was down. It reports whether it wrote anything.
// Its cause may have been a `docker stop` or a reboot, so it does not count towards a crash loop.
func (h *Healer) recordMissedExit(e roster.Entry) (wrote bool) {
	c, past := e.Named, h.historyOf(e)
	if c == nil || c.ID != e.Container || c.Status != engine.Exited || e.Ending.Cause != roster.Unseen || !c.FinishedAt.Before(h.booted) {
		return false
	}
	if e.IsStoppedByDrover() || atRest(e) || plan.Finished(e) || !past.LastExit.Before(c.StartedAt) {
		return false
	}
	entry := api.Entry{Actor: api.System, Action: api.ActionCrash, Agent: e.Spec.Name, Outcome: api.Exited, Details: api.Details{
		ExitCode: &c.ExitCode, OOM: c.OOMKilled && c.ExitCode != 0,
		Message: "at " + c.FinishedAt.UTC().Format(time.RFC3339) + ", while drover was not running",
	}}
	if plan.StaysDown(e) && !e.IsJob() {
		entry.Details.Code = api.StaysDown
	}
	past.LastExit = slices.MaxFunc([]time.Time{c.StartedAt, c.FinishedAt}, time.Time.Compare) // the clock may have been set back
	h.remember(e, past, func(tx *store.Tx, _ *roster.Agent) error { return h.Audit.Append(tx, entry) })
	return true
}

func (past *history) add(latest crash) {
	recent := slices.DeleteFunc(slices.Clone(past.Crashes), func(c crash) bool { return latest.At.Sub(c.At) > slowLoopWithin })
	past.Crashes = append(recent[max(0, len(recent)-slowLoopAfter+1):], latest)
}

// stableAfter is how long a run must last to end a crash loop: three times as long as the runs between its crashes,
// so that an agent that crashes every few minutes is one incident and not one for each crash.
func (past history) stableAfter() time.Duration {
	var longest time.Duration
	for _, c := range past.Crashes[min(1, len(past.Crashes)):] {
		longest = max(longest, c.Ran)
	}
	return min(slowLoopWithin, max(StableRun, 3*longest))
}
