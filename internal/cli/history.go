package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

func historyCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "history NAME",
		Short:             "List an agent's last ten revisions, with what changed and who changed it",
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
	for i, r := range revisions {
		digest := r.Digest[strings.LastIndex(r.Digest, "@")+1:]
		rows = append(rows, dashed(strconv.Itoa(r.Number), r.Version, r.Image, shortID(digest),
			strings.Join(changedSince(revisions[i+1:], r), ", "), r.Actor, momentIfAny(r.CreatedAt), words(r.Ended)))
	}
	a.table(rows)
}

// changedSince lists what a revision changed. The API names only keys of the spec, and a tag that moved to another
// image changes none. older is newest first; a revision that failed its gate never took over, so it is passed by.
func changedSince(older []api.Revision, r api.Revision) []string {
	i := slices.IndexFunc(older, func(o api.Revision) bool { return o.Ended != api.EndFailedGate })
	if i >= 0 && older[i].Image == r.Image && older[i].ImageID != r.ImageID {
		return append([]string{"image (same tag)"}, r.Changed...)
	}
	return r.Changed
}

// dashed makes a row in which each empty cell is a dash.
func dashed(cells ...string) []string {
	for i, cell := range cells {
		cells[i] = cmp.Or(cell, "-")
	}
	return cells
}
