package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

func restartCommand(a *app) *cobra.Command {
	var (
		all   bool
		fleet api.FleetRequest
		one   api.ActRequest
	)
	cmd := &cobra.Command{
		Use:   "restart NAME... | --all",
		Short: "Restart agents once they are idle",
		Long: `Restart agents once they are idle. An agent whose image or spec has changed gets a new container.

With --all, --project, --parallel, --keep-going or --dry-run, the agents are restarted in one
operation, called a fleet run. It takes a few agents down at a time, and stops at the first
failure. Only one fleet run can be under way at a time.`,
		Args:              takes(0, -1),
		ValidArgsFunction: a.completeAgents,
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, names []string) error {
		run := all || fleet.Project != "" || fleet.Parallel != 0 || fleet.KeepGoing || fleet.DryRun
		switch {
		case all && len(names) > 0:
			return usagef("give either agents' names or --all")
		case !all && fleet.Project == "" && len(names) == 0:
			return usagef("name the agents to restart, or use --all")
		case !run:
			one.Force, one.Retry, one.NoCheckpoint = fleet.Force, fleet.Retry, fleet.NoCheckpoint
			return a.act(ctx, c, api.KindRestart, api.SeveralRequest{Agents: names, ActRequest: one})
		case one.StopTimeout != nil:
			return usagef("a fleet run takes no --stop-timeout: each agent has its own stop_grace_period")
		}
		fleet.Agents = names
		op, err := c.FleetRestart(ctx, fleet)
		if err != nil {
			return err
		}
		return a.follow(ctx, op)
	})
	cmd.Flags().BoolVar(&all, "all", false, "restart all agents")
	cmd.Flags().StringVarP(&fleet.Project, "project", "p", "", onlyProjectHelp)
	runFlags(cmd, &fleet.RunOptions)
	stopTimeoutFlag(cmd, &one)
	a.operationFlags(cmd)
	return cmd
}
