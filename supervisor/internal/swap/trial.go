package swap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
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
	spec        spec.Spec
	now         *engine.Container
	since       time.Time
	uptime      time.Duration
	mayExit     bool
	onReady     func()
	beforeProbe func(context.Context) // nil if the spec's probe is not to be run
	lastSaid    string                // why the last health check failed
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
func ReadyTimeout(s spec.Spec, c *engine.Container) time.Duration { return roster.ReadyTimeout(s, c) }

// run returns nil once the container is ready and has stayed up, or has finished as a job.
// It runs the health check itself, because the engine's first probe can be a whole interval away.
func (t *trial) run(ctx context.Context) error {
	first := t.now
	timeout := ReadyTimeout(t.spec, first)
	ready, pause := first.Check == nil, firstPause
	if ready {
		t.onReady()
	}
	probed := t.beforeProbe == nil || t.spec.Settings.Probe == nil
	for {
		// The engine may have given up on a slow starter. Its verdict has to change first, or the healer would act on it.
		askable := false
		switch {
		case t.now.Status == engine.Paused:
			ready, t.lastSaid = false, "it is paused"
		case t.now.Failing():
			ready, t.lastSaid = false, "the engine calls it unhealthy"
		default:
			askable = true
		}
		switch c := t.now; {
		case t.mayExit && plan.ExitedAsJob(c, t.spec):
			return nil
		case c.Status != engine.Running && c.Status != engine.Paused || !c.StartedAt.Equal(first.StartedAt) || c == first && c.RestartCount > 0:
			return &failure{exited: true}
		case ready && !probed:
			probed = true
			if err := t.runProbe(ctx, t.since.Add(timeout)); err != nil {
				return err
			}
			continue
		case ready && time.Since(t.since) >= t.uptime:
			return nil
		case !ready && time.Since(t.since) >= timeout:
			return &failure{cause: fmt.Sprintf("did not pass its health check within %s (%s)", timeout, t.lastSaid)}
		}
		if !ready && askable {
			var err error
			ready, err = t.checkHealth(ctx, t.since.Add(timeout))
			if err != nil {
				return err
			}
			if ready {
				t.onReady()
			}
		}
		wait := pause
		if ready && !probed {
			wait = 0
		} else if ready {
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

// checkHealth runs the health check once. Whether the container or the engine has gone, the next inspection tells.
func (t *trial) checkHealth(ctx context.Context, deadline time.Time) (bool, error) {
	check := t.now.Check
	if check == nil {
		return true, nil
	}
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
