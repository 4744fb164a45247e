package change

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/halt"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

// HoldWait is how long an operation on one agent waits behind a maintenance hold.
const HoldWait = 30 * time.Second

// Commit takes the agent's start lease, looks again, decides and acts.
func (c *Change) Commit() error {
	if c.over {
		return nil
	}
	release, err := lock((*Change).takeLease, c)
	if err != nil {
		return err
	}
	defer release()
	defer func() { c.draft.Rest() }()
	e, decision, err := c.decide()
	if err != nil || c.over {
		return err
	}
	if err := c.PassCancelPoint(); err != nil {
		return err
	}
	return cmp.Or(c.act(e, decision), c.settleStop())
}

// lock takes the start locks of the changes' agents, each by calling take, and those of the other members of any record
// that one of them is in. All go in the order of their names, so that no two callers wait for each other.
func lock(take func(*Change, *locks.Claim) error, changes ...*Change) (release func(), err error) {
	c := changes[0]
	needed := func() (names []string) {
		for _, c := range changes {
			names = append(append(names, c.Agent), c.Roster.Data(c.Agent).Record.Agents()...)
		}
		return slices.Compact(slices.Sorted(slices.Values(names)))
	}
	var undo []func()
	release = func() {
		for _, do := range slices.Backward(undo) {
			do()
		}
	}
	names := needed()
	for _, name := range names {
		claim := c.Locks.Queue(locks.StartKey(name), c.Op.ID)
		undo = append(undo, claim.Release)
		if i := slices.IndexFunc(changes, func(c *Change) bool { return c.Agent == name }); i >= 0 {
			err = take(changes[i], claim)
		} else {
			err = claim.Lock(c.Swap.Shutdown)
		}
		if err != nil {
			release()
			return nil, err
		}
	}
	if slices.ContainsFunc(needed(), func(name string) bool { return !slices.Contains(names, name) }) { // a record was left open meanwhile
		release()
		return lock(take, changes...)
	}
	for _, name := range names {
		undo = append(undo, c.Roster.Change(name))
	}
	return release, nil
}

func (c *Change) takeLease(claim *locks.Claim) error {
	var wait time.Duration
	if c.WaitsForHolds() {
		wait = HoldWait
	}
	if c.Locks.Held(locks.StartKey(c.Agent)) {
		c.observer.Waiting(api.PhaseWaiting, "waiting for the maintenance hold on "+c.Agent)
	}
	degraded, err := claim.Take(c.Context(), wait)
	if degraded {
		c.Op.Degrade()
	}
	if err == nil {
		err = c.Check()
	}
	c.result = SkipFor(err)
	return err
}

// decide looks at the agent under its lease, and checks that what was prepared is what the decision needs.
func (c *Change) decide() (e roster.Entry, decision plan.Plan, err error) {
	leased := time.Now()
	if e, err = c.look(); err != nil {
		return e, decision, err
	}
	if e.Agent == nil {
		return e, decision, c.alreadyGone()
	}
	if c.startedByRecovery && e.FailedFirstGate() { // recovery resumed its first gate, and that failed
		c.result = api.Change{Outcome: api.Failed, ExitCode: e.Failure.ExitCode, Logs: e.Failure.Logs}
		return e, decision, c.tell(swap.FailedGateOf(e.Agent, c.Op.Kind, false).Account())
	}
	c.markDistrusted() // the canary may just have failed
	decision = plan.Decide(e, c.Request.Request)
	if decision.Outcome == api.Unchanged && c.startedByRecovery {
		decision.Outcome, decision.Reason = api.Started, api.Leftovers
	}
	switch {
	case e.Record != nil && !c.LeavesDown(): // it has worked unwatched, and a halt has come before its verdict
		return e, decision, halt.Err
	case decision.Refusal != nil:
		return e, decision, decision.Refusal
	case c.targetOutdated(e), decision.Drains() && !c.Force && !c.Together && !c.Turn.StillIdle(e, leased):
		return e, decision, errStale
	}
	if err := c.checkAlone(e, decision); err != nil {
		return e, decision, err
	}
	if err := c.checkDependencies(e, decision); err != nil {
		return e, decision, err
	}
	return e, decision, c.ensureFirstPass(e, decision)
}

