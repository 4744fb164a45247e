package locks

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

const (
	// Records are stored by fence, not by key. New ones then share the last page, so a commit dirties
	// as few pages among 100,000 live leases as among 100.
	records store.Bucket[record] = "locks.leases"
	fences  store.Bucket[uint64] = "locks.fence"

	fenceKey = "last"
)

// record is a stored lease. Times are Unix nanoseconds.
type record struct {
	Key      string        `json:"key"`
	Token    string        `json:"token,omitempty"` // its digest; a busy hold has none
	Owner    string        `json:"owner"`
	Fence    uint64        `json:"fence"`
	Acquired int64         `json:"acquired"`
	Expires  int64         `json:"expires"`
	TTL      time.Duration `json:"ttl"`

	// The expiry on the monotonic clock, which means something only to the process that wrote it.
	Boot     string        `json:"boot"`
	Deadline time.Duration `json:"deadline"`
	Gaps     time.Duration `json:"gaps,omitempty"` // the total length of the clock's gaps when Deadline was set

	Own       bool   `json:"own,omitempty"`  // it belongs to a Claim
	Hold      string `json:"hold,omitempty"` // a busy hold's name
	Agent     string `json:"agent,omitempty"`
	Container string `json:"container,omitempty"` // the lease ends when this stops
}

func (r *record) isHold() bool { return r.Hold != "" }

// recordKey is the store's key for the record with that fence. The keys sort in the order of the fences.
func recordKey(fence uint64) string { return fmt.Sprintf("%016x", fence) }

// ownedBy is the only test of who owns a lease. It returns nil if token does, and otherwise api.LeaseAbsent or
// api.LeaseForeign. r comes from current, so an expired record is nil here. The comparison is of digests, so its
// timing reveals nothing about the token.
func (r *record) ownedBy(key, token string) error {
	switch {
	case r == nil:
		return api.Errorf(api.LeaseAbsent, "the lease on %q has expired or was released; acquire it again", key)
	case r.Token != digest(token):
		err := api.Errorf(api.LeaseForeign, "the lease on %q now belongs to %q; stop the work that it guarded", key, r.Owner)
		err.Holder = r.Owner
		return err
	}
	return nil
}

// digest is what is stored of a token, so that a backup holds none.
func digest(token string) string {
	sum := sha256.Sum256([]byte(token))
	return base64.RawStdEncoding.EncodeToString(sum[:16])
}

// lease is r as the API shows it.
func (m *Manager) lease(r *record) api.Lease {
	expires := time.Unix(0, r.Expires).Add(m.deadline(r) - r.Deadline)
	if r.Boot != m.boot {
		expires = m.clock.start.Add(m.deadline(r))
	}
	return api.Lease{
		Key: r.Key, Owner: r.Owner, Fence: r.Fence,
		AcquiredAt: time.Unix(0, r.Acquired).UTC(), ExpiresAt: expires.UTC(),
	}
}

// current returns the live record under key, or nil. It deletes one that has expired, or that is
// drover's own and has no holder.
func (m *Manager) current(tx *store.Tx, key string) (*record, error) {
	fence, taken := m.fenceOf[key]
	if !taken {
		return nil, nil
	}
	r, found, err := records.Get(tx, recordKey(fence))
	if !found {
		return nil, err
	}
	now, _ := m.clock.check() // first, so that a gap which has just ended is known
	if now < m.deadline(&r) && (!r.Own || m.hasHolder(&r)) {
		return &r, nil
	}
	if Reserved(key) && !r.Own {
		if err := m.audit(tx, api.System, outcomeExpired, key, r.Owner); err != nil {
			return nil, err
		}
	}
	return nil, m.end(tx, &r)
}

// grant stores r under a key that is free, with the next fence. A fence is never below the time in
// microseconds, so fences are not repeated after a restore, although the backup's counter is behind.
func (m *Manager) grant(tx *store.Tx, key string, r *record, ttl time.Duration) error {
	now := time.Now()
	m.fence = max(m.fence+1, uint64(max(now.UnixMicro(), 0)))
	r.Key, r.Fence, r.Acquired = key, m.fence, now.UnixNano()
	m.track(r)
	tx.Undo(func() { m.untrack(r) })
	if err := fences.Put(tx, fenceKey, m.fence); err != nil {
		return err
	}
	return m.extend(tx, r, ttl)
}

func (m *Manager) extend(tx *store.Tx, r *record, ttl time.Duration) error {
	now, gaps := m.clock.check()
	r.TTL, r.Expires = ttl, time.Now().Add(ttl).UnixNano()
	r.Boot, r.Deadline, r.Gaps = m.boot, now+ttl, gaps
	tx.After(func() { m.updateIndex(r.Key, r) })
	return records.Put(tx, recordKey(r.Fence), *r)
}

func (m *Manager) end(tx *store.Tx, r *record) error {
	m.untrack(r)
	tx.Undo(func() { m.track(r) })
	tx.After(func() { m.updateIndex(r.Key, nil) })
	return records.Delete(tx, recordKey(r.Fence))
}

// track makes r known to later transactions, before it is committed.
// Claims and busy holds are outside the pool, so no client can crowd them out.
func (m *Manager) track(r *record) {
	m.fenceOf[r.Key] = r.Fence
	if !r.Own && !r.isHold() {
		m.leases.add(r.Agent, 1)
	}
}

func (m *Manager) untrack(r *record) {
	delete(m.fenceOf, r.Key)
	if !r.Own && !r.isHold() {
		m.leases.add(r.Agent, -1)
	}
}

// releaseIfOwner deletes the lease under key only if token owns it, and returns what it deleted.
func (m *Manager) releaseIfOwner(tx *store.Tx, key, token string) (*record, error) {
	r, err := m.current(tx, key)
	if err != nil || r.ownedBy(key, token) != nil {
		return nil, err
	}
	return r, m.end(tx, r)
}

// extendIfOwner extends the lease under key only if token owns it. A ttl of zero keeps the one it has.
func (m *Manager) extendIfOwner(tx *store.Tx, key, token string, ttl time.Duration) (*record, error) {
	r, err := m.current(tx, key)
	if err := cmp.Or(err, r.ownedBy(key, token)); err != nil {
		return nil, err
	}
	return r, m.extend(tx, r, cmp.Or(ttl, r.TTL))
}

func (m *Manager) errHeld(r *record) error {
	err := api.Errorf(api.LeaseHeld, "%q is held by %q for another %s; wait for it, or see `drover lock ls`",
		r.Key, r.Owner, max(m.left(r), 0).Round(api.MinTTL))
	err.Holder = r.Owner
	if r.Own {
		err.Operation = r.Owner
	}
	return err
}
