package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
)

func historyCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "history NAME",
		Short:             "List an agent's last ten revisions: what changed, who made it, and how it ended",
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeAgents,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			list, err := c.Revisions(ctx, args[0])
			if err != nil {
				return err
			}
			return a.print(list, func() { a.printHistory(args[0], list.Items) })
		}),
	}
}

func (a *app) printHistory(name string, revisions []api.Revision) {
	if len(revisions) == 0 {
		a.printf("%s has no revisions yet.", name)
		return
	}
	rows := [][]string{{"REVISION", "VERSION", "IMAGE", "DIGEST", "CHANGED", "BY", "MADE", "STATUS"}}
	for _, r := range revisions {
		digest := r.Digest[strings.LastIndex(r.Digest, "@")+1:]
		rows = append(rows, dashed(strconv.Itoa(r.Number), r.Version, r.Image, shortID(digest),
			strings.Join(r.Changed, ", "), r.Actor, momentIfAny(r.CreatedAt), words(r.Ended)))
	}
	a.table(rows)
}

// dashed makes a row in which each empty cell is a dash.
func dashed(cells ...string) []string {
	for i, cell := range cells {
		cells[i] = cmp.Or(cell, "-")
	}
	return cells
}
