package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

func rmCommand(a *app) *cobra.Command {
	var (
		req     api.DeleteRequest
		project string
	)
	cmd := &cobra.Command{
		Use:               "rm NAME... | --project P",
		Short:             "Remove agents and their containers; volumes and checkpoints stay",
		Args:              takes(0, -1),
		ValidArgsFunction: a.completeAgents,
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, names []string) error {
		var gateway string
		var inUse bool
		names, err := chosen(ctx, c, names, project, func(agent api.Agent) bool {
			inUse = inUse || hasModels(agent)
			if agent.Gateway {
				gateway = agent.Name
			}
			return !agent.Gateway
		})
		if err != nil {
			return err
		}
		if gateway != "" && !inUse { // otherwise drover removes it after its last agent
			names = append(names, gateway)
		}
		return a.followEach(ctx, names, func(name string) (api.Operation, error) { return c.Delete(ctx, name, req) })
	})
	cmd.Flags().StringVarP(&project, "project", "p", "", projectHelp)
	cmd.Flags().BoolVar(&req.Force, "force", false, forceHelp+", and with --keep ignore a followed release")
	cmd.Flags().BoolVar(&req.Keep, "keep", false, "leave the containers as they are and only stop supervising them, to go back to Compose")
	a.operationFlags(cmd)
	return cmd
}
