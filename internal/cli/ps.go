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
	"github.com/drover/drover/internal/cli/client"
)

func psCommand(a *app) *cobra.Command {
	var project string
	cmd := &cobra.Command{Use: "ps", Aliases: []string{"ls"}, Short: "List the agents and their state", Args: takes(0, 0)}
	cmd.Long = `List the agents and their state.

BUSY says how long an agent has been working on a task. DRIFT says that its image or spec has
changed since its container was made, so an upgrade would replace it. ATTENTION says why it
needs a person. The agents of a project that have the same GROUP are upgraded and rewound as one.`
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
		return a.print(agents, func() { a.printAgents(ctx, agents.Items) })
	})
	cmd.Flags().StringVarP(&project, "project", "p", "", onlyProjectHelp)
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

const noAgents = "No agents yet. Run `drover apply` beside a Compose file."

func (a *app) printAgents(ctx context.Context, agents []api.Agent) {
	if len(agents) == 0 {
		a.printf(noAgents)
		return
	}
	rows := [][]string{{"NAME", "STATE", "BUSY", "DRIFT", "ATTENTION", "IMAGE"}}
	var notes []string
	waits := waitsAmong(ctx, a.api, agents)
	for _, agent := range agents {
		busy, codes := "-", []string{}
		if agent.Busy {
			busy = "busy"
			if agent.BusySince != nil {
				busy += " " + span(time.Since(*agent.BusySince))
			}
		}
		for _, need := range agent.Attention.All() {
			if codes = append(codes, words(need.Code)); need.Code == api.AttentionRolledBack && strings.HasPrefix(need.Message, agent.Name+" ") {
				indent := ""
				for _, sentence := range api.Sentences(need.Message) {
					notes, indent = append(notes, indent+sentence), "    "
				}
			} else {
				notes = append(notes, agent.Name+" needs attention: "+need.Message)
			}
		}
		if len(agent.Lacks) > 0 {
			notes = append(notes, agent.Name+" runs without its "+strings.Join(agent.Lacks, ", "))
		}
		if len(agent.Waiting) > 0 && agent.Busy {
			notes = append(notes, agent.Name+" is busy "+busyWith(agent))
		}
		for _, wait := range waits[agent.Name] {
			notes = append(notes, agent.Name+": "+wait)
		}
		if agent.ProbationUntil != nil {
			notes = append(notes, agent.Name+" is on probation "+probation(agent))
		}
		if agent.FileImage != "" {
			notes = append(notes, followedNote(agent.Name, agent.Image, agent.FileImage))
		}
		rows = append(rows, []string{agent.Name, state(agent), busy, cmp.Or(drift(agent), "-"), cmp.Or(strings.Join(codes, ", "), "-"), images(agent)})
	}
	if slices.ContainsFunc(agents, hasModels) {
		const beforeImage = 5
		rows[0] = slices.Insert(rows[0], beforeImage, "TOKENS 24H")
		for i, agent := range agents {
			rows[i+1] = slices.Insert(rows[i+1], beforeImage, dayTokens(agent.Usage))
		}
	}
	if slices.ContainsFunc(agents, func(agent api.Agent) bool { return agent.Group != "" }) {
		rows[0] = slices.Insert(rows[0], 1, "GROUP")
		for i, agent := range agents {
			rows[i+1] = slices.Insert(rows[i+1], 1, cmp.Or(agent.Group, "-"))
		}
	}
	a.table(rows)
	a.printNotes(notes)
}

func probation(agent api.Agent) string {
	return "until " + moment(*agent.ProbationUntil) + ": crashes or failed health checks roll it back"
}

// images puts what the container was made from first, where the spec names something else.
func images(agent api.Agent) string {
	text := agent.Image
	if agent.ContainerImage != "" {
		text = agent.ContainerImage + " (spec: " + agent.Image + ")"
	}
	if agent.FileImage != "" && agent.FileImage != agent.ContainerImage {
		text += " (file: " + agent.FileImage + ")"
	}
	return text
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
	var things, causes []string
	for _, what := range agent.BusyWith {
		if strings.HasPrefix(what, "its ") { // a clause, such as "its busy command says so"
			causes = append(causes, what)
		} else {
			things = append(things, what)
		}
	}
	if things != nil {
		parts = append(parts, "with "+strings.Join(things, ", "))
	}
	if causes != nil {
		parts = append(parts, "because "+strings.Join(causes, " and "))
	}
	return strings.Join(parts, " ")
}

// waitsAmong says, for each agent by name, which operations wait and for whom.
func waitsAmong(ctx context.Context, c *client.Client, agents []api.Agent) map[string][]string {
	waits, kinds := map[string][]string{}, map[string]string{}
	for _, agent := range agents {
		for _, w := range agent.Waiting {
			if kinds[w.Operation] == "" {
				kinds[w.Operation] = waiterKind(ctx, c, w)
			}
			waits[agent.Name] = append(waits[agent.Name],
				fmt.Sprintf("%s %s waits for %s until %s", kinds[w.Operation], w.Operation, awaited(agent, w, agents), moment(w.Until)))
		}
	}
	return waits
}

// waiterKind tells an upgrade from a fleet restart, which only the operation itself can.
func waiterKind(ctx context.Context, c *client.Client, w api.Waiter) string {
	switch w.Kind {
	case api.KindProbation:
		return "rollback"
	case api.KindFleetRestart:
		if op, err := c.Operation(ctx, w.Operation); err == nil && op.Result.Run != nil && op.Result.Upgrade {
			return "upgrade"
		}
	}
	return words(w.Kind)
}

// awaited says whom an operation waits for: the agent itself or, if that is idle, its busy dependents.
func awaited(agent api.Agent, w api.Waiter, agents []api.Agent) string {
	var busy []string
	for _, other := range agents {
		needsIt := slices.Contains(other.DependsOn, agent.Name) || agent.Gateway && hasModels(other) && other.Project == agent.Project
		if other.Busy && (needsIt || slices.ContainsFunc(other.Waiting, func(o api.Waiter) bool { return o.Operation == w.Operation && o.Until.Equal(w.Until) })) {
			busy = append(busy, other.Name)
		}
	}
	if agent.Busy || busy == nil {
		return "it"
	}
	return "the work of its dependents (" + strings.Join(busy, ", ") + ")"
}
