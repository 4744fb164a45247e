package swap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// The gate looks again soon at first, when most agents become ready, and then at a steady pace.
const (
	firstPause = 50 * time.Millisecond
	lastPause  = time.Second
)

// trial is a container under judgement.
type trial struct {
	*Swapper
	spec     spec.Spec
	now      *engine.Container
	since    time.Time
	uptime   time.Duration
	mayExit  bool
	onReady  func()
	lastSaid string // why the last probe failed
}

// gate judges a new container, and rejects its revision if it fails.
func (x *executor) gate(role plan.Role) error {
	c := x.on[role]
	s, _ := x.entry.SpecOf(c)
	if role == plan.New {
		s = x.plan.Target.Spec
	}
	now, err := x.judge(c, s, s.MinUptime(c.Check != nil))
	if failed, ok := errors.AsType[*failure](err); ok {
		return x.reject(now, failed)
	}
	x.on[role], x.gated = now, true
	return err
}

// awaitReady waits for a restarted container's health check. Its revision is not on trial.
func (x *executor) awaitReady(c *engine.Container) error {
	now, err := x.judge(c, x.entry.Spec, 0)
	if failed, ok := errors.AsType[*failure](err); ok {
		return api.Errorf(api.GateFailed, "it was started, but %v; see `drover logs %s`", failed, x.Agent)
	}
	if err != nil || c.Check == nil {
		return err
	}
	return x.edit(func(_ *store.Tx, a *roster.Agent) error {
		a.Ready = roster.LifeOf(now)
		return nil
	})
}

func (x *executor) judge(c *engine.Container, s spec.Spec, uptime time.Duration) (*engine.Container, error) {
	ctx, cancel := context.WithCancelCause(x.Shutdown)
	defer cancel(nil)
	defer context.AfterFunc(x.halt, func() { cancel(context.Cause(x.halt)) })()

	x.Report(api.PhaseGate, "waiting for "+x.Agent+" to be ready")
	onReady := func() {
		x.OnceReady()
		x.Report(api.PhaseGate, "checking that "+x.Agent+" stays up")
	}
	t := &trial{Swapper: x.Swapper, spec: s, now: c, since: x.since, uptime: uptime, mayExit: x.plan.MayExit, onReady: onReady}
	err := t.run(ctx)
	if err == nil && t.now.Up() {
		return t.now, nil
	}
	// A halt, or an engine that is shutting down, stops containers through no fault or merit of theirs.
	if x.halt.Err() != nil {
		return t.now, context.Cause(x.halt)
	}
	if ctx.Err() != nil {
		return t.now, context.Cause(ctx)
	}
	if _, gone := x.Engine.Ping(ctx); gone != nil {
		return t.now, gone
	}
	return t.now, err
}

// AwaitHealthy waits until a running container passes its health check, for at most its ready_timeout.
func (s *Swapper) AwaitHealthy(ctx context.Context, e roster.Entry) error {
	if e.Named.Health == engine.Healthy || e.Named.Health == engine.Starting && e.Ready == e.Life() {
		return nil
	}
	now := *e.Named
	now.RestartCount = 0 // restarts in its past do not count against it
	return (&trial{Swapper: s, spec: e.Spec, now: &now, since: time.Now(), onReady: func() {}}).run(ctx)
}

// ReadyTimeout is how long c may take to pass its health check.
func ReadyTimeout(s spec.Spec, c *engine.Container) time.Duration {
	if c == nil || c.Check == nil {
		return s.ReadyTimeout(0)
	}
	return s.ReadyTimeout(c.Check.StartPeriod + time.Duration(c.Check.Retries)*(c.Check.Interval+c.Check.Timeout))
}

// run returns nil once the container is ready and has stayed up, or has finished as a job.
// It runs the health check itself, because the engine's first probe can be a whole interval away.
func (t *trial) run(ctx context.Context) error {
	first := t.now
	timeout := ReadyTimeout(t.spec, first)
	ready, pause := first.Check == nil, firstPause
	if ready {
		t.onReady()
	}
	for {
		// The engine may have given up on a slow starter. Its verdict has to change first, or the healer would act on it.
		if t.now.Health == engine.Unhealthy {
			ready, t.lastSaid = false, "the engine calls it unhealthy"
		}
		switch c := t.now; {
		case t.mayExit && plan.ExitedAsJob(c, t.spec):
			return nil
		case c.Status != engine.Running || !c.StartedAt.Equal(first.StartedAt) || c == first && c.RestartCount > 0:
			return &failure{exited: true}
		case ready && time.Since(t.since) >= t.uptime:
			return nil
		case !ready && time.Since(t.since) >= timeout:
			return &failure{cause: fmt.Sprintf("did not pass its health check within %s (%s)", timeout, t.lastSaid)}
		}
		if !ready && t.now.Health != engine.Unhealthy {
			var err error
			if ready, err = t.probe(ctx, t.since.Add(timeout)); err != nil {
				return err
			}
			if ready {
				t.onReady()
			}
		}
		wait := pause
		if ready {
			wait = min(lastPause, t.uptime-time.Since(t.since))
		}
		pause = min(lastPause, pause*3/2)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		now, err := t.Engine.Inspect(ctx, first.ID)
		if err != nil {
			return err
		}
		t.now = &now
	}
}

// probe runs the health check once. Whether the container or the engine has gone, the next inspection tells.
func (t *trial) probe(ctx context.Context, deadline time.Time) (bool, error) {
	check := t.now.Check
	ctx, cancel := context.WithTimeout(ctx, min(check.Timeout, time.Until(deadline)))
	defer cancel()
	exit := 0
	id, err := t.Engine.ExecCreate(ctx, t.now.ID, check.Command, nil)
	if err == nil {
		exit, err = t.Engine.ExecRun(ctx, id, nil, io.Discard, io.Discard)
	}
	switch {
	case errors.Is(err, engine.ErrNoCommand):
		return false, &failure{cause: "has a health check whose command does not exist in the image"}
	case err == nil:
		t.lastSaid = fmt.Sprintf("it last exited %d", exit)
	case t.lastSaid == "":
		t.lastSaid = "it did not answer"
	}
	return err == nil && exit == 0, nil
}
