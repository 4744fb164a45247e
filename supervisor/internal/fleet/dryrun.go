package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// lostFilesShown bounds the list of files that a takeover would lose.
const lostFilesShown = 50

// dryRun reports what the run would do, from the same decisions. It takes no lease and changes nothing.
func (r *run) dryRun() error {
	if err := r.list(); err != nil {
		return err
	}
	if r.req.Pull {
		r.op.Note("a dry run pulls nothing, so agents whose image has a newer version in its registry are not shown as drifted")
	}
	outcomes := map[string]api.Outcome{}
	var visit func(*item)
	visit = func(it *item) {
		if it.done || r.ctx.Err() != nil {
			return
		}
		it.done = true
		for _, before := range it.after {
			visit(before)
		}
		forecast, err := r.Path.DryRun(&it.Change, outcomes)
		row := api.Row{Agent: it.Agent, Change: forecast.Result}
		if err == nil && forecast.Entry.Agent != nil {
			row.Notes, err = it.caveats(r.ctx, forecast.Entry, forecast.Plan)
		}
		if err != nil {
			row.Outcome, row.Error = api.Failed, ops.ErrorOf(ops.RealCause(r.ctx, err))
		}
		outcomes[it.Agent] = row.Outcome
		r.op.Update(func(record *ops.Record) { tally(record.Result.Run, row) })
	}
	for _, it := range r.items {
		visit(it)
	}
	return r.conclusion()
}

// caveats are the lines of a plan beyond its outcome.
func (it *item) caveats(ctx context.Context, e roster.Entry, decision plan.Plan) (notes []string, err error) {
	r := it.run
	if r.Drain.Working(it.Agent) != nil && decision.Stops {
		if it.Force {
			notes = append(notes, "it is busy, and --force would cut that work off")
		} else {
			notes = append(notes, fmt.Sprintf("it is busy, so the run would wait for it, for up to %s", e.Spec.DrainTimeout()))
		}
	}
	for _, old := range it.displaces {
		if decision.Has(plan.Start) {
			notes = append(notes, old.Agent+" holds what it needs, so would be stopped first, and started again if this fails")
		}
	}
	if !decision.Has(plan.Create) {
		return notes, nil
	}
	if s := decision.Target.Spec; decision.Target.Image == "" && s.PullPolicy == "never" {
		notes = append(notes, fmt.Sprintf("the image %s is missing, and must be built or loaded", s.Image))
	} else if decision.Target.Image == "" {
		notes = append(notes, fmt.Sprintf("the image %s is missing, and would be pulled", s.Image))
	}
	checked, err := r.Engine.Check(ctx, decision.Target.Spec)
	notes = append(notes, checked...)
	if err != nil || !e.IsTaken(e.Named) {
		return notes, err
	}
	lost, err := r.Engine.Diff(ctx, e.Named.ID)
	for _, file := range slices.Concat(decision.Target.Spec.Configs, decision.Target.Spec.Secrets) { // copied in again
		lost = slices.DeleteFunc(lost, func(path string) bool { return path == file.Target })
	}
	if len(lost) > lostFilesShown {
		lost = append(lost[:lostFilesShown], fmt.Sprintf("and %d more (see `docker diff %s`)", len(lost)-lostFilesShown, it.Agent))
	}
	if len(lost) > 0 {
		notes = append(notes, "these files are outside any volume, and would be lost: "+strings.Join(lost, ", "))
	}
	return notes, err
}
