package tree

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Within one tree, two names share an inode only if the agent linked them. Links to other checkpoints never join two
// names of the same tree, so a copy needs no record of which links are the agent's, and cp -a gets them right too.

// mirrorFile mirrors anything but a folder. If "to" exists, it is of the same kind.
func (m *mirror) mirrorFile(n node) error {
	first, seen := m.firstNames[n.from.inode]
	m.hasLinks = m.hasLinks || seen || n.to.links > 1
	if seen && n.from.links > 1 && !m.dryRun {
		return m.linkToFirst(n, first)
	}
	if s := m.save; s != nil && s.maxSize > 0 && n.from.fileSize() > s.maxSize-s.bytes {
		return fmt.Errorf("%w, which is %s", ErrTooLarge, sizeText(s.maxSize))
	}
	own, err := m.updateFile(n)
	if err != nil {
		return err
	}
	var sum checksum
	if m.save != nil {
		if sum, err = m.sumOfCopy(n); err != nil {
			return err
		}
	}
	if n.from.links > 1 && (!m.dryRun || m.settled != nil) {
		m.firstNames[n.from.inode] = firstName{n.location, sum}
	}
	if s := m.save; s != nil {
		s.list(recordOf(s.folder, m.names, n.from.stat, sum))
		s.files++
		s.bytes += n.from.fileSize()
		if own {
			s.addedBytes += n.from.fileSize()
		}
		if timeOf(n.from.ctime).Before(s.stampBefore) {
			s.stamps = append(s.stamps, stampOf(n.hash, n.from.stat))
		}
		if own && n.from.links > 1 {
			made, err := statAt(n.to.folder, n.to.name)
			s.copies[made.inode] = struct{}{}
			return err
		}
	}
	return nil
}

// sumOfCopy returns the checksum of "to", if it is known or there is time to read it.
func (m *mirror) sumOfCopy(n node) (checksum, error) {
	key := keyOf(m.names)
	if sum := m.save.sums[key]; sum != noSum || !m.save.hashes || m.save.scratch {
		return sum, nil
	}
	made, err := lookUp(n.to.folder, n.to.name)
	if err == nil {
		m.save.sums[key], err = sumOf(m.meter, made)
	}
	return m.save.sums[key], err
}

// linkToBase links "to" to the older checkpoint's copy, if that equals the live file and has not been damaged since.
func (m *mirror) linkToBase(n node) bool {
	if m.save.willStop && mayChangeAtStop(n.from) {
		return false
	}
	if same, err := m.claim(n, n.base); !same || err != nil {
		return false
	}
	key := keyOf(m.names)
	sum := m.save.baseSums[key]
	switch {
	case !m.save.hashes, m.save.ahead.foundWhole(key):
	case sum == noSum:
		if same, err := m.compare(n.from, n.base); !same || err != nil {
			return false
		}
	default:
		if now, _ := sumOf(m.meter, n.base); now != sum { // one that cannot be read has none
			return false
		}
	}
	if m.link(n.base, n.to) != nil { // it fails when the inode has too many names
		return false
	}
	m.save.sums[key] = sum
	return true
}

// updateFile makes "to" equal "from" in the cheapest way: it keeps it, links it, patches it or replaces it.
// own reports that no other checkpoint shares the result.
func (m *mirror) updateFile(n node) (own bool, err error) {
	if same, err := m.claim(n, n.to); same || err != nil {
		if m.save != nil {
			_, own = m.save.copies[n.to.inode]
		}
		return own || n.to.links == 1, err
	}
	if m.save != nil {
		delete(m.save.sums, keyOf(m.names))
	}
	switch {
	case m.dryRun:
	case n.base.exists() && m.linkToBase(n):
		return false, nil
	case n.to.isFile() && (n.to.links == 1 || m.save == nil && len(m.names) == 0):
		// A write or a chmod shows under every name of an inode, so one with several is replaced instead.
		// A single-file bind cannot be, since that would cut it from its mount.
		err = m.patch(n)
	default:
		err = m.replace(n)
	}
	if err == nil {
		m.reportFile(n)
	}
	return true, err
}

func (m *mirror) reportFile(n node) {
	if n.to.exists() {
		m.report(Modified, n)
	} else {
		m.report(Added, n)
	}
}

// claim reports whether candidate can serve as the copy of "from": it is equal, and is not yet the copy of another
// file. If so, it is recorded as taken.
func (m *mirror) claim(n node, candidate entry) (bool, error) {
	if !candidate.looksLike(n.from.stat) {
		return false, nil
	}
	if _, taken := m.claimed[candidate.inode]; taken {
		return false, nil
	}
	live := candidate
	if m.save != nil {
		live = n.from
	}
	if candidate.inode != n.from.inode && !m.known.has(stampOf(n.hash, live.stat)) {
		if same, err := m.compare(n.from, candidate); !same || err != nil {
			return false, err
		}
	}
	if candidate.links > 1 && !m.dryRun {
		m.claimed[candidate.inode] = struct{}{}
	}
	return true, nil
}

// compare compares what stat does not show.
func (m *mirror) compare(x, y entry) (same bool, err error) {
	err = withPinned(x, y, func(a, b handle) error {
		if same, err = sameXattrs(a, b); !same || err != nil {
			return err
		}
		switch x.kind() {
		case KindSymlink:
			targetA, errA := a.readLink()
			targetB, errB := b.readLink()
			same = targetA == targetB
			return errors.Join(errA, errB)
		case KindFile:
			return withOpened(a, b, unix.O_RDONLY, func(a, b *os.File) error {
				same, err = m.sameContent(a, b, x.size)
				return err
			})
		}
		return nil
	})
	return same, err
}

