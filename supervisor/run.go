package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/wake"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// More than this at once is no faster on one engine, and only adds downtime.
const defaultParallel = 4

// errStopping ends the waits of agents that a run has not yet touched.
var errStopping = errors.New("the run is stopping")

// run takes many agents along the path. Its progress is its operation's result, which is all that resuming needs.
type run struct {
	*path
	op     *ops.Op
	req    fleetRequest
	lease  *locks.Claim // nil for a resume, which needs none
	images *imageSet
	cancel context.CancelCauseFunc
	moved  wake.Signal

	mu       sync.Mutex
	free     int                // slots: how many more agents may be down
	canaries map[string]*member // by image: the agent that is trying it
	proven   map[string]bool    // images that have passed a gate in this run
	broken   error              // what ended the run abnormally
}

func newRun(p *path, op *ops.Op, req fleetRequest) *run {
	r := &run{
		path: p, op: op, req: req, lease: op.Claim(locks.FleetKey()), images: newImageSet(p.core, op, req.Pull),
		free: cmp.Or(req.Parallel, defaultParallel), canaries: map[string]*member{}, proven: map[string]bool{},
	}
	r.images.dry = req.DryRun
	return r
}

func (r *run) perform(parent context.Context) error {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	r.cancel = cancel
	if err := r.retake(); err != nil {
		return err
	}
	members, err := r.list(ctx)
	if err != nil {
		return err
	}
	if r.op.Resumed {
		r.settleBegun(members)
	}
	if r.op.Record().Result.StoppedEarly != nil {
		cancel(errStopping)
	}
	// Every image comes first, so that a pull that fails finds nothing stopped.
	for _, m := range members {
		if !m.done && ctx.Err() == nil {
			if err := m.aim(ctx); err != nil {
				m.end(ctx, api.Change{}, err)
			}
		}
	}
	pruned := func(m *member) bool { return m.Verb == plan.DoDelete }
	r.dispatch(ctx, slices.DeleteFunc(slices.Clone(members), pruned))
	if r.conclusion(parent) == nil {
		r.dispatch(ctx, slices.DeleteFunc(members, func(m *member) bool { return !pruned(m) }))
	}
	return r.conclusion(parent)
}

// retake writes a resumed run's lease again, once the engine is there to be asked.
func (r *run) retake() error {
	if !r.op.Resumed {
		return nil
	}
	// Not the operation's context: even a cancelled run must count the agents that it had begun.
	if err := r.awaitEngine(r.life, r.op); err != nil || r.lease == nil {
		return err
	}
	_, err := r.lease.Take(r.life, 0)
	if api.CodeOf(err) == api.LeaseHeld {
		r.stop(api.StopLeaseLost)
		return nil
	}
	return err
}

// settleBegun finishes the swaps that the last process was in the middle of, whatever else becomes of the run.
func (r *run) settleBegun(members []*member) {
	var wg sync.WaitGroup
	for _, m := range members {
		if e, known := r.roster.Get(m.name); known && begunBy(r.op, e) {
			wg.Go(func() {
				m.guard(context.Background(), func() (api.Change, error) {
					result, over, err := r.settle(&m.change)
					if !over && err == nil {
						err = errStopping // not a result: it takes its place with the others
					}
					return result, err
				})
			})
		}
	}
	wg.Wait()
}

// dispatch starts each agent when those it depends on are done and a slot is free. Agents known to be busy
// come last, and then drain together, holding no slot.
func (r *run) dispatch(ctx context.Context, members []*member) {
	var wg sync.WaitGroup
	defer wg.Wait()
	launch := func(m *member) {
		wg.Go(func() { m.guard(ctx, func() (api.Change, error) { return m.travel(ctx) }) })
	}
	waiting := slices.DeleteFunc(members, func(m *member) bool { return m.done })
	for len(waiting) > 0 && ctx.Err() == nil {
		moved := r.moved.Next()
		var later, busy []*member
		idleLeft := false
		for _, m := range waiting {
			switch {
			case !m.unblocked():
				later = append(later, m)
			case m.looksBusy():
				busy = append(busy, m)
			case m.enter():
				launch(m)
			default:
				later, idleLeft = append(later, m), true
			}
		}
		if waiting = later; idleLeft {
			waiting = append(waiting, busy...)
		} else {
			for _, m := range busy {
				launch(m)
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

// refresh is asked before each agent is touched, so at most `parallel` agents overlap with a new holder.
func (r *run) refresh() error {
	if r.lease == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.lease.Refresh()
	if api.CodeOf(err) == api.LeaseAbsent {
		if err = r.lease.Reacquire(); err == nil {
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

// count stores an agent's result with its audit entry, so that a crash counts it once or not at all.
func (r *run) count(row api.Row) error {
	return r.op.Commit(func(tx *store.Tx) error {
		r.op.Update(func(record *ops.Record) { tally(record.Result.Run, row) })
		entry := ops.ChangeEntry(r.op.Record().Operation, row.Agent, row.Change, row.Error)
		entry.Action = api.ActionFleetAgent
		return cmp.Or(r.op.Save(tx, func(*ops.Record) {}), r.audit.Append(tx, entry))
	})
}

func tally(run *api.Run, row api.Row) {
	run.Remaining = slices.DeleteFunc(run.Remaining, func(other api.Row) bool { return other.Agent == row.Agent })
	run.Agents = append(run.Agents, row)
	run.Processed++
	switch row.Outcome {
	case api.Skipped:
		run.Skipped++
	case api.Failed, api.RolledBack:
		run.Failures++
	case api.Recreated:
		run.Recreated++
		fallthrough
	default:
		run.Successes++
	}
}

// conclusion is the run's error: nil only if it has left nothing undone so far.
func (r *run) conclusion(ctx context.Context) error {
	result := r.op.Record().Result
	r.mu.Lock()
	broken := r.broken
	r.mu.Unlock()
	switch {
	case broken != nil:
		return broken
	case ctx.Err() != nil && (len(result.Remaining) > 0 || api.CodeOf(context.Cause(ctx)) == api.Halted):
		return context.Cause(ctx)
	case result.StoppedEarly != nil && *result.StoppedEarly == api.StopLeaseLost:
		return ops.Partial{Err: api.Errorf(api.LeaseForeign,
			"someone else took the fleet's lease, so the run stopped after %d of %d agents; see `drover lock ls`, then run it again",
			result.Processed, result.Total)}
	}
	return shortfall(result.Run)
}

// shortfall names the first failure or, without one, the first agent that was left undone.
func shortfall(run *api.Run) error {
	undone := slices.DeleteFunc(slices.Clone(run.Agents), func(row api.Row) bool { return row.Error == nil })
	if len(undone) == 0 {
		return nil
	}
	first := undone[max(0, slices.IndexFunc(undone, func(row api.Row) bool { return row.Outcome != api.Skipped }))]
	message := first.Error.Message
	if !strings.Contains(message, first.Agent) {
		message = first.Agent + ": " + message
	}
	if len(undone) > 1 {
		message += fmt.Sprintf(" (%d agents in all were left undone)", len(undone))
	}
	return ops.Partial{Err: &api.Error{Code: first.Error.Code, Message: message}}
}

// abort ends the run abnormally.
func (r *run) abort(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broken = cause
	r.cancel(errStopping)
}

// begunBy reports whether an agent bears the marks of that operation's swap.
func begunBy(op *ops.Op, e roster.Entry) bool {
	for _, c := range e.Own() {
		if c.Labels[roster.LabelOperation] == op.ID {
			return true
		}
	}
	return e.Parked != nil || e.Fallback != nil || e.Failure != nil && e.Failure.Operation == op.ID
}
