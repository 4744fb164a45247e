package mcp

import (
	"context"
	"time"

	"github.com/drover/drover/internal/api"
)

func (s *server) addAgentTools() {
	add(s, tool{"list_agents", "List the agents", viewers, reads,
		"Start here. Gives the state of drover itself (halted, Docker, its store, the last fleet run) and a line for each agent: " +
			"state, image, whether it is busy, whether it has drifted from its image or spec, its use of models, and why it needs a person. " +
			"Agents that need a person come first. Those of a project with the same group are upgraded and rewound as one."}, s.listAgents)
	add(s, tool{"get_agent", "Read an agent", viewersAndAgents, reads,
		"Gives one agent in full: state, restarts, last exit, what waits for it, the parts of its spec that hold no secret, " +
			"and its revisions (the versions that it ran) and checkpoints (copies of its data), newest first. An agent can read only itself."}, s.getAgent)
	add(s, tool{"list_releases", "List new releases", viewers, reads,
		"For each agent: the version that it runs, whether its tag has moved, and the newest patch, minor and major release in its registry. " +
			"next is the tag that upgrade_agents with pull would take. Nothing is pulled."}, s.listReleases)
}

type fleet struct {
	Drover api.Status `json:"drover"`
	Agents []agentRow `json:"agents"`
}

// agentRow holds few of an agent's fields, so that a large fleet fits in one reply.
type agentRow struct {
	Name      string         `json:"name"`
	Project   string         `json:"project"`
	Group     string         `json:"group,omitempty"`
	Image     string         `json:"image"`
	State     api.State      `json:"state"`
	Desired   api.State      `json:"desired"`
	Busy      bool           `json:"busy"`
	Paused    bool           `json:"paused,omitempty"`
	Pinned    bool           `json:"pinned,omitempty"`
	Restarts  int            `json:"restarts,omitempty"`
	StartedAt *time.Time     `json:"started_at"`
	Drift     *api.Reason    `json:"drift"`
	Attention *api.Attention `json:"attention"`
	Usage     *api.Usage     `json:"usage"`
}

func (s *server) listAgents(ctx context.Context, in skipInput) (fleet, error) {
	status, err := s.Client.Status(ctx)
	if err != nil {
		return fleet{}, err
	}
	all, err := s.Client.Agents(ctx)
	needy, others := []agentRow{}, []agentRow{}
	for _, a := range all.Items {
		row := agentRow{Name: a.Name, Project: a.Project, Group: a.Group, Image: a.Image, State: a.State, Desired: a.Desired, Busy: a.Busy,
			Paused: a.Paused, Pinned: a.Pinned, Restarts: a.Restarts, StartedAt: a.StartedAt, Drift: a.Drift, Attention: a.Attention,
			Usage: a.Usage}
		if a.Attention != nil {
			needy = append(needy, row)
		} else {
			others = append(others, row)
		}
	}
	return fleet{status, skip(append(needy, others...), in)}, err
}

// selfInput names an agent, in a tool that agents use on themselves.
type selfInput struct {
	Agent string `json:"agent,omitempty" jsonschema:"the agent's name, or its service's; an agent leaves it out to mean itself"`
}

// agentInput names an agent.
type agentInput struct {
	Agent string `json:"agent" jsonschema:"the agent's name, or its service's"`
}

type agentDetails struct {
	api.Agent
	Revisions   []api.Revision   `json:"revisions"`
	Checkpoints []api.Checkpoint `json:"checkpoints"`
}

func (s *server) getAgent(ctx context.Context, in selfInput) (agentDetails, error) {
	name, err := s.agentName(in.Agent)
	if err != nil {
		return agentDetails{}, err
	}
	agent, err := s.Client.Agent(ctx, name)
	if err != nil {
		return agentDetails{}, err
	}
	revisions, err := s.Client.Revisions(ctx, agent.Name)
	if err != nil {
		return agentDetails{}, err
	}
	checkpoints, err := s.Client.Checkpoints(ctx, agent.Name)
	return agentDetails{agent, revisions.Items, checkpoints.Items}, err
}

type releasesInput struct {
	Refresh bool `json:"refresh,omitempty" jsonschema:"ask the registries again, even if their last answers are recent"`
	skipInput
}

func (s *server) listReleases(ctx context.Context, in releasesInput) (api.List[api.Releases], error) {
	list, err := s.Client.Releases(ctx, api.ReleaseQuery{Refresh: in.Refresh})
	list.Items = skip(list.Items, in.skipInput)
	return list, err
}
