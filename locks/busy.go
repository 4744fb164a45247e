package locks

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

const (
	defaultHold    = "default"
	defaultBusyTTL = time.Hour
	maxHolds       = 1000 // of one agent
)

// SetBusy takes or extends one of an agent's busy holds, bound to that container. It fails open.
// An empty hold is "default", and a zero ttl is an hour.
func (m *Manager) SetBusy(agent, hold, container string, ttl time.Duration) (api.Lease, error) {
	hold, ttl = cmp.Or(hold, defaultHold), cmp.Or(ttl, defaultBusyTTL)
	key := busyKey(agent, hold)
	if err := cmp.Or(checkHold(key, hold), checkTTL(ttl)); err != nil {
		return api.Lease{}, err
	}
	var r *record
	_, err := m.db.UpdateOrHold(func(tx *store.Tx) (err error) {
		r, err = m.current(tx, key)
		switch {
		case err != nil:
		case r == nil:
			err = m.checkRoom(agent)
		case r.Container == container:
			return m.extend(tx, r, ttl)
		default: // left by an earlier container
			err = m.end(tx, r)
		}
		if err != nil {
			return err
		}
		r = &record{Owner: agent, Hold: hold, Agent: agent, Container: container}
		return m.grant(tx, key, r, ttl)
	})
	if err != nil {
		return api.Lease{}, err
	}
	return m.lease(r), nil
}

// SetIdle ends one of an agent's busy holds, and reports whether it was live. It fails open.
func (m *Manager) SetIdle(agent, hold string) (bool, error) {
	key := busyKey(agent, cmp.Or(hold, defaultHold))
	if err := checkHold(key, hold); err != nil {
		return false, err
	}
	var r *record
	_, err := m.db.UpdateOrHold(func(tx *store.Tx) (err error) {
		r, err = m.current(tx, key)
		if r == nil {
			return err
		}
		return m.end(tx, r)
	})
	return r != nil && err == nil, err
}

func checkHold(key, hold string) error {
	if len(key) > api.MaxLockKey {
		return api.Invalidf("hold", "is %d bytes long, which takes its key past the limit of %d bytes", len(hold), api.MaxLockKey)
	}
	return nil
}

func (m *Manager) checkRoom(agent string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.index.busy[agent]) >= maxHolds {
		return api.Errorf(api.TooMany, "%s has reached the limit of 1,000 busy holds; end some with `drover idle --hold NAME`", agent)
	}
	return nil
}

// Busy returns an agent's live busy holds, by name.
func (m *Manager) Busy(agent string) map[string]api.Lease {
	m.mu.Lock()
	defer m.mu.Unlock()
	holds := map[string]api.Lease{}
	for key := range m.index.busy[agent] {
		if r := m.live(key); r != nil {
			holds[r.Hold] = m.lease(r)
		}
	}
	return holds
}

// BusyChanged returns a channel that is closed when a busy hold next begins, ends or expires.
func (m *Manager) BusyChanged() <-chan struct{} { return m.busyChanged.Next() }

// Bound returns those of an agent's containers to which a live lease or busy hold is bound.
func (m *Manager) Bound(agent string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var bound []string
	for container := range m.index.containers[agent] {
		for key := range m.index.bound[container] {
			if m.live(key) != nil {
				bound = append(bound, container)
				break
			}
		}
	}
	slices.Sort(bound)
	return bound
}

// EndBound ends the leases that are bound to a container and were taken or last extended before that
// time, so a container that has started again keeps its newer leases. It fails open.
func (m *Manager) EndBound(container string, before time.Time) {
	stale := func(r *record) bool {
		return r != nil && r.Container == container && time.Unix(0, r.Expires).Add(-r.TTL).Before(before)
	}
	m.mu.Lock()
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(m.index.bound[container])), func(key string) bool {
		return !stale(m.live(key))
	})
	m.mu.Unlock()
	if len(keys) == 0 {
		return
	}
	_, err := m.db.UpdateOrHold(func(tx *store.Tx) error {
		for _, key := range keys {
			r, err := m.current(tx, key)
			if stale(r) {
				err = m.end(tx, r)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		m.opts.Log.Error().Err(err).Str("container", container).Msg("a stopped container's leases cannot be ended")
	}
}
