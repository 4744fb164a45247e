package cli

import "github.com/spf13/cobra"

// gatewayCommands are the hidden commands that run in the gateway's container.
func gatewayCommands(*app) []*cobra.Command { return nil }
