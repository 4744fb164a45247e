package cli

import (
	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/worker/ports"
)

// portsCommand is what the server runs in a worker, to look at an agent's ports.
func portsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    ports.Command,
		Short:  "Tell which ports an agent listens on, and how they answer",
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return ports.Serve(cmd.Context(), ports.Own{}, a.stdin, a.stdout)
		},
	}
}
