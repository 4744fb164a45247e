package fleet

import (
	"context"
	"fmt"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// dryRun reports what the run would do, from the same decisions. It takes no lease and changes nothing.
func (r *run) dryRun() error {
	if err := r.list(); err != nil {
		return err
	}
	if r.req.Pull {
		r.op.Note("a dry run pulls nothing, so an agent whose own tag has moved in its registry may not be shown")
	}
	for _, it := range r.items {
		if it.ResolveTarget() == nil { // a failure comes again in its forecast
			it.expect()
		}
	}
	if err := r.reorder(); err != nil {
		return err
	}
	r.forecast(func(it *item) (api.Change, error) {
		it.Undone = r.undoneAmong(it.dependencies())
		return it.forecast(r.outcomes)
	}, func(it *item, result api.Change, err error) {
		r.undone[it.Agent] = it.UndoesRollback
		row := api.Row{Agent: it.Agent, Change: result}
		if err != nil {
			row.Outcome, row.Error = api.Failed, ops.ErrorOf(ops.RealCause(r.ctx, err))
		}
		if r.outcomes[it.Agent] = row.Outcome; row.Outcome == api.Recreated && !it.Preview().Has(plan.Start) {
			r.outcomes[it.Agent] = api.Unchanged // to its dependents, since it stays stopped
		}
		r.op.Update(func(record *ops.Record) { tally(record.Result.Run, row) })
	})
	return r.finalError()
}

// forecast calls tell with the forecast for each item, in order.
func (r *run) forecast(forecast func(*item) (api.Change, error), tell func(*item, api.Change, error)) {
	r.noteGroups()
	for _, it := range r.items {
		if r.ctx.Err() == nil && it == it.unit[0] {
			it.forecastUnit(forecast, tell)
		}
	}
}

// forecast is the item's row in a plan. outcomes holds those of the items before it.
func (it *item) forecast(outcomes map[string]api.Outcome) (api.Change, error) {
	if row, blocked := it.run.req.Blocked[it.Agent]; blocked {
		return row.Change, errorOf(row)
	}
	for _, name := range it.after {
		if plan.Starts(outcomes[name]) {
			it.Proven = append(it.Proven, it.run.byName[name].image)
		}
	}
	if it.spareFromRejected() != nil && !slices.Contains(it.Proven, it.image) {
		why := fmt.Sprintf("its new image failed or was rolled back on %s, where this apply cannot try it again", it.run.agentThatRejected(it.image))
		return api.Change{Outcome: api.Skipped, Reason: api.SkipRejected, Notes: []string{why}}, nil
	}
	f, err := it.Forecast(outcomes)
	if err != nil || f.Entry.Agent == nil {
		return f.Result, err
	}
	if why := it.stillHeld(outcomes); why != "" && f.Plan.Has(plan.Start) {
		return api.Change{Outcome: api.Skipped, Reason: api.SkipHeld, Notes: []string{why}}, nil
	}
	result := f.Result
	if it.Spec != nil && result.Outcome == api.Unchanged {
		check := it.checkFiles()
		result.Notes = append(result.Notes, check.notes...)
		if check.replaced {
			result.Outcome, f.Plan.Stops = api.Restarted, true
		}
	}
	result = it.Spared(result)
	if note := it.rejectionNote(f.Entry, f.Plan); note != "" {
		result.Notes = append(result.Notes, note)
	}
	if c := f.Entry.Named; f.Entry.IsTaken(c) && c.Failing() {
		result.Notes = append(result.Notes, "its container is unhealthy now, and the new one must pass its health check to take over")
		result.Logs = c.Probe.Output // an agent's output, so not among the notes, which viewers read
	} else if f.Entry.IsTaken(c) && c.Status == engine.Restarting {
		result.Notes = append(result.Notes, "its container keeps exiting now, and the new one must stay up to take over; see `docker logs "+it.Agent+"`")
	}
	notes, err := it.caveats(it.run.ctx, f.Entry, f.Plan)
	result.Notes = append(result.Notes, notes...)
	return result, err
}

// caveats are the lines of a plan beyond its outcome.
func (it *item) caveats(ctx context.Context, e roster.Entry, decision plan.Plan) (notes []string, err error) {
	r := it.run
	if r.Path.Drain.Working(it.Agent) != nil && decision.Stops {
		if it.Force {
			notes = append(notes, "it is busy, and --force would cut that work off")
		} else {
			notes = append(notes, fmt.Sprintf("it is busy, so the run would wait for it, for up to %s", e.Spec.DrainTimeout()))
		}
	}
	for _, old := range it.member.Displaces {
		if decision.Has(plan.Start) {
			notes = append(notes, old+" has a port, an address or data that it needs, so would be stopped first, and started again if this fails")
		}
	}
	if !decision.Has(plan.Create) {
		return notes, nil
	}
	if s := decision.Target.Spec; decision.Target.Image == "" && s.IsGateway() {
		notes = append(notes, "its image would be made from drover's own binary")
	} else if decision.Target.Image == "" && s.PullPolicy == "never" {
		notes = append(notes, fmt.Sprintf("the image %s is missing, and must be built or loaded", s.Image))
	} else if decision.Target.Image == "" {
		notes = append(notes, fmt.Sprintf("the image %s is missing, and would be pulled", s.Image))
	}
	checked, err := r.Engine.Check(ctx, decision.Target.Spec)
	notes = append(notes, checked...)
	if err != nil || !e.IsTaken(e.Named) {
		return notes, err
	}
	lost, err := it.LostFiles(e, decision)
	return append(notes, lost...), err
}
