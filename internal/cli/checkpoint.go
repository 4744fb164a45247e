package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
)

func checkpointCommand(a *app) *cobra.Command {
	commands := []*cobra.Command{
		checkpointCreateCommand(a), checkpointListCommand(a), checkpointDiffCommand(a),
		checkpointRestoreCommand(a), checkpointVerifyCommand(a), checkpointExportCommand(a), checkpointRemoveCommand(a),
	}
	for _, cmd := range commands {
		cmd.ValidArgsFunction = a.completeCheckpoints
	}
	cmd := group("checkpoint", "Save, compare and restore agents' data", append(commands, checkpointImportCommand(a))...)
	cmd.Long = `Save, compare and restore agents' data. A checkpoint is a copy of an agent's volumes and bind mounts.
drover takes one by itself before it gives an agent a new image. That of a group holds the data of all its members.`
	return cmd
}

func checkpointCreateCommand(a *app) *cobra.Command {
	var req api.CheckpointRequest
	cmd := &cobra.Command{
		Use:   "create [NAME]",
		Short: "Save an agent's data now, without a restart",
		Long:  "Save an agent's data now. The agent is paused for a moment, and is not restarted.\n" + ownNameHelp,
		Args:  takes(0, 1),
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		name, err := a.nameOrSelf(ctx, c, args)
		if err != nil {
			return err
		}
		op, err := c.CreateCheckpoint(ctx, name, req)
		if err != nil {
			return err
		}
		return a.follow(ctx, op)
	})
	cmd.Flags().StringVar(&req.Note, "note", "", "a `text` that is listed with the checkpoint")
	a.operationFlags(cmd)
	return cmd
}

func checkpointListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "ls [NAME]",
		Short: "List an agent's checkpoints, newest first",
		Long: "List an agent's checkpoints, newest first. One that has been removed goes by its full name.\n" +
			"ADDED is what a checkpoint does not share with an older one.\n" + ownNameHelp,
		Args: takes(0, 1),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			name, err := a.nameOrSelf(ctx, c, args)
			if err != nil {
				return err
			}
			list, err := c.Checkpoints(ctx, name)
			if err != nil {
				return err
			}
			return a.print(list, func() { a.printCheckpoints(name, list.Items) })
		}),
	}
}

func (a *app) printCheckpoints(name string, list []api.Checkpoint) {
	if len(list) == 0 {
		a.printf("%s has no checkpoints. `drover checkpoint create %[1]s` takes one now.", name)
		return
	}
	rows := [][]string{{"ID", "TAKEN", "REASON", "IMAGE", "FILES", "SIZE", "ADDED", "NOTE"}}
	for _, c := range list {
		reason, image := c.Reason, cmp.Or(c.Image, "-")
		if c.Partial {
			reason += ", partial"
		}
		if c.Group != nil {
			reason += ", group"
		}
		if c.Damaged {
			reason = "damaged"
		} else if c.Kept {
			reason += ", kept"
		}
		if c.ImageID != "" {
			image += " (" + shortID(c.ImageID) + ")"
		}
		rows = append(rows, []string{c.ID, moment(c.CreatedAt), reason, image, strconv.FormatInt(c.Files, 10), size(c.Bytes), size(c.AddedBytes), c.Note})
		for _, part := range c.Parts {
			if part.Missing {
				rows = append(rows, []string{"  " + part.Agent, "", "", "", "-", "-", "", "this part is gone, so the checkpoint cannot be restored"})
			} else {
				rows = append(rows, []string{"  " + part.Agent, "", "", "", strconv.FormatInt(part.Files, 10), size(part.Bytes), "", strings.Join(part.Paths, " ")})
			}
		}
	}
	a.table(rows)
	a.printf("")
	a.printf("Together they take %s.", size(api.BytesOnDisk(list)))
}

func size(bytes int64) string { return units.BytesSize(float64(bytes)) }

func checkpointExportCommand(a *app) *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:     "export NAME ID",
		Short:   "Write a checkpoint as a tar archive, to standard output or a file",
		Example: "  drover checkpoint export scout ID -o scout.tar\n  drover checkpoint export scout ID | tar -tv",
		Args:    takes(2, 2),
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		export := func(w io.Writer) error { return c.ExportCheckpoint(ctx, args[0], args[1], w) }
		if path == "" || path == "-" {
			if terminal.Is(a.stdout.Raw) {
				return usagef("an export is a tar archive, not text: redirect it, or name a file with --output")
			}
			return export(a.stdout.Raw)
		}
		if err := a.mayReplace(path); err != nil {
			return err
		}
		if err := writeWhole(path, export); err != nil {
			return err
		}
		a.notef("Wrote %s. It holds whatever secrets the agent's data does: keep it private.", path)
		return nil
	})
	cmd.Flags().StringVarP(&path, "output", "o", "", "write to this `file`, which appears only once it is complete")
	return cmd
}

func checkpointRemoveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "rm NAME ID...",
		Short: "Delete checkpoints",
		Args:  takes(2, -1),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			var failures []error
			for _, id := range args[1:] {
				if err := c.DeleteCheckpoint(ctx, args[0], id); err != nil {
					failures = append(failures, err)
				} else if !a.json {
					a.printf("%s: removed", id)
				}
			}
			if len(failures) > 0 && len(failures) < len(args)-1 {
				return &exitError{exitFailed, errors.Join(failures...)}
			}
			return errors.Join(failures...)
		}),
	}
}

// completeCheckpoints offers an agent's name to the shell, and after it that agent's checkpoints.
func (a *app) completeCheckpoints(cmd *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return a.completeAgents(cmd, args, begun)
	}
	var ids []string
	if c, err := a.client(); err == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionLimit)
		defer cancel()
		list, _ := c.Checkpoints(ctx, args[0])
		for _, checkpoint := range list.Items {
			ids = append(ids, checkpoint.ID)
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