// act stores what is wanted, takes the steps, and notes what became of them.
func (c *Change) act(before roster.Entry, decision plan.Plan) error {
	planned := api.Change{Outcome: decision.Outcome, Reason: decision.Reason, Changed: c.changedKeys(before)}
	e, err := c.storeIntent(before, decision)
	if err != nil {
		return err
	}
	if len(decision.Steps) == 0 && e.Parked == nil && !c.Removes() {
		c.result = planned
		return c.skipError()
	}

	if c.Removes() && !c.Keep {
		if err := c.Swap.Gateways.Erase(c.Op); err != nil {
			return err
		}
	}
	failure := c.Swap.Run(c.job(), e, decision)
	if errors.Is(failure, ops.ErrShutdown) {
		return failure
	}
	if c.Removes() && failure == nil {
		c.result = planned
		return errors.Join(c.Op.Commit(func(tx *store.Tx) error { return roster.NoteRemoval(tx, e.Agent) }), c.forget())
	}
	after, err := c.recover()
	if err != nil {
		if swap.FailedGate(failure) {
			failure = fmt.Errorf("the new container of %s %w", c.Agent, failure)
		}
		return errors.Join(failure, err)
	}
	if err := c.readSwap(after); c.over {
		c.result.Changed = planned.Changed
		if c.result.Outcome == api.Recreated || c.result.Outcome == api.Created {
			c.result.Outcome, c.result.Reason = planned.Outcome, planned.Reason
			if notUp(after, decision, failure) {
				return c.failed(errors.Join(err, failure))
			}
		}
		return err
	}
	if errors.Is(failure, swap.ErrUnusable) && !decision.Has(plan.Create) || errors.Is(failure, swap.ErrNoRecord) && c.staysWithoutRecord(e, failure) {
		return errStale
	}
	if c.beginsAgain(before, after) {
		return errStale
	}
	if failure != nil {
		defer c.addData(after)
		return c.failed(errors.Join(failure, c.fallBack(after)))
	}
	c.result = planned
	return nil
}

// notUp reports whether a container that was accepted without a gate then failed to come up.
func notUp(e roster.Entry, decision plan.Plan, failure error) bool {
	_, seen := errors.AsType[*swap.NotUp](failure)
	return seen || failure != nil && !e.Up() && !e.Done() && decision.Has(plan.Start)
}

// failed makes what is known of a container that did not come up the result.
func (c *Change) failed(err error) error {
	c.result = api.Change{}
	if seen, ok := errors.AsType[*swap.NotUp](err); ok {
		c.result = api.Change{Outcome: api.Failed, ExitCode: seen.ExitCode, Logs: seen.Logs, Account: seen.Account}
	}
	return err
}

// recoverOnce finishes or undoes an interrupted swap. A restore that cannot finish does not block a stop or a removal.
func (c *Change) recoverOnce() (e roster.Entry, started bool, err error) {
	job := c.job()
	job.AcceptsData = c.AcceptData && !c.PastCancelPoint()
	e, started, err = c.Swap.Recover(job)
	if api.CodeOf(err) == api.RestoreFailed && c.LeavesDown() {
		err = nil
	}
	return e, started, err
}

// recover is recoverOnce, repeated through a short outage of the engine. After a longer one the healer takes over.
func (c *Change) recover() (roster.Entry, error) {
	for deadline := time.Now().Add(roster.EngineWait); ; {
		e, _, err := c.recoverOnce()
		if !errors.Is(err, engine.ErrUnknown) || time.Now().After(deadline) {
			return e, err
		}
		if err := tasks.Sleep(c.Swap.Shutdown, time.Second); err != nil {
			return e, err
		}
	}
}

// Finish completes or undoes whatever swap of the agent was cut off. It takes only the in-process lock, so that it
// never runs beside a live swap, and waits for no drain or maintenance hold.
func (c *Change) Finish() error {
	release, err := lock(func(c *Change, claim *locks.Claim) error { return claim.Lock(c.Swap.Shutdown) }, c)
	if err != nil {
		return err
	}
	defer release()
	e, err := c.recover()
	if err != nil || e.Agent == nil {
		return err
	}
	if err := c.readSwap(e); c.over {
		return err
	}
	return c.fallBack(e) // an operation that goes on stores its spec again
}

func (c *Change) job() swap.Job {
	job := c.ownJob()
	if c.group != nil {
		for _, mate := range c.group.members {
			job.Mates = append(job.Mates, mate.ownJob())
		}
	}
	return job
}

func (c *Change) ownJob() swap.Job {
	return swap.Job{
		Place: c.Place, Agent: c.Agent, Observer: c.observer, StopTimeout: c.StopTimeout, Draft: c.draft, PutBack: c.files.choice,
		BeforeStart: func(agent string) error {
			// A fresh agent may work during its gate. A group's work waits for the verdict, but for that of a probe.
			if e, _ := c.Roster.Get(agent); c.group == nil {
				c.Turn.AcceptWorkOf(agent)
			} else if e.Spec.Settings.Probe != nil {
				c.group.lead().Turn.AcceptWorkOf(agent)
			}
			return c.markRestartsDue(agent)
		},
	}
}
