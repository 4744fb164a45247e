package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/mcp"
)

func mcpCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "mcp",
		Short: "Let a model use drover, as an MCP server",
		Long: `Serve the Model Context Protocol on standard input and output. An MCP client starts this command:

  claude mcp add drover -- drover mcp

The model gets the tools that the token in DROVER_TOKEN may use. Without one it is a viewer, and can only read.
To let it read logs and change agents, give it an operator's token:

  claude mcp add drover -e DROVER_TOKEN="$(drover token create assistant --role operator)" -- drover mcp

Inside an agent, /run/drover/drover mcp offers messages, locks, alerts, checkpoints and rollovers.`,
		Args: takes(0, 0),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			tokenless := a.getenv("DROVER_TOKEN") == ""
			if tokenless { // so c has the admin's, from the data directory
				c = c.As(api.Viewer)
			}
			caller, err := c.Session(ctx)
			if agent := a.getenv("DROVER_AGENT"); agent != "" && !tokenless && client.Temporary(err) {
				// After a reboot an agent may be up before drover, and its client starts this command only once.
				caller, err = api.Caller{Name: "agent:" + agent, Role: api.Self, Agent: agent}, nil
			}
			if err != nil {
				return err
			}
			if tokenless && caller.Role != api.Viewer {
				return errors.New("the server is older than this command, and would take it for the admin: restart the server, or set DROVER_TOKEN")
			}
			if tokenless {
				a.notef("%s", mcp.MoreRights)
			}
			cfg := mcp.Config{Client: c, Caller: caller, Version: buildInfo().Version, Logins: a.logins}
			return mcp.Serve(ctx, cfg, a.stdin, a.stdout.Raw)
		}),
	}
}
