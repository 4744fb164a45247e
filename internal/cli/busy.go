package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
)

const holdHelp = "the hold's `name`; give each parallel task its own"

func busyCommand(a *app) *cobra.Command {
	var req api.BusyRequest
	cmd := &cobra.Command{
		Use:   "busy",
		Short: "Say that this agent is working, so that it is not stopped",
		Long: `Say that this agent is working, so that it is not stopped. Repeat it to extend the hold.

It exits 3 while drover drains the agent: do not begin the task then.`,
		Args: takes(0, 0),
		RunE: a.asAgent(func(ctx context.Context, c *client.Client, agent string, _ []string) error {
			lease, err := c.Busy(ctx, agent, req)
			if err != nil {
				return err
			}
			return a.print(lease, func() {})
		}),
	}
	cmd.Flags().Var((*ttlFlag)(&req.TTL), "ttl", "end the hold by itself after this long (default 1h)")
	cmd.Flags().StringVar(&req.Hold, "hold", "", holdHelp)
	return cmd
}

func idleCommand(a *app) *cobra.Command {
	var req api.BusyRequest
	cmd := &cobra.Command{
		Use:   "idle",
		Short: "Say that this agent's task has ended",
		Args:  takes(0, 0),
		RunE: a.asAgent(func(ctx context.Context, c *client.Client, agent string, _ []string) error {
			released, err := c.Idle(ctx, agent, req)
			if err != nil {
				return err
			}
			return a.print(released, func() {})
		}),
	}
	cmd.Flags().StringVar(&req.Hold, "hold", "", holdHelp)
	return cmd
}
