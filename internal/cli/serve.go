package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/drover/drover/internal/client"
)

type serveOptions struct {
	listen, agentURL, publicURL string
	notify                      []string
	upgradeSchedule             string
	tlsCert, tlsKey             string
	keepOperations, keepAudit   int
	logLevel, logFormat         string
}

func serveCommand(a *app) *cobra.Command {
	var opts serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the supervisor, its API and its admin page",
		Long: `Run the supervisor, its API and its admin page. Agents go on running when it stops.

Every flag is also read from DROVER_<FLAG>: DROVER_LISTEN, DROVER_DATA_DIR, DROVER_NOTIFY and so on.`,
		Args:    takes(0, 0),
		PreRunE: a.flagsFromEnv,
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := opts.check(); err != nil {
			return usageError(err)
		}
		log, err := a.logger(opts.logLevel, opts.logFormat)
		if err != nil {
			return err
		}
		s, err := a.openServer(opts, log)
		if err != nil {
			return err
		}
		return errors.Join(s.serve(cmd.Context()), s.close())
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.listen, "listen", defaultListen, "the `address` of the API and the page")
	flags.StringVar(&opts.publicURL, "public-url", "", "the `URL` at which people reach the page, if that is not the address above")
	flags.StringVar(&opts.agentURL, "agent-url", "", "the `URL` at which agents reach the API, where the engine cannot share a socket")
	flags.StringArrayVar(&opts.notify, "notify", nil, "a webhook or shoutrrr `URL` to notify; may be repeated")
	flags.StringVar(&opts.upgradeSchedule, "upgrade-schedule", "", "when to upgrade agents that have auto_upgrade, as a `cron` line")
	flags.StringVar(&opts.tlsCert, "tls-cert", "", "serve HTTPS with this certificate `file`")
	flags.StringVar(&opts.tlsKey, "tls-key", "", "the certificate's key `file`")
	flags.IntVar(&opts.keepOperations, "keep-operations", 10_000, "how many finished operations to keep")
	flags.IntVar(&opts.keepAudit, "keep-audit", 1_000_000, "how many audit entries to keep")
	flags.StringVar(&opts.logLevel, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&opts.logFormat, "log-format", "auto", "json, console, or auto for console on a terminal")
	return cmd
}

// flagsFromEnv sets each flag that was not given from DROVER_<FLAG>. A list is split at white space.
func (a *app) flagsFromEnv(cmd *cobra.Command, _ []string) (err error) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		name := "DROVER_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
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

func (o serveOptions) check() error {
	switch {
	case (o.tlsCert == "") != (o.tlsKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case o.keepOperations < 1 || o.keepAudit < 1:
		return errors.New("--keep-operations and --keep-audit must be at least 1")
	}
	if u, err := url.Parse(o.publicURL); o.publicURL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf("--public-url: %q is not a URL such as https://drover.example.com", o.publicURL)
	}
	if _, err := client.New(o.agentURL, ""); o.agentURL != "" && err != nil {
		return fmt.Errorf("--agent-url: %w", err)
	}
	_, err := o.tlsConfig()
	return err
}

// tlsConfig is nil without a certificate.
func (o serveOptions) tlsConfig() (*tls.Config, error) {
	if o.tlsCert == "" {
		return nil, nil
	}
	// The files are read for each new connection, so that a renewed certificate needs no restart.
	load := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(o.tlsCert, o.tlsKey)
		return &pair, err
	}
	if _, err := load(nil); err != nil {
		return nil, fmt.Errorf("--tls-cert %s with --tls-key %s: %w", o.tlsCert, o.tlsKey, err)
	}
	return &tls.Config{GetCertificate: load}, nil
}
