package swap

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drover/drover/internal/engine"
)

// runProbe runs the spec's deep check, once. What it prints goes with the logs of a failure.
func (t *trial) runProbe(ctx context.Context, deadline time.Time) error {
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	t.beforeProbe(limited)
	exit, out := 0, lastOutput{}
	id, err := t.Engine.ExecCreate(limited, t.now.ID, t.spec.Settings.Probe, append(t.Gateways.ProbeEnv(t.spec), "DROVER_PROBE=1"))
	if err == nil {
		exit, err = t.Engine.ExecRun(limited, id, nil, &out, &out)
	}
	switch {
	case err == nil && exit == 0:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case limited.Err() != nil:
		return &failure{cause: "did not finish its probe within its ready_timeout"}
	case errors.Is(err, engine.ErrUnknown):
		return err
	case errors.Is(err, engine.ErrNoCommand):
		return &failure{cause: "has a probe whose command does not exist in the image"}
	}
	now, lookErr := t.Engine.Inspect(ctx, t.now.ID)
	if lookErr != nil {
		return lookErr
	}
	ended := now.Status != engine.Running || !now.StartedAt.Equal(t.now.StartedAt)
	t.now = &now
	switch {
	case ended:
		return nil // which the trial sees next
	case err != nil:
		return &failure{cause: "could not run its probe", detail: err}
	}
	return &failure{cause: fmt.Sprintf("failed its probe, which exited %d", exit), probeOutput: string(out)}
}

// lastOutput keeps the end of what is written to it.
type lastOutput []byte

func (l *lastOutput) Write(p []byte) (int, error) {
	*l = append(*l, p...)
	*l = (*l)[max(0, len(*l)-logBytes/2):]
	return len(p), nil
}
