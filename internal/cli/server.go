package cli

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
	"github.com/drover/drover/internal/auth"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/notify"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor"
	"github.com/drover/drover/web"
)

// server is all of drover's parts, wired together.
type server struct {
	dir        string
	url        string
	log        zerolog.Logger
	supervisor *supervisor.Supervisor
	notifier   *notify.Notifier
	web        *web.Server
	listeners  []net.Listener
	closers    []func() error // in the order of opening
}

// openServer does all that can fail, and touches no container.
func (a *app) openServer(opts serveOptions, log zerolog.Logger) (*server, error) {
	dir, err := filepath.Abs(a.dataDir())
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; name a directory that you can write with --data-dir", err)
	}
	s := &server{dir: dir, log: log}
	if err := s.open(opts); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *server) open(opts serveOptions) error {
	// The database's lock goes first: it is what makes the rest of the directory this process's.
	db, err := store.Open(filepath.Join(s.dir, databaseFile), store.Options{Log: s.log})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, db.Close)
	if err := s.listen(opts); err != nil {
		return err
	}
	record, err := audit.Open(db, audit.Options{Log: s.log, Keep: opts.keepAudit})
	if err != nil {
		return err
	}
	s.onClose(record.Close)
	leases, err := locks.Open(db, locks.Options{Log: s.log, Audit: record.Append})
	if err != nil {
		return err
	}
	s.onClose(leases.Close)
	access, err := auth.Open(db, record)
	if err != nil {
		return err
	}
	if err := access.EnsureAdmin(filepath.Join(s.dir, tokenFile)); err != nil {
		return err
	}
	publicURL := strings.TrimRight(opts.publicURL, "/")
	if s.notifier, err = notify.New(db, record, s.log, opts.notify, cmp.Or(publicURL, s.url)); err != nil {
		return err
	}
	docker := engine.New(s.log)
	s.closers = append(s.closers, docker.Close)
	s.supervisor, err = supervisor.New(supervisor.Config{
		Store: db, Locks: leases, Audit: record, Engine: docker, Log: s.log,
		AgentDir: filepath.Join(s.dir, agentFolder), AgentURL: opts.agentURL,
		KeepOperations: opts.keepOperations, UpgradeSchedule: opts.upgradeSchedule,
	})
	if err != nil {
		return err
	}
	s.web, err = web.New(web.Config{
		Supervisor: s.supervisor, Locks: leases, Audit: record, Store: db, Auth: access, Notify: s.notifier,
		Log: s.log, Version: buildInfo().Version, PublicURL: publicURL,
	})
	return err
}

// serve returns once ctx has ended and no agent is down by drover's hand.
func (s *server) serve(ctx context.Context) error {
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
	s.log.Info().Str("url", s.url).Str("data_dir", s.dir).Str("version", buildInfo().Version).
		Msg("serving; `drover open` prints a sign-in link")
	defer s.log.Info().Msg("shutting down; the agents go on running")
	return s.web.Serve(ctx, s.listeners...)
}

func (s *server) onClose(closer func()) {
	s.closers = append(s.closers, func() error {
		closer()
		return nil
	})
}

func (s *server) close() (err error) {
	for _, listener := range s.listeners {
		_ = listener.Close() // closed already if it was served
	}
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
