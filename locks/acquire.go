package locks

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

const maxOwner = 256

// Acquire grants a lease once it is synced, or fails with api.LeaseHeld when req.Wait has passed.
// Waiters are served in the order of their arrival, and one whose ctx has ended is never served.
// A lease taken by a caller with a Container is bound to that container.
func (m *Manager) Acquire(ctx context.Context, c api.Caller, req api.AcquireRequest) (api.Lease, error) {
	req.Owner = cmp.Or(req.Owner, c.Name)
	req.TTL = cmp.Or(req.TTL, api.Duration(defaultTTL))
	if err := checkAcquire(c, req); err != nil {
		return api.Lease{}, err
	}
	token := rand.Text()
	r := &record{Token: digest(token), Owner: req.Owner, Agent: c.Agent, Container: c.Container}
	w := &waiter{owner: req.Owner, agent: c.Agent}
	defer m.stopWaiting(req.Key, w)

	var timeout <-chan time.Time
	for {
		err := m.db.Update(func(tx *store.Tx) error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return m.acquire(tx, c, req, r, w)
		})
		if err == nil {
			break
		}
		if api.CodeOf(err) != api.LeaseHeld || req.Wait == 0 {
			return api.Lease{}, err
		}
		if timeout == nil {
			timeout = time.After(time.Duration(req.Wait))
		}
		select {
		case <-w.wake:
		case <-timeout:
			return api.Lease{}, m.stillHeld(req.Key, err)
		case <-ctx.Done():
			return api.Lease{}, context.Cause(ctx)
		case <-m.done:
			return api.Lease{}, api.Errorf(api.StoreUnavailable, "drover is shutting down; ask again once it is back")
		}
	}
	if ctx.Err() != nil { // the client left during the sync, so nobody will ever hold this token
		_, err := m.db.UpdateOrHold(func(tx *store.Tx) error {
			_, err := m.release(tx, c, api.ReleaseRequest{Key: req.Key, Token: token})
			return err
		})
		return api.Lease{}, cmp.Or(err, context.Cause(ctx))
	}
	lease := m.lease(r)
	lease.Token = token
	return lease, nil
}

// acquire is one attempt.
func (m *Manager) acquire(tx *store.Tx, c api.Caller, req api.AcquireRequest, r *record, w *waiter) error {
	holder, err := m.current(tx, req.Key)
	switch {
	case err != nil:
	case !req.Force:
		err = m.checkTurn(w, req, holder)
	case holder != nil:
		err = m.end(tx, holder)
	}
	if err != nil {
		return err
	}
	if !req.Force {
		if err := m.leases.checkRoom(c.Agent); err != nil {
			return err
		}
	}
	if req.Force && holder != nil {
		err = m.audit(tx, c.Name, outcomeForced, req.Key, holder.Owner)
	} else if Reserved(req.Key) {
		err = m.audit(tx, c.Name, outcomeAcquired, req.Key, req.Owner)
	}
	if err != nil {
		return err
	}
	return m.grant(tx, req.Key, r, time.Duration(req.TTL))
}

// checkTurn returns nil if the key is w's to take. If not, a request that may wait joins the queue.
// It joins inside the transaction, so that it cannot miss the release that frees the key.
func (m *Manager) checkTurn(w *waiter, req api.AcquireRequest, holder *record) (refusal error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if w.ticket == 0 {
		w.ticket = m.nextTicket()
	}
	if q := m.queues[req.Key]; holder == nil {
		refusal = cmp.Or(q.claimAtWork(req.Key), q.clientBefore(req.Key, w.ticket), q.claimBefore(req.Key, w.ticket))
	} else {
		refusal = m.errHeld(holder)
	}
	if refusal == nil || req.Wait == 0 || w.element != nil {
		return refusal
	}
	if err := m.waiters.checkRoom(w.agent); err != nil {
		return err
	}
	m.waiters.add(w.agent, 1)
	w.wake, w.element = make(chan struct{}, 1), m.queueFor(req.Key).clients.PushBack(w)
	m.changed.Notify()
	return refusal
}

func (m *Manager) stopWaiting(key string, w *waiter) {
	if w.element == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiters.add(w.agent, -1)
	m.queues[key].clients.Remove(w.element)
	m.afterLeaving(key)
}

// stillHeld returns the error for a wait that timed out. It names the present holder, if there is one.
func (m *Manager) stillHeld(key string, refusal error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := m.live(key); r != nil {
		return m.errHeld(r)
	}
	return refusal
}

func checkAcquire(c api.Caller, req api.AcquireRequest) error {
	if err := cmp.Or(checkKey(c, req.Key), checkForce(c, req.Force), checkTTL(time.Duration(req.TTL))); err != nil {
		return err
	}
	switch f, _, _ := parseKey(req.Key); {
	case f == busyFamily:
		return api.Invalidf("key", "only the agent itself takes a busy hold, with `drover busy`")
	case len(req.Owner) > maxOwner:
		return api.Invalidf("owner", "is %d bytes long, and the limit is %d bytes", len(req.Owner), maxOwner)
	case req.Wait < 0 || time.Duration(req.Wait) > api.MaxWait:
		return api.Invalidf("wait", "%s is outside the limit of 0s to 1h", req.Wait)
	}
	return nil
}

func checkTTL(ttl time.Duration) error {
	if ttl < api.MinTTL || ttl > api.MaxTTL {
		return api.Invalidf("ttl", "%s is outside the limit of 100ms to 24h", ttl)
	}
	return nil
}

func checkForce(c api.Caller, force bool) error {
	if force && c.Role != api.Admin {
		return api.Errorf(api.Forbidden, "taking or breaking a lease by force needs an admin token")
	}
	return nil
}
