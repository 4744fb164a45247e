package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// maxDepth bounds the walk's open folders. No path that a system call accepts is deeper.
const maxDepth = unix.PathMax / 2

// unfinishedMode is a new folder's mode until it gets its own, so that a repeated restore can tell.
const unfinishedMode = unix.S_ISVTX | 0o700

// mirror is one walk that makes the tree "to" equal the tree "from". A save walks from the live data to a copy, a
// restore walks the other way, and a diff is a restore that writes nothing.
type mirror struct {
	scope *scope
	meter *meter
	known stamps // of the live side

	save    *savePass // nil unless "from" is the live data
	room    *room
	dryRun  bool
	changed func(Change) // told what it takes to turn "to" into "from"; may be nil

	written  atomic.Int64
	blocked  int64
	diskFull error // a restore goes on past a full disk, since what it deletes later may make room

	top        entry              // of "to"
	names      []string           // the path of the entry at hand
	firstNames map[inode]location // for each inode of "from" that has several names, the first
	claimed    map[inode]struct{} // the inodes with several names that already stand for an inode of "from"
}

// savePass is what a mirror needs, and collects, only when it saves.
type savePass struct {
	final       bool      // nothing should be writing the live data
	willStop    bool      // see SaveRequest
	stampBefore time.Time // see syncForStamps
	maxSize     int64
	mountPoints []string
	*totals
	copies map[inode]struct{} // the inodes that this save made for the agent's hard links
}

// totals adds up one pass over all sources.
type totals struct {
	stamps                   stamps
	files, bytes, addedBytes int64
}

// location is a path, stored as a link to its parent so that siblings share memory. The top has no parent.
type location struct {
	parent *location
	name   string
}

// node is one path in each of the trees. Base is an older checkpoint that a save may link to.
type node struct {
	from, to, base entry
	location       location
	hash           pathHash
}

// run mirrors one source. The three paths are the worker's own, so links in them are no danger. Base may be "".
func (m *mirror) run(source, from, to, base string) error {
	m.firstNames, m.claimed = map[inode]location{}, map[inode]struct{}{}
	n := node{hash: pathHash{}.child(source), base: entry{folder: noFolder}}
	for e, path := range map[*entry]string{&n.from: from, &n.to: to, &n.base: base} {
		if path == "" {
			continue
		}
		parent, err := openAt(unix.AT_FDCWD, filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY)
		if err != nil {
			return fmt.Errorf("%s: %w", filepath.Dir(path), err)
		}
		defer handle(parent).close()
		e.folder, e.name = parent, filepath.Base(path)
	}
	m.top = n.to
	_, err := m.visit(n)
	return err
}

// visit mirrors one path and everything under it. It reports whether "to" keeps something there that "from" lacks.
func (m *mirror) visit(n node) (left bool, err error) {
	if err := m.meter.add(1, 0); err != nil {
		return false, err
	}
	for range 3 {
		left, err = m.mirrorNode(n)
		if _, below := errors.AsType[*pathError](err); below {
			return false, err
		}
		if !errors.Is(err, errChanged) {
			break
		}
	}
	if err == nil || errors.Is(err, errChanged) && m.save != nil && !m.save.final {
		return left, nil
	}
	err = &pathError{m.scope.containerPath(m.names), err}
	if m.save == nil && isDiskFull(err) {
		m.diskFull = err
		return true, nil
	}
	return false, err
}

func (m *mirror) mirrorNode(n node) (left bool, err error) {
	for _, e := range []*entry{&n.from, &n.to, &n.base} {
		if *e, err = lookUp(e.folder, e.name); err != nil {
			return false, err
		}
	}
	var r reach
	if m.save != nil {
		if r, err = m.reachOfSave(n); err != nil {
			return false, err
		}
		if r == outside {
			return false, removeTree(m.meter.ctx, n.to)
		}
	} else if r = m.reachOfRestore(n); r == outside {
		return n.to.exists(), nil
	}
	if n.to.exists() && n.to.kind() != n.from.kind() {
		if left, err := m.remove(n, r); left || err != nil {
			if left && n.from.exists() {
				m.blocked++
			}
			return left, err
		}
		n.to.stat = stat{}
	}
	switch {
	case n.from.isFolder():
		return false, m.mirrorFolder(n, r)
	case n.from.exists():
		return false, m.mirrorFile(n)
	}
	return false, nil
}

func (m *mirror) reachOfSave(n node) (reach, error) {
	if !n.from.exists() || n.from.kind() == KindOther {
		return outside, nil
	}
	r := m.scope.reach(m.names, n.from.isFolder())
	switch {
	case r == outside:
	case m.isMountPoint(n.from):
		m.save.mountPoints = append(m.save.mountPoints, m.scope.containerPath(m.names))
		return outside, nil
	case r == above && n.from.kind() == KindSymlink:
		return outside, errors.New("a path to save leads through this symbolic link; name the folder that it points to instead")
	case r == above && !n.from.isFolder():
		return outside, nil
	}
	return r, nil
}

