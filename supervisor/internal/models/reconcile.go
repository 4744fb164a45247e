package models

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	roundPause   = 100 * time.Millisecond // between rounds, so that a burst of changes costs one
	maxSilence   = 15 * time.Second       // after which a running gateway without a link is restarted; it dials each second
	longestRetry = 30 * time.Minute
)

// Reconciler keeps each gateway in step with its agents, restarts one that does not answer, and removes one that has
// no agents left. Its own fields belong to its goroutine.
type Reconciler struct {
	*Gateways
	// Submit asks for a forced start, restart or removal as drover. admit, if set, runs in its admission.
	Submit func(kind api.Kind, s spec.Spec, admit func(*store.Tx) error) (id string, err error)

	retries  map[attempt]retry
	pending  map[string]string    // by project: the operation last submitted
	exits    map[string]time.Time // by agent: the last that it has seen
	hasImage bool
	next     *tasks.Next // of the round that is under way
}

// attempt names something that is retried less and less often, until it is no longer needed.
type attempt struct{ project, what string }

type retry struct {
	tries int
	next  time.Time
}

// Start begins to reconcile. While no project has models, changes to the roster do not wake it.
func (t *Reconciler) Start() {
	t.retries, t.pending, t.exits = map[attempt]retry{}, map[string]string{}, map[string]time.Time{}
	t.Tasks.Loop(roundPause, func(ctx context.Context, next *tasks.Next) {
		t.next = next
		next.On(t.added)
		for i, project := range t.names() {
			if i == 0 {
				next.On(t.Roster.Changed())
			}
			if err := t.reconcile(ctx, project); err != nil && ctx.Err() == nil {
				t.Log.Warn().Err(err).Str("agent", spec.GatewayName(project)).Msg("a gateway cannot be brought up to date; drover tries again")
				next.In(maxSilence)
			}
		}
	})
}

// try reports whether something that is needed is to be tried now, and counts the try.
func (t *Reconciler) try(c attempt, needed bool) bool {
	r := t.retries[c]
	if !needed {
		delete(t.retries, c)
	}
	if !needed || !t.next.Due(r.next) {
		return false
	}
	t.retries[c] = retry{r.tries + 1, time.Now().Add(min(maxSilence<<min(r.tries, 8), longestRetry))}
	t.next.By(t.retries[c].next)
	return true
}

// unfinished reports whether that operation is still running. Its end does not change the roster, so the loop wakes
// each second to look.
func (t *Reconciler) unfinished(operation string) bool {
	live := t.Runner.Op(operation) != nil
	if live {
		t.next.In(time.Second)
	}
	return live
}

func (t *Reconciler) reconcile(ctx context.Context, project string) error {
	r, _ := t.record(project)
	busy := t.unfinished(r.Apply) // read first, so an apply that has ended has its agents in the roster
	e, exists := t.gatewayOf(project)
	c := t.peek(project)
	if c.current && t.outdated(project, c) {
		_ = t.exchange(ctx, project) // what went wrong is published
		c = t.peek(project)
	}
	for _, agent := range t.Roster.All() {
		if uses := len(specsInUse(agent)) > 0; agent.Spec.Project == project && (c.current || !uses) {
			status := gateway.AgentStatus{}
			if uses {
				status = c.status.Agents[agent.Spec.Name]
			}
			t.updateAttention(agent, status)
		}
	}
	if !r.Restored {
		t.markOldURLs(project)
	}
	if !exists {
		if busy || len(t.users(project)) > 0 {
			return nil
		}
		return t.Store.Update(func(tx *store.Tx) error { return t.drop(tx, project, r) })
	}
	switch inUse := slices.ContainsFunc(t.users(project), roster.Entry.Running); {
	case inUse && e.Paused() && !e.Changing: // its link stays open, so nothing else shows this
		t.Roster.SetAttention(e, attention.GatewayPaused(e.Spec.Name))
	case c.current:
		t.Roster.SetAttention(e, attention.GatewayProblem(c.problem()))
	case inUse && e.Desired == api.StateStopped && !e.Up() && !t.Halt.Stops(e.Spec):
		t.Roster.SetAttention(e, attention.GatewayStopped(e.Spec.Name))
	}
	if c.current {
		t.Roster.SetAttention(e, attention.UnknownCaller(c.status.Stranger))
	}
	if e.Changing {
		return nil
	}
	t.matchHaltSetting(e)
	if !t.Roster.Status().OK || e.At.IsZero() || t.unfinished(t.pending[project]) {
		return nil
	}
	if !busy && !r.Restored && len(t.served(project, r)) == 0 {
		return t.retire(e, r, c)
	}
	delete(t.retries, attempt{project, "erase"})
	return errors.Join(t.provideImage(ctx), t.checkNetworks(ctx, e), t.restartIfSilent(e, c))
}

