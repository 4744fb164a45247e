package cli

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/drover/drover/internal/server"
	"github.com/drover/drover/internal/spec"
)

func serveCommand(a *app) *cobra.Command {
	var (
		cfg                 server.Config
		logLevel, logFormat string
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server, with its API and admin page",
		Long: `Run the server, which supervises the agents and serves the API and the admin page.
The agents keep running when the server stops.

Every flag is also read from DROVER_<FLAG>: DROVER_LISTEN, DROVER_DATA_DIR, DROVER_NOTIFY and so on.`,
		Args:    takes(0, 0),
		PreRunE: a.flagsFromEnv,
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := cfg.Check(); err != nil {
			return usageError(err)
		}
		log, err := server.NewLogger(a.stderr.Raw, logLevel, logFormat)
		if err != nil {
			return err
		}
		cfg.DataDir, cfg.Version, cfg.Log = a.dataDir(), buildInfo().Version, log
		s, err := server.Open(cfg)
		if err != nil {
			return err
		}
		return errors.Join(s.Serve(cmd.Context()), s.Close())
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Listen, "listen", server.DefaultListen, "the `address` of the API and the page")
	flags.StringVar(&cfg.PublicURL, "public-url", "", "the `URL` at which people reach the page, if it differs from --listen")
	flags.StringVar(&cfg.AgentURL, "agent-url", "", "the `URL` at which agents reach the API, if Docker cannot mount drover's socket into them")
	flags.StringArrayVar(&cfg.Notify, "notify", nil, "send notifications to this `URL`: a webhook, or a shoutrrr service such as ntfy://; may be repeated")
	flags.BoolVar(&cfg.NotifyOutput, "notify-output", false, "let notifications hold the line of an agent's output that explains a failure, which may hold a secret")
	flags.StringVar(&cfg.ReportSchedule, "report-schedule", "", "send what happened since the last report to each --notify, at the times of this `cron` line; on quiet days too")
	flags.StringVar(&cfg.UpgradeSchedule, "upgrade-schedule", "", "upgrade the agents that have auto_upgrade at the times of this `cron` line")
	flags.StringVar(&cfg.BackupSchedule, "backup-schedule", "", "take a backup with data at the times of this `cron` line")
	flags.StringVar(&cfg.BackupCommand, "backup-command", "", "pipe each scheduled backup to this `command`, such as 'restic backup --stdin'")
	flags.StringVar(&cfg.CheckpointDir, "checkpoint-dir", "", "keep checkpoints in this `directory` (default: checkpoints/ in the data directory)")
	flags.StringVar(&cfg.TLSCert, "tls-cert", "", "serve HTTPS with this certificate `file`")
	flags.StringVar(&cfg.TLSKey, "tls-key", "", "the certificate's key `file`")
	flags.IntVar(&cfg.KeepOperations, "keep-operations", 10_000, "how many finished operations to keep")
	flags.IntVar(&cfg.KeepAudit, "keep-audit", 1_000_000, "how many audit entries to keep")
	flags.StringVar(&logLevel, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&logFormat, "log-format", "auto", "json, console, or auto for console on a terminal")
	return cmd
}

// flagsFromEnv sets each flag that was not given from DROVER_<FLAG>. A list is split at white space.
func (a *app) flagsFromEnv(cmd *cobra.Command, _ []string) (err error) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		name := "DROVER_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		for _, pair := range os.Environ() {
			if other, _, _ := strings.Cut(pair, "="); other != name && spec.Resembles(other, strings.ToLower(name), 2) {
				a.warn(other + " is set, and has no effect; did you mean " + name + "?")
			}
		}
		value := strings.TrimSpace(a.getenv(name))
		if flag.Changed || value == "" {
			return
		}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			err = errors.Join(err, list.Replace(strings.Fields(value)))
		} else if bad := cmd.Flags().Set(flag.Name, value); bad != nil {
			err = errors.Join(err, usagef("%s: %w", name, bad))
		}
	})
	return err
}
