package locks

import (
	"sync"
	"time"

	"github.com/drover/drover/store"
)

const (
	checkEvery = 500 * time.Millisecond // while a busy hold exists
	minGap     = time.Second            // a longer time between two checks means that drover could not answer
	gapGrace   = 15 * time.Second       // the least that a hold has left after a gap, unless its TTL is less
)

// clock is the monotonic time since Open. It also measures the gaps: the times in which drover could not
// extend a busy hold, because the process was frozen or the store's writer was stalled.
type clock struct {
	start time.Time

	mu      sync.Mutex
	checked time.Duration // the time of the last check
	gaps    time.Duration // the total length of all gaps
	gapEnd  time.Duration // the end of the last one
}

func (c *clock) now() time.Duration { return time.Since(c.start) }

// check notes that drover can answer now, and returns the time and the total of the gaps up to it.
// Call it only inside a transaction: a transaction that runs is the proof that drover can answer.
func (c *clock) check() (now, gaps time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now = c.now()
	if silence := now - c.checked; silence > minGap {
		c.gaps += silence
		c.gapEnd = now
	}
	c.checked = now
	return now, c.gaps
}

// postpone moves a deadline by the gaps since it was set, when their total was gapsBefore.
// It also leaves the holder enough time after the last gap to extend its hold.
func (c *clock) postpone(deadline, gapsBefore, ttl time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gaps == gapsBefore {
		return deadline
	}
	return max(deadline+c.gaps-gapsBefore, c.gapEnd+min(ttl, gapGrace))
}

// deadline is when r expires on this process's clock, given the gaps that are known.
// Only a busy hold's time stops during a gap. Any other holder stops its work by its own clock, or refreshes before
// each step, so giving it more time would only delay the next holder.
func (m *Manager) deadline(r *record) time.Duration {
	deadline, gapsBefore := r.Deadline, r.Gaps
	if r.Boot != m.boot {
		deadline, gapsBefore = m.inheritedDeadline(r), 0
	}
	if r.isHold() {
		return m.clock.postpone(deadline, gapsBefore, r.TTL)
	}
	return deadline
}

// left is the time until r expires.
func (m *Manager) left(r *record) time.Duration { return m.deadline(r) - m.clock.now() }

// inheritedDeadline is the deadline of a record that an earlier process wrote. It is at most one TTL after this
// process's start, whatever happened to the wall clock.
func (m *Manager) inheritedDeadline(r *record) time.Duration {
	stored := time.Unix(0, r.Expires).Sub(m.clock.start)
	switch {
	case !r.isHold():
		return min(stored, r.TTL)
	case m.restored: // the backup may be old, and the task long over
		return min(max(stored, gapGrace), r.TTL)
	}
	return r.TTL // drover may have been down ever since the last extension
}

// watchForGaps checks the clock regularly while a busy hold exists, and sleeps while none does.
func (m *Manager) watchForGaps() {
	for {
		changed := m.busyChanged.Next()
		var tick <-chan time.Time
		if m.anyHold() {
			changed, tick = nil, time.After(checkEvery)
		}
		select {
		case <-changed:
		case <-tick:
			// This writes nothing. It fails only if the store cannot run it, and that rightly counts as a gap.
			_, _ = m.db.UpdateOrHold(func(*store.Tx) error {
				m.clock.check()
				return nil
			})
		case <-m.done:
			return
		}
	}
}

func (m *Manager) anyHold() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.index.busy) > 0
}
