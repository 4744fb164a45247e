package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
)

// item is one agent's part in a run.
type item struct {
	change.Change
	run        *run
	row        api.Row
	after      []*item  // those that must be done first
	displaces  []*item  // those that are to be pruned, and hold what it needs
	holders    []string // those that stay, and are to give up what it needs
	successors []string // the agents that need what it holds, if it is to be pruned

	// Under run.mu.
	image string // the one that it moves to, if it is to be gated
	stops bool
	slot  bool
	done  bool
}

// prepare gets the item's image. For a new spec it also finds out, before any agent has changed, whether the
// engine can run it.
func (it *item) prepare() error {
	if err := it.run.Path.ResolveTarget(&it.Change); err != nil {
		return err
	}
	if err := it.run.Path.CheckData(&it.Change); err != nil {
		return err
	}
	if expected := it.expect(); it.Spec != nil && expected.Has(plan.Create) {
		return it.run.Engine.Prepare(it.Context(), *it.Spec)
	}
	return nil
}

// expect notes what the item is likely to do, which decides its slot and whether it is a canary.
func (it *item) expect() plan.Plan {
	expected, image := it.run.Path.Preview(&it.Change), ""
	if expected.Has(plan.Gate) {
		image = expected.Target.Image
	}
	if image != it.image {
		it.stepAside()
	}
	it.run.mu.Lock()
	defer it.run.mu.Unlock()
	it.stops, it.image = expected.Stops, image
	return expected
}

func (it *item) unblocked() bool {
	it.run.mu.Lock()
	defer it.run.mu.Unlock()
	return !slices.ContainsFunc(it.after, func(before *item) bool { return !before.done })
}

func (it *item) looksBusy() bool {
	return it.stops && !it.Force && (it.run.Drain.Working(it.Agent) != nil || it.run.Locks.Claimed(locks.TurnKey(it.Agent)))
}

func (it *item) perform() (api.Change, error) {
	it.Undone = it.run.undone(it.dependencies())
	if it.run.req.Scheduled && it.image != "" {
		if name := it.failedDependency(); name != "" {
			e, _ := it.run.Roster.Get(it.Agent)
			if e.Agent != nil && !e.MustRestart && !e.Detached {
				return plan.HeldBack(e, plan.Need{Agent: name, Why: "failed its own upgrade"})
			}
		}
	}
	var result api.Change
	err := it.reasonToSkip()
	if err == nil {
		result, err = it.changeWithFiles()
	}
	if errors.Is(err, errPaused) {
		return skippedAsPaused, nil
	}
	if errors.Is(err, errOptedOut) {
		return api.Change{Outcome: api.Skipped, Reason: api.SkipSuperseded, Notes: []string{err.Error()}}, nil
	}
	if _, distrusted := errors.AsType[distrustedError](err); distrusted {
		result = api.Change{Outcome: api.Skipped, Reason: api.SkipRejected}
	}
	return result, err
}

// reasonToSkip says why the run leaves the agent alone, if it does. It is asked before the drain, and again with the slot.
func (it *item) reasonToSkip() error {
	return cmp.Or(it.spareOptedOut(), it.sparePaused(), it.spareFromRejected())
}

func (it *item) makeRoomAndRun() (api.Change, error) {
	if result, err := it.makeRoom(); err != nil {
		return it.WithRealCause(result, err)
	}
	return it.run.Path.Run(&it.Change)
}

// guard runs fn and ends the item with its result. A panic ends the whole run.
func (it *item) guard(fn func() (api.Change, error)) {
	var result api.Change
	var failure error
	bug := ops.Guard(it.Op.Log, func() error {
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
	interrupted := errors.Is(err, errStopping) || err != nil && !it.PastCancelPoint() && r.ctx.Err() != nil && errors.Is(err, context.Cause(r.ctx))
	if errors.Is(err, ops.ErrShutdown) {
		r.abort(err) // even a cancelled run is left for the next boot, which counts this agent
	}
	if interrupted || errors.Is(err, ops.ErrShutdown) {
		it.report(api.PhaseWaiting, "")
		return
	}
	result, err = it.forgiveSkippedGateway(change.WithFinalOutcome(result, err), err)
	if err != nil && result.Outcome != api.Skipped && !r.req.KeepGoing {
		r.stop(api.StopAgentFailed)
	}
	it.report(api.PhaseDone, "")
	it.row.Change, it.row.Error = result, ops.ErrorOf(err)
	if err := r.count(r.op, it.row); err != nil {
		r.abort(err)
	}
	it.Leave()
	for _, old := range it.displaces {
		if err != nil && len(old.successors) == 1 {
			r.restartIfNotReplaced(old.Agent)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	it.done = true
	if e, known := r.Roster.Get(it.Agent); known && e.Good != nil && e.Up() && err == nil && (result.Outcome == api.Recreated || result.Outcome == api.Created) {
		r.proven[e.Good.Image] = true
	}
	r.moved.Notify()
}

// report updates the item's row among those that remain.
func (it *item) report(phase api.Phase, progress string) {
	same := len(it.row.Timeline) > 0 && it.row.Timeline[len(it.row.Timeline)-1].Phase == phase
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
