package cli

import (
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/internal/gateway/standin"
	"github.com/drover/drover/internal/spec"
)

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
