package audit

import (
	"context"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/server/share"
	"github.com/drover/drover/store"
)

// maxHeld is how many entries may wait in memory for a store that cannot be written.
// Later ones are dropped before they get a seq, so the chain has no gap.
const maxHeld = 2000

// hasRoom reports whether e may be written. Only an outage of the store limits that, and then
// each agent gets a share of maxHeld.
func (l *Log) hasRoom(e api.Entry, c chain) bool {
	if e.Action == api.ActionStore || l.db.Health().OK {
		return true
	}
	held := int(c.Last.Seq-l.Head()) + 1
	if byAgent(e) {
		return share.Allows(maxHeld, held, l.heldBy[e.Actor]+1)
	}
	return held <= maxHeld
}

// countHeld adds e to its agent's count for the present outage.
func (l *Log) countHeld(tx *store.Tx, e api.Entry) {
	if l.db.Health().OK {
		clear(l.heldBy)
	} else if byAgent(e) {
		l.heldBy[e.Actor]++
		tx.Undo(func() { l.heldBy[e.Actor]-- })
	}
}

// watchStore records each of the store's outages, and its end.
func (l *Log) watchStore(ctx context.Context) {
	var reported *time.Time // the start of the last outage that has an entry
	down := false
	for closing := false; ; {
		changed := l.db.Changed()
		if outage := l.db.LastOutage(); outage.Since != reported {
			reported, down = outage.Since, true
			l.Record(api.Entry{
				Actor: api.System, Action: api.ActionStore, Outcome: api.Unavailable,
				Details: api.Details{Message: outage.Error},
			})
		}
		if down && l.db.Health().OK {
			down = false
			l.recordAvailable()
		}
		if closing {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			closing = true // go round once more, to record a last change
		}
	}
}

// recordAvailable ends an outage. Append adds the count of the entries that were dropped.
func (l *Log) recordAvailable() {
	l.Record(api.Entry{Actor: api.System, Action: api.ActionStore, Outcome: api.Available})
}
