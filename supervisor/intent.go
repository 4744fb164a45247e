package supervisor

import (
	"cmp"
	"context"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// look recovers the agent and returns what is there. An apply first makes the record of a new agent,
// or of a takeover: from that write on, the containers count as drover's.
func (p *path) look(ctx context.Context, c *change) (roster.Entry, error) {
	e, started, err := p.swap.Recover(p.job(c))
	if c.revived = c.revived || started && e.Up(); err != nil || c.spec == nil {
		return e, err
	}
	adopted, changed, err := c.adopt(e)
	if err != nil || !changed {
		return e, err
	}
	if err := c.watch.Touch(ctx); err != nil {
		return e, err
	}
	err = p.db.Update(func(tx *store.Tx) error { return p.roster.Put(tx, *adopted.Agent) })
	if err != nil || len(e.Own()) == 0 && e.Foreign == nil {
		return adopted, err
	}
	e, _, err = p.swap.Recover(p.job(c))
	return e, err
}

// adopt returns e as it is once an apply has taken it on.
func (c *change) adopt(e roster.Entry) (_ roster.Entry, changed bool, _ error) {
	takes := e.Foreign != nil && c.takeover && e.Named == nil && e.Parked == nil
	switch {
	case e.Agent != nil && e.Spec.Project != c.spec.Project:
		return e, false, api.Errorf(api.NameTaken, "%s is an agent of the project %s; give this one another container_name, or `drover rm %[1]s` first",
			c.name, e.Spec.Project)
	case takes && cmp.Or(e.Foreign.Labels[composeProject], c.spec.Project) != c.spec.Project:
		return e, false, api.Errorf(api.NameTaken, "%s belongs to the Compose project %s, and as part of %s it would get other, empty volumes; apply with `-p %[2]s`",
			c.name, e.Foreign.Labels[composeProject], c.spec.Project)
	case e.Agent != nil && !takes:
		return e, false, nil
	case e.Agent != nil:
		e.Agent = new(*e.Agent)
	default:
		e.Agent = &roster.Agent{ID: c.name + "/" + c.op.ID}
		e.SetSpec(*c.spec)
		e.Desire(api.StateRunning)
		if e.Foreign != nil && !takes {
			return e, false, plan.Decide(e, c.Request).Refusal
		}
		if left := cmp.Or(e.Parked, e.Named); left != nil { // by `drover rm --keep`, or before a restore
			e.Accept(left)
		}
	}
	if takes {
		e.Named, e.Foreign = e.Foreign, nil
		e.Container, e.Volumes = e.Named.ID, e.Named.Volumes
		e.Taken = &roster.Taken{Container: e.Named.ID, Policy: e.Named.Policy}
	}
	return e, true, nil
}

// newSpec returns the spec that the change stores, if it stores one.
func (c *change) newSpec() *spec.Spec {
	if c.Verb == plan.DoRollback {
		return &c.Target.Spec
	}
	return c.spec
}

func (c *change) changedKeys(e roster.Entry) []string {
	next := c.newSpec()
	switch {
	case next == nil:
		return nil
	case e.Good != nil && e.Good.Hash != e.Hash && e.Hash == c.Target.Hash: // stored earlier, and not yet run
		return spec.Changed(e.Good.Spec, *next)
	}
	return spec.Changed(e.Spec, *next)
}

// intend stores the spec and the desired state before the first step, so that a crash leaves the healer
// agreeing with it. A spec exists only in the store, so that write may not wait in memory.
func (p *path) intend(c *change, e roster.Entry, decision plan.Plan) (roster.Entry, error) {
	next := c.newSpec()
	if decision.Outcome == api.Skipped && c.spec == nil || next != nil && next.Equal(e.Spec) && e.Fallback == nil {
		next = nil
	}
	starts := decision.Has(plan.Start) && e.Named != nil && !e.Up()
	if next == nil && !starts && cmp.Or(decision.Desired, e.Desired) == e.Desired {
		return e, nil
	}
	write := c.op.Commit
	if next != nil {
		write = p.db.Update
	}
	err := write(func(tx *store.Tx) error {
		return p.roster.Edit(tx, c.name, func(a *roster.Agent) error {
			a.Desire(cmp.Or(decision.Desired, a.Desired))
			if starts {
				a.Owed = e.Life()
			}
			if starts && !decision.Has(plan.Park) {
				a.Completed = roster.Life{}
			}
			switch {
			case next == nil:
			case decision.Has(plan.Park) || decision.Has(plan.Gate) && a.Good != nil:
				a.Fallback = cmp.Or(a.Fallback, new(a.Spec))
				a.SetSpec(*next)
			default:
				a.Fallback = nil
				a.SetSpec(*next)
			}
			e.Agent = a
			return nil
		})
	})
	return e, err
}

// fallBack puts the old spec back after a swap that failed before its gate.
func (p *path) fallBack(c *change, e roster.Entry) error {
	if e.Fallback == nil {
		return nil
	}
	return c.op.Commit(func(tx *store.Tx) error {
		return p.roster.Edit(tx, c.name, func(a *roster.Agent) error {
			a.FallBack()
			return nil
		})
	})
}

// forget deletes all that is kept under an agent's name, so that a new agent of that name starts clean.
func (p *path) forget(c *change, e roster.Entry) error {
	err := c.op.Commit(func(tx *store.Tx) error {
		return cmp.Or(p.roster.Delete(tx, c.name), bootstraps.Delete(tx, c.name), p.locks.ClearAgent(tx, c.name))
	})
	for _, container := range p.locks.Bound(e.Spec.Name) {
		p.locks.EndBound(container, time.Now())
	}
	return err
}
