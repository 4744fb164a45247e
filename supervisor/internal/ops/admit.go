package ops

import (
	"cmp"
	"crypto/rand"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// Submission is a request for an operation.
type Submission struct {
	Kind    api.Kind
	Caller  api.Caller
	Agent   string
	Force   bool
	DryRun  bool // of one agent; a run's result says so itself
	Pending bool // it waits for Confirm
	Request any
	Result  api.Result
	Logins  api.Credentials
	// Admit, if set, may refuse the operation or take its claim, in the transaction that stores it.
	Admit func(*store.Tx, *Op) error
}

// System is the caller of the operations that drover begins by itself.
var System = api.Caller{Name: api.System, Role: api.Admin}

// Identity tells one caller from all others, past and present.
func Identity(c api.Caller) string { return cmp.Or(c.ID, c.Name) }

// Submit stores an operation, hands it to the runner, and returns it as its caller may see it. If the runner refuses, it comes back already failed.
func (r *Runner) Submit(s Submission) (api.Operation, error) {
	kind := r.kinds[s.Kind]
	record := Record{
		Operation: api.Operation{
			ID: "op_" + strings.ToLower(rand.Text()[:20]), Kind: s.Kind, Agent: s.Agent, Actor: s.Caller.Name,
			State: api.OpQueued, CreatedAt: time.Now().UTC(), Result: s.Result,
		},
		Creator: Identity(s.Caller), Sender: s.Caller.Agent, Force: s.Force, DryRun: s.DryRun,
	}
	if s.Pending {
		record.State = api.OpPending
	}
	op := r.newOp(record)
	op.Logins = s.Logins
	write := r.db.Update
	if kind.FailOpen {
		write = op.Commit
	}
	err := write(func(tx *store.Tx) error {
		if err := r.addToIndex(tx, op, kind.Urgent || s.Force || s.Caller.Name == api.System); err != nil {
			return err
		}
		if s.Admit != nil {
			if err := s.Admit(tx, op); err != nil {
				return err
			}
		}
		if err := op.SetRequest(tx, s.Request); err != nil {
			return err
		}
		return op.Record().put(tx)
	})
	if err != nil {
		op.cancel(err)
		return api.Operation{}, err
	}

	r.mu.Lock()
	closing := r.ctx.Err() != nil
	if !closing {
		r.wg.Go(func() { r.runAndFinish(op) })
	}
	r.mu.Unlock()
	if closing {
		r.finish(op, api.Errorf(api.TooMany, "drover is shutting down; ask again once it is back"))
	}
	if !s.Pending {
		op.awaitHandOff()
	}
	return op.Record().For(s.Caller), nil
}

// addToIndex numbers the operation, and lists it once the write stands.
func (r *Runner) addToIndex(tx *store.Tx, op *Op, urgent bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	queue := r.queueOf(op.Agent)
	switch {
	case op.Agent == "" || urgent:
	case queue.used >= api.MaxQueued:
		return api.Errorf(api.TooMany, "%s already has %d unfinished operations, which is the limit; wait for them, or see `drover ops`",
			op.Agent, api.MaxQueued)
	case !queue.withinShare(api.MaxQueued, op.sender):
		return api.Errorf(api.TooMany, "%s has %d unfinished operations of at most %d; one agent may use half of that limit, "+
			"and the last tenth is kept for other callers; wait for some to end", op.Agent, queue.used, api.MaxQueued)
	}
	r.seq++
	op.record.Seq = r.seq
	queue.add(op.sender, 1)
	tx.Undo(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dequeue(op)
	})
	tx.After(func() {
		summary := op.Record().Summary()
		r.mu.Lock()
		r.live[op.ID] = op
		r.index = append(r.index, summary)
		r.mu.Unlock()
		r.enter(op)
		r.changed.Notify()
	})
	return nil
}

func (r *Runner) queueOf(agent string) *pool {
	if r.queued[agent] == nil {
		r.queued[agent] = &pool{}
	}
	return r.queued[agent]
}

func (r *Runner) dequeue(op *Op) {
	queue := r.queueOf(op.Agent)
	queue.add(op.sender, -1)
	if queue.used == 0 {
		delete(r.queued, op.Agent)
	}
}

func (r *Runner) enter(op *Op) {
	if enter := r.kinds[op.Kind].Enter; enter != nil {
		enter(op)
	}
	if op.Record().State != api.OpPending {
		close(op.confirmed)
	}
}

// Confirm moves a pending operation to running, in one transaction with admit, and hands it to the runner.
// From then on it cannot be cancelled.
func (r *Runner) Confirm(op *Op, admit func(*store.Tx) error) (Record, error) {
	err := r.db.Update(func(tx *store.Tx) error {
		if err := op.leavePending(tx); err != nil {
			return err
		}
		if err := admit(tx); err != nil {
			return err
		}
		err := op.Save(tx, func(record *Record) { record.State = api.OpRunning })
		tx.After(func() { r.enter(op) })
		return err
	})
	if err != nil {
		return Record{}, err
	}
	op.awaitHandOff()
	return op.Record(), nil
}

func (o *Op) leavePending(tx *store.Tx) error {
	if !o.Pending() || o.PassCancelPoint() != nil {
		return api.Errorf(api.NotPending, "%s is no longer pending; see `drover ops %[1]s`", o.ID)
	}
	tx.Undo(o.undoCancelPoint)
	return nil
}

func (o *Op) awaitHandOff() {
	select {
	case <-o.begun:
	case <-o.done:
	}
}
