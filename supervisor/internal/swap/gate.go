package swap

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// NotUp is the error of a container that was started on a revision which is not on trial, and did not come up.
type NotUp struct {
	Err      *api.Error
	ExitCode *int
	Logs     string
}

func (n *NotUp) Error() string { return n.Err.Error() }
func (n *NotUp) Unwrap() error { return n.Err }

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
	now, err := x.runTrial(context.Background(), c, s)
	if failed, ok := errors.AsType[*failure](err); ok {
		return x.reject(now, failed)
	}
	x.on[role], x.gated = now, true
	return err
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
	now, err := x.runTrial(x.Wanted, c, s)
	if failed, ok := errors.AsType[*failure](err); ok {
		code, cause := x.exitAndCause(now, failed)
		return &NotUp{
			Err:      api.Errorf(api.GateFailed, "%s did not come up: it %s; see `drover logs %[1]s`", x.Agent, cause),
			ExitCode: code, Logs: x.lastLines(now, failed),
		}
	}
	if err != nil || c.Check == nil {
		return err
	}
	return x.edit(func(_ *store.Tx, a *roster.Agent) error {
		a.Ready = roster.LifeOf(now)
		return nil
	})
}

// confirmReturn tests the container that came back after a failed gate. Only then is a person told of the rollback,
// with what was seen.
func (x *executor) confirmReturn(c *engine.Container) error {
	fate, ready, err := x.describeReturn(c)
	if err != nil {
		return err
	}
	return x.edit(func(tx *store.Tx, a *roster.Agent) error {
		if a.Failure == nil {
			return nil
		}
		a.Failure.Unconfirmed, a.Failure.Previous = false, fate
		if ready {
			a.Ready = roster.LifeOf(c)
		}
		message := fmt.Sprintf("the new container %s; the previous one %s", a.Failure.Cause, fate)
		if a.Moved != nil && a.Moved.Operation == a.Failure.Operation {
			message = a.Moved.String() + ": " + message
		}
		if a.Restored != nil && a.Restored.Operation == a.Failure.Operation {
			message += ". Its data " + checkpoints.Sentence(a.Restored.Restored)
		}
		return x.Roster.Raise(tx, a, api.System, api.Attention{Code: api.AttentionRolledBack, Operation: a.Failure.Operation, Message: message})
	})
}

// describeReturn completes "the previous container …".
func (x *executor) describeReturn(c *engine.Container) (fate string, ready bool, err error) {
	switch {
	case c == nil:
		return "has been removed meanwhile, so drover makes it again", false, nil
	case x.entry.Done():
		return "was brought back, as the completed job that it was", false, nil
	case x.entry.Desired == api.StateStopped:
		return "was brought back, and left stopped", false, nil
	case !c.Up() && x.entry.IsStoppedByDrover():
		return "is not running either, and drover keeps trying to start it", false, nil
	}
	s, _ := x.entry.SpecOf(c)
	now, err := x.runTrial(x.Wanted, c, s)
	if failed, ok := errors.AsType[*failure](err); ok {
		_, cause := x.exitAndCause(now, failed)
		return "was started again, but did not come up either: it " + cause, false, nil
	}
	if err != nil && x.Wanted.Err() != nil {
		return "was started again, and a stop came before it had passed its gate", false, nil
	}
	return "was brought back, and passed its gate", err == nil, err
}

// runTrial fails with a *failure only if the container itself is to blame. It gives up when wanted ends.
func (x *executor) runTrial(wanted context.Context, c *engine.Container, s spec.Spec) (*engine.Container, error) {
	ctx, cancel := context.WithCancelCause(x.Shutdown)
	defer cancel(nil)
	defer context.AfterFunc(x.halt, func() { cancel(context.Cause(x.halt)) })()
	defer context.AfterFunc(wanted, func() { cancel(context.Cause(wanted)) })()

	x.Report(api.PhaseGate, "waiting for "+x.Agent+" to be ready")
	t := &trial{
		Swapper: x.Swapper, spec: s, now: c, since: x.since, uptime: s.MinUptime(c.Check != nil), mayExit: x.plan.MayExit,
		beforeProbe: func(ctx context.Context) {
			x.BeforeProbe(ctx)
			x.Report(api.PhaseGate, "running the probe of "+x.Agent)
		},
		onReady: func() {
			x.OnceReady()
			x.Report(api.PhaseGate, "checking that "+x.Agent+" stays up")
		},
	}
	err := t.run(ctx)
	if err == nil && t.now.Up() {
		return t.now, nil
	}
	// A halt, or an engine that shuts down, stops containers and that says nothing about them.
	if x.halt.Err() != nil {
		return t.now, context.Cause(x.halt)
	}
	if ctx.Err() != nil {
		return t.now, context.Cause(ctx)
	}
	if gone := x.sameEngine(ctx); gone != nil {
		return t.now, gone
	}
	return t.now, err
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
