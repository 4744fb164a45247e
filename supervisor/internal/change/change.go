// Package change makes every change to an agent's container, except the stops of a halt. Each change takes the same
// steps, which are called the path:
//
//	wait for its place, get the image, wait for dependencies, copy the data, drain,
//	take the start lease, look again, decide, act
//
// It does not know who calls it. Package plan decides what a request needs, and package queue decides between requests
// that conflict.
package change

import (
	"context"
	"errors"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

// errAgain starts the path again, because what was found under the lease needs a drain, another image or a wait for a
// dependency.
var errAgain = errors.New("look again")

// Engine is what the path itself asks of Docker. The steps on containers are swap's.
type Engine interface {
	Pull(ctx context.Context, s spec.Spec, auth api.Credentials, progress func(string)) error
	Tag(ctx context.Context, imageID, ref string) error
	ProvideGatewayImage(ctx context.Context, ref string) error
	Diff(ctx context.Context, id string) ([]string, error)
}

// Config is what a Path is made from.
type Config struct {
	Engine Engine
	Store  *store.DB
	Locks  *locks.Manager
	Audit  *audit.Log
	Roster *roster.Roster
	Queue  *queue.Queue
	Drain  *drain.Drain
	Swap   *swap.Swapper
	Data   *checkpoints.Keeper
	// ForgetAgent deletes what other packages keep under the name of an agent that is being removed.
	ForgetAgent func(tx *store.Tx, name string) error
}

// Path runs changes.
type Path struct {
	engine      Engine
	db          *store.DB
	locks       *locks.Manager
	audit       *audit.Log
	roster      *roster.Roster
	queue       *queue.Queue
	drain       *drain.Drain
	swap        *swap.Swapper
	data        *checkpoints.Keeper
	forgetAgent func(*store.Tx, string) error
}

// New returns the path.
func New(cfg Config) *Path {
	return &Path{
		engine: cfg.Engine, db: cfg.Store, locks: cfg.Locks, audit: cfg.Audit, roster: cfg.Roster,
		queue: cfg.Queue, drain: cfg.Drain, swap: cfg.Swap, data: cfg.Data, forgetAgent: cfg.ForgetAgent,
	}
}

// Change is one request for one agent. Its Place names the agent and the operation, and gives the context. The fields
// after Request are optional.
type Change struct {
	*queue.Place
	plan.Request
	Spec        *spec.Spec  // what is to be stored
	Incoming    []spec.Spec // all the specs that the operation is to store
	Takeover    bool
	Force       bool
	StopTimeout *api.Duration
	GivesWayTo  []string          // the agents that need its port or its data, if it is stopped for them
	Load        *checkpoints.Load // the checkpoint to restore; a rollback finds its own
	Back        history.Back      // how far a rollback goes
	AcceptData  bool              // give up a restore that cannot finish
	Images      *Images
	Turn        *drain.Turn // the agent's turn, if the caller has it
	Hooks       Hooks
	// Report says what the change is doing or waiting for. It changes nothing. By default the operation says it.
	Report func(phase api.Phase, doing string)

	startedByRecovery bool // recovery has started its container
	keepRevision      bool // a dependency holds the new one back
	draft             *checkpoints.Draft
	unmanaged         map[string]roster.Entry // its dependencies that drover does not manage
	asWritten         *spec.Spec              // Spec, before a followed release took the place of its image
	followedFrom      *spec.Spec              // the stored spec, if the target is a newer release of it
	copiedAgain       bool
	notes             []string
}

// Hooks let a caller take part at fixed points of the path. Each may be nil.
type Hooks struct {
	StepAside     func()       // before any wait for something other than the engine
	TakeSlot      func() error // after the drain; it may wait
	RefreshLease  func() error // then, as the last step before the agent's start lease
	StillWanted   func() error // during the drain, and under the start lease; an error ends the change
	Decided       func() error // when nothing can refuse or cancel the change any more, before its first step
	StoreHandover func() error // before the agent is stopped, and again before each start
	ReleaseSlot   func()       // when that container has passed its health check
}

func call(hook func() error) error {
	if hook == nil {
		return nil
	}
	return hook()
}

func notify(hook func()) {
	if hook != nil {
		hook()
	}
}

func (c *Change) report(phase api.Phase, doing string) {
	if c.Report == nil {
		c.Op.Say(doing)
		return
	}
	c.Report(phase, doing)
}

// beginWait comes before each wait for something other than the engine.
func (c *Change) beginWait(phase api.Phase, why string) {
	notify(c.Hooks.StepAside)
	c.report(phase, why)
}

// Run takes a change from the start of the path to its end.
func (p *Path) Run(c *Change) (api.Change, error) { return p.run(c, func() error { return nil }) }

// RunAlone runs a change that is the whole of its operation, and makes its result the operation's.
func (p *Path) RunAlone(c *Change) error { return c.setResult(p.Run(c)) }

func (c *Change) setResult(result api.Change, err error) error {
	c.Op.Update(func(r *ops.Record) {
		result.Notes = append(r.Result.Notes, result.Notes...)
		r.Result.Change = result
	})
	return err
}

// run takes the whole path. It calls first after the wait for earlier requests, while the change holds no lock.
func (p *Path) run(c *Change, first func() error) (api.Change, error) {
	defer func() { c.draft.Close() }()
	if c.Turn == nil {
		defer func() { c.Turn.End() }()
	}
	result, over, err := p.begin(c)
	if !over && err == nil {
		err = first()
	}
	for !over && err == nil {
		result, err = p.attempt(c)
		over = !errors.Is(err, errAgain)
		if !over {
			err = nil
		}
	}
	result.Notes = c.notes
	return c.WithRealCause(result, err)
}

// begin finishes what a crash cut off, and waits for the earlier requests that must end first.
func (p *Path) begin(c *Change) (result api.Change, over bool, err error) {
	if c.Op.Resumed {
		if err := p.roster.AwaitEngine(c.Context()); err != nil {
			return result, true, err
		}
		result, over, err = p.Finish(c)
		if over || err != nil {
			return result, true, err
		}
	}
	return result, false, c.Wait(func(why string) { c.beginWait(api.PhaseWaiting, why) })
}

func (p *Path) attempt(c *Change) (api.Change, error) {
	if err := p.ResolveTarget(c); err != nil {
		return api.Change{}, err
	}
	var err error
	if c.notes, err = p.dataNotes(c); err != nil {
		return api.Change{}, err
	}
	if result, err := p.awaitDependencies(c); err != nil {
		return result, err
	}
	if err := p.copyData(c); err != nil {
		return api.Change{}, err
	}
	if err := p.drainIfNeeded(c); err != nil {
		return SkipFor(err), err
	}
	if err := call(c.Hooks.TakeSlot); err != nil {
		return api.Change{}, err
	}
	if err := call(c.Hooks.RefreshLease); err != nil {
		return api.Change{}, err
	}
	return p.runUnderLease(c)
}

func (p *Path) drainIfNeeded(c *Change) error {
	if c.Force || !c.AlwaysDrains() && !p.Preview(c).Drains() || c.Fleet && p.locks.Held(locks.StartKey(c.Agent)) {
		return nil
	}
	e, known := p.roster.Get(c.Agent)
	if !known {
		return nil
	}
	if c.Turn == nil {
		options := drain.Options{Dependents: p.graph(c).Dependents(c.Agent), EvenIfDown: p.Preview(c).Migrates}
		if c.Takeover {
			options.Adopting = c.Incoming
		}
		options.NoLongerNeeded = func() bool { return c.Repairs() && !p.Preview(c).Stops || call(c.Hooks.StillWanted) != nil }
		c.Turn = p.drain.NewTurn(c.Op, e, options)
	}
	err := c.Turn.Drain(c.Context(), func(why string) { c.beginWait(api.PhaseDraining, why) })
	if api.CodeOf(err) == api.Busy && p.Preview(c).CutsWork() {
		c.Force, c.DrainTimedOut = true, true
		return nil
	}
	return err
}
