package command

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
)

const (
	overrunGrace = 2 * time.Second        // between SIGTERM and SIGKILL
	exitLag      = 250 * time.Millisecond // for the engine to learn that an exec's process has ended
	lookEvery    = time.Second            // at an exec that nobody waits for
	firstRetry   = 5 * time.Second        // each try to end a command starts a worker
	lastRetry    = time.Minute
)

var errUnmarked = errors.New("it still runs, and has dropped the variable by which drover finds it")

// Process is a command in a container, with its children.
type Process struct {
	Container string
	Mark      string
	Exec      string // empty if it is no longer known
}

// End sends SIGTERM to the processes, and SIGKILL after the grace. Nil means that none is left.
func (r *Runner) End(ctx context.Context, p Process, grace time.Duration) error {
	if err := r.engine.EndProcesses(ctx, p.Container, p.Mark, grace); err != nil || p.Exec == "" {
		return err
	}
	if err := tasks.Sleep(ctx, exitLag); err != nil {
		return err
	}
	switch state, err := r.engine.ExecInspect(ctx, p.Exec); {
	case errors.Is(err, engine.ErrUnknown):
		return err
	case state.Running:
		return errUnmarked
	}
	return nil
}

// endBy returns once a command that nobody waits for has ended. From the deadline on, it keeps trying to end it.
func (r *Runner) endBy(ctx context.Context, p Process, deadline time.Time) {
	for retry := firstRetry; ; {
		state, err := r.engine.ExecInspect(ctx, p.Exec)
		forgotten := errors.Is(err, engine.ErrNotFound) // it could never be seen to end, so it gets one try, at once
		switch {
		case err == nil && !state.Running:
			return
		case forgotten, err == nil && !time.Now().Before(deadline):
			if err = r.End(ctx, p, overrunGrace); err != nil && ctx.Err() == nil {
				r.log.Warn().Err(err).Str("container", p.Container).Msg("a command that has timed out cannot be ended")
			}
			if err == nil || forgotten {
				return
			}
			deadline, retry = time.Now().Add(retry), min(2*retry, lastRetry)
		}
		if tasks.Sleep(ctx, lookEvery) != nil {
			return
		}
	}
}
