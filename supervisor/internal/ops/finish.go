package ops

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/store"
)

// Partial is the error of a run that went to its end but left some agents undone.
type Partial struct{ Err error }

func (p Partial) Error() string { return p.Err.Error() }
func (p Partial) Unwrap() error { return p.Err }

// runAndFinish is an operation's goroutine.
func (r *Runner) runAndFinish(op *Op) {
	err := RealCause(op.ctx, r.run(op))
	if errors.Is(err, ErrShutdown) || err != nil && errors.Is(context.Cause(op.ctx), ErrShutdown) {
		r.release(op)
		return
	}
	r.finish(op, err)
}

func (r *Runner) run(op *Op) (err error) {
	if record := op.Record(); record.State == api.OpPending {
		expiry := time.AfterFunc(time.Until(record.Result.ExpiresAt), func() {
			op.Cancel(api.Errorf(api.Expired, "nobody confirmed it in time; open a new request"))
		})
		defer expiry.Stop()
		select {
		case <-op.confirmed:
		case <-op.ctx.Done():
			return context.Cause(op.ctx)
		}
	}
	kind := r.kinds[op.Kind]
	if err := r.takeRoom(op, kind.Urgent || op.Record().Force); err != nil {
		return err
	}
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.running.add(op.sender, -1)
	}()
	if !kind.StaysQueued {
		op.Update(func(record *Record) { record.State = api.OpRunning })
	}
	close(op.begun)
	return tasks.Guard(op.Log, func() error { return kind.Run(op.ctx, op) })
}

func (r *Runner) takeRoom(op *Op, urgent bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case urgent:
	case r.running.used >= r.Room:
		return api.Errorf(api.TooMany, "drover is running %d operations, which is the limit; when some have ended, open a new request", r.Room)
	case !r.running.withinShare(r.Room, op.sender):
		return api.Errorf(api.TooMany, "drover is running %d operations of at most %d; one agent may use half of that limit, "+
			"and the last tenth is kept for other callers; when some have ended, open a new request", r.running.used, r.Room)
	}
	r.running.add(op.sender, 1)
	return nil
}

// finish writes the final state and its audit entry, and releases the claims, all in one transaction.
func (r *Runner) finish(op *Op, cause error) {
	defer r.release(op)
	if !r.db.Health().OK {
		op.Degrade()
	}
	var record Record
	held, err := r.db.UpdateOrHold(func(tx *store.Tx) error {
		op.mu.Lock()
		op.record.ended = true
		record = op.record.clone()
		claims := slices.Collect(maps.Values(op.claims))
		op.mu.Unlock()

		record.conclude(cause)
		if err := record.measure(); err != nil {
			return err
		}
		for _, claim := range claims {
			if err := claim.ReleaseIn(tx); err != nil {
				return err
			}
		}
		if err := record.put(tx); err != nil {
			return err
		}
		if err := requests.Delete(tx, op.ID); err != nil {
			return err
		}
		if err := r.Audit(tx, record.Sender, record.entry()); err != nil {
			return err
		}
		return r.applyRetention(tx, record)
	})
	if held && !record.Degraded {
		op.Degrade()
		record.Degraded = true
		_, err = r.db.UpdateOrHold(record.put)
	}
	if err != nil {
		op.Log.Error().Err(err).Msg("the operation's end could not be recorded")
		record = op.Record()
		record.conclude(cause)
	}
	op.Update(func(live *Record) { *live = record })
	op.Log.Info().Str("state", string(record.State)).Str("outcome", string(record.Result.Outcome)).
		Str("code", string(api.CodeOf(cause))).Msg("ended")
}

// release frees whatever the operation still has, so that even a failed last write leaves nothing stuck.
func (r *Runner) release(op *Op) {
	op.mu.Lock()
	claims, atEnd := slices.Collect(maps.Values(op.claims)), op.atEnd
	op.mu.Unlock()
	for _, claim := range claims {
		claim.Release()
	}
	for _, fn := range atEnd {
		fn()
	}
	op.cancel(nil)
	r.mu.Lock()
	delete(r.live, op.ID)
	r.dequeue(op)
	r.mu.Unlock()
	close(op.done)
	r.changed.Notify()
}

// ErrorOf returns err as clients see it.
func ErrorOf(err error) *api.Error {
	if err == nil {
		return nil
	}
	seen := &api.Error{Code: api.CodeOf(err), Message: strings.ReplaceAll(err.Error(), "\n", "; ")} // errors.Join makes lines
	if coded, ok := errors.AsType[*api.Error](err); ok {
		seen.Why = coded.Why
	}
	return seen
}

func (r *Record) conclude(cause error) {
	r.FinishedAt, r.Progress, r.Error = new(time.Now().UTC()), "", ErrorOf(cause)
	stopped := api.StopError
	switch api.CodeOf(cause) {
	case "":
		r.State = api.OpSucceeded
		return
	case api.Cancelled, api.Halted:
		r.State, stopped = api.OpCancelled, api.StopCancelled
	default:
		r.State = api.OpFailed
	}
	if _, partial := errors.AsType[Partial](cause); r.Result.Run != nil && !partial {
		r.Result.StoppedEarly = &stopped
	} else if r.Result.Run == nil && r.State == api.OpFailed {
		r.Result.Outcome = cmp.Or(r.Result.Outcome, api.Failed)
	}
}

// entry holds an error's code and never its text, which may quote a spec or an agent's output.
func (r *Record) entry() api.Entry {
	entry := ChangeEntry(r.Operation, r.Agent, r.Result.Change, r.Error)
	entry.Details.Force, entry.Details.Degraded, entry.Details.DryRun = r.Force, r.Degraded, r.DryRun
	if r.Result.Outcome == "" || r.State == api.OpCancelled {
		entry.Outcome = string(r.State)
	}
	if run := r.Result.Run; run != nil {
		entry.Details.Counts, entry.Details.Upgrade, entry.Details.DryRun = &run.Counts, run.Upgrade, run.DryRun
		if !run.DryRun {
			entry.Details.Message = r.untold()
		}
		if run.StoppedEarly != nil && *run.StoppedEarly == api.StopError {
			entry.Details.ErrorClass = r.Error.Code
		}
	}
	return entry
}

// ChangeEntry is the audit entry of what an operation did to an agent.
func ChangeEntry(op api.Operation, agent string, change api.Change, failure *api.Error) api.Entry {
	entry := api.Entry{
		Actor: op.Actor, Action: string(op.Kind), Agent: agent, Operation: op.ID, Outcome: string(change.Outcome),
		Details: api.Details{Reason: change.Reason, ExitCode: change.ExitCode, Changed: change.Changed, From: change.From, To: change.To},
	}
	if failure != nil {
		entry.Details.Code = string(failure.Code)
	}
	if change.Account != nil && change.Outcome == api.Failed { // a rollback has its attention
		entry.Details.Message = change.Account.String()
	}
	return entry
}
