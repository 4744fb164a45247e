package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

const holdHelp = "a `name` for the task; give each parallel task its own"

func busyCommand(a *app) *cobra.Command {
	var req api.BusyRequest
	cmd := &cobra.Command{
		Use:   "busy",
		Short: "Mark this agent as busy, so that changes wait for it",
		Long: `Mark this agent as busy, so that restarts and upgrades wait for it.
The mark is called a hold. It lasts until "drover idle" or until --ttl has passed; repeat
this command to extend it.

If drover is already waiting to stop the agent, it refuses a new hold with exit code 3.
Do not begin the task then.`,
		Args: takes(0, 0),
		RunE: a.asAgent(func(ctx context.Context, c *client.Client, agent string, _ []string) error {
			lease, err := c.Busy(ctx, agent, req)
			if err != nil {
				return err
			}
			return a.print(lease, func() {})
		}),
	}
	cmd.Flags().Var((*ttlFlag)(&req.TTL), "ttl", "how long the hold lasts unless it is extended (default 1h)")
	cmd.Flags().StringVar(&req.Hold, "hold", "", holdHelp)
	return cmd
}

func idleCommand(a *app) *cobra.Command {
	var req api.BusyRequest
	cmd := &cobra.Command{
		Use:   "idle",
		Short: "Mark a task that began with \"drover busy\" as ended",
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
