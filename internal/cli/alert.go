package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/client"
)

func alertCommand(a *app) *cobra.Command {
	var withdraw bool
	cmd := &cobra.Command{
		Use:   "alert TEXT | --clear [NAME]",
		Short: "Ask for a person: the text leads the page, and is notified",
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
	cmd.Flags().BoolVar(&withdraw, "clear", false, "withdraw this agent's alert or, as an operator, dismiss NAME's")
	return cmd
}
