package models

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
)

// user is what a gateway must know of one of its agents.
type user struct {
	Name       string        `json:"name"`
	Models     []string      `json:"models"`
	Networks   []string      `json:"networks"`
	Budget     spec.Budget   `json:"budget,omitzero"`
	Activity   spec.Activity `json:"activity,omitzero"`
	RolloverAt int           `json:"rollover_at,omitempty"`
	Reapplied  bool          `json:"reapplied,omitempty"` // of a kept agent: an apply has since asked for it again
}

// userOf describes an agent that has specs in use. During a swap it has the providers and networks of both.
func (g *Gateways) userOf(e roster.Entry) user {
	specs := specsInUse(e)
	settings := specs[0].Settings
	u := user{Name: e.Spec.Name, Budget: settings.Budget, Activity: settings.Activity}
	if settings.Rollover != nil {
		u.RolloverAt = settings.Rollover.At
	}
	for _, s := range specs {
		u.Models, u.Networks = union(u.Models, s.Settings.Models), union(u.Networks, g.networksOf(s))
	}
	return u
}

// networksOf follows a shared network to the agent that has it.
func (g *Gateways) networksOf(s spec.Spec) []string {
	for seen := map[string]bool{}; !seen[s.Name]; {
		seen[s.Name] = true
		if name, shares := strings.CutPrefix(s.NetworkMode, spec.AgentPrefix); shares {
			if host, known := g.Roster.Get(name); known {
				s = host.Spec
			}
		}
	}
	return s.NamedNetworks()
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// served returns the agents of a project's gateway, and the containers that `rm --keep` left using it.
func (g *Gateways) served(project string, r record) (all []user) {
	for _, e := range g.users(project) {
		all = append(all, g.userOf(e))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Kept)) {
		_, back := g.Roster.Get(name)
		if !back && !slices.ContainsFunc(all, func(u user) bool { return u.Name == name }) {
			all = append(all, r.Kept[name])
		}
	}
	return all
}

func (u user) budget() api.Budget {
	b := u.Budget
	return api.Budget{TokensPerHour: int64(b.TokensPerHour), TokensPerDay: int64(b.TokensPerDay), RequestsPerHour: int64(b.RequestsPerHour)}
}

// configOf returns what a project's gateway should have. Without agents that is nothing, which erases its keys.
func (g *Gateways) configOf(project string, r record) (gateway.Config, error) {
	var c gateway.Config
	for _, u := range g.served(project, r) {
		agent := gateway.Agent{
			Name: u.Name, Secret: g.secretOf(u.Name), Budget: gateway.Budget(u.budget()), RolloverAt: int64(u.RolloverAt),
			Settle:      *cmp.Or(u.Activity.Settle, new(gateway.DefaultSettle)),
			ToolTimeout: *cmp.Or(u.Activity.ToolTimeout, new(gateway.DefaultToolTimeout)),
		}
		for _, name := range u.Models {
			if provider, found := r.provider(name); found {
				agent.Providers = append(agent.Providers, provider)
			}
		}
		c.Agents = append(c.Agents, agent)
	}
	if c.Agents == nil {
		return c, nil
	}
	text, err := json.Marshal(c)
	c.Revision = g.sign("revision", r.Apply+string(text)) // so each apply also renews the certificates
	c.CACerts = g.caCerts()
	return c, err
}
