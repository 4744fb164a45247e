// Package supervisor keeps agents running and changes them safely.
//
// Its types validate a request, submit it as an operation, and show each caller what it may see. The work is done
// by the packages under internal, one for each job; docs/architecture.md has their map.
package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/backup"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/command"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/doctor"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/halt"
	"github.com/drover/drover/supervisor/internal/heal"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/layer"
	"github.com/drover/drover/supervisor/internal/message"
	"github.com/drover/drover/supervisor/internal/models"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/probation"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/releases"
	"github.com/drover/drover/supervisor/internal/report"
	"github.com/drover/drover/supervisor/internal/rollover"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/stats"
	"github.com/drover/drover/supervisor/internal/swap"
	"github.com/drover/drover/supervisor/internal/vitals"
)

const (
	firstLook     = 10 * time.Second // how long Start waits for an engine that does not answer
	shutdownGrace = 3 * time.Second  // how long Close waits for a gate
)

// Engine is what the supervisor asks of Docker.
type Engine interface {
	roster.Engine
	swap.Engine
	backup.Engine
	change.Engine
	checkpoints.Engine
	command.Engine
	doctor.Engine
	fleet.Engine
	layer.Engine
	message.Engine
	models.Engine
	rollover.Engine
	releases.Engine
	stats.Engine
	vitals.Engine
}

// Config is what a Supervisor is made from.
type Config struct {
	Store  *store.DB
	Locks  *locks.Manager
	Audit  *audit.Log
	Engine Engine
	Log    zerolog.Logger

	AgentDir        string // holds the API socket and the client; cooperating agents see it as /run/drover
	AgentURL        string // how they reach the API, if not through that socket
	DataDir         string // drover's own folder, for replaced containers' output; no checkpoint may cover it
	CheckpointDir   string // an absolute path
	KeepOperations  int
	UpgradeSchedule string // a cron expression, or empty

	BackupSchedule string // likewise
	// BackupTo calls write with where a scheduled backup goes, and fails unless all of it has arrived.
	BackupTo func(ctx context.Context, write func(io.Writer) error) error

	registry releases.Registry // tests put a fake here; nil means the images' own registries
}

// Supervisor has a field for each kind of request. Wherever a method takes an agent's name, a service's name will do if
// only one agent has it.
type Supervisor struct {
	Agents      *Agents
	Fleet       *Fleet
	Operations  *Operations
	Checkpoints *Checkpoints
	Backups     *backup.Backups
	Models      *Models
	Drain       *drain.Drain
	Messages    *message.Messenger
	Rollovers   *rollover.Roller
	Stats       *stats.Sampler
	Releases    *releases.Finder
	Reports     *report.Reporter
	Doctor      *doctor.Doctor

	core       core.Core
	loops      []func() // each starts one package's background work
	schedule   *fleet.Schedule
	leaveGates context.CancelCauseFunc
}

// New reads the store. It makes no engine call and starts nothing.
func New(cfg Config) (*Supervisor, error) {
	eng := cfg.Engine
	c, err := openCore(cfg)
	if err != nil {
		return nil, err
	}
	tokens, err := openTokens(c.Store, c.Roster, cfg.AgentDir, cmp.Or(cfg.AgentURL, "unix://"+engine.APIMount+"/drover.sock"))
	if err != nil {
		return nil, err
	}
	keeper := checkpoints.Open(c, eng, cfg.CheckpointDir, cfg.DataDir)
	gateways, err := models.Open(c, eng, tokens.secret)
	if err != nil {
		return nil, fmt.Errorf("read the projects' providers: %w", err)
	}
	outputs := history.Outputs{Engine: eng}
	if cfg.DataDir != "" {
		outputs.Dir = filepath.Join(cfg.DataDir, "logs")
	}
	if cfg.registry == nil {
		cfg.registry = releases.RealRegistry()
	}

	s := &Supervisor{core: c, Drain: drain.New(c, gateways), Releases: releases.New(c, eng, cfg.registry), Stats: stats.New(eng, c.Roster, c.Tasks)}
	backupTimes, err := backup.NewSchedule(cfg.BackupSchedule, cfg.BackupTo)
	if err != nil {
		return nil, err
	}
	if s.Backups, err = backup.Open(c, eng, keeper, s.Releases, backupTimes); err != nil {
		return nil, fmt.Errorf("read the state of backups: %w", err)
	}
	swapper := &swap.Swapper{Core: c, Engine: eng, Drain: s.Drain, Data: keeper, Layers: layer.New(keeper, eng), Outputs: outputs, Gateways: gateways, Equip: tokens.equip}
	path := &change.Path{Core: c, Engine: eng, Drain: s.Drain, Swap: swapper, Data: keeper, Provide: s.Backups.Provide, Confirm: s.Releases.Confirm, ForgetAgent: func(tx *store.Tx, name string) error {
		return errors.Join(rollover.Forget(tx, name), fleet.Forget(tx, name), releases.Forget(tx, name))
	}}
	runs := &fleet.Fleet{Core: c, Engine: eng, Path: path, Releases: s.Releases, Gateways: gateways}
	runs.Register()
	if s.schedule, err = fleet.NewSchedule(runs, cfg.UpgradeSchedule); err != nil {
		return nil, err
	}
	swapper.Shutdown, s.leaveGates = context.WithCancelCause(context.Background())
	s.Messages = message.New(c, eng, s.Drain)
	s.Rollovers = &rollover.Roller{Core: c, Engine: eng, Drain: s.Drain, Path: path, Messenger: s.Messages}
	s.Rollovers.Register()
	s.Agents = &Agents{Core: c, engine: eng, fleet: runs, drain: s.Drain, roller: s.Rollovers, keeper: keeper, outputs: outputs, tokens: tokens, gateways: gateways}
	s.Fleet, s.Operations = &Fleet{runs}, &Operations{c, s.Messages}
	s.Checkpoints, s.Models = &Checkpoints{s.Agents, swapper.Layers}, &Models{s.Agents, gateways}
	s.Reports = &report.Reporter{
		Core: c, Outputs: outputs, Gateways: gateways, Releases: s.Releases, Agents: s.Agents.List, Backups: s.Backups.Status, Started: time.Now(),
	}
	s.Doctor = doctor.New(c, eng, swapper, gateways, s.Status)
	watcher := &vitals.Watcher{Core: c, Engine: eng, Drain: s.Drain, ProbeEnv: gateways.ProbeEnv}
	probations := probation.New(c, runs)
	s.loops = []func(){
		s.Messages.WatchRunning, s.Drain.Start, heal.New(c, runs, watcher, probations).Start, probations.Start,
		watcher.Start, s.schedule.Start, s.Models.start, keeper.Start, s.Backups.Start,
		func() { s.Rollovers.Start(gateways.ContextFullAt) },
		func() { c.Roster.RemoveOldImages(c.Tasks) },
		func() { c.Tasks.Go(swapper.RemoveOldLookouts) },
	}
	return s, nil
}

