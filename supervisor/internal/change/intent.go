package change

import (
	"cmp"
	"errors"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/tasks"
)

// look recovers the agent and returns what is there. An apply first makes the record of a new agent,
// or of a takeover: from that write on, the containers count as drover's.
func (p *Path) look(c *Change) (roster.Entry, error) {
	e, started, err := p.recoverOnce(c)
	c.startedByRecovery = c.startedByRecovery || started && (e.Up() || e.FailedFirstGate() && c.Spec == nil)
	if err == nil && c.Verb == plan.DoStop && e.Agent != nil && plan.ChosenByHand(e) == api.StateStopped {
		// If it was the engine that stopped it, on its own way down, it will start it again at its boot.
		if err = tasks.Sleep(c.Context(), roster.EngineStaysUp); err == nil {
			e, _, err = p.recoverOnce(c)
		}
	}
	if err != nil || c.Spec == nil {
		return e, err
	}
	adopted, changed, err := c.adopt(e)
	if err != nil || !changed {
		return e, err
	}
	if err := c.PassCancelPoint(); err != nil {
		return e, err
	}
	err = p.db.Update(func(tx *store.Tx) error { return p.roster.Put(tx, *adopted.Agent) })
	if err != nil || len(e.Own()) == 0 && e.Foreign == nil && p.roster.Data(c.Agent).Restoring == "" {
		return adopted, err
	}
	e, _, err = p.recoverOnce(c)
	return e, err
}

// adopt returns e as it is once an apply has taken it on.
func (c *Change) adopt(e roster.Entry) (_ roster.Entry, changed bool, _ error) {
	takes := e.Foreign != nil && c.Takeover && e.Named == nil && e.Parked == nil
	switch {
	case e.Agent != nil && e.Spec.Project != c.Spec.Project:
		return e, false, api.Errorf(api.NameTaken, "%s is an agent of the project %s; give this one another container_name, or `drover rm %[1]s` first",
			c.Agent, e.Spec.Project)
	case takes && cmp.Or(e.Foreign.Labels[roster.LabelProject], c.Spec.Project) != c.Spec.Project:
		return e, false, api.Errorf(api.NameTaken, "%s belongs to the Compose project %s, and as part of %s it would get other, empty volumes; apply with `-p %[2]s`",
			c.Agent, e.Foreign.Labels[roster.LabelProject], c.Spec.Project)
	case e.Agent != nil && !takes:
		return e, false, nil
	case e.Agent != nil:
		e.Agent = new(*e.Agent)
	default:
		e.Agent = c.newAgent()
		if e.Foreign != nil && !takes {
			return e, false, plan.Decide(e, c.Request).Refusal
		}
		if left := cmp.Or(e.Parked, e.Named); left != nil { // left by `drover rm --keep`, or made after the backup that the store came from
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

func (c *Change) newAgent() *roster.Agent {
	a := &roster.Agent{ID: c.Agent + "/" + c.Op.ID}
	a.SetSpec(*c.Spec)
	a.Desire(api.StateRunning)
	if c.StoppedSince() { // while this request waited for the removal of the last agent of that name
		a.Desire(api.StateStopped)
	}
	return a
}

// newSpec returns the spec that the change stores, if it stores one.
func (c *Change) newSpec() *spec.Spec {
	if c.GoesBack() || c.followedFrom != nil {
		return &c.Target.Spec
	}
	return c.Spec
}

func (c *Change) changedKeys(e roster.Entry) []string {
	next := c.newSpec()
	switch {
	case next == nil:
		return nil
	case e.Good != nil && e.Good.Hash != e.Hash && e.Hash == c.Target.Hash: // stored earlier, and not yet run
		return spec.Changed(e.Good.Spec, *next)
	}
	return spec.Changed(e.Spec, *next)
}

// storeIntent stores the spec and the desired state before the first step, so that after a crash the healer works
// towards them. A spec exists nowhere but in the store, so a new one must reach the disk or fail the change.
func (p *Path) storeIntent(c *Change, e roster.Entry, decision plan.Plan) (roster.Entry, error) {
	next := c.newSpec()
	declined := decision.Outcome == api.Skipped && c.Spec == nil
	if declined || c.followedFrom != nil && decision.Target.Key != c.Target.Key || next != nil && next.Equal(e.Spec) && e.Fallback == nil {
		next = nil
	}
	starts := decision.Has(plan.Start) && e.Named != nil && !e.Up()
	desires := decision.Desired != "" && (decision.Desired != e.Desired || e.GaveWay != nil)
	if next == nil && !starts && !desires && (declined || !c.HasEarlier()) {
		return e, nil
	}
	write := c.Op.Commit
	if next != nil {
		write = p.db.Update
	}
	newRevision := decision.Has(plan.Create) && !c.Repairs() && (e.Good == nil || e.Good.Key != decision.Target.Key)
	err := write(func(tx *store.Tx) error {
		if err := c.TakeEffect(tx, newRevision); err != nil {
			return err
		}
		return p.roster.Edit(tx, c.Agent, func(a *roster.Agent) error {
			if desires {
				a.Desire(decision.Desired)
				a.GaveWay = c.gaveWay()
			}
			if starts {
				a.StoppedByDrover = e.Life()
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

func (c *Change) gaveWay() *roster.GaveWay {
	if c.GivesWayTo == nil {
		return nil
	}
	return &roster.GaveWay{Operation: c.Op.ID, To: c.GivesWayTo}
}

// fallBack puts the old spec back after a swap that failed before its gate.
func (p *Path) fallBack(c *Change, e roster.Entry) error {
	if e.Fallback == nil {
		return nil
	}
	return c.Op.Commit(func(tx *store.Tx) error {
		return p.roster.Edit(tx, c.Agent, func(a *roster.Agent) error {
			a.FallBack()
			return nil
		})
	})
}

// forget deletes all that is kept under an agent's name, so that a new agent of that name starts clean.
func (p *Path) forget(c *Change) error {
	err := c.Op.Commit(func(tx *store.Tx) error {
		return errors.Join(p.roster.Delete(tx, c.Agent), p.locks.ClearAgent(tx, c.Agent), history.Forget(tx, c.Agent), p.forgetAgent(tx, c.Agent), c.Forget(tx))
	})
	if kept := p.swap.Outputs.Forget(c.Agent); kept != nil {
		c.Op.Log.Warn().Err(kept).Msg("the output of its earlier containers cannot be removed")
	}
	for _, container := range p.locks.Bound(c.Agent) {
		p.locks.EndBound(container, time.Now())
	}
	return err
}
