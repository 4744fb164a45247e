package swap

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/command"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// runProbe runs the spec's deep check, once. What it prints takes the place of the logs of a failure.
func (t *trial) runProbe(ctx context.Context, deadline time.Time) error {
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	t.beforeProbe(limited)
	var out lastOutput
	probe := command.Probe(t.now.ID, t.spec.Settings.Probe, t.Gateways.ProbeEnv(t.spec), time.Until(deadline))
	probe.Output = &out
	err := t.Commands.Run(limited, probe)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case limited.Err() != nil, errors.Is(err, command.ErrTimeout):
		return &failure{Verdict: verdict.Verdict{Kind: verdict.ProbeSlow}, probeOutput: string(out)}
	case errors.Is(err, engine.ErrUnknown):
		return err
	case errors.Is(err, engine.ErrNoCommand):
		return failed(verdict.NoProbe)
	}
	now, lookErr := t.Engine.Inspect(ctx, t.now.ID)
	if lookErr != nil {
		return lookErr
	}
	ended := now.Status != engine.Running || !now.StartedAt.Equal(t.now.StartedAt)
	t.now = &now
	exit, exited := errors.AsType[command.ExitError](err)
	switch {
	case ended:
		return nil // which the trial sees next
	case !exited:
		return &failure{Verdict: verdict.Verdict{Kind: verdict.ProbeBroken}, detail: err}
	}
	return &failure{Verdict: verdict.Verdict{Kind: verdict.ProbeFailed, Code: new(int(exit))}, probeOutput: string(out)}
}
