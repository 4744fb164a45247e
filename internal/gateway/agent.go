package gateway

import (
	"slices"
	"time"
)

// agent is everything about one agent. Gateway.mu guards it.
type agent struct {
	Agent      // only the name, while it is not in the configuration
	configured bool
	memory
	ledger
	open      map[*call]struct{}
	uncounted int64 // open requests that the ledger does not hold yet
}

// memory is what the volume keeps of an agent, beside its counts.
type memory struct {
	activity
	LastBegan     time.Time `json:"last_began,omitzero"` // of its latest request that was work
	Context       int64     `json:"context,omitempty"`
	ContextFullAt time.Time `json:"context_full_at,omitzero"`
	OverSince     time.Time `json:"over_since,omitzero"`
	OverUntil     time.Time `json:"over_until,omitzero"`
	Refusals      []Refusal `json:"refusals,omitempty"`
	Background    []*bill   `json:"background,omitempty"` // its latest background responses
}

func (a *agent) provider(name string) (Provider, bool) {
	i := slices.IndexFunc(a.Providers, func(p Provider) bool { return p.Name == name })
	if i < 0 {
		return Provider{}, false
	}
	return a.Providers[i], true
}

// configure gives the agent new settings, and drops what was true only under the old ones.
func (a *agent) configure(settings Agent) {
	if a.configured && a.Budget != settings.Budget {
		if settings.Budget.exceeded(&a.ledger, a.uncounted, time.Now()) == nil {
			a.OverSince, a.OverUntil = time.Time{}, time.Time{}
		}
	}
	if a.configured && a.RolloverAt != settings.RolloverAt {
		a.ContextFullAt = time.Time{}
	}
	a.Agent, a.configured = settings, true
	a.Refusals = slices.DeleteFunc(a.Refusals, func(r Refusal) bool {
		_, kept := a.provider(r.Provider)
		return !kept
	})
}

// refused notes that a provider turned the agent away.
func (g *Gateway) refused(a *agent, provider string, reason Reason, now time.Time) {
	if slices.ContainsFunc(a.Refusals, func(r Refusal) bool { return r.Provider == provider && r.Reason == reason }) {
		return
	}
	a.Refusals = slices.DeleteFunc(a.Refusals, func(r Refusal) bool { return r.Provider == provider })
	a.Refusals = append(a.Refusals, Refusal{Provider: provider, Reason: reason, Since: now})
	g.log.Warn().Str("agent", a.Name).Str("provider", provider).Str("reason", string(reason)).Msg("the provider refused")
}

// accepted clears a provider's refusal of the agent, and of the others that use the same key.
func (g *Gateway) accepted(by *agent, used Provider) {
	for _, a := range g.agents {
		i := slices.IndexFunc(a.Refusals, func(r Refusal) bool { return r.Provider == used.Name })
		if i < 0 {
			continue
		}
		if p, _ := a.provider(used.Name); p == used && (a == by || p.Key != "") {
			a.Refusals = slices.Delete(a.Refusals, i, i+1)
			g.disk.touch(a)
		}
	}
}

// status returns what the gateway knows now, and when time alone will next change that, if ever.
func (g *Gateway) status() (s Status, next time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	changesAt := func(t time.Time) {
		if t.After(now) && (next.IsZero() || t.Before(next)) {
			next = t
		}
	}
	s = Status{Revision: g.revision, Agents: map[string]AgentStatus{}, Problem: g.disk.problem()}
	for name, a := range g.agents {
		if !a.configured {
			continue
		}
		hour, whole := a.window(now, time.Hour), a.window(now, day)
		as := AgentStatus{
			Busy: a.busy(now), Hour: sum(hour), Day: sum(whole), LastCall: a.LastBegan, Context: a.Context,
			ContextFullAt: a.ContextFullAt, OverBudget: g.overBudget(a, now), Refusals: slices.Clone(a.Refusals),
		}
		s.Agents[name] = as
		if as.Busy != nil {
			changesAt(as.Busy.Until)
		}
		if len(hour) > 0 { // a budget lifts only as a minute leaves a window
			changesAt(hour[0].Last.Add(time.Hour))
		}
		if len(whole) > 0 {
			changesAt(whole[0].Last.Add(day))
		}
	}
	return s, next
}

func (g *Gateway) usage(name string) []HourUsage {
	g.mu.Lock()
	defer g.mu.Unlock()
	a := g.agents[name]
	if a == nil {
		return nil
	}
	a.forget(time.Now())
	return slices.Clone(a.hours)
}

func (g *Gateway) exited(name string, at time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if a := g.agents[name]; a != nil && a.configured {
		a.exited(at, time.Now())
		g.disk.touch(a)
		g.changed.Notify()
	}
}
