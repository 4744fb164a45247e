package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
)

func auditVerifyCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Check the hash chain of the audit log, or of an export",
		Long: `Check the audit log's hash chain, in which each entry holds the hash of the one before.
Without FILE it checks the server's log. With FILE, or - for standard input, it checks
the output of "drover audit export" and needs no server.`,
		Args: takes(0, 1),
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
			if !v.OK && v.BadSeq == 0 {
				return usagef("%s", v.Problem)
			}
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
