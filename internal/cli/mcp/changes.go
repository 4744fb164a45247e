package mcp

import (
	"context"

	"github.com/drover/drover/internal/api"
)

func (s *server) addChangeTools() {
	add(s, tool{"restart_agent", "Restart an agent", operators, disrupts,
		"Restarts one agent once it is idle, or starts it if it is stopped. If its image or spec has changed, its container is replaced, " +
			"and the old one comes back if the new one fails. Gives an operation to poll."}, s.restartAgent)
	add(s, tool{"upgrade_agents", "Upgrade agents", operators, disrupts,
		"Replaces the agents whose image or spec has changed, each once it is idle. One agent tries a new image first: if it fails, " +
			"its old container comes back and the run stops. With neither agents nor project, it takes the whole fleet. " +
			"Use dry_run first. Gives an operation to poll."}, s.upgradeAgents)
	add(s, tool{"rollback_agent", "Roll an agent back", operators, disrupts,
		"Returns one agent to an earlier revision once it is idle. get_agent lists the revisions. " +
			"What changed with it in its group goes back too, and is in result.mates. " +
			"Use dry_run first. Gives an operation to poll."}, s.rollbackAgent)
	add(s, tool{"take_checkpoint", "Take a checkpoint", operatorsAndAgents, adds,
		"Saves a copy of an agent's data with no restart, so that a person can rewind to it. Take one before risky work. " +
			"Gives an operation to poll, whose result.checkpoint is the copy's ID."}, s.takeCheckpoint)
}

func (s *server) restartAgent(ctx context.Context, in agentInput) (operation, error) {
	op, err := s.Client.Act(ctx, api.KindRestart, in.Agent, api.ActRequest{})
	return s.begun(ctx, op, err)
}

type upgradeInput struct {
	Agents  []string `json:"agents,omitempty" jsonschema:"only these agents"`
	Project string   `json:"project,omitempty" jsonschema:"only this Compose project's agents"`
	Pull    bool     `json:"pull,omitempty" jsonschema:"pull the images first, and take the new releases that the agents follow"`
	Retry   bool     `json:"retry,omitempty" jsonschema:"also try a revision that was rejected before"`
	DryRun  bool     `json:"dry_run,omitempty" jsonschema:"only say what would happen"`
}

func (s *server) upgradeAgents(ctx context.Context, in upgradeInput) (operation, error) {
	if in.Agents != nil && len(in.Agents) == 0 && in.Project == "" {
		return operation{}, api.Invalidf("agents", "the list is empty; leave it out to take every agent")
	}
	req := api.FleetRequest{OnlyDrifted: true, Agents: in.Agents, Project: in.Project, Pull: in.Pull,
		RunOptions: api.RunOptions{Retry: in.Retry, DryRun: in.DryRun}}
	if in.Pull {
		all, err := s.Client.Agents(ctx)
		if err != nil {
			return operation{}, err
		}
		req.RegistryAuth = s.Logins(all.Items)
	}
	op, err := s.Client.FleetRestart(ctx, req)
	return s.begun(ctx, op, err)
}

type rollbackInput struct {
	agentInput
	To           uint32 `json:"to,omitempty" jsonschema:"a revision's number; the previous one unless given"`
	KeepSettings bool   `json:"keep_settings,omitempty" jsonschema:"go back to the image only and keep today's settings, so that no revoked key returns"`
	Data         bool   `json:"data,omitempty" jsonschema:"also rewind the agent's data, or its whole group's, to what that revision last had"`
	DryRun       bool   `json:"dry_run,omitempty" jsonschema:"only say what would happen"`
}

func (s *server) rollbackAgent(ctx context.Context, in rollbackInput) (operation, error) {
	op, err := s.Client.Act(ctx, api.KindRollback, in.Agent, api.ActRequest{To: int(in.To), KeepSettings: in.KeepSettings, Data: in.Data, DryRun: in.DryRun})
	return s.begun(ctx, op, err)
}

type checkpointInput struct {
	selfInput
	Note string `json:"note,omitempty" jsonschema:"why it is taken, for whoever chooses one to rewind to"`
}

func (s *server) takeCheckpoint(ctx context.Context, in checkpointInput) (operation, error) {
	name, err := s.agentName(in.Agent)
	if err != nil {
		return operation{}, err
	}
	op, err := s.Client.CreateCheckpoint(ctx, name, api.CheckpointRequest{Note: in.Note})
	return s.begun(ctx, op, err)
}
