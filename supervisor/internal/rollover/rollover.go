// Package rollover hands an agent whose context is full over to a fresh copy of itself. It restarts the agent
// through the change path and runs its commands through message. The bootstrap texts are its own records.
package rollover

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/tasks/wake"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/message"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	pendingFor = time.Hour
	maxReason  = 2000
	// A file's time comes from a clock that may be this far behind drover's.
	fileClockTick = 10 * time.Millisecond
)

// Engine is what a rollover asks of Docker: to read the handover, and to tell the old agent from the fresh one.
type Engine interface {
	Inspect(ctx context.Context, id string) (engine.Container, error)
	ReadFile(ctx context.Context, id, path string, limit int64) (engine.File, error)
}

// Roller opens, approves, confirms and runs rollovers.
type Roller struct {
	core.Core
	Engine    Engine
	Drain     *drain.Drain
	Path      *change.Path
	Messenger *message.Messenger

	resetting sync.Map // agent's name to a channel that is closed when its reset command has ended
	stagedOne wake.Signal
}

// Register says how a rollover is run.
func (r *Roller) Register() {
	r.Runner.Register(api.KindRollover, ops.Kind{RunsToEnd: true, Enter: r.enter, Run: r.run})
}

func (r *Roller) enter(op *ops.Op) {
	if op.Record().State == api.OpPending {
		r.Queue.Enter(op, queue.PendingRoll)
		return
	}
	r.Queue.Enter(op, queue.Roll)
	if op.Resumed && op.Claim(locks.RolloverKey(op.Agent)) == nil {
		op.Keep(locks.RolloverKey(op.Agent), r.Locks.Queue(locks.RolloverKey(op.Agent), op.ID))
	}
	op.Keep(locks.TurnKey(op.Agent), r.Locks.QueueFirst(locks.TurnKey(op.Agent), op.ID))
	r.Roster.Notify() // a message that waits for the agent gives way
}

// Approvals returns, by agent, the attention of each pending roll that waits for an operator.
func (r *Roller) Approvals() map[string][]api.Attention {
	waiting := map[string][]api.Attention{}
	for _, op := range r.Runner.Live(api.KindRollover) {
		if record := op.Record(); record.State == api.OpPending && record.Result.NeedsApproval && record.Result.ApprovedBy == "" {
			waiting[op.Agent] = append(waiting[op.Agent], attention.Approval(record.ID, record.CreatedAt))
		}
	}
	return waiting
}

// Open records a pending request. One that an operator opens is passed on to the agent.
func (r *Roller) Open(c api.Caller, name, reason string) (api.Operation, error) {
	e, err := r.Roster.Find(name)
	if err != nil {
		return api.Operation{}, err
	}
	settings, err := rolloverOf(e)
	if err != nil {
		return api.Operation{}, err
	}
	if len(reason) > maxReason {
		return api.Operation{}, api.Errorf(api.TooLarge, "reason: it is limited to %d bytes", maxReason)
	}
	record, err := r.Runner.Submit(ops.Submission{
		Kind: api.KindRollover, Caller: c, Agent: e.Spec.Name, Pending: true, Request: rollRequest{},
		Admit: func(tx *store.Tx, op *ops.Op) error {
			if err := r.Halt.Refuse(tx, e.Spec); err != nil {
				return err
			}
			op.Update(func(record *ops.Record) {
				record.Result.Roll = &api.Roll{
					Why: reason, Request: requestText(settings, op.ID), Handover: settings.Handover,
					NeedsApproval: settings.Approval, ExpiresAt: record.CreatedAt.Add(pendingFor),
				}
			})
			tx.After(r.Roster.Notify)
			if err := r.Runner.Audit(tx, c.Agent, stepEntry(c, api.ActionRollOpen, op, "pending")); err != nil || !settings.Approval {
				return err
			}
			return r.Audit.Append(tx, roster.AttentionEntry(c.Name, op.Agent, api.Raised, attention.Approval(op.ID, op.Record().CreatedAt)))
		},
	})
	if err != nil {
		return api.Operation{}, err
	}
	time.Sleep(time.Until(record.CreatedAt.Add(fileClockTick))) // so that whatever is written next counts as written after
	if c.Role != api.Self && !settings.Approval {
		record.Result.Notes = r.ask(c, e, record)
	}
	return record, nil
}

func rolloverOf(e roster.Entry) (spec.Rollover, error) {
	if e.Spec.Settings.Rollover == nil {
		return spec.Rollover{}, api.Errorf(api.Invalid, "%s does not roll over; give its service an `x-drover.rollover.handover` path and apply it", e.Spec.Name)
	}
	return *e.Spec.Settings.Rollover, nil
}

func requestText(settings spec.Rollover, id string) string {
	return fmt.Sprintf("%s"+api.RollSteps+"%s\nConfirm with: %s/drover rollover confirm %s\n",
		cmp.Or(settings.Request, "Write your handover."), settings.Handover, engine.APIMount, id)
}

func stepEntry(c api.Caller, action string, op *ops.Op, outcome string) api.Entry {
	return api.Entry{Actor: c.Name, Action: action, Agent: op.Agent, Operation: op.ID, Outcome: outcome}
}

// ask sends the request as a message, where the agent takes them. Otherwise it sees it among its operations.
func (r *Roller) ask(c api.Caller, e roster.Entry, roll api.Operation) (notes []string) {
	if len(e.Spec.Settings.Prompt) == 0 {
		return nil
	}
	if _, err := r.Messenger.Submit(c, message.Message{To: roll.Agent, Text: roll.Result.Request, Roll: roll.ID}); err != nil {
		return []string{"the request could not be sent to the agent: " + err.Error()}
	}
	return nil
}

