package swap

import (
	"cmp"
	"errors"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/roster"
)

// find looks for the record that the store knows of. Format 2 had none, and showed a change with a checkpoint by three
// signs instead: a mark in the store, the container that a checkpoint's manifest names, and a restore's marker.
func (x *executor) find() error {
	e := x.entry
	if e.Open != nil && !e.Open.GivenUp {
		switch there, err := x.Data.HasRecord(e.Open.ID); {
		case x.record() != nil: // the folder is back
			return nil
		case err != nil:
			return x.heldBack(err)
		case there:
			return x.heldBack(errors.New("its record cannot be read"))
		}
		return x.mark([]roster.Member{{Agent: x.Agent}}, nil)
	}
	if err := x.Data.CheckFolder(); err != nil {
		return x.heldBack(err)
	}
	if r, unfinished := x.fromFormat2(); unfinished {
		if err := x.openAs(r); err != nil {
			return x.heldBack(err)
		}
	} else if err := x.mark([]roster.Member{{Agent: x.Agent}}, nil); err != nil {
		return err
	}
	return x.Data.DropMarker(x.Agent)
}

// fromFormat2 returns the record that those signs amount to. They are out of date if the agent's own container has been
// started again since, or if a first start has failed, which is never rewound.
func (x *executor) fromFormat2() (r roster.Record, unfinished bool) {
	e := x.entry
	m := roster.Member{Agent: x.Agent, Gated: e.Desired == api.StateRunning, Asked: true, MayExit: e.Spec.Settings.Job}
	if e.Unproven != nil {
		m.New, m.Checkpoint, r.Operation = e.Unproven.Container, e.Unproven.Checkpoint, e.Unproven.Operation
	}
	for _, c := range []*engine.Container{e.Named, e.Temp} {
		if id := x.savedFor(c); id != "" {
			m.New, m.Checkpoint, r.Operation = c.ID, id, c.Labels[roster.LabelOperation]
			m.Advances = e.Good != nil && e.Good.Key != roster.KeyOf(c) && (e.Previous == nil || e.Previous.Key != roster.KeyOf(c))
		}
	}
	marker := x.Roster.Data(x.Agent).Marker
	m.Checkpoint = cmp.Or(marker, m.Checkpoint)
	saved, _ := x.Data.Get(x.Agent, m.Checkpoint) // without it, the release counts as unwatched
	r.Members, r.Opened, r.Seen, r.Phase = []roster.Member{m}, saved.CreatedAt, cmp.Or(saved.CreatedAt, time.Unix(0, 0)), roster.New
	switch {
	case m.Checkpoint == "", e.Named != nil && e.Named.ID == e.Container && (e.Up() || marker == ""), e.Container == "" && marker == "":
		return r, false
	case marker != "":
		r.Phase = roster.Restoring
	case e.Temp != nil || e.FailedFirstGate():
		r.Phase = roster.Rewind
	}
	return r, true
}

func (x *executor) savedFor(c *engine.Container) string {
	if c == nil || c.ID == x.entry.Container {
		return ""
	}
	return x.Data.SavedFor(x.Agent, c.ID)
}

// onlyManifestTells reports whether format 2 left a change of which the store knows nothing, since it was failing.
func (x *executor) onlyManifestTells() bool {
	if e := x.entry; e.Record != nil || e.FailedFirstGate() || x.savedFor(e.Named)+x.savedFor(e.Temp) == "" {
		return false
	}
	_, unfinished := x.fromFormat2()
	return unfinished
}
