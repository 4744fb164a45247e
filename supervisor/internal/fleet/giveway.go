package fleet

import (
	"fmt"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
)

// A renamed service is a new agent that needs the port and the data of an old one. The old one is pruned only after
// the whole run has succeeded, so it gives way first: it is stopped, and comes back if its successor does not come up.

// makeRoom drains and stops the agents that hold what this one needs.
func (it *item) makeRoom() (api.Change, error) {
	r := it.run
	if it.member.Displaces == nil && it.member.Holders == nil || !it.Preview().Has(plan.Start) {
		return api.Change{}, nil
	}
	if why := it.stillHeld(nil); why != "" {
		return api.Change{Outcome: api.Skipped, Reason: api.SkipHeld}, api.Errorf(api.NameTaken, "%s was left as it is: %s", it.Agent, why)
	}
	for _, old := range it.member.Displaces {
		place := r.Queue.EnterPart(it.Context(), r.op, old, queue.GiveWay)
		result, err := it.take(r.Path.New(place, change.Request{
			Request: plan.Request{Verb: plan.DoGiveWay, Fleet: true}, GivesWayTo: r.byName[old].member.Successors, Force: it.Force,
		}, it))
		place.Leave()
		if err != nil {
			return change.SkipFor(err), fmt.Errorf("%s must wait for %s to stop: %w", it.Agent, old, err)
		}
		if e, known := r.Roster.Get(old); known && result.Outcome == api.Skipped && e.Desired == api.StateRunning {
			return api.Change{Outcome: api.Skipped, Reason: api.SkipHeld}, api.Errorf(api.NameTaken,
				"%s was left as it is: it needs what %s holds, and a later request has kept that running", it.Agent, old)
		}
		if result.Outcome == api.Stopped {
			r.op.Note("%s was stopped first, since %s needs what it held", old, it.Agent)
		}
	}
	return api.Change{}, nil
}

// stillHeld says what the item needs that a running agent has not given up, if anything. In a dry run, forecast
// holds the outcomes of the items before it.
func (it *item) stillHeld(forecast map[string]api.Outcome) string {
	e, _ := it.run.Roster.Get(it.Agent)
	for _, name := range it.member.Holders {
		holder, known := it.run.Roster.Get(name)
		if !known || !holder.Up() || holder.Good == nil || plan.Starts(forecast[name]) {
			continue
		}
		if what := plan.NewlyContested(e, *it.Spec, holder.Good.Spec); what != "" {
			return fmt.Sprintf("it needs %s, which %s still holds; if the two are to swap, stop one of them first", what, name)
		}
	}
	return ""
}

// restartIfNotReplaced starts an agent again that was stopped for a successor which did not come up. If that fails, the
// healer takes over.
func (r *run) restartIfNotReplaced(name string) {
	if r.Tasks.Context().Err() != nil || !r.Path.EndGivingWay(name) {
		return
	}
	place := r.Queue.EnterPart(r.Tasks.Context(), r.op, name, queue.FleetRestart)
	defer place.Leave()
	result, err := r.Path.New(place, change.Request{Request: plan.Request{Verb: plan.DoResume, Fleet: true}}, nil).Run()
	if err == nil && plan.Starts(result.Outcome) {
		r.op.Note("%s was started again, since nothing took its place", name)
	} else if e, known := r.Roster.Get(name); known && !e.Up() {
		r.op.Note("%s should run again, since nothing took its place, but has not started yet", name)
	}
}
