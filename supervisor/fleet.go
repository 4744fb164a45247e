package supervisor

import (
	"cmp"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/models"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Fleet runs restarts, upgrades and applies. Each is a run over some of the agents, and only one runs at a time.
type Fleet struct {
	roster   *roster.Roster
	runs     *fleet.Fleet
	gateways *models.Gateways
}

// Restart restarts the fleet or, with OnlyDrifted, upgrades it.
func (f *Fleet) Restart(c api.Caller, req api.FleetRequest) (api.Operation, error) {
	stored := fleet.Request{RunOptions: req.RunOptions, Verb: plan.DoRestart, Pull: req.Pull, Project: req.Project}
	if req.OnlyDrifted {
		stored.Verb = plan.DoUpgrade
	}
	if req.Agents != nil && len(req.Agents) == 0 {
		return api.Operation{}, api.Invalidf("agents", "the list is empty; leave it out to take every agent")
	}
	for _, name := range req.Agents {
		e, err := f.roster.Find(name)
		if err != nil {
			return api.Operation{}, err
		}
		stored.Agents = append(stored.Agents, e.Spec.Name)
	}
	if req.Project != "" && !slices.ContainsFunc(f.roster.All(), func(e roster.Entry) bool { return e.Spec.Project == req.Project }) {
		return api.Operation{}, api.Errorf(api.NotFound, "no agent belongs to a project named %q; `drover ps` lists them", req.Project)
	}
	return f.submit(c, stored, req.RegistryAuth, nil)
}

// Apply makes a project's agents match its Compose file.
func (f *Fleet) Apply(c api.Caller, req api.ApplyRequest) (api.Operation, error) {
	project, err := spec.ParseProject(req.Project, req.ComposeHashes)
	if err != nil {
		return api.Operation{}, err
	}
	if project.Providers != nil {
		project.Specs = slices.Insert(project.Specs, 0, project.Gateway(f.gateways.Image()))
	}
	if err := cmp.Or(roomFor(f.roster, project.Specs), f.roster.NeedEngine()); err != nil {
		return api.Operation{}, err
	}
	if err := f.runs.RefuseDuplicates(project); err != nil {
		return api.Operation{}, err
	}
	return f.submit(c, fleet.Request{
		RunOptions: req.RunOptions, Verb: plan.DoApply, Project: project.Name, Specs: project.Specs, Services: project.Services,
		Inactive: req.Inactive, Prune: req.Prune, Takeover: req.Takeover,
		Admit: func(tx *store.Tx, operation string) error { return f.gateways.Apply(tx, operation, project) },
	}, req.RegistryAuth, slices.Concat(project.Warnings, f.gateways.Changes(project)))
}

func (f *Fleet) submit(c api.Caller, req fleet.Request, logins api.Credentials, notes []string) (api.Operation, error) {
	if req.Parallel < 0 || req.Parallel > api.MaxAgents {
		return api.Operation{}, api.Invalidf("parallel", "%d is not between 1 and %d", req.Parallel, api.MaxAgents)
	}
	record, err := f.runs.Submit(c, req, logins, notes)
	return visibleTo(c, record), err
}
