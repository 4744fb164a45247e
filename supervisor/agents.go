package supervisor

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

const defaultProject = "default"

// Agents reads and changes one agent at a time.
type Agents struct {
	path   *path
	halt   *Halt
	tokens *tokens
}

// agentRequest is the stored request of an operation on one agent.
type agentRequest struct {
	api.ActRequest
	Keep bool       `json:"keep,omitempty"`
	Spec *spec.Spec `json:"spec,omitempty"`
}

var verbs = map[api.Kind]plan.Verb{
	api.KindStart: plan.DoStart, api.KindStop: plan.DoStop, api.KindRestart: plan.DoRestart,
	api.KindRollback: plan.DoRollback, api.KindPut: plan.DoApply, api.KindDelete: plan.DoDelete,
}

func newAgents(p *path, halt *Halt, tokens *tokens) *Agents {
	a := &Agents{path: p, halt: halt, tokens: tokens}
	for _, kind := range []api.Kind{api.KindStart, api.KindRestart} {
		p.runner.Register(kind, ops.Kind{FailOpen: true, Run: a.run})
	}
	p.runner.Register(api.KindRollback, ops.Kind{Run: a.run})
	p.runner.Register(api.KindPut, ops.Kind{Run: a.run})
	p.runner.Register(api.KindStop, ops.Kind{FailOpen: true, Urgent: true, Enter: a.supersede, Run: a.run})
	p.runner.Register(api.KindDelete, ops.Kind{Enter: a.supersede, Run: a.run})
	return a
}

// Act starts, stops, restarts or rolls back an agent.
func (a *Agents) Act(c api.Caller, kind api.Kind, name string, req api.ActRequest) (api.Operation, error) {
	if !slices.Contains([]api.Kind{api.KindStart, api.KindStop, api.KindRestart, api.KindRollback}, kind) {
		return api.Operation{}, api.Invalidf("kind", "%q is not start, stop, restart or rollback", kind)
	}
	e, err := a.path.find(name)
	if err != nil {
		return api.Operation{}, err
	}
	if kind == api.KindRollback && e.Previous == nil {
		return api.Operation{}, nothingToRollBackTo(e.Spec.Name)
	}
	return a.submit(c, kind, e.Spec, agentRequest{ActRequest: req}, nil)
}

// Put creates or updates an agent from one Compose service.
func (a *Agents) Put(c api.Caller, name string, body []byte) (api.Operation, error) {
	project, service := defaultProject, name
	if e, known := a.path.roster.Get(name); known {
		project, service = e.Spec.Project, e.Spec.Service
	}
	s, warnings, err := spec.ParseService(name, project, service, body)
	if err != nil {
		return api.Operation{}, err
	}
	if err := a.path.roomFor([]spec.Spec{s}); err != nil {
		return api.Operation{}, err
	}
	return a.submit(c, api.KindPut, s, agentRequest{Spec: &s}, warnings)
}

// Delete removes an agent and, unless it is to be kept, its container. Volumes always stay.
func (a *Agents) Delete(c api.Caller, name string, req api.DeleteRequest) (api.Operation, error) {
	e, err := a.path.find(name)
	if err != nil {
		return api.Operation{}, err
	}
	var notes []string
	if req.Keep {
		notes = []string{"drover only forgets it; its container stays as it is"}
	}
	return a.submit(c, api.KindDelete, e.Spec, agentRequest{ActRequest: api.ActRequest{Force: req.Force}, Keep: req.Keep}, notes)
}

func (a *Agents) submit(c api.Caller, kind api.Kind, s spec.Spec, req agentRequest, notes []string) (api.Operation, error) {
	if err := a.path.needEngine(); err != nil {
		return api.Operation{}, err
	}
	order := ops.Order{Kind: kind, Caller: c, Agent: s.Name, Force: req.Force, Request: req}
	order.Result.Notes = notes
	if !ends(kind) && s.Halts() {
		order.Admit = a.halt.refuse
	}
	return a.path.submit(order)
}

