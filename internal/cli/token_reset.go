package cli

import (
	"errors"
	"os"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/auth"
	"github.com/drover/drover/store"
)

func tokenResetCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "reset",
		Short: "Replace a lost admin token, with the server stopped",
		Args:  takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			token, err := a.resetAdmin()
			if err != nil {
				return err
			}
			return a.print(api.Token{Name: "admin", Role: api.Admin, Token: token}, func() {
				a.printf("%s", token)
				a.notef("It is also in %s. The old one no longer works.", a.dataPath(tokenFile))
			})
		},
	}
}

func (a *app) resetAdmin() (token string, err error) {
	if _, err := os.Stat(a.dataPath(databaseFile)); err != nil {
		return "", usagef("%w; name the server's directory with --data-dir", err)
	}
	db, err := store.Open(a.dataPath(databaseFile), store.Options{Log: zerolog.Nop()})
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	record, err := audit.Open(db, audit.Options{Log: zerolog.Nop(), Keep: keepAll})
	if err != nil {
		return "", err
	}
	defer record.Close()
	access, err := auth.Open(db, record)
	if err != nil {
		return "", err
	}
	return access.ResetAdmin(a.dataPath(tokenFile))
}

// keepAll leaves retention to the server, which alone knows its --keep-audit.
const keepAll = 1<<31 - 1
