package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/server"
	"github.com/drover/drover/store"
)

func restoreCommand(a *app) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace drover's database with a backup; stop the server first",
		Long: `Check a file from "drover backup", and replace drover's database with it. Stop the server first.
This does not touch the agents' data; for that, see "drover checkpoint restore".

The next "drover serve" starts every agent that the backup says should run, including those that
were stopped, halted or removed since. --dry-run lists the stopped and removed ones.`,
		Args: takes(1, 1),
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if _, err := os.Stat(args[0]); err != nil {
			return usageError(err)
		}
		starts, err := server.StartedByRestore(args[0], a.dataDir())
		if err != nil && dryRun {
			return err
		}
		// A database that cannot be compared must not keep its backup from replacing it.
		a.warn("after a restore, `drover serve` will start the agents that were stopped, halted or removed since the backup")
		for _, start := range starts {
			a.printf("%s: will be started (%s)", start.Agent, start.Now)
		}
		if dryRun {
			a.printf("Dry run: nothing was changed.")
			return nil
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
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check the backup, name the agents that it would start, and change nothing")
	return cmd
}
