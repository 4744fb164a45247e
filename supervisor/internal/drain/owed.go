package drain

import (
	"context"

	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

// leftDrained has the names of removed agents whose undrain was still due. Their data outlives them, and may hold the drain.
const leftDrained = store.Bucket[bool]("drain.left_drained")

// OweUndrain notes, inside an Edit, that the agent's data may hold a drain.
func OweUndrain(a *roster.Agent) { a.UndrainDue = a.Spec.Settings.Undrain }

// Bequeath leaves the undrain that is due, if any, of an agent that is being removed to the next one of that name.
func (d *Drain) Bequeath(tx *store.Tx, name string) error {
	if e, known := d.Roster.Get(name); !known || e.UndrainDue == nil {
		return nil
	}
	return leftDrained.Put(tx, name, true)
}

// Inherit gives a new agent's record the undrain that the last one of that name left.
func Inherit(tx *store.Tx, a *roster.Agent) error {
	if _, owed, err := leftDrained.Get(tx, a.Spec.Name); !owed || err != nil {
		return err
	}
	OweUndrain(a)
	return leftDrained.Delete(tx, a.Spec.Name)
}

// BeforeLettingGo waits for the undrain of an agent whose container will run on without drover, since nothing would run it later.
func (d *Drain) BeforeLettingGo(ctx context.Context, e roster.Entry) {
	if e.Running() && !e.Paused() {
		ctx, cancel := context.WithTimeout(ctx, commandTimeout)
		defer cancel()
		_ = d.Roster.Await(ctx, func() (bool, error) { return !d.awaitsUndrain(e.Spec.Name), nil }) // it is let go all the same
	}
}
