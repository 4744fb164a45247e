package mcp

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
)

func (s *server) addUsageTool() {
	add(s, tool{"get_usage", "Read an agent's use of models", viewersAndAgents, reads,
		"Gives an agent's model calls and tokens: the last hour and day, its budget, the size of its context, and a line for each hour " +
			"and model, newest first. Only calls through drover's gateway are counted. If current is false, the counts are old or missing. " +
			"An agent can read only its own."}, s.getUsage)
}

type usageInput struct {
	selfInput
	Since string `json:"since,omitempty" jsonschema:"how far back the hours go: a duration such as 72h, or an RFC 3339 time; 24h unless given"`
}

func (s *server) getUsage(ctx context.Context, in usageInput) (api.UsageHistory, error) {
	name, err := s.agentName(in.Agent)
	if err != nil {
		return api.UsageHistory{}, err
	}
	since, err := parseSince(cmp.Or(in.Since, "24h"))
	if err != nil {
		return api.UsageHistory{}, err
	}
	usage, err := s.Client.Usage(ctx, name)
	usage.Hours = hoursSince(usage.Hours, since)
	return usage, err
}

// hoursSince keeps the hours that end after since. It puts the newest first, so that a cut drops the oldest.
func hoursSince(hours []api.HourUsage, since time.Time) []api.HourUsage {
	hours = slices.DeleteFunc(hours, func(h api.HourUsage) bool { return !h.Hour.Add(time.Hour).After(since) })
	slices.Reverse(hours)
	return hours
}