// outdated reports whether drover has learned something that the gateway is yet to be told.
func (t *Reconciler) outdated(project string, c session) bool {
	_, due, _ := t.configDue(project, c.status)
	outdated := t.try(attempt{project, "configure"}, due && c.rejected != nil) || due && c.rejected == nil
	for _, e := range t.users(project) {
		if at := t.lastExit(e); !at.Equal(t.exits[e.Spec.Name]) {
			t.exits[e.Spec.Name], outdated = at, true
		}
	}
	return outdated
}

// matchHaltSetting has a gateway stay up in a halt for as long as one of its agents does.
func (t *Reconciler) matchHaltSetting(e roster.Entry) {
	var specs []spec.Spec
	for _, agent := range t.users(e.Spec.Project) {
		specs = append(specs, specsInUse(agent)...)
	}
	if halts := spec.GatewayHalts(specs); specs != nil && halts != e.Spec.Halts() {
		t.Roster.Update(e.Spec.Name, func(_ *store.Tx, a *roster.Agent) error {
			s := a.Spec
			s.Settings.Halt = &halts
			history.SetSpec(a, s)
			return nil
		})
	}
}

// provideImage moves the gateways' tag to this binary, once. After an upgrade of drover they then show as drifted.
func (t *Reconciler) provideImage(ctx context.Context) error {
	if !t.try(attempt{what: "image"}, !t.hasImage) {
		return nil
	}
	err := t.Engine.ProvideGatewayImage(ctx, t.Image())
	t.hasImage = err == nil
	return err
}

func (t *Reconciler) checkNetworks(ctx context.Context, e roster.Entry) error {
	if !e.Running() {
		return nil
	}
	lacks, spare := t.networkChanges(e)
	if !t.try(attempt{e.Spec.Project, "networks"}, len(lacks)+len(spare) > 0) {
		return nil
	}
	return t.updateNetworks(ctx, e)
}

// restartIfSilent restarts a gateway that does not answer, with no drain: its agents count as busy until it does.
func (t *Reconciler) restartIfSilent(e roster.Entry, c session) error {
	restart := attempt{e.Spec.Project, "restart"}
	if c.current && !e.Unhealthy() {
		delete(t.retries, restart)
		return nil
	}
	if !e.Running() || e.Paused() || t.Halt.Stops(e.Spec) || !t.next.Due(ifPast(e.Named.StartedAt).Add(maxSilence)) || !t.next.Due(c.lost.Add(maxSilence)) || !t.try(restart, true) {
		return nil
	}
	if t.retries[restart].tries > 1 {
		t.Roster.SetAttention(e, attention.GatewaySilent(e.Spec.Name))
	}
	return t.submit(api.KindRestart, e, nil)
}

// retire removes a gateway that has no agents, once it has erased its keys. One that is down is started for that.
func (t *Reconciler) retire(e roster.Entry, r record, c session) error {
	project := e.Spec.Project
	if erased := e.Good == nil || c.current && c.status.Revision == ""; !erased {
		erase := attempt{project, "erase"}
		if t.Halt.Stops(e.Spec) || !t.try(erase, true) {
			return nil
		}
		switch first := t.retries[erase].tries == 1; {
		case first && !e.Up():
			return t.submit(api.KindStart, e, nil)
		case first:
			return nil
		}
		t.Log.Warn().Str("agent", e.Spec.Name).Msgf("it has not erased its keys, so they stay on the volume %s_%s", project, spec.GatewayService)
	}
	delete(t.retries, attempt{project, "erase"})
	return t.submit(api.KindDelete, e, func(tx *store.Tx) error { return t.drop(tx, project, r) })
}

func (t *Reconciler) submit(kind api.Kind, e roster.Entry, admit func(*store.Tx) error) (err error) {
	t.pending[e.Spec.Project], err = t.Submit(kind, e.Spec, admit)
	return err
}
