package change

import (
	"cmp"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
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

// Forecast makes the change's decision and changes nothing. earlier holds the outcomes that the same dry run has
// forecast for other agents.
func (c *Change) Forecast(earlier map[string]api.Outcome) (f Forecast, err error) {
	if err := c.ResolveTarget(); err != nil {
		return f, err
	}
	e, err := c.foresee()
	switch {
	case err != nil:
		return f, err
	case e.Agent == nil:
		return Forecast{Result: c.goneResult()}, nil
	case c.Locks.Held(locks.StartKey(c.Agent)):
		return Forecast{Result: api.Change{Outcome: api.Skipped, Reason: api.SkipHeld}}, nil
	}
	if err := c.lookAtUnmanaged(); err != nil {
		return f, err
	}
	var need *plan.Need
	if f.Entry, f.Plan, need = plan.Foresee(e, c.Request.Request, earlier, c.lookAhead); need != nil {
		if result, _ := plan.HeldBack(e, *need); result.Outcome == api.Failed {
			return Forecast{}, api.Errorf(api.NotRunning, "%s could not be created, because its dependency %s %s", c.Agent, need.Agent, need.Why)
		}
		why := "it would be left as it is, because its dependency " + need.Agent + " " + need.Why
		return Forecast{Result: api.Change{Outcome: api.Skipped, Reason: api.Dependency, Notes: []string{why}}}, nil
	}
	f.Result = api.Change{Outcome: f.Plan.Outcome, Reason: f.Plan.Reason, Changed: c.changedKeys(f.Entry)}
	f.Result.Notes, err = c.DataNotes()
	f.Result.Notes = append(c.knownNotes(f), f.Result.Notes...)
	if err = cmp.Or(f.Plan.Refusal, err); err != nil {
		return f, err
	}
	if f.Plan.Has(plan.Create) {
		f.Result.From, f.Result.To = history.Versions(e.Good, f.Plan.Target)
	} else if !f.Plan.Has(plan.Load) {
		return f, nil
	}
	return f, c.forecastWayBack(&f)
}

// lookAhead is lookup for a dry run. An apply stores the new spec of a stopped agent, though it does not start it.
func (c *Change) lookAhead(name string) (roster.Entry, bool) {
	e, known := c.lookup(name)
	if i := slices.IndexFunc(c.Incoming, func(s spec.Spec) bool { return s.Name == name }); i >= 0 && e.Agent != nil && e.Desired == api.StateStopped {
		e.Agent = new(*e.Agent)
		history.SetSpec(e.Agent, c.Incoming[i])
	}
	return e, known
}

// foresee returns the agent as the change would take it on.
func (c *Change) foresee() (e roster.Entry, err error) {
	e, known := c.Roster.Get(c.Agent)
	if !known {
		e, err = c.Roster.Look(c.Context(), c.Agent)
	}
	if err == nil && c.Spec != nil {
		e, _, err = c.adopt(e)
	}
	return e, err
}

// forecastWayBack adds which revision a rollback goes to, and what a restore does to the data.
func (c *Change) forecastWayBack(f *Forecast) error {
	result := &f.Result
	if c.GoesBack() {
		which, err := c.back(f.Entry).Notes(c.Store, f.Entry.Agent)
		if err != nil {
			return err
		}
		result.Notes = append(which, result.Notes...)
	}
	if c.GoesBack() && !c.Roster.HasImage(c.Context(), c.Target.Image) {
		how := "it came from no registry, so the rollback would fail"
		if c.Target.Digest != "" {
			how = "would be pulled as " + c.Target.Digest
		}
		result.Notes = append(result.Notes, "its image is no longer on this host, and "+how)
	}
	s := c.subject(f.Entry, f.Plan)
	if s.Load != nil {
		restored, err := c.Data.DryRun(c.Context(), s, c.Op.Say)
		if err != nil {
			return err
		}
		result.Restored = &restored
	}
	if s.Load == nil && c.files.choice == nil || !f.Plan.Has(plan.Create) {
		return nil
	}
	lost, err := c.LostFiles(f.Entry, f.Plan)
	result.Notes = slices.Concat(result.Notes, c.files.notes(f.Entry, "would be"), lost)
	return err
}

// DryRun returns the forecast of a rollback or a restore.
func (c *Change) DryRun() (api.Change, error) {
	f, err := c.Forecast(nil)
	if c.result = f.Result; err == nil && f.Plan.Has(plan.Create) {
		c.result.Outcome = api.Planned
	}
	return c.result, cmp.Or(err, c.skipError())
}
