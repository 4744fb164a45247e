package cli

import (
	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/server"
)

func tokenResetCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "reset",
		Short: "Replace a lost admin token; stop the server first",
		Args:  takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			token, err := server.ResetAdmin(a.dataDir())
			if err != nil {
				return err
			}
			return a.print(api.Token{Name: "admin", Role: api.Admin, Token: token}, func() {
				a.printf("%s", token)
				a.notef("It is also in %s. The old one no longer works.", a.dataPath(server.TokenFile))
			})
		},
	}
}
