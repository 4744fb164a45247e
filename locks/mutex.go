package locks

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/drover/drover/internal/api"
)

var errReleased = errors.New("locks: the claim was released")

// Claim is drover's own place in the line for a key. It takes an in-process lock first and the lease's
// record second, so exclusion holds even while the store cannot be written. Always release it.
type Claim struct {
	m          *Manager
	key, owner string
	token      string
	ticket     uint64
	first      bool          // it joined with QueueFirst
	look       chan struct{} // told when it gets the lock, or is released

	// Guarded by the Manager's mu.
	taking   bool // in Take
	aside    bool // waits for a client's lease, and lets others have the lock meanwhile
	recorded bool // has written its record, which is refreshed from then on
	released bool
}

// Queue joins the line for key. It does no I/O. The owner is an operation's ID.
func (m *Manager) Queue(key Key, owner string) *Claim { return m.queue(key, owner, false) }

// QueueFirst joins the line for key ahead of all who wait, behind the holder.
func (m *Manager) QueueFirst(key Key, owner string) *Claim { return m.queue(key, owner, true) }

func (m *Manager) queue(key Key, owner string, first bool) *Claim {
	m.mu.Lock()
	defer m.mu.Unlock()
	c, l := m.newClaim(key, owner), m.line(key.name)
	if c.first = first; first {
		l.claims = slices.Insert(l.claims, 0, c)
	} else {
		l.claims = append(l.claims, c)
	}
	l.promote()
	return c
}

func (m *Manager) newClaim(key Key, owner string) *Claim {
	return &Claim{m: m, key: key.name, owner: owner, token: rand.Text(), ticket: m.ticket(), look: make(chan struct{}, 1)}
}

// Claimed reports whether a claim has key's in-process lock, or waits for it.
func (m *Manager) Claimed(key Key) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.lines[key.name]
	return l != nil && (l.holder != nil || len(l.claims) > 0)
}

// Lock waits for the in-process lock alone, and writes no record, so no client's lease delays it.
// If ctx ends first it returns context.Cause(ctx), and the claim keeps its place until it is released.
func (c *Claim) Lock(ctx context.Context) error {
	for {
		if locked, err := c.locked(); locked || err != nil {
			return err
		}
		select {
		case <-c.look:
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
	return c.m.lines[c.key].holder == c, nil
}

// tryLock gives a new claim the in-process lock at once, or refuses it.
func (m *Manager) tryLock(key Key, owner string) (*Claim, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.line(key.name)
	if l.holder != nil {
		other := l.holder.owner
		err := api.Errorf(api.LeaseHeld, "%q is held by operation %s; see `drover ops %s`", key, other, other)
		err.Holder, err.Operation = other, other
		return nil, err
	}
	l.holder = m.newClaim(key, owner)
	return l.holder, nil
}

// Outranked reports whether c has the lock while a claim that joined with QueueFirst waits for it.
func (c *Claim) Outranked() bool {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	return c.outranked()
}

func (c *Claim) outranked() bool {
	l := c.m.lines[c.key]
	return !c.released && l.holder == c && len(l.claims) > 0 && l.claims[0].first
}

// GiveWay passes the lock on if c is outranked. c is then next in line, and must Take again.
// Its record, having no holder, counts as absent.
func (c *Claim) GiveWay() {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	if l := c.m.lines[c.key]; c.outranked() {
		l.holder, l.claims = nil, slices.Insert(l.claims, 1, c)
		l.promote()
	}
}

// stepAside passes the lock on, while c keeps the first place in the line. The caller holds mu.
func (c *Claim) stepAside() {
	l := c.m.lines[c.key]
	behind := slices.IndexFunc(l.claims, func(other *Claim) bool { return !other.aside })
	if behind < 0 {
		behind = len(l.claims)
	}
	c.aside, l.holder, l.claims = true, nil, slices.Insert(l.claims, behind, c)
	l.promote()
}

// leave frees the lock, or gives up the place in the line.
func (c *Claim) leave() {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	if c.released {
		return
	}
	c.released = true
	l := c.m.lines[c.key]
	if l.holder == c {
		l.holder = nil
	}
	l.claims = slices.DeleteFunc(l.claims, func(other *Claim) bool { return other == c })
	tell(c.look)
	c.m.departed(c.key)
}

// hasHolder reports whether the claim that wrote r still has the lock.
func (m *Manager) hasHolder(r *record) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.lines[r.Key]
	return l != nil && l.holder != nil && r.ownedBy(r.Key, l.holder.token) == nil
}

// holders returns the claims that have written a record.
func (m *Manager) holders() []*Claim {
	m.mu.Lock()
	defer m.mu.Unlock()
	var holders []*Claim
	for _, l := range m.lines {
		if l.holder != nil && l.holder.recorded {
			holders = append(holders, l.holder)
		}
	}
	return holders
}
