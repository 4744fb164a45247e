package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
)

// list makes the run's unprocessed items. It chooses them once, under the lease, and a resumed run keeps that choice.
func (r *run) list() error {
	if r.op.Record().Result.Total == 0 {
		rows, err := r.choose()
		if r.op.Context().Err() != nil {
			return context.Cause(r.op.Context())
		}
		if err != nil {
			return fmt.Errorf("list the agents: %w", err)
		}
		r.op.Update(func(record *ops.Record) { record.Result.Total, record.Result.Remaining = len(rows), rows })
		if !r.req.DryRun {
			if err := r.save(); err != nil {
				return err
			}
		}
	}
	result := r.op.Record().Result
	r.req.Chosen, r.outcomes = []string{}, outcomesOf(result.Agents)
	for _, row := range result.Agents {
		r.undone[row.Agent] = row.Error != nil
	}
	for _, row := range result.Remaining {
		r.req.Chosen = append(r.req.Chosen, row.Agent)
	}
	r.follow(plan.Run(r.Roster.All(), r.req.Ask, nil))
	return nil
}

func (r *run) choose() (rows []api.Row, err error) {
	ctx := r.op.Context()
	if err := r.Roster.Refresh(ctx); err != nil {
		return nil, err
	}
	if err := r.pickReleases(ctx); err != nil {
		return nil, err
	}
	var self engine.Container
	if id := r.Roster.Self(); id != "" && r.req.Applies() {
		if self, err = r.Engine.Inspect(ctx, id); err != nil {
			return nil, err
		}
	}
	// Those that are blocked are only reported, so they add no others.
	unblocked := func(e roster.Entry) bool { _, blocked := r.req.Blocked[e.Spec.Name]; return !blocked }
	targets := r.targets(unblocked)
	for name := range r.req.Blocked {
		targets[name] = plan.Target{Err: errStopping}
	}
	for m := range plan.Members(plan.Run(r.Roster.All(), r.req.Ask, targets)) {
		if s := m.Spec; s != nil && (s.Name == self.Name || self.Labels[roster.LabelProject] == s.Project && self.Labels[roster.LabelService] == s.Service) {
			r.op.Note("the service %s is drover's own container, and is left out", s.Service)
		} else {
			rows = append(rows, api.Row{Agent: m.Agent})
		}
	}
	r.noteOrphans()
	return rows, nil
}

// targets gets the images that decide who is in the run, for the agents that pass the filter.
func (r *run) targets(filter func(roster.Entry) bool) map[string]plan.Target {
	targets := map[string]plan.Target{}
	for _, e := range plan.Concerned(r.Roster.All(), r.req.Ask) {
		if filter(e) {
			targets[e.Spec.Name] = r.target(r.ctx, r.images, e)
		}
	}
	return targets
}

func (f *Fleet) target(ctx context.Context, images *change.Images, e roster.Entry) plan.Target {
	revision, err := images.Current(ctx, e)
	return plan.Target{Revision: revision, Distrusted: f.Roster.Distrusted(revision.Image), Err: err}
}

func (r *run) noteOrphans() {
	var names []string
	for _, orphan := range plan.Orphans(r.Roster.All(), r.req.Ask) {
		names = append(names, orphan.Spec.Name)
		for _, s := range r.req.Specs {
			e, _ := r.Roster.Get(s.Name)
			if what := plan.NewlyContested(e, s, orphan.Spec); what != "" && orphan.Up() {
				r.op.Note("%s still holds %s, which %s needs too; with --prune it is stopped first", orphan.Spec.Name, what, s.Name)
			}
		}
	}
	if names != nil {
		r.op.Note("not in the file, and left as they are (--prune removes them): %s", strings.Join(names, ", "))
	}
}

// follow has an item for each member of the units, in their order. A group that changes as one may bring in members that
// the run had not chosen, or has counted already.
func (r *run) follow(units []plan.Unit) {
	r.items = nil
	for _, unit := range units {
		first, leaving := len(r.items), []string(nil)
		for _, m := range unit.Members {
			leaving = append(leaving, m.Displaces...)
			it := r.byName[m.Agent]
			if it == nil || it.done && len(unit.Members) > 1 && !r.undone[m.Agent] {
				it = r.newItem(m)
				r.byName[m.Agent] = it
			}
			it.member, it.after, it.group, r.items = m, unit.After, unit.Group, append(r.items, it)
		}
		for _, it := range r.items[first:] {
			it.unit, it.Leaving = slices.Clone(r.items[first:]), leaving
		}
	}
}

// rowOf returns an agent's row among those that remain. It adds one if there is none.
func (r *run) rowOf(agent string) (row api.Row) {
	r.op.Update(func(record *ops.Record) {
		run := record.Result.Run
		if i := slices.IndexFunc(run.Remaining, func(row api.Row) bool { return row.Agent == agent }); i >= 0 {
			row = run.Remaining[i]
		} else {
			row = api.Row{Agent: agent}
			run.Total, run.Remaining = run.Total+1, append(run.Remaining, row)
		}
	})
	return row
}

// reorder plans the run again, now that its items have their images.
func (r *run) reorder() error {
	targets, before := map[string]plan.Target{}, r.op.Record().Result.Total
	for _, it := range r.items {
		if !it.done {
			targets[it.Agent] = it.target(nil)
		}
	}
	if r.follow(plan.Run(r.Roster.All(), r.req.Ask, targets)); r.req.DryRun || r.op.Record().Result.Total == before {
		return nil
	}
	return r.save()
}

func (r *run) save() error {
	return r.op.Commit(func(tx *store.Tx) error { return r.op.Save(tx, func(*ops.Record) {}) })
}

func (it *item) target(err error) plan.Target {
	return plan.Target{Revision: it.Target, Distrusted: it.Roster.Distrusted(it.Target.Image), Restores: it.Restores, Err: err}
}

func (r *run) newItem(m plan.Member) *item {
	it := &item{run: r, row: api.Row{Agent: m.Agent}, inHand: make(chan struct{}, 1)}
	if r.own == nil {
		it.row = r.rowOf(m.Agent)
	}
	req := change.Request{Request: m.Request, Spec: m.Spec, Takeover: r.req.Takeover, Force: r.req.Force && !r.req.ByName}
	kind := queue.FleetRestart
	switch {
	case r.req.ByName && m.Why == plan.Asked:
		act := Action{ActRequest: r.req.Act}
		act.Data = act.Data && !slices.Contains(r.req.NoData, m.Agent)
		req = act.request(m.Request.Verb)
	case r.req.DryRun:
		kind = queue.DryRun
	case m.Why == plan.Pruned:
		kind = queue.Prune
	case m.Spec != nil:
		kind = queue.Apply
	}
	req.Incoming, req.Images, req.Groups = r.req.Specs, r.images, r.groups
	place := r.Queue.PartOf(r.op, m.Agent)
	if place == nil {
		place = r.Queue.EnterPart(r.ctx, r.op, m.Agent, kind)
	}
	it.Change = r.Path.New(place, req, it)
	if !r.req.DryRun && r.own == nil {
		it.Doing(api.PhaseWaiting, "")
	}
	return it
}
