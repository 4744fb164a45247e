// Package models is drover's side of each project's model gateway. It keeps the providers and their keys, tells a
// gateway about its agents, puts it on their networks, and turns its answers into busy, usage and attention.
// A gateway's container is an agent's like any other, and is changed only through package change.
package models

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Engine is what gateways need of Docker beyond what any agent does.
type Engine interface {
	ProvideGatewayImage(ctx context.Context, ref string) error
	Join(ctx context.Context, id, network, alias string) error
	Leave(ctx context.Context, id, network string) error
}

// Gateways is the gateways of all projects.
type Gateways struct {
	core.Core
	Engine  Engine
	Secret  string // agents' secrets derive from it
	caCerts func() string
	added   chan struct{} // wakes an idle Reconciler when a project is stored

	mu        sync.Mutex
	projects  map[string]record
	rotations map[string]string    // by agent
	sessions  map[string]*session  // by project
	starting  map[string]time.Time // by agent: when drover last began to start it, with none of its containers running
}

// Open reads the projects' records.
func Open(c core.Core, eng Engine, secret string) (*Gateways, error) {
	g := &Gateways{
		Core: c, Engine: eng, Secret: secret, caCerts: sync.OnceValue(gateway.HostCACerts), added: make(chan struct{}, 1),
		projects: map[string]record{}, rotations: map[string]string{}, sessions: map[string]*session{}, starting: map[string]time.Time{},
	}
	return g, c.Store.View(func(tx *store.Tx) error {
		return errors.Join(records.Scan(tx, store.Range{}, func(project string, r record) bool {
			g.projects[project] = r
			return true
		}), rotations.Scan(tx, store.Range{}, func(agent, rotation string) bool {
			g.rotations[agent] = rotation
			return true
		}))
	})
}

// Image is the tag that gateways follow. Each store has its own, so two drovers on one engine do not move each other's.
func (g *Gateways) Image() string {
	return spec.GatewayImage(g.Store.Instance())
}

func (g *Gateways) sign(purpose, text string) string {
	mac := hmac.New(sha256.New, []byte(g.Secret))
	mac.Write([]byte("\x00" + purpose + "\x00" + text)) // a token's input begins with a name, so the two never collide
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// gatewayOf returns a project's gateway.
func (g *Gateways) gatewayOf(project string) (roster.Entry, bool) {
	e, known := g.Roster.Get(spec.GatewayName(project))
	return e, known && e.Spec.IsGateway()
}

// specsInUse returns those of an agent's specs that have models and that a container of it may run on, newest first.
func specsInUse(e roster.Entry) []spec.Spec {
	specs := []spec.Spec{e.Spec}
	if e.Good != nil && e.Good.Hash != e.Hash {
		specs = append(specs, e.Good.Spec)
	}
	return slices.DeleteFunc(specs, func(s spec.Spec) bool { return !s.UsesModels() })
}

// users returns the agents that need a project's gateway.
func (g *Gateways) users(project string) []roster.Entry {
	return slices.DeleteFunc(g.Roster.All(), func(e roster.Entry) bool { return e.Spec.Project != project || len(specsInUse(e)) == 0 })
}
