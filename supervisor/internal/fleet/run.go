package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks/wake"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/group"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
)

// DefaultParallel is how many agents a run has down at once. More is no faster on one engine, and only adds downtime.
const DefaultParallel = 4

// errStopping ends the waits of agents that a run has not yet touched.
var errStopping = errors.New("the run is stopping")

// run changes many agents. Its progress is stored as its operation's result, which is all that resuming needs.
type run struct {
	*Fleet
	op     *ops.Op
	req    Request
	lease  *locks.Claim // nil for a resume and for a request by name, which need none
	images *change.Images
	groups func() group.Groups
	items  []*item
	byName map[string]*item
	ctx    context.Context // ends with the operation's, or when the run begins no more agents
	cancel context.CancelCauseFunc
	moved  wake.Signal

	refreshing chan struct{} // full while the lease is written; mu would make every item wait for a slow disk

	own        *item // in a run of one: the operation's own agent
	ownFailure error

	mu         sync.Mutex
	free       int                    // slots: how many more agents may be down
	canaries   map[string]*item       // by image: the agent that is trying it
	proven     map[string]bool        // images that have passed a gate in this run
	outcomes   map[string]api.Outcome // of the agents that are done
	undone     map[string]bool        // those among them that ended with an error
	abortCause error                  // what ended the run abnormally
}

func (f *Fleet) newRun(ctx context.Context, op *ops.Op, req Request) *run {
	r := &run{
		Fleet: f, op: op, req: req, lease: op.Claim(locks.FleetKey()),
		images: f.Path.NewImages(op, change.ImageOptions{Refresh: req.Pull, DryRun: req.DryRun, Upgrades: req.Verb == plan.DoUpgrade, Unattended: req.Scheduled}, f.Roster.All()...),
		free:   cmp.Or(req.Parallel, DefaultParallel), canaries: map[string]*item{}, proven: map[string]bool{},
		byName: map[string]*item{}, outcomes: map[string]api.Outcome{}, undone: map[string]bool{}, refreshing: make(chan struct{}, 1),
	}
	r.groups = sync.OnceValue(func() group.Groups { return plan.Groups(f.Roster.All(), req.Ask) })
	r.images.UsePicks(req.Picks)
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	return r
}

// close gives up the places of the items that were never reached.
func (r *run) close() {
	r.cancel(nil)
	for _, it := range r.items {
		if it != r.own {
			it.Leave()
		}
	}
}

func (r *run) perform() error {
	if err := r.retakeLease(); err != nil {
		return err
	}
	if err := r.list(); err != nil {
		return err
	}
	if r.op.Resumed {
		r.finishBegun()
	}
	if r.op.Record().Result.StoppedEarly != nil {
		r.cancel(errStopping)
	}
	// Every image comes first, so that a pull that fails finds nothing stopped.
	for _, it := range r.items {
		if row, blocked := r.req.Blocked[it.Agent]; blocked && !it.done {
			it.end(row.Change, errorOf(row))
		}
		if !it.done && r.ctx.Err() == nil {
			if err := it.getImage(); err != nil {
				it.end(it.Result(err))
			}
		}
	}
	if err := r.reorder(); err != nil {
		return err
	}
	var changed, pruned []*item
	for _, it := range r.items {
		if it.Removes() {
			pruned = append(pruned, it)
		} else {
			changed = append(changed, it)
		}
	}
	r.dispatch(changed)
	if r.finalError() == nil {
		r.dispatch(slices.Clone(pruned))
	}
	for _, it := range pruned {
		r.restartIfNotReplaced(it.Agent)
	}
	return r.finalError()
}

// retakeLease writes a resumed run's lease again, once the engine is there to be asked.
func (r *run) retakeLease() error {
	if !r.op.Resumed {
		return nil
	}
	// Not the operation's context: even a cancelled run must count the agents that it had begun.
	if err := r.Roster.AwaitEngine(r.Tasks.Context()); err != nil || r.lease == nil {
		return err
	}
	_, err := r.lease.Take(r.Tasks.Context(), 0)
	if api.CodeOf(err) == api.LeaseHeld {
		r.stop(api.StopLeaseLost)
		return nil
	}
	return err
}

