package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/cli/child"
	"github.com/drover/drover/internal/cli/client"
)

// completionLimit is how long the shell waits for names to offer.
const completionLimit = 2 * time.Second

type runFunc = func(*cobra.Command, []string) error

// withClient makes the body of a command that calls the API.
func (a *app) withClient(run func(ctx context.Context, c *client.Client, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.client()
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, args)
	}
}

// asAgent makes the body of a command that acts for the agent in which it runs.
func (a *app) asAgent(run func(ctx context.Context, c *client.Client, agent string, args []string) error) runFunc {
	return a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		agent, err := a.self(ctx, c)
		if err != nil {
			return err
		}
		return run(ctx, c, agent, args)
	})
}

// completeAgents offers agents' names to the shell.
func (a *app) completeAgents(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if c, err := a.client(); err == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionLimit)
		defer cancel()
		agents, _ := c.Agents(ctx)
		for _, agent := range agents.Items {
			names = append(names, agent.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// group returns a command that only holds others. Unlike cobra's own, it fails on an unknown one.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:                        name,
		Short:                      short,
		SuggestionsMinimumDistance: 2,
		Args:                       noSubcommand,
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

func noSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// takes accepts between least and most arguments, none of them empty. If most is negative, there is no limit.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		for i, arg := range args {
			if arg == "" {
				return fmt.Errorf("argument %d is empty; usage: %s", i+1, cmd.UseLine())
			}
		}
		return nil
	}
}

// takesCommand accepts own arguments for drover, followed by a command to run.
func takesCommand(own int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if dash := cmd.ArgsLenAtDash(); len(args) <= own || dash >= 0 && dash != own {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}

// newChild prepares a user's command, whose output is passed on unescaped.
func (a *app) newChild(args []string) (*child.Command, error) {
	return child.New(args, a.stdin, a.stdout.Raw, a.stderr.Raw)
}
