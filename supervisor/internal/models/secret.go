package models

import (
	"crypto/rand"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

// rotations holds a random word for each agent whose secret has been rotated, by name. The word outlives the agent,
// or removing and applying it again would bring its first secret back.
const rotations = store.Bucket[string]("models.rotations")

// rotationLabel says with which of those words a container's URLs were made.
const rotationLabel = "drover.rotation"

func (g *Gateways) rotationOf(agent string) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.rotations[agent]
}

func (g *Gateways) secretOf(agent string) string { return g.secretAt(agent, g.rotationOf(agent)) }

func (g *Gateways) secretAt(agent, rotation string) string { return g.sign("models"+rotation, agent) }

// Rotate gives an agent a new secret, in the transaction that admits the replacement of its container.
func (g *Gateways) Rotate(tx *store.Tx, e roster.Entry) error {
	name, rotation := e.Spec.Name, rand.Text()
	if len(specsInUse(e)) == 0 {
		return api.Errorf(api.Invalid, "%s has no `x-drover.models`, so it has no gateway URL to rotate", name)
	}
	if r, _ := g.record(e.Spec.Project); r.Restored {
		return api.Errorf(api.Invalid, "since the restore, the gateway of %s has kept its own configuration; apply the project first", name)
	}
	tx.After(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.rotations[name] = rotation
	})
	if err := rotations.Put(tx, name, rotation); err != nil {
		return err
	}
	return g.Roster.Edit(tx, name, func(a *roster.Agent) error {
		a.OldURLs = a.Container
		return nil
	})
}

// markOldURLs has the containers replaced that a rotation missed, because it came during their swap, or that a
// restore has left with another secret than the gateway's.
func (g *Gateways) markOldURLs(project string) {
	for _, e := range g.users(project) {
		if c := e.Named; c != nil && !e.Changing && e.OldURLs != c.ID && c.Labels[rotationLabel] != g.rotationOf(e.Spec.Name) {
			g.Roster.Update(e.Spec.Name, func(_ *store.Tx, a *roster.Agent) error {
				a.OldURLs = c.ID
				return nil
			})
		}
	}
}