// finishBegun finishes the swaps that the last process was in the middle of, even if the run has been cancelled.
func (r *run) finishBegun() {
	var wg sync.WaitGroup
	for _, it := range r.items {
		if e, known := r.Roster.Get(it.Agent); known && e.BegunBy(r.op.ID) {
			wg.Go(func() {
				it.guard(func() (api.Change, error) {
					err := it.Finish()
					if !it.Over() && err == nil {
						err = errStopping // so it is not counted, and is dispatched with the others
					}
					return it.Result(err)
				})
			})
		}
	}
	wg.Wait()
}

// dispatch starts each agent when those it depends on are done and a slot is free. Agents known to be busy
// come last, and then drain together, holding no slot.
func (r *run) dispatch(items []*item) {
	ctx := r.ctx
	var wg sync.WaitGroup
	defer r.workAhead(items)()
	defer wg.Wait()
	launch := func(it *item) { wg.Go(it.performUnit) }
	waiting := slices.DeleteFunc(items, func(it *item) bool { return it.lead() != it || it.done && !it.isGrouped() })
	for len(waiting) > 0 && ctx.Err() == nil {
		moved := r.moved.Next()
		var later, busy []*item
		idleLeft := false
		for _, it := range waiting {
			switch {
			case !it.unblocked():
				later = append(later, it)
			case it.looksBusy():
				busy = append(busy, it)
			case it.trySlot():
				launch(it)
			default:
				later, idleLeft = append(later, it), true
			}
		}
		waiting = later
		if idleLeft {
			waiting = append(waiting, busy...)
		} else {
			for _, it := range busy {
				launch(it)
			}
		}
		if len(waiting) > 0 {
			select {
			case <-moved:
			case <-ctx.Done():
			}
		}
	}
}

// refreshLease is called before each agent is touched, so at most `parallel` agents overlap with a new holder.
func (r *run) refreshLease() error {
	if r.lease == nil {
		return nil
	}
	r.refreshing <- struct{}{}
	defer func() { <-r.refreshing }()
	err := r.lease.Refresh()
	if api.CodeOf(err) == api.LeaseAbsent {
		err = r.lease.Reacquire()
		if err == nil {
			r.op.Update(func(record *ops.Record) { record.Result.LeaseReacquired = true })
		}
	}
	switch api.CodeOf(err) {
	case "":
	case api.LeaseForeign:
		r.stop(api.StopLeaseLost)
		return errStopping
	default:
		r.op.Degrade() // the in-process lock still excludes a second run
	}
	return nil
}

// stop begins no more agents. Those that have been touched finish or roll back.
func (r *run) stop(why api.StopReason) {
	r.op.Update(func(record *ops.Record) { record.Result.StoppedEarly = cmp.Or(record.Result.StoppedEarly, &why) })
	r.cancel(errStopping)
}

// finalError is the run's error: nil only if it has left nothing undone so far.
func (r *run) finalError() error {
	ctx, result := r.op.Context(), r.op.Record().Result
	switch {
	case r.aborted() != nil:
		return r.aborted()
	case ctx.Err() != nil && (len(result.Remaining) > 0 || api.CodeOf(context.Cause(ctx)) == api.Halted):
		return context.Cause(ctx)
	case result.StoppedEarly != nil && *result.StoppedEarly == api.StopLeaseLost:
		return ops.Partial{Err: api.Errorf(api.LeaseForeign,
			"someone else took the fleet's lease, so the run stopped after %d of %d agents; see `drover lock ls`, then run it again",
			result.Processed, result.Total)}
	}
	return undoneError(result.Run)
}

// abort ends the run abnormally.
func (r *run) abort(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abortCause = cause
	r.cancel(errStopping)
}

func (r *run) aborted() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.abortCause
}
