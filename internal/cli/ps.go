package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
	"github.com/drover/drover/internal/terminal"
)

func psCommand(a *app) *cobra.Command {
	var project string
	cmd := &cobra.Command{Use: "ps", Aliases: []string{"ls"}, Short: "List the agents: who runs, who is busy, who needs you", Args: takes(0, 0)}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		agents, err := agentsOf(ctx, c, project)
		if err != nil {
			return err
		}
		status, err := c.Status(ctx)
		if err != nil {
			return err
		}
		for _, trouble := range troubles(status) {
			a.warn(trouble)
		}
		return a.print(agents, func() { a.printAgents(agents.Items) })
	})
	cmd.Flags().StringVarP(&project, "project", "p", "", "only this project's agents")
	return cmd
}

// agentsOf lists one project's agents, or all of them if project is empty.
func agentsOf(ctx context.Context, c *client.Client, project string) (api.List[api.Agent], error) {
	agents, err := c.Agents(ctx)
	if err != nil || project == "" {
		return agents, err
	}
	agents.Items = slices.DeleteFunc(agents.Items, func(agent api.Agent) bool { return agent.Project != project })
	if len(agents.Items) == 0 {
		return agents, api.Errorf(api.NotFound, "no agent is in the project %q; see `drover ps`", project)
	}
	return agents, nil
}

func (a *app) printAgents(agents []api.Agent) {
	if len(agents) == 0 {
		a.printf("No agents yet. Run `drover apply` beside a Compose file.")
		return
	}
	rows := [][]string{{"NAME", "STATE", "BUSY", "DRIFT", "ATTENTION", "IMAGE"}}
	var notes []string
	for _, agent := range agents {
		busy, attention := "-", "-"
		if agent.Busy {
			busy = "busy"
			if agent.BusySince != nil {
				busy += " " + span(time.Since(*agent.BusySince))
			}
		}
		if agent.Attention != nil {
			attention = words(agent.Attention.Code)
			notes = append(notes, agent.Name+" needs attention: "+agent.Attention.Message)
		}
		if len(agent.Lacks) > 0 {
			notes = append(notes, agent.Name+" runs without its "+strings.Join(agent.Lacks, ", "))
		}
		if len(agent.Waiting) > 0 && agent.Busy {
			notes = append(notes, agent.Name+" is busy "+busyWith(agent))
		}
		for _, waiter := range agent.Waiting {
			notes = append(notes, agent.Name+": "+waits(waiter))
		}
		rows = append(rows, []string{agent.Name, state(agent), busy, cmp.Or(drift(agent), "-"), attention, images(agent)})
	}
	a.table(rows)
	if len(notes) > 0 {
		a.printf("")
	}
	for _, note := range notes {
		a.printf("%s", terminal.OneLine(note))
	}
}

// images puts what the container was made from first, where the spec names something else.
func images(agent api.Agent) string {
	if agent.ContainerImage == "" {
		return agent.Image
	}
	return agent.ContainerImage + " (spec: " + agent.Image + ")"
}

func state(agent api.Agent) string {
	text := words(agent.State)
	switch exit := agent.LastExit; {
	case agent.State == api.StateRunning && agent.StartedAt != nil:
		text += " " + span(time.Since(*agent.StartedAt))
	case (agent.State == api.StateFailed || agent.State == api.StateCrashLoop) && exit != nil:
		text += " (" + exitWords(*exit) + ")"
	}
	if agent.Paused {
		text += ", paused"
	}
	if agent.Pinned {
		text += ", pinned"
	}
	return text
}

func exitWords(exit api.Exit) string {
	if exit.OOM {
		return "out of memory"
	}
	return fmt.Sprintf("exit code %d", exit.Code)
}

func drift(agent api.Agent) string {
	switch {
	case agent.Drift == nil:
		return ""
	case agent.Rejected:
		return words(*agent.Drift) + " (rejected)"
	}
	return words(*agent.Drift)
}

func busyWith(agent api.Agent) string {
	var parts []string
	if agent.BusySince != nil {
		parts = append(parts, "since "+moment(*agent.BusySince))
	}
	if len(agent.BusyWith) > 0 {
		parts = append(parts, "with "+strings.Join(agent.BusyWith, ", "))
	}
	return strings.Join(parts, " ")
}

func waits(w api.Waiter) string {
	return fmt.Sprintf("%s %s waits for it until %s", words(w.Kind), w.Operation, moment(w.Until))
}
