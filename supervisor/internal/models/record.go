package models

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

// records are keyed by project. They are the only place in the store that holds a key.
const records = store.Bucket[record]("models.projects")

type record struct {
	Providers []gateway.Provider `json:"providers"`
	Earlier   []gateway.Provider `json:"earlier,omitempty"`  // those that its apply has changed, until that ends
	Apply     string             `json:"apply"`              // the operation that stored them
	Kept      map[string]user    `json:"kept,omitempty"`     // agents that `rm --keep` left running, by name
	Restored  bool               `json:"restored,omitempty"` // it came from a backup, so the gateway may know better
}

func (g *Gateways) record(project string) (record, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r, found := g.projects[project]
	return r, found
}

func (g *Gateways) names() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Sorted(maps.Keys(g.projects))
}

func (g *Gateways) put(tx *store.Tx, project string, r record) error {
	tx.After(func() {
		g.mu.Lock()
		g.projects[project] = r
		g.mu.Unlock()
		select {
		case g.added <- struct{}{}:
		default:
		}
		g.Roster.Notify()
	})
	return records.Put(tx, project, r)
}

// edit changes a project's record, if it has one.
func (g *Gateways) edit(tx *store.Tx, project string, edit func(*record)) error {
	r, found, err := records.Get(tx, project)
	if !found {
		return err
	}
	edit(&r)
	return g.put(tx, project, r)
}

// drop deletes a project's keys, unless an apply has been admitted since seen was read.
func (g *Gateways) drop(tx *store.Tx, project string, seen record) error {
	now, _, err := records.Get(tx, project)
	if err != nil {
		return err
	}
	if now.Apply != seen.Apply {
		return api.Errorf(api.FleetRestartInProgress, "an apply has just begun to use the gateway of %s", project)
	}
	tx.After(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.projects, project)
	})
	return records.Delete(tx, project)
}

// Apply stores a project's providers, in the transaction that admits its apply, so that no stored request holds a
// key. A provider that the file no longer uses stays while an agent does: that one may be rolled back, or not pruned.
func (g *Gateways) Apply(tx *store.Tx, operation string, p spec.Project) error {
	old, found, err := records.Get(tx, p.Name)
	if err != nil || !found && len(p.Providers) == 0 {
		return err
	}
	next := record{Providers: slices.Clone(p.Providers), Apply: operation, Kept: old.Kept}
	served := g.served(p.Name, old)
	for name, kept := range next.Kept {
		if _, back := g.Roster.Get(name); back && kept.Reapplied {
			delete(next.Kept, name) // or it would still be served after a prune
		}
	}
	for _, s := range p.Specs {
		if kept, found := next.Kept[s.Name]; found && s.UsesModels() {
			kept.Reapplied = true // the apply may yet fail to take it back
			next.Kept[s.Name] = kept
		} else {
			delete(next.Kept, s.Name)
		}
	}
	for _, provider := range old.Providers {
		needed := slices.ContainsFunc(served, func(u user) bool { return slices.Contains(u.Models, provider.Name) })
		switch now, replaced := next.provider(provider.Name); {
		case needed && !replaced:
			next.Providers = append(next.Providers, provider)
		case needed && now != provider && now.API == provider.API && !old.Restored: // a backup's key may be long revoked
			next.Earlier = append(next.Earlier, provider)
		}
	}
	return g.put(tx, p.Name, next)
}

// Changes says which keys and URLs an apply of p changes. No agent's row would show that.
func (g *Gateways) Changes(p spec.Project) (notes []string) {
	stored, _ := g.record(p.Name)
	for _, next := range p.Providers {
		old, found := stored.provider(next.Name)
		if found && old.Key != next.Key {
			notes = append(notes, fmt.Sprintf("the key of the provider %s has changed, which needs no restart", next.Name))
		}
		if found && old.URL != next.URL {
			notes = append(notes, fmt.Sprintf("the URL of the provider %s has changed, which needs no restart", next.Name))
		}
	}
	return notes
}

func (r record) provider(name string) (gateway.Provider, bool) {
	i := slices.IndexFunc(r.Providers, func(p gateway.Provider) bool { return p.Name == name })
	if i < 0 {
		return gateway.Provider{}, false
	}
	return r.Providers[i], true
}

// Removing returns what the result of an agent's removal should say, and what to write when that is admitted.
// A container that is kept goes on using the gateway. A gateway is refused while it has agents.
func (g *Gateways) Removing(e roster.Entry, keep bool) (notes []string, admit func(*store.Tx) error) {
	name, project := e.Spec.Name, e.Spec.Project
	stays := keep && len(specsInUse(e)) > 0
	if stays {
		notes = []string{fmt.Sprintf("it still reaches its models through %s, which runs on until `drover rm %[1]s`; "+
			"to do without that, run `docker compose up --force-recreate`, after `docker rm -f %s` if Compose says that its name is in use", spec.GatewayName(project), name)}
	}
	return notes, func(tx *store.Tx) error {
		if users := g.users(project); e.Spec.IsGateway() && len(users) > 0 {
			return api.Errorf(api.Invalid, "%s still reaches its models through %s; drover removes a gateway once it has no agents left", users[0].Spec.Name, name)
		}
		return g.edit(tx, project, func(r *record) {
			if delete(r.Kept, name); stays {
				if r.Kept == nil {
					r.Kept = map[string]user{}
				}
				r.Kept[name] = g.userOf(e)
			}
		})
	}
}

// Erase has a gateway erase its keys, once nothing can refuse its removal any more. Any other agent needs nothing.
func (g *Gateways) Erase(op *ops.Op) error {
	e, known := g.Roster.Get(op.Agent)
	if !known || !e.Spec.IsGateway() {
		return nil
	}
	err := op.Commit(func(tx *store.Tx) error {
		return g.edit(tx, e.Spec.Project, func(r *record) { r.Kept, r.Restored = nil, false })
	})
	if err == nil && g.Sync(context.WithoutCancel(op.Context()), e.Spec.Project) != nil {
		op.Note("it does not answer, so its keys stay on the volume %s", e.Spec.Volumes[0].Source)
	}
	return err
}

// MarkRestored has every gateway keep its own configuration until its project's next apply.
func (g *Gateways) MarkRestored(tx *store.Tx) error {
	for _, project := range g.names() {
		if err := g.edit(tx, project, func(r *record) { r.Restored = true }); err != nil {
			return err
		}
	}
	return nil
}

// CheckProviders refuses a spec that needs a provider which is gone.
func (g *Gateways) CheckProviders(s spec.Spec) error {
	r, _ := g.record(s.Project)
	for _, name := range s.Settings.Models {
		if _, found := r.provider(name); !found {
			return api.Errorf(api.Invalid, "that revision of %s uses the provider %s, which its project no longer has; apply a file that has it", s.Name, name)
		}
	}
	return nil
}
