package change

import (
	"cmp"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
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
	e = plan.After(e, c.Request, earlier)
	f := Forecast{Entry: e, Plan: plan.Decide(e, c.Request)}
	f.Result = api.Change{Outcome: f.Plan.Outcome, Reason: f.Plan.Reason, Changed: c.changedKeys(e)}
	for _, need := range plan.Needs(e, c.Request, f.Plan, p.roster.Get) {
		if need.Binding && (need.State == plan.Unmet || need.State == plan.JobBehind) && !plan.Starts(earlier[need.Agent]) {
			why := "it would be left as it is, because its dependency " + need.Agent + " " + need.Why
			return Forecast{Result: api.Change{Outcome: api.Skipped, Reason: api.Dependency, Notes: []string{why}}}, nil
		}
	}
	f.Result.Notes, err = p.explainData(c)
	return f, cmp.Or(f.Plan.Refusal, err)
}
