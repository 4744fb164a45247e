package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/cli/client"
)

func bootstrapCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "bootstrap",
		Short: "Print the notes that this agent wrote before its last rollover",
		Long: `Print the handover: the notes that this agent wrote for itself before its last rollover.
Call it when the agent begins a fresh context. It prints nothing if no handover is waiting.`,
		Args: takes(0, 0),
		RunE: a.asAgent(func(ctx context.Context, c *client.Client, agent string, _ []string) error {
			bootstrap, err := c.Bootstrap(ctx, agent)
			if err != nil || bootstrap == nil {
				return err
			}
			return a.print(bootstrap, func() { a.printVerbatim(bootstrap.Text) })
		}),
	}
}
