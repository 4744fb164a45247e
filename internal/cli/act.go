package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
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
an agent leaves, unless you give them --retry.

With --project, it takes back what the project's last change changed, and nothing else.`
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
		if len(names) > 0 && project != "" {
			return usagef("give either agents' names or --project")
		}
		return a.act(ctx, c, kind, api.SeveralRequest{Agents: names, Project: project, ActRequest: *req})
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

func (a *app) act(ctx context.Context, c *client.Client, kind api.Kind, req api.SeveralRequest) (err error) {
	var op api.Operation
	if len(req.Agents) == 1 {
		op, err = c.Act(ctx, kind, req.Agents[0], req.ActRequest)
	} else {
		op, err = c.ActOnSeveral(ctx, kind, req)
	}
	if err != nil {
		return err
	}
	a.jsonByAgent = len(req.Agents) > 1
	return a.follow(ctx, op)
}

// byAgent returns an operation on several agents as each of them met it.
func byAgent(op api.Operation) (parts []api.Operation) {
	for _, row := range op.Result.Agents {
		part := op
		part.Agent, part.State, part.Error, part.Result = row.Agent, api.OpSucceeded, row.Error, api.Result{Change: row.Change}
		if row.Error != nil {
			part.State = api.OpFailed
		}
		parts = append(parts, part)
	}
	for _, row := range op.Result.Remaining {
		part := op
		part.Agent, part.Result = row.Agent, api.Result{}
		parts = append(parts, part)
	}
	return parts
}
