package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// pair is a source's copy in a checkpoint, and the tree to make equal to it or compare it with.
type pair struct {
	source   Source
	from, to string
	scope    *scope
}

// pairUp makes a pair, and checks everything that can be checked before the first write.
// other is the same source as it is mounted today, and to is its path in the worker.
func pairUp(dir string, m Manifest, source, other Source, to string, excludes ...[]string) (pair, error) {
	if err := checkCopy(dir, m.ID, source); err != nil {
		return pair{}, err
	}
	p := pair{source: source, from: copyPath(dir, m.ID, source), to: filepath.Clean(to)}
	saved, err := statAt(unix.AT_FDCWD, p.from)
	if err != nil {
		return p, err
	}
	now, err := checkMount(Mount{other, to})
	if err != nil {
		return p, err
	}
	if saved.kind() != now.kind() {
		return p, fmt.Errorf("%s is a %s in checkpoint %s, and a %s now", source.Name, saved.kind(), m.ID, now.kind())
	}
	if p.scope, err = newScope(source, m.Exclude); err != nil {
		return p, err
	}
	// Today's patterns are anchored where the source is mounted today.
	today, err := newScope(other, excludes...)
	if err != nil {
		return p, err
	}
	p.scope.excludes = append(p.scope.excludes, today.excludes...)
	p.scope.mountPoints = append(p.scope.mountPoints, today.mountPoints...)
	return p, nil
}

func restore(meter *meter, dir string, req RestoreRequest) (RestoreResult, error) {
	var result RestoreResult
	pairs, err := planRestore(dir, req, &result)
	if err != nil {
		return result, err
	}
	if !req.DryRun {
		if err := setMarker(dir, req.EndOn); err != nil {
			return result, fmt.Errorf("set the marker: %w", err)
		}
	}
	known := readStamps(filepath.Join(dir, req.ID))
	var diskFull error
	for range 2 { // the first round may delete what filled the disk
		diskFull, result.Blocked = nil, 0
		for _, p := range pairs {
			m := &mirror{scope: p.scope, meter: meter, known: known, dryRun: req.DryRun, changed: result.collect(req.Limit)}
			if err := m.run(p.source.Name, p.from, p.to, ""); err != nil {
				return result, err
			}
			result.WrittenBytes += m.written.Load()
			result.Blocked += m.blocked
			diskFull = cmp.Or(diskFull, m.diskFull)
		}
		if req.DryRun {
			return result, nil
		}
		for _, p := range pairs {
			if err := syncFileSystem(p.to); err != nil {
				return result, err
			}
		}
		if diskFull == nil {
			break
		}
	}
	return result, diskFull
}

// planRestore sorts the checkpoint's sources into result, and returns those to write.
func planRestore(dir string, req RestoreRequest, result *RestoreResult) ([]pair, error) {
	m, err := Read(dir, req.ID)
	if err != nil {
		return nil, err
	}
	if !req.DryRun && (req.EndOn == "" || req.EndOn == req.ID && len(req.Paths) > 0) {
		return nil, errors.New("a restore needs a checkpoint that it can end on, whole, after a crash")
	}
	var pairs []pair
	found := map[string]bool{}
	for _, source := range m.Sources {
		limit, err := pathsIn(dir, m.ID, source, req.Paths, found)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(req.Mounts, func(mount Mount) bool { return mount.Name == source.Name })
		switch {
		case len(req.Paths) > 0 && len(limit) == 0:
		case slices.Contains(req.Skip, source.Name):
			result.Skipped = append(result.Skipped, source)
		case i < 0:
			result.Missing = append(result.Missing, source)
		default:
			p, err := pairUp(dir, m, source, req.Mounts[i].Source, req.Mounts[i].At, req.Exclude)
			if err != nil {
				return nil, err
			}
			if len(limit) > 0 {
				p.scope.limits = append(p.scope.limits, limit)
			}
			pairs = append(pairs, p)
			result.Restored = append(result.Restored, source)
		}
	}
	for _, p := range req.Paths {
		if !found[p] {
			return nil, fmt.Errorf("%q in checkpoint %s: %w", p, m.ID, ErrNotFound)
		}
	}
	return pairs, nil
}

// pathsIn returns the parts of a source's copy that paths name, and marks those paths as found.
func pathsIn(dir, id string, source Source, paths []string, found map[string]bool) ([][]string, error) {
	var parts [][]string
	for _, p := range paths {
		if !filepath.IsAbs(p) {
			return nil, fmt.Errorf("%q is not an absolute path in the agent's container", p)
		}
		if _, whole := namesUnder(p, source.Target); whole {
			parts, found[p] = append(parts, nil), true
			continue
		}
		names, under := namesUnder(source.Target, p)
		if !under {
			continue
		}
		folder, err := descend(entry{folder: unix.AT_FDCWD, name: copyPath(dir, id, source)}, names[:len(names)-1])
		if err != nil {
			return nil, err
		}
		e, err := lookUp(int(folder), names[len(names)-1])
		folder.close()
		if err != nil {
			return nil, err
		}
		if e.exists() {
			parts, found[p] = append(parts, names), true
		}
	}
	return parts, nil
}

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
	collect := result.collect(req.Limit)
	for _, mount := range mounts {
		source, ok := old.source(mount.Name)
		if !ok {
			result.NotCompared = append(result.NotCompared, mount.Source)
			continue
		}
		p, err := pairUp(dir, old, source, mount.Source, mount.At, req.Exclude, newer.Exclude)
		if err != nil {
			return result, err
		}
		if req.To != "" { // what the second checkpoint does not cover was not removed
			covered, err := newScope(mount.Source)
			if err != nil {
				return result, err
			}
			p.scope.limits = append(p.scope.limits, covered.limits...)
		}
		m := &mirror{scope: p.scope, meter: meter, known: known, dryRun: true, changed: func(c Change) { collect(c.reversed()) }}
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
		if len(c.List) < limit && len(change.Path) <= unix.PathMax {
			c.List = append(c.List, change)
		}
	}
}
