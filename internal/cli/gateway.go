package cli

import (
	"net/http"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/internal/gateway/standin"
	"github.com/drover/drover/internal/spec"
)

// gatewayCommands are the hidden commands that run in the gateway's container. Stored specs name them.
func gatewayCommands(a *app) []*cobra.Command {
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
	return []*cobra.Command{root}
}

func standInCommand() *cobra.Command {
	var model standin.Server
	cmd := &cobra.Command{
		Use:   "stand-in",
		Short: "Answer on port 80 as a model provider would, with no model",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			server := &http.Server{Addr: ":80", Handler: model, ReadHeaderTimeout: 10 * time.Second}
			failed := make(chan error, 1)
			go func() { failed <- server.ListenAndServe() }()
			select {
			case err := <-failed:
				return err
			case <-cmd.Context().Done():
				return server.Close()
			}
		},
	}
	cmd.Flags().StringVar(&model.Key, "key", "", "the only `key` that it accepts")
	cmd.Flags().DurationVar(&model.Think, "think", 0, "how long each reply takes")
	return cmd
}
