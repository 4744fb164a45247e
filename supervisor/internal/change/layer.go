package change

import (
	"fmt"
	"slices"

	"github.com/docker/go-units"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/layer"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// files is what a rollback with data, or a restore, puts back outside the volumes.
type files struct {
	choice *layer.Choice
	names  []string
	only   bool // no volume is restored beside them
}

func (c *Change) wantsData() bool { return c.Restores || c.files.only }

// withData is the way back for a rollback with data. It passes over a later change of settings only to reach a checkpoint
// of volumes, or if that change has kept no files.
func (p *Path) withData(e roster.Entry, back history.Back) history.Back {
	further := back.WithData(e.Agent)
	if further == back || !p.HasOnlyFiles(e, *e.Previous) {
		return further
	}
	if target, err := further.Target(p.Store, e.Agent); err == nil && p.Swap.Layers.HasVolumes(e.Spec.Name, target.Checkpoint) {
		return further
	}
	return back
}

// HasOnlyFiles reports whether files outside volumes are all that was ever saved of a revision.
func (p *Path) HasOnlyFiles(e roster.Entry, r roster.Revision) bool {
	_, found := p.Swap.Layers.Of(e.Spec.Name, r)
	return found && r.Checkpoint == ""
}

// SavedLastChange reports whether the agent's last change of revision saved any data.
func (p *Path) SavedLastChange(e roster.Entry) bool {
	return e.Previous != nil && (e.Previous.Checkpoint != "" || p.HasOnlyFiles(e, *e.Previous))
}

// chooseFiles finds the files that go with the data which the change restores, and checks them. The paths of a restore
// that lead only to such files are taken out of its load.
func (c *Change) chooseFiles() error {
	if c.Load == nil || !c.wantsData() && (c.group == nil || c.group.load == nil) {
		return nil
	}
	layers := c.Swap.Layers
	set, found := layers.Find(c.Agent, c.Load.ID)
	if c.GoesBack() {
		set, found = layers.Of(c.Agent, c.Target)
	}
	if !found {
		c.files.choice = nil
		return nil
	}
	if c.files.choice == nil || c.files.choice.Set.ID != set.ID {
		choice := &layer.Choice{Agent: c.Agent, Set: set, Paths: c.Load.Paths}
		names, err := layers.Files(*choice, c.Target.Spec)
		if err != nil && c.Repairs() { // its volumes matter more
			c.Op.Note("%v", err)
			names = nil
		} else if err != nil {
			return err
		}
		c.files.choice, c.files.names = choice, names
	}
	saved, _ := c.Data.Get(c.Agent, set.ID) // the load reports that
	load := *c.Load
	load.Paths = slices.DeleteFunc(slices.Clone(load.Paths), func(p string) bool {
		return slices.ContainsFunc(c.files.names, func(name string) bool { return layer.Within(name, p) }) &&
			!slices.ContainsFunc(saved.Sources, func(s tree.Source) bool { return layer.Within(p, s.Target) || layer.Within(s.Target, p) })
	})
	hasVolumes := layers.HasVolumes(c.Agent, set.ID)
	switch {
	case !hasVolumes && len(load.Paths) > 0:
		return api.Invalidf("paths", "%s is not in the checkpoint %s, or is excluded", load.Paths[0], set.ID)
	case !hasVolumes, c.Load.Paths != nil && len(load.Paths) == 0:
		c.Retry, c.Restores, c.files.only = true, false, true // with its own files, even a rejected revision may pass
	default:
		c.Load = &load
	}
	if c.files.names == nil {
		c.files.choice = nil
	}
	return nil
}

// notes say what is put back. was completes "these files …".
func (f files) notes(e roster.Entry, was string) (notes []string) {
	if f.choice != nil && len(f.names) > len(f.choice.Hidden) {
		hidden := slices.Sorted(slices.Values(f.choice.Hidden))
		isHidden := func(name string) bool {
			_, found := slices.BinarySearch(hidden, name)
			return found
		}
		notes = append(notes, fmt.Sprintf("these files outside volumes %s put back from the checkpoint %s: %s", was, f.choice.Set.ID, layer.ListOf(slices.DeleteFunc(slices.Clone(f.names), isHidden))))
	}
	if f.only && e.HasVolumes() {
		notes = append(notes, "its volumes stay as they are")
	}
	return notes
}

// addFiles completes a result with the files outside volumes that were put back, and those that were kept.
func (c *Change) addFiles(e roster.Entry) {
	notes := c.Swap.Layers.Notes(c.Agent, c.Op.ID)
	if e.MadeBy == c.Op.ID {
		notes = append(c.files.notes(e, "were"), notes...)
	}
	for _, note := range notes {
		if !slices.Contains(c.notes, note) {
			c.notes = append(c.notes, note)
		}
	}
}

// LostFiles says which files outside volumes go with the agent's container, and which of those would be kept.
func (c *Change) LostFiles(e roster.Entry, decision plan.Plan) (notes []string, err error) {
	if e.Named == nil {
		return nil, nil
	}
	s := decision.Target.Spec
	lost, err := c.Engine.Diff(c.Context(), e.Named.ID)
	gone := layer.CopiedIn(s)
	if kept := layer.Worth(lost, s); len(kept) > 0 && layer.Applies(s) {
		notes = append(notes, fmt.Sprintf("these files are outside any volume, so they go with the container, and would be kept in a checkpoint (up to %s): %s",
			units.BytesSize(float64(layer.Limit(s))), layer.ListOf(kept)))
		for _, path := range kept {
			gone[path] = true
		}
	}
	if lost = slices.DeleteFunc(lost, func(path string) bool { return gone[path] }); len(lost) > 0 {
		notes = append(notes, "these files are outside any volume, and would be lost: "+layer.ListOf(lost))
	}
	return notes, err
}
