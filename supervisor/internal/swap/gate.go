package swap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// NotUp is the error of a container that was started on a revision which is not on trial, and did not come up.
type NotUp struct {
	Account  *api.Account
	ExitCode *int
	Logs     string
}

func (n *NotUp) Error() string { return n.Account.String() }
func (n *NotUp) Unwrap() error { return api.Errorf(api.GateFailed, "%s", n.Account) }

// gate judges a new container, and rejects its revision if it fails.
func (x *executor) gate(role plan.Role) error {
	c := x.on[role]
	s, _ := x.entry.SpecOf(c)
	if role == plan.New {
		s = x.plan.Target.Spec
	}
	if lacks := c.Lacks(s); len(lacks) > 0 { // the engine's doing, so nothing is rejected
		return api.Errorf(api.EngineRefused, "the engine started it without its %s; try again", strings.Join(lacks, " and "))
	}
	var note roster.Note
	if s.Allows("compare") {
		note = x.noteFor(c, c.Labels[roster.LabelOperation])
	}
	stop := x.keepSight()
	t, err := x.runGate(role, s, note)
	stop()
	if t == nil { // the start has dealt with it
		return err
	}
	now := t.now
	if err == nil {
		err = x.passed(t)
	}
	if failed, ok := errors.AsType[*failure](err); ok {
		return x.reject(now, failed)
	}
	x.on[role] = now
	return err
}

// runGate tries a new container. One that exits 0 to be restarted, as its policy would let it, gets that once.
func (x *executor) runGate(role plan.Role, s spec.Spec, note roster.Note) (*trial, error) {
	for again := false; ; again = true {
		c := x.on[role]
		t := x.newTrial(c, s, note)
		if t.startedAgain = again; s.SafeDefaults && s.Settings.ReadyTimeout == nil {
			t.migrates = func(ctx context.Context) bool { return x.migrates(ctx, c) }
		}
		err := x.runTrial(context.Background(), t)
		if again || !FailedGate(err) || !s.SafeDefaults || plan.EndsOnSuccess(s) || t.now.Status != engine.Exited || t.now.ExitCode != 0 {
			return t, err
		}
		if t.checkOutput(x.Shutdown) != nil || !x.endedByItself(t.now) {
			return t, err
		}
		if err := x.start(context.Background(), role); err != nil {
			return nil, err
		}
	}
}

// endedByItself tells a container's own exit from a person's `docker stop`, whose events may take a moment to arrive.
func (x *executor) endedByItself(c *engine.Container) bool {
	const eventLag = 2 * time.Second
	ctx, cancel := context.WithTimeout(x.Shutdown, eventLag)
	defer cancel()
	_, err := x.refresh(ctx, c.ID)
	return err == nil && x.Roster.Await(ctx, func() (bool, error) {
		e, _ := x.Roster.Get(x.Agent)
		return e.Ending.Cause == roster.Itself, nil
	}) == nil
}

// awaitReady holds a container that was only started again to the same test as the gate, and rejects nothing.
func (x *executor) awaitReady(c *engine.Container) error {
	s, _ := x.entry.SpecOf(c)
	if x.plan.Has(plan.Create) {
		s = x.plan.Target.Spec
	}
	if !x.plan.Has(plan.Start) { // restarts in its past do not count against it
		c = new(*c)
		c.RestartCount = 0
	}
	s.Settings.Probe = nil // it is for gates, since it may cost a call to a model
	t := x.newTrial(c, s, x.noteFor(c))
	err := x.runTrial(x.Wanted(), t)
	now := t.now
	if failed, ok := errors.AsType[*failure](err); ok {
		code := x.complete(failed, now)
		return &NotUp{Account: attention.NotUp(x.Agent, failed.Verdict), ExitCode: code, Logs: x.lastLines(now, failed)}
	}
	if err != nil || c.Check == nil {
		return err
	}
	return x.Set(x.Op, x.Agent, func(a *roster.Agent) { a.Ready = roster.LifeOf(now) })
}

// awaitReturn gives an old container the time to get ready before those that need it start. If it does not, its
// healing or confirmReturn says so.
func (x *executor) awaitReturn(c *engine.Container) error {
	err := x.awaitReady(c)
	if _, notUp := errors.AsType[*NotUp](err); notUp || x.Wanted().Err() != nil {
		return nil
	}
	return err
}

// recheck fails a member that has ended after its gate, while the members after it were tried.
func (x *executor) recheck(passed *engine.Container) error {
	now, err := x.refresh(context.Background(), passed.ID)
	if err != nil {
		return err
	}
	s, _ := x.entry.SpecOf(now)
	if now.Up() && now.Status != engine.Restarting && now.StartedAt.Equal(passed.StartedAt) || x.plan.MayExit && plan.ExitedAsJob(now, s) {
		return nil
	}
	if err := cmp.Or(context.Cause(x.halt), x.sameEngine(context.Background())); err != nil {
		return err
	}
	return x.reject(now, failed(verdict.Exited))
}

