package locks

import (
	"strings"
	"time"

	"github.com/tidwall/btree"

	"github.com/drover/drover/internal/api"
)

// mirror holds the records that stand. One that has expired stays until the reaper deletes it.
type mirror struct {
	slots      btree.Map[string, *slot] // by key
	busy       sets                     // keys, by agent
	bound      sets                     // keys, by container
	containers sets                     // those in bound, by agent
}

type slot struct {
	*record
	timer *time.Timer
}

func newMirror() mirror {
	return mirror{busy: sets{}, bound: sets{}, containers: sets{}}
}

func (mr *mirror) add(key string, s *slot) {
	mr.slots.Set(key, s)
	if s.Hold != "" {
		mr.busy.add(s.Agent, key)
	}
	if s.Container != "" {
		mr.bound.add(s.Container, key)
		mr.containers.add(s.Agent, s.Container)
	}
}

func (mr *mirror) remove(key string, s *slot) {
	mr.slots.Delete(key)
	mr.busy.remove(s.Agent, key)
	if mr.bound.remove(s.Container, key); mr.bound[s.Container] == nil {
		mr.containers.remove(s.Agent, s.Container)
	}
}

// sets holds no empty set.
type sets map[string]map[string]struct{}

func (s sets) add(name, member string) {
	if s[name] == nil {
		s[name] = map[string]struct{}{}
	}
	s[name][member] = struct{}{}
}

func (s sets) remove(name, member string) {
	if delete(s[name], member); len(s[name]) == 0 {
		delete(s, name)
	}
}

// publish mirrors a write that stands: key's record is now r, or gone if r is nil.
func (m *Manager) publish(key string, r *record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, _ := m.mirror.slots.Get(key)
	switch {
	case s != nil && r != nil: // extended: another's record is always ended first
		s.record = r
		s.timer.Reset(m.left(r))
		return
	case r != nil:
		s = &slot{r, time.AfterFunc(m.left(r), func() { m.markDue(key) })}
		m.mirror.add(key, s)
	case s != nil:
		s.timer.Stop()
		m.mirror.remove(key, s)
		m.lines[key].rouse()
	default:
		return
	}
	m.changed.Notify()
	if s.Hold != "" {
		m.busyChanged.Notify()
	}
}

// live returns key's unexpired record from memory, or nil. The caller holds mu.
func (m *Manager) live(key string) *record {
	if s, _ := m.mirror.slots.Get(key); s != nil && m.left(s.record) > 0 {
		return s.record
	}
	return nil
}

// Held reports whether a client has a live lease on key: a maintenance hold.
func (m *Manager) Held(key Key) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.live(key.name)
	return r != nil && !r.Own
}

// Count returns the number of leases, drover's own included.
func (m *Manager) Count() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.mirror.slots.Len()
}

// List returns one page of the live leases whose keys have that prefix, in the order of their keys and
// without tokens: 100 unless limit says otherwise, and at most 1,000.
func (m *Manager) List(prefix, after string, limit int) api.List[api.Lease] {
	if limit = min(limit, api.MaxPage); limit <= 0 {
		limit = api.DefaultPage
	}
	page := api.List[api.Lease]{Items: []api.Lease{}}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mirror.slots.Ascend(max(prefix, after), func(key string, s *slot) bool {
		switch {
		case !strings.HasPrefix(key, prefix):
			return false
		case key == after || m.left(s.record) <= 0:
		case len(page.Items) == limit:
			page.Next = page.Items[limit-1].Key
		default:
			lease := m.lease(s.record)
			lease.Waiters = m.lines[key].length()
			page.Items = append(page.Items, lease)
		}
		return page.Next == ""
	})
	return page
}
