package supervisor

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

// holdPatience is how long an operation on one agent waits behind a maintenance hold.
const holdPatience = 30 * time.Second

// errAgain sends a change round the path once more: what it found under the lease needs a drain, or another image.
var errAgain = errors.New("look again")

// path is the only way in which an agent's container is changed.
type path struct {
	*core
	drain *Drain
}

// change is one agent's way along the path.
type change struct {
	op   *ops.Op
	name string
	plan.Request
	spec        *spec.Spec // what an apply is to store
	takeover    bool
	force       bool
	stopTimeout *api.Duration
	images      *imageSet
	watch       watcher
	revived     bool  // recovery has started its container
	turn        *turn // the agent's turn, once it is taken
}

// walk takes a change from the start of the path to its end.
func (p *path) walk(ctx context.Context, c *change) (api.Change, error) {
	if c.turn == nil {
		defer func() { c.turn.end() }()
	}
	if c.images == nil {
		c.images = newImageSet(p.core, c.op, false)
	}
	if c.op.Resumed {
		if err := p.awaitEngine(ctx, c.op); err != nil {
			return api.Change{}, err
		}
		if result, over, err := p.settle(c); over || err != nil {
			return result, err
		}
	}
	for {
		if err := p.aim(ctx, c); err != nil {
			return api.Change{}, err
		}
		if err := p.drainIfNeeded(ctx, c); err != nil {
			return skipFor(err), err
		}
		if err := c.watch.Proceed(ctx); err != nil {
			return api.Change{}, err
		}
		if result, err := p.attempt(ctx, c); !errors.Is(err, errAgain) {
			return result, err
		}
	}
}

// aim settles the revision that the change is for, and makes sure that its image is here.
func (p *path) aim(ctx context.Context, c *change) error {
	e, known := p.roster.Get(c.name)
	var err error
	switch {
	case c.spec != nil:
		c.Target, err = c.images.revision(ctx, *c.spec, true)
	case !known:
	case c.Verb == plan.DoRollback && e.Previous == nil:
		return nothingToRollBackTo(c.name)
	case c.Verb == plan.DoRollback:
		c.Target = *e.Previous
	case c.followsSpec():
		c.Target, err = c.images.current(ctx, e)
	}
	p.distrust(c)
	return err
}

// distrust keeps an image that failed elsewhere from the changes in which nobody asked for it by name.
func (p *path) distrust(c *change) {
	c.Distrusted = (c.Verb == plan.DoUpgrade || c.op.Kind == api.KindRollover) && p.roster.Distrusted(c.Target.Image)
}

func (c *change) followsSpec() bool {
	return c.Verb == plan.DoStart || c.Verb == plan.DoRestart || c.Verb == plan.DoUpgrade
}

// preview decides from the roster's last observation. Only the decision under the lease is acted on.
func (p *path) preview(c *change) plan.Plan {
	e, known := p.roster.Get(c.name)
	if !known {
		return plan.Plan{}
	}
	return plan.Decide(e, c.Request)
}

func (p *path) drainIfNeeded(ctx context.Context, c *change) error {
	// A stop always takes its turn, so that it cannot slip in while a rollover has the agent down.
	queues := c.Verb == plan.DoStop || c.Verb == plan.DoDelete && !c.Keep
	if c.force || !queues && !p.preview(c).Stops || c.Fleet && p.locks.Held(locks.StartKey(c.name)) {
		return nil
	}
	e, known := p.roster.Get(c.name)
	if !known {
		return nil
	}
	if c.turn == nil {
		c.turn = p.drain.newTurn(c.op, e, true)
	}
	if c.Verb == plan.DoHeal {
		c.turn.needless = func() bool { return !p.preview(c).Stops }
	}
	err := c.turn.drain(ctx, c.watch.Waiting)
	if api.CodeOf(err) == api.Busy && c.Verb == plan.DoHeal && e.Desired == api.StateRunning && !e.Detached {
		c.force = true // an unhealthy agent has had its time
		return nil
	}
	return err
}

