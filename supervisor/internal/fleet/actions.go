package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
)

// action is a request that names its agents. It takes no lease of the fleet.
type action struct {
	verb          plan.Verb
	place, forced queue.Kind // its kind in an agent's queue, without and with force; forced may be empty
	failOpen      bool       // it is admitted while the store cannot be written
	urgent        bool       // it is never refused for room
}

var actions = map[api.Kind]action{
	api.KindStart:    {verb: plan.DoStart, place: queue.Start, failOpen: true},
	api.KindRestart:  {verb: plan.DoRestart, place: queue.Restart, forced: queue.ForcedRestart, failOpen: true},
	api.KindRollback: {verb: plan.DoRollback, place: queue.Rollback},
	api.KindStop:     {verb: plan.DoStop, place: queue.Stop, forced: queue.ForcedStop, failOpen: true, urgent: true},
	api.KindPut:      {verb: plan.DoApply, place: queue.Put},
	api.KindRestore:  {verb: plan.DoRestore, place: queue.Restore},
	api.KindRotate:   {verb: plan.DoHeal, place: queue.Restart, forced: queue.ForcedRestart},
	api.KindDelete:   {verb: plan.DoDelete, place: queue.Delete, forced: queue.ForcedDelete},
}

// Action is the stored request of an operation on one agent.
type Action struct {
	api.ActRequest
	Keep bool              `json:"keep,omitempty"`
	Spec *spec.Spec        `json:"spec,omitempty"`
	Load *checkpoints.Load `json:"load,omitempty"`
	// Admit, if set, admits the action in place of the halt's check.
	Admit func(*store.Tx) error `json:"-"`
}

func (a Action) request(verb plan.Verb) change.Request {
	return change.Request{
		Spec: a.Spec, Force: a.Force, StopTimeout: a.StopTimeout, Load: a.Load, AcceptData: a.AcceptData,
		Back: history.Back{To: a.To, KeepSettings: a.KeepSettings},
		Request: plan.Request{
			Verb: verb, AwaitReady: true, Retry: a.Retry || a.To != 0, Keep: a.Keep, NoCheckpoint: a.NoCheckpoint, Restores: a.Data || a.Load != nil,
		},
	}
}

// SubmitOne admits an action on the agent that has, or is to have, that spec.
func (f *Fleet) SubmitOne(c api.Caller, kind api.Kind, s spec.Spec, a Action, notes []string) (api.Operation, error) {
	submission := ops.Submission{Kind: kind, Caller: c, Agent: s.Name, Request: a}
	submission.Result.Notes = notes
	return f.submitAction(submission, a, s)
}

// Several is an action on several agents.
type Several struct {
	api.ActRequest
	Agents  []roster.Entry
	Refused map[string]error // further names, which the run only reports
	Notes   []string
	Project bool // they are those of a project, so some may have no data to go back to
}

// SubmitSeveral admits an action on several agents, as one operation.
func (f *Fleet) SubmitSeveral(c api.Caller, kind api.Kind, several Several) (api.Operation, error) {
	act := several.ActRequest
	req := Request{Act: act, Blocked: map[string]api.Row{}, Ask: plan.Ask{Verb: actions[kind].verb, ByName: true, RunOptions: api.RunOptions{
		Parallel: api.MaxAgents, KeepGoing: true, Force: act.Force, Retry: act.Retry, DryRun: act.DryRun, NoCheckpoint: act.NoCheckpoint,
	}}}
	for _, name := range slices.Sorted(maps.Keys(several.Refused)) {
		req.Agents, req.Blocked[name] = append(req.Agents, name), api.Row{Change: api.Change{Outcome: api.Failed}, Error: ops.ErrorOf(several.Refused[name])}
	}
	var specs []spec.Spec
	for _, e := range several.Agents {
		req.Agents, specs = append(req.Agents, e.Spec.Name), append(specs, e.Spec)
		if act.Data && !f.Path.SavedLastChange(e) && several.Project {
			req.NoData = append(req.NoData, e.Spec.Name)
		}
	}
	submission := ops.Submission{Kind: kind, Caller: c, Request: req}
	submission.Result.Run, submission.Result.Notes = &api.Run{DryRun: act.DryRun}, several.Notes
	return f.submitAction(submission, Action{ActRequest: act}, specs...)
}

func (f *Fleet) submitAction(s ops.Submission, a Action, specs ...spec.Spec) (api.Operation, error) {
	if err := f.Roster.NeedEngine(); err != nil {
		return api.Operation{}, err
	}
	s.Force, s.DryRun = a.Force, a.DryRun
	s.Admit = func(tx *store.Tx, _ *ops.Op) (err error) {
		if a.Admit != nil {
			return a.Admit(tx)
		}
		for _, one := range specs {
			if !a.DryRun && !(plan.Request{Verb: actions[s.Kind].verb}).LeavesDown() { // a stop works towards the same end as a halt
				err = cmp.Or(err, f.Core.Halt.Refuse(tx, one))
			}
		}
		return err
	}
	return f.Runner.Submit(s)
}

