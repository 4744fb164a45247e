package tree

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A restore destroys nothing, though people and other programs may write beside it:
//
//  1. Before it changes or deletes an entry, it finds a copy that is equal in every byte, or makes one and syncs it.
//  2. It moves an entry aside before it deletes it, and looks at it again there, where nobody else will find it.
//  3. It patches a file under a lease, which holds back whoever opens it. If the file is open already, there is no
//     lease to be had, so each chunk is compared with the copy just before it is overwritten.
//  4. A file that it makes gets its name only once it is whole, and only if the name is still free.

// asidePrefix starts the name of an entry that is about to be deleted. If the restore is cut, the next one keeps it.
const asidePrefix = ".drover-displaced-"

// displacer keeps what a restore replaces in one source.
type displacer struct {
	*mirror
	source  Source
	held    []cursor // in the checkpoints that may hold the live data already
	partial *partial
	mayLose bool
	lost    int64
	waits   int // for others to close a file
}

func (d *displacer) close() {
	for i := range d.held {
		d.held[i].close()
	}
}

// keep returns a copy of the live entry. It does not exist if the entry cannot be kept, but may be lost.
func (d *displacer) keep(live entry) (entry, error) {
	for i := range d.held {
		if held, err := d.held[i].lookUp(d.names); err == nil && d.isCopy(held, live) {
			return held, nil
		}
	}
	held, err := d.partial.add(d.mirror, d.source, live)
	return held, d.unlessLost(err)
}

// isCopy reads both entries, whatever the stamps say, since the copy is about to be the only one.
func (m *mirror) isCopy(held, live entry) bool {
	if held.isFolder() && live.isFolder() {
		return true
	}
	if !held.looksLike(live.stat) {
		return false
	}
	same, err := m.compare(live, held)
	return same && err == nil
}

func (d *displacer) unlessLost(err error) error {
	if d.mayLose && (isNoRoom(err) || errors.Is(err, ErrTooDeep)) {
		d.lost++
		return nil
	}
	return err
}

// remove deletes a live entry. A folder must be empty.
func (d *displacer) remove(e entry) error {
	if e.kind() == KindOther { // it holds no data
		return e.unlink()
	}
	settled := timeOf(e.ctime).Before(fileClock().Add(-settleTime))
	held, err := d.keep(e)
	if err != nil {
		return err
	}
	defer d.partial.seal()
	if e.isFolder() || !held.exists() {
		return e.unlink()
	}
	name := asidePrefix + rand.Text()
	switch err := unix.Renameat(e.folder, e.name, e.folder, name); {
	case isDiskFull(err): // there is no room even for a name, so it is looked at again where it is
		name = e.name
	case err != nil:
		return os.NewSyscallError("rename", err)
	}
	aside, err := lookUp(e.folder, name)
	switch {
	case err != nil:
	case aside.kind() != e.kind() || d.isBeingWritten(aside):
		err = errChanged
	default:
		if aside, err = lookUp(e.folder, name); err == nil && (!settled || aside.inode != e.inode || !aside.looksLike(e.stat)) {
			_, err = d.keep(aside)
		}
	}
	if err == nil {
		return aside.unlink()
	}
	if name != e.name {
		_ = renameToFree(e.folder, name, e.name) // if the name is taken, it stays aside, where it is not lost
	}
	return err
}

// isBeingWritten reports whether a file is open for writing. What was written to it after its deletion would be lost.
func (d *displacer) isBeingWritten(e entry) bool {
	if !e.isFile() {
		return false
	}
	h, err := e.pin()
	if err != nil {
		return true
	}
	defer h.close()
	f, err := h.open(unix.O_RDONLY)
	if err != nil {
		return true
	}
	defer closeFile(f)
	return d.lease(f, unix.F_RDLCK) == unix.EAGAIN
}

// lease takes a lease, which lasts until the file is closed. It waits a moment for whoever has the file open, but no
// more than two seconds for all of a source's files together.
func (d *displacer) lease(f *os.File, kind int) error {
	for try := 0; ; try++ {
		_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, kind)
		if err != unix.EAGAIN || try == 20 || d.waits == 400 {
			return err
		}
		d.waits++
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 5e6}, nil) // a signal only shortens the wait
	}
}

// patch makes a live file equal its copy in place.
func (d *displacer) patch(n node) error {
	held, err := d.keep(n.to)
	if err != nil {
		return err
	}
	if !held.exists() {
		return d.patchFile(n, nil)
	}
	h, err := held.pin()
	if err != nil {
		return err
	}
	defer h.close()
	kept, err := h.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer closeFile(kept)
	return d.patchFile(n, func(live *os.File) (chunkGuard, error) {
		_ = d.lease(live, unix.F_WRLCK) // without one, the guard is all there is
		now, err := statAt(int(live.Fd()), "")
		if err == nil && (now.ctime != n.to.ctime || !now.looksLike(n.to.stat)) {
			return nil, errChanged
		}
		d.partial.seal()
		return func(off int64, have []byte) error {
			buf := buffers.Get().(*buffer)
			defer buffers.Put(buf)
			err := readPadded(kept, buf[:len(have)], off)
			if err == nil && !bytes.Equal(buf[:len(have)], have) {
				return errChanged
			}
			return err
		}, err
	})
}

// renameToFree renames an entry within a folder, and fails if the new name is taken.
func renameToFree(folder int, from, to string) error {
	err := unix.Renameat2(folder, from, folder, to, unix.RENAME_NOREPLACE)
	if err == unix.EINVAL { // as on NFS
		if taken, _ := lookUp(folder, to); taken.exists() {
			return errChanged
		}
		err = unix.Renameat(folder, from, folder, to)
	}
	return os.NewSyscallError("rename", err)
}
