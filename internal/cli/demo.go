package cli

import (
	"context"
	"errors"
	"net"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/demo"
	"github.com/drover/drover/internal/server"
)

const demoFromImage = `the demo's agents run drover's own binary, so it must be one for Linux. Run it from its image:

  docker build -t drover .
  docker run --rm -it -p 127.0.0.1:7420:7420 -v /var/run/docker.sock:/var/run/docker.sock drover demo`

func demoCommand(a *app) *cobra.Command {
	var cfg server.Config
	cmd := group("demo", "Try drover on three example agents; Ctrl-C removes them", demoShipCommand(a), demoAgentCommand(a), demoModelCommand())
	cmd.PreRunE = a.flagsFromEnv
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if runtime.GOOS != "linux" {
			return errors.New(demoFromImage)
		}
		if !cmd.Flags().Changed("listen") && !isFree(cfg.Listen) {
			cfg.Listen = "127.0.0.1:0"
		}
		// The demo must clean up, so a second Ctrl-C, a closed terminal or a closed pipe must not end the process.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		signal.Ignore(syscall.SIGPIPE)
		log, err := server.NewLogger(a.stderr.Raw, "warn", "console")
		if err != nil {
			return err
		}
		cfg.DataDir, cfg.Version, cfg.Log = a.dataFlag, buildInfo().Version, log
		return demo.Run(ctx, cfg, demo.Console{Printf: a.printf, Notef: a.notef, Follow: a.followAt})
	}
	cmd.Flags().StringVar(&cfg.Listen, "listen", server.DefaultListen, "the `address` of the API and the page; if the default is taken, any free port")
	cmd.Flags().StringVar(&cfg.PublicURL, "public-url", "", "the `URL` at which you reach the page, if it differs from --listen")
	return cmd
}

func isFree(address string) bool {
	listener, err := net.Listen("tcp", address)
	return err == nil && listener.Close() == nil
}

// followAt follows an operation on the server that c calls, whichever one the environment names.
func (a *app) followAt(ctx context.Context, c *client.Client, op api.Operation) error {
	a.api = c
	return a.follow(ctx, op)
}