func (f *Fleet) registerActions() {
	for kind, a := range actions {
		f.Runner.Register(kind, ops.Kind{
			FailOpen: a.failOpen, Urgent: a.urgent,
			Enter: func(op *ops.Op) { f.enterAction(op, a) },
			Run: func(ctx context.Context, op *ops.Op) error {
				if op.Agent == queue.Fleet {
					return f.run(ctx, op)
				}
				req, err := ops.Request[Action](op)
				if err != nil {
					return err
				}
				return f.runOne(op, req.request(a.verb), req.DryRun)
			},
		})
	}
}

// enterAction gives each named agent's part its place at once, so that a later request for that agent finds it there.
func (f *Fleet) enterAction(op *ops.Op, a action) {
	req, _ := ops.Request[Request](op) // either kind of request has dry_run; one that cannot be read fails when it runs
	kind, whole := a.place, queue.Run
	if req.DryRun {
		kind = queue.DryRun
	} else if op.Record().Force {
		kind = cmp.Or(a.forced, a.place)
	}
	if op.Agent != queue.Fleet {
		f.Queue.Enter(op, kind)
		return
	}
	if a.verb == plan.DoStop {
		whole = queue.StopRun
	}
	f.Queue.Enter(op, whole)
	done := outcomesOf(op.Record().Result.Agents)
	f.Queue.EnterParts(op, slices.DeleteFunc(req.Agents, func(name string) bool { return done[name] != "" || req.Blocked[name].Error != nil }), kind)
}

// RunOne is a run of one: it changes the operation's agent, after the jobs that its new revision waits for, and before
// the agents that restart with it. That agent's result is the operation's, and the others' become its notes.
func (f *Fleet) RunOne(op *ops.Op, req change.Request) error { return f.runOne(op, req, false) }

func (f *Fleet) runOne(op *ops.Op, req change.Request, dry bool) error {
	ask := plan.Ask{Verb: req.Verb, ByName: true, Agents: []string{op.Agent}, RunOptions: api.RunOptions{
		KeepGoing: true, Force: req.Force, Retry: req.Retry, NoCheckpoint: req.NoCheckpoint, DryRun: dry,
	}}
	if req.Spec != nil {
		ask.Specs = []spec.Spec{*req.Spec}
	}
	r := f.newRun(op.Context(), op, Request{Ask: ask})
	defer r.close()
	r.own = &item{run: r, inHand: make(chan struct{}, 1)}
	r.byName[op.Agent], req.Images, req.Groups = r.own, r.images, r.groups
	r.own.Change = f.Path.New(f.Queue.Of(op), req, r.own)
	var err error
	if !dry {
		err = r.own.Begin()
	}
	targets := map[string]plan.Target{}
	if err == nil && !r.own.Over() {
		err = r.own.ResolveTarget()
		targets = r.targets(func(e roster.Entry) bool { return err == nil && e.Spec.Name != op.Agent })
		targets[op.Agent] = r.own.target(err)
	}
	if r.follow(plan.Run(f.Roster.All(), ask, targets)); dry {
		r.items = r.own.unit
		r.forecast((*item).DryRun, (*item).countInOwn)
		return cmp.Or(r.ownFailure, context.Cause(r.ctx))
	}
	if err != nil || r.own.Over() {
		r.own.end(r.own.Result(err))
	}
	r.dispatch(slices.Clone(r.items))
	if !r.own.done {
		r.own.end(r.own.Result(cmp.Or(r.aborted(), context.Cause(r.ctx))))
	}
	return r.ownFailure
}

// countInOwn notes what became of an agent in a run of one.
func (it *item) countInOwn(result api.Change, err error) {
	r := it.run
	switch {
	case it == r.own:
		if result.Reason == api.SkipStopped { // a put of a stopped agent has stored the spec, so it is no skip
			result.Outcome = api.Unchanged
		}
		r.ownFailure = r.op.SetResult(result, err)
		return
	case errors.Is(err, ops.ErrShutdown), err == nil && result.Outcome == api.Unchanged:
		return
	case result.Group != "":
		row := api.Row{Agent: it.Agent, Change: asCounted(result, err), Error: ops.ErrorOf(err)}
		if r.op.Update(func(record *ops.Record) { record.Result.Mates = append(slices.Clip(record.Result.Mates), row) }); r.req.DryRun {
			return
		}
	case err != nil:
		r.op.Note("its %s %s: %v", it.member.Why, it.Agent, ops.WithoutEngineText(ops.ErrorOf(err)))
	default:
		r.op.Note("its %s %s was %s", it.member.Why, it.Agent, result.Outcome)
	}
	entry := ops.ChangeEntry(r.op.Record().Operation, it.Agent, asCounted(result, err), ops.ErrorOf(err))
	entry.Action, entry.Details.DryRun = api.ActionDependency, r.req.DryRun
	if entry.Outcome == string(api.Failed) && result.Culprit == "" {
		entry.Details.Message = ops.Shortfall(r.op.ID, api.Row{Agent: it.Agent, Change: result, Error: ops.ErrorOf(err)})
	}
	r.Audit.Record(entry)
}
