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
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/command"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/halt"
	"github.com/drover/drover/supervisor/internal/heal"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/message"
	"github.com/drover/drover/supervisor/internal/models"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/probation"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/releases"
	"github.com/drover/drover/supervisor/internal/rollover"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
	"github.com/drover/drover/supervisor/internal/tasks"
	"github.com/drover/drover/supervisor/internal/usage"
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
	change.Engine
	checkpoints.Engine
	command.Engine
	fleet.Engine
	message.Engine
	models.Engine
	rollover.Engine
	releases.Engine
	usage.Engine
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
	CheckpointDir   string // an absolute path; without one, no checkpoint can be taken
	KeepOperations  int
	UpgradeSchedule string // a cron expression, or empty

	registry releases.Registry // tests put a fake here; nil means the images' own registries
}

// Supervisor has a field for each kind of request. Wherever a method takes an agent's name, a service's name will do if
// only one agent has it.
type Supervisor struct {
	Agents      *Agents
	Fleet       *Fleet
	Halt        *Halt
	Operations  *Operations
	Drain       *Drain
	Messages    *Messages
	Rollovers   *Rollovers
	Stats       *Stats
	Checkpoints *Checkpoints
	Releases    *Releases
	Models      *Models

	db         *store.DB
	audit      *audit.Log
	log        zerolog.Logger
	roster     *roster.Roster
	runner     *ops.Runner
	tasks      *tasks.Group
	healer     *heal.Healer
	probation  *probation.Watcher
	vitals     *vitals.Watcher
	schedule   *fleet.Schedule
	leaveGates context.CancelCauseFunc
}

// New reads the store. It makes no engine call and starts nothing.
func New(cfg Config) (*Supervisor, error) {
	db, eng, leases := cfg.Store, cfg.Engine, cfg.Locks
	agents, err := roster.Open(db, eng, cfg.Audit, cfg.Log, func(name string, seen roster.Seen) { endLeases(leases, name, seen) })
	if err != nil {
		return nil, fmt.Errorf("read the agents: %w", err)
	}
	runner, err := ops.Open(db, cfg.Audit, cfg.Log, cfg.KeepOperations)
	if err != nil {
		return nil, fmt.Errorf("read the operations: %w", err)
	}
	order, err := queue.Open(db)
	if err != nil {
		return nil, fmt.Errorf("read the order of requests: %w", err)
	}
	flag, err := halt.Open(db, agents.Notify)
	if err != nil {
		return nil, fmt.Errorf("read the halt: %w", err)
	}
	tokens, err := openTokens(db, agents, cfg.AgentDir, cmp.Or(cfg.AgentURL, "unix://"+engine.APIMount+"/drover.sock"))
	if err != nil {
		return nil, err
	}

	keeper, err := checkpoints.Open(checkpoints.Config{
		Engine: eng, Locks: leases, Audit: cfg.Audit, Log: cfg.Log, Roster: agents, Runner: runner, Queue: order,
		Instance: db.Instance(), Dir: cfg.CheckpointDir, DataDir: cfg.DataDir,
	})
	if err != nil {
		return nil, fmt.Errorf("read the checkpoints: %w", err)
	}

	gateways, err := models.Open(models.Config{Engine: eng, Store: db, Log: cfg.Log, Roster: agents, Secret: tokens.secret})
	if err != nil {
		return nil, fmt.Errorf("read the projects' providers: %w", err)
	}

	group := tasks.NewGroup()
	shutdown, leaveGates := context.WithCancelCause(context.Background())
	outputs := history.Outputs{Engine: eng}
	if cfg.DataDir != "" {
		outputs.Dir = filepath.Join(cfg.DataDir, "logs")
	}
	commands := command.New(eng, group, cfg.Log)
	drains := drain.New(commands, agents, leases, gateways)
	path := change.New(change.Config{
		Engine: eng, Store: db, Locks: leases, Audit: cfg.Audit, Roster: agents, Queue: order, Drain: drains, Data: keeper,
		ForgetAgent: func(tx *store.Tx, name string) error {
			return errors.Join(rollover.Forget(tx, name), fleet.Forget(tx, name), releases.Forget(tx, name))
		},
		Swap: &swap.Swapper{
			Engine: eng, Roster: agents, Audit: cfg.Audit, Data: keeper, Outputs: outputs, Instance: db.Instance(),
			ActorOf: runner.ActorOf, Halt: flag.Context, Equip: tokens.equip,
			Commands: commands, Gateways: gateways, Shutdown: shutdown,
		},
	})
	if cfg.registry == nil {
		cfg.registry = releases.RealRegistry()
	}
	finder := releases.New(releases.Config{Engine: eng, Registry: cfg.registry, Store: db, Audit: cfg.Audit, Roster: agents})
	runs := fleet.New(fleet.Config{
		Engine: eng, Locks: leases, Audit: cfg.Audit, Log: cfg.Log, Roster: agents, Runner: runner, Queue: order,
		Drain: drains, Flag: flag, Path: path, Releases: finder, Shutdown: group.Context(), EndApply: gateways.EndApply,
	})
	messenger := message.New(message.Config{
		Engine: eng, Store: db, Locks: leases, Roster: agents, Runner: runner, Queue: order, Drain: drains, Halt: flag, Tasks: group, Log: cfg.Log,
		Commands: commands,
	})
	roller := rollover.New(rollover.Config{
		Engine: eng, Store: db, Locks: leases, Audit: cfg.Audit, Roster: agents, Runner: runner, Queue: order,
		Drain: drains, Halt: flag, Path: path, Messenger: messenger,
	})
	healer := heal.New(heal.Config{
		Locks: leases, Audit: cfg.Audit, Log: cfg.Log, Roster: agents, Runner: runner, Queue: order,
		Store: db, Halt: flag, Path: path, Tasks: group, HaltAgain: runs.HaltAgain,
	})
	registerActions(runner, order, path, gateways)
	schedule, err := fleet.NewSchedule(runs, cfg.UpgradeSchedule)
	if err != nil {
		leaveGates(err)
		return nil, err
	}
	single := &Agents{
		db: db, engine: eng, roster: agents, runner: runner, halt: flag, drain: drains, roller: roller, keeper: keeper,
		path: path, outputs: outputs, tokens: tokens, gateways: gateways,
	}
	return &Supervisor{
		Agents:      single,
		Releases:    &Releases{roster: agents, finder: finder},
		Checkpoints: &Checkpoints{agents: single, keeper: keeper},
		Fleet:       &Fleet{roster: agents, runs: runs, gateways: gateways},
		Models:      &Models{agents: single, gateways: gateways},
		Halt:        &Halt{runs: runs},
		Operations:  &Operations{db: db, log: cfg.Log, roster: agents, runner: runner, messenger: messenger},
		Drain:       &Drain{drain: drains},
		Messages:    &Messages{messenger: messenger, runner: runner},
		Rollovers:   &Rollovers{roller: roller},
		Stats:       &Stats{sampler: usage.New(eng, agents, group)},

		db: db, audit: cfg.Audit, log: cfg.Log, roster: agents, runner: runner, tasks: group,
		probation: probation.New(probation.Config{Audit: cfg.Audit, Log: cfg.Log, Roster: agents, Runner: runner, Queue: order, Halt: flag, Path: path}),
		healer:    healer, schedule: schedule, leaveGates: leaveGates,
		vitals: &vitals.Watcher{Engine: eng, Commands: commands, Locks: leases, Log: cfg.Log, Roster: agents, Drain: drains, ProbeEnv: gateways.ProbeEnv},
	}, nil
}

