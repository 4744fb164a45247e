package change

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
	"github.com/drover/drover/supervisor/internal/tasks"
)

// HoldWait is how long an operation on one agent waits behind a maintenance hold.
const HoldWait = 30 * time.Second

// runUnderLease takes the agent's start lease, looks again, decides and acts.
func (p *Path) runUnderLease(c *Change) (api.Change, error) {
	key := locks.StartKey(c.Agent)
	var wait time.Duration
	if c.WaitsForHolds() {
		wait = HoldWait
	}
	if p.locks.Held(key) {
		c.beginWait(api.PhaseWaiting, "waiting for the maintenance hold on "+c.Agent)
	}
	claim := p.locks.Queue(key, c.Op.ID)
	defer claim.Release()
	degraded, err := claim.Take(c.Context(), wait)
	if err != nil {
		return SkipFor(err), err
	}
	if degraded {
		c.Op.Degrade()
	}
	if err := c.Check(); err != nil {
		return api.Change{}, err
	}
	defer p.roster.Change(c.Agent)()

	leased := time.Now()
	e, err := p.look(c)
	if err != nil {
		return api.Change{}, err
	}
	if e.Agent == nil {
		return p.alreadyGone(c)
	}
	if err := call(c.Hooks.StillWanted); err != nil {
		return api.Change{}, err
	}
	if c.startedByRecovery && e.FailedFirstGate() { // recovery resumed its first gate, and that failed
		f := e.Failure
		return api.Change{Outcome: api.Failed, ExitCode: f.ExitCode, Logs: f.Logs},
			api.Errorf(api.GateFailed, "the first container of %s %s; it is kept, stopped, for `drover logs %[1]s`", c.Agent, f.Cause)
	}
	p.markDistrusted(c) // the canary may just have failed
	decision := plan.Decide(e, c.Request)
	if decision.Outcome == api.Unchanged && c.startedByRecovery {
		decision.Outcome, decision.Reason = api.Started, api.Leftovers
	}
	switch {
	case decision.Refusal != nil:
		return api.Change{}, decision.Refusal
	case p.targetOutdated(c, e), decision.Drains() && !c.Force && !c.Turn.StillIdle(e, leased):
		return api.Change{}, errAgain
	}
	if result, err := p.checkDependencies(c, e, decision); err != nil {
		return result, err
	}
	defer func() { c.draft.Rest() }()
	if err := p.ensureFirstPass(c, e, decision); err != nil {
		return api.Change{}, err
	}
	if err := c.PassCancelPoint(); err != nil {
		return api.Change{}, err
	}
	if err := call(c.Hooks.Decided); err != nil {
		return api.Change{}, err
	}
	return p.act(c, e, decision)
}

// act stores what is wanted, takes the steps, and reports what became of them.
func (p *Path) act(c *Change, before roster.Entry, decision plan.Plan) (api.Change, error) {
	result := api.Change{Outcome: decision.Outcome, Reason: decision.Reason, Changed: c.changedKeys(before)}
	e, err := p.storeIntent(c, before, decision)
	if err != nil {
		return api.Change{}, err
	}
	if len(decision.Steps) == 0 && e.Parked == nil && !c.Removes() {
		return result, c.skipError(result)
	}

	failure := p.swap.Run(p.job(c), e, decision)
	if errors.Is(failure, ops.ErrShutdown) {
		return api.Change{}, failure
	}
	if c.Removes() && failure == nil {
		return result, p.forget(c)
	}
	after, err := p.recover(c)
	if err != nil {
		if swap.FailedGate(failure) {
			failure = fmt.Errorf("the new container of %s %w", c.Agent, failure)
		}
		return api.Change{}, errors.Join(failure, err)
	}
	if swapped, over, err := p.swapResult(c, after); over {
		swapped.Changed = result.Changed
		if swapped.Outcome == api.Recreated || swapped.Outcome == api.Created {
			swapped.Outcome, swapped.Reason = result.Outcome, result.Reason
			if notUp(after, decision, failure) {
				return failed(errors.Join(err, failure))
			}
		}
		return swapped, err
	}
	if errors.Is(failure, swap.ErrUnusable) && !decision.Has(plan.Create) {
		return api.Change{}, errAgain
	}
	if failure != nil {
		result, err = failed(errors.Join(failure, p.fallBack(c, after)))
		p.addData(c, after, "", &result)
		return result, err
	}
	return result, nil
}

