package supervisor

import (
	"context"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/ops"
)

// enginePatience is how long an operation that has begun waits for the engine to come back.
const enginePatience = 2 * time.Minute

// needEngine refuses a request that could only fail.
func (c *core) needEngine() error {
	if status := c.roster.Status(); !status.OK {
		return api.Errorf(api.EngineUnavailable, "the Docker engine is unreachable, so nothing was changed. %s", status.Error)
	}
	return nil
}

// awaitEngine lets a resumed operation outlast an engine that boots more slowly than drover.
func (c *core) awaitEngine(ctx context.Context, op *ops.Op) error {
	if !op.Resumed {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, enginePatience, api.Errorf(api.EngineUnavailable,
		"the Docker engine did not come back within %s; drover mends what it finds once it does, then ask again", enginePatience))
	defer cancel()
	return c.await(ctx, func() (bool, error) { return c.roster.Status().OK, nil })
}

// await returns once cond holds or fails. It asks again whenever the roster changes.
func (c *core) await(ctx context.Context, cond func() (bool, error)) error {
	for {
		changed := c.roster.Changed()
		if ok, err := cond(); ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