// confirmReturn tests the container that came back after a failed gate. Only then is a person told of the rollback,
// with what was seen.
func (x *executor) confirmReturn(c *engine.Container) error {
	fate, err := x.judgeReturn(c)
	if err != nil {
		return err
	}
	defer x.excuseMates()
	mates, rewoundTogether := x.matesInFailure(x.Agent), x.sharesRestore(x.Agent)
	var kind api.Kind
	if f := x.entry.Failure; f != nil {
		record, _, _ := x.Runner.Get(f.Operation) // without it, only the advice is more general
		kind = record.Kind
	}
	return x.Edit(x.Op, x.Agent, func(tx *store.Tx, a *roster.Agent) error {
		f := a.Failure
		if f == nil {
			return nil
		}
		history.Returned(a, fate)
		if excuseAfter(a, c, fate); f.Excuse == verdict.OnDemand {
			return nil
		}
		if fate.Kind == verdict.Passed {
			a.Ready = roster.LifeOf(c)
		}
		// A probation tells of both its tries.
		if a.Probation != nil && a.Probation.Failed.Reached() || toldByMate(a, mates) && !fate.Failed() {
			return nil
		}
		gate := FailedGateOf(a, kind, len(mates) > 0 || rewoundTogether)
		return x.Roster.Raise(tx, a, api.System, gate.Shows(gate.Account()))
	})
}

func (x *executor) judgeReturn(c *engine.Container) (verdict.Verdict, error) {
	switch {
	case c == nil:
		return verdict.Verdict{Kind: verdict.Gone}, nil
	case x.entry.Done():
		return verdict.Verdict{Kind: verdict.Completed}, nil
	case x.entry.Desired == api.StateStopped:
		return verdict.Verdict{Kind: verdict.LeftStopped}, nil
	case !c.Up() && x.entry.IsStoppedByDrover():
		return verdict.Verdict{Kind: verdict.NotStarted}, nil
	}
	s, _ := x.entry.SpecOf(c)
	var failedIn []string
	if f := x.entry.Failure; f != nil {
		failedIn = append(failedIn, f.Operation)
	}
	t := x.newTrial(c, s, x.noteFor(c, failedIn...))
	err := x.runTrial(x.Wanted(), t)
	if failed, ok := errors.AsType[*failure](err); ok {
		x.complete(failed, t.now)
		return failed.Verdict, nil
	}
	if err != nil && x.Wanted().Err() != nil {
		return verdict.Verdict{Kind: verdict.Interrupted}, nil
	}
	return verdict.Verdict{Kind: verdict.Passed}, err
}

func (x *executor) newTrial(c *engine.Container, s spec.Spec, note roster.Note) *trial {
	t := &trial{
		Swapper: x.Swapper, spec: s, now: c, since: x.since, uptime: max(x.plan.MinUptime, s.MinUptime(c.Check != nil)), mayExit: x.plan.MayExit,
		note: note, demands: demandsOn(c, note, x.entry.OnDemand, s.Settings.ReadyURL),
		beforeProbe: func(ctx context.Context) {
			x.Drain.AwaitUndrained(ctx, x.Agent)
			x.Doing(api.PhaseGate, "running the probe of "+x.Agent)
		},
		onReady: func() {
			if f := x.entry.Failure; f == nil || f.Operation != x.Op.ID { // or another agent would begin before the failure stops the run
				x.Up()
			}
			x.Doing(api.PhaseGate, "checking that "+x.Agent+" stays up")
		},
	}
	if t.mustEnd = x.plan.MustEnd; x.plan.Brief && (c.Check != nil || t.demands.any()) {
		t.uptime = 0
	}
	return t
}

// runTrial fails with a *failure only if the container itself is to blame. It gives up when wanted ends.
func (x *executor) runTrial(wanted context.Context, t *trial) error {
	ctx, cancel := context.WithCancelCause(x.Shutdown)
	defer cancel(nil)
	defer context.AfterFunc(x.halt, func() { cancel(context.Cause(x.halt)) })()
	defer context.AfterFunc(wanted, func() { cancel(context.Cause(wanted)) })()

	defer context.AfterFunc(x.mates.Context(), func() { cancel(context.Cause(x.mates.Context())) })()
	x.Doing(api.PhaseGate, "waiting for "+x.Agent+" to be ready")
	err := t.run(ctx)
	x.Doing(api.PhaseGate, "")
	if err == nil && t.now.Up() {
		return nil
	}
	// A halt, or an engine that shuts down, stops containers and that says nothing about them.
	if x.halt.Err() != nil {
		return context.Cause(x.halt)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if gone := x.sameEngine(ctx); gone != nil {
		return gone
	}
	return err
}

// sameEngine fails unless the engine has been up since the plan began. That no call has failed proves nothing:
// systemd's socket keeps calls waiting while the engine restarts.
func (x *executor) sameEngine(ctx context.Context) error {
	boot, err := x.Engine.Boot(ctx)
	if err == nil && boot != x.boot {
		return fmt.Errorf("the engine restarted meanwhile, so nothing is rejected: %w", engine.ErrUnknown)
	}
	return err
}
