package tree

import (
	"cmp"
	"path/filepath"
	"slices"
)

func diff(meter *meter, dir string, req DiffRequest) (DiffResult, error) {
	var result DiffResult
	old, err := Read(dir, req.ID)
	if err != nil {
		return result, err
	}
	var (
		newer Manifest
		known stamps
	)
	mounts := req.Mounts
	if req.To == "" {
		known = readStamps(filepath.Join(dir, req.ID))
	} else {
		if newer, err = Read(dir, req.To); err != nil {
			return result, err
		}
		mounts = nil
		for _, source := range newer.Sources {
			mounts = append(mounts, Mount{source, copyPath(dir, newer.ID, source)})
		}
	}
	for _, source := range old.Sources {
		if !slices.ContainsFunc(mounts, func(mount Mount) bool { return mount.Name == source.Name }) {
			result.NotCompared = append(result.NotCompared, source)
		}
	}
	collect, links := result.collect(req.Limit), followPatterns(mounts, old.Exclude, req.Exclude)
	for _, mount := range mounts {
		source, ok := old.source(mount.Name)
		if !ok {
			result.NotCompared = append(result.NotCompared, mount.Source)
			continue
		}
		p, err := pairUp(dir, old, source, links.resolved(mount.Source), mount.At, req.Exclude, newer.Exclude)
		if err != nil {
			return result, err
		}
		m := &mirror{scope: p.scope, meter: meter, known: known, dryRun: true, overlay: old.Partial, busy: new(Paths)}
		m.changed = func(c Change, n node) {
			if c.Action == Added && newer.Partial {
				return
			}
			collect(c.reversed())
			if !slices.Contains(result.Databases, source.Name) && changesDatabase(n.from, n.to) {
				result.Databases = append(result.Databases, source.Name)
			}
		}
		if err := m.run(source.Name, p.from, p.to, ""); err != nil {
			return result, err
		}
	}
	return result, nil
}

// reversed turns what a restore would do into what happened since the checkpoint.
func (c Change) reversed() Change {
	c.OldSize, c.NewSize = c.NewSize, c.OldSize
	switch c.Action {
	case Added:
		c.Action = Removed
	case Removed:
		c.Action = Added
	}
	return c
}

func (c *Changes) collect(limit int) func(Change) {
	limit = cmp.Or(limit, defaultLimit)
	return func(change Change) {
		switch change.Action {
		case Added:
			c.Added++
		case Removed:
			c.Removed++
		case Modified:
			c.Modified++
		}
		if len(c.List) < limit && len(change.Path) <= maxPathListed {
			c.List = append(c.List, change)
		}
	}
}
