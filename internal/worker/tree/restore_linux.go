package tree

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// pair is a source's copy in a checkpoint, and the tree to make equal to it or compare it with.
type pair struct {
	source   Source
	from, to string
	scope    *scope

	// What a dry run finds:
	toWrite  map[string]bool // by the path in the source
	excluded []record
	settled  map[pathHash]bool
}

// pairUp makes a pair, and checks everything that can be checked before the first write.
// other is the same source as it is mounted today, and to is its path in the worker.
func pairUp(dir string, m Manifest, source, other Source, to string, excludes ...[]string) (*pair, error) {
	if err := checkCopy(dir, m.ID, source); err != nil {
		return nil, err
	}
	p := &pair{source: source, from: copyPath(dir, m.ID, source), to: filepath.Clean(to)}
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
	p.scope.narrow(today)
	return p, nil
}

// restoration is one call of Restore.
type restoration struct {
	RestoreRequest
	meter    *meter
	dir      string
	manifest Manifest
	known    stamps
	links    *links
	pairs    []*pair
	result   RestoreResult
}

func restore(meter *meter, dir string, req RestoreRequest) (RestoreResult, error) {
	m, err := Read(dir, req.ID)
	if err != nil {
		return RestoreResult{Untouched: true}, err
	}
	r := &restoration{RestoreRequest: req, meter: meter, dir: dir, manifest: m, known: readStamps(filepath.Join(dir, req.ID))}
	r.links = followPatterns(req.Mounts, m.Exclude, req.Exclude)
	if err := r.rehearse(); err != nil {
		return RestoreResult{Untouched: true}, err
	}
	if !req.DryRun {
		err = r.write()
	}
	for _, p := range r.pairs {
		if err == nil {
			err = p.mendExcluded(meter, req.DryRun, &r.result)
		}
		if err == nil && !req.DryRun {
			err = syncFileSystem(p.to)
		}
	}
	return r.result, err
}

func (r *restoration) mirrorOf(p *pair) *mirror {
	collect := r.result.collect(r.Limit)
	return &mirror{scope: p.scope, meter: r.meter, known: r.known, overlay: r.manifest.Partial, busy: &r.result.Busy, changed: func(c Change, _ node) {
		if collect(c); c.Action == Removed && c.Kind != KindFolder {
			r.result.Deleted.add(c.Path)
		}
	}}
}

// rehearse finds what the restore would do, and checks the checkpoint for that. It writes nothing.
func (r *restoration) rehearse() error {
	// An excluded link also excludes what it leads to, which the walk may have passed by then.
	for again, round := true, 0; again && round < maxLinks; round++ {
		again = false
		if err := r.plan(); err != nil {
			return err
		}
		for _, p := range r.pairs {
			m := r.mirrorOf(p)
			collect := m.changed
			m.dryRun, m.settled, p.toWrite = true, map[pathHash]bool{}, map[string]bool{}
			m.changed = func(c Change, n node) {
				if collect(c, n); c.Action != Removed {
					p.toWrite[strings.Join(m.names, "/")] = true
				}
			}
			m.excluded = func(n node) {
				if n.from.exists() {
					p.excluded = append(p.excluded, excludedRecord(p.source.Folder, m.names, n.from.stat))
				}
				if n.to.kind() == KindSymlink && r.links.follow(m.scope.containerPath(m.names), "", false) {
					again = true
				}
			}
			if err := m.run(p.source.Name, p.from, p.to, ""); err != nil {
				return err
			}
			if r.result.Blocked += m.blocked; !m.hasLinks {
				p.settled = m.settled
			}
		}
	}
	return (&inspection{meter: r.meter, dir: r.dir, manifest: r.manifest}).checkForRestore(r.pairs)
}

func (r *restoration) write() (err error) {
	late := &partial{dir: r.dir, info: r.Displaced, room: &room{dir: r.dir, reserve: cmp.Or(r.Reserve, LastReserve)}}
	late.info.Reason = ReasonDisplaced
	defer func() {
		err = errors.Join(err, late.finish())
		r.result.Partial = late.finished
	}()
	var held []Manifest
	for _, id := range r.Held {
		if m, err := Read(r.dir, id); err == nil { // one that cannot be read holds nothing
			held = append(held, m)
		}
	}
	r.result.Changes, r.result.Deleted = Changes{}, Paths{}
	var noRoom error
	for range 2 { // the first round may delete what filled the disk
		noRoom, r.result.Blocked, r.result.Busy = nil, 0, Paths{}
		for _, p := range r.pairs {
			m := r.mirrorOf(p)
			m.settled, m.displace = p.settled, r.displacerOf(m, p.source, held, late)
			err := m.run(p.source.Name, p.from, p.to, "")
			m.displace.close()
			if err != nil {
				return err
			}
			r.result.WrittenBytes += m.written.Load()
			r.result.Blocked += m.blocked
			r.result.Lost += m.displace.lost
			noRoom = cmp.Or(noRoom, m.diskFull)
		}
		if noRoom == nil {
			break
		}
		for _, p := range r.pairs { // some file systems free blocks only then
			if err := syncFileSystem(p.to); err != nil {
				return err
			}
		}
	}
	return noRoom
}

func (r *restoration) displacerOf(m *mirror, source Source, held []Manifest, late *partial) *displacer {
	source.Content = nil
	d := &displacer{mirror: m, source: source, partial: late, mayLose: slices.Contains(r.MayLose, source.Name)}
	for _, other := range held {
		if s, ok := other.source(source.Name); ok {
			d.held = append(d.held, cursor{top: copyPath(r.dir, other.ID, s)})
		}
	}
	return d
}

// plan sorts the checkpoint's sources into the result, and pairs up those to write.
func (r *restoration) plan() error {
	r.pairs, r.result = nil, RestoreResult{}
	dir, m, req, result := r.dir, r.manifest, r.RestoreRequest, &r.result
	found := map[string]bool{}
	for _, source := range m.Sources {
		limit, err := pathsIn(dir, m.ID, source, req.Paths, found)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(req.Mounts, func(mount Mount) bool { return mount.Name == source.Name })
		switch {
		case len(req.Paths) > 0 && len(limit) == 0:
		case slices.Contains(req.Skip, source.Name):
			result.Skipped = append(result.Skipped, source)
		case i < 0:
			result.Missing = append(result.Missing, source)
		default:
			p, err := pairUp(dir, m, source, r.links.resolved(req.Mounts[i].Source), req.Mounts[i].At, req.Exclude)
			if err != nil {
				return err
			}
			if len(limit) > 0 {
				p.scope.limits = append(p.scope.limits, limit)
			}
			r.pairs = append(r.pairs, p)
			result.Restored = append(result.Restored, source)
		}
	}
	for _, p := range req.Paths {
		if !found[p] {
			return fmt.Errorf("%q in checkpoint %s: %w", p, m.ID, ErrNotFound)
		}
	}
	return nil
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
		if err == nil && e.exists() {
			names[len(names)-1] = cmp.Or(databaseOf(e), e.name)
		}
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
