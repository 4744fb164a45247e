package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

func haltCommand(a *app) *cobra.Command {
	return haltOrResume(a, "halt", "Emergency stop: stop the agents now, busy or not, until \"drover resume\"", (*client.Client).Halt)
}

func resumeCommand(a *app) *cobra.Command {
	return haltOrResume(a, "resume", "End an emergency stop, and start the agents again", (*client.Client).Resume)
}

func haltOrResume(a *app, name, short string, begin func(*client.Client, context.Context) (api.Operation, error)) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: takes(0, 0)}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		op, err := begin(c, ctx)
		if err != nil {
			return err
		}
		return a.follow(ctx, op)
	})
	a.operationFlags(cmd)
	return cmd
}