// attempt is the part of the path under the agent's start lease.
func (p *path) attempt(ctx context.Context, c *change) (api.Change, error) {
	patience := holdPatience
	if c.Fleet || c.Verb == plan.DoHeal {
		patience = 0
	}
	if p.locks.Held(locks.StartKey(c.name)) {
		c.watch.Waiting(api.PhaseWaiting, "waiting for the maintenance hold on "+c.name)
	}
	claim := p.locks.Queue(locks.StartKey(c.name), c.op.ID)
	defer claim.Release()
	degraded, err := claim.Take(ctx, patience)
	if err != nil {
		return skipFor(err), err
	}
	if degraded {
		c.op.Degrade()
	}
	defer p.roster.Change(c.name)()

	leased := time.Now()
	e, err := p.look(ctx, c)
	if err != nil {
		return api.Change{}, err
	}
	if e.Agent == nil {
		return gone(c)
	}
	decision := plan.Decide(e, c.Request)
	if decision.Outcome == api.Unchanged && c.revived {
		decision.Outcome, decision.Reason = api.Started, api.Leftovers
	}
	switch {
	case decision.Refusal != nil:
		return api.Change{}, decision.Refusal
	case c.followsSpec() && c.Target.Hash != e.Hash, c.Verb == plan.DoRollback && (e.Previous == nil || e.Previous.Key != c.Target.Key):
		return api.Change{}, errAgain
	case decision.Stops && !c.force && !c.turn.covers(e, leased):
		return api.Change{}, errAgain
	}
	if err := c.watch.Touch(ctx); err != nil {
		return api.Change{}, err
	}
	return p.act(c, e, decision)
}

// act stores what is wanted, takes the steps, and reports what became of them.
func (p *path) act(c *change, before roster.Entry, decision plan.Plan) (api.Change, error) {
	result := api.Change{Outcome: decision.Outcome, Reason: decision.Reason, Changed: c.changedKeys(before)}
	e, err := p.intend(c, before, decision)
	if err != nil {
		return api.Change{}, err
	}
	if len(decision.Steps) == 0 && e.Parked == nil && c.Verb != plan.DoDelete {
		return result, skipError(c, result)
	}

	failure := p.swap.Run(p.job(c), e, decision)
	if errors.Is(failure, ops.ErrShutdown) {
		return api.Change{}, failure
	}
	if c.Verb == plan.DoDelete && failure == nil {
		return result, p.forget(c, e)
	}
	after, err := p.recover(c)
	if err != nil {
		return api.Change{}, errors.Join(failure, err)
	}
	if verdict, over, err := p.verdict(c, after); over {
		verdict.Changed = result.Changed
		if verdict.Outcome == api.Recreated || verdict.Outcome == api.Created {
			verdict.Outcome, verdict.Reason = result.Outcome, result.Reason
			err = errors.Join(err, stillDown(after, failure))
		}
		return verdict, err
	}
	if failure != nil {
		return api.Change{}, errors.Join(failure, p.fallBack(c, after))
	}
	return result, nil
}

// stillDown keeps the failure of a start that came after its container was accepted.
func stillDown(e roster.Entry, failure error) error {
	if e.Up() || e.Done() {
		return nil
	}
	return failure
}

// recover outlasts a short outage of the engine. After a longer one the healer finds the leftovers.
func (p *path) recover(c *change) (roster.Entry, error) {
	for deadline := time.Now().Add(enginePatience); ; {
		e, _, err := p.swap.Recover(p.job(c))
		if !errors.Is(err, engine.ErrUnknown) || time.Now().After(deadline) {
			return e, err
		}
		if err := sleep(p.swap.Patience, time.Second); err != nil {
			return e, err
		}
	}
}

// settle finishes whatever swap of the agent was cut off. It takes only the in-process lock, so that it never
// runs beside a live swap, and waits for no drain or maintenance hold. over reports that c has nothing left to do.
func (p *path) settle(c *change) (result api.Change, over bool, err error) {
	claim := p.locks.Queue(locks.StartKey(c.name), c.op.ID)
	defer claim.Release()
	if err := claim.Lock(p.swap.Patience); err != nil {
		return result, false, err
	}
	defer p.roster.Change(c.name)()
	e, err := p.recover(c)
	if err != nil || e.Agent == nil {
		return result, false, err
	}
	if result, over, err = p.verdict(c, e); over {
		return result, true, err
	}
	return result, false, p.fallBack(c, e) // an operation that goes on stores its spec again
}

func (p *path) job(c *change) swap.Job {
	log := c.op.Log
	if c.op.Agent == "" {
		log = log.With().Str("agent", c.name).Logger()
	}
	return swap.Job{
		Agent: c.name, Operation: c.op.ID, Log: log, StopTimeout: c.stopTimeout, Commit: c.op.Commit, Observer: reopening{c.watch, c},
	}
}

// runSolo runs a change as the whole of its operation.
func (p *path) runSolo(ctx context.Context, c *change) error {
	if c.watch == nil {
		c.watch = solo{c.op}
	}
	result, err := p.walk(ctx, c)
	c.op.Update(func(r *ops.Record) {
		result.Notes = r.Result.Notes
		r.Result.Change = result
	})
	return err
}
