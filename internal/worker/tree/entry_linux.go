package tree

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// The agent wrote the tree and may still be writing it. So every system call here takes an open folder and one name,
// and follows no link. A file is opened for its content only through a handle whose kind has been checked.

// errChanged means that an entry is no longer what it was a moment ago.
var errChanged = errors.New("it changed while it was being read")

// noFolder stands for a folder that does not exist, in place of a file descriptor.
const noFolder = -1

type inode struct{ device, number uint64 }

// stat is what a name refers to. The zero value means that nothing does.
type stat struct {
	inode               inode
	mode, uid, gid      uint32
	links               uint32
	size, allocated     int64
	atime, mtime, ctime unix.StatxTimestamp
	mountPoint          bool
	mountPointKnown     bool // Linux tells from 5.8 on
}

func (s stat) exists() bool   { return s.mode != 0 }
func (s stat) isFolder() bool { return s.mode&unix.S_IFMT == unix.S_IFDIR }
func (s stat) isFile() bool   { return s.mode&unix.S_IFMT == unix.S_IFREG }

func (s stat) kind() Kind {
	switch s.mode & unix.S_IFMT {
	case 0:
		return ""
	case unix.S_IFREG:
		return KindFile
	case unix.S_IFDIR:
		return KindFolder
	case unix.S_IFLNK:
		return KindSymlink
	case unix.S_IFIFO:
		return KindFIFO
	}
	return KindOther
}

// fileSize is 0 for all but a regular file.
func (s stat) fileSize() int64 {
	if !s.isFile() {
		return 0
	}
	return s.size
}

func (s stat) sameOwnerAndMode(o stat) bool {
	return s.mode == o.mode && s.uid == o.uid && s.gid == o.gid
}

// looksLike reports whether two files are equal as far as stat can tell.
func (s stat) looksLike(o stat) bool {
	return s.sameOwnerAndMode(o) && s.mtime == o.mtime && s.fileSize() == o.fileSize()
}

// statAt describes a name in a folder, or fd itself if the name is empty.
func statAt(fd int, name string) (stat, error) {
	var x unix.Statx_t
	err := unix.Statx(fd, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS, &x)
	if err != nil {
		return stat{}, os.NewSyscallError("stat", err)
	}
	return stat{
		inode: inode{unix.Mkdev(x.Dev_major, x.Dev_minor), x.Ino},
		mode:  uint32(x.Mode), uid: x.Uid, gid: x.Gid, links: x.Nlink,
		size: int64(x.Size), allocated: int64(x.Blocks) * 512,
		atime: x.Atime, mtime: x.Mtime, ctime: x.Ctime,
		mountPoint:      x.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
		mountPointKnown: x.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT != 0,
	}, nil
}

// entry is a name in an open folder, and what it referred to when it was looked up.
type entry struct {
	folder int
	name   string
	stat
}

func lookUp(folder int, name string) (entry, error) {
	e := entry{folder: folder, name: name}
	if folder == noFolder {
		return e, nil
	}
	var err error
	if e.stat, err = statAt(folder, name); errors.Is(err, unix.ENOENT) {
		return e, nil
	}
	return e, err
}

// handle refers to an inode, whatever happens to its name.
type handle int

func (h handle) path() string { return "/proc/self/fd/" + strconv.Itoa(int(h)) }

// close drops the error, since nothing is written through a handle.
func (h handle) close() {
	if h != noFolder {
		_ = unix.Close(int(h))
	}
}

// pin returns a handle of the inode that was looked up, without opening it. It opens a folder for listing too.
func (e entry) pin() (handle, error) {
	flags := unix.O_PATH
	if e.isFolder() {
		flags = unix.O_DIRECTORY | unix.O_NOATIME
	}
	fd, err := openAt(e.folder, e.name, flags|unix.O_NOFOLLOW)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		err = errChanged
	}
	if err != nil {
		return noFolder, err
	}
	now, err := statAt(fd, "")
	if err == nil && (now.inode != e.inode || now.kind() != e.kind()) {
		err = errChanged
	}
	if err != nil {
		handle(fd).close()
		return noFolder, err
	}
	return handle(fd), nil
}

// openFolder returns noFolder if the entry is not a folder.
func (e entry) openFolder() (handle, error) {
	if !e.isFolder() {
		return noFolder, nil
	}
	return e.pin()
}

// open opens a regular file for its content. It does not wait for a lease that the agent holds.
func (h handle) open(flags int) (*os.File, error) {
	fd, err := openAt(unix.AT_FDCWD, h.path(), flags|unix.O_NOATIME|unix.O_NONBLOCK)
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = errChanged
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "file"), nil
}

func openAt(folder int, name string, flags int) (int, error) {
	for {
		fd, err := unix.Openat(folder, name, flags|unix.O_CLOEXEC, 0o600)
		switch {
		case err == unix.EINTR:
		case err == unix.EPERM && flags&unix.O_NOATIME != 0: // a worker that only reads lacks CAP_FOWNER
			flags &^= unix.O_NOATIME
		default:
			return fd, os.NewSyscallError("open", err)
		}
	}
}

// names lists a freshly opened folder in order.
func (h handle) names() ([]string, error) {
	if h == noFolder {
		return nil, nil
	}
	var names []string
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	for {
		n, err := unix.ReadDirent(int(h), buf[:])
		switch {
		case err == unix.EINTR:
		case err == unix.ENOENT: // removed since it was opened
			return nil, nil
		case err != nil:
			return nil, os.NewSyscallError("list", err)
		case n == 0:
			slices.Sort(names)
			return slices.Compact(names), nil
		default:
			_, _, names = unix.ParseDirent(buf[:n], -1, names)
		}
	}
}

func (h handle) readLink() (string, error) {
	buf := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(int(h), "", buf)
	if err != nil {
		return "", os.NewSyscallError("readlink", err)
	}
	return string(buf[:n]), nil
}

func (e entry) unlink() error {
	flags := 0
	if e.isFolder() {
		flags = unix.AT_REMOVEDIR
	}
	if err := unix.Unlinkat(e.folder, e.name, flags); err != unix.ENOENT {
		return os.NewSyscallError("remove", err)
	}
	return nil
}

// closeFile is for a file whose writes, if any, have their errors reported by a later sync.
func closeFile(f *os.File) { _ = f.Close() }
