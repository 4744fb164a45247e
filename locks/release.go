package locks

import (
	"cmp"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// Refresh extends the caller's lease from now. It fails with api.LeaseForeign if another holds the key,
// and with api.LeaseAbsent if nobody does.
func (m *Manager) Refresh(c api.Caller, req api.RefreshRequest) (api.Lease, error) {
	ttl := time.Duration(req.TTL)
	if err := cmp.Or(checkKey(c, req.Key), checkToken(req.Token), checkTTL(cmp.Or(ttl, defaultTTL))); err != nil {
		return api.Lease{}, err
	}
	var r *record
	err := m.db.Update(func(tx *store.Tx) (err error) {
		r, err = m.extendIfOwner(tx, req.Key, req.Token, ttl)
		return err
	})
	if err != nil {
		return api.Lease{}, err
	}
	return m.lease(r), nil
}

// Release ends the caller's own lease, or with req.Force anyone's, and reports whether there was one to end.
// Force deletes a claim's record, never its in-process lock.
func (m *Manager) Release(c api.Caller, req api.ReleaseRequest) (bool, error) {
	err := cmp.Or(checkKey(c, req.Key), checkForce(c, req.Force))
	if !req.Force {
		err = cmp.Or(err, checkToken(req.Token))
	}
	if err != nil {
		return false, err
	}
	var released bool
	err = m.db.Update(func(tx *store.Tx) (err error) {
		released, err = m.release(tx, c, req)
		return err
	})
	return released && err == nil, err
}

func (m *Manager) release(tx *store.Tx, c api.Caller, req api.ReleaseRequest) (bool, error) {
	if req.Force {
		r, err := m.current(tx, req.Key)
		if r == nil {
			return false, err
		}
		if err := m.audit(tx, c.Name, outcomeBroken, req.Key, r.Owner); err != nil {
			return false, err
		}
		tx.After(func() { m.oust(r) })
		return true, m.end(tx, r)
	}
	r, err := m.releaseIfOwner(tx, req.Key, req.Token)
	if err == nil && r != nil && Reserved(req.Key) {
		err = m.audit(tx, c.Name, outcomeReleased, req.Key, r.Owner)
	}
	return r != nil, err
}

func checkToken(token string) error {
	if token == "" {
		return api.Invalidf("token", "is required: the reply to acquire holds it")
	}
	return nil
}
