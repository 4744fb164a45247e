package models

import (
	"fmt"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/store"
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
	return []api.Attention{{Code: api.AttentionOverBudget, Since: over.Since.UTC(), Message: fmt.Sprintf(
		"it has used %d of its %d %s, so its model calls are refused until %s; an apply that raises x-drover.budget lifts that at once",
		over.Used, over.Allowed, strings.ReplaceAll(over.Limit, "_", " "), over.Until.UTC().Format("15:04 UTC"))}}
}

// updateAttention stores what a gateway's answer says of one of its project's agents.
func (g *Gateways) updateAttention(e roster.Entry, status gateway.AgentStatus) {
	var refusals []string
	for _, refusal := range status.Refusals {
		why := map[gateway.Reason]string{
			gateway.DeadKey:   " does not accept the key; apply a new one, and the next call clears this",
			gateway.NoCredit:  " says that the account has no credit left, or has reached its spending limit",
			gateway.Forbidden: " keeps refusing its calls with status 403; its logs may say why",
		}[refusal.Reason]
		if why == "" {
			why = " refuses its calls: " + string(refusal.Reason)
		}
		refusals = append(refusals, "the provider "+refusal.Provider+why)
	}
	g.Roster.SetAttention(e, api.AttentionModelRefused, strings.Join(refusals, "; "))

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

// stranger says who calls a gateway with a secret that is no agent's, if anyone does.
func (c *session) stranger() string {
	if c.status.Stranger == "" {
		return ""
	}
	return fmt.Sprintf("it refuses calls from %s, whose URL is no agent's; if that container keeps its URL in a file, "+
		"put the present one there, from `drover show NAME`", c.status.Stranger)
}
