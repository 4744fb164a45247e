package tree

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// xattrs are an inode's extended attributes, by name.
type xattrs map[string]string

// savedXattr leaves out the attributes that belong to the host, such as SELinux labels, which a worker cannot set.
func savedXattr(name string) bool {
	return strings.HasPrefix(name, "user.") || strings.HasPrefix(name, "trusted.") || strings.HasPrefix(name, "system.posix_acl_") || name == "security.capability"
}

func (h handle) xattrs() (xattrs, error) {
	const limit = 64 << 10 // Linux's, on the list and on each value
	size, err := unix.Listxattr(h.path(), nil)
	if err == unix.ENOTSUP || err == nil && size == 0 {
		return nil, nil
	}
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	if size, err = unix.Listxattr(h.path(), buf[:limit]); err != nil {
		return nil, os.NewSyscallError("list extended attributes", err)
	}
	found := xattrs{}
	for name := range strings.SplitSeq(string(buf[:size]), "\x00") {
		if !savedXattr(name) {
			continue
		}
		switch size, err := unix.Getxattr(h.path(), name, buf[:limit]); err {
		case nil:
			found[name] = string(buf[:size])
		case unix.ENODATA:
		default:
			return nil, fmt.Errorf("read the extended attribute %q: %w", name, err)
		}
	}
	return found, nil
}

func sameXattrs(a, b handle) (bool, error) {
	x, err := a.xattrs()
	if err != nil {
		return false, err
	}
	y, err := b.xattrs()
	return maps.Equal(x, y), err
}

// copyAttributes gives to the owner, mode and times in want, and the extended attributes of from.
func copyAttributes(from, to handle, want stat) error {
	attributes, err := from.xattrs()
	if err != nil {
		return err
	}
	return setAttributes(to, want, attributes)
}

// copyAttributesTo is copyAttributes for an entry that has just been made.
func copyAttributesTo(from handle, to entry, want stat) error {
	made, err := lookUp(to.folder, to.name)
	if err == nil && made.kind() != want.kind() {
		err = errChanged
	}
	if err != nil {
		return err
	}
	h, err := made.pin()
	if err != nil {
		return err
	}
	defer h.close()
	return copyAttributes(from, h, want)
}

// setAttributes sets only what differs. The order matters: chown clears setuid bits and file capabilities, and an ACL
// changes the mode.
func setAttributes(to handle, want stat, attributes xattrs) error {
	have, err := statAt(int(to), "")
	if err != nil {
		return err
	}
	newOwner := have.uid != want.uid || have.gid != want.gid
	if newOwner {
		if err := unix.Fchownat(int(to), "", int(want.uid), int(want.gid), unix.AT_EMPTY_PATH); err != nil {
			return os.NewSyscallError("chown", err)
		}
	}
	newXattrs, err := setXattrs(to, attributes)
	if err != nil {
		return err
	}
	if want.kind() != KindSymlink && (newOwner || newXattrs || have.mode != want.mode) {
		if err := unix.Chmod(to.path(), want.mode&^unix.S_IFMT); err != nil {
			return os.NewSyscallError("chmod", err)
		}
	}
	if have.mtime == want.mtime {
		return nil
	}
	times := make([]unix.Timespec, 2)
	for i, t := range []unix.StatxTimestamp{want.atime, want.mtime} {
		if times[i], err = unix.TimeToTimespec(timeOf(t)); err != nil {
			return err
		}
	}
	return os.NewSyscallError("set times", unix.UtimesNanoAt(unix.AT_FDCWD, to.path(), times, 0))
}

func setXattrs(to handle, want xattrs) (changed bool, err error) {
	have, err := to.xattrs()
	if err != nil {
		return false, err
	}
	for name := range have {
		if _, wanted := want[name]; wanted {
			continue
		}
		if err := unix.Removexattr(to.path(), name); err != nil {
			return false, fmt.Errorf("remove the extended attribute %q: %w", name, err)
		}
	}
	for name, value := range want {
		if old, ok := have[name]; ok && old == value {
			continue
		}
		if err := unix.Setxattr(to.path(), name, []byte(value), 0); err != nil {
			return false, fmt.Errorf("set the extended attribute %q: %w", name, err)
		}
	}
	return !maps.Equal(have, want), nil
}

func timeOf(t unix.StatxTimestamp) time.Time { return time.Unix(t.Sec, int64(t.Nsec)) }
