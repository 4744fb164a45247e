package swap

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/command"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// trial is one container's way through its gate.
type trial struct {
	*Swapper
	spec        spec.Spec
	now         *engine.Container
	since       time.Time
	uptime      time.Duration
	mayExit     bool
	onReady     func()
	beforeProbe func(context.Context) // nil if the spec's probe is not to be run
	lastCheck   string                // why the last health check failed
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

// run returns nil once the container is ready and has stayed up, or has finished as a job.
// It runs the health check itself, because the engine's first probe can be a whole interval away.
func (t *trial) run(ctx context.Context) error {
	first := t.now
	timeout := roster.ReadyTimeout(t.spec, first)
	ready := first.Check == nil
	usual := t.startUps.usual(t.spec.Image)
	var lastFailed time.Duration // since the start
	if ready {
		t.onReady()
	}
	probed := t.beforeProbe == nil || t.spec.Settings.Probe == nil
	for {
		// The engine may already call a slow starter unhealthy. It must not pass until that changes, or healing would restart it.
		mayCheck := false
		switch {
		case t.now.Status == engine.Paused:
			ready, t.lastCheck = false, "it is paused"
		case t.now.Failing():
			ready, t.lastCheck = false, "the engine calls it unhealthy"
		default:
			mayCheck = true
		}
		switch c := t.now; {
		case t.mayExit && plan.ExitedAsJob(c, t.spec):
			return nil
		case c.Status != engine.Running && c.Status != engine.Paused || !c.StartedAt.Equal(first.StartedAt) || c == first && c.RestartCount > 0:
			return failed(verdict.Exited)
		case ready && !probed:
			probed = true
			if err := t.runProbe(ctx, t.since.Add(timeout)); err != nil {
				return err
			}
			continue
		case ready && time.Since(t.since) >= t.uptime:
			return nil
		case !ready && time.Since(t.since) >= timeout:
			return &failure{Verdict: verdict.Verdict{Kind: verdict.NeverReady, Waited: timeout, Detail: t.lastCheck}}
		}
		if !ready && mayCheck {
			asked := time.Since(t.since)
			var err error
			ready, err = t.checkHealth(ctx, t.since.Add(timeout))
			if err != nil {
				return err
			}
			if ready {
				t.startUps.note(t.spec.Image, lastFailed)
				t.onReady()
			} else {
				lastFailed = asked
			}
		}
		wait := pauseAt(time.Since(t.since), usual)
		if ready && !probed {
			wait = 0
		} else if ready {
			wait = min(longestPause, t.uptime-time.Since(t.since))
		}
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

// checkHealth runs the health check once. Whether the container or the engine has gone, the next inspection tells.
func (t *trial) checkHealth(ctx context.Context, deadline time.Time) (bool, error) {
	check := t.now.Check
	if check == nil {
		return true, nil
	}
	err := t.Commands.Run(ctx, command.Command{Container: t.now.ID, Args: check.Command, Timeout: min(check.Timeout, time.Until(deadline))})
	switch _, exited := errors.AsType[command.ExitError](err); {
	case errors.Is(err, engine.ErrNoCommand):
		return false, failed(verdict.NoCheck)
	case exited:
		t.lastCheck = "it last " + command.Describe(err)
	case err != nil && t.lastCheck == "":
		t.lastCheck = "it did not answer"
	}
	return err == nil, nil
}
