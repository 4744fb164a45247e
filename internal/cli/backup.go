package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
	"github.com/drover/drover/internal/server"
)

func backupCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy drover's database to a file, while the server runs",
		Long: `Copy drover's database to FILE, or to standard output for -, while the server runs.
The copy holds the agents' specs with their secrets, so keep it private. It does not hold
the agents' data or their checkpoints: "drover checkpoint export" copies those.`,
		Args: takes(1, 1),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			path := args[0]
			if path == "-" {
				if terminal.Is(a.stdout.Raw) {
					return usagef("a backup is not text: redirect it to a file")
				}
				return c.Backup(ctx, a.stdout.Raw)
			}
			if err := a.mayReplace(path); err != nil {
				return err
			}
			if err := writeWhole(path, func(w io.Writer) error { return c.Backup(ctx, w) }); err != nil {
				return err
			}
			a.notef("Wrote %s. It holds the agents' secrets: keep it private.", path)
			return nil
		}),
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
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return usagef("cannot write in %s: %v", filepath.Dir(path), errors.Unwrap(err))
	}
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
