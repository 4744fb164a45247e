package heal

import (
	"fmt"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	firstDelay = 200 * time.Millisecond
	maxDelay   = time.Minute
	stableRun  = 30 * time.Second // clears the backoff, and a crash loop
)

// LoopAfter is how many crashes or repairs, without a stable run between them, make a crash loop.
const LoopAfter = 5

// backoff is an agent's recent trouble, which decides how long its next repair waits.
type backoff struct {
	revision   roster.Key
	container  string
	seen       int // of that container's crashes
	crashes    int
	repairs    int
	attempts   int // repairs, and restarts of an agent that runs well, for the sake of a dependency
	recoveries int
	since      time.Time // when its present trouble was noticed, or the last repair of it ended

	changedOutside roster.Life // what a person seems to have stopped or started
	noticed        time.Time
}

func delay(failures int) time.Duration { return min(maxDelay, firstDelay<<min(failures, 16)) }

// backoffOf brings an agent's backoff up to date.
func (h *Healer) backoffOf(e roster.Entry) *backoff {
	b := h.backoffs[e.ID]
	var revision roster.Key
	if e.Good != nil {
		revision = e.Good.Key
	}
	if b == nil || b.revision != revision {
		b = &backoff{revision: revision}
		h.backoffs[e.ID] = b
	}
	if e.Named != nil {
		if b.container != e.Named.ID || e.Ending.Crashes < b.seen {
			b.container, b.seen = e.Named.ID, 0
		}
		b.crashes += e.Ending.Crashes - b.seen
		b.seen = e.Ending.Crashes
	}
	if h.troubleIsOver(e, b) {
		b.crashes, b.repairs, b.attempts = 0, 0, 0
	}
	return b
}

// troubleIsOver reports whether an agent's trouble is over.
func (h *Healer) troubleIsOver(e roster.Entry, b *backoff) bool {
	if e.Desired == api.StateStopped && !e.Up() || e.Done() || e.FailedFirstGate() && e.Good == nil {
		return true
	}
	troubled := b.crashes+b.attempts > 0 || e.Needs(api.AttentionCrashLoop)
	well := e.Running() && e.Named.Health != engine.Unhealthy && e.Named.Health != engine.Starting && !e.Detached
	return troubled && well && h.due(e.Named.StartedAt.Add(stableRun))
}

// updateAttention raises and clears the attentions that follow from what is seen.
func (h *Healer) updateAttention(e roster.Entry, b *backoff) {
	set := func(code string, on bool, message string) {
		if on == e.Needs(code) {
			return
		}
		h.Roster.Update(e.Spec.Name, func(tx *store.Tx, a *roster.Agent) error {
			if on {
				return h.Roster.Raise(tx, a, api.System, api.Attention{Code: code, Message: message})
			}
			return h.Roster.Clear(tx, a, api.System, code)
		})
	}
	name := e.Spec.Name
	set(api.AttentionNameTaken, e.Foreign != nil, "a container that is not drover's has its name: take that over with "+
		"`drover apply --takeover`, or let the agent go with `drover rm --keep "+name+"`")
	if count := max(b.crashes, b.repairs); count >= LoopAfter {
		set(api.AttentionCrashLoop, true, fmt.Sprintf("it has gone down %d times without a stable run; see `drover logs %s`", count, name))
	} else if e.Needs(api.AttentionCrashLoop) && h.troubleIsOver(e, b) {
		set(api.AttentionCrashLoop, false, "")
	}
}
