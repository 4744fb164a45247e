// Package fleet carries out runs: restarts, upgrades, applies and requests by name, for one agent or many, with their
// dry runs and schedule, and the halt and its resume. Package plan chooses the agents and their order. Except for the
// halt's stops, every container is changed through package change.
package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/models"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/releases"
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

// Fleet admits and runs those operations.
type Fleet struct {
	core.Core
	Engine   Engine
	Path     *change.Path
	Releases *releases.Finder
	Gateways *models.Gateways

	scheduled bool // the server has a schedule of upgrades
}

// Request is the stored request of a run.
type Request struct {
	plan.Ask
	Pull  bool                 `json:"pull,omitempty"`
	Picks map[string]plan.Pick `json:"picks,omitempty"` // by agent; made once, so that a resumed run keeps them
	// Blocked holds the results of those among Agents for which the run is known to be of no use.
	Blocked map[string]api.Row `json:"blocked,omitempty"`
	// Act is what a request by name asks of each of Agents. Those in NoData have no data to go back to.
	Act    api.ActRequest `json:"act,omitzero"`
	NoData []string       `json:"no_data,omitempty"`
	// Admit, if set, stores what must not be in a stored request, as the run is admitted.
	Admit func(tx *store.Tx, operation string) error `json:"-"`
}

// RunKinds are the operations that hold the fleet's lease.
var RunKinds = []api.Kind{api.KindFleetRestart, api.KindApply}

// Register says how the operations are run.
func (f *Fleet) Register() {
	as := func(kind queue.Kind) func(*ops.Op) { return func(op *ops.Op) { f.Queue.Enter(op, kind) } }
	for _, kind := range RunKinds {
		f.Runner.Register(kind, ops.Kind{Enter: f.enter, Run: f.run})
	}
	f.Runner.Register(api.KindHalt, ops.Kind{FailOpen: true, Urgent: true, RunsToEnd: true, Enter: as(queue.Halt), Run: f.stopAll})
	f.Runner.Register(api.KindResume, ops.Kind{FailOpen: true, Enter: as(queue.Resume), Run: f.resume})
	f.registerActions()
}

// Submit admits a run, unless another holds the fleet.
func (f *Fleet) Submit(c api.Caller, req Request, logins api.Credentials, notes []string) (api.Operation, error) {
	if req.Parallel < 0 || req.Parallel > api.MaxAgents {
		return api.Operation{}, api.Invalidf("parallel", "%d is not between 1 and %d", req.Parallel, api.MaxAgents)
	}
	if err := f.Roster.NeedEngine(); err != nil {
		return api.Operation{}, err
	}
	s := ops.Submission{Kind: api.KindFleetRestart, Caller: c, Force: req.Force, Request: req, Logins: logins}
	if req.Applies() {
		s.Kind = api.KindApply
	}
	s.Result.Run, s.Result.Notes = &api.Run{DryRun: req.DryRun, Upgrade: req.Verb == plan.DoUpgrade}, notes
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
	if err := f.Core.Halt.Refuse(tx, spec.Spec{}); err != nil {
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
	if err = r.perform(); req.Applies() {
		f.Gateways.EndApply(op, req.Project, err)
	}
	return err
}
