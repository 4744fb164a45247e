package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
)

func doctorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor [NAME]",
		Short: "Say what protects each agent in an upgrade, what does not, and which lines to add",
		Long: `Say for each agent how a release would be tested, what would be put back if it failed, which data
would not, whether drover can tell that the agent is busy, and whether the schedule covers it. It
also names spending that nothing limits, and what checkpoints and images take on disk.

Each agent ends with the lines that close its gaps, as one block to paste under the service in its
Compose file. Replace any words in CAPITALS. No agent is changed.

It exits with 1 if data could be lost (RISK), or if drover could not find that out.`,
		Args:              takes(0, 1),
		ValidArgsFunction: a.completeAgents,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			if len(args) == 1 {
				agent, err := c.AgentCheckup(ctx, args[0])
				if err == nil {
					err = a.print(agent, func() { a.printAgentCheckup(agent) })
				}
				if err == nil && agent.AtRisk {
					err = dataAtRisk(agent)
				}
				return err
			}
			checkup, err := c.Checkup(ctx)
			if err == nil {
				err = a.print(checkup, func() { a.printCheckup(checkup) })
			}
			if err == nil && len(checkup.AtRisk) > 0 {
				err = dataAtRisk(checkup.Agents...)
			}
			return err
		}),
	}
}

func dataAtRisk(agents ...api.AgentCheckup) error {
	var sure, unsure, said []string
	for _, agent := range agents {
		if slices.ContainsFunc(agent.Findings, func(f api.Finding) bool { return f.Level == api.LevelRisk }) {
			sure = append(sure, agent.Agent)
		} else if agent.AtRisk {
			unsure = append(unsure, agent.Agent)
		}
	}
	if sure != nil {
		said = append(said, "an upgrade could lose data of "+strings.Join(sure, ", "))
	}
	if unsure != nil {
		said = append(said, "it is not known what an upgrade would put back of "+strings.Join(unsure, ", "))
	}
	return errors.New(strings.Join(said, "; "))
}

func (a *app) printCheckup(c api.Checkup) {
	if len(c.Agents) == 0 {
		a.printf(noAgents + "\n")
	}
	for _, agent := range c.Agents {
		a.printAgentCheckup(agent)
		a.printf("")
	}
	a.printf("This host")
	a.printFindings(c.Host)
	if len(c.AtRisk) == 0 && len(c.Agents) > 0 {
		a.printf("\ndrover found no data that an upgrade could lose.")
	}
}

func (a *app) printAgentCheckup(agent api.AgentCheckup) {
	title := agent.Agent
	if len(agent.ComposeFiles) > 0 {
		title += ": the service " + agent.Service + " in " + strings.Join(agent.ComposeFiles, ", ")
	}
	a.printHanging("", title)
	a.printFindings(agent.Findings)
	if len(agent.Add) > 0 {
		a.printf("  Add this under the service, and merge any key that it has already:")
	}
	for _, line := range agent.Add {
		a.printf("    %s", terminal.OneLine(line))
	}
}

func (a *app) printFindings(findings []api.Finding) {
	marks := map[api.Level]string{api.LevelNote: "-", api.LevelRisk: "RISK", api.LevelUnknown: "?"}
	for _, f := range findings {
		prefix := fmt.Sprintf("  %-4s  %-12s  ", cmp.Or(marks[f.Level], string(f.Level)), words(f.Topic))
		a.printHanging(prefix, f.Text)
	}
}
