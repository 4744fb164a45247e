package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
)

func checkpointDiffCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "diff NAME ID [ID]",
		Short: "List the files that changed since a checkpoint, or between two checkpoints",
		Args:  takes(2, 3),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			to := ""
			if len(args) == 3 {
				to = args[2]
			}
			diff, err := c.DiffCheckpoint(ctx, args[0], args[1], to)
			if err != nil {
				return err
			}
			return a.print(diff, func() { a.printDiff(diff) })
		}),
	}
}

func (a *app) printDiff(diff api.Diff) {
	var rows [][]string
	for _, change := range diff.Changes {
		rows = append(rows, []string{change.Action, sizeChange(change), change.Path})
	}
	a.table(rows)
	if more := diff.Added + diff.Removed + diff.Modified - int64(len(rows)); more > 0 {
		a.printf("… and %d more", more)
	}
	for _, path := range diff.NotCompared {
		a.printf("not compared, since only one side has it: %s", terminal.OneLine(path))
	}
	a.printf("From %s to %s: %d added, %d removed, %d modified.", diff.From, cmp.Or(diff.To, "now"), diff.Added, diff.Removed, diff.Modified)
}

// sizeChange gives a file's sizes, and for anything else its kind.
func sizeChange(c api.FileChange) string {
	switch {
	case c.Kind != "file":
		return c.Kind
	case c.Action == "removed":
		return size(c.OldSize)
	case c.Action == "added" || c.OldSize == c.NewSize:
		return size(c.NewSize)
	}
	return fmt.Sprintf("%s → %s", size(c.OldSize), size(c.NewSize))
}
