package change

import (
	"cmp"
	"errors"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

// look recovers the agent and returns what is there. An apply first makes the record of a new agent,
// or of a takeover: from that write on, the containers count as drover's.
func (c *Change) look() (roster.Entry, error) {
	e, started, err := c.recoverOnce()
	c.startedByRecovery = c.startedByRecovery || started && (e.Up() || e.FailedFirstGate() && c.Spec == nil)
	if err == nil && c.Verb == plan.DoStop && e.Agent != nil && plan.ChosenByHand(e) == api.StateStopped {
		// If it was the engine that stopped it, on its own way down, it will start it again at its boot.
		if err = tasks.Sleep(c.Context(), roster.EngineStaysUp); err == nil {
			e, _, err = c.recoverOnce()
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
	err = c.Store.Update(func(tx *store.Tx) error {
		if err := drain.Inherit(tx, adopted.Agent); err != nil {
			return err
		}
		return c.Roster.Put(tx, *adopted.Agent)
	})
	if err != nil || len(e.Own()) == 0 && e.Foreign == nil && c.Roster.Data(c.Agent).Record == nil && c.Roster.Data(c.Agent).Marker == "" {
		return adopted, err
	}
	e, _, err = c.recoverOnce()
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
			return e, false, plan.Decide(e, c.Request.Request).Refusal
		}
		if left := cmp.Or(e.Parked, e.Named); left != nil { // left by `drover rm --keep`, or made after the backup that the store came from
			swap.Adopt(e.Agent, left)
			history.Adopt(e.Agent, left)
		}
	}
	if takes {
		e.Named, e.Foreign = e.Foreign, nil
		swap.TakeOver(e.Agent, e.Named)
	}
	return e, true, nil
}

func (c *Change) newAgent() *roster.Agent {
	a := &roster.Agent{ID: c.Agent + "/" + c.Op.ID}
	history.SetSpec(a, *c.Spec)
	Desire(a, api.StateRunning)
	if c.StoppedSince() { // while this request waited for the removal of the last agent of that name
		Desire(a, api.StateStopped)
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
func (c *Change) storeIntent(e roster.Entry, decision plan.Plan) (roster.Entry, error) {
	next := c.newSpec()
	declined := decision.Outcome == api.Skipped && c.Spec == nil
	if declined || c.followedFrom != nil && decision.Target.Key != c.Target.Key || next != nil && next.Equal(e.Spec) && e.Fallback == nil {
		next = nil
	}
	starts := decision.Has(plan.Start) && e.Named != nil && !e.Up()
	desires := decision.Desired != "" && (decision.Desired != e.Desired || e.GaveWay != nil)
	makesJob := c.Awaited && decision.Has(plan.Create) // what waits for it may not be an agent yet
	if next == nil && !starts && !desires && !makesJob && (declined || !c.HasEarlier()) {
		return e, nil
	}
	write, gaveWay := c.Op.Commit, c.gaveWay()
	if next != nil {
		write = c.Store.Update
	}
	newRevision := decision.Has(plan.Create) && !c.Repairs() && (e.Good == nil || e.Good.Key != decision.Target.Key)
	err := write(func(tx *store.Tx) error {
		if err := c.TakeEffect(tx, newRevision); err != nil {
			return err
		}
		return c.Roster.Edit(tx, c.Agent, func(a *roster.Agent) error {
			if desires {
				Desire(a, decision.Desired)
				a.GaveWay, a.StopOwed = gaveWay, decision.Desired == api.StateStopped
			}
			if makesJob {
				MarkJob(a, decision.Target.Key)
			}
			if starts {
				swap.Stopping(a, e.Named)
			}
			if starts && !decision.Has(plan.Park) {
				swap.Completed(a, roster.Life{})
			}
			if next != nil {
				history.Want(a, *next, decision.Has(plan.Park) || decision.Has(plan.Gate) && a.Good != nil)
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
	gave := &roster.GaveWay{Operation: c.Op.ID, To: c.GivesWayTo}
	for _, name := range gave.To {
		if next, known := c.Roster.Get(name); known && next.Container != "" && next.MadeBy != c.Op.ID {
			gave.Beside = append(gave.Beside, next.Container)
		}
	}
	return gave
}

// fallBack puts the old spec back after a swap that failed before its gate. If a halt has left only the new container,
// the swap is not over: that is gated later, and needs its spec.
func (c *Change) fallBack(e roster.Entry) error {
	if e.Fallback == nil || plan.PhaseOf(e) == plan.Alone {
		return nil
	}
	return c.Set(c.Op, c.Agent, history.FallBack)
}

// forget deletes all that is kept under an agent's name, so that a new agent of that name starts clean, on the same volumes.
func (c *Change) forget() error {
	e, _ := c.Roster.Get(c.Agent)
	err := c.Op.Commit(func(tx *store.Tx) error {
		if err := swap.KeepVolumes(tx, e); err != nil {
			return err
		}
		return errors.Join(c.Drain.Bequeath(tx, c.Agent), c.Roster.Delete(tx, c.Agent), c.Locks.ClearAgent(tx, c.Agent),
			history.Forget(tx, c.Agent), c.ForgetAgent(tx, c.Agent), c.Forget(tx))
	})
	if kept := c.Swap.Outputs.Forget(c.Agent); kept != nil {
		c.Op.Log.Warn().Err(kept).Msg("the output of its earlier containers cannot be removed")
	}
	for _, container := range c.Locks.Bound(c.Agent) {
		c.Locks.EndBound(container, time.Now())
	}
	return err
}
