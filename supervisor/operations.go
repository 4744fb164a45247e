package supervisor

import (
	"cmp"
	"context"
	"strconv"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
)

// Operations reads and cancels operations. Every reply holds only what its caller may see.
type Operations struct{ core *core }

// Changed is closed when any operation next changes.
func (o *Operations) Changed() <-chan struct{} { return o.core.runner.Changed() }

// Get returns one operation.
func (o *Operations) Get(c api.Caller, id string) (api.Operation, error) {
	record, err := o.core.operation(c, id)
	return shown(c, record), err
}

// Wait returns an operation once it has ended, or as it stands when ctx does.
func (o *Operations) Wait(ctx context.Context, c api.Caller, id string) (api.Operation, error) {
	if op := o.core.runner.Op(id); op != nil && sees(c, op.Record().Summary()) {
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
	if e, err := o.core.find(q.Agent); q.Agent != "" && err == nil {
		q.Agent = e.Spec.Name
	}
	limit := min(cmp.Or(max(q.Limit, 0), api.DefaultPage), api.MaxPage)
	records, err := o.core.runner.List(before, limit+1, func(s ops.Summary) bool {
		return sees(c, s) && cmp.Or(q.Agent, s.Agent) == s.Agent && cmp.Or(q.Kind, s.Kind) == s.Kind && cmp.Or(q.State, s.State) == s.State
	})
	if len(records) > limit {
		records = records[:limit]
		page.Next = strconv.FormatUint(records[limit-1].Seq, 10)
	}
	for _, record := range records {
		page.Items = append(page.Items, shown(c, record))
	}
	return page, err
}

// Cancel ends an operation that has not yet touched its agent. A run finishes the agents that it has begun.
func (o *Operations) Cancel(c api.Caller, id string) (api.Operation, error) {
	record, err := o.core.operation(c, id)
	if err != nil {
		return api.Operation{}, err
	}
	if c.Role == api.Self && record.Creator != ops.Identity(c) {
		return api.Operation{}, api.Errorf(api.Forbidden, "%s was opened by an operator, so only an operator may cancel it", id)
	}
	op := o.core.runner.Op(id)
	confirmed := record.Kind == api.KindRollover && record.State != api.OpPending
	cause := api.Errorf(api.Cancelled, "cancelled by %s", c.Name)
	switch {
	case op == nil:
		return api.Operation{}, api.Errorf(api.NotCancellable, "%s has already ended (%s)", id, record.State)
	case confirmed || record.Kind == api.KindHalt || !op.Cancel(cause):
		return api.Operation{}, api.Errorf(api.NotCancellable, "%s is past the point where it could stop safely; follow it with `drover ops %[1]s`", id)
	}
	o.core.record(func(tx *store.Tx) error {
		if err := op.Save(tx, func(r *ops.Record) { r.Cancelled = cause }); err != nil && api.CodeOf(err) != api.NotPending {
			return err
		}
		return o.core.audit.Append(tx, api.Entry{Actor: c.Name, Action: api.ActionCancel, Agent: op.Agent, Operation: id, Outcome: "requested"})
	})
	if record.State == api.OpPending || record.State == api.OpQueued { // these end at once
		<-op.Done()
	}
	return o.Get(c, id)
}

func (c *core) submit(order ops.Order) (api.Operation, error) {
	record, err := c.runner.Submit(order)
	return shown(order.Caller, record), err
}

func (c *core) operation(caller api.Caller, id string) (ops.Record, error) {
	record, found, err := c.runner.Get(id)
	if err == nil && (!found || !sees(caller, record.Summary())) {
		return ops.Record{}, api.Errorf(api.NotFound, "there is no operation %q; `drover ops` lists them", id)
	}
	return record, err
}

// sees reports whether a caller may know that an operation exists.
func sees(c api.Caller, s ops.Summary) bool {
	return c.Role != api.Self || s.Creator == ops.Identity(c) || s.Kind == api.KindRollover && s.Agent == c.Agent
}

// shown takes out of a record what its caller may not read: a message, an agent's output, text from a spec.
func shown(c api.Caller, r ops.Record) api.Operation {
	if c.Role != api.Admin && r.Creator != ops.Identity(c) {
		r.Result.Exchange = nil
	}
	if c.Role.Includes(api.Operator) {
		return r.Operation
	}
	r.Result.Logs, r.Error = "", unquoted(r.Error)
	if r.Result.Run != nil {
		for i := range r.Result.Agents {
			row := &r.Result.Agents[i]
			row.Logs, row.Error = "", unquoted(row.Error)
		}
	}
	if r.Result.Roll != nil && c.Agent != r.Agent {
		r.Result.Request = ""
	}
	return r.Operation
}

// unquoted leaves out the engine's own words, which may repeat a value from the spec.
func unquoted(err *api.Error) *api.Error {
	if err == nil || err.Code != api.EngineRefused {
		return err
	}
	return api.Errorf(err.Code, "the Docker engine refused a step; an operator can read its reason")
}
