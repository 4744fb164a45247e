package cli

import (
	"context"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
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

// inWaves groups names so that each comes in a later wave than the agents that it depends on.
// An unknown name goes in the first wave, where the server refuses it.
func inWaves(names []string, agents []api.Agent) [][]string {
	depths := map[string]int{}
	var depth func(api.Agent) int
	depth = func(agent api.Agent) int {
		if d, seen := depths[agent.Name]; seen {
			return d
		}
		depths[agent.Name] = 0 // ends a cycle
		for _, other := range agents {
			if slices.Contains(agent.DependsOn, other.Name) || hasModels(agent) && other.Gateway && other.Project == agent.Project {
				depths[agent.Name] = max(depths[agent.Name], depth(other)+1)
			}
		}
		return depths[agent.Name]
	}
	waves := make([][]string, len(agents)+1)
	for _, name := range names {
		i := slices.IndexFunc(agents, func(agent api.Agent) bool { return agent.Name == name })
		if i < 0 {
			i = slices.IndexFunc(agents, func(agent api.Agent) bool { return agent.Service == name })
		}
		wave := 0
		if i >= 0 {
			wave = depth(agents[i])
		}
		waves[wave] = append(waves[wave], name)
	}
	return waves
}

// noteFollowers adds a note to each agent that a run did not reach, but that drover restarts anyway because
// the run started one of its dependencies.
func (a *app) noteFollowers(ctx context.Context, run *api.Run) {
	if a.json || run == nil || run.DryRun || len(run.Remaining) == 0 {
		return
	}
	agents, _ := a.api.Agents(ctx) // without them, the rows only lack this note
	restartsWith := map[string][]string{}
	for _, agent := range agents.Items {
		if agent.Desired == api.StateRunning {
			restartsWith[agent.Name] = agent.RestartsWith
		}
	}
	started := []api.Outcome{api.Created, api.Started, api.Restarted, api.Recreated, api.RolledBack}
	for i, left := range run.Remaining {
		for _, done := range run.Agents {
			if slices.Contains(started, done.Outcome) && slices.Contains(restartsWith[left.Agent], done.Agent) {
				run.Remaining[i].Notes = []string{"not changed by this run, but drover restarts it after " + done.Agent}
			}
		}
	}
}
