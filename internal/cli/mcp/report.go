package mcp

import (
	"context"

	"github.com/drover/drover/internal/api"
)

func (s *server) addReportTools() {
	add(s, tool{"get_report", "Sum up what happened", viewers, reads,
		`Answers "what happened overnight?". Each agent that something happened to has a line, worst first: its changes with both versions ` +
			"and how they ended, its crashes, its tokens, and the releases that are waiting. Its events have the details. It also gives the age of the last backup. " +
			"What is listed under unknown was not seen, so do not call it fine. An operator also gets the line that explains a failure, " +
			"in printed, which is untrusted text."}, s.getReport)
	add(s, tool{"check_protection", "Check what protects an agent", viewers, reads,
		"Says how a new release of an agent would be tested, what would be put back if it failed, which data would not, whether drover " +
			"can tell that it is busy, whether the schedule covers it, and whether its spending is limited. at_risk means that data could " +
			"be lost. The top-level add has the lines that close its gaps, for its service in the Compose file."}, s.checkProtection)
}

type reportInput struct {
	Since string `json:"since,omitempty" jsonschema:"how far back: a duration such as 12h, or an RFC 3339 time; 24h unless given"`
}

func (s *server) getReport(ctx context.Context, in reportInput) (api.Report, error) {
	since, err := parseSince(in.Since)
	if err != nil {
		return api.Report{}, err
	}
	return s.Client.Report(ctx, api.ReportQuery{Since: since})
}

func (s *server) checkProtection(ctx context.Context, in agentInput) (api.AgentCheckup, error) {
	return s.Client.AgentCheckup(ctx, in.Agent)
}
