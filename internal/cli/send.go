package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

func sendCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send NAME TEXT",
		Short: "Send an agent a message, and print its reply",
		Long: `Send an agent a message, and print its reply. A TEXT of - is read from standard input.

Once the agent is idle, drover runs its "prompt" command (a setting in x-drover) with the message
on standard input. That command's output is the reply, which is printed as it is written.
"drover cancel" stops the command.`,
		Args:              takes(2, -1),
		ValidArgsFunction: a.completeAgents,
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		text := strings.Join(args[1:], " ")
		if text == "-" {
			raw, err := a.readInput(ctx, api.MaxMessage+1)
			if err != nil {
				return err
			}
			text = string(raw)
		}
		if len(text) > api.MaxMessage {
			return api.Errorf(api.TooLarge, "the message is past the limit of %d KiB", api.MaxMessage>>10)
		}
		if err := validText("the message", text); err != nil {
			return err
		}
		op, err := c.Send(ctx, args[0], text, !a.detach)
		if err != nil {
			return err
		}
		return a.follow(ctx, op)
	})
	a.operationFlags(cmd)
	return cmd
}
