package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/cli/client"
)

func alertCommand(a *app) *cobra.Command {
	var withdraw bool
	cmd := &cobra.Command{
		Use:   "alert TEXT | --clear [NAME]",
		Short: "Ask a person for help",
		Long: `Ask a person for help, from inside an agent.
TEXT is shown at the top of the admin page and sent as a notification. It stays until
the agent or an operator clears it.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if withdraw {
				return takes(0, 1)(cmd, args)
			}
			return takes(1, -1)(cmd, args)
		},
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		var named []string
		if withdraw {
			named = args
		}
		agent, err := a.nameOrSelf(ctx, c, named)
		switch {
		case err != nil:
			return err
		case withdraw:
			return c.ClearAlert(ctx, agent)
		}
		return c.Alert(ctx, agent, strings.Join(args, " "))
	})
	cmd.Flags().BoolVar(&withdraw, "clear", false, "clear this agent's alert; an operator gives the agent's NAME")
	return cmd
}
