package locks

import (
	"cmp"
	"context"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// Take waits for the in-process lock, then writes the record. If the store cannot be written, the record is held
// in memory and degraded is true.
//
// It waits for other claims until ctx ends. For a client's lease it waits for at most patience,
// lets other claims have the lock meanwhile, and then fails with api.LeaseHeld. A claim that fails is released.
func (c *Claim) Take(ctx context.Context, patience time.Duration) (degraded bool, err error) {
	c.setTaking(true)
	defer func() {
		c.setTaking(false)
		if err != nil {
			c.Release()
		}
	}()
	var deadline time.Time
	for {
		if err := c.Lock(ctx); err != nil {
			return false, err
		}
		if ctx.Err() != nil {
			return false, context.Cause(ctx)
		}
		degraded, err = c.m.db.UpdateOrHold(func(tx *store.Tx) error { return c.writeRecord(tx, patience > 0) })
		if api.CodeOf(err) != api.LeaseHeld || patience <= 0 {
			return degraded, err
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(patience)
		}
		if !c.waitAside(ctx, deadline) {
			return false, c.m.stillHeld(c.key, err)
		}
	}
}

func (c *Claim) setTaking(taking bool) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	c.taking = taking
}

// waitAside waits for the lock after stepAside. It reports false if a client is still in the way at the deadline.
func (c *Claim) waitAside(ctx context.Context, deadline time.Time) bool {
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if c.Lock(limited) == nil || ctx.Err() != nil {
		return true
	}
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	r := c.m.live(c.key)
	return !c.aside && (r == nil || r.Own)
}

// writeRecord writes the lease of a claim that has the lock. If a client is in the way it fails and, with stepAside,
// passes the lock on. That happens inside the transaction, so the claim cannot miss the end of that client's lease.
func (c *Claim) writeRecord(tx *store.Tx, stepAside bool) error {
	r, err := c.m.current(tx, c.key)
	if err != nil || r.ownedBy(c.key, c.token) == nil {
		return err
	}
	if err := c.admit(r, stepAside); err != nil {
		return err
	}
	return c.m.grant(tx, c.key, &record{Token: digest(c.token), Owner: c.owner, Own: true}, c.m.opts.TTL)
}

// admit returns nil if c may write its record, and otherwise the reason why not.
func (c *Claim) admit(holder *record, stepAside bool) (refusal error) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	switch q := c.m.queues[c.key]; {
	case c.released || q.holder != c:
		return errReleased
	case holder != nil:
		refusal = c.m.errHeld(holder)
	default:
		refusal = q.clientBefore(c.key, c.ticket)
	}
	if refusal == nil {
		c.recorded, c.ousted = true, false
	} else if stepAside {
		c.stepAside()
	}
	return refusal
}

// TryClaim takes the lock and writes the record inside the caller's transaction, or fails at once with
// api.LeaseHeld, which names the holder. If the transaction fails, the claim is released.
func (m *Manager) TryClaim(tx *store.Tx, key Key, owner string) (*Claim, error) {
	c, err := m.tryLock(key, owner)
	if err != nil {
		return nil, err
	}
	tx.Undo(c.leave)
	if err := c.writeRecord(tx, false); err != nil {
		c.leave()
		return nil, err
	}
	return c, nil
}

// Refresh extends the claim's record, synced. It fails with api.LeaseForeign, api.LeaseAbsent or
// api.StoreUnavailable. The in-process lock is kept in every case.
func (c *Claim) Refresh() error {
	return c.m.db.Update(func(tx *store.Tx) error {
		_, err := c.m.extendIfOwner(tx, c.key, c.token, 0)
		return err
	})
}

// Reacquire writes the record again after api.LeaseAbsent. It fails with api.LeaseForeign if another won
// the key. After api.StoreUnavailable the record is held in memory, so clients stay out.
func (c *Claim) Reacquire() error {
	held, err := c.m.db.UpdateOrHold(func(tx *store.Tx) error {
		r, err := c.m.current(tx, c.key)
		if err != nil || r != nil {
			return cmp.Or(err, r.ownedBy(c.key, c.token))
		}
		return c.writeRecord(tx, false)
	})
	switch {
	case api.CodeOf(err) == api.LeaseHeld:
		return api.Errorf(api.LeaseForeign, "%v", err)
	case held:
		return api.Errorf(api.StoreUnavailable, "the lease on %q was taken again, but cannot be synced", c.key)
	}
	return err
}

// Release leaves the queue and frees the lock. It deletes the key's record only if this claim wrote it.
// It fails open, and may be called in any state and more than once.
func (c *Claim) Release() {
	c.m.mu.Lock()
	recorded := c.recorded && !c.released
	c.m.mu.Unlock()
	if recorded {
		if _, err := c.m.db.UpdateOrHold(c.ReleaseIn); err != nil {
			c.m.opts.Log.Warn().Err(err).Str("operation", c.owner).Str("key", c.key).Msg("a lease's record was left behind; it blocks nobody")
		}
	}
	c.leave()
}

// ReleaseIn is Release inside the caller's transaction. The lock is freed once that commits.
func (c *Claim) ReleaseIn(tx *store.Tx) error {
	_, err := c.m.releaseIfOwner(tx, c.key, c.token)
	tx.After(c.leave)
	return err
}
