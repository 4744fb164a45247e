package locks

import (
	"container/list"
	"slices"

	"github.com/drover/drover/internal/api"
)

// line is everyone in this process who wants one key. The Manager's mu guards it, and a nil line is empty.
type line struct {
	holder  *Claim    // has the in-process lock
	claims  []*Claim  // want it, in order
	clients list.List // of *waiter, in order
}

// waiter is a client's request that waits for a key.
type waiter struct {
	ticket uint64
	owner  string
	place  *list.Element // nil until it has had to wait
	look   chan struct{} // told when the key may have come free
}

func (m *Manager) line(key string) *line {
	l := m.lines[key]
	if l == nil {
		l = &line{}
		m.lines[key] = l
	}
	return l
}

func (m *Manager) ticket() uint64 {
	m.tickets++
	return m.tickets
}

// departed tidies up after someone has left key's line.
func (m *Manager) departed(key string) {
	l := m.lines[key]
	if l.rouse(); l.holder == nil && l.length() == 0 {
		delete(m.lines, key)
	}
	m.changed.Notify()
}

func (l *line) length() int {
	if l == nil {
		return 0
	}
	return len(l.claims) + l.clients.Len()
}

func (l *line) firstClient() *waiter {
	if l == nil || l.clients.Len() == 0 {
		return nil
	}
	return l.clients.Front().Value.(*waiter)
}

// promote gives a free in-process lock to the first claim that has not stepped aside.
func (l *line) promote() {
	i := slices.IndexFunc(l.claims, func(c *Claim) bool { return !c.aside })
	if l.holder == nil && i >= 0 {
		l.holder = l.claims[i]
		l.claims = slices.Delete(l.claims, i, i+1)
		tell(l.holder.look)
	}
}

// rouse makes those at the front look at the key again.
func (l *line) rouse() {
	if l == nil {
		return
	}
	if w := l.firstClient(); w != nil {
		tell(w.look)
	}
	for _, c := range l.claims {
		c.aside = false
	}
	l.promote()
}

func tell(look chan struct{}) {
	select {
	case look <- struct{}{}:
	default:
	}
}

// clientBefore refuses a free key to one who came after a client that still waits for it.
func (l *line) clientBefore(key string, ticket uint64) error {
	if w := l.firstClient(); w != nil && w.ticket < ticket {
		return errPromised(key, w.owner)
	}
	return nil
}

// claimBefore refuses a free key to a client that came after a claim that is about to take it.
func (l *line) claimBefore(key string, ticket uint64) error {
	if l == nil {
		return nil
	}
	for _, c := range append([]*Claim{l.holder}, l.claims...) {
		if c != nil && c.taking && c.ticket < ticket {
			return errPromised(key, c.owner)
		}
	}
	return nil
}

func errPromised(key, owner string) error {
	err := api.Errorf(api.LeaseHeld, "%q is passing to %q, who asked first; wait for it, or see `drover lock ls`", key, owner)
	err.Holder = owner
	return err
}
