package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
)

func checkpointRestoreCommand(a *app) *cobra.Command {
	var req api.RestoreRequest
	cmd := &cobra.Command{
		Use:   "restore NAME ID",
		Short: "Put an agent's data back as it was at a checkpoint",
		Long: `Put an agent's data back as it was at a checkpoint, once the agent is idle.

The agent gets a new container with the same image and spec, so files that it wrote outside
its volumes are lost. The command first prints what will change and what will be lost.
Today's data is saved as a checkpoint, and is put back if the new container fails.`,
		Example: "  drover checkpoint restore scout ID --dry-run\n  drover checkpoint restore scout ID --path /data/config.json",
		Args:    takes(2, 2),
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		if !req.DryRun {
			if err := a.announceRestore(ctx, c, args[0], args[1], req); err != nil {
				return err
			}
		}
		op, err := c.RestoreCheckpoint(ctx, args[0], args[1], req)
		if err != nil {
			return err
		}
		return a.follow(ctx, op)
	})
	cmd.Flags().StringArrayVar(&req.Paths, "path", nil, "restore only the file or folder at this `path` in the container; may be repeated")
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "show what would be restored and what would be lost, and change nothing")
	cmd.Flags().BoolVar(&req.Force, "force", false, forceHelp)
	a.operationFlags(cmd)
	return cmd
}

// announceRestore prints a dry run of the restore on standard error.
func (a *app) announceRestore(ctx context.Context, c *client.Client, name, id string, req api.RestoreRequest) error {
	req.DryRun = true
	op, err := c.RestoreCheckpoint(ctx, name, id, req)
	for view := a.newProgress(); err == nil && !op.State.Final(); {
		view.show(op)
		op, err = a.await(ctx, op.ID, progressEvery)
	}
	if err != nil {
		return fmt.Errorf("nothing was restored: %w", err)
	}
	if op.State == api.OpSucceeded {
		printRestorePlan(a.notef, op, "will")
	}
	return failure(op, false)
}

func printRestorePlan(printf func(string, ...any), op api.Operation, will string) {
	notes := op.Result.Notes
	if op.Result.Group != "" {
		printGroupData(printf, rowsOf(op), will)
	} else if r := op.Result.Restored; r != nil {
		printf("%s: its data %s (%s)", op.Agent, r.Words(op.Agent, will), r.FileCounts.Words())
		notes = append(r.Notes, notes...)
	}
	for _, note := range notes {
		printf("    %s", terminal.OneLine(note))
	}
	for _, mate := range op.Result.Mates {
		for _, note := range mate.Notes {
			printf("    %s: %s", mate.Agent, terminal.OneLine(note))
		}
	}
}

// dataLines say what a change saved of an agent's data, what it rewound it to, and where the data from before the restore is.
func dataLines(row api.Row) (lines []string) {
	r := row.Restored
	if id := row.Checkpoint; id != "" && row.Outcome != api.Saved && (r == nil || id != r.Checkpoint && id != r.Displaced) {
		lines = append(lines, "Its data was saved first, as the checkpoint "+id+".")
	}
	if r == nil {
		return lines
	}
	line := "Its data " + r.Words(row.Agent, "would")
	if !r.Failed {
		line += " (" + r.FileCounts.Words() + ")"
	}
	if lines = append(lines, line+"."); r.Kept() != "" {
		lines = append(lines, r.Kept())
	}
	return append(lines, r.Notes...)
}
