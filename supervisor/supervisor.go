// Package supervisor keeps agents running and changes them safely.
//
// Each job has a small type, and all of them change containers through one path (path.go):
// get the image, drain, take the agent's start lease, look again, decide, act, release.
package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

const (
	firstLook     = 10 * time.Second // how long Start waits for an engine that does not answer
	shutdownGrace = 3 * time.Second  // how long Close waits for a gate
)

// Engine is what the supervisor asks of Docker.
type Engine interface {
	roster.Engine
	swap.Engine
	Check(ctx context.Context, s spec.Spec) (notes []string, err error)
	Diff(ctx context.Context, id string) ([]string, error)
	Pull(ctx context.Context, s spec.Spec, auth api.Credentials, progress func(string)) error
	ExecInspect(ctx context.Context, execID string) (engine.ExecState, error)
	ReadFile(ctx context.Context, id, path string, limit int64) (engine.File, error)
	Usage(ctx context.Context, id string) (engine.Usage, error)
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
	KeepOperations  int
	UpgradeSchedule string // a cron expression, or empty
}

// Supervisor is the set of jobs. Wherever a method takes a name, a service's name will do if only one agent has it.
type Supervisor struct {
	Agents     *Agents
	Fleet      *Fleet
	Halt       *Halt
	Operations *Operations
	Drain      *Drain
	Messages   *Messages
	Rollovers  *Rollovers
	Stats      *Stats

	core         *core
	healer       *healer
	schedule     *schedule
	stopLoops    context.CancelCauseFunc
	losePatience context.CancelCauseFunc
}

// core is what the jobs share.
type core struct {
	db     *store.DB
	locks  *locks.Manager
	audit  *audit.Log
	engine Engine
	log    zerolog.Logger
	roster *roster.Roster
	runner *ops.Runner
	swap   *swap.Swapper

	life context.Context // ends at Close
	mu   sync.Mutex
	wg   sync.WaitGroup
}

// background runs fn until Close, which waits for it.
func (c *core) background(fn func(context.Context)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() == nil {
		c.wg.Go(func() { fn(c.life) })
	}
}

// New reads the store. It makes no engine call and starts nothing.
func New(cfg Config) (*Supervisor, error) {
	c := &core{db: cfg.Store, locks: cfg.Locks, audit: cfg.Audit, engine: cfg.Engine, log: cfg.Log}
	s := &Supervisor{core: c}
	var err error
	if c.roster, err = roster.Open(c.db, c.engine, c.audit, c.log, c.endLeases); err != nil {
		return nil, fmt.Errorf("read the agents: %w", err)
	}
	if c.runner, err = ops.Open(c.db, c.audit, c.log, cfg.KeepOperations); err != nil {
		return nil, fmt.Errorf("read the operations: %w", err)
	}
	tokens, err := openTokens(c, cfg.AgentDir, cmp.Or(cfg.AgentURL, "unix://"+engine.APIMount+"/drover.sock"))
	if err != nil {
		return nil, err
	}
	s.Drain = newDrain(c)
	one := &path{core: c, drain: s.Drain}
	if s.Halt, err = newHalt(one); err != nil {
		return nil, err
	}
	s.Agents = newAgents(one, s.Halt, tokens)
	s.Fleet = newFleet(one, s.Halt)
	s.Messages = newMessages(c, s.Drain, s.Halt)
	s.Rollovers = newRollovers(one, s.Messages, s.Halt)
	s.Operations = &Operations{core: c}
	s.Stats = &Stats{core: c, series: map[string]*series{}}
	s.healer = newHealer(one, s.Halt, s.Fleet)
	if s.schedule, err = newSchedule(s.Fleet, cfg.UpgradeSchedule); err != nil {
		return nil, err
	}

	c.swap = &swap.Swapper{Engine: c.engine, Roster: c.roster, Audit: c.audit, Instance: c.db.Instance(), Halt: s.Halt.over, Equip: tokens.equip}
	c.swap.Patience, s.losePatience = context.WithCancelCause(context.Background())
	c.life, s.stopLoops = context.WithCancelCause(context.Background())
	return s, nil
}

// Start tries the engine once, resumes unfinished operations and begins to heal. Call it before any request.
func (s *Supervisor) Start() {
	c := s.core
	tried := make(chan struct{})
	c.background(func(ctx context.Context) { c.roster.Watch(ctx, sync.OnceFunc(func() { close(tried) })) })
	select {
	case <-tried:
	case <-time.After(firstLook):
	}
	s.Halt.cancelOperations()
	s.resume()
	s.Messages.watchRunning()
	c.background(s.healer.run)
	c.background(c.sweepImages)
	c.background(s.schedule.run)
}

// resume fails what a restored backup holds as unfinished: the world has moved on since.
func (s *Supervisor) resume() {
	c := s.core
	restored := false
	err := c.db.View(func(tx *store.Tx) error {
		restored = tx.Restored()
		return nil
	})
	if !restored && err == nil {
		c.runner.Resume(nil)
		return
	}
	c.runner.Resume(api.Errorf(api.Expired, "it was unfinished in the backup that was restored; ask again if it is still wanted"))
	c.record(func(tx *store.Tx) error {
		tx.ClearRestored()
		return c.audit.Append(tx, api.Entry{Actor: api.System, Action: api.ActionRestore, Outcome: string(api.OpSucceeded)})
	})
}

// Close leaves unfinished operations for the next boot. An agent that is down for a swap comes up first.
func (s *Supervisor) Close() {
	impatient := time.AfterFunc(shutdownGrace, func() { s.losePatience(ops.ErrShutdown) })
	defer impatient.Stop()
	s.core.mu.Lock()
	s.stopLoops(ops.ErrShutdown)
	s.core.mu.Unlock()
	s.core.runner.Close()
	s.core.wg.Wait()
}

// Status reports on the engine, the store and the fleet as a whole.
func (s *Supervisor) Status() api.Status {
	c := s.core
	status := api.Status{
		Instance: c.db.Instance(), Time: time.Now().UTC(), Halted: s.Halt.active(),
		Engine: c.roster.Status(), Store: c.db.Health(), NextUpgrade: s.schedule.next(),
	}
	runs, err := c.runner.List(0, 1, func(op ops.Summary) bool {
		return (op.Kind == api.KindApply || op.Kind == api.KindFleetRestart) && !op.Idle
	})
	if err != nil {
		c.log.Error().Err(err).Msg("the last run cannot be read")
	} else if len(runs) > 0 {
		status.LastRun = new(shown(api.Caller{Role: api.Viewer}, runs[0]))
	}
	return status
}

// record is a write of drover's own, outside any operation. It fails open.
func (c *core) record(fn func(*store.Tx) error) {
	if _, err := c.db.UpdateOrHold(fn); err != nil && api.CodeOf(err) != api.NotFound {
		c.log.Error().Err(err).Msg("a record cannot be updated")
	}
}

// edit is record, for one agent. One that has been deleted meanwhile needs no edit.
func (c *core) edit(name string, edit func(*store.Tx, *roster.Agent) error) {
	c.record(func(tx *store.Tx) error {
		return c.roster.Edit(tx, name, func(a *roster.Agent) error { return edit(tx, a) })
	})
}

var system = api.Caller{Name: api.System, Role: api.Admin}
