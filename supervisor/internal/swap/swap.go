// Package swap carries out a plan's steps, gates new containers and recovers interrupted swaps.
// Its callers hold the agent's start lock.
package swap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/command"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// HaltGrace is how long a container has to exit in a halt.
const HaltGrace = 10 * time.Second

// ErrUnusable means that a container cannot run as it is. That is recorded, so the next plan replaces it.
var ErrUnusable = api.Errorf(api.EngineRefused, "it has lost its network, and must be made again")

// maxRounds ends a recovery that someone else keeps undoing. An undisturbed one needs five.
const maxRounds = 14

// Engine is what a swap asks of Docker.
type Engine interface {
	Boot(ctx context.Context) (string, error)
	ProvideGatewayImage(ctx context.Context, ref string) error
	Pull(ctx context.Context, s spec.Spec, auth api.Credentials, progress func(string)) error
	List(ctx context.Context, names ...string) ([]engine.Summary, error)
	Inspect(ctx context.Context, id string) (engine.Container, error)
	Prepare(ctx context.Context, s spec.Spec) error
	Create(ctx context.Context, b engine.Blueprint) (string, error)
	Connect(ctx context.Context, id string, s spec.Spec) error
	Start(ctx context.Context, id string) error
	Stop(ctx context.Context, id string, timeout time.Duration) error
	Rename(ctx context.Context, id, name string) error
	Remove(ctx context.Context, id string) error
	SetPolicy(ctx context.Context, id, policy string) error
	Logs(ctx context.Context, id string, q api.LogQuery, w io.Writer) error
}

// Swapper is what every swap shares.
type Swapper struct {
	Engine   Engine
	Commands *command.Runner
	Roster   *roster.Roster
	Audit    *audit.Log
	Data     *checkpoints.Keeper
	Outputs  history.Outputs
	Gateways Gateways
	Instance string
	// ActorOf returns who asked for an operation.
	ActorOf func(operation string) string
	// Halt returns a context that a halt ends, or has ended, if that spec is subject to one.
	Halt func(spec.Spec) context.Context
	// Equip adds what a cooperating agent needs to reach the API.
	Equip func(b *engine.Blueprint, operation string)
	// Shutdown ends when drover, shutting down, can wait for a gate no longer. The next boot takes it up again.
	Shutdown context.Context

	startUps startUps
}

// Job is one operation's work on one agent.
type Job struct {
	Agent       string
	Operation   string
	Log         zerolog.Logger
	StopTimeout *api.Duration
	Commit      func(func(*store.Tx) error) error // writes even while the store is failing
	Draft       *checkpoints.Draft                // ready, if the plan saves
	AcceptedBy  string                            // who gives up a restore that cannot finish, if anyone does
	// Report says what the swap is doing. It changes nothing.
	Report func(phase api.Phase, doing string)
	// Wanted ends when a later request will undo the work. That ends a wait which decides nothing, never a gate.
	Wanted context.Context
	// BeforeStop is called when the agent's running container is about to be stopped, for a start to follow.
	BeforeStop func() error
	// BeforeStart is called when nothing of the agent runs and a container is about to be started.
	BeforeStart func() error
	// BeforeProbe waits until the agent takes work, or until its context ends.
	BeforeProbe func(context.Context)
	// OnceReady is called when that container has passed its health check, though not yet min_uptime.
	OnceReady func()
}

// Run takes a plan's steps, up to the first that fails. Cancelling an operation does not reach them:
// half a swap is worse than a whole one. Whatever Run returns, Recover must follow.
func (s *Swapper) Run(job Job, e roster.Entry, p plan.Plan) error {
	x := &executor{
		Swapper: s, Job: job, entry: e, plan: p, halt: s.Halt(e.Spec), since: time.Now(),
		on: map[plan.Role]*engine.Container{plan.Current: e.Named, plan.New: e.Temp, plan.Parked: e.Parked},
	}
	defer job.Draft.Rest() // recovery may need the agent's worker next
	if p.Has(plan.Gate) || p.Has(plan.Ready) || p.Has(plan.Confirm) {
		var err error
		if x.boot, err = s.Engine.Boot(context.Background()); err != nil {
			return err
		}
	}
	for _, step := range p.Steps {
		job.Log.Debug().Str("step", string(step.Do)).Str("container", string(step.On)).Send()
		if err := x.take(step); err != nil {
			if explainsItself(err) {
				return err
			}
			return fmt.Errorf("%s the %s container of %s: %w", step.Do, step.On, job.Agent, err)
		}
	}
	return nil
}

// explainsItself reports whether an error needs no word on the step that it came from.
func explainsItself(err error) bool {
	_, notUp := errors.AsType[*NotUp](err)
	return FailedGate(err) || notUp || api.CodeOf(err) == api.RestoreFailed || api.CodeOf(err) == api.CheckpointFailed
}

// Recover looks at the agent and finishes or undoes whatever swap it finds, then returns what it last saw.
// started reports whether that took a start.
func (s *Swapper) Recover(job Job) (e roster.Entry, started bool, err error) {
	for range maxRounds {
		if err = s.Data.EndStrayWorkers(context.Background(), job.Agent); err != nil {
			return e, started, err
		}
		if e, err = s.Roster.Look(context.Background(), job.Agent); err != nil || e.Agent == nil {
			return e, started, err
		}
		p := plan.Recover(e, s.Halt(e.Spec).Err() != nil)
		if len(p.Steps) == 0 {
			return e, started, nil
		}
		started = started || p.Has(plan.Start)
		err = s.Run(job, e, p)
		if !worthAnotherLook(err) {
			return e, started, err
		}
	}
	return e, started, errors.Join(api.Errorf(api.EngineRefused,
		"the containers of %s keep changing while drover recovers them; is another tool managing them?", job.Agent), err)
}

// worthAnotherLook reports whether a step's result leaves recovery with a new state to judge.
func worthAnotherLook(err error) bool {
	return err == nil || FailedGate(err) || errors.Is(err, engine.ErrNotFound) || api.CodeOf(err) == api.Halted
}
