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
	outage    Outage
	open      map[*call]struct{}
	uncounted int64 // open requests that the ledger does not hold yet
}

// memory is what the volume keeps of an agent, beside its counts.
type memory struct {
	activity
	LastBegan     time.Time      `json:"last_began,omitzero"` // of its latest request that was work
	Context       int64          `json:"context,omitempty"`
	ContextFullAt time.Time      `json:"context_full_at,omitzero"`
	OverSince     time.Time      `json:"over_since,omitzero"`
	OverUntil     time.Time      `json:"over_until,omitzero"`
	Refusals      []Refusal      `json:"refusals,omitempty"`
	Forbidden     map[string]int `json:"forbidden,omitempty"`  // by provider: its 403s since a call last succeeded
	Surplus       int64          `json:"surplus,omitempty"`    // the tokens that its calls have lately cost beyond their requests
	Background    []*bill        `json:"background,omitempty"` // its latest background responses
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
		if settings.Budget.exceeded(&a.ledger, Counts{Requests: a.uncounted}, time.Now()) == nil {
			a.OverSince, a.OverUntil = time.Time{}, time.Time{}
		}
	}
	if a.configured && a.RolloverAt != settings.RolloverAt {
		a.ContextFullAt = time.Time{}
	}
	before, was := a.Providers, a.configured
	a.Agent, a.configured = settings, true
	a.Refusals = slices.DeleteFunc(a.Refusals, func(r Refusal) bool {
		p, kept := a.provider(r.Provider)
		return !kept || was && !slices.Contains(before, p)
	})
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
	if until := g.strangerAt.Add(strangerQuiet); now.Before(until) {
		s.Stranger = g.stranger
		changesAt(until)
	}
	for p := range g.working {
		s.Working = append(s.Working, p.Name)
	}
	for name, a := range g.agents {
		if !a.configured {
			continue
		}
		now = g.now(a)
		hour, whole := a.window(now, time.Hour), a.window(now, day)
		as := AgentStatus{
			Busy: a.busy(now), Hour: sum(hour), Day: sum(whole), LastCall: a.LastBegan, Context: a.Context,
			ContextFullAt: a.ContextFullAt, OverBudget: g.overBudget(a, now), Refusals: slices.Clone(a.Refusals), Outage: a.outage,
		}
		abandoned := a.abandoned()
		as.Hour.add(abandoned)
		as.Day.add(abandoned)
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
	a.forget(g.now(a))
	return slices.Clone(a.hours)
}

func (g *Gateway) exited(name string, at time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if a := g.agents[name]; a != nil && a.configured && time.Until(at) <= clockSlack { // a later one is from before the clock was set back
		a.exited(at, g.now(a))
		g.disk.touch(a)
		g.changed.Notify()
	}
}
