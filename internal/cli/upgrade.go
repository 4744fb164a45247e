package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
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
		if err := a.follow(ctx, op); err != nil {
			return err
		}
		if req.Pull && !req.Retry && !a.json && !a.detach {
			a.noteRejectedReleases(ctx, c, op.ID, req)
		}
		return nil
	})
	cmd.Flags().BoolVar(&req.Pull, "pull", false, "first pull the agents' images, and the releases that they follow, with your Docker logins")
	cmd.Flags().StringVarP(&req.Project, "project", "p", "", onlyProjectHelp)
	runFlags(cmd, &req.RunOptions)
	a.operationFlags(cmd)
	return cmd
}

// noteRejectedReleases explains an upgrade that found nothing to do although a newer release exists.
// The upgrade has succeeded, so a request that fails here only costs the note.
func (a *app) noteRejectedReleases(ctx context.Context, c *client.Client, id string, req api.FleetRequest) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if op, err := c.Operation(ctx, id); err != nil || op.Result.Run == nil || op.Result.Total > 0 {
		return
	}
	agents, _ := agentsOf(ctx, c, req.Project)
	asked := map[string]bool{}
	for _, agent := range agents.Items {
		named := slices.Contains(req.Agents, agent.Name) || slices.Contains(req.Agents, agent.Service)
		asked[agent.Name] = !agent.Pinned && (named || len(req.Agents) == 0)
	}
	releases, _ := c.Releases(ctx, api.ReleaseQuery{})
	for _, r := range releases.Items {
		if newest := newestFollowed(r); asked[r.Agent] && newest != nil && newest.Rejected {
			a.printf("note: %s does not take the release %s, which failed or was rolled back before; add --retry to try it again", r.Agent, newest.Tag)
		}
	}
}

// newestFollowed returns the newest release that an agent's `follow` setting allows, or nil.
func newestFollowed(r api.Releases) *api.Release {
	switch r.Follow {
	case "major":
		return cmp.Or(r.Major, r.Minor, r.Patch)
	case "minor":
		return cmp.Or(r.Minor, r.Patch)
	case "patch":
		return r.Patch
	}
	return nil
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
