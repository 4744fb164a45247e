package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/halt"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

// resumeRequest names the halt that a resume ends, so that it cannot end a later one.
type resumeRequest struct {
	Halt string `json:"halt"`
}

// Halt sets the flag, cancels every operation and stops every agent at once, whatever leases and drains say.
func (f *Fleet) Halt(c api.Caller) (api.Operation, error) {
	return f.submitHalt(c, func(tx *store.Tx, op *ops.Op) error {
		err := f.Core.Halt.Set(tx, op.ID)
		tx.After(f.CancelForHalt)
		return err
	})
}

// HaltAgain stops whatever runs during a halt: after a boot, say.
func (f *Fleet) HaltAgain() (api.Operation, error) {
	return f.submitHalt(ops.System, func(tx *store.Tx, _ *ops.Op) error {
		if f.Core.Halt.Refuse(tx, spec.Spec{}) == nil {
			return errors.New("the halt is over")
		}
		return nil
	})
}

func (f *Fleet) submitHalt(c api.Caller, admit func(*store.Tx, *ops.Op) error) (api.Operation, error) {
	return f.Runner.Submit(ops.Submission{Kind: api.KindHalt, Caller: c, Result: api.Result{Run: &api.Run{}}, Admit: admit})
}

// Resume ends the halt, and starts the agents whose desired state is running.
func (f *Fleet) Resume(c api.Caller) (api.Operation, error) {
	if err := f.Roster.NeedEngine(); err != nil {
		return api.Operation{}, err
	}
	req := &resumeRequest{}
	return f.Runner.Submit(ops.Submission{
		Kind: api.KindResume, Caller: c, Request: req, Result: api.Result{Run: &api.Run{}},
		Admit: func(tx *store.Tx, _ *ops.Op) (err error) {
			req.Halt, err = f.Core.Halt.CalledBy(tx)
			return err
		},
	})
}

// CancelForHalt ends the operations that a halt ends, if there is one. It spares a resume that has not chosen its
// agents: that may be the end of this very halt, cut off by a crash, and it checks for itself.
func (f *Fleet) CancelForHalt() {
	if !f.Core.Halt.Active() {
		return
	}
	resumes := f.Runner.Live(api.KindResume)
	f.Queue.Interrupt(queue.Halt, halt.Err, func(op *ops.Op) bool {
		if slices.Contains(resumes, op) {
			return op.Record().Result.Total > 0
		}
		e, known := f.Roster.Get(op.Agent)
		return !known || e.Spec.Halts()
	})
}

func (f *Fleet) stopAll(ctx context.Context, op *ops.Op) error {
	if op.Resumed {
		if err := f.Roster.AwaitEngine(ctx); err != nil {
			return err
		}
	}
	if !f.Core.Halt.Active() {
		return nil
	}
	var agents []roster.Entry
	for _, e := range f.Roster.All() {
		if e.Spec.Halts() {
			agents = append(agents, e)
		}
	}
	op.Update(func(r *ops.Record) { r.Result.Run = &api.Run{Counts: api.Counts{Total: len(agents)}} })
	failures := make([]error, len(agents))
	var wg sync.WaitGroup
	for i, e := range agents {
		wg.Go(func() {
			row := api.Row{Agent: e.Spec.Name}
			err := tasks.Guard(op.Log, func() (err error) {
				row.Outcome, err = f.stopForHalt(ctx, op, e.Spec.Name)
				return err
			})
			if err != nil {
				row.Outcome, row.Error = api.Failed, ops.ErrorOf(fmt.Errorf("%w; drover stops it as soon as it can", err))
			}
			failures[i] = f.count(op, row)
		})
	}
	wg.Wait()
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return undoneError(op.Record().Result.Run)
}

// stopForHalt takes no lock: a swap that is under way sees the flag, and stops what it starts.
func (f *Fleet) stopForHalt(ctx context.Context, op *ops.Op, name string) (api.Outcome, error) {
	e, err := f.Roster.Look(ctx, name)
	if err != nil || e.Agent == nil {
		return api.Unchanged, err
	}
	outcome := api.Unchanged
	for _, c := range e.Own() {
		if !c.Up() {
			continue
		}
		outcome = api.Stopped
		if err := errors.Join(f.Set(op, name, func(a *roster.Agent) { swap.Stopping(a, c) }), f.Engine.Stop(ctx, c.ID, swap.HaltGrace)); err != nil {
			return outcome, err
		}
	}
	_, err = f.Roster.Look(ctx, name)
	return outcome, err
}

func (f *Fleet) resume(ctx context.Context, op *ops.Op) error {
	req, err := ops.Request[resumeRequest](op)
	if err != nil {
		return err
	}
	if err := f.Queue.Of(op).Wait(op.Say); err != nil {
		return err
	}
	op.Say("")
	if err := op.Commit(func(tx *store.Tx) error { return f.Core.Halt.Clear(tx, req.Halt) }); err != nil {
		return err
	}
	r := f.newRun(ctx, op, Request{Ask: plan.Ask{Verb: plan.DoResume, RunOptions: api.RunOptions{KeepGoing: true}}})
	defer r.close()
	return r.perform()
}
