package fleet

import (
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
)

// makeItems makes an item for each row, with its place in its agent's order, and decides which go before which.
func (r *run) makeItems(rows []api.Row) {
	specs := map[string]*spec.Spec{}
	for i, s := range r.req.Specs {
		specs[s.Name] = &r.req.Specs[i]
	}
	byName := map[string]*item{}
	for _, row := range rows {
		it := r.newItem(row, specs[row.Agent])
		r.items, byName[row.Agent] = append(r.items, it), it
	}
	for _, it := range r.items {
		for _, dep := range it.dependencies() {
			switch other := byName[dep.Agent]; {
			case other == nil || other.Removes() != it.Removes():
			case it.Removes(), other.isOptionalGateway(): // dependents go first
				other.waitFor(it)
			default:
				it.waitFor(other)
			}
		}
	}
	if r.applies {
		r.orderByContested()
	}
}

func (r *run) newItem(row api.Row, s *spec.Spec) *item {
	it := &item{run: r, row: row}
	verb, kind := r.req.Verb, queue.FleetRestart
	switch e, known := r.Roster.Get(row.Agent); {
	case s != nil:
		kind = queue.Apply
	case r.applies:
		verb, kind = plan.DoDelete, queue.Prune
	case !known || r.resumes || r.asked(e):
	case !e.Up() && r.mayRunJob(e) && plan.GraphOf(r.Roster.All(), nil).Awaited(row.Agent):
		verb = plan.DoUpgrade
	default:
		verb = plan.DoRestartDependent
	}
	if r.req.DryRun {
		kind = queue.DryRun
	}
	it.Change = change.Change{
		Place:   r.Queue.EnterPart(r.ctx, r.op, row.Agent, kind),
		Request: plan.Request{Verb: verb, Fleet: true, Retry: r.req.Retry, NoCheckpoint: r.req.NoCheckpoint, AwaitReady: !r.resumes},
		Spec:    s, Incoming: r.req.Specs, Takeover: r.req.Takeover, Force: r.req.Force, Images: r.images, Report: it.report,
		Hooks: change.Hooks{
			StepAside: it.stepAside, TakeSlot: it.takeSlot, RefreshLease: r.refreshLease, ReleaseSlot: it.releaseSlot, StillWanted: it.spareOptedOut,
		},
	}
	if !r.req.DryRun {
		it.report(api.PhaseWaiting, "")
	}
	return it
}

// orderByContested makes sure that no agent starts while another still holds its port or address. An agent that is to
// be pruned is stopped first, also where the two share data. An agent that stays, and gives the port up, is changed
// first.
func (r *run) orderByContested() {
	for _, it := range r.items {
		e, _ := r.Roster.Get(it.Agent)
		if it.Spec == nil || e.Agent != nil && e.Good != nil && e.Good.Hash == it.Spec.Hash() {
			continue
		}
		for _, other := range r.items {
			holder, known := r.Roster.Get(other.Agent)
			if other == it || !known || plan.NewlyContested(e, *it.Spec, holder.Spec) == "" {
				continue
			}
			if other.Removes() {
				it.displaces, other.successors = append(it.displaces, other), append(other.successors, it.Agent)
			} else if plan.Contested(*it.Spec, *other.Spec) == "" {
				it.holders = append(it.holders, other.Agent)
				it.waitFor(other)
			}
		}
	}
}

func (it *item) dependencies() []spec.Dependency {
	if it.Spec != nil {
		return it.Spec.DependsOn
	}
	if e, known := it.run.Roster.Get(it.Agent); known {
		return e.Spec.DependsOn
	}
	return nil
}

// waitFor leaves out an order that would close a cycle. Specs that were stored one at a time can form one,
// and a run must still end.
func (it *item) waitFor(other *item) {
	if !other.comesAfter(it, map[*item]bool{}) {
		it.after = append(it.after, other)
	}
}

func (it *item) comesAfter(other *item, seen map[*item]bool) bool {
	if it == other || seen[it] {
		return it == other
	}
	seen[it] = true
	return slices.ContainsFunc(it.after, func(before *item) bool { return before.comesAfter(other, seen) })
}
