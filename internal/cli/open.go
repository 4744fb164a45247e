package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

func openCommand(a *app) *cobra.Command {
	var role string
	cmd := &cobra.Command{Use: "open", Short: "Print a one-time sign-in link for the admin page", Args: takes(0, 0)}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		link, err := a.signInLink(ctx, c, api.Role(role))
		if err != nil {
			return err
		}
		return a.print(link, func() {
			a.printf("%s", link.URL)
			a.notef("It works once, until %s.", moment(link.ExpiresAt))
		})
	})
	cmd.Flags().StringVar(&role, "role", "", "sign in as viewer, operator or admin (default: your own role)")
	return cmd
}

// signInLink returns a link that a browser can open. One that came through the socket gets the server's HTTP address.
func (a *app) signInLink(ctx context.Context, c *client.Client, role api.Role) (api.Link, error) {
	link, err := c.Link(ctx, role)
	if path, throughSocket := strings.CutPrefix(link.URL, client.SocketBase); throughSocket {
		link.URL = a.serverURL() + path
	}
	return link, err
}
