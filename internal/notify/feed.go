package notify

import (
	"context"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

const (
	pageSize      = 200
	saveEvery     = 1000 // entries that needed no notification; a restart only reads them again
	minBackoff    = 500 * time.Millisecond
	maxBackoff    = 30 * time.Second
	shutdownGrace = time.Second
)

// feed reads the audit log for one receiver.
type feed struct {
	*Notifier
	to            *receiver
	cursor, saved uint64

	outage    time.Time // the start of the last store outage that was sent
	sentEarly int       // outages that were sent before their audit entry could be written
}

func (f *feed) run(ctx context.Context) {
	for {
		entries, health := f.audit.Changed(), f.db.Changed()
		f.catchUp(ctx)
		f.sendOutage(ctx)
		select {
		case <-entries:
		case <-health:
		case <-ctx.Done():
			return
		}
	}
}

func (f *feed) catchUp(ctx context.Context) {
	for ctx.Err() == nil {
		page, err := f.audit.List(api.AuditQuery{After: f.cursor, Limit: pageSize})
		if err != nil {
			f.log.Error().Err(err).Msg("cannot read the audit log for notifications")
			return
		}
		for _, e := range page.Items {
			notable := headline(e) != ""
			if notable && e.Action == api.ActionStore && f.sentEarly > 0 {
				f.sentEarly--
			} else if notable && (ctx.Err() != nil || !f.deliver(ctx, e)) {
				return
			}
			f.cursor = e.Seq
			if notable || f.cursor-f.saved >= saveEvery {
				f.save()
			}
		}
		if page.Next == "" {
			return
		}
	}
}

// sendOutage does not wait for the outage's audit entry, which can be synced only when it is over.
func (f *feed) sendOutage(ctx context.Context) {
	health := f.db.Health()
	if ctx.Err() != nil || health.OK || health.Since == nil || health.Since.Equal(f.outage) {
		return
	}
	e := api.Entry{
		Time: health.Since.UTC(), Actor: api.System, Action: api.ActionStore, Outcome: api.Unavailable,
		Details: api.Details{Message: health.Error},
	}
	if f.deliver(ctx, e) {
		f.outage = *health.Since
		f.sentEarly++
	}
}

// deliver returns false only when ctx has ended.
func (f *feed) deliver(ctx context.Context, e api.Entry) bool {
	// A send that is under way at shutdown gets a moment to end, or the next boot would repeat it.
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(shutdownGrace, cancel) })()
	for backoff := minBackoff; !f.to.attempt(sending, e, f.log); backoff = min(2*backoff, maxBackoff) {
		select {
		case <-time.After(backoff):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (f *feed) save() {
	f.saved = f.cursor
	if _, err := f.db.UpdateOrHold(func(tx *store.Tx) error { return cursors.Put(tx, f.to.key, f.cursor) }); err != nil {
		f.log.Warn().Err(err).Str("receiver", f.to.name).Msg("cannot store the cursor: a notification may be repeated")
	}
}
