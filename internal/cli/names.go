package cli

import (
	"context"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

// chosen returns the agents that a command names, either one by one or by their project.
func chosen(ctx context.Context, c *client.Client, names []string, project string, keep func(api.Agent) bool) ([]string, error) {
	if (project == "") == (len(names) == 0) {
		return nil, usagef("give either agents' names or --project")
	}
	if project == "" {
		return names, nil
	}
	agents, err := agentsOf(ctx, c, project)
	for _, agent := range agents.Items {
		if keep == nil || keep(agent) {
			names = append(names, agent.Name)
		}
	}
	return names, err
}
