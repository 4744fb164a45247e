package swap

import (
	"context"
	"errors"
	"fmt"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/checkpoints"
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
	return x.edit(func(_ *store.Tx, a *roster.Agent) error {
		a.Unproven = &roster.Unproven{Container: c.ID, Operation: x.Operation, Checkpoint: id}
		return nil
	})
}

func (x *executor) load() error {
	restored, err := x.Draft.Load(x.saved)
	if err != nil {
		return err
	}
	return x.edit(func(_ *store.Tx, a *roster.Agent) error {
		a.Restored = &roster.Restored{Operation: x.Operation, Restored: restored}
		a.UndrainDue = a.Spec.Settings.Undrain // the checkpoint may hold a drain
		return nil
	})
}

// undo brings back the data that was saved for a container which is not to stay. c is nil if that has been
// pruned, or if only a marker is left.
func (x *executor) undo(c *engine.Container) (err error) {
	u := checkpoints.Undo{Entry: x.entry, Watched: true, Report: func(doing string) { x.Report(api.PhaseDown, doing) }}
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
	if x.AcceptedBy == "" {
		restored, err = x.Data.Undo(u)
	} else {
		err = x.Data.AcceptData(x.AcceptedBy, x.Agent, x.Operation)
	}
	if api.CodeOf(err) == api.RestoreFailed && !x.entry.Needs(api.AttentionRestoreFailed) {
		return errors.Join(err, x.edit(func(tx *store.Tx, a *roster.Agent) error {
			return x.Roster.Raise(tx, a, api.System, api.Attention{
				Code: api.AttentionRestoreFailed, Operation: x.Operation,
				Message: fmt.Sprintf("it is kept down, because a restore of its data cannot finish; `drover ops %s` says why. "+
					"drover keeps trying, and `drover start %s --accept-data` starts it on the data as it is", x.Operation, x.Agent),
			})
		}))
	}
	if err != nil || restored == nil && x.entry.Unproven == nil && x.entry.Restoring == "" {
		return err
	}
	return x.edit(func(tx *store.Tx, a *roster.Agent) error {
		if a.Unproven != nil && a.Unproven.Container == u.Container {
			a.Unproven = nil
		}
		if restored != nil {
			a.Restored = &roster.Restored{Operation: u.Operation, Restored: *restored}
			a.UndrainDue = a.Spec.Settings.Undrain
		}
		return x.Roster.Clear(tx, a, api.System, api.AttentionRestoreFailed)
	})
}

// keepData drops a record of unproven data whose end was not written.
func (x *executor) keepData() error {
	return x.edit(func(tx *store.Tx, a *roster.Agent) error {
		a.Unproven = nil
		return x.Roster.Clear(tx, a, api.System, api.AttentionRestoreFailed)
	})
}
