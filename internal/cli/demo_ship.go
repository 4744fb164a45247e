package cli

import (
	"context"
	"log"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/demo"
	"github.com/drover/drover/internal/engine"
)

func demoShipCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ship good|broken|stuck|migrating",
		Short: "Build a new version of the demo's image, and upgrade its agents",
		Long: `Build a new version of the running demo's image, and upgrade its agents to it.
  good       works
  broken     exits as it starts, so the old container comes back
  stuck      stays up but never opens its port, so the old container comes back
  migrating  changes its data and then exits, so the old data comes back too`,
		ValidArgs: []string{string(demo.Good), string(demo.Broken), string(demo.Stuck), string(demo.Migrating)},
		Args:      cobra.MatchAll(takes(1, 1), cobra.OnlyValidArgs),
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		agents, err := c.Agents(ctx)
		if err != nil {
			return err
		}
		project, found := demo.Of(agents.Items)
		if !found {
			return usagef("this server has no demo agents: run `drover demo`, and use the command that it prints")
		}
		docker := engine.New(zerolog.Nop())
		defer docker.Close() //nolint:errcheck // it never fails
		if err := project.Build(ctx, docker, demo.Release(args[0])); err != nil {
			return err
		}
		a.notef("Built a %s image under the same tag. Now, as `drover upgrade` does:", args[0])
		op, err := c.FleetRestart(ctx, api.FleetRequest{OnlyDrifted: true, Project: string(project)})
		if err != nil {
			return err
		}
		return a.follow(ctx, op)
	})
	a.operationFlags(cmd)
	return cmd
}

// demoAgentCommand is what runs inside the demo's containers.
func demoAgentCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:       "agent [reply|reset|bootstrap]",
		Hidden:    true,
		ValidArgs: []string{"reply", "reset", "bootstrap"},
		Args:      cobra.MatchAll(takes(0, 1), cobra.OnlyValidArgs),
		RunE: a.asAgent(func(ctx context.Context, c *client.Client, agent string, args []string) error {
			if len(args) == 0 {
				return demo.Work(ctx, c, agent, log.New(a.stdout, "", 0))
			} else if args[0] == "reset" {
				return demo.Reset()
			}
			text, err := a.readInput(ctx, api.MaxBody)
			if err != nil {
				return err
			} else if args[0] == "bootstrap" {
				return demo.Bootstrap(text)
			}
			return demo.Reply(text, a.stdout)
		}),
	}
}

// demoModelCommand is what runs in the container of the demo's stand-in model.
func demoModelCommand() *cobra.Command {
	return &cobra.Command{
		Use: "model", Hidden: true, Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return demo.ServeModel(cmd.Context()) },
	}
}