// Start tries the engine once, resumes unfinished operations and begins to heal. Call it before any request.
func (s *Supervisor) Start() {
	tried := make(chan struct{})
	s.tasks.Go(func(ctx context.Context) { s.roster.Watch(ctx, sync.OnceFunc(func() { close(tried) })) })
	select {
	case <-tried:
	case <-time.After(firstLook):
	}
	s.failRestored()
	s.runner.EnterAll()
	s.Halt.runs.CancelForHalt()
	s.runner.Resume()
	s.Messages.messenger.WatchRunning()
	s.tasks.Go(s.Drain.drain.KeepPausedHolds)
	s.tasks.Go(s.healer.Run)
	s.tasks.Go(s.probation.Run)
	s.tasks.Go(s.Drain.drain.Run)
	s.tasks.Go(s.vitals.Run)
	s.tasks.Go(s.roster.RemoveOldImages)
	s.tasks.Go(s.schedule.Run)
	s.tasks.Go(s.Models.reconcile)
	s.tasks.Go(func(ctx context.Context) { s.Rollovers.roller.RollWhenFull(ctx, s.Models.gateways.ContextFullAt) })
	s.tasks.Go(s.Checkpoints.keeper.Run)
}

// failRestored fails the operations that a restored backup holds as unfinished, since they are out of date.
func (s *Supervisor) failRestored() {
	restored := false
	err := s.db.View(func(tx *store.Tx) error {
		restored = tx.Restored()
		return nil
	})
	if !restored && err == nil {
		return
	}
	s.runner.Abandon(api.Errorf(api.Expired, "it was unfinished in the backup that was restored; ask again if it is still wanted"))
	_, err = s.db.UpdateOrHold(func(tx *store.Tx) error {
		tx.ClearRestored()
		if err := s.Models.gateways.MarkRestored(tx); err != nil {
			return err
		}
		return s.audit.Append(tx, api.Entry{Actor: api.System, Action: api.ActionRestore, Outcome: string(api.OpSucceeded)})
	})
	if err != nil {
		s.log.Error().Err(err).Msg("the restore cannot be recorded")
	}
}

// Close leaves unfinished operations for the next boot. An agent that is down for a swap comes up first.
func (s *Supervisor) Close() {
	timer := time.AfterFunc(shutdownGrace, func() { s.leaveGates(ops.ErrShutdown) })
	defer timer.Stop()
	s.tasks.Stop(ops.ErrShutdown)
	s.runner.Close()
	s.tasks.Wait()
}

// Status reports on the engine, the store and the fleet as a whole.
func (s *Supervisor) Status() api.Status {
	status := api.Status{
		Instance: s.db.Instance(), Time: time.Now().UTC(), Halted: s.Agents.halt.Active(),
		Engine: s.roster.Status(), Store: s.db.Health(), NextUpgrade: s.schedule.Next(), UpgradePull: s.schedule.Pulling(),
	}
	runs, err := s.runner.List(0, 1, func(op ops.Summary) bool { return slices.Contains(fleet.RunKinds, op.Kind) && !op.Idle })
	if err != nil {
		s.log.Error().Err(err).Msg("the last run cannot be read")
	} else if len(runs) > 0 {
		status.LastRun = new(visibleTo(api.Caller{Role: api.Viewer}, runs[0]))
	}
	return status
}
