package supervisor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// lostFilesShown bounds the list of files that a takeover would lose.
const lostFilesShown = 50

// rehearse reports what the run would do, from the same decisions. It takes no lease and changes nothing.
func (r *run) rehearse(ctx context.Context) error {
	members, err := r.list(ctx)
	if err != nil {
		return err
	}
	if r.req.Pull {
		r.op.Note("a dry run pulls nothing, so agents whose image has a newer version in its registry are not shown as drifted")
	}
	replaced := map[string]bool{}
	var visit func(*member)
	visit = func(m *member) {
		if m.done || ctx.Err() != nil {
			return
		}
		m.done = true
		for _, dep := range m.after {
			visit(dep)
		}
		row := api.Row{Agent: m.name}
		var err error
		if row.Change, err = m.rehearse(ctx, replaced); err != nil {
			row.Outcome, row.Error = api.Failed, ops.ErrorOf(err)
		}
		replaced[m.name] = row.Outcome == api.Recreated || row.Outcome == api.Restarted
		r.op.Update(func(record *ops.Record) { tally(record.Result.Run, row) })
	}
	for _, m := range members {
		visit(m)
	}
	return r.conclusion(ctx)
}

func (m *member) rehearse(ctx context.Context, replaced map[string]bool) (api.Change, error) {
	r := m.run
	if err := r.aim(ctx, &m.change); err != nil {
		return api.Change{}, err
	}
	e, known := r.roster.Get(m.name)
	var err error
	if !known {
		e, err = r.roster.Look(ctx, m.name)
	}
	if err == nil && m.spec != nil {
		e, _, err = m.adopt(e)
	}
	switch {
	case err != nil:
		return api.Change{}, err
	case e.Agent == nil:
		return gone(&m.change)
	case r.locks.Held(locks.StartKey(m.name)):
		return api.Change{Outcome: api.Skipped, Reason: api.SkipHeld}, nil
	}
	for _, host := range e.Spec.Shares() {
		e.Detached = e.Detached || replaced[host] && e.Named != nil
	}
	m.Bounce = m.followsRestart()
	decision := plan.Decide(e, m.Request)
	result := api.Change{Outcome: decision.Outcome, Reason: decision.Reason, Changed: m.changedKeys(e)}
	if decision.Refusal != nil {
		return result, decision.Refusal
	}
	result.Notes, err = m.caveats(ctx, e, decision)
	return result, err
}

// caveats are the lines of a plan beyond its outcome.
func (m *member) caveats(ctx context.Context, e roster.Entry, decision plan.Plan) (notes []string, err error) {
	r := m.run
	if with, _ := r.drain.working(m.name); with != nil && decision.Stops {
		if m.force {
			notes = append(notes, "it is busy, and --force would cut that work off")
		} else {
			notes = append(notes, fmt.Sprintf("it is busy, so the run would wait for it, for up to %s", e.Spec.DrainTimeout()))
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
	checked, err := r.engine.Check(ctx, decision.Target.Spec)
	if notes = append(notes, checked...); err != nil || !e.IsTaken(e.Named) {
		return notes, err
	}
	lost, err := r.engine.Diff(ctx, e.Named.ID)
	for _, file := range slices.Concat(decision.Target.Spec.Configs, decision.Target.Spec.Secrets) { // copied in again
		lost = slices.DeleteFunc(lost, func(path string) bool { return path == file.Target })
	}
	if len(lost) > lostFilesShown {
		lost = append(lost[:lostFilesShown], fmt.Sprintf("and %d more (see `docker diff %s`)", len(lost)-lostFilesShown, m.name))
	}
	if len(lost) > 0 {
		notes = append(notes, "these files are outside any volume, and would be lost: "+strings.Join(lost, ", "))
	}
	return notes, err
}
