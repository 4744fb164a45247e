// Package fleet runs operations on many agents: restarts, upgrades, applies, their dry runs and schedule, and
// the halt and its resume. It chooses the agents and their order, and counts the results. Except for the halt's
// stops, every container is changed through package change.
package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/halt"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/releases"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Engine is what a run itself asks of Docker: checks before anything changes, and a halt's stops.
type Engine interface {
	List(ctx context.Context, names ...string) ([]engine.Summary, error)
	Inspect(ctx context.Context, id string) (engine.Container, error)
	Check(ctx context.Context, s spec.Spec) (notes []string, err error)
	ReadFile(ctx context.Context, id, path string, limit int64) (engine.File, error)
	Prepare(ctx context.Context, s spec.Spec) error
	Stop(ctx context.Context, id string, timeout time.Duration) error
}

// Config is what a Fleet is made from.
type Config struct {
	Engine   Engine
	Locks    *locks.Manager
	Audit    *audit.Log
	Log      zerolog.Logger
	Roster   *roster.Roster
	Runner   *ops.Runner
	Queue    *queue.Queue
	Drain    *drain.Drain
	Flag     *halt.Flag
	Path     *change.Path
	Releases *releases.Finder
	// EndApply gives a project's gateway, if it has one, the configuration that an apply leaves.
	EndApply func(op *ops.Op, project string, failure error)
	// Shutdown ends when drover shuts down. It bounds what even a cancelled run must finish.
	Shutdown context.Context
}

// Fleet admits and runs those operations.
type Fleet struct{ Config }

// Request is the stored request of a run.
type Request struct {
	api.RunOptions
	Verb      plan.Verb            `json:"verb"`
	Pull      bool                 `json:"pull,omitempty"`
	Scheduled bool                 `json:"scheduled,omitempty"`
	Project   string               `json:"project,omitempty"`
	Agents    []string             `json:"agents,omitempty"`
	Specs     []spec.Spec          `json:"specs,omitempty"`
	Services  []string             `json:"services,omitempty"` // those with no replicas too
	Inactive  []string             `json:"inactive,omitempty"`
	Prune     bool                 `json:"prune,omitempty"`
	Takeover  bool                 `json:"takeover,omitempty"`
	Picks     map[string]plan.Pick `json:"picks,omitempty"` // by agent; made once, so that a resumed run keeps them
	// Blocked holds the results of those among Agents that the schedule already knows it cannot upgrade.
	Blocked map[string]api.Row `json:"blocked,omitempty"`
	// Admit, if set, stores what must not be in a stored request, as the run is admitted.
	Admit func(tx *store.Tx, operation string) error `json:"-"`
}

// mode holds what differs between the kinds of run.
type mode struct {
	kind        api.Kind
	applies     bool // its agents are those of a file
	onlyDrifted bool
	resumes     bool // its agents are those that a halt stopped, and it waits for no health check
}

var modes = map[plan.Verb]mode{
	plan.DoRestart: {kind: api.KindFleetRestart},
	plan.DoUpgrade: {kind: api.KindFleetRestart, onlyDrifted: true},
	plan.DoApply:   {kind: api.KindApply, applies: true},
	plan.DoResume:  {kind: api.KindResume, resumes: true},
}

// RunKinds are the operations that hold the fleet's lease.
var RunKinds = []api.Kind{api.KindFleetRestart, api.KindApply}

// New registers the operations.
func New(cfg Config) *Fleet {
	f := &Fleet{cfg}
	as := func(kind queue.Kind) func(*ops.Op) { return func(op *ops.Op) { f.Queue.Enter(op, kind) } }
	for _, kind := range RunKinds {
		f.Runner.Register(kind, ops.Kind{Enter: f.enter, Run: f.run})
	}
	f.Runner.Register(api.KindHalt, ops.Kind{FailOpen: true, Urgent: true, RunsToEnd: true, Enter: as(queue.Halt), Run: f.stopAll})
	f.Runner.Register(api.KindResume, ops.Kind{FailOpen: true, Enter: as(queue.Resume), Run: f.resume})
	return f
}

// Submit admits a run, unless another holds the fleet.
func (f *Fleet) Submit(c api.Caller, req Request, logins api.Credentials, notes []string) (ops.Record, error) {
	if err := f.Roster.NeedEngine(); err != nil {
		return ops.Record{}, err
	}
	s := ops.Submission{Kind: modes[req.Verb].kind, Caller: c, Force: req.Force, Request: req, Logins: logins}
	s.Result.Run, s.Result.Notes = &api.Run{DryRun: req.DryRun, Upgrade: modes[req.Verb].onlyDrifted}, notes
	if !req.DryRun {
		s.Admit = func(tx *store.Tx, op *ops.Op) error {
			if req.Admit != nil {
				if err := req.Admit(tx, op.ID); err != nil {
					return err
				}
			}
			return f.admit(tx, op)
		}
	}
	return f.Runner.Submit(s)
}

func (f *Fleet) admit(tx *store.Tx, op *ops.Op) error {
	if err := f.Flag.Refuse(tx, spec.Spec{}); err != nil {
		return err
	}
	claim, err := f.Locks.TryClaim(tx, locks.FleetKey(), op.ID)
	if held, ok := errors.AsType[*api.Error](err); ok && held.Code == api.LeaseHeld {
		refusal := api.Errorf(api.FleetRestartInProgress, "the fleet cannot be changed now: %v", held)
		if held.Operation != "" {
			refusal = api.Errorf(api.FleetRestartInProgress, "the fleet run %s is in progress; follow it with `drover ops %[1]s`, or cancel it", held.Operation)
		}
		refusal.Operation, refusal.Holder = held.Operation, held.Holder
		return refusal
	}
	if err == nil {
		op.Keep(locks.FleetKey(), claim)
	}
	return err
}

// enter also gives a resumed run its in-process lock back, before any request can ask for it.
func (f *Fleet) enter(op *ops.Op) {
	f.Queue.Enter(op, queue.Run)
	if op.Resumed && !op.Record().Result.DryRun {
		op.Keep(locks.FleetKey(), f.Locks.Queue(locks.FleetKey(), op.ID))
	}
}

func (f *Fleet) run(ctx context.Context, op *ops.Op) error {
	req, err := ops.Request[Request](op)
	if err != nil {
		return err
	}
	r := f.newRun(ctx, op, req)
	defer r.close()
	if req.DryRun {
		return r.dryRun()
	}
	if err = r.perform(); r.applies {
		f.EndApply(op, req.Project, err)
	}
	return err
}
