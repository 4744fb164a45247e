package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/engine"
)

func upgradeCommand(a *app) *cobra.Command {
	req := api.FleetRequest{OnlyDrifted: true}
	cmd := &cobra.Command{
		Use:   "upgrade [NAME...]",
		Short: "Replace the agents whose image or spec has changed",
		Long: `Replace the agents whose image or spec has changed, each once it is idle.

One agent tries a new image first. If it fails, its old container comes back and the upgrade stops.

Without --pull, drover looks only at the images on this host. After editing the Compose file,
use "drover apply" instead.`,
		Example: `  drover upgrade --pull      pull newer images, and upgrade to them
  drover upgrade --dry-run   show which agents would be replaced`,
		Args:              takes(0, -1),
		ValidArgsFunction: a.completeAgents,
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, names []string) error {
		req.Agents = names
		if req.Pull && !req.DryRun {
			agents, err := agentsOf(ctx, c, req.Project)
			if err != nil {
				return err
			}
			req.RegistryAuth = a.logins(agents.Items)
		}
		op, err := c.FleetRestart(ctx, req)
		if err != nil {
			return err
		}
		return a.follow(ctx, op)
	})
	cmd.Flags().BoolVar(&req.Pull, "pull", false, "first pull the agents' images, and the releases that they follow, with your Docker logins")
	cmd.Flags().StringVarP(&req.Project, "project", "p", "", onlyProjectHelp)
	runFlags(cmd, &req.RunOptions)
	a.operationFlags(cmd)
	return cmd
}

// logins returns the user's Docker logins for these agents' registries, and for no others.
func (a *app) logins(agents []api.Agent) api.Credentials {
	var images []string
	for _, agent := range agents {
		images = append(images, agent.Image)
	}
	logins, warnings := engine.Credentials(images)
	for _, warning := range warnings {
		a.warn(warning)
	}
	return logins
}
