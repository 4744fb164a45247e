// Package server builds drover's parts, connects them and serves them. It holds no rules of its own.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/server/auth"
	"github.com/drover/drover/internal/server/notify"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor"
	"github.com/drover/drover/web"
)

// Server is all of drover's parts, wired together.
type Server struct {
	dir        string
	url        string
	version    string
	log        zerolog.Logger
	supervisor *supervisor.Supervisor
	notifier   *notify.Notifier
	web        *web.Server
	listeners  []net.Listener
	closers    []func() error // in the order of opening
}

// Open does everything that can fail, and touches no container.
func Open(cfg Config) (*Server, error) {
	dir, err := filepath.Abs(cfg.DataDir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; name a directory that you can write with --data-dir", err)
	}
	s := &Server{dir: dir, version: cfg.Version, log: cfg.Log}
	if err := s.open(cfg); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) open(cfg Config) error {
	docker := engine.New(s.log)
	s.closers = append(s.closers, docker.Close)
	if err := refusePodman(docker); err != nil {
		return err
	}
	// The database's lock is taken first, because it keeps a second server out of the whole directory.
	db, err := store.Open(filepath.Join(s.dir, DatabaseFile), store.Options{Log: s.log})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, db.Close)
	if err := s.listen(cfg); err != nil {
		return err
	}
	auditLog, err := audit.Open(db, audit.Options{Log: s.log, Keep: cfg.KeepAudit})
	if err != nil {
		return err
	}
	s.onClose(auditLog.Close)
	leases, err := locks.Open(db, locks.Options{Log: s.log, Audit: auditLog.Append})
	if err != nil {
		return err
	}
	s.onClose(leases.Close)
	access, err := auth.Open(db, auditLog)
	if err != nil {
		return err
	}
	if err := access.EnsureAdmin(filepath.Join(s.dir, TokenFile)); err != nil {
		return err
	}
	publicURL := strings.TrimRight(cfg.PublicURL, "/")
	if s.notifier, err = notify.New(db, auditLog, s.log, cfg.Notify, cmp.Or(publicURL, s.url)); err != nil {
		return err
	}
	checkpointDir, err := filepath.Abs(cmp.Or(cfg.CheckpointDir, filepath.Join(s.dir, "checkpoints")))
	if err != nil {
		return err
	}
	backupCommand, err := cfg.backupCommand()
	if err != nil {
		return err
	}
	s.supervisor, err = supervisor.New(supervisor.Config{
		Store: db, Locks: leases, Audit: auditLog, Engine: docker, Log: s.log,
		AgentDir: filepath.Join(s.dir, AgentFolder), AgentURL: cfg.AgentURL,
		DataDir: s.dir, CheckpointDir: checkpointDir,
		KeepOperations: cfg.KeepOperations, UpgradeSchedule: cfg.UpgradeSchedule,
		BackupSchedule: cfg.BackupSchedule, BackupTo: backupCommand.Run,
	})
	if err != nil {
		return err
	}
	s.notifier.Reports = notify.Reports{From: s.supervisor.Reports, WithOutput: cfg.NotifyOutput}
	if s.notifier.Reports.Schedule, err = cfg.reportTimes(); err != nil {
		return err
	}
	s.web, err = web.New(web.Config{
		Supervisor: s.supervisor, Locks: leases, Audit: auditLog, Store: db, Auth: access, Notify: s.notifier,
		Log: s.log, Version: s.version, PublicURL: publicURL,
	})
	return err
}

// Dir is the data directory, as an absolute path.
func (s *Server) Dir() string { return s.dir }

// URL is an address at which this host reaches the server.
func (s *Server) URL() string { return s.url }

// Serve returns once ctx has ended and every agent that was down in a swap is up again.
func (s *Server) Serve(ctx context.Context) error {
	s.supervisor.Start()
	defer s.supervisor.Close()

	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() { s.notifier.Run(ctx) })
	if os.Getenv("GOGC") == "" {
		background.Go(func() { paceMemory(ctx) })
	}

	// The listeners queue connections already, so whoever reads this address is answered.
	if err := s.publishURL(); err != nil {
		s.log.Warn().Err(err).Msg("cannot record the address in the data directory")
	}
	s.log.Info().Str("url", s.url).Str("data_dir", s.dir).Str("version", s.version).
		Msg("serving; `drover open` prints a sign-in link")
	defer s.log.Info().Msg("shutting down; the agents go on running")
	return s.web.Serve(ctx, s.listeners...)
}

func (s *Server) onClose(closer func()) {
	s.closers = append(s.closers, func() error {
		closer()
		return nil
	})
}

// Close releases what Open took, the database last.
func (s *Server) Close() (err error) {
	for _, listener := range s.listeners {
		_ = listener.Close() // closed already if it was served
	}
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
