package audit

import (
	"context"
	"time"

	"github.com/drover/drover/internal/api"
)

// maxHeld is how many entries may wait in memory for a store that cannot be written.
// Later ones are dropped before they get a seq, so the chain has no gap.
const maxHeld = 2000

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
