package cli

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/cli/client"
)

func checkpointImportCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "import NAME FILE",
		Short: "Add a checkpoint from an archive that export wrote",
		Long: `Add a checkpoint from an archive that export wrote, here or on another host. FILE may be - for standard input.
The archive is checked first. The agent's data does not change until you restore the checkpoint.`,
		Example: "  drover checkpoint import scout scout.tar\n  gunzip < scout.tar.gz | drover checkpoint import scout -",
		Args:    takes(2, 2),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			archive := a.stdin
			if args[1] != "-" {
				file, err := os.Open(args[1])
				if err != nil {
					return err
				}
				defer file.Close() //nolint:errcheck // read-only
				if info, err := file.Stat(); err != nil || info.IsDir() {
					return errors.Join(err, usagef("%s is not an archive: name a file that `drover checkpoint export` wrote", args[1]))
				}
				archive = file
			}
			added, err := c.ImportCheckpoint(ctx, args[0], archive)
			if err != nil {
				return err
			}
			return a.print(added, func() {
				a.printf("Imported %s: %d files, %s. `drover checkpoint restore %s %[1]s` puts its data in place.", added.ID, added.Files, size(added.Bytes), args[0])
			})
		}),
	}
}
