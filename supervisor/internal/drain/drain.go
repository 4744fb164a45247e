// Package drain knows which agents are working, from their holds, the messages that they are answering, their model
// calls and their busy commands. It keeps new work from an agent that is about to be stopped. It stops nothing.
package drain

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/roster"
)

const defaultHold = "default"

// Drain is the work and the drains of all agents.
type Drain struct {
	core.Core
	traffic Traffic

	extending sync.RWMutex // so that extending a paused agent's hold cannot bring back one that it has just ended

	mu            sync.Mutex
	draining      map[string]int  // by agent: the drains that refuse it new work
	awaitingTurn  map[string]int  // by agent: the drains that wait for their turn, which refuse it only new holds
	granting      map[string]int  // by agent: work that was let in and is not yet recorded, which a drain must count
	commanding    map[string]bool // agents for which runDueCommands is running
	commandStates map[string]commandState
	waiting       map[*Turn]bool
	answers       map[string]answer // of busy commands, while something waits
}

// answer is what a busy command last said.
type answer struct {
	busy  string // why the agent counts as busy; empty if idle
	since time.Time
}

// New returns a Drain with nothing draining.
func New(c core.Core, traffic Traffic) *Drain {
	return &Drain{
		Core: c, traffic: traffic, draining: map[string]int{}, awaitingTurn: map[string]int{},
		commanding: map[string]bool{}, commandStates: map[string]commandState{},
		granting: map[string]int{}, waiting: map[*Turn]bool{}, answers: map[string]answer{},
	}
}

// Busy takes or extends a hold for the calling agent. A new one is refused while the agent drains.
func (d *Drain) Busy(c api.Caller, req api.BusyRequest) (api.Lease, error) {
	hold := cmp.Or(req.Hold, defaultHold)
	granted, ok := d.admit(c.Agent, func() bool {
		_, live := d.Locks.Busy(c.Agent)[hold]
		return live || d.draining[c.Agent]+d.awaitingTurn[c.Agent] == 0 && !d.Roster.StopUnderWay(c.Agent, c.Container)
	})
	if !ok {
		return api.Lease{}, Refusal(c.Agent)
	}
	defer granted()
	return d.Locks.SetBusy(c.Agent, hold, c.Container, time.Duration(req.TTL))
}

// Idle ends one of the calling agent's holds, and reports whether it was live.
func (d *Drain) Idle(c api.Caller, req api.BusyRequest) (bool, error) {
	d.extending.RLock()
	defer d.extending.RUnlock()
	return d.Locks.SetIdle(c.Agent, req.Hold)
}

// Refusal is the answer to new work for an agent that drains.
func Refusal(name string) error {
	return api.Errorf(api.Draining, "%s is about to be stopped or reset and takes no new work; try again shortly", name)
}

// LetIn admits a command to an agent, unless that drains and the command is not the drain's own. The caller
// calls recorded once the command is in the agent's record.
func (d *Drain) LetIn(name string, ownDrain bool) (recorded func(), ok bool) {
	if !ownDrain && d.awaitsUndrain(name) {
		return nil, false
	}
	return d.admit(name, func() bool { return ownDrain || d.draining[name] == 0 })
}

// admit admits work if allowed says so, under the lock. The agent counts as busy until recorded is called,
// so that no drain can end between this check and the write.
func (d *Drain) admit(name string, allowed func() bool) (recorded func(), ok bool) {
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
		d.Roster.NotifyOf(name)
	}, true
}

func decrement(counts map[string]int, name string) {
	counts[name]--
	if counts[name] == 0 {
		delete(counts, name)
	}
}

// Draining reports whether the agent is refused new work.
func (d *Drain) Draining(name string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.draining[name] > 0
}

// work returns what the agent is busy with, by its holds, messages and model calls, and since when.
func (d *Drain) work(e roster.Entry) (with []string, since time.Time) {
	unseen := e.At.IsZero()
	if !e.Running() && !e.Changing && !unseen && d.Roster.Status().OK {
		return nil, since
	}
	note := func(what string, began time.Time) {
		with = append(with, what)
		if since.IsZero() || began.Before(since) {
			since = began
		}
	}
	holds := d.Locks.Busy(e.Spec.Name)
	for _, hold := range slices.Sorted(maps.Keys(holds)) {
		note("hold "+hold, holds[hold].AcquiredAt)
	}
	if e.Exec != nil && (unseen || e.Exec.Life == e.Life()) {
		note("message "+e.Exec.Operation, e.Exec.Since)
	}
	if what, began := d.traffic.Busy(e); what != "" {
		note(what, began)
	}
	return with, since
}

// CallsUnseen is what an agent counts as busy with while its gateway does not answer.
const CallsUnseen = "model calls that cannot be seen (its gateway does not answer)"

// WorkBegan returns when the oldest work that Working names began. It is zero if there is none.
func (d *Drain) WorkBegan(e roster.Entry) time.Time {
	_, since := d.work(e)
	return since
}

// Working returns what the agent is busy with, by its holds, messages and model calls.
// It holds the lock throughout, so work that was just let in is either still counted in granting or already recorded.
func (d *Drain) Working(name string) []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	e, known := d.Roster.Get(name)
	if !known {
		return nil
	}
	with, _ := d.work(e)
	if with == nil && d.granting[name] > 0 {
		return []string{"work that is just beginning"}
	}
	return with
}

// Describe fills in who is busy and what waits for them.
func (d *Drain) Describe(view *api.Agent, e roster.Entry) {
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
		if t.name == view.Name || view.Busy && slices.Contains(t.Dependents, view.Name) {
			view.Waiting = append(view.Waiting, api.Waiter{Operation: t.op.ID, Kind: t.op.Kind, Until: t.Deadline.UTC()})
		}
	}
	slices.SortFunc(view.Waiting, func(a, b api.Waiter) int { return a.Until.Compare(b.Until) })
}
