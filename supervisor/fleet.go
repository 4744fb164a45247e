package supervisor

import (
	"cmp"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/plan"
)

// Fleet runs restarts, upgrades and applies, of which only one runs at a time. It also halts and resumes the fleet.
type Fleet struct{ *fleet.Fleet }

// Restart restarts the fleet or, with OnlyDrifted, upgrades it.
func (f *Fleet) Restart(c api.Caller, req api.FleetRequest) (api.Operation, error) {
	stored := fleet.Request{Pull: req.Pull, Ask: plan.Ask{RunOptions: req.RunOptions, Verb: plan.DoRestart, Project: req.Project}}
	if req.OnlyDrifted {
		stored.Verb = plan.DoUpgrade
	}
	if req.Agents != nil && len(req.Agents) == 0 {
		return api.Operation{}, api.Invalidf("agents", "the list is empty; leave it out to take every agent")
	}
	for _, name := range req.Agents {
		e, err := f.Roster.Find(name)
		if err != nil {
			return api.Operation{}, err
		}
		stored.Agents = append(stored.Agents, e.Spec.Name)
	}
	if _, err := projectOf(f.Roster, req.Project); req.Project != "" && err != nil {
		return api.Operation{}, err
	}
	return f.Submit(c, stored, req.RegistryAuth, nil)
}

// Apply makes a project's agents match its Compose file.
func (f *Fleet) Apply(c api.Caller, req api.ApplyRequest) (api.Operation, error) {
	project, err := spec.ParseProject(req.Project, req.ComposeHashes)
	if err != nil {
		return api.Operation{}, err
	}
	if project.Providers != nil {
		project.Specs = slices.Insert(project.Specs, 0, project.Gateway(f.Gateways.Image()))
	}
	if err := cmp.Or(roomFor(f.Roster, project.Specs), f.Roster.NeedEngine()); err != nil {
		return api.Operation{}, err
	}
	if err := f.RefuseDuplicates(project); err != nil {
		return api.Operation{}, err
	}
	return f.Submit(c, fleet.Request{
		Ask: plan.Ask{
			RunOptions: req.RunOptions, Verb: plan.DoApply, Project: project.Name, Specs: project.Specs, Services: project.Services,
			Inactive: req.Inactive, Prune: req.Prune, Takeover: req.Takeover,
		},
		Admit: func(tx *store.Tx, operation string) error { return f.Gateways.Apply(tx, operation, project) },
	}, req.RegistryAuth, slices.Concat(project.Warnings, f.ScheduleNotes(project.Specs, req.Takeover), f.Gateways.Changes(project)))
}
