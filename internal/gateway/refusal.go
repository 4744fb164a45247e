package gateway

import (
	"net"
	"slices"
	"time"
)

const (
	forbiddenRun  = 3 // a single 403 may be about one prompt or one model
	strangerQuiet = 15 * time.Minute
)

// refused notes that a provider turned the agent away.
func (g *Gateway) refused(a *agent, provider string, reason Reason, now time.Time) {
	if slices.ContainsFunc(a.Refusals, func(r Refusal) bool { return r.Provider == provider && (r.Reason == reason || reason == Forbidden) }) {
		return
	}
	a.Refusals = slices.DeleteFunc(a.Refusals, func(r Refusal) bool { return r.Provider == provider })
	a.Refusals = append(a.Refusals, Refusal{Provider: provider, Reason: reason, Since: now})
	g.log.Warn().Str("agent", a.Name).Str("provider", provider).Str("reason", string(reason)).Msg("the provider refused")
}

// forbidden counts a refusal that by itself says little, such as a 403 whose cause the provider does not name.
func (g *Gateway) forbidden(a *agent, provider string, now time.Time) {
	if a.Forbidden == nil {
		a.Forbidden = map[string]int{}
	}
	if a.Forbidden[provider]++; a.Forbidden[provider] >= forbiddenRun {
		g.refused(a, provider, Forbidden, now)
	}
}

// accepted clears a provider's refusal of the agent, and of the others that use the same key. A 403 may be about
// the agent's own requests, so only its own success clears that.
func (g *Gateway) accepted(by *agent, used Provider) {
	g.working[used] = true
	delete(by.Forbidden, used.Name)
	for _, a := range g.agents {
		i := slices.IndexFunc(a.Refusals, func(r Refusal) bool { return r.Provider == used.Name })
		if i < 0 {
			continue
		}
		if p, _ := a.provider(used.Name); p == used && (a == by || p.Key != "" && a.Refusals[i].Reason != Forbidden) {
			a.Refusals = slices.Delete(a.Refusals, i, i+1)
			g.disk.touch(a)
		}
	}
}

// noteStranger notes a call whose secret is no agent's.
func (g *Gateway) noteStranger(address string) {
	if time.Since(g.strangerAt) >= strangerQuiet {
		g.stranger, _, _ = net.SplitHostPort(address) // the server has made it
		g.log.Warn().Str("from", g.stranger).Msg("a call has a secret that is no agent's")
		g.changed.Notify()
	}
	g.strangerAt = time.Now()
}
