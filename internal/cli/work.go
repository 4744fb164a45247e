package cli

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/hold"
)

func workCommand(a *app) *cobra.Command {
	req := api.BusyRequest{TTL: api.Duration(time.Minute)}
	cmd := &cobra.Command{
		Use:   "work -- CMD...",
		Short: "Run a command, and mark this agent as busy until it ends",
		Long: `Run a command, and mark this agent as busy until it ends, so that restarts and upgrades wait for it.

If drover is already waiting to stop the agent, or cannot be reached, the command's start is
delayed. Once the command runs, "drover work" never ends it. Its input, output, signals and
exit code pass through.`,
		Args: takesCommand(0),
		RunE: a.asAgent(func(ctx context.Context, c *client.Client, agent string, args []string) error {
			task, err := a.newChild(args)
			if err != nil {
				return err
			}
			if req.Hold == "" {
				req.Hold = "work-" + strings.ToLower(rand.Text()[:8])
			}
			busy := hold.Busy{Client: c, Agent: agent, Request: req, Parent: hold.ParentFrom(a.getenv), Notef: a.notef}
			return busy.Run(ctx, task)
		}),
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().Var((*ttlFlag)(&req.TTL), "ttl", "how long the agent stays busy if drover work is killed")
	cmd.Flags().StringVar(&req.Hold, "hold", "", "a `name` for the task (default: a random one)")
	return cmd
}
