package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

func cancelCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel ID",
		Short: "Cancel an operation",
		Long: `Cancel an operation. "drover ops" lists their IDs.

An apply, an upgrade or a restart of several agents first finishes or rolls back the agents
that it has begun. Cancelling a message ends the processes that the message started, also
after its prompt_timeout has passed; the agent itself keeps running.`,
		Args: takes(1, 1),
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		op, err := c.Cancel(ctx, args[0])
		view, alreadyEnded := a.newProgress(), op.State.Final() // true only for a message whose command outlived its timeout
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
