package gateway

import (
	"slices"
	"time"
)

// clockSlack is how far ahead a time may be before the clock is taken to have been set back.
const clockSlack = time.Second

// now returns the time, once none of the agent's stored times lies in the future any more. After the clock has been
// set back they would otherwise keep it busy, or over its budget, until the clock had caught up.
func (g *Gateway) now(a *agent) time.Time {
	now := time.Now()
	wall, moved := now.Round(0), a.rewind(now.Round(0))
	clamp := func(t *time.Time, mayBeAhead time.Duration) {
		if t.Sub(wall) > mayBeAhead+clockSlack {
			*t, moved = now, true
		}
	}
	for _, t := range []*time.Time{&a.LastReply, &a.LastBegan, &a.ContextFullAt, &a.OverSince} {
		clamp(t, 0)
	}
	clamp(&a.OverUntil, day)
	for _, call := range a.Calls {
		clamp(&call.At, 0)
	}
	for i := range a.Refusals {
		clamp(&a.Refusals[i].Since, 0)
	}
	for _, b := range a.Background {
		clamp(&b.HeldUntil, backgroundHold)
	}
	for c := range a.open {
		clamp(&c.began, 0)
	}
	if moved {
		g.disk.stale = true
		g.disk.touch(a)
	}
	return now
}

// rewind moves the counts that lie in the future back, so that the last of them is now. They keep their distances,
// or a whole day's counts would fall into one hour's budget.
func (l *ledger) rewind(now time.Time) (moved bool) {
	if n := len(l.minutes); n > 0 && l.minutes[n-1].Last.Sub(now) > clockSlack {
		ahead, first := l.minutes[n-1].Last.Sub(now), slices.IndexFunc(l.minutes, func(m minute) bool { return m.Last.After(now) })
		future := slices.Clone(l.minutes[first:])
		l.minutes, moved = l.minutes[:first], true
		for _, m := range future {
			m.Last = m.Last.Add(-ahead)
			l.addMinute(m)
		}
	}
	if n := len(l.hours); n > 0 && l.hours[n-1].Hour.Sub(now) > clockSlack {
		ahead, first := l.hours[n-1].Hour.Sub(now.Truncate(time.Hour)), slices.IndexFunc(l.hours, func(h HourUsage) bool { return h.Hour.After(now) })
		future := slices.Clone(l.hours[first:])
		l.hours, moved = l.hours[:first], true
		for _, h := range future {
			h.Hour = h.Hour.Add(-ahead)
			l.addHour(h)
		}
	}
	return moved
}
