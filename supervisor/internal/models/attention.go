package models

import (
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/roster"
)

// OverBudget returns the attention of an agent whose requests are being refused. An agent in a loop goes over its
// budget again each time that the window moves on. Each time is shown, but only the first is stored and notified.
func (g *Gateways) OverBudget(e roster.Entry) []api.Attention {
	if len(specsInUse(e)) == 0 {
		return nil
	}
	c := g.peek(e.Spec.Project)
	over := c.status.Agents[e.Spec.Name].OverBudget
	if !c.current || over == nil {
		return nil
	}
	return []api.Attention{attention.OverBudget(*over)}
}

// updateAttention stores what a gateway's answer says of one of its project's agents.
func (g *Gateways) updateAttention(e roster.Entry, status gateway.AgentStatus) {
	g.Roster.SetAttention(e, attention.ModelRefused(status.Refusals))

	if status.OverBudget == nil {
		g.Roster.ClearAttention(e, api.AttentionOverBudget)
	} else if over := g.OverBudget(e); over != nil && !over[0].Since.Equal(e.OverBudgetSince) {
		g.Roster.Update(e.Spec.Name, func(tx *store.Tx, a *roster.Agent) error {
			a.OverBudgetSince = over[0].Since
			return g.Roster.Raise(tx, a, api.System, over[0])
		})
	}
}

// problem says what is wrong with a gateway that answers, if anything is.
func (c *session) problem() string {
	if c.rejected != nil {
		return c.rejected.Error()
	}
	return c.status.Problem
}
