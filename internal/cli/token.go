package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

func tokenCommand(a *app) *cobra.Command {
	return group("token", "Create, list and revoke API tokens", tokenCreateCommand(a), tokenListCommand(a), tokenRevokeCommand(a), tokenResetCommand(a))
}

func tokenCreateCommand(a *app) *cobra.Command {
	var role string
	cmd := &cobra.Command{Use: "create NAME --role R", Short: "Create a token and print it; it is shown only once", Args: takes(1, 1)}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		if role == "" {
			return usagef("give the token a --role: viewer, operator or admin")
		}
		token, err := c.CreateToken(ctx, api.TokenRequest{Name: args[0], Role: api.Role(role)})
		if err != nil {
			return err
		}
		return a.print(token, func() {
			a.printf("%s", token.Token)
			a.notef("Keep it now: it is not shown again. Clients read it from DROVER_TOKEN.")
		})
	})
	cmd.Flags().StringVar(&role, "role", "", "viewer (reads state), operator (also reads logs and runs agents) or admin (everything)")
	return cmd
}

func tokenListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "ls",
		Short: "List the tokens' names and roles",
		Args:  takes(0, 0),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			tokens, err := c.Tokens(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"NAME", "ROLE", "CREATED"}}
			for _, token := range tokens.Items {
				rows = append(rows, []string{token.Name, string(token.Role), moment(token.CreatedAt)})
			}
			return a.print(tokens, func() { a.table(rows) })
		}),
	}
}

func tokenRevokeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "rm NAME",
		Short: "Revoke a token; this also ends its open streams and browser sign-ins",
		Args:  takes(1, 1),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			err := c.RevokeToken(ctx, args[0])
			if err == nil && !a.json {
				a.printf("%s: revoked", args[0])
			}
			return err
		}),
	}
}
