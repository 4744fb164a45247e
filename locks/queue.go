package locks

import (
	"container/list"
	"fmt"
	"slices"

	"github.com/drover/drover/internal/api"
)

// waitQueue is everyone in this process who wants one key. The Manager's mu guards it, and a nil queue is empty.
type waitQueue struct {
	holder  *Claim    // has the in-process lock
	claims  []*Claim  // want it, in order
	clients list.List // of *waiter, in order
}

// waiter is a client's request that waits for a key.
type waiter struct {
	ticket  uint64
	owner   string
	agent   string        // empty for a user
	element *list.Element // nil until it has had to wait
	wake    chan struct{} // signalled when the key may have come free
}

func (m *Manager) queueFor(key string) *waitQueue {
	q := m.queues[key]
	if q == nil {
		q = &waitQueue{}
		m.queues[key] = q
	}
	return q
}

func (m *Manager) nextTicket() uint64 {
	m.tickets++
	return m.tickets
}

// afterLeaving wakes whoever is next for key, and drops its queue if that is empty.
func (m *Manager) afterLeaving(key string) {
	q := m.queues[key]
	q.wakeFront()
	if q.holder == nil && q.length() == 0 {
		delete(m.queues, key)
	}
	m.changed.Notify()
}

func (q *waitQueue) length() int {
	if q == nil {
		return 0
	}
	return len(q.claims) + q.clients.Len()
}

func (q *waitQueue) firstClient() *waiter {
	if q == nil || q.clients.Len() == 0 {
		return nil
	}
	return q.clients.Front().Value.(*waiter)
}

// promote gives a free in-process lock to the first claim that has not stepped aside.
func (q *waitQueue) promote() {
	i := slices.IndexFunc(q.claims, func(c *Claim) bool { return !c.aside })
	if q.holder == nil && i >= 0 {
		q.holder = q.claims[i]
		q.claims = slices.Delete(q.claims, i, i+1)
		signal(q.holder.wake)
	}
}

// wakeFront makes the first client and the first claim try the key again.
func (q *waitQueue) wakeFront() {
	if q == nil {
		return
	}
	if w := q.firstClient(); w != nil {
		signal(w.wake)
	}
	for _, c := range q.claims {
		c.aside = false
	}
	q.promote()
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// clientBefore refuses a free key if a client with an earlier ticket still waits for it.
func (q *waitQueue) clientBefore(key string, ticket uint64) error {
	if w := q.firstClient(); w != nil && w.ticket < ticket {
		return errQueuedAhead(key, w.owner)
	}
	return nil
}

// claimAtWork refuses a key that has no record while a claim has its in-process lock. That claim's record may have
// expired while drover was frozen, or been broken, or it writes none: its work goes on all the same.
func (q *waitQueue) claimAtWork(key string) error {
	if q == nil || q.holder == nil || q.holder.taking || q.holder.ousted {
		return nil
	}
	return errLocked(key, q.holder.owner)
}

func errLocked(key, owner string) error {
	if owner == api.System {
		return &api.Error{Code: api.LeaseHeld, Holder: owner, Message: fmt.Sprintf("%q is held by drover for a moment; wait for it", key)}
	}
	err := api.Errorf(api.LeaseHeld, "%q is held by operation %s; see `drover ops %[2]s`", key, owner)
	err.Holder, err.Operation = owner, owner
	return err
}

// claimBefore refuses a free key to a client that came after a claim that is about to take it.
func (q *waitQueue) claimBefore(key string, ticket uint64) error {
	if q == nil {
		return nil
	}
	for _, c := range append([]*Claim{q.holder}, q.claims...) {
		if c != nil && c.taking && c.ticket < ticket {
			return errQueuedAhead(key, c.owner)
		}
	}
	return nil
}

func errQueuedAhead(key, owner string) error {
	err := api.Errorf(api.LeaseHeld, "%q is passing to %q, who asked first; wait for it, or see `drover lock ls`", key, owner)
	err.Holder = owner
	return err
}
