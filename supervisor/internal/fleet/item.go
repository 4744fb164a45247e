package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/group"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
)

// item is one agent's part in a run. It observes its change.
type item struct {
	*change.Change
	run    *run
	member plan.Member
	after  []string    // the agents that must be done first
	unit   []*item     // those that it changes with, itself included, in the order in which they start
	group  group.Group // that they are, if they are several
	row    api.Row

	telling sync.Mutex    // a member that recovers its whole group hears of all its mates at once
	inHand  chan struct{} // full while workAhead prepares it, and from when it is performed

	// Under run.mu.
	image string // the one that it moves to, if it is to be gated
	stops bool
	notes bool // its container is to be looked at first
	slot  bool
	done  bool
}

// getImage gets the item's image. For a new spec it also finds out, before any agent has changed, whether the
// engine can run it.
func (it *item) getImage() error {
	if err := it.ResolveTarget(); err != nil {
		return err
	}
	if _, err := it.DataNotes(); err != nil {
		return err
	}
	if expected := it.expect(); it.Spec != nil && expected.Has(plan.Create) {
		return it.run.Engine.Prepare(it.Context(), *it.Spec)
	}
	return nil
}

// expect notes what the item is likely to do, which decides its slot and whether it is a canary.
func (it *item) expect() plan.Plan {
	expected, image := it.Preview(), ""
	if expected.Has(plan.Gate) {
		image = expected.Target.Image
	}
	if image != it.image {
		it.stepAside()
	}
	it.run.mu.Lock()
	defer it.run.mu.Unlock()
	it.stops, it.notes, it.image = expected.Stops, expected.Has(plan.Note), image
	return expected
}

func (it *item) unblocked() bool {
	it.run.mu.Lock()
	defer it.run.mu.Unlock()
	return !slices.ContainsFunc(it.after, func(name string) bool { return !it.run.byName[name].done })
}

func (it *item) looksBusy() bool {
	return slices.ContainsFunc(it.unit, func(it *item) bool {
		return (it.stops || it.isGrouped()) && !it.Force && (it.Drain.Working(it.Agent) != nil || it.Locks.Claimed(locks.TurnKey(it.Agent)))
	})
}

// scheduleNotes say why the schedule skipped an agent.
var scheduleNotes = map[api.Reason]string{
	api.SkipPaused:     "the schedule leaves it alone until `docker unpause`",
	api.SkipSuperseded: "its auto_upgrade was turned off after this run was scheduled",
}

// heldByDependency tells the item's change which of its dependencies the run has left undone. The schedule then leaves it
// on its image.
func (it *item) heldByDependency() (api.Change, error) {
	r := it.run
	e, known := r.Roster.Get(it.Agent)
	r.mu.Lock()
	it.Undone = r.undoneAmong(it.dependencies())
	outcomes := maps.Clone(r.outcomes)
	r.mu.Unlock()
	if it.Scheduled && it.image != "" && known && !e.MustRestart && !e.Detached {
		if name := plan.GraphOf(r.Roster.All(), nil).FailedDependency(it.Agent, outcomes); name != "" {
			return plan.HeldBack(e, plan.Need{Agent: name, Why: "failed its own upgrade"})
		}
	}
	return api.Change{}, nil
}

func (it *item) perform() (api.Change, error) {
	defer it.Close()
	if result, err := it.heldByDependency(); err != nil {
		return result, err
	}
	e, known := it.Roster.Get(it.Agent)
	if it.run.own != nil && it.member.Why == plan.Dependent && (!known || !plan.RestartsForDependency(e)) {
		return api.Change{Outcome: api.Unchanged}, nil
	}
	var result api.Change
	err := it.spareFromRejected()
	if err == nil {
		result, err = it.changeWithFiles()
		result = it.Spared(result)
	}
	if _, distrusted := errors.AsType[distrustedError](err); distrusted {
		result = api.Change{Outcome: api.Skipped, Reason: api.SkipRejected}
	}
	if note := scheduleNotes[result.Reason]; it.Scheduled && note != "" && result.Notes == nil {
		result.Notes = []string{note}
	}
	return result, err
}

