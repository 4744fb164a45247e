package locks

import (
	"strings"
	"time"

	"github.com/tidwall/btree"

	"github.com/drover/drover/internal/api"
)

// index holds the committed records in memory. One that has expired stays until deleteExpired removes it.
type index struct {
	entries    btree.Map[string, *entry] // by key
	busy       sets                      // keys, by agent
	bound      sets                      // keys, by container
	containers sets                      // the containers that have leases, by agent
}

type entry struct {
	*record
	timer *time.Timer
}

func newIndex() index {
	return index{busy: sets{}, bound: sets{}, containers: sets{}}
}

func (ix *index) add(key string, s *entry) {
	ix.entries.Set(key, s)
	if s.isHold() {
		ix.busy.add(s.Agent, key)
	}
	if s.Container != "" {
		ix.bound.add(s.Container, key)
		ix.containers.add(s.Agent, s.Container)
	}
}

func (ix *index) remove(key string, s *entry) {
	ix.entries.Delete(key)
	ix.busy.remove(s.Agent, key)
	ix.bound.remove(s.Container, key)
	if ix.bound[s.Container] == nil {
		ix.containers.remove(s.Agent, s.Container)
	}
}

// sets maps a name to a set of strings. A name whose set becomes empty is deleted.
type sets map[string]map[string]struct{}

func (s sets) add(name, member string) {
	if s[name] == nil {
		s[name] = map[string]struct{}{}
	}
	s[name][member] = struct{}{}
}

func (s sets) remove(name, member string) {
	delete(s[name], member)
	if len(s[name]) == 0 {
		delete(s, name)
	}
}

// updateIndex applies a committed write to the index: key's record is now r, or gone if r is nil.
func (m *Manager) updateIndex(key string, r *record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, _ := m.index.entries.Get(key)
	switch {
	case s != nil && r != nil: // an extension, since a new holder's record is written only after the old one is deleted
		s.record = r
		s.timer.Reset(m.left(r))
		return
	case r != nil:
		s = &entry{r, time.AfterFunc(m.left(r), func() { m.markDue(key) })}
		m.index.add(key, s)
	case s != nil:
		s.timer.Stop()
		m.index.remove(key, s)
		m.queues[key].wakeFront()
	default:
		return
	}
	m.changed.Notify()
	if s.isHold() {
		m.busyChanged.Notify()
	}
}

// live returns key's unexpired record from memory, or nil. The caller holds mu.
func (m *Manager) live(key string) *record {
	if s, _ := m.index.entries.Get(key); s != nil && m.isLive(s.record) {
		return s.record
	}
	return nil
}

// isLive is for records in the index. A busy hold is live until a transaction deletes it, since only
// a transaction can tell whether its time has run out or drover has just been through a gap.
func (m *Manager) isLive(r *record) bool { return r.isHold() || m.left(r) > 0 }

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
	return m.index.entries.Len()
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
	m.index.entries.Ascend(max(prefix, after), func(key string, s *entry) bool {
		switch {
		case !strings.HasPrefix(key, prefix):
			return false
		case key == after || !m.isLive(s.record):
		case len(page.Items) == limit:
			page.Next = page.Items[limit-1].Key
		default:
			lease := m.lease(s.record)
			lease.Waiters = m.queues[key].length()
			page.Items = append(page.Items, lease)
		}
		return page.Next == ""
	})
	return page
}
