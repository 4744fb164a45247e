package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/auth"
	"github.com/drover/drover/store"
)

// The commands here work on files, with no server.

func restoreCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Check a backup and put it in place of the database, with the server stopped",
		Args:  takes(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			if _, err := os.Stat(args[0]); err != nil {
				return usageError(err)
			}
			kept, err := store.Restore(args[0], a.dataPath(databaseFile))
			if err != nil {
				return err
			}
			a.printf("Restored %s.", a.dataPath(databaseFile))
			if kept != "" {
				a.printf("The database that was there is now %s.", kept)
			}
			a.notef("The tokens are the backup's. If you do not have its admin token, run `drover token reset` before `drover serve`.")
			return nil
		},
	}
}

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

func auditVerifyCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Check the hash chain of the server's log or, with no server, of an export (- for standard input)",
		Args:  takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			v, err := a.verify(cmd.Context(), args)
			if err != nil {
				return err
			}
			err = a.print(v, func() {
				if v.OK && v.Checked == 0 {
					a.printf("ok: 0 entries checked")
				} else if v.OK {
					a.printf("ok: %s checked, seq %d to %d\nhead %s", count(v.Checked, "entry", "entries"), v.FirstSeq, v.LastSeq, v.Head)
				}
			})
			if !v.OK {
				return fmt.Errorf("the chain is broken at seq %d, after %s: %s", v.BadSeq, count(v.Checked, "good entry", "good entries"), v.Problem)
			}
			return err
		},
	}
}

func (a *app) verify(ctx context.Context, args []string) (api.Verification, error) {
	if len(args) == 0 {
		c, err := a.client()
		if err != nil {
			return api.Verification{}, err
		}
		return c.VerifyAudit(ctx)
	}
	if args[0] == "-" {
		return audit.VerifyExport(a.stdin)
	}
	file, err := os.Open(args[0])
	if err != nil {
		return api.Verification{}, usageError(err)
	}
	defer file.Close() //nolint:errcheck // read-only
	return audit.VerifyExport(file)
}
