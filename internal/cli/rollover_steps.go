package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/cli/client"
)

func rolloverOpenCommand(a *app) *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:               "open [NAME]",
		Short:             "Request a rollover, and print its ID",
		Long:              "Request a rollover, and print its ID. Nothing is reset until it is confirmed.\n" + ownNameHelp,
		Args:              takes(0, 1),
		ValidArgsFunction: a.completeAgents,
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		agent, err := a.nameOrSelf(ctx, c, args)
		if err != nil {
			return err
		}
		op, err := c.OpenRollover(ctx, agent, reason)
		if err != nil {
			return err
		}
		return a.print(op, func() {
			a.printf("%s", op.ID)
			a.notef("Next: %s.", nextStep(op))
		})
	})
	cmd.Flags().StringVar(&reason, "reason", "", reasonHelp)
	return cmd
}

func rolloverApproveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "approve ID",
		Short: "Approve a rollover that needs an operator's approval",
		Args:  takes(1, 1),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			op, err := c.Approve(ctx, args[0])
			if err != nil {
				return err
			}
			return a.print(op, func() { a.printf("%s: approved", title(op)) })
		}),
	}
}

func rolloverConfirmCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "confirm ID",
		Short: "Confirm that the handover is written, so that the agent is reset",
		Args:  takes(1, 1),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			caller, err := c.Session(ctx)
			if err != nil {
				return err
			}
			// The rollover waits for the agent to be idle, so the agent must not wait for the rollover.
			a.detach = a.detach || caller.Agent != ""
			op, err := c.Confirm(ctx, args[0])
			if err != nil {
				return err
			}
			return a.follow(ctx, op)
		}),
	}
	a.operationFlags(cmd)
	return cmd
}