func (m *mirror) patch(n node) error {
	if m.displace != nil {
		return m.displace.patch(n)
	}
	return m.patchFile(n, nil)
}

// patchFile calls before, unless it is nil, once "to" is open and before the first write.
func (m *mirror) patchFile(n node, before func(to *os.File) (chunkGuard, error)) error {
	return withPinned(n.from, n.to, func(from, to handle) error {
		return withOpened(from, to, unix.O_RDWR, func(source, file *os.File) (err error) {
			var guard chunkGuard
			if before != nil {
				if guard, err = before(file); err != nil {
					return err
				}
			}
			if err := m.patchContent(source, file, n.from.size, n.to.size, guard); err != nil {
				return err
			}
			return copyAttributes(from, to, n.from.stat)
		})
	})
}

func (m *mirror) replace(n node) error {
	from, err := n.from.pin()
	if err != nil {
		return err
	}
	defer from.close()
	if err := m.makeWay(n.to); err != nil {
		return err
	}
	switch n.from.kind() {
	case KindFile:
		if m.displace != nil {
			return m.createLiveFile(from, n)
		}
		return m.createFile(from, n)
	case KindSymlink:
		var target string
		if target, err = from.readLink(); err == nil {
			err = os.NewSyscallError("symlink", unix.Symlinkat(target, n.to.folder, n.to.name))
		}
	case KindFIFO:
		err = os.NewSyscallError("mkfifo", unix.Mkfifoat(n.to.folder, n.to.name, 0o600))
	default:
		err = errors.New("a socket or a device cannot be copied")
	}
	if err != nil {
		return err
	}
	return copyAttributesTo(from, n.to, n.from.stat)
}

// createLiveFile names the file only once it is whole, so that it cannot write over what another program puts there.
func (m *mirror) createLiveFile(from handle, n node) error {
	name := n.to.name
	n.to = entry{folder: n.to.folder, name: restoringName}
	err := m.createFile(from, n)
	if err == nil {
		err = renameToFree(n.to.folder, restoringName, name)
	}
	if err != nil {
		return errors.Join(err, n.to.unlink())
	}
	return nil
}

func (m *mirror) createFile(from handle, n node) error {
	source, err := from.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer closeFile(source)
	fd, err := openAt(n.to.folder, n.to.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "the copy")
	if err = m.copyContent(source, file, n.from.stat); err == nil {
		err = copyAttributes(from, handle(fd), n.from.stat)
	}
	return errors.Join(err, file.Close())
}

// linkToFirst makes "to" another name of the file that was mirrored at first.
func (m *mirror) linkToFirst(n node, first firstName) error {
	var names []string
	for at := first.parent; at.parent != nil; at = at.parent {
		names = append(names, at.name)
	}
	slices.Reverse(names)
	folder, err := descend(m.top, names)
	if err != nil {
		return err
	}
	defer folder.close()
	target, err := lookUp(int(folder), first.name)
	if err != nil {
		return err
	}
	if !target.looksLike(n.from.stat) && m.displace != nil || !target.exists() {
		delete(m.firstNames, n.from.inode) // so that the next try makes a copy
		return errChanged
	}
	if target.inode != n.to.inode {
		if err := m.link(target, n.to); err != nil {
			return err
		}
		m.reportFile(n)
	}
	if s := m.save; s != nil {
		s.files++
		s.sums[keyOf(m.names)] = first.sum
		s.list(recordOf(s.folder, m.names, target.stat, first.sum))
	}
	return nil
}

func (m *mirror) link(target, to entry) error {
	if err := m.makeWay(to); err != nil {
		return err
	}
	return os.NewSyscallError("link", unix.Linkat(target.folder, target.name, to.folder, to.name, 0))
}

// makeWay frees a name, and checks that there is room for a new one.
func (m *mirror) makeWay(to entry) error {
	if err := m.room.take(blockSize); err != nil || !to.exists() {
		return err
	}
	if m.displace != nil {
		return m.displace.remove(to)
	}
	return to.unlink()
}

// descend opens the folder that names lead to from top, or returns noFolder if there is none.
func descend(top entry, names []string) (handle, error) {
	at := handle(noFolder)
	parent := top.folder
	for _, name := range append([]string{top.name}, names...) {
		next := handle(noFolder)
		e, err := lookUp(parent, name)
		if err == nil {
			next, err = e.openFolder()
		}
		at.close()
		if err != nil {
			return noFolder, err
		}
		at, parent = next, int(next)
	}
	return at, nil
}

func withPinned(x, y entry, use func(a, b handle) error) error {
	a, err := x.pin()
	if err != nil {
		return err
	}
	defer a.close()
	b, err := y.pin()
	if err != nil {
		return err
	}
	defer b.close()
	return use(a, b)
}

// withOpened opens a for reading, and b with flags.
func withOpened(a, b handle, flags int, use func(a, b *os.File) error) error {
	fileA, err := a.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer closeFile(fileA)
	fileB, err := b.open(flags)
	if err != nil {
		return err
	}
	return errors.Join(use(fileA, fileB), fileB.Close())
}
