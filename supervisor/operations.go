package supervisor

import (
	"cmp"
	"context"
	"strconv"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/message"
	"github.com/drover/drover/supervisor/internal/ops"
)

// Operations reads and cancels operations. Every reply holds only what its caller may see.
type Operations struct {
	core.Core
	messenger *message.Messenger
}

// Changed is closed when any operation next changes.
func (o *Operations) Changed() <-chan struct{} { return o.Runner.Changed() }

// Get returns one operation.
func (o *Operations) Get(c api.Caller, id string) (api.Operation, error) {
	record, err := o.Runner.GetFor(c, id)
	return record.For(c), err
}

// Wait returns an operation once it has ended, or as it stands when ctx does.
func (o *Operations) Wait(ctx context.Context, c api.Caller, id string) (api.Operation, error) {
	if op := o.Runner.Op(id); op != nil && ops.Sees(c, op.Record().Summary()) {
		defer op.AddWaiter()()
		select {
		case <-op.Done():
		case <-ctx.Done():
		}
	}
	return o.Get(c, id)
}

// List returns operations, newest first, without a run's rows or a message's text.
func (o *Operations) List(c api.Caller, q api.OperationQuery) (api.List[api.Operation], error) {
	page := api.List[api.Operation]{Items: []api.Operation{}}
	before, err := strconv.ParseUint(cmp.Or(q.After, "0"), 10, 64)
	if err != nil {
		return page, api.Invalidf("after", "%q is not the `next` of an earlier page", q.After)
	}
	if e, err := o.Roster.Find(q.Agent); q.Agent != "" && err == nil {
		q.Agent = e.Spec.Name
	}
	limit := min(cmp.Or(max(q.Limit, 0), api.DefaultPage), api.MaxPage)
	records, err := o.Runner.List(before, limit+1, func(s ops.Summary) bool {
		return ops.Sees(c, s) && cmp.Or(q.Agent, s.Agent) == s.Agent && cmp.Or(q.Kind, s.Kind) == s.Kind && cmp.Or(q.State, s.State) == s.State
	})
	if len(records) > limit {
		records = records[:limit]
		page.Next = strconv.FormatUint(records[limit-1].Seq, 10)
	}
	for _, record := range records {
		page.Items = append(page.Items, record.For(c))
	}
	return page, err
}

// Cancel ends an operation that has not yet touched its agent. A run finishes the agents that it has begun. Cancelling
// a message ends the processes of its command, even if the message has already timed out.
func (o *Operations) Cancel(c api.Caller, id string) (api.Operation, error) {
	record, err := o.Runner.GetFor(c, id)
	if err != nil {
		return api.Operation{}, err
	}
	if c.Role == api.Self && record.Creator != ops.Identity(c) {
		return api.Operation{}, api.Errorf(api.Forbidden, "%s was opened by an operator, so only an operator may cancel it", id)
	}
	op := o.Runner.Op(id)
	cause := api.Errorf(api.Cancelled, "cancelled by %s", c.Name)
	requested := func(tx *store.Tx) error {
		return o.Runner.Audit(tx, c.Agent, api.Entry{Actor: c.Name, Action: api.ActionCancel, Agent: record.Agent, Operation: id, Outcome: "requested"})
	}
	begunMessage := record.Kind == api.KindMessage && record.State == api.OpRunning // op.Cancel would leave its command running
	cancelled := op != nil && !begunMessage && op.Cancellable() && op.Cancel(cause)
	switch {
	case cancelled:
	case o.messenger.Cancellable(record):
		if err := o.messenger.Cancel(record, cause, requested); err != nil {
			return api.Operation{}, err
		}
		return o.Get(c, id)
	case op == nil:
		return api.Operation{}, api.Errorf(api.NotCancellable, "%s has already ended (%s)", id, record.State)
	default:
		return api.Operation{}, api.Errorf(api.NotCancellable, "%s is past the point where it could stop safely; follow it with `drover ops %[1]s`", id)
	}
	_, err = o.Store.UpdateOrHold(func(tx *store.Tx) error {
		if err := op.SaveCancel(tx, cause); err != nil {
			return err
		}
		return requested(tx)
	})
	if err != nil {
		o.Log.Error().Err(err).Str("operation", id).Msg("a cancellation cannot be recorded")
	}
	if record.State == api.OpPending || record.State == api.OpQueued { // these end at once
		<-op.Done()
	}
	return o.Get(c, id)
}