// notUp reports whether a container that was accepted without a gate then failed to come up.
func notUp(e roster.Entry, decision plan.Plan, failure error) bool {
	_, seen := errors.AsType[*swap.NotUp](failure)
	return seen || failure != nil && !e.Up() && !e.Done() && decision.Has(plan.Start)
}

// failed adds what is known of a container that did not come up.
func failed(err error) (api.Change, error) {
	if seen, ok := errors.AsType[*swap.NotUp](err); ok {
		return api.Change{Outcome: api.Failed, ExitCode: seen.ExitCode, Logs: seen.Logs}, err
	}
	return api.Change{}, err
}

// recoverOnce finishes or undoes an interrupted swap. A restore that cannot finish does not block a stop or a removal.
func (p *Path) recoverOnce(c *Change) (e roster.Entry, started bool, err error) {
	job := p.job(c)
	if c.AcceptData && p.roster.Data(c.Agent).Restoring != "" {
		job.AcceptedBy = c.Op.Record().Actor
	}
	e, started, err = p.swap.Recover(job)
	if api.CodeOf(err) == api.RestoreFailed && c.LeavesDown() {
		err = nil
	}
	return e, started, err
}

// recover is recoverOnce, repeated through a short outage of the engine. After a longer one the healer takes over.
func (p *Path) recover(c *Change) (roster.Entry, error) {
	for deadline := time.Now().Add(roster.EngineWait); ; {
		e, _, err := p.recoverOnce(c)
		if !errors.Is(err, engine.ErrUnknown) || time.Now().After(deadline) {
			return e, err
		}
		if err := tasks.Sleep(p.swap.Shutdown, time.Second); err != nil {
			return e, err
		}
	}
}

// Finish completes or undoes whatever swap of the agent was cut off. It takes only the in-process lock, so that it
// never runs beside a live swap, and waits for no drain or maintenance hold. over means that c has nothing left to do.
func (p *Path) Finish(c *Change) (result api.Change, over bool, err error) {
	claim := p.locks.Queue(locks.StartKey(c.Agent), c.Op.ID)
	defer claim.Release()
	if err := claim.Lock(p.swap.Shutdown); err != nil {
		return result, false, err
	}
	defer p.roster.Change(c.Agent)()
	e, err := p.recover(c)
	if err != nil || e.Agent == nil {
		return result, false, err
	}
	result, over, err = p.swapResult(c, e)
	if over {
		return result, true, err
	}
	return result, false, p.fallBack(c, e) // an operation that goes on stores its spec again
}

func (p *Path) job(c *Change) swap.Job {
	log := c.Op.Log
	if c.Op.Agent == "" {
		log = log.With().Str("agent", c.Agent).Logger()
	}
	return swap.Job{
		Draft: c.draft,
		Agent: c.Agent, Operation: c.Op.ID, Log: log, StopTimeout: c.StopTimeout, Commit: c.Op.Commit, Report: c.report, Wanted: c.Wanted(),
		BeforeStop:  func() error { return call(c.Hooks.StoreHandover) },
		BeforeProbe: func(ctx context.Context) { p.drain.AwaitUndrained(ctx, c.Agent) },
		OnceReady:   func() { notify(c.Hooks.ReleaseSlot) },
		BeforeStart: func() error {
			c.Turn.AcceptOwnWork() // so that the fresh agent can work during its gate
			if err := p.markRestartsDue(c); err != nil {
				return err
			}
			return call(c.Hooks.StoreHandover)
		},
	}
}
