package tasks

import "time"

// Alarm is the next time at which a loop must wake, even if nothing happens before. It belongs to that loop.
type Alarm struct{ at time.Time }

// Reset begins a round. The alarm rings after d, unless the round asks for an earlier time.
func (a *Alarm) Reset(d time.Duration) { a.at = time.Now().Add(d) }

// WakeBy makes the alarm ring no later than at. A time that has passed is ignored.
func (a *Alarm) WakeBy(at time.Time) { a.Due(at) }

// Due reports whether that time has come. If not, the alarm rings no later than then.
func (a *Alarm) Due(at time.Time) bool {
	waits := time.Now().Before(at)
	if waits && at.Before(a.at) {
		a.at = at
	}
	return !waits
}

// Rings returns a channel that receives at the alarm's time.
func (a *Alarm) Rings() <-chan time.Time { return time.After(time.Until(a.at)) }
