package locks

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
)

var errReleased = errors.New("locks: the claim was released")

// Claim is a lease that drover takes for an operation, with its place in the key's queue. It takes an
// in-process lock first and writes the lease's record second, so operations exclude each other even while the
// store cannot be written. Always release it.
type Claim struct {
	m          *Manager
	key, owner string
	token      string
	ticket     uint64
	first      bool          // it joined with QueueFirst
	wake       chan struct{} // signalled when it gets the lock, or is released

	// Guarded by the Manager's mu.
	taking   bool // in Take
	aside    bool // waits for a client's lease, and lets others have the lock meanwhile
	recorded bool // has written its record, which is refreshed from then on
	ousted   bool // an admin broke its record, and may take its place
	released bool
}

// Queue joins the queue for key. It does no I/O. The owner is an operation's ID.
func (m *Manager) Queue(key Key, owner string) *Claim { return m.enqueue(key, owner, false) }

// QueueFirst joins the queue for key ahead of all who wait, behind the holder.
func (m *Manager) QueueFirst(key Key, owner string) *Claim { return m.enqueue(key, owner, true) }

func (m *Manager) enqueue(key Key, owner string, first bool) *Claim {
	m.mu.Lock()
	defer m.mu.Unlock()
	c, q := m.newClaim(key, owner), m.queueFor(key.name)
	c.first = first
	if first {
		q.claims = slices.Insert(q.claims, 0, c)
	} else {
		q.claims = append(q.claims, c)
	}
	q.promote()
	return c
}

func (m *Manager) newClaim(key Key, owner string) *Claim {
	return &Claim{m: m, key: key.name, owner: owner, token: rand.Text(), ticket: m.nextTicket(), wake: make(chan struct{}, 1)}
}

// Claimed reports whether a claim has key's in-process lock, or waits for it.
func (m *Manager) Claimed(key Key) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	q := m.queues[key.name]
	return q != nil && (q.holder != nil || len(q.claims) > 0)
}

// Lock waits for the in-process lock alone, and writes no record, so no client's lease delays it.
// If ctx ends first it returns context.Cause(ctx), and the claim keeps its place until it is released.
func (c *Claim) Lock(ctx context.Context) error {
	for {
		if locked, err := c.locked(); locked || err != nil {
			return err
		}
		select {
		case <-c.wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (c *Claim) locked() (bool, error) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	if c.released {
		return false, errReleased
	}
	return c.m.queues[c.key].holder == c, nil
}

// tryLock gives a new claim the in-process lock at once, or refuses it.
func (m *Manager) tryLock(key Key, owner string) (*Claim, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	q := m.queueFor(key.name)
	if q.holder != nil {
		return nil, errLocked(key.name, q.holder.owner)
	}
	q.holder = m.newClaim(key, owner)
	return q.holder, nil
}

// Outranked reports whether c has the lock while a claim that joined with QueueFirst waits for it.
func (c *Claim) Outranked() bool {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	return c.outranked()
}

func (c *Claim) outranked() bool {
	q := c.m.queues[c.key]
	return !c.released && q.holder == c && len(q.claims) > 0 && q.claims[0].first
}

// GiveWay passes the lock on if c is outranked. c is then next in the queue, and must Take again.
// Its record, having no holder, counts as absent.
func (c *Claim) GiveWay() {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	if q := c.m.queues[c.key]; c.outranked() {
		q.holder, q.claims = nil, slices.Insert(q.claims, 1, c)
		q.promote()
	}
}

// stepAside passes the lock on, while c keeps the first place in the queue. The caller holds mu.
func (c *Claim) stepAside() {
	q := c.m.queues[c.key]
	behind := slices.IndexFunc(q.claims, func(other *Claim) bool { return !other.aside })
	if behind < 0 {
		behind = len(q.claims)
	}
	c.aside, q.holder, q.claims = true, nil, slices.Insert(q.claims, behind, c)
	q.promote()
	if w := q.firstClient(); w != nil { // it may have been refused because c had the lock
		signal(w.wake)
	}
}

// oust lets a client take the fleet's key from the run whose record was broken. Only a run can give way to a
// client, because only it looks at its lease before each step.
func (m *Manager) oust(r *record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if q := m.queues[r.Key]; r.Own && r.Key == FleetKey().name && q != nil && q.holder != nil {
		q.holder.ousted = true
	}
}

// leave frees the lock, or gives up the place in the queue.
func (c *Claim) leave() {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	if c.released {
		return
	}
	c.released = true
	q := c.m.queues[c.key]
	if q.holder == c {
		q.holder = nil
	}
	q.claims = slices.DeleteFunc(q.claims, func(other *Claim) bool { return other == c })
	signal(c.wake)
	c.m.afterLeaving(c.key)
}

// hasHolder reports whether the claim that wrote r still has the lock.
func (m *Manager) hasHolder(r *record) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	q := m.queues[r.Key]
	return q != nil && q.holder != nil && r.ownedBy(r.Key, q.holder.token) == nil
}

// holders returns the claims that have written a record.
func (m *Manager) holders() []*Claim {
	m.mu.Lock()
	defer m.mu.Unlock()
	var holders []*Claim
	for _, q := range m.queues {
		if q.holder != nil && q.holder.recorded {
			holders = append(holders, q.holder)
		}
	}
	return holders
}
