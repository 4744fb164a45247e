package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/server"
	"github.com/drover/drover/store"
)

func restoreCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Check a backup and put it in place of the database, with the server stopped",
		Args:  takes(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			if _, err := os.Stat(args[0]); err != nil {
				return usageError(err)
			}
			kept, err := store.Restore(args[0], a.dataPath(server.DatabaseFile))
			if err != nil {
				return err
			}
			a.printf("Restored %s.", a.dataPath(server.DatabaseFile))
			if kept != "" {
				a.printf("The database that was there is now %s.", kept)
			}
			a.notef("The tokens are the backup's. If you do not have its admin token, run `drover token reset` before `drover serve`.")
			return nil
		},
	}
}
