package cli

import (
	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/worker/procs"
)

// processesCommand is what the server runs in a worker, to look for a command among an agent's processes.
func processesCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:                procs.Command,
		Short:              "Count or end the processes of a command in an agent",
		Hidden:             true,
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			return procs.Main(cmd.Context(), args, a.stdin, a.stdout)
		},
	}
}
