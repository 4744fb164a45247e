package message

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	endGrace = 10 * time.Second          // between SIGTERM and SIGKILL
	endWait  = endGrace + 15*time.Second // how long whoever cancels waits for the processes to end
)

const notEnded = "its processes have not ended yet; drover keeps trying, and the agent is busy until then"

// Cancellable reports whether Cancel takes an operation: a message that has begun, or any operation that has
// ended and left its command running.
func (m *Messenger) Cancellable(r ops.Record) bool {
	if r.State.Final() {
		return m.execOf(r.Agent, r.ID) != nil
	}
	return r.Kind == api.KindMessage
}

// Cancel ends the processes of an operation's command, and no others in its agent. It stores the cancellation first,
// together with whatever audit writes, and keepBusy then ends them. A message that still runs ends once they have. If
// the operation has already ended, Cancel itself waits for them.
func (m *Messenger) Cancel(r ops.Record, cause *api.Error, audit func(*store.Tx) error) error {
	op := m.Runner.Op(r.ID)
	_, err := m.Store.UpdateOrHold(func(tx *store.Tx) error {
		if op != nil {
			if err := op.SaveCancel(tx, cause); err != nil {
				return err
			}
		}
		return errors.Join(m.Roster.Edit(tx, r.Agent, cancelExec(r.ID)), audit(tx))
	})
	switch {
	case err != nil:
		return err
	case op != nil:
		op.Abort(cause)
	case m.awaitEnded(r.Agent, r.ID) != nil:
		return api.Errorf(api.NotCancellable, "%s was cancelled, but %s", r.ID, notEnded)
	}
	return nil
}

func cancelExec(operation string) func(*roster.Agent) error {
	return func(a *roster.Agent) error {
		if a.Exec != nil && a.Exec.Operation == operation && !a.Exec.Cancelled {
			a.Exec.Cancelled, a.Exec.Overdue = true, false
		}
		return nil
	}
}

// endCancelled waits for the processes of a message that was cancelled after it had begun, and returns its error.
func (m *Messenger) endCancelled(op *ops.Op, cause *api.Error) error {
	op.Say("ending the prompt command of " + op.Agent)
	// The cancel may have come just before the exec was recorded.
	m.Roster.Update(op.Agent, func(_ *store.Tx, a *roster.Agent) error { return cancelExec(op.ID)(a) })
	if err := m.awaitEnded(op.Agent, op.ID); errors.Is(err, ops.ErrShutdown) {
		return err
	} else if err != nil {
		return api.Errorf(api.Cancelled, "%s, but %s", cause.Message, notEnded)
	}
	return cause
}

func (m *Messenger) awaitEnded(name, operation string) error {
	ctx, cancel := context.WithTimeout(m.Tasks.Context(), endWait)
	defer cancel()
	return m.Roster.Await(ctx, func() (bool, error) { return m.execOf(name, operation) == nil, nil })
}

// execOf returns the exec of that operation that keeps the agent busy, or nil.
func (m *Messenger) execOf(name, operation string) *roster.Exec {
	if e, known := m.Roster.Get(name); known && e.Exec != nil && e.Exec.Operation == operation {
		return e.Exec
	}
	return nil
}
