package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/archive"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
	"github.com/drover/drover/internal/server"
	"github.com/drover/drover/internal/server/pipe"
)

func backupCommand(a *app) *cobra.Command {
	var withData bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy drover's database to a file, or with --data everything that a new host needs",
		Long: `Copy drover's database to FILE, or to standard output for -, while the server runs.
With --data the copy is a tar archive that also holds the agents' volumes and bound files, and the
images that no registry has. It stops no agent. Either copy holds secrets, so keep it private.`,
		Args: takes(1, 1),
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		var contents archive.Contents
		write := func(w io.Writer) (err error) {
			if !withData {
				return c.Backup(ctx, w)
			}
			contents, err = c.BackupWithData(ctx, w)
			return err
		}
		if err := a.writeBackup(args[0], write); err != nil || !withData {
			return err
		}
		for _, left := range contents.LeftOut {
			a.notef("%s.", left)
		}
		if err := c.BackupStored(ctx, contents.TakenAt); err != nil {
			a.warn("the backup is whole, but `drover status` will not know of it: " + err.Error())
		}
		return nil
	})
	cmd.Flags().BoolVar(&withData, "data", false, "also copy the agents' data, and the images that no registry has")
	return cmd
}

func (a *app) writeBackup(path string, write func(io.Writer) error) error {
	if path == "-" {
		if terminal.Is(a.stdout.Raw) {
			return usagef("a backup is not text: redirect it to a file")
		}
		return write(a.stdout.Raw)
	}
	if err := a.mayReplace(path); err != nil {
		return err
	}
	if err := writeWhole(path, write); err != nil {
		return err
	}
	a.notef("Wrote %s. It holds the agents' secrets: keep it private.", path)
	return nil
}

// backupGuardCommand is what the server runs beside a backup command.
func backupGuardCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    pipe.GuardCommand,
		Short:  "Kill a backup command if the server dies",
		Hidden: true,
		RunE:   func(*cobra.Command, []string) error { return pipe.Guard(a.stdin) },
	}
}

// mayReplace refuses to let a download replace the live database, or anything that is not a regular file.
func (a *app) mayReplace(path string) error {
	if old, err := os.Stat(path); err == nil {
		if live, err := os.Stat(a.dataPath(server.DatabaseFile)); err == nil && os.SameFile(old, live) {
			return usagef("%s is the database itself: name another file", path)
		}
		if !old.Mode().IsRegular() {
			return usagef("%s is not a file: name one, or - for standard output", path)
		}
	}
	return nil
}

// writeWhole replaces path with a file of mode 0600, once all of the new content is on the disk.
func writeWhole(path string, write func(io.Writer) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial") // a kill leaves it behind
	if err != nil {
		return usagef("cannot write in %s: %v", filepath.Dir(path), errors.Unwrap(err))
	}
	if err = errors.Join(writeAndSync(file, write), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

// writeAndSync also syncs while write is at work, so that little is left for the end.
func writeAndSync(file *os.File, write func(io.Writer) error) (err error) {
	written := make(chan error, 1)
	go func() { written <- write(file) }()
	for {
		select {
		case failed := <-written:
			return errors.Join(failed, err, file.Sync())
		case <-time.After(100 * time.Millisecond):
			err = cmp.Or(err, file.Sync())
		}
	}
}
