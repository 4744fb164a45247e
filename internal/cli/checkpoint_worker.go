package cli

import (
	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/worker/tree"
)

// checkpointWorkerCommand is what the server runs in a worker, to save and restore an agent's data.
func checkpointWorkerCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    tree.Command,
		Short:  "Save and restore an agent's data for the server",
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return tree.Serve(cmd.Context(), a.stdin, a.stdout.Raw) // its replies are binary
		},
	}
}
