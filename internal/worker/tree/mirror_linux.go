package tree

import (
	"errors"
	"fmt"
	"io/fs"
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

	save     *savePass  // nil unless "from" is the live data
	displace *displacer // nil unless it writes to the live data
	room     *room
	dryRun   bool
	overlay  bool               // "from" is partial, so what it lacks stays
	changed  func(Change, node) // told what it takes to turn "to" into "from"; may be nil
	excluded func(node)         // told what a pattern leaves out; may be nil

	// A rehearsal notes the folders in which there is nothing to do, and the restore after it skips them.
	settled  map[pathHash]bool
	findings int64 // how often it has met something to do
	hasLinks bool  // a file has two names in one of the trees, so that no folder stands alone

	written  atomic.Int64
	blocked  int64
	busy     *Paths // what a restore leaves, since it keeps changing
	diskFull error  // a restore goes on past a full disk, since what it deletes later may make room

	top        entry               // of "to"
	names      []string            // the path of the entry at hand
	parents    []handle            // for each of names, the folder of "to" that holds it
	firstNames map[inode]firstName // for each inode of "from" that has several names, the first
	claimed    map[inode]struct{}  // the inodes with several names that already stand for an inode of "from"
}

// savePass is what a mirror needs, and collects, only when it saves.
type savePass struct {
	final       bool      // nothing should be writing the live data
	willStop    bool      // see SaveRequest
	stampBefore time.Time // see syncForStamps
	maxSize     int64
	mountPoints []string
	*totals
	folder   string       // of the source's copy
	list     func(record) // takes the checkpoint's list
	hashes   bool         // the agent is up, so there is time to read whole files for their checksums
	scratch  bool         // nothing will read the checksums of its own copies
	sums     sums         // of "to", where they are known
	baseSums sums
	ahead    *checkAhead        // of the base; may be nil
	copies   map[inode]struct{} // the inodes that this save made for the agent's hard links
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

// firstName is where a file with several names was mirrored first.
type firstName struct {
	location
	sum checksum
}

// node is one path in each of the trees. Base is an older checkpoint that a save may link to.
type node struct {
	from, to, base entry
	location       location
	hash           pathHash
}

// run mirrors one source. The three paths are the worker's own, so links in them are no danger. Base may be "".
func (m *mirror) run(source, from, to, base string) error {
	m.firstNames, m.claimed = map[inode]firstName{}, map[inode]struct{}{}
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
		if m.displace != nil && (errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist)) {
			err = errChanged // another program has taken a name, or removed one
		}
		if !errors.Is(err, errChanged) {
			break
		}
	}
	if err == nil || errors.Is(err, errChanged) && m.save != nil && !m.save.final {
		return left, nil
	}
	if errors.Is(err, errChanged) && m.save == nil {
		m.busy.add(m.scope.containerPath(m.names))
		return true, nil
	}
	err = &pathError{m.scope.containerPath(m.names), err}
	if m.save == nil && isNoRoom(err) {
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
	} else {
		r = m.reachOfRestore(n)
	}
	if r == excluded && m.excluded != nil {
		m.excluded(n)
	}
	switch {
	case r >= above:
	case m.save != nil:
		return false, removeTree(m.meter.ctx, n.to)
	case m.displace != nil && n.to.name == restoringName && n.to.isFile(): // a restore that was cut left it
		return false, n.to.unlink()
	default:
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

// remove removes what "to" has at a path, except for what must be left alone and the folders that hold it.
func (m *mirror) remove(n node, r reach) (left bool, err error) {
	if m.save != nil {
		return false, removeTree(m.meter.ctx, n.to)
	}
	if n.to.isFolder() && len(m.names) <= maxDepth {
		to, err := n.to.openFolder()
		if err != nil {
			return false, err
		}
		defer to.close()
		if left, err := m.visitChildren(n, noFolder, to, noFolder); left || r == above || err != nil {
			return true, err
		}
	}
	switch {
	case m.dryRun:
	case n.to.isFolder() && len(m.names) > maxDepth:
		if err = m.displace.unlessLost(ErrTooDeep); err == nil {
			err = removeTree(m.meter.ctx, n.to)
		}
	default:
		err = m.displace.remove(n.to)
	}
	if err == nil {
		m.report(Removed, n)
	}
	return false, err
}

func (m *mirror) mirrorFolder(n node, r reach) error {
	if len(m.names) > maxDepth {
		return fmt.Errorf("%w: more than %d levels; exclude them", ErrTooDeep, maxDepth)
	}
	if m.settled[n.hash] {
		return nil
	}
	if m.dryRun && m.settled != nil {
		before := m.findings + m.blocked
		if !n.to.looksLike(n.from.stat) {
			m.findings++
		}
		defer func() { m.settled[n.hash] = m.findings+m.blocked == before }()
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

	if m.save != nil {
		m.save.list(recordOf(m.save.folder, m.names, n.from.stat, noSum))
	}
	covered := r == inside && !m.overlay || m.save != nil || created || n.to.mode&(unix.S_ISVTX|0o777) == unfinishedMode
	if covered && !created && m.changed != nil {
		same, err := sameXattrs(from, to)
		if err != nil {
			return err
		}
		if !same || !n.from.sameOwnerAndMode(n.to.stat) {
			m.report(Modified, n)
		}
	}
	if _, err := m.visitChildren(n, from, to, base); err != nil || !covered || m.dryRun {
		return err
	}
	return copyAttributes(from, to, n.from.stat)
}

func (m *mirror) makeFolder(n node) (entry, error) {
	if m.dryRun {
		m.report(Added, n)
		return n.to, nil
	}
	if err := m.room.take(blockSize); err != nil {
		return n.to, err
	}
	if err := unix.Mkdirat(n.to.folder, n.to.name, unfinishedMode); err != nil {
		return n.to, os.NewSyscallError("mkdir", err)
	}
	m.report(Added, n)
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
	m.parents = append(m.parents, to)
	defer func() { m.parents = m.parents[:len(m.parents)-1] }()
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

func (m *mirror) report(action Action, n node) {
	if m.findings++; m.changed == nil {
		return
	}
	change := Change{Path: m.scope.containerPath(m.names), Action: action, Kind: n.from.kind(), OldSize: n.to.fileSize(), NewSize: n.from.fileSize()}
	if action == Removed {
		change.Kind, change.NewSize = n.to.kind(), 0
	}
	m.changed(change, n)
}

// pathError names the path in the agent's container at which a walk failed.
type pathError struct {
	path string
	err  error
}

func (e *pathError) Error() string { return fmt.Sprintf("%.300q: %v", e.path, e.err) }
func (e *pathError) Unwrap() error { return e.err }
