package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/server/pipe"
	"github.com/drover/drover/internal/tasks/cron"
)

// DefaultListen is the address of the API and the page, unless another is chosen.
const DefaultListen = "127.0.0.1:7420"

// Config holds the settings of `drover serve`, and errors name them by their flags.
type Config struct {
	DataDir                       string
	Listen, AgentURL, PublicURL   string
	Notify                        []string
	NotifyOutput                  bool
	ReportSchedule                string
	UpgradeSchedule               string
	BackupSchedule, BackupCommand string
	CheckpointDir                 string // by default, checkpoints in the data directory
	TLSCert, TLSKey               string
	KeepOperations, KeepAudit     int

	Version string
	Log     zerolog.Logger
}

// Check finds the mistakes that need no data directory to be seen.
func (cfg Config) Check() error {
	switch {
	case (cfg.TLSCert == "") != (cfg.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case (cfg.BackupSchedule == "") != (cfg.BackupCommand == ""):
		return errors.New("--backup-schedule and --backup-command go together")
	case cfg.ReportSchedule != "" && strings.TrimSpace(strings.Join(cfg.Notify, "")) == "":
		return errors.New("--report-schedule needs --notify, which says where the report goes")
	case cfg.KeepOperations < 1 || cfg.KeepAudit < 1:
		return errors.New("--keep-operations and --keep-audit must be at least 1")
	}
	if u, err := url.Parse(cfg.PublicURL); cfg.PublicURL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf("--public-url: %q is not a URL such as https://drover.example.com", cfg.PublicURL)
	}
	if _, err := client.New(cfg.AgentURL, ""); cfg.AgentURL != "" && err != nil {
		return fmt.Errorf("--agent-url: %w", err)
	}
	if _, err := cfg.backupCommand(); err != nil {
		return err
	}
	if _, err := cfg.reportTimes(); err != nil {
		return err
	}
	_, err := cfg.tlsConfig()
	return err
}

// reportTimes is nil without a schedule.
func (cfg Config) reportTimes() (cron.Schedule, error) {
	if cfg.ReportSchedule == "" {
		return nil, nil
	}
	return cron.Parse("--report-schedule", cfg.ReportSchedule)
}

func (cfg Config) backupCommand() (pipe.Command, error) {
	command, err := pipe.Parse(cfg.BackupCommand, cfg.Log)
	if err != nil && cfg.BackupCommand != "" {
		return command, fmt.Errorf("--backup-command: %w", err)
	}
	return command, nil
}

// tlsConfig is nil without a certificate.
func (cfg Config) tlsConfig() (*tls.Config, error) {
	if cfg.TLSCert == "" {
		return nil, nil
	}
	// The files are read for each new connection, so that a renewed certificate needs no restart.
	load := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(cfg.TLSCert, cfg.TLSKey)
		return &pair, err
	}
	if _, err := load(nil); err != nil {
		return nil, fmt.Errorf("--tls-cert %s with --tls-key %s: %w", cfg.TLSCert, cfg.TLSKey, err)
	}
	return &tls.Config{GetCertificate: load}, nil
}