func (m *mirror) reachOfRestore(n node) reach {
	r := inside
	for _, e := range []entry{n.from, n.to} {
		if e.exists() {
			r = min(r, m.scope.reach(m.names, e.isFolder()))
		}
	}
	switch {
	case r == outside || m.isMountPoint(n.to):
		return outside
	case n.to.kind() == KindOther && !n.from.exists() && n.from.folder != noFolder:
		return outside // no checkpoint could bring it back, so it goes only with its folder
	case r == above && n.to.exists() && !n.to.isFolder():
		if n.from.exists() {
			m.blocked++
		}
		return outside
	}
	return r
}

// isMountPoint finds the mounts on the host under a bind, which the engine passes on.
func (m *mirror) isMountPoint(e entry) bool {
	if len(m.names) == 0 || !e.exists() {
		return false
	}
	if e.mountPointKnown || !e.isFolder() {
		return e.mountPoint
	}
	parent, err := statAt(e.folder, "")
	return err != nil || parent.inode.device != e.inode.device
}

// remove removes what "to" has at a path, except for what must be left alone and the folders that hold it.
func (m *mirror) remove(n node, r reach) (left bool, err error) {
	if m.save != nil {
		return false, removeTree(m.meter.ctx, n.to)
	}
	if n.to.isFolder() && len(m.names) < maxDepth {
		to, err := n.to.openFolder()
		if err != nil {
			return false, err
		}
		defer to.close()
		if left, err := m.visitChildren(n, noFolder, to, noFolder); left || r == above || err != nil {
			return true, err
		}
	}
	m.report(Removed, stat{}, n.to.stat)
	if m.dryRun {
		return false, nil
	}
	return false, removeTree(m.meter.ctx, n.to)
}

func (m *mirror) mirrorFolder(n node, r reach) error {
	if len(m.names) > maxDepth {
		return fmt.Errorf("%w: more than %d levels; exclude them", ErrTooDeep, maxDepth)
	}
	from, err := n.from.openFolder()
	if err != nil {
		return err
	}
	defer from.close()
	created := !n.to.exists()
	if created {
		if n.to, err = m.makeFolder(n); err != nil {
			return err
		}
	}
	to, err := n.to.openFolder()
	if err != nil {
		return err
	}
	defer to.close()
	base, err := n.base.openFolder()
	if err != nil {
		return err
	}
	defer base.close()

	covered := r == inside || m.save != nil || created || n.to.mode&(unix.S_ISVTX|0o777) == unfinishedMode
	if covered && !created && m.changed != nil {
		same, err := sameXattrs(from, to)
		if err != nil {
			return err
		}
		if !same || !n.from.sameOwnerAndMode(n.to.stat) {
			m.report(Modified, n.from.stat, n.to.stat)
		}
	}
	if _, err := m.visitChildren(n, from, to, base); err != nil || !covered || m.dryRun {
		return err
	}
	return copyAttributes(from, to, n.from.stat)
}

func (m *mirror) makeFolder(n node) (entry, error) {
	if m.dryRun {
		m.report(Added, n.from.stat, stat{})
		return n.to, nil
	}
	if err := m.room.take(blockSize); err != nil {
		return n.to, err
	}
	if err := unix.Mkdirat(n.to.folder, n.to.name, unfinishedMode); err != nil {
		return n.to, os.NewSyscallError("mkdir", err)
	}
	m.report(Added, n.from.stat, stat{})
	return lookUp(n.to.folder, n.to.name)
}

// visitChildren first visits the names that only "to" has. Removing those makes room, and on a file system that
// ignores letter case it must come before the same name is created in another case.
func (m *mirror) visitChildren(parent node, from, to, base handle) (left bool, err error) {
	wanted, err := from.names()
	if err != nil {
		return false, err
	}
	extra, err := to.names()
	if err != nil {
		return false, err
	}
	extra = slices.Clone(slices.DeleteFunc(extra, func(name string) bool {
		_, found := slices.BinarySearch(wanted, name)
		return found
	}))
	here := parent.location
	for _, names := range [][]string{extra, wanted} {
		for _, name := range names {
			m.names = append(m.names, name)
			childLeft, err := m.visit(node{
				from:     entry{folder: int(from), name: name},
				to:       entry{folder: int(to), name: name},
				base:     entry{folder: int(base), name: name},
				location: location{&here, name},
				hash:     parent.hash.child(name),
			})
			m.names = m.names[:len(m.names)-1]
			if err != nil {
				return false, err
			}
			left = left || childLeft
		}
	}
	return left, nil
}

func (m *mirror) report(action Action, now, before stat) {
	if m.changed == nil {
		return
	}
	kind := now.kind()
	if action == Removed {
		kind = before.kind()
	}
	m.changed(Change{Path: m.scope.containerPath(m.names), Action: action, Kind: kind, OldSize: before.fileSize(), NewSize: now.fileSize()})
}

// pathError names the path in the agent's container at which a walk failed.
type pathError struct {
	path string
	err  error
}

func (e *pathError) Error() string { return fmt.Sprintf("%.300q: %v", e.path, e.err) }
func (e *pathError) Unwrap() error { return e.err }
