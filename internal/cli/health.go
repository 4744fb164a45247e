package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

func healthCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "health",
		Short: "Check that the server answers; needs no token",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := client.New(a.address(), "")
			if err != nil {
				return err
			}
			defer c.Close()
			ctx, cancel := context.WithTimeout(cmd.Context(), 10*time.Second)
			defer cancel()
			if err := c.Health(ctx); err != nil {
				return err
			}
			return a.print(api.Health{OK: true}, func() { a.printf("ok") })
		},
	}
}
