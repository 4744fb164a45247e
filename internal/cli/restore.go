package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/archive"
	"github.com/drover/drover/internal/server"
	"github.com/drover/drover/internal/worker/tree"
)

// restoreOptions are the flags of `drover restore`.
type restoreOptions struct {
	dryRun, exact bool
	moves         []string
}

func restoreCommand(a *app) *cobra.Command {
	var o restoreOptions
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace drover's database with a backup; stop the server first",
		Long: `Check a file from "drover backup", or standard input for -, and replace drover's database with it.
Stop the server first. If the backup has data, the next "drover serve" fills the volumes and host paths
that are missing or empty, and then starts the agents. It overwrites no data that is there; for that,
see "drover checkpoint restore".
What was revoked, removed, stopped or halted since the backup stays so. To learn what that is, drover
reads the database that it replaces.`,
		Args: takes(1, 1),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		in := a.stdin
		if args[0] != "-" {
			file, err := os.Open(args[0])
			if err != nil {
				return usageError(err)
			}
			defer file.Close() //nolint:errcheck // read-only
			in = file
		}
		backup := bufio.NewReaderSize(untilCancelled{cmd.Context(), in}, 1<<20)
		switch {
		case archive.Begins(backup):
			return a.restoreData(backup, o)
		case isCompressed(backup):
			return usagef("nothing was restored: the backup is compressed; unpack it, as in `zcat FILE | drover restore -`")
		case args[0] == "-":
			return usagef("nothing was restored: standard input is not from `drover backup --data`; a backup of the database alone must be given as a file")
		case o.moves != nil:
			return usagef("--map needs a backup that was taken with --data")
		}
		restore, err := server.PlanRestore(args[0], a.dataDir(), o.exact, o.dryRun)
		if err != nil {
			return fmt.Errorf("nothing was restored: %w", err)
		}
		if err := a.finishRestore(restore, restore.Run, o); err != nil || o.dryRun {
			return err
		}
		a.notef("Tokens that were made since the backup no longer work. If your admin token is one, run `drover token reset` before `drover serve`.")
		return nil
	}
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "check all of the backup, say what would be filled and started, and change nothing")
	cmd.Flags().BoolVar(&o.exact, "exact", false, "also bring back the tokens and agents that were revoked, removed or stopped since the backup")
	cmd.Flags().StringArrayVar(&o.moves, "map", nil, "move the host paths at and under OLD to NEW, written `OLD=NEW`; may be repeated")
	return cmd
}

// isCompressed knows the first bytes of gzip, zstd, xz and bzip2.
func isCompressed(r *bufio.Reader) bool {
	start, _ := r.Peek(3) // any error has cut it short
	return slices.Contains([]string{"\x1f\x8b\x08", "\x28\xb5\x2f", "\xfd7z", "BZh"}, string(start))
}

// untilCancelled lets Ctrl-C end a long read.
type untilCancelled struct {
	ctx context.Context
	io.Reader
}

func (r untilCancelled) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	return r.Reader.Read(p)
}

func (a *app) restoreData(backup io.Reader, o restoreOptions) (err error) {
	restore, err := server.PlanDataRestore(backup, a.dataDir(), o.moves, o.exact, o.dryRun)
	if err != nil {
		return fmt.Errorf("nothing was restored: %w", err)
	}
	defer func() { err = errors.Join(err, restore.Close()) }()
	a.printf("The backup is whole, and was taken at %s. It fills each of these that is missing or empty:", moment(restore.TakenAt))
	for _, m := range restore.Mounts { // by name, so the host's paths come first
		about := units.BytesSize(float64(m.Bytes))
		if m.LinkTo != "" {
			about = "a link to " + m.LinkTo
		} else if device := m.Definition.DriverOpts["device"]; device != "" {
			about += " on " + device
		}
		a.printf("  %s (%s, for %s)", oneLine(m.String()), oneLine(about), oneLine(strings.Join(m.Agents, ", ")))
	}
	for _, m := range restore.Mounts {
		if m.OnHost() && m.Written && tree.HoldsData(m.Name) {
			a.warn(oneLine(m.Name) + " holds data, which its agents will run on. To get the backup's, move that away before `drover serve`.")
		}
	}
	for _, left := range restore.LeftOut {
		a.printf("%s.", oneLine(left.String()))
	}
	if err := a.finishRestore(restore.Restore, restore.Run, o); err != nil || o.dryRun {
		return err
	}
	a.notef("Next, `drover serve` fills the mounts and starts the agents. `drover status` shows how that stands.")
	return nil
}

// oneLine quotes a text from a backup that could otherwise pass for several lines of a list.
func oneLine(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

func (a *app) finishRestore(restore *server.Restore, run func() (kept string, err error), o restoreOptions) error {
	for _, warning := range restore.Warnings {
		a.warn(warning)
	}
	for _, stays := range restore.Stays {
		a.printf("%s", stays)
	}
	if len(restore.Stays) > 0 {
		a.notef("To have these as they were in the backup, restore it with --exact.")
	}
	for _, agent := range restore.Starts {
		a.printf("%s: will be started, unless it runs already", agent)
	}
	if o.dryRun {
		a.printf("Dry run: nothing was changed.")
		return nil
	}
	kept, err := run()
	if err != nil {
		return err
	}
	a.printf("Restored %s.", a.dataPath(server.DatabaseFile))
	if kept != "" {
		a.printf("The database that was there is now %s.", kept)
	}
	return nil
}
