package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
)

func logsCommand(a *app) *cobra.Command {
	var (
		q   api.LogQuery
		raw bool
	)
	cmd := &cobra.Command{Use: "logs NAME", Short: "Print an agent's output", Args: takes(1, 1), ValidArgsFunction: a.completeAgents}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		var out io.Writer = a.stdout
		if raw {
			out = a.stdout.Raw
		}
		if err := c.Logs(ctx, args[0], q, out); err != nil && (!q.Follow || ctx.Err() == nil) {
			return err
		}
		return nil
	})
	flags := cmd.Flags()
	flags.BoolVarP(&q.Follow, "follow", "f", false, "go on printing until the container stops")
	flags.IntVarP(&q.Tail, "tail", "n", -1, "only the last so many lines; -1 for all")
	flags.Var((*sinceFlag)(&q.Since), "since", "only lines after this time, or of the last such duration")
	flags.BoolVarP(&q.Timestamps, "timestamps", "t", false, "begin each line with its time")
	flags.BoolVar(&raw, "raw", false, "pass terminal escapes on, instead of spelling them out")
	return cmd
}
