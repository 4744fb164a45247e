package models

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Equip puts the agent's secret into the URLs of a container that is about to be made, and keeps those from its proxy.
// So it does with the calls that carry its token to drover.
func (g *Gateways) Equip(ctx context.Context, b *engine.Blueprint) {
	rotation := g.rotationOf(b.Spec.Name)
	if rotation != "" {
		b.Labels[rotationLabel] = rotation
	}
	env, direct := map[string]string{}, []string(nil)
	if b.Spec.UsesModels() {
		env, direct = b.Spec.ModelURLs(g.secretAt(b.Spec.Name, rotation)), []string{spec.GatewayName(b.Spec.Project)}
	}
	if drover, err := url.Parse(b.Env["DROVER_URL"]); err == nil && drover.Scheme == "http" {
		direct = append(direct, drover.Hostname())
	}
	if direct == nil {
		return
	}
	maps.Copy(env, b.Spec.NoProxy(g.Roster.Describe(ctx, b.ImageID).Env, direct))
	maps.Copy(env, b.Env)
	b.Env = env
}

// ProbeEnv returns the variables with which a `probe` command's model calls do not make its agent busy.
func (g *Gateways) ProbeEnv(s spec.Spec) (env []string) {
	for name, value := range s.ModelURLs(g.secretOf(s.Name) + gateway.ProbeSuffix) {
		env = append(env, name+"="+value)
	}
	return env
}

// Attach connects a new container before it starts, so that its very first model call works. A gateway joins its
// agents' networks. For an agent, the gateway joins that agent's networks and gets the present configuration.
func (g *Gateways) Attach(ctx context.Context, s spec.Spec, id string) error {
	if s.IsGateway() {
		return g.join(ctx, s.Project, id, g.networks(s.Project))
	}
	e, exists := g.gatewayOf(s.Project)
	if !s.UsesModels() || !exists {
		return nil
	}
	for _, c := range e.Own() {
		if err := g.join(ctx, s.Project, c.ID, g.networksOf(s)); err != nil {
			return err
		}
	}
	return g.Sync(ctx, s.Project)
}

// Starting says that none of an agent's containers runs, and that one is about to. The work of the last is over.
func (g *Gateways) Starting(e roster.Entry) {
	if len(specsInUse(e)) > 0 {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.starting[e.Spec.Name] = time.Now()
	}
}

// networks returns those on which a project's gateway has agents.
func (g *Gateways) networks(project string) (names []string) {
	r, _ := g.record(project)
	for _, u := range g.served(project, r) {
		names = union(names, u.Networks)
	}
	return names
}

// join skips a network that does not exist. No agent runs there, and Attach is called for the agent that creates it.
func (g *Gateways) join(ctx context.Context, project, id string, networks []string) error {
	release, err := acquire(ctx, g.sessionOf(project).joining)
	if err != nil {
		return err
	}
	defer release()
	for _, network := range networks {
		if err := g.Engine.Join(ctx, id, network, spec.GatewayName(project)); err != nil && !errors.Is(err, engine.ErrNotFound) {
			return fmt.Errorf("the gateway cannot join the network %s: %w", network, err)
		}
	}
	return nil
}

// networkChanges returns the networks that a running gateway lacks, and those that it no longer needs.
func (g *Gateways) networkChanges(e roster.Entry) (lacks, spare []string) {
	wanted := union(g.networks(e.Spec.Project), e.Spec.NamedNetworks())
	lacks = slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return slices.Contains(e.Named.Networks, name) })
	if r, _ := g.record(e.Spec.Project); !r.Restored {
		spare = slices.DeleteFunc(slices.Clone(e.Named.Networks), func(name string) bool { return slices.Contains(wanted, name) })
	}
	return lacks, spare
}

// updateNetworks puts a running gateway on its agents' networks, and takes it off those that they have left.
func (g *Gateways) updateNetworks(ctx context.Context, e roster.Entry) error {
	project := e.Spec.Project
	lacks, _ := g.networkChanges(e)
	if err := g.join(ctx, project, e.Named.ID, lacks); err != nil {
		return err
	}
	release, err := acquire(ctx, g.sessionOf(project).joining)
	if err != nil {
		return err
	}
	defer release()
	_, spare := g.networkChanges(e) // under the lock, since an agent may just have attached itself
	for _, network := range spare {
		err = errors.Join(err, g.Engine.Leave(ctx, e.Named.ID, network))
	}
	_, unseen := g.Roster.Look(ctx, e.Spec.Name) // the engine sends no event for a join or a leave
	return errors.Join(err, unseen)
}
