package vitals

import (
	"context"
	"strings"
	"time"

	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Fractions of max_busy.
const (
	samplesPerLimit = 120 // of the busy command, where busy_every allows that many
	savesPerLimit   = 10  // a busy period is stored this often, so a restart of drover loses little of it
	blindPerLimit   = 4   // a period that drover could not watch for this long may have had a break, and begins again
)

// slowLook is the most that a look takes. After a longer gap drover itself was frozen, and saw nothing.
const slowLook = 15 * time.Second

// busyTimer counts the time for which an agent is seen busy. Time in which it is paused or cannot be seen is left out.
type busyTimer struct {
	roster.BusyPeriod
	every     time.Duration // between two looks
	counting  bool          // the last look saw it busy
	byCommand bool          // and only its busy command said so
}

// watchBusy hears of holds and messages as they change. Only a busy command has to be sampled.
func (w *Watcher) watchBusy(ctx context.Context, s subject) error {
	changed, unsubscribe := w.Roster.Subscribe([]string{s.name})
	defer unsubscribe()
	var sp busyTimer
	if e, known := w.Roster.Get(s.name); known && e.Vitals.Busy.Life == s.life {
		sp.BusyPeriod = e.Vitals.Busy
	}
	var asked time.Time
	for sp.every = time.Second; ; {
		held := w.Locks.BusyChanged()
		e, ok := w.look(s)
		if ok {
			sp.every = max(e.Spec.BusyEvery(), min(s.maxBusy/samplesPerLimit, time.Minute))
			with := strings.Join(w.Drain.Working(s.name), ", ")
			switch {
			case with == drain.CallsUnseen: // that delays a stop, but is no sign that it is stuck
				ok = false
			case with != "":
				sp.busy(s, with, w.Drain.WorkBegan(e))
			case sp.counting && !sp.byCommand, time.Since(asked) >= sp.every:
				asked = time.Now()
				with, broken := w.Drain.Ask(ctx, e)
				_, ok = w.look(s)
				if ok = ok && !broken; with == "" { // a broken command, too, is no sign that the agent is stuck
					sp = busyTimer{every: sp.every}
				} else if ok && ctx.Err() == nil {
					sp.busy(s, with, time.Time{})
					sp.byCommand = true
				}
			}
			w.save(e, s, sp.BusyPeriod)
		}
		if !ok {
			sp.counting = false
			if e.Paused() && !sp.At.IsZero() { // a pause does not end the period
				sp.At = time.Now()
			}
		}
		wait := sp.every - time.Since(asked)
		if wait <= 0 {
			wait = sp.every
		}
		select {
		case <-held:
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// busy notes that the agent is busy now. began is when its oldest work did, if that is known.
func (sp *busyTimer) busy(s subject, with string, began time.Time) {
	now := time.Now()
	switch gap := now.Sub(sp.At); {
	case sp.At.IsZero(), !sp.counting && gap > s.maxBusy/blindPerLimit,
		!sp.byCommand && began.After(sp.At): // one task followed another, with a break too short to be seen
		sp.BusyPeriod = roster.BusyPeriod{Life: s.life}
	case sp.counting:
		sp.For += min(gap, sp.every+slowLook)
	}
	sp.At, sp.counting, sp.byCommand = now, true, false
	if sp.For <= s.maxBusy {
		sp.TooLong = ""
	} else if sp.TooLong == "" {
		sp.TooLong = with
	}
}

// save stores a busy period once it differs enough from the stored one. A short task costs no write.
func (w *Watcher) save(e roster.Entry, s subject, now roster.BusyPeriod) {
	stored := e.Vitals.Busy
	if now.For < stored.For || now.For-stored.For >= s.maxBusy/savesPerLimit || now.TooLong != stored.TooLong {
		w.record(e, func(v *roster.Vitals) { v.Busy = now })
	}
}
