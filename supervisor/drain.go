package supervisor

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/roster"
)

const defaultHold = "default"

// Drain knows which agents are working, and keeps new work from those that are about to be stopped.
type Drain struct {
	core *core

	mu       sync.Mutex
	closed   map[string]int // by agent: the drains that refuse it new work
	barred   map[string]int // by agent: the drains that wait for their turn, which refuse it only new holds
	granting map[string]int // by agent: work that was let in and is not yet recorded, which a drain must count
	waiting  map[*turn]bool
	answers  map[string]answer // of busy commands, while something waits
}

// answer is what a busy command last said.
type answer struct {
	busy  string // why the agent counts as busy; empty if idle
	since time.Time
}

func newDrain(c *core) *Drain {
	return &Drain{core: c, closed: map[string]int{}, barred: map[string]int{}, granting: map[string]int{}, waiting: map[*turn]bool{}, answers: map[string]answer{}}
}

// Busy takes or extends a hold for the calling agent. A new one is refused while the agent drains.
func (d *Drain) Busy(c api.Caller, req api.BusyRequest) (api.Lease, error) {
	hold := cmp.Or(req.Hold, defaultHold)
	granted, ok := d.letIn(c.Agent, func() bool {
		_, live := d.core.locks.Busy(c.Agent)[hold]
		return live || d.closed[c.Agent]+d.barred[c.Agent] == 0
	})
	if !ok {
		return api.Lease{}, draining(c.Agent)
	}
	defer granted()
	return d.core.locks.SetBusy(c.Agent, hold, c.Container, time.Duration(req.TTL))
}

// Idle ends one of the calling agent's holds, and reports whether it was live.
func (d *Drain) Idle(c api.Caller, req api.BusyRequest) (bool, error) {
	return d.core.locks.SetIdle(c.Agent, req.Hold)
}

func draining(name string) error {
	return api.Errorf(api.Draining, "%s is about to be stopped or reset and takes no new work; try again shortly", name)
}

// letIn admits work if allowed says so, under the lock. The agent counts as busy until recorded is called,
// so that no drain can end between this check and the write.
func (d *Drain) letIn(name string, allowed func() bool) (recorded func(), ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !allowed() {
		return nil, false
	}
	d.granting[name]++
	return func() {
		d.mu.Lock()
		decrement(d.granting, name)
		d.mu.Unlock()
		d.core.roster.NotifyOf(name)
	}, true
}

func decrement(counts map[string]int, name string) {
	if counts[name]--; counts[name] == 0 {
		delete(counts, name)
	}
}

func (d *Drain) isClosed(name string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.closed[name] > 0
}

// work returns what the agent is busy with, by its holds and messages, and since when.
func (d *Drain) work(e roster.Entry) (with []string, since time.Time) {
	if !e.Running() && !e.Changing {
		return nil, since
	}
	note := func(what string, began time.Time) {
		with = append(with, what)
		if since.IsZero() || began.Before(since) {
			since = began
		}
	}
	holds := d.core.locks.Busy(e.Spec.Name)
	for _, hold := range slices.Sorted(maps.Keys(holds)) {
		note("hold "+hold, holds[hold].AcquiredAt)
	}
	if e.Exec != nil && e.Exec.Life == e.Life() {
		note("message "+e.Exec.Operation, e.Exec.Since)
	}
	return with, since
}

// working is work, for a decision. It reads the grants first: one that ends meanwhile has been recorded by then.
func (d *Drain) working(name string) (with []string, since time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	e, known := d.core.roster.Get(name)
	if !known {
		return nil, since
	}
	if with, since = d.work(e); with == nil && d.granting[name] > 0 {
		return []string{"work that is just beginning"}, time.Now()
	}
	return with, since
}

// describe fills in who is busy and what waits for them.
func (d *Drain) describe(view *api.Agent, e roster.Entry) {
	with, since := d.work(e)
	d.mu.Lock()
	defer d.mu.Unlock()
	if said := d.answers[view.Name]; said.busy != "" && e.Running() {
		with, since = append(with, said.busy), cmp.Or(since, said.since)
	}
	if with != nil {
		view.Busy, view.BusyWith, view.BusySince = true, with, new(since.UTC())
	}
	for t := range d.waiting {
		if t.name == view.Name || view.Busy && slices.Contains(t.dependents, view.Name) {
			view.Waiting = append(view.Waiting, api.Waiter{Operation: t.op.ID, Kind: t.op.Kind, Until: t.deadline.UTC()})
		}
	}
	slices.SortFunc(view.Waiting, func(a, b api.Waiter) int { return a.Until.Compare(b.Until) })
}
