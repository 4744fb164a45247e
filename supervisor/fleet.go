package supervisor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Labels by which Compose knows its containers.
const (
	composeProject = "com.docker.compose.project"
	composeService = "com.docker.compose.service"
	composeOneOff  = "com.docker.compose.oneoff"
)

// Fleet runs restarts, upgrades and applies. They are the same run over different agents, one at a time.
type Fleet struct {
	path    *path
	halt    *Halt
	current atomic.Pointer[run]
}

// fleetRequest is the stored request of a run.
type fleetRequest struct {
	api.RunOptions
	Verb     plan.Verb   `json:"verb"`
	Pull     bool        `json:"pull,omitempty"`
	Project  string      `json:"project,omitempty"`
	Agents   []string    `json:"agents,omitempty"`
	Specs    []spec.Spec `json:"specs,omitempty"`
	Services []string    `json:"services,omitempty"` // those with no replicas too
	Inactive []string    `json:"inactive,omitempty"`
	Prune    bool        `json:"prune,omitempty"`
	Takeover bool        `json:"takeover,omitempty"`
}

func newFleet(p *path, halt *Halt) *Fleet {
	f := &Fleet{path: p, halt: halt}
	for _, kind := range []api.Kind{api.KindFleetRestart, api.KindApply} {
		p.runner.Register(kind, ops.Kind{Enter: f.reclaim, Run: f.run})
	}
	return f
}

// Restart restarts the fleet or, with OnlyDrifted, upgrades it.
func (f *Fleet) Restart(c api.Caller, req api.FleetRequest) (api.Operation, error) {
	stored := fleetRequest{RunOptions: req.RunOptions, Verb: plan.DoRestart, Pull: req.Pull, Project: req.Project}
	if req.OnlyDrifted {
		stored.Verb = plan.DoUpgrade
	}
	if req.Agents != nil && len(req.Agents) == 0 {
		return api.Operation{}, api.Invalidf("agents", "the list is empty; leave it out to take every agent")
	}
	for _, name := range req.Agents {
		e, err := f.path.find(name)
		if err != nil {
			return api.Operation{}, err
		}
		stored.Agents = append(stored.Agents, e.Spec.Name)
	}
	if req.Project != "" && !slices.ContainsFunc(f.path.roster.All(), func(e roster.Entry) bool { return e.Spec.Project == req.Project }) {
		return api.Operation{}, api.Errorf(api.NotFound, "no agent belongs to a project named %q; `drover ps` lists them", req.Project)
	}
	return f.submit(c, api.KindFleetRestart, stored, req.RegistryAuth, nil)
}

// Apply makes a project's agents match its Compose file.
func (f *Fleet) Apply(c api.Caller, req api.ApplyRequest) (api.Operation, error) {
	project, err := spec.ParseProject(req.Project, req.ComposeHashes)
	if err != nil {
		return api.Operation{}, err
	}
	if err := cmp.Or(f.path.roomFor(project.Specs), f.path.needEngine()); err != nil {
		return api.Operation{}, err
	}
	if err := f.refuseTwins(project); err != nil {
		return api.Operation{}, err
	}
	return f.submit(c, api.KindApply, fleetRequest{
		RunOptions: req.RunOptions, Verb: plan.DoApply, Project: project.Name, Specs: project.Specs, Services: project.Services,
		Inactive: req.Inactive, Prune: req.Prune, Takeover: req.Takeover,
	}, req.RegistryAuth, project.Warnings)
}

// refuseTwins keeps a service from running a second time under a new name, on the same volumes: after its
// container_name has changed, or where another Compose named its containers differently.
func (f *Fleet) refuseTwins(project spec.Project) error {
	names, fresh := map[string]bool{}, map[string]string{}
	for _, s := range project.Specs {
		names[s.Name] = true
		if _, known := f.path.roster.Get(s.Name); !known {
			fresh[s.Service] = s.Name
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	for _, e := range f.path.roster.All() {
		if next := fresh[e.Spec.Service]; next != "" && e.Spec.Project == project.Name && !names[e.Spec.Name] {
			return api.Errorf(api.NameTaken, "the service %s runs as %s, and would run a second time as %s; `drover rm %[2]s` first (its named volumes stay)",
				e.Spec.Service, e.Spec.Name, next)
		}
	}
	containers, err := f.path.engine.List(f.path.life)
	for _, c := range containers {
		service := c.Labels[composeService]
		if fresh[service] != "" && c.Labels[composeProject] == project.Name && c.Labels[composeOneOff] == "False" &&
			c.Up() && !names[c.Name] && !names[c.Labels[roster.LabelAgent]] && c.ID != f.path.roster.Self() {
			return api.Errorf(api.NameTaken, "the service %s runs as %s, and would run a second time as %s; "+
				"to take that container over, `docker rename %[2]s %[3]s` and apply with --takeover", service, c.Name, fresh[service])
		}
	}
	return err
}

func (f *Fleet) submit(c api.Caller, kind api.Kind, req fleetRequest, logins api.Credentials, notes []string) (api.Operation, error) {
	if req.Parallel < 0 || req.Parallel > api.MaxAgents {
		return api.Operation{}, api.Invalidf("parallel", "%d is not between 1 and %d", req.Parallel, api.MaxAgents)
	}
	if err := f.path.needEngine(); err != nil {
		return api.Operation{}, err
	}
	order := ops.Order{Kind: kind, Caller: c, Force: req.Force, Request: req, Logins: logins}
	order.Result.Run, order.Result.Notes = &api.Run{DryRun: req.DryRun, Upgrade: req.Verb == plan.DoUpgrade}, notes
	if !req.DryRun {
		order.Admit = f.admit
	}
	return f.path.submit(order)
}

func (f *Fleet) admit(tx *store.Tx, op *ops.Op) error {
	if err := f.halt.refuse(tx, op); err != nil {
		return err
	}
	claim, err := f.path.locks.TryClaim(tx, locks.FleetKey(), op.ID)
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

// reclaim gives a resumed run its in-process lock back before any request can ask for it.
func (f *Fleet) reclaim(op *ops.Op) {
	if op.Resumed && !op.Record().Result.DryRun {
		op.Keep(locks.FleetKey(), f.path.locks.Queue(locks.FleetKey(), op.ID))
	}
}

func (f *Fleet) run(ctx context.Context, op *ops.Op) error {
	req, err := ops.Request[fleetRequest](op)
	if err != nil {
		return err
	}
	r := newRun(f.path, op, req)
	if req.DryRun {
		return r.rehearse(ctx)
	}
	f.current.Store(r)
	defer f.current.CompareAndSwap(r, nil)
	return r.perform(ctx)
}

// expects reports whether a run has yet to reach that agent, or is at it.
func (f *Fleet) expects(name string) bool {
	r := f.current.Load()
	return r != nil && slices.ContainsFunc(r.op.Record().Result.Remaining, func(row api.Row) bool { return row.Agent == name })
}
