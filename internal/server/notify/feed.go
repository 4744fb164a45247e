package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

	// How often one notification is tried when repeating it without limit could do harm.
	maxTries      = 5
	maxTriesAgain = 2 // when the one before was given up too
)

// feed reads the audit log for one receiver.
type feed struct {
	*Notifier
	to            *receiver
	cursor, saved uint64
	waiting       []api.Entry // behind the cursor and not yet sent, since a second try may replace them; oldest first
	givenUp       int         // notifications given up since the last that was accepted

	outage    time.Time // the start of the last store outage that was sent
	sentEarly int       // outages that were sent before their audit entry could be written
}

func (f *feed) run(ctx context.Context) {
	for {
		entries, health := f.audit.Changed(), f.db.Changed()
		f.catchUp(ctx)
		f.sendOutage(ctx)
		overdue := f.sendOverdue(ctx)
		select {
		case <-overdue:
		case <-entries:
		case <-health:
		case <-ctx.Done():
			f.save()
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
		if len(page.Items) > 0 && page.Items[0].Seq > f.cursor+1 && !f.reportLost(ctx, page.Items[0].Seq) {
			return
		}
		for _, e := range page.Items {
			waited := len(f.waiting)
			if notable(e) && e.Action == api.ActionStore && f.sentEarly > 0 {
				f.sentEarly--
			} else if !f.tell(ctx, e) {
				return
			}
			f.cursor = e.Seq
			if notable(e) || len(f.waiting) != waited || f.cursor-f.saved >= saveEvery {
				f.save()
			}
		}
		if page.Next == "" {
			return
		}
	}
}

// notable leaves out a loss, which was sent to its own receiver already.
func notable(e api.Entry) bool { return subject(e) != "" && e.Action != api.ActionNotify }

// subject is empty for an entry that nobody needs to hear of.
func subject(e api.Entry) string {
	if e.Action == api.ActionReport {
		return "the report"
	}
	return headline(e)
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
	if f.deliver(ctx, notice{Entry: e}) {
		f.outage = *health.Since
		f.sentEarly++
	}
}

// deliver sends n until it is accepted, or until more tries would do harm. It returns false only when ctx has ended.
func (f *feed) deliver(ctx context.Context, n notice) bool {
	// A send that is under way at shutdown gets a moment to end, or the next boot would repeat it.
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(shutdownGrace, cancel) })()
	triesLeft := maxTries
	if f.givenUp > 0 {
		triesLeft = maxTriesAgain
	}
	n.givenUp, n.changes = f.givenUp, f.changes(n.Entry)
	if f.complete(ctx, &n); ctx.Err() != nil {
		return false
	}
	for backoff := minBackoff; ; {
		err := f.to.attempt(sending, n, f.log)
		if err == nil {
			f.givenUp = 0
			return true
		}
		if ctx.Err() != nil {
			return false
		}
		factor := time.Duration(2)
		if !f.to.safeToRepeat(err) {
			triesLeft--
			factor = 4 // so that the few tries outlast a short outage
		}
		if triesLeft == 0 {
			f.giveUp(n.Entry, err)
			return true
		}
		select {
		case <-time.After(backoff):
		case <-ctx.Done():
			return false
		}
		backoff = min(factor*backoff, maxBackoff)
	}
}

// changes names the agents whose version a run changed or tried to, from that run's earlier entries.
func (f *feed) changes(run api.Entry) (changes []string) {
	if run.Details.Counts == nil || run.Details.Processed == 0 || run.Operation == "" {
		return nil
	}
	page, err := f.audit.List(api.AuditQuery{
		Operation: run.Operation, Action: api.ActionFleetAgent, Descending: true, After: run.Seq, Limit: min(run.Details.Processed, api.MaxPage),
	})
	if err != nil {
		f.log.Warn().Err(err).Msg("cannot read a run's versions, so its notification lacks them")
	}
	for _, e := range slices.Backward(page.Items) {
		if versions := versionsOf(e); versions != "" {
			changes = append(changes, versions)
		}
	}
	return changes
}

// giveUp records that e may not have arrived. That entry is not notified itself, or it could fail in turn, for ever.
func (f *feed) giveUp(e api.Entry, err error) {
	f.givenUp++
	f.log.Warn().Str("receiver", f.to.name).Uint64("seq", e.Seq).Msg("gave up on a notification, which may not have arrived")
	f.audit.Record(api.Entry{
		Actor: api.System, Action: api.ActionNotify, Agent: e.Agent, Operation: e.Operation, Outcome: outcomeGaveUp,
		Details: api.Details{Name: f.to.name, Message: fmt.Sprintf("%q may not have reached everyone: %s", subject(e), cause(err))},
	})
}

// reportLost tells the receiver and the audit log that retention dropped the entries between the cursor and oldest.
// It returns false only when ctx has ended.
func (f *feed) reportLost(ctx context.Context, oldest uint64) bool {
	e := api.Entry{
		Time: time.Now().UTC(), Actor: api.System, Action: api.ActionNotify, Outcome: outcomeLost,
		Details: api.Details{Name: f.to.name, Dropped: int(oldest - f.cursor - 1)},
	}
	f.log.Warn().Str("receiver", f.to.name).Int("entries", e.Details.Dropped).Msg("audit entries were dropped before a receiver was sent their incidents")
	if !f.deliver(ctx, notice{Entry: e}) {
		return false
	}
	f.audit.Record(e)
	f.cursor = oldest - 1
	f.sentEarly = 0 // the entries of those outages may be among the lost
	f.save()
	return true
}

func (f *feed) save() {
	f.saved = f.cursor
	_, err := f.db.UpdateOrHold(func(tx *store.Tx) error {
		if len(f.waiting) == 0 {
			return errors.Join(cursors.Put(tx, f.to.key, f.cursor), waiting.Delete(tx, f.to.key))
		}
		return errors.Join(cursors.Put(tx, f.to.key, f.cursor), waiting.Put(tx, f.to.key, f.waiting))
	})
	if err != nil {
		f.log.Warn().Err(err).Str("receiver", f.to.name).Msg("cannot store the cursor: a notification may be repeated")
	}
}