// pending returns a roll that can still be approved or confirmed.
func (r *Roller) pending(c api.Caller, id string) (*ops.Op, ops.Record, error) {
	record, err := r.Runner.GetFor(c, id)
	op := r.Runner.Op(id)
	switch {
	case err != nil:
	case record.Kind != api.KindRollover:
		err = api.Errorf(api.NotPending, "%s is a %s, and only a rollover is approved or confirmed", id, record.Kind)
	case op == nil || record.State != api.OpPending:
		err = api.Errorf(api.NotPending, "%s is %s, not pending; open a new request", id, record.State)
	}
	return op, record, err
}

// Approve lets a pending roll be confirmed, and asks the agent for its handover.
func (r *Roller) Approve(c api.Caller, id string) (api.Operation, error) {
	op, record, err := r.pending(c, id)
	if err != nil || record.Result.ApprovedBy != "" {
		return record.For(c), err
	}
	err = r.Store.Update(func(tx *store.Tx) error {
		if !op.Pending() {
			return api.Errorf(api.NotPending, "%s is no longer pending; see `drover ops %[1]s`", id)
		}
		if err := op.Save(tx, func(record *ops.Record) { record.Result.ApprovedBy = c.Name }); err != nil {
			return err
		}
		tx.After(r.Roster.Notify)
		return r.Audit.Append(tx, stepEntry(c, api.ActionRollApprove, op, "approved"))
	})
	if err != nil {
		return api.Operation{}, err
	}
	record = op.Record()
	if e, known := r.Roster.Get(op.Agent); known && record.Result.NeedsApproval {
		record.Result.Notes = r.ask(c, e, record.Operation)
	}
	return record.For(c), nil
}

// Confirm checks the approval and the handover before it takes the agent's claim, so a refusal leaves the request
// usable.
func (r *Roller) Confirm(ctx context.Context, c api.Caller, id string) (api.Operation, error) {
	op, record, err := r.pending(c, id)
	if err != nil {
		return api.Operation{}, err
	}
	if record.Result.NeedsApproval && record.Result.ApprovedBy == "" {
		return api.Operation{}, api.Errorf(api.OperatorNotConfirmed, "an operator must approve this roll first: `drover rollover approve %s`", id)
	}
	handover, err := r.readHandover(ctx, record)
	if err != nil {
		return api.Operation{}, err
	}
	record, err = r.Runner.Confirm(op, func(tx *store.Tx) error {
		claim, err := r.Locks.TryClaim(tx, locks.RolloverKey(op.Agent), id)
		if held, ok := errors.AsType[*api.Error](err); ok && held.Code == api.LeaseHeld {
			refusal := api.Errorf(api.RollAlreadyRunning, "%s is already rolling over in %s; wait for that to end", op.Agent, held.Holder)
			refusal.Operation, refusal.Holder = held.Operation, held.Holder
			return refusal
		}
		if err != nil {
			return err
		}
		tx.After(func() { op.Keep(locks.RolloverKey(op.Agent), claim) })
		if err := op.SetRequest(tx, rollRequest{Handover: handover}); err != nil {
			return err
		}
		return r.Runner.Audit(tx, c.Agent, stepEntry(c, api.ActionRollConfirm, op, "running"))
	})
	return record.For(c), err
}

func (r *Roller) readHandover(ctx context.Context, roll ops.Record) ([]byte, error) {
	e, err := r.Roster.Find(roll.Agent)
	if err != nil {
		return nil, err
	}
	settings, err := rolloverOf(e)
	if err != nil {
		return nil, err
	}
	writer := e.Named
	if e.Parked != nil && !e.Up() { // it may run yet
		writer = e.Parked
	}
	if writer == nil || e.Desired == api.StateStopped {
		return nil, roster.NotRunning(roll.Agent)
	}
	path := settings.Handover
	file, err := r.Engine.ReadFile(ctx, writer.ID, path, api.MaxHandover)
	switch {
	case errors.Is(err, engine.ErrNotFound):
		return nil, api.Errorf(api.HandoverMissing, "%s does not exist in %s, or is on a tmpfs, which the engine cannot read; write it, then confirm again", path, roll.Agent)
	case err != nil:
		return nil, err
	case !file.Regular:
		return nil, api.Errorf(api.HandoverMissing, "%s in %s is a directory or a special file; write the handover as a plain file, then confirm again", path, roll.Agent)
	case file.Size > api.MaxHandover:
		return nil, api.Errorf(api.TooLarge, "%s has %d bytes, and a handover is limited to %d KiB; shorten it, then confirm again", path, file.Size, api.MaxHandover>>10)
	case len(bytes.TrimSpace(file.Data)) == 0:
		return nil, api.Errorf(api.HandoverEmpty, "%s is empty; write the handover, then confirm again", path)
	case file.ModTime.Before(roll.CreatedAt):
		return nil, api.Errorf(api.HandoverStale, "%s was last written before this roll was opened; write it afresh, then confirm again", path)
	case time.Since(file.ModTime) > settings.Age():
		return nil, api.Errorf(api.HandoverStale, "%s is older than the max_age of %s; write it afresh, then confirm again", path, settings.Age())
	}
	return file.Data, nil
}