func ends(kind api.Kind) bool { return kind == api.KindStop || kind == api.KindDelete }

// supersede cancels the earlier operations that a stop would only undo. A confirmed rollover yields to force alone.
func (a *Agents) supersede(stop *ops.Op) {
	for _, op := range a.path.runner.Live(func(op *ops.Op) bool { return op.Agent == stop.Agent && !ends(op.Kind) }) {
		switch {
		case !op.Before(stop):
		case op.Kind != api.KindRollover || op.Record().State == api.OpPending:
			op.Cancel(api.Errorf(api.Cancelled, "%s was stopped by %s before this began", op.Agent, stop.ID))
		case stop.Record().Force:
			op.Abort(api.Errorf(api.NotRunning, "%s was stopped by force (%s)", op.Agent, stop.ID))
		}
	}
}

func (a *Agents) run(ctx context.Context, op *ops.Op) error {
	req, err := ops.Request[agentRequest](op)
	if err != nil {
		return err
	}
	if !ends(op.Kind) {
		if err := a.awaitEarlierStops(ctx, op); err != nil {
			return err
		}
	}
	err = a.path.runSolo(ctx, &change{
		op: op, name: op.Agent, spec: req.Spec, force: req.Force, stopTimeout: req.StopTimeout,
		Request: plan.Request{Verb: verbs[op.Kind], Retry: req.Retry, Keep: req.Keep},
	})
	op.Update(func(r *ops.Record) {
		if r.Result.Reason == api.SkipStopped { // a put, which has stored the spec as it was asked to
			r.Result.Outcome = api.Unchanged
		}
	})
	return err
}

// awaitEarlierStops is the other half of supersede: between a stop and a start, the later request wins.
func (a *Agents) awaitEarlierStops(ctx context.Context, op *ops.Op) error {
	for _, stop := range a.path.runner.Live(func(other *ops.Op) bool { return other.Agent == op.Agent && ends(other.Kind) }) {
		if !stop.Before(op) {
			break
		}
		op.Say("waiting for " + stop.ID + ", which stops " + op.Agent)
		select {
		case <-stop.Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Logs copies an agent's output to w.
func (a *Agents) Logs(ctx context.Context, name string, q api.LogQuery, w io.Writer) error {
	e, err := a.path.find(name)
	if err != nil {
		return err
	}
	if err := a.path.needEngine(); err != nil {
		return err
	}
	own := e.Own()
	if len(own) == 0 {
		return api.Errorf(api.NotRunning, "%s has no container, so it has no logs; see `drover show %[1]s`", e.Spec.Name)
	}
	return a.path.engine.Logs(ctx, own[0].ID, q, w)
}

// Authenticate returns the agent that a token acts for, while the container that was given it exists.
func (a *Agents) Authenticate(token string) (api.Caller, bool) { return a.tokens.caller(token) }

// roomFor refuses specs that would take the fleet past its limit.
func (c *core) roomFor(specs []spec.Spec) error {
	count := len(c.roster.All())
	for _, s := range specs {
		if _, known := c.roster.Get(s.Name); !known {
			count++
		}
	}
	if count > api.MaxAgents {
		return api.Errorf(api.TooMany, "that would make %d agents, and the limit is %d", count, api.MaxAgents)
	}
	return nil
}

// find returns the agent that has that name or, failing that, that service name.
func (c *core) find(name string) (roster.Entry, error) {
	if e, ok := c.roster.Get(name); ok {
		return e, nil
	}
	var found roster.Entry
	var names []string
	for _, e := range c.roster.All() {
		if e.Spec.Service == name {
			found, names = e, append(names, e.Spec.Name)
		}
	}
	switch len(names) {
	case 0:
		return found, roster.NoSuchAgent(name)
	case 1:
		return found, nil
	}
	return roster.Entry{}, api.Invalidf("name", "%q is the service of several agents; name one of %s", name, strings.Join(names, ", "))
}
