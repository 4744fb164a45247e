package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/server"
)

func restoreCommand(a *app) *cobra.Command {
	var dryRun, exact bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace drover's database with a backup; stop the server first",
		Long: `Check a file from "drover backup", and replace drover's database with it. Stop the server first.
This does not touch the agents' data; for that, see "drover checkpoint restore".

What was revoked, removed, stopped or halted since the backup stays so. To learn what that is, drover
reads the database that it replaces.`,
		Args: takes(1, 1),
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if _, err := os.Stat(args[0]); err != nil {
			return usageError(err)
		}
		restore, err := server.PlanRestore(args[0], a.dataDir(), exact)
		if err != nil {
			return fmt.Errorf("nothing was restored: %w", err)
		}
		for _, warning := range restore.Warnings {
			a.warn(warning)
		}
		for _, stays := range restore.Stays {
			a.printf("%s", stays)
		}
		if len(restore.Stays) > 0 {
			a.notef("To have these as they were in the backup, restore it with --exact.")
		}
		for _, agent := range restore.Starts {
			a.printf("%s: will be started, unless it runs already", agent)
		}
		if dryRun {
			a.printf("Dry run: nothing was changed.")
			return nil
		}
		kept, err := restore.Run()
		if err != nil {
			return err
		}
		a.printf("Restored %s.", a.dataPath(server.DatabaseFile))
		if kept != "" {
			a.printf("The database that was there is now %s.", kept)
		}
		a.notef("Tokens that were made since the backup no longer work. If your admin token is one, run `drover token reset` before `drover serve`.")
		return nil
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check the backup, say what would stay revoked, removed or stopped, and change nothing")
	cmd.Flags().BoolVar(&exact, "exact", false, "also bring back the tokens and agents that were revoked, removed or stopped since the backup")
	return cmd
}
