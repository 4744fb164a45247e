package cli

import (
	"context"
	"slices"

	"github.com/drover/drover/internal/api"
)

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
