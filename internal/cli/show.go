package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

func showCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "show NAME",
		Short:             "Show one agent in detail, without its secrets",
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeAgents,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			agent, err := c.Agent(ctx, args[0])
			if err != nil {
				return err
			}
			peers := []api.Agent{agent}
			if len(agent.Waiting) > 0 && !agent.Busy {
				if all, err := c.Agents(ctx); err == nil { // an agent's own token may not list them
					peers = all.Items
				}
			}
			f := describe(agent, waitsAmong(ctx, c, peers)[agent.Name])
			if agent.Usage != nil && !a.json {
				urls, err := c.ModelURLs(ctx, agent.Name)
				if err != nil && api.CodeOf(err) != api.Forbidden { // they are not for viewers
					return err
				}
				f.add("Model calls", cmp.Or(usageNote(*agent.Usage), tokens(agent.Usage.Day)+" tokens in the last 24 hours"))
				for _, url := range urls.Items {
					f.add("Model "+url.Provider, url.URL)
				}
			}
			return a.print(agent, func() { a.table(f) })
		}),
	}
}

// facts is a table of labelled values.
type facts [][]string

// add gives each value that is not empty a row, with the label on the first.
func (f *facts) add(label string, values ...string) {
	for _, value := range values {
		if value != "" {
			*f = append(*f, []string{label, value})
			label = ""
		}
	}
}

func describe(agent api.Agent, waits []string) facts {
	var f facts
	f.add("Name", agent.Name)
	f.add("Project", agent.Project)
	f.add("Service", agent.Service)
	if agent.Group != "" {
		f.add("Group", agent.Group+", which is upgraded and rewound as one")
	}
	f.add("State", state(agent))
	f.add("Health", agent.Health)
	f.add("Lacks", agent.Lacks...)
	f.add("Desired", string(agent.Desired))
	for _, need := range agent.Attention.All() {
		f.add("Attention", words(need.Code)+" since "+moment(need.Since), need.Message)
	}
	if agent.Busy {
		f.add("Busy", strings.TrimSpace("yes "+busyWith(agent)))
	}
	f.add("Waiting", waits...)
	if agent.ProbationUntil != nil {
		f.add("Probation", probation(agent))
	}
	f.add("Drift", drift(agent))
	f.add("Image", images(agent), shortID(agent.ImageID))
	f.add("Version", agent.Version)
	f.add("Container", shortID(agent.ContainerID))
	if agent.StartedAt != nil {
		f.add("Started", moment(*agent.StartedAt))
	}
	f.add("Restarts", strconv.Itoa(agent.Restarts))
	if exit := agent.LastExit; exit != nil {
		f.add("Last exit", exitWords(*exit)+" at "+moment(exit.At))
	}
	if spec := agent.Spec; spec != nil {
		f.add("Spec", shortID(spec.Hash))
		f.add("Ports", spec.Ports...)
		f.add("Mounts", spec.Mounts...)
		f.add("Networks", spec.Networks...)
		f.add("Limits", spec.Limits...)
		f.add("Environment", strings.Join(spec.Environment, " "))
	}
	f.add("Depends on", agent.DependsOn...)
	f.add("Settings", agent.Settings...)
	return f
}
