package cli

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
	"github.com/drover/drover/internal/hold"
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
			busy := hold.Busy{Client: c, Agent: agent, Request: req, Parent: hold.ParentFrom(a.getenv), Notef: a.notef}
			return busy.Run(ctx, task)
		}),
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().Var((*ttlFlag)(&req.TTL), "ttl", "how long the hold outlives this command, should it be killed")
	cmd.Flags().StringVar(&req.Hold, "hold", "", "the hold's `name` (default: a random one)")
	return cmd
}
