package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
)

func cancelCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel ID",
		Short: "Cancel an operation; a fleet run first finishes the agents that it has begun",
		Long: `Cancel an operation; a fleet run first finishes the agents that it has begun.

A message that runs has its processes ended, and nothing else of the agent. So has one that runs on past its prompt_timeout.`,
		Args: takes(1, 1),
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		op, err := c.Cancel(ctx, args[0])
		view, alreadyEnded := a.newProgress(), op.State.Final() // which is refused, unless its command ran on
		for err == nil && !a.detach && !op.State.Final() {
			view.say(op.Agent, op.Progress)
			op, err = a.await(ctx, op.ID, progressEvery)
		}
		if err != nil {
			return err
		}
		overdue := alreadyEnded && op.Error != nil && op.Error.Code == api.Expired
		err = a.print(op, func() {
			if a.detach {
				a.printf("%s", op.ID)
			} else if op.State == api.OpCancelled {
				a.printf("%s", failure(op, false))
			} else if overdue {
				a.printf("%s had timed out; its command has now been ended", title(op))
			}
		})
		if op.State.Final() && op.State != api.OpCancelled && !overdue {
			return api.Errorf(api.NotCancellable, "the %s %s before it could be cancelled; see `drover ops %s`", title(op), op.State, op.ID)
		}
		return err
	})
	a.operationFlags(cmd)
	return cmd
}
