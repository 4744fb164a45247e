package models

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// Refresh asks the gateways of those agents afresh, for Busy.
func (g *Gateways) Refresh(ctx context.Context, agents []string) {
	var asked []string
	for _, name := range agents {
		if e, known := g.Roster.Get(name); known && len(specsInUse(e)) > 0 && !slices.Contains(asked, e.Spec.Project) {
			asked = append(asked, e.Spec.Project)
			_ = g.exchange(ctx, e.Spec.Project) // Busy tells of a gateway that did not answer
		}
	}
}

// Busy returns what an agent's model traffic shows it to be busy with, if anything, and since when.
func (g *Gateways) Busy(e roster.Entry) (with string, since time.Time) {
	if len(specsInUse(e)) == 0 {
		return "", since
	}
	c := g.peek(e.Spec.Project)
	if busy := c.status.Agents[e.Spec.Name].Busy; c.current && busy != nil {
		return "model calls (" + busy.String() + ")", busy.Since
	}
	gw, exists := g.gatewayOf(e.Spec.Project)
	if !c.current && exists && (gw.Running() || gw.At.IsZero() || gw.Changing && !gw.Up()) {
		return drain.CallsUnseen, c.lost
	}
	return "", since
}

// Outage returns when a call of the agent last failed through no fault of its own, and why. It does not ask the gateway.
func (g *Gateways) Outage(e roster.Entry) (why verdict.Excuse, at time.Time) {
	if len(specsInUse(e)) == 0 {
		return "", at
	}
	outage := g.peek(e.Spec.Project).status.Agents[e.Spec.Name].Outage
	if outage.Budget {
		return verdict.OverBudget, outage.At
	}
	return verdict.Outage, outage.At
}

// ContextFullAt is when the agent's latest request that reached its rollover.at began, or zero.
func (g *Gateways) ContextFullAt(e roster.Entry) time.Time {
	if c := g.peek(e.Spec.Project); c.current {
		return c.status.Agents[e.Spec.Name].ContextFullAt
	}
	return time.Time{}
}

// Usage returns an agent's counts, or nil if it has no models. It does not ask the gateway.
func (g *Gateways) Usage(e roster.Entry) *api.Usage {
	if len(specsInUse(e)) == 0 {
		return nil
	}
	c, u := g.peek(e.Spec.Project), g.userOf(e)
	status := c.status.Agents[u.Name]
	usage := &api.Usage{
		Hour: api.Spent(status.Hour), Day: api.Spent(status.Day), Context: status.Context,
		Budget: u.budget(), RolloverAt: int64(u.RolloverAt), Current: c.current,
	}
	if !status.LastCall.IsZero() {
		usage.LastCall = new(status.LastCall.UTC())
	}
	if !c.current {
		usage.Note = "its gateway does not answer"
	} else if usage.LastCall == nil {
		usage.Note = "no model calls yet"
	}
	return usage
}

// History asks the gateway for an agent's last 30 days.
func (g *Gateways) History(ctx context.Context, e roster.Entry) (api.UsageHistory, error) {
	name, project := e.Spec.Name, e.Spec.Project
	if len(specsInUse(e)) == 0 {
		return api.UsageHistory{}, api.Errorf(api.Invalid, "%s has no `x-drover.models`, so drover does not see its model calls", name)
	}
	_ = g.exchange(ctx, project) // without an answer there is no link
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var hours []gateway.HourUsage
	err := errNoLink
	if link := g.peek(project).link; link != nil {
		hours, err = link.Usage(ctx, name)
	}
	if err != nil {
		return api.UsageHistory{}, api.Errorf(api.NotRunning, "the gateway %s keeps the counts, and cannot be asked: %v; see `drover show %[1]s`", spec.GatewayName(project), err)
	}
	history := api.UsageHistory{Agent: name, Usage: *g.Usage(e), Hours: []api.HourUsage{}}
	for _, h := range hours {
		history.Hours = append(history.Hours, api.HourUsage{Hour: h.Hour, Model: h.Model, Spent: api.Spent(h.Counts), Context: h.Context})
	}
	return history, nil
}

// URLs returns an agent's base URLs, in the order of its `models`.
func (g *Gateways) URLs(s spec.Spec) (urls []api.ModelURL) {
	r, _ := g.record(s.Project)
	for _, name := range s.Settings.Models {
		provider, _ := r.provider(name)
		urls = append(urls, api.ModelURL{
			Provider: name, API: string(provider.API), URL: gateway.BaseURL(spec.GatewayName(s.Project), g.secretOf(s.Name), name),
		})
	}
	return urls
}
