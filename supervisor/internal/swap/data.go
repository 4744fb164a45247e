package swap

import (
	"context"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/roster"
)

// save is the second pass of the checkpoint, once the old container has stopped. The checkpoint names the new
// container, so recovery finds it even if no write to the store has lasted.
func (x *executor) save(c *engine.Container) error {
	id, err := x.Draft.Save(c.ID)
	if err != nil || id == "" {
		return err
	}
	x.saved = id
	return x.Set(x.Op, x.Agent, func(a *roster.Agent) {
		a.Unproven = &roster.Unproven{Container: c.ID, Operation: x.Op.ID, Checkpoint: id}
	})
}

func (x *executor) load() error {
	restored, err := x.Draft.Load(x.saved)
	if err != nil {
		return err
	}
	return x.Set(x.Op, x.Agent, func(a *roster.Agent) {
		a.Restored = &roster.Restored{Operation: x.Op.ID, Restored: restored}
		drain.OweUndrain(a) // the checkpoint may hold a drain
	})
}

// undo brings back the data that was saved for a container which is not to stay. c is nil if that has been
// pruned, or if only a marker is left.
func (x *executor) undo(c *engine.Container) (err error) {
	u := checkpoints.Undo{Entry: x.entry, Watched: true, Report: func(doing string) { x.Doing(api.PhaseDown, doing) }}
	if c != nil {
		u.Container, u.Operation = c.ID, c.Labels[roster.LabelOperation]
		u.Ran, err = x.refresh(context.Background(), c.ID) // a dead drover's start may have landed since the look
	} else if unproven := x.entry.Unproven; unproven != nil {
		u.Container, u.Operation = unproven.Container, unproven.Operation
	}
	if err != nil {
		return err
	}
	var restored *api.Restored
	if !x.AcceptsData {
		restored, err = x.Data.Undo(u)
	} else {
		err = x.Data.AcceptData(x.Op.Record().Actor, x.Agent, x.Op.ID)
	}
	if api.CodeOf(err) == api.RestoreFailed {
		x.Roster.RaiseOnce(x.entry, attention.RestoreFailed(x.Agent, x.Op.ID))
	}
	if err != nil || restored == nil && x.entry.Unproven == nil && x.entry.Restoring == "" {
		return err
	}
	return x.Edit(x.Op, x.Agent, func(tx *store.Tx, a *roster.Agent) error {
		if a.Unproven != nil && a.Unproven.Container == u.Container {
			a.Unproven = nil
		}
		if restored != nil {
			a.Restored = &roster.Restored{Operation: u.Operation, Restored: *restored}
			drain.OweUndrain(a)
		}
		return x.Roster.Clear(tx, a, api.System, api.AttentionRestoreFailed)
	})
}

// keepData drops a record of unproven data whose end was not written.
func (x *executor) keepData() error {
	return x.Set(x.Op, x.Agent, func(a *roster.Agent) { a.Unproven = nil })
}
