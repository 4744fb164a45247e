package supervisor

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

const (
	flags    = store.Bucket[string]("supervisor.flags")
	haltFlag = "halt" // present during a halt, and holds the ID of the operation that called it
)

var errHalted = api.Errorf(api.Halted, "the fleet is halted; `drover resume` ends the halt")

// Halt is the emergency stop. It is a flag, and changes no desired state.
type Halt struct {
	path *path

	mu    sync.Mutex
	ctx   context.Context // ends with a halt; a resume makes a new one
	begin context.CancelCauseFunc
}

// resumeRequest names the halt that a resume ends, so that it cannot end a later one.
type resumeRequest struct {
	Halt string `json:"halt"`
}

func newHalt(p *path) (*Halt, error) {
	h := &Halt{path: p}
	h.ctx, h.begin = context.WithCancelCause(context.Background())
	p.runner.Register(api.KindHalt, ops.Kind{FailOpen: true, Urgent: true, Run: h.stopAll})
	p.runner.Register(api.KindResume, ops.Kind{FailOpen: true, Run: h.resume})
	return h, p.db.View(func(tx *store.Tx) error {
		_, halted, err := flags.Get(tx, haltFlag)
		if halted {
			h.set(true)
		}
		return err
	})
}

// Halt cancels every operation and stops every agent at once, whatever leases and drains say.
func (h *Halt) Halt(c api.Caller) (api.Operation, error) {
	return h.submit(c, func(tx *store.Tx, op *ops.Op) error {
		tx.After(func() {
			h.set(true)
			h.cancelOperations()
		})
		return flags.Put(tx, haltFlag, op.ID)
	})
}

// enforce stops whatever runs during a halt: after a boot, say.
func (h *Halt) enforce() (api.Operation, error) {
	return h.submit(system, func(tx *store.Tx, op *ops.Op) error {
		if h.refuse(tx, op) == nil {
			return errors.New("the halt is over")
		}
		return nil
	})
}

func (h *Halt) submit(c api.Caller, admit func(*store.Tx, *ops.Op) error) (api.Operation, error) {
	return h.path.submit(ops.Order{Kind: api.KindHalt, Caller: c, Result: api.Result{Run: &api.Run{}}, Admit: admit})
}

// Resume ends the halt, and starts the agents whose desired state is running.
func (h *Halt) Resume(c api.Caller) (api.Operation, error) {
	if err := h.path.needEngine(); err != nil {
		return api.Operation{}, err
	}
	req := &resumeRequest{}
	return h.path.submit(ops.Order{
		Kind: api.KindResume, Caller: c, Request: req, Result: api.Result{Run: &api.Run{}},
		Admit: func(tx *store.Tx, _ *ops.Op) (err error) {
			req.Halt, _, err = flags.Get(tx, haltFlag)
			return err
		},
	})
}

// refuse is the admission check of whatever would start an agent. It reads the flag in the admitting
// transaction, so an operation is either refused or there for the halt to cancel.
func (h *Halt) refuse(tx *store.Tx, _ *ops.Op) error {
	_, halted, err := flags.Get(tx, haltFlag)
	if halted {
		return errHalted
	}
	return err
}

func (h *Halt) set(halted bool) {
	h.mu.Lock()
	defer h.path.roster.Notify()
	defer h.mu.Unlock()
	if halted {
		h.begin(errHalted)
	} else if h.ctx.Err() != nil {
		h.ctx, h.begin = context.WithCancelCause(context.Background())
	}
}

// over returns the context that a halt ends, for an agent with that spec.
func (h *Halt) over(s spec.Spec) context.Context {
	if !s.Halts() {
		return context.Background()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.ctx
}

func (h *Halt) active() bool { return h.over(spec.Spec{}).Err() != nil }

// cancelOperations does nothing outside a halt. Stops and deletes go on, since they work towards the same end,
// and so does a resume that was cut off by a crash: it checks for itself which halt it was to end.
func (h *Halt) cancelOperations() {
	if !h.active() {
		return
	}
	for _, op := range h.path.runner.Live(func(op *ops.Op) bool { return op.Kind != api.KindHalt && !ends(op.Kind) }) {
		e, known := h.path.roster.Get(op.Agent)
		waits := op.Kind == api.KindResume && op.Record().Result.Total == 0
		if !waits && (!known || e.Spec.Halts()) {
			op.Abort(errHalted)
		}
	}
}

func (h *Halt) stopAll(ctx context.Context, op *ops.Op) error {
	if err := h.path.awaitEngine(ctx, op); err != nil || !h.active() {
		return err
	}
	var agents []roster.Entry
	for _, e := range h.path.roster.All() {
		if e.Spec.Halts() {
			agents = append(agents, e)
		}
	}
	op.Update(func(r *ops.Record) { r.Result.Run = &api.Run{Counts: api.Counts{Total: len(agents)}} })
	r := newRun(h.path, op, fleetRequest{})
	failures := make([]error, len(agents))
	var wg sync.WaitGroup
	for i, e := range agents {
		wg.Go(func() {
			row := api.Row{Agent: e.Spec.Name}
			err := ops.Guard(op.Log, func() (err error) {
				row.Outcome, err = h.stop(ctx, op, e.Spec.Name)
				return err
			})
			if err != nil {
				row.Outcome, row.Error = api.Failed, ops.ErrorOf(fmt.Errorf("%w; drover stops it as soon as it can", err))
			}
			failures[i] = r.count(row)
		})
	}
	wg.Wait()
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return shortfall(op.Record().Result.Run)
}

// stop takes no lock: a swap that is under way sees the flag, and stops what it starts.
func (h *Halt) stop(ctx context.Context, op *ops.Op, name string) (api.Outcome, error) {
	p := h.path
	e, err := p.roster.Look(ctx, name)
	if err != nil || e.Agent == nil {
		return api.Unchanged, err
	}
	outcome := api.Unchanged
	for _, c := range e.Own() {
		if !c.Up() {
			continue
		}
		outcome = api.Stopped
		if err := errors.Join(h.owe(op, name, c), p.engine.Stop(ctx, c.ID, swap.HaltGrace)); err != nil {
			return outcome, err
		}
	}
	_, err = p.roster.Look(ctx, name)
	return outcome, err
}

func (h *Halt) owe(op *ops.Op, name string, c *engine.Container) error {
	return op.Commit(func(tx *store.Tx) error {
		return h.path.roster.Edit(tx, name, func(a *roster.Agent) error {
			a.Owed = roster.LifeOf(c)
			return nil
		})
	})
}

func (h *Halt) resume(ctx context.Context, op *ops.Op) error {
	req, err := ops.Request[resumeRequest](op)
	if err != nil {
		return err
	}
	for _, halt := range h.path.runner.Live(func(other *ops.Op) bool { return other.Kind == api.KindHalt }) {
		op.Say("waiting for the halt to finish")
		select {
		case <-halt.Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	op.Say("")
	err = op.Commit(func(tx *store.Tx) error {
		id, halted, err := flags.Get(tx, haltFlag)
		if halted && id != req.Halt {
			return errHalted
		}
		tx.After(func() { h.set(false) })
		return errors.Join(err, flags.Delete(tx, haltFlag))
	})
	if err != nil {
		return err
	}
	return newRun(h.path, op, fleetRequest{Verb: plan.DoResume, RunOptions: api.RunOptions{KeepGoing: true}}).perform(ctx)
}