// take takes a change through its phases. Between the last two, the item waits for a slot and the run refreshes its lease.
func (it *item) take(c *change.Change) (api.Change, error) {
	defer c.Close()
	return c.Result(change.Repeat(c.Prepare, c.Quiesce, it.takeSlot, it.spareFromRejected, it.run.refreshLease, c.Commit))
}

// guard runs fn and ends the item with its result. A panic ends the whole run.
func (it *item) guard(fn func() (api.Change, error)) {
	var result api.Change
	var failure error
	bug := tasks.Guard(it.Op.Log, func() error {
		result, failure = fn()
		return nil
	})
	if bug != nil {
		failure = bug
		it.run.abort(bug)
	}
	it.end(result, failure)
}

// end counts the item, unless the run stopped before it was touched.
func (it *item) end(result api.Change, err error) {
	r := it.run
	defer it.stepAside() // last, so that nobody begins before a failure has stopped the run
	if errors.Is(err, ops.ErrShutdown) {
		r.abort(err) // even a cancelled run is left for the next boot, which counts this agent
	}
	if r.own != nil {
		it.countInOwn(result, err)
	} else if !it.countAsRow(result, err) {
		return
	}
	if it != r.own || len(r.items) > 1 {
		it.Leave()
	}
	for _, old := range it.member.Displaces {
		if err != nil && len(r.byName[old].member.Successors) == 1 {
			r.restartIfNotReplaced(old)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	it.done, r.undone[it.Agent], r.outcomes[it.Agent] = true, err != nil, asCounted(result, err).Outcome
	if e, known := r.Roster.Get(it.Agent); known && e.Good != nil && e.Up() && err == nil && (result.Outcome == api.Recreated || result.Outcome == api.Created) {
		r.proven[e.Good.Image] = true
	}
	r.moved.Notify()
}

func (it *item) countAsRow(result api.Change, err error) (counted bool) {
	r := it.run
	if errors.Is(err, errStopping) || errors.Is(err, ops.ErrShutdown) || err != nil && !it.PastCancelPoint() && r.ctx.Err() != nil && errors.Is(err, context.Cause(r.ctx)) {
		it.Doing(api.PhaseWaiting, "")
		return false
	}
	switch result = asCounted(result, err); {
	case err == nil:
	case result.Outcome == api.Skipped && it.member.Optional:
		result.Notes, err = append(result.Notes, err.Error()), nil
	case result.Outcome != api.Skipped && !r.req.KeepGoing:
		r.stop(api.StopAgentFailed)
	}
	it.Doing(api.PhaseDone, "")
	it.row.Change, it.row.Error = result, ops.ErrorOf(err)
	if err := r.count(r.op, it.row); err != nil {
		r.abort(err)
	}
	return true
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

// Doing updates the item's row among those that remain.
func (it *item) Doing(phase api.Phase, progress string) {
	if it.run.own != nil {
		it.Op.Say(progress)
		return
	}
	it.telling.Lock()
	defer it.telling.Unlock()
	var last api.Phase
	if n := len(it.row.Timeline); n > 0 {
		last = it.row.Timeline[n-1].Phase
	}
	same := last == phase || last == api.PhaseDown && phase == api.PhaseWaiting && progress != "" // it stays down while its data is saved
	if same && it.row.Progress == progress {
		return
	}
	it.row.Progress = progress
	if !same {
		it.row.Timeline = append(slices.Clip(it.row.Timeline), api.Span{Phase: phase, Since: time.Now().UTC()})
	}
	it.Op.Update(func(r *ops.Record) {
		if i := slices.IndexFunc(r.Result.Remaining, func(row api.Row) bool { return row.Agent == it.Agent }); i >= 0 {
			r.Result.Remaining[i] = it.row
		}
	})
}
