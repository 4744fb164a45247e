package locks

import (
	"cmp"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

const expiryBatch = 1000

func (m *Manager) markDue(keys ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.due = append(m.due, keys...)
	m.expired.Notify()
}

func (m *Manager) takeDue() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := min(len(m.due), expiryBatch)
	keys := m.due[:n:n]
	m.due = m.due[n:]
	return keys
}

// deleteExpired deletes records as their timers fire, which wakes whoever waits for them.
func (m *Manager) deleteExpired() {
	for {
		more := m.expired.Next()
		var again <-chan time.Time
		if keys := m.takeDue(); len(keys) > 0 {
			_, err := m.db.UpdateOrHold(func(tx *store.Tx) error {
				for _, key := range keys {
					r, err := m.current(tx, key)
					if err != nil {
						return err
					}
					if r != nil { // a gap or an extension has moved its deadline, so set its timer again
						tx.After(func() { m.updateIndex(key, r) })
					}
				}
				return nil
			})
			if err == nil {
				continue
			}
			m.opts.Log.Error().Err(err).Msg("expired leases cannot be deleted")
			m.markDue(keys...)
			more, again = nil, time.After(time.Second)
		}
		select {
		case <-more:
		case <-again:
		case <-m.done:
			return
		}
	}
}

// refreshClaims keeps drover's claims alive, all in one transaction. It only extends: a claim whose record is
// gone or foreign learns that from Claim.Refresh, and its work is never cancelled from here.
func (m *Manager) refreshClaims() {
	ticker := time.NewTicker(m.opts.TTL / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-m.done:
			return
		}
		holders := m.holders()
		if len(holders) == 0 {
			continue
		}
		_, err := m.db.UpdateOrHold(func(tx *store.Tx) (failure error) {
			for _, c := range holders {
				if _, err := m.extendIfOwner(tx, c.key, c.token, 0); api.CodeOf(err) == api.Internal {
					failure = cmp.Or(failure, err)
				}
			}
			return failure
		})
		if err != nil {
			m.opts.Log.Error().Err(err).Msg("drover's own leases cannot be refreshed")
		}
	}
}
