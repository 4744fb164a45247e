package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
)

func startCommand(a *app) *cobra.Command {
	var req api.ActRequest
	cmd := actCommand(a, api.KindStart, &req, "Start stopped agents")
	cmd.Long = `Start stopped agents, and keep them running. Dependencies start first.
An agent whose image or spec has changed gets a new container.`
	cmd.Flags().BoolVar(&req.NoCheckpoint, "no-checkpoint", false, noCheckpointHelp)
	cmd.Flags().BoolVar(&req.AcceptData, "accept-data", false, "give up a restore that cannot finish, and start on the half-restored data")
	return cmd
}

func stopCommand(a *app) *cobra.Command {
	return actCommand(a, api.KindStop, &api.ActRequest{}, "Stop agents once they are idle, until you start them again")
}

func rollbackCommand(a *app) *cobra.Command {
	var req api.ActRequest
	cmd := actCommand(a, api.KindRollback, &req, "Put agents back on their previous image and spec")
	cmd.Long = `Put agents back on their previous revision (image and spec), each once it is idle.
Their data stays as it is unless you add --data. Later upgrades skip the revision that
an agent leaves, unless you give them --retry.`
	cmd.Example = `  drover rollback scout --dry-run   show which revision it would go back to
  drover rollback scout --data      go back, and restore the data too
  drover rollback scout --to 3      go to revision 3 of "drover history scout"`
	cmd.Flags().BoolVar(&req.NoCheckpoint, "no-checkpoint", false, noCheckpointHelp)
	cmd.Flags().BoolVar(&req.Data, "data", false, "also restore the data that the revision last had; today's data is saved as a checkpoint")
	cmd.Flags().IntVar(&req.To, "to", 0, "go to the revision with this `number` in drover history")
	cmd.Flags().BoolVar(&req.KeepSettings, "keep-settings", false, "keep today's spec, and go back only to the previous image (or to that of --to)")
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "show the revision and what would change, and change nothing")
	return cmd
}

func actCommand(a *app, kind api.Kind, req *api.ActRequest, short string) *cobra.Command {
	var project string
	cmd := &cobra.Command{Use: string(kind) + " NAME... | --project P", Short: short, Args: takes(0, -1), ValidArgsFunction: a.completeAgents}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, names []string) error {
		if len(names) == 0 && project == "" {
			return usagef("usage: %s", cmd.UseLine())
		}
		if cmd.Flags().Changed("to") && (req.To < 1 || len(names) != 1) {
			return usagef("--to takes the number of one agent's revision; see `drover history NAME`")
		}
		names, err := chosen(ctx, c, names, project, func(agent api.Agent) bool {
			return kind != api.KindRollback || agent.CanRollback && !agent.Gateway
		})
		if err != nil {
			return err
		} else if len(names) == 0 {
			return usagef("no agent of the project %q has a revision to go back to", project)
		}
		return a.act(ctx, c, kind, names, *req)
	})
	cmd.Flags().StringVarP(&project, "project", "p", "", projectHelp)
	cmd.Flags().BoolVar(&req.Force, "force", false, forceHelp)
	cmd.Flags().BoolVar(&req.Retry, "retry", false, retryHelp)
	stopTimeoutFlag(cmd, req)
	a.operationFlags(cmd)
	return cmd
}

func stopTimeoutFlag(cmd *cobra.Command, req *api.ActRequest) {
	cmd.Flags().Func("stop-timeout", "wait this `duration` between SIGTERM and SIGKILL (default: the agent's stop_grace_period)", func(text string) error {
		d, err := time.ParseDuration(text)
		req.StopTimeout = new(api.Duration(d))
		return err
	})
}

// act changes dependencies before the agents that need them. A stop goes in the opposite order.
func (a *app) act(ctx context.Context, c *client.Client, kind api.Kind, names []string, req api.ActRequest) error {
	waves := [][]string{names}
	if len(names) > 1 {
		agents, err := c.Agents(ctx)
		if err != nil {
			return err
		}
		waves = inWaves(names, agents.Items)
	}
	if kind == api.KindStop {
		slices.Reverse(waves)
	}
	return a.followEach(ctx, waves, func(name string) (api.Operation, error) { return c.Act(ctx, kind, name, req) })
}
