package cli

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
)

func workCommand(a *app) *cobra.Command {
	req := api.BusyRequest{TTL: api.Duration(time.Minute)}
	cmd := &cobra.Command{
		Use:   "work -- CMD...",
		Short: "Run one task, and keep this agent busy for as long as it runs",
		Long: `Run one task, and keep this agent busy for as long as it runs.

While drover drains the agent, or cannot be reached, the task does not begin: this waits.
Once it has begun, nothing ends it. Its streams, signals and exit code are passed on.`,
		Args: takesCommand(0),
		RunE: a.asAgent(func(ctx context.Context, c *client.Client, agent string, args []string) error {
			task, err := a.newChild(args)
			if err != nil {
				return err
			}
			if req.Hold == "" {
				req.Hold = "work-" + strings.ToLower(rand.Text()[:8])
			}
			h := &hold{app: a, c: c, agent: agent, req: req}
			if err := h.take(ctx); err != nil {
				return err
			}
			// A signal goes to the task, which may take its time: the hold lasts until the task has ended.
			defer h.release(context.WithoutCancel(ctx))
			fresh, stop := context.WithCancel(context.WithoutCancel(ctx))
			var keeper sync.WaitGroup
			defer keeper.Wait()
			defer stop()
			keeper.Go(func() { h.keep(fresh) })
			if h.borrowed {
				return task.run(ctx, nil, 0)
			}
			return task.run(ctx, nil, 0, "DROVER_HOLD="+req.Hold)
		}),
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().Var((*ttlFlag)(&req.TTL), "ttl", "how long the hold outlives this command, should it be killed")
	cmd.Flags().StringVar(&req.Hold, "hold", "", "the hold's `name` (default: a random one)")
	return cmd
}

// covered reports whether this process is part of work that drover already waits for: a message that
// it delivers, or a task under `drover work`. To wait for a drain there would be to wait for oneself.
// The variables alone prove nothing, since a process that such work left behind has them too.
func (a *app) covered(ctx context.Context, c *client.Client, name string) (bool, error) {
	message, hold := a.getenv("DROVER_MESSAGE"), a.getenv("DROVER_HOLD")
	if message == "" && hold == "" {
		return false, nil
	}
	agent, err := c.Agent(ctx, name)
	return slices.Contains(agent.BusyWith, "message "+message) || slices.Contains(agent.BusyWith, "hold "+hold), err
}

// hold is one task's busy hold.
type hold struct {
	*app
	c     *client.Client
	agent string
	req   api.BusyRequest

	borrowed bool // it was refused, and the task runs under the work that it is part of
}

func (h *hold) extend(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err := h.c.Busy(ctx, h.agent, h.req)
	return err
}

func (h *hold) take(ctx context.Context) error {
	for told := false; ; told = true {
		err := h.extend(ctx)
		if api.CodeOf(err) != api.Draining && !passing(err) {
			return err
		}
		if h.borrowed, _ = h.covered(ctx, h.c, h.agent); h.borrowed { // without an answer it waits
			return nil
		}
		if !told {
			h.notef("drover: waiting to begin: %v", err)
		}
		if !pause(ctx, retryEvery) {
			return fmt.Errorf("the task was not begun: %w", context.Cause(ctx))
		}
	}
}

// keep extends the hold until ctx ends. A request that is under way is seen out, lest it land after
// the release and leave the agent busy.
func (h *hold) keep(ctx context.Context) {
	every := time.Duration(h.req.TTL) / 3
	for next, failing := every, false; pause(ctx, next); {
		err := h.extend(context.WithoutCancel(ctx))
		if err != nil && !failing && !h.borrowed {
			h.warn("the task goes on, but its hold was not extended: " + err.Error())
		}
		if next, failing = every, err != nil; failing {
			next = min(every, retryEvery)
		}
	}
}

func (h *hold) release(ctx context.Context) {
	err := lastWord(ctx, func(ctx context.Context) error {
		_, err := h.c.Idle(ctx, h.agent, h.req)
		return err
	})
	if err != nil {
		h.warn(fmt.Sprintf("the hold was not released, and ends by itself within %s: %v", h.req.TTL, err))
	}
}