func openCore(cfg Config) (c core.Core, err error) {
	c = core.Core{Store: cfg.Store, Locks: cfg.Locks, Audit: cfg.Audit, Log: cfg.Log, Tasks: tasks.NewGroup(cfg.Log)}
	c.Commands = command.New(cfg.Engine, c.Tasks, c.Log)
	if c.Roster, err = roster.Open(c.Store, cfg.Engine, c.Audit, c.Log, func(name string, seen roster.Seen) { endLeases(cfg.Locks, name, seen) }); err != nil {
		return c, fmt.Errorf("read the agents: %w", err)
	}
	if c.Runner, err = ops.Open(c.Store, c.Audit, c.Log, cfg.KeepOperations); err != nil {
		return c, fmt.Errorf("read the operations: %w", err)
	}
	if c.Queue, err = queue.Open(c.Store); err != nil {
		return c, fmt.Errorf("read the order of requests: %w", err)
	}
	if c.Halt, err = halt.Open(c.Store, cfg.DataDir, c.Log, c.Roster.Notify); err != nil {
		return c, fmt.Errorf("read the halt: %w", err)
	}
	return c, nil
}

// Start tries the engine once, resumes unfinished operations and begins to heal. Call it before any request.
func (s *Supervisor) Start() {
	tried := make(chan struct{})
	s.core.Roster.Watch(s.core.Tasks, sync.OnceFunc(func() { close(tried) }))
	select {
	case <-tried:
	case <-time.After(firstLook):
	}
	s.failRestored()
	s.core.Runner.EnterAll()
	s.Fleet.CancelForHalt()
	s.core.Runner.Resume()
	for _, start := range s.loops {
		start()
	}
}

// failRestored fails the operations that a restored backup holds as unfinished, since they are out of date.
func (s *Supervisor) failRestored() {
	restored := false
	err := s.core.Store.View(func(tx *store.Tx) error {
		restored = tx.Restored()
		return nil
	})
	if !restored && err == nil {
		return
	}
	s.core.Runner.Abandon(api.Errorf(api.Expired, "it was unfinished in the backup that was restored; ask again if it is still wanted"))
	_, err = s.core.Store.UpdateOrHold(func(tx *store.Tx) error {
		tx.ClearRestored()
		if err := s.Models.gateways.MarkRestored(tx); err != nil {
			return err
		}
		return s.core.Audit.Append(tx, api.Entry{Actor: api.System, Action: api.ActionRestore, Outcome: string(api.OpSucceeded)})
	})
	if err != nil {
		s.core.Log.Error().Err(err).Msg("the restore cannot be recorded")
	}
}

// Close leaves unfinished operations for the next boot. An agent that is down for a swap comes up first.
func (s *Supervisor) Close() {
	timer := time.AfterFunc(shutdownGrace, func() { s.leaveGates(ops.ErrShutdown) })
	defer timer.Stop()
	s.core.Tasks.Stop(ops.ErrShutdown)
	s.core.Runner.Close()
	s.core.Tasks.Wait()
}

// Status reports on the engine, the store and the fleet as a whole.
func (s *Supervisor) Status() api.Status {
	status := api.Status{
		Instance: s.core.Store.Instance(), Time: time.Now().UTC(), Halted: s.core.Halt.Active(),
		Engine: s.core.Roster.Status(), Store: s.core.Store.Health(), NextUpgrade: s.schedule.Next(), UpgradePull: s.schedule.Pulling(),
		Backup: s.Backups.Status(),
	}
	runs, err := s.core.Runner.List(0, 1, func(op ops.Summary) bool { return slices.Contains(fleet.RunKinds, op.Kind) && !op.Idle })
	if err != nil {
		s.core.Log.Error().Err(err).Msg("the last run cannot be read")
	} else if len(runs) > 0 {
		status.LastRun = new(runs[0].For(api.Caller{Role: api.Viewer}))
	}
	return status
}
