package heal

import (
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	firstDelay = 200 * time.Millisecond
	maxDelay   = time.Minute
)

// StableRun is how long an agent must run well for its backoff to clear.
const StableRun = 30 * time.Second

// LoopAfter is how many crashes or repairs, without a stable run between them, make a crash loop.
const LoopAfter = 5

// backoff counts an agent's recent crashes and repairs, which decide how long its next repair waits.
type backoff struct {
	revision   roster.Key
	lastExit   time.Time // the last one that was counted
	crashes    int
	repairs    int
	attempts   int // repairs, plus the restarts of a healthy agent for a dependency
	recoveries int
	since      time.Time // when its present failure was noticed, or the last repair of it ended

	repair        string     // the operation whose end has not been read yet
	failure       *api.Error // of the last repair
	reportedCause api.Code   // the failure that its attention names

	changedOutside roster.Life // what a person seems to have stopped or started
	noticed        time.Time
}

func delay(failures int) time.Duration { return min(maxDelay, firstDelay<<min(failures, 16)) }

// backoffOf brings an agent's backoff up to date.
func (h *Healer) backoffOf(e roster.Entry) *backoff {
	b := h.backoffs[e.ID]
	if b == nil {
		b = &backoff{}
		h.backoffs[e.ID] = b
	}
	if b.revision != revisionOf(e) {
		*b = backoff{revision: revisionOf(e), lastExit: b.lastExit}
	}
	h.readRepair(b)
	troubled := b.crashes+b.attempts > 0
	if atRest(e) || troubled && h.ranWellFor(e, StableRun) {
		b.crashes, b.repairs, b.attempts, b.failure = 0, 0, 0, nil
		if troubled && e.Looping {
			h.Roster.Notify() // it is shown as running from now on
		}
	}
	return b
}

// readRepair notes how the last repair ended, once it has. One that was skipped or cancelled has not failed.
func (h *Healer) readRepair(b *backoff) {
	if b.repair == "" {
		return
	}
	record, found, err := h.Runner.Get(b.repair)
	if err == nil && found && !record.State.Final() {
		return
	}
	b.repair, b.failure = "", nil
	if record.State == api.OpFailed && record.Result.Outcome != api.Skipped {
		b.failure = record.Error
	}
}

// atRest reports whether an agent is down, and nothing is going to start it.
func atRest(e roster.Entry) bool {
	return !e.Up() && (e.Desired == api.StateStopped || e.JobGivenUp) || e.Done() || e.FailedFirstGate() && e.Good == nil
}

// ranWellFor reports whether an agent is well, and has been up for that long.
func (h *Healer) ranWellFor(e roster.Entry, d time.Duration) bool {
	well := e.Running() && !e.Paused() && !e.Named.Failing() && e.Named.Health != engine.Starting && !e.Detached && len(e.Lacks) == 0
	return well && h.next.Due(e.Named.StartedAt.Add(d))
}
