package supervisor

import (
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/group"
	"github.com/drover/drover/supervisor/internal/heal"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Changed is closed when any agent, the engine's status or the halt next changes.
func (a *Agents) Changed() <-chan struct{} { return a.Roster.Changed() }

// List returns every agent, by name.
func (a *Agents) List() []api.Agent {
	all, approvals, reachable := a.Roster.All(), a.roller.Approvals(), a.Roster.Status().OK
	views := make([]api.Agent, len(all))
	groups := group.Find(all)
	for i, e := range all {
		views[i] = a.view(e, approvals[e.Spec.Name], reachable)
		views[i].Group = groups.Of(e.Spec.Name).Name
	}
	return views
}

// Get returns one agent, with what may be shown of its spec.
func (a *Agents) Get(name string) (api.Agent, error) {
	e, err := a.Roster.Find(name)
	if err != nil {
		return api.Agent{}, err
	}
	view := a.view(e, a.roller.Approvals()[e.Spec.Name], a.Roster.Status().OK)
	view.Spec, view.Settings, view.Group = e.Spec.Public(), e.Spec.Settings.Public(), group.Find(a.Roster.All()).Of(e.Spec.Name).Name
	return view, nil
}

func (a *Agents) view(e roster.Entry, approvals []api.Attention, reachable bool) api.Agent {
	view := api.Agent{
		Name: e.Spec.Name, Project: e.Spec.Project, Service: e.Spec.Service, Image: e.Spec.Image,
		Desired: e.Desired, State: api.StateUnknown, Restarts: e.Restarts, Pinned: e.Spec.Settings.Pinned,
		CanRollback: e.Previous != nil, CanMessage: len(e.Spec.Settings.Prompt) > 0, CanRollover: e.Spec.Settings.Rollover != nil,
	}
	if reachable && (e.Changing || !e.At.IsZero()) {
		view.State = stateOf(e, a.Halt.Stops(e.Spec))
	}
	view.Attention = attention.MostUrgent(slices.Concat(a.gateways.OverBudget(e), e.Attention, approvals))
	if e.Good != nil {
		_, view.Version = history.Versions(nil, *e.Good)
	}
	view.FileImage = e.Spec.FileImage
	view.DependsOn, view.RestartsWith = e.Spec.Dependencies()
	if e.Probation != nil {
		view.ProbationUntil = &e.Probation.Until
	}
	a.drain.Describe(&view, e)
	view.Gateway, view.Usage = e.Spec.IsGateway(), a.gateways.Usage(e)

	c := e.Named
	if c == nil {
		return view
	}
	view.ContainerID, view.ImageID, view.Restarts = c.ID, c.ImageID, e.Restarts+c.RestartCount
	if reachable {
		view.Paused, view.Lacks = e.Paused(), e.Lacks
	}
	if reachable && e.Running() {
		view.Health = string(c.Health)
	}
	if made, known := e.SpecOf(c); known && made.Image != view.Image {
		view.ContainerImage = made.Image
	}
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
	if why := plan.Drift(e, plan.Wanted(e)); why != "" {
		view.Drift, view.Rejected = &why, e.Rejects(plan.Wanted(e)) || why == api.ImageDrift && a.Roster.Distrusted(e.TagImage)
	}
	return view
}

func stateOf(e roster.Entry, halted bool) api.State {
	switch {
	case !e.Up() && plan.Finished(e) && e.Desired == api.StateRunning:
		return api.StateCompleted
	case !e.Up() && (e.Desired == api.StateStopped || halted || plan.ChosenByHand(e) == api.StateStopped):
		return api.StateStopped
	case e.HeldBack() && !e.Up() && (!e.Changing || e.Record == nil):
		return api.StateFailed
	case e.Paused():
		return api.StateRunning
	// The loop outlasts the state: an agent that crashes every few minutes does run in between.
	case e.Looping && !plan.StaysDown(e) && (!e.Running() || time.Since(e.Named.StartedAt) < heal.StableRun):
		return api.StateCrashLoop
	case e.FailedFirstGate():
		return api.StateFailed
	case !e.Up() && (e.Changing || e.Parked != nil):
		return api.StateStarting
	case !e.Up():
		return api.StateFailed
	case e.Unhealthy(), e.Unwell(), len(e.Lacks) > 0:
		return api.StateUnhealthy
	case !e.Running() || e.Named.ID != e.Container || e.Named.Health != engine.Healthy && !e.ReadyBy().IsZero():
		return api.StateStarting
	}
	return api.StateRunning
}
