// Package swap carries out a plan's steps, gates new containers and recovers interrupted swaps.
// Its callers hold the start lock of the agent, and of every other member of its record.
package swap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/layer"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
)

// HaltGrace is how long a container has to exit in a halt.
const HaltGrace = 10 * time.Second

// ErrUnusable means that a container cannot run as it is. That is recorded, so the next plan replaces it.
var ErrUnusable = api.Errorf(api.EngineRefused, "it has lost its network, and must be made again")

// ErrNoRecord means that a change could not begin, because its record could not be opened.
var ErrNoRecord = errors.New("nothing was changed")

// Engine is what a swap asks of Docker.
type Engine interface {
	Boot(ctx context.Context) (string, error)
	ProvideGatewayImage(ctx context.Context, ref string) error
	Pull(ctx context.Context, s spec.Spec, auth api.Credentials, progress func(string)) error
	List(ctx context.Context, names ...string) ([]engine.Summary, error)
	Inspect(ctx context.Context, id string) (engine.Container, error)
	Prepare(ctx context.Context, s spec.Spec) error
	HasVolume(ctx context.Context, name string) (bool, error)
	Create(ctx context.Context, b engine.Blueprint) (string, error)
	Connect(ctx context.Context, id string, s spec.Spec) error
	Start(ctx context.Context, id string) error
	Stop(ctx context.Context, id string, timeout time.Duration) error
	Rename(ctx context.Context, id, name string) error
	Remove(ctx context.Context, id string) error
	SetPolicy(ctx context.Context, id, policy string) error
	Logs(ctx context.Context, id string, q api.LogQuery, w io.Writer) error
	StartWorker(ctx context.Context, w engine.Worker) (engine.WorkerStream, error)
	Workers(ctx context.Context, labels map[string]string) ([]engine.Summary, error)
	RemoveWorker(ctx context.Context, id string) error
}

// Swapper is what every swap shares.
type Swapper struct {
	core.Core
	Engine   Engine
	Drain    *drain.Drain
	Data     *checkpoints.Keeper
	Layers   *layer.Keeper
	Outputs  history.Outputs
	Gateways Gateways
	// Equip adds what a cooperating agent needs to reach the API.
	Equip func(b *engine.Blueprint, operation string)
	// Shutdown ends when drover, shutting down, can wait for a gate no longer. The next boot takes it up again.
	Shutdown context.Context

	startUps   startUps
	earlyNotes sync.Map // by agent
	trials     sync.Map // by a record's first agent: its ID, while this drover knows how each of its starts has ended
}

// Observer hears how an agent's change goes. It cannot end or steer it.
type Observer interface {
	// Doing says what the change is doing.
	Doing(phase api.Phase, what string)
	// Up says that the agent's container has passed its health check, though not yet its min_uptime.
	Up()
}

// Job is one operation's work on one agent. The Wanted of its place ends a wait which decides nothing, never a gate.
type Job struct {
	*queue.Place
	Observer
	Agent       string // the place's, or another member of its record
	StopTimeout *api.Duration
	Draft       *checkpoints.Draft // ready, if the plan saves
	PutBack     *layer.Choice      // files outside volumes that its new container gets
	AcceptsData bool               // give up a restore that cannot finish
	// BeforeStart is called when nothing of an agent runs and a container of it is about to be started.
	BeforeStart func(agent string) error
	Mates       []Job // the jobs of the other members of its group, if the caller has them
}

// Run takes a plan's steps, up to the first that fails. Cancelling an operation does not reach them:
// half a swap is worse than a whole one. Whatever Run returns, Recover must follow.
func (s *Swapper) Run(job Job, e roster.Entry, p plan.Plan) error {
	defer job.Draft.Rest() // recovery may need the agent's worker next
	x := s.newCrew(job, e)[0]
	x.plan = p
	return x.run(p.Steps)
}

// noteBoot asks the engine once for the whole crew, before the first plan that judges a container.
func (x *executor) noteBoot() error {
	if x.boot != "" || !slices.ContainsFunc([]plan.Action{plan.Gate, plan.Ready, plan.Confirm, plan.Await, plan.Recheck}, x.plan.Has) {
		return nil
	}
	boot, err := x.Engine.Boot(context.Background())
	for _, member := range x.crew {
		member.boot = boot
	}
	return err
}

func (x *executor) run(steps []plan.Step) error {
	if err := x.noteBoot(); err != nil {
		return err
	}
	for _, step := range steps {
		x.log.Debug().Str("step", string(step.Do)).Str("container", string(step.On)).Send()
		if err := x.take(step); err != nil {
			if explainsItself(err) || step.On == plan.Whole {
				return err
			}
			return fmt.Errorf("%s the %s container of %s: %w", step.Do, step.On, x.Agent, err)
		}
	}
	return nil
}

// explainsItself reports whether an error needs no word on the step that it came from.
func explainsItself(err error) bool {
	_, notUp := errors.AsType[*NotUp](err)
	return FailedGate(err) || notUp || api.CodeOf(err) == api.RestoreFailed || api.CodeOf(err) == api.CheckpointFailed
}
