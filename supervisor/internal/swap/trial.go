package swap

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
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
	spec         spec.Spec
	now          *engine.Container
	since        time.Time
	uptime       time.Duration
	mayExit      bool
	mustEnd      bool // it is a job, and passes only by completing
	onReady      func()
	beforeProbe  func(context.Context) // nil if the spec's probe is not to be run
	note         roster.Note
	migrates     func(context.Context) bool // nil if its time is fixed
	startedAgain bool                       // after it had exited 0
	demands      demands

	timeout    time.Duration // for it to be ready
	waitedOn   bool          // for longer than that was at first
	lookout    *lookout
	blindLooks int // that have failed
	listening  []netip.AddrPort
	found      finding // by the last look
	lastCheck  string  // why the last health check failed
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
	defer func() { t.lookout.close() }()
	first := t.now
	t.timeout = roster.ReadyTimeout(t.spec, first)
	healthy, serves := first.Check == nil, !t.demands.any()
	usual := t.startUps.usual(t.spec.Image)
	var lastFailed, compared time.Duration // since the start
	readOutput := longestPause
	if healthy && serves {
		t.onReady()
	}
	probed := t.beforeProbe == nil || t.spec.Settings.Probe == nil
	for {
		// The engine may already call a slow starter unhealthy. It must not pass until that changes, or healing would restart it.
		mayCheck := false
		switch {
		case t.now.Status == engine.Paused:
			healthy, t.lastCheck = false, "it is paused"
		case t.now.Failing():
			healthy, t.lastCheck = false, "the engine calls it unhealthy"
		default:
			mayCheck = true
		}
		var err error
		ready, elapsed := healthy && serves, time.Since(t.since)
		switch c := t.now; {
		case t.mayExit && plan.ExitedAsJob(c, t.spec):
			return t.checkOutput(ctx)
		case c.Status != engine.Running && c.Status != engine.Paused || !c.StartedAt.Equal(first.StartedAt) || c == first && c.RestartCount > 0:
			return failed(verdict.Exited)
		case ready && !probed:
			if probed = true; t.waitedOn { // the migration has used up the probe's time
				t.timeout = elapsed + roster.ReadyTimeout(t.spec, first)
			}
			if err := t.runProbe(ctx, t.since.Add(t.timeout)); err != nil {
				return err
			}
			continue
		case t.mustEnd && elapsed >= t.timeout:
			if !t.waitsOn(ctx) {
				return &failure{Verdict: verdict.Verdict{Kind: verdict.NeverEnded, Waited: t.timeout}}
			}
		case ready && elapsed >= t.uptime && !t.mustEnd:
			if compared < t.uptime { // it must still serve at the end
				serves, err = t.compare(ctx)
			}
			if serves || err != nil {
				return cmp.Or(err, t.checkOutput(ctx))
			}
		case !ready && elapsed >= t.timeout && (!healthy || compared >= t.timeout && t.found.unmet.Reached()):
			if err = t.checkOutput(ctx); err == nil && !t.waitsOn(ctx) {
				return t.notReady(healthy)
			}
		case elapsed >= readOutput:
			readOutput, err = 2*elapsed, t.checkOutput(ctx)
		}
		if !healthy && mayCheck && err == nil {
			if healthy, err = t.checkHealth(ctx, t.since.Add(t.timeout)); healthy {
				t.startUps.note(t.spec.Image, lastFailed)
			} else {
				lastFailed = elapsed
			}
		}
		if healthy && !serves && err == nil {
			compared = time.Since(t.since)
			serves, err = t.compare(ctx)
		}
		if err != nil {
			return err
		}
		wait := pauseAt(time.Since(t.since), usual)
		if healthy && serves && !t.mustEnd {
			if wait = min(longestPause, t.uptime-time.Since(t.since)); !probed {
				wait = 0
			}
			if !ready {
				t.onReady()
			}
		}
		if err := t.pause(ctx, wait); err != nil {
			return err
		}
		now, err := t.Engine.Inspect(ctx, first.ID)
		if err != nil {
			return err
		}
		t.now = &now
	}
}

func (t *trial) notReady(healthy bool) error {
	v := verdict.Verdict{Kind: verdict.NeverReady, Detail: t.lastCheck}
	if healthy {
		v = t.found.unmet
	}
	v.Waited = t.timeout
	return &failure{Verdict: v}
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
