package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
)

func startCommand(a *app) *cobra.Command {
	var req api.ActRequest
	cmd := actCommand(a, api.KindStart, &req, "Start agents, on their current image and spec")
	cmd.Flags().BoolVar(&req.NoCheckpoint, "no-checkpoint", false, noCheckpointHelp)
	cmd.Flags().BoolVar(&req.AcceptData, "accept-data", false, "give up a restore that cannot finish, and start on the data as it is")
	return cmd
}

func stopCommand(a *app) *cobra.Command {
	return actCommand(a, api.KindStop, &api.ActRequest{}, "Stop agents once they are idle, and keep them stopped")
}

func rollbackCommand(a *app) *cobra.Command {
	var req api.ActRequest
	cmd := actCommand(a, api.KindRollback, &req, "Put agents back on their previous image and spec; with --data, on their previous data too")
	cmd.Flags().BoolVar(&req.NoCheckpoint, "no-checkpoint", false, noCheckpointHelp)
	cmd.Flags().BoolVar(&req.Data, "data", false, "also rewind the data to what that revision last had; the present data is kept as a checkpoint")
	return cmd
}

func actCommand(a *app, kind api.Kind, req *api.ActRequest, short string) *cobra.Command {
	cmd := &cobra.Command{Use: string(kind) + " NAME...", Short: short, Args: takes(1, -1), ValidArgsFunction: a.completeAgents}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, names []string) error {
		return a.act(ctx, c, kind, names, *req)
	})
	cmd.Flags().BoolVar(&req.Force, "force", false, forceHelp)
	cmd.Flags().BoolVar(&req.Retry, "retry", false, retryHelp)
	stopTimeoutFlag(cmd, req)
	a.operationFlags(cmd)
	return cmd
}

func stopTimeoutFlag(cmd *cobra.Command, req *api.ActRequest) {
	cmd.Flags().Func("stop-timeout", "the `duration` from SIGTERM to SIGKILL, in place of the spec's", func(text string) error {
		d, err := time.ParseDuration(text)
		req.StopTimeout = new(api.Duration(d))
		return err
	})
}

func (a *app) act(ctx context.Context, c *client.Client, kind api.Kind, names []string, req api.ActRequest) error {
	return a.followEach(ctx, names, func(name string) (api.Operation, error) { return c.Act(ctx, kind, name, req) })
}
