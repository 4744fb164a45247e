package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/hold"
)

func lockRunCommand(a *app) *cobra.Command {
	req := api.AcquireRequest{TTL: api.Duration(time.Minute)}
	cmd := &cobra.Command{
		Use:   "run KEY -- CMD...",
		Short: "Run a command while holding a lock, as flock does",
		Long: `Run a command while holding a lock, as flock does.

The command's input, output, signals and exit code pass through, and DROVER_FENCE holds the
lease's fence number. The lease is refreshed while the command runs, also across a restart of
drover. If the lease is lost, or cannot be refreshed before it expires, the command's process
group gets SIGTERM and then SIGKILL.`,
		Args: takesCommand(1),
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		req.Key, req.Owner = args[0], cmp.Or(req.Owner, a.processName())
		if err := validText("the key", req.Key); err != nil {
			return err
		}
		if req.Wait < 0 || time.Duration(req.Wait) > api.MaxWait {
			return usagef("--wait takes from 0 to the limit of 1h; leave it out to wait for as long as it takes")
		}
		command, err := a.newChild(args[1:])
		if err != nil {
			return err
		}
		command.DieWithParent()
		lease, err := hold.Acquire(ctx, c, req, !cmd.Flags().Changed("wait"), a.notef)
		if err != nil {
			return err
		}
		return lease.Run(ctx, command)
	})
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; a command's own flags need -- before the command", err)
	})
	acquireFlags(cmd, &req, "wait this long for the lock, then exit 3; 0 does not wait (default: no limit)")
	return cmd
}

// processName tells those who wait for a lease where its holder runs.
func (a *app) processName() string {
	host := a.getenv("DROVER_AGENT")
	if host == "" {
		host, _ = os.Hostname()
	}
	return fmt.Sprintf("%s (pid %d)", host, os.Getpid())
}
