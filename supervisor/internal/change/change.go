// Package change makes every change to an agent's container, except the stops of a halt. A change has three phases,
// which its caller calls:
//
//	Prepare  gets the image, waits for dependencies and makes the first copy; it changes nothing of the agent
//	Quiesce  takes the agent's turn and drains it; it changes only that new work is refused
//	Commit   takes the start lease, looks again, decides and swaps; or finds that the preparation is stale
//
// It does not know who calls it. Package plan decides what a request needs, and package queue decides between requests
// that conflict.
package change

import (
	"context"
	"errors"
	"sync"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/group"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

// errStale is Commit's answer when what it found under the lease needs a drain, another image or a wait for a dependency.
var errStale = errors.New("the preparation is stale")

// Engine is what a change itself asks of Docker. The steps on containers are swap's.
type Engine interface {
	Pull(ctx context.Context, s spec.Spec, auth api.Credentials, progress func(string)) error
	Tag(ctx context.Context, imageID, ref string) error
	ProvideGatewayImage(ctx context.Context, ref string) error
	Diff(ctx context.Context, id string) ([]string, error)
}

// Path is what all changes share.
type Path struct {
	core.Core
	Engine Engine
	Drain  *drain.Drain
	Swap   *swap.Swapper
	Data   *checkpoints.Keeper
	// Provide gives an agent what a restored backup holds for it. Nothing may start the agent before that has succeeded.
	Provide func(ctx context.Context, agent string, giveUp bool, say func(string)) error
	// Confirm fails unless a registry has the image that pinned names by its digest.
	Confirm func(ctx context.Context, pinned string, logins api.Credentials) error
	// ForgetAgent deletes what other packages keep under the name of an agent that is being removed.
	ForgetAgent func(tx *store.Tx, name string) error
}

// Request is what is asked of one agent. The fields after the first are optional.
type Request struct {
	plan.Request
	Spec        *spec.Spec  // what is to be stored
	Incoming    []spec.Spec // all the specs that the operation is to store
	Leaving     []string    // the agents that the operation stops before this change, and then prunes
	Takeover    bool
	Force       bool
	StopTimeout *api.Duration
	GivesWayTo  []string            // the agents that need its port or its data, if it is stopped for them
	Load        *checkpoints.Load   // the checkpoint to restore; a rollback finds its own
	Back        history.Back        // how far a rollback goes
	AcceptData  bool                // give up a restore that cannot finish
	Images      *Images             // if other changes share them
	Proven      []string            // in a dry run, the images that would have passed on other agents by its turn
	Turn        *drain.Turn         // the agent's turn, if the caller has it
	Groups      func() group.Groups // the fleet's, if the caller knows them
}

// Observer hears how a change goes. It cannot end or steer it.
type Observer interface {
	swap.Observer
	// Waiting comes before each wait for something other than the engine.
	Waiting(phase api.Phase, why string)
}

// Change is one request on its way. Its Place names the agent and the operation, and gives the context.
// It belongs to one goroutine, which must Close it.
type Change struct {
	*Path
	*queue.Place
	Request
	observer  Observer
	ownsTurn  bool
	group     *Group     // if it changes as one with others
	asWritten *spec.Spec // Spec, before a followed release took the place of its image

	preparation
	files             files
	begun             bool
	startedByRecovery bool // recovery has started its container
	result            api.Change
	over              bool  // it has its result, so the phases have nothing left to do
	failure           error // of Begin
}

// preparation is what Prepare has found or made.
type preparation struct {
	draft        *checkpoints.Draft
	copiedAgain  bool
	found        *roster.Entry           // the container that it is to take over, as an agent
	unmanaged    map[string]roster.Entry // its dependencies that drover does not manage
	keepRevision bool                    // a dependency holds the new one back
	followedFrom *spec.Spec              // the stored spec, if the target is a newer release of it
	notes        []string
}

// New returns a change that has done nothing yet. Without an observer, its operation says how it goes.
func (p *Path) New(place *queue.Place, r Request, observer Observer) *Change {
	if observer == nil {
		observer = onOperation{place.Op}
	}
	if r.Groups == nil {
		r.Groups = sync.OnceValue(func() group.Groups { return group.Find(p.Roster.All(), r.Incoming...) })
	}
	return &Change{Path: p, Place: place, Request: r, observer: observer, ownsTurn: r.Turn == nil, asWritten: r.Spec}
}

type onOperation struct{ *ops.Op }

func (o onOperation) Doing(_ api.Phase, what string)  { o.Say(what) }
func (o onOperation) Waiting(_ api.Phase, why string) { o.Say(why) }
func (onOperation) Up()                               {}

// Repeat makes the calls in order, up to the first that fails. It begins again whenever Commit finds the preparation stale.
func Repeat(calls ...func() error) error {
	for i := 0; i < len(calls); i++ {
		if err := calls[i](); errors.Is(err, errStale) {
			i = -1
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Run takes a change through its phases, with nothing between them.
func (c *Change) Run() (api.Change, error) {
	defer c.Close()
	return c.Result(Repeat(c.Prepare, c.Quiesce, c.Commit))
}

// Close gives up the change's turn and its unfinished checkpoint. It may be called more than once.
func (c *Change) Close() {
	c.draft.Close()
	if c.ownsTurn {
		c.Turn.End()
		c.Turn = nil
	}
}

// Begin finishes what a crash cut off, and waits for the earlier requests that must end first. Prepare calls it, if
// the caller has not.
func (c *Change) Begin() error {
	if c.begun {
		return c.failure
	}
	c.begun = true
	if c.Op.Resumed {
		if c.failure = c.Roster.AwaitEngine(c.Context()); c.failure == nil {
			c.failure = c.Finish()
		}
	}
	if c.failure == nil && !c.over {
		c.failure = c.Wait(func(why string) { c.observer.Waiting(api.PhaseWaiting, why) })
	}
	return c.failure
}

// Over reports whether the change has its result already, because its swap has been finished.
func (c *Change) Over() bool { return c.over }

// Prepare gets the image, waits for dependencies, and makes the first copy of the data.
func (c *Change) Prepare() (err error) {
	if err := c.Begin(); err != nil || c.over {
		return err
	}
	if err := c.ResolveTarget(); err != nil {
		return err
	}
	if c.notes, err = c.DataNotes(); err != nil {
		return err
	}
	if err = c.checkAlone(c.preview()); err == nil {
		err = c.awaitDependencies()
	}
	if err == nil {
		err = c.copyData()
	}
	if errors.Is(err, errStale) { // it keeps its revision
		return c.Prepare()
	}
	if e, decision := c.preview(); err == nil && decision.Has(plan.Note) {
		c.Swap.NoteAhead(c.Context(), c.Op.ID, e)
	}
	return err
}

// Quiesce takes the agent's turn and drains it, if the change is going to need that.
func (c *Change) Quiesce() error {
	c.draft.Wait()
	e, known := c.Roster.Get(c.Agent)
	if known && c.Removes() && c.Keep && !c.Force {
		c.Drain.BeforeLettingGo(c.Context(), e)
	}
	if c.over || c.Force || !known || !c.AlwaysDrains() && !c.Preview().Drains() || c.Fleet && c.Locks.Held(locks.StartKey(c.Agent)) {
		return nil
	}
	err := c.drain(e, drain.Options{
		Dependents: c.graph().Dependents(c.Agent), EvenIfDown: c.Preview().Migrates, NoLongerNeeded: func() bool { return c.NoLongerWaits(c.Preview()) },
	})
	if api.CodeOf(err) == api.Busy && c.Preview().CutsWork() {
		c.Force, c.DrainTimedOut = true, true
		return nil
	}
	c.result = SkipFor(err)
	return err
}

// drain waits for the agent's turn, and then until it is idle. The options count only the first time.
func (c *Change) drain(e roster.Entry, options drain.Options) error {
	if c.Takeover {
		options.Adopting = c.Incoming
	}
	if c.Turn == nil {
		c.Turn = c.Drain.NewTurn(c.Op, e, options)
	}
	return c.Turn.Drain(c.Context(), func(why string) { c.observer.Waiting(api.PhaseDraining, why) })
}
