package supervisor

import (
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// urgency orders attentions. An agent shows its most urgent one.
var urgency = []string{api.AttentionNameTaken, api.AttentionCrashLoop, api.AttentionAlert, api.AttentionApproval, api.AttentionRolledBack}

// Changed is closed when any agent, the engine's status or the halt next changes.
func (a *Agents) Changed() <-chan struct{} { return a.path.roster.Changed() }

// List returns every agent, by name.
func (a *Agents) List() []api.Agent {
	all, approvals, reachable := a.path.roster.All(), a.approvals(), a.path.roster.Status().OK
	views := make([]api.Agent, len(all))
	for i, e := range all {
		views[i] = a.view(e, approvals[e.Spec.Name], reachable)
	}
	return views
}

// Get returns one agent, with what may be shown of its spec.
func (a *Agents) Get(name string) (api.Agent, error) {
	e, err := a.path.find(name)
	if err != nil {
		return api.Agent{}, err
	}
	view := a.view(e, a.approvals()[e.Spec.Name], a.path.roster.Status().OK)
	view.Spec = e.Spec.Public()
	return view, nil
}

// approvals returns, by agent, the attention of each pending roll that waits for an operator.
func (a *Agents) approvals() map[string][]api.Attention {
	waiting := map[string][]api.Attention{}
	for _, op := range a.path.runner.Live(func(op *ops.Op) bool { return op.Kind == api.KindRollover }) {
		if r := op.Record(); r.State == api.OpPending && r.Result.NeedsApproval && r.Result.ApprovedBy == "" {
			waiting[op.Agent] = append(waiting[op.Agent], approvalOf(r))
		}
	}
	return waiting
}

func (a *Agents) view(e roster.Entry, approvals []api.Attention, reachable bool) api.Agent {
	view := api.Agent{
		Name: e.Spec.Name, Project: e.Spec.Project, Service: e.Spec.Service, Image: e.Spec.Image,
		Desired: e.Desired, State: api.StateUnknown, Restarts: e.Restarts, Pinned: e.Spec.Settings.Pinned,
		CanRollback: e.Previous != nil, CanMessage: len(e.Spec.Settings.Prompt) > 0, CanRollover: e.Spec.Settings.Rollover != nil,
	}
	if reachable && (e.Changing || !e.At.IsZero()) {
		view.State = stateOf(e, e.Spec.Halts() && a.halt.active())
	}
	if all := slices.Concat(e.Attention, approvals); len(all) > 0 {
		view.Attention = new(slices.MinFunc(all, func(a, b api.Attention) int {
			return slices.Index(urgency, a.Code) - slices.Index(urgency, b.Code)
		}))
	}
	a.path.drain.describe(&view, e)

	c := e.Named
	if c == nil {
		return view
	}
	view.ContainerID, view.ImageID, view.Restarts = c.ID, c.ImageID, e.Restarts+c.RestartCount
	if !c.StartedAt.IsZero() {
		view.StartedAt = new(c.StartedAt.UTC())
	}
	switch {
	case c.FinishedAt.IsZero():
	case !e.Running():
		view.LastExit = &api.Exit{Code: c.ExitCode, OOM: c.OOMKilled && c.ExitCode != 0, At: c.FinishedAt.UTC()}
	case e.Ending.ExitCode != nil:
		view.LastExit = &api.Exit{Code: *e.Ending.ExitCode, At: c.FinishedAt.UTC()}
	}
	if why := plan.Drift(e, wanted(e)); why != "" {
		view.Drift, view.Rejected = &why, e.Rejects(wanted(e))
	}
	return view
}

// wanted is the revision that the agent's spec names, as far as the roster knows. A tag that is gone has not moved.
func wanted(e roster.Entry) roster.Key {
	key := roster.Key{Image: e.TagImage, Hash: e.Hash}
	if key.Image == "" && e.Named != nil {
		key.Image = e.Named.ImageID
	}
	return key
}

func stateOf(e roster.Entry, halted bool) api.State {
	switch {
	case !e.Up() && plan.Finished(e) && e.Desired == api.StateRunning:
		return api.StateCompleted
	case !e.Up() && (e.Desired == api.StateStopped || halted || plan.Followed(e) == api.StateStopped):
		return api.StateStopped
	case e.Needs(api.AttentionCrashLoop):
		return api.StateCrashLoop
	case e.Stillborn():
		return api.StateFailed
	case !e.Up() && (e.Changing || e.Parked != nil):
		return api.StateStarting
	case !e.Up():
		return api.StateFailed
	case e.Named.Health == engine.Unhealthy:
		return api.StateUnhealthy
	case !e.Running() || e.Named.ID != e.Container || e.Named.Health == engine.Starting && e.Ready != e.Life():
		return api.StateStarting
	}
	return api.StateRunning
}
