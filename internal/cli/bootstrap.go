package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/client"
)

func bootstrapCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "bootstrap",
		Short: "Collect and print the handover that a rollover left; prints nothing if there is none",
		Args:  takes(0, 0),
		RunE: a.asAgent(func(ctx context.Context, c *client.Client, agent string, _ []string) error {
			bootstrap, err := c.Bootstrap(ctx, agent)
			if err != nil || bootstrap == nil {
				return err
			}
			return a.print(bootstrap, func() { a.printVerbatim(bootstrap.Text) })
		}),
	}
}
