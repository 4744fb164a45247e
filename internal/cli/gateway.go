package cli

import (
	"context"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/internal/gateway/standin"
	"github.com/drover/drover/internal/spec"
)

func rotateCommand(a *app) *cobra.Command {
	var req api.RotateRequest
	cmd := &cobra.Command{
		Use:   "rotate NAME",
		Short: "Give an agent new gateway URLs, if its old ones have leaked",
		Long: `Give an agent new gateway URLs. The old ones stop working at once, even in the middle of a task.
Once the agent is idle, it gets a container with the new ones. A stopped agent stays stopped.`,
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeAgents,
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		op, err := c.Rotate(ctx, args[0], req)
		if err != nil {
			return err
		}
		return a.follow(ctx, op)
	})
	cmd.Flags().BoolVar(&req.Force, "force", false, "do not wait for the agent to be idle")
	a.operationFlags(cmd)
	return cmd
}

// gatewayCommand holds the hidden commands that run in the gateway's container. Stored specs name them.
func gatewayCommand(a *app) *cobra.Command {
	root := group("gateway", "Run in a model gateway's container")
	root.Hidden = true
	root.AddCommand(&cobra.Command{
		Use:   "serve",
		Short: "Pass agents' model calls on to their providers",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return gateway.Run(cmd.Context(), gateway.Options{
				Dir: spec.GatewayDir, Dial: gateway.Dialer(a.getenv("DROVER_URL"), a.getenv("DROVER_TOKEN")),
				Log: zerolog.New(a.stderr).With().Timestamp().Logger(),
			})
		},
	}, &cobra.Command{
		Use:   "health",
		Short: "Check that the gateway in this container answers",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return gateway.Health(cmd.Context(), "") },
	}, standInCommand())
	return root
}

func standInCommand() *cobra.Command {
	var model standin.Server
	cmd := &cobra.Command{
		Use:   "stand-in",
		Short: "Answer on port 80 as a model provider would, with no model",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return model.Run(cmd.Context(), ":80") },
	}
	cmd.Flags().StringVar(&model.Key, "key", "", "the only `key` that it accepts")
	cmd.Flags().DurationVar(&model.Think, "think", 0, "how long each reply takes")
	return cmd
}
