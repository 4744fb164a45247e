package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
)

func notifyCommand(a *app) *cobra.Command {
	return group("notify", "Test notifications", &cobra.Command{
		Use:   "test",
		Short: "Send a test notification to every --notify URL of the server",
		Args:  takes(0, 0),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			receivers, err := c.NotifyTest(ctx)
			if err != nil {
				return err
			}
			err = a.print(receivers, func() {
				for _, receiver := range receivers.Items {
					a.printf("%s: %s", receiver.Name, terminal.OneLine(health(receiver.Health)))
				}
			})
			switch {
			case len(receivers.Items) == 0:
				return errors.New("the server has no receiver: give `drover serve` a --notify URL")
			case slices.ContainsFunc(receivers.Items, func(r api.Receiver) bool { return !r.OK }):
				return errors.New("not every receiver took the notification")
			}
			return err
		}),
	})
}
