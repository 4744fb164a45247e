package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
	"github.com/drover/drover/internal/mcp"
)

func mcpCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "mcp",
		Short: "Let a model use drover, as an MCP server",
		Long: `Serve the Model Context Protocol on standard input and output. An MCP client starts this command:

  claude mcp add drover -- drover mcp

The model gets the tools that the token may use. For read-only tools, set DROVER_TOKEN to a viewer's token.
Inside an agent, /run/drover/drover mcp offers messages, locks, alerts, checkpoints and rollovers.`,
		Args: takes(0, 0),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			caller, err := c.Session(ctx)
			if agent := a.getenv("DROVER_AGENT"); agent != "" && client.Temporary(err) {
				// After a reboot an agent may be up before drover, and its client starts this command only once.
				caller, err = api.Caller{Name: "agent:" + agent, Role: api.Self, Agent: agent}, nil
			}
			if err != nil {
				return err
			}
			cfg := mcp.Config{Client: c, Caller: caller, Version: buildInfo().Version, Logins: a.logins}
			return mcp.Serve(ctx, cfg, a.stdin, a.stdout.Raw)
		}),
	}
}
