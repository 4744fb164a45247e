package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
)

func checkpointVerifyCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "verify NAME [ID...]",
		Short: "Read checkpoints, and check that they are whole",
		Long:  "Read every file of an agent's checkpoints, or of those named, and compare it with its size and checksum.\nIt exits 1 if any is damaged.",
		Args:  takes(1, -1),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			name, ids := args[0], args[1:]
			if len(ids) == 0 {
				all, err := c.Checkpoints(ctx, name)
				if err != nil {
					return err
				}
				for _, checkpoint := range all.Items {
					ids = append(ids, checkpoint.ID)
				}
			}
			verdicts := api.List[api.CheckpointVerdict]{Items: []api.CheckpointVerdict{}}
			var damaged []string
			for _, id := range ids {
				verdict, err := c.VerifyCheckpoint(ctx, name, id)
				if api.CodeOf(err) == api.NotFound && len(args) == 1 { // retention has dropped it meanwhile
					continue
				}
				if err != nil {
					return err
				}
				if verdicts.Items = append(verdicts.Items, verdict); verdict.Damaged > 0 {
					damaged = append(damaged, id)
				}
			}
			if err := a.print(verdicts, func() { a.printVerdicts(name, verdicts.Items) }); err != nil || damaged == nil {
				return err
			}
			return &exitError{exitFailed, fmt.Errorf("damaged: %s; `drover checkpoint create %s` takes a whole one", strings.Join(damaged, ", "), name)}
		}),
	}
}

func (a *app) printVerdicts(name string, verdicts []api.CheckpointVerdict) {
	if len(verdicts) == 0 {
		a.printf("%s has no checkpoints.", name)
	}
	for _, v := range verdicts {
		switch {
		case v.Damaged > 0:
			a.printf("%s: damaged", v.Checkpoint)
		case v.WithoutChecksum > 0:
			a.printf("%s: all %d files are there and can be read, but %d have no checksum to compare with", v.Checkpoint, v.Files, v.WithoutChecksum)
		default:
			a.printf("%s: whole, %d files, %s", v.Checkpoint, v.Files, size(v.Bytes))
		}
		for _, problem := range v.Problems {
			a.printf("    %s", terminal.OneLine(problem))
		}
		if more := v.Damaged - int64(len(v.Problems)); more > 0 {
			a.printf("    … and %d more", more)
		}
	}
}
