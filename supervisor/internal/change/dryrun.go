package change

import (
	"cmp"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Forecast is what a change would do.
type Forecast struct {
	Result api.Change
	Entry  roster.Entry // the agent as the change would find it
	Plan   plan.Plan
}

// DryRun makes the change's decision and changes nothing. earlier holds the outcomes that the same dry run has
// forecast for other agents.
func (p *Path) DryRun(c *Change, earlier map[string]api.Outcome) (Forecast, error) {
	if err := p.ResolveTarget(c); err != nil {
		return Forecast{}, err
	}
	e, known := p.roster.Get(c.Agent)
	var err error
	if !known {
		e, err = p.roster.Look(c.Context(), c.Agent)
	}
	if err == nil && c.Spec != nil {
		e, _, err = c.adopt(e)
	}
	switch {
	case err != nil:
		return Forecast{}, err
	case e.Agent == nil:
		return Forecast{Result: c.goneResult()}, nil
	case p.locks.Held(locks.StartKey(c.Agent)):
		return Forecast{Result: api.Change{Outcome: api.Skipped, Reason: api.SkipHeld}}, nil
	}
	e = plan.AfterDependencies(e, c.Request, earlier)
	f := Forecast{Entry: e, Plan: plan.Decide(e, c.Request)}
	f.Result = api.Change{Outcome: f.Plan.Outcome, Reason: f.Plan.Reason, Changed: c.changedKeys(e)}
	if f.Plan.Has(plan.Create) {
		f.Result.From, f.Result.To = history.Versions(e.Good, f.Plan.Target)
	}
	if err := p.lookAtUnmanaged(c); err != nil {
		return f, err
	}
	for _, need := range plan.Needs(e, c.Request, f.Plan, p.lookup(c)) {
		if need.CannotBeMet() && !plan.Starts(earlier[need.Agent]) {
			why := "it would be left as it is, because its dependency " + need.Agent + " " + need.Why
			return Forecast{Result: api.Change{Outcome: api.Skipped, Reason: api.Dependency, Notes: []string{why}}}, nil
		}
	}
	f.Result.Notes, err = p.dataNotes(c)
	return f, cmp.Or(f.Plan.Refusal, err)
}

// DryRunAlone makes the forecast of a rollback or a restore the result of its operation.
func (p *Path) DryRunAlone(c *Change) error {
	f, err := p.DryRun(c, nil)
	result := f.Result
	if err != nil || !f.Plan.Has(plan.Create) {
		return c.setResult(result, cmp.Or(err, c.skipError(result)))
	}
	result.Outcome = api.Planned
	if c.GoesBack() {
		which, err := c.Back.Notes(p.db, f.Entry.Agent)
		if err != nil {
			return err
		}
		result.Notes = append(which, result.Notes...)
	}
	if c.GoesBack() && !p.roster.HasImage(c.Context(), c.Target.Image) {
		how := "it came from no registry, so the rollback would fail"
		if c.Target.Digest != "" {
			how = "would be pulled as " + c.Target.Digest
		}
		result.Notes = append(result.Notes, "its image is no longer on this host, and "+how)
	}
	if !f.Plan.Has(plan.Load) {
		return c.setResult(result, nil)
	}
	restored, err := p.data.DryRun(c.Context(), c.subject(f.Entry, f.Plan), c.Op.Say)
	if err != nil {
		return err
	}
	lost, err := p.LostFiles(c.Context(), f.Entry, f.Plan)
	result.Notes, result.Restored = append(result.Notes, lost...), &restored
	return c.setResult(result, err)
}
