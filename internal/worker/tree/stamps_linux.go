package tree

import (
	"crypto/sha256"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const stampsName = "stamps"

// settleTime covers the coarsest clock that a file system keeps, and a write that is still under way.
const settleTime = 2 * time.Second

// stamps is a sorted set of hashes, each of a live file's path, inode and ctime. A file whose stamp is in a checkpoint's
// set has not changed since it was copied there. Any other must be compared by content.
type stamps []uint64

type pathHash [sha256.Size]byte

func (h pathHash) child(name string) pathHash {
	var buf [sha256.Size + unix.NAME_MAX]byte
	return sha256.Sum256(append(append(buf[:0], h[:]...), name...))
}

func stampOf(path pathHash, live stat) uint64 {
	var space [sha256.Size + 24]byte
	buf := append(space[:0], path[:]...)
	for _, n := range []uint64{live.inode.number, uint64(live.ctime.Sec), uint64(live.ctime.Nsec)} {
		buf = binary.LittleEndian.AppendUint64(buf, n)
	}
	sum := sha256.Sum256(buf)
	return binary.LittleEndian.Uint64(sum[:])
}

func (s stamps) has(stamp uint64) bool {
	_, found := slices.BinarySearch(s, stamp)
	return found
}

// readStamps returns none if they cannot be read, which only costs time.
func readStamps(checkpoint string) stamps {
	data, err := os.ReadFile(filepath.Join(checkpoint, stampsName))
	s := make(stamps, len(data)/8)
	if _, decodeErr := binary.Decode(data, binary.LittleEndian, []uint64(s)); err != nil || decodeErr != nil {
		return nil
	}
	return s
}

func (s stamps) write(checkpoint string) error {
	data, err := binary.Append(nil, binary.LittleEndian, []uint64(s))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(checkpoint, stampsName), data, 0o600)
}

// syncForStamps syncs a source's file system, and returns the time before which a ctime can be stamped.
//
// A write through a mapped page that is already dirty changes no time, and nor does a second write in one clock tick.
// The sync cleans every page, so a file whose ctime is older than the sync cannot change again unseen. A file system in
// memory never cleans its pages, so nothing on it is stamped.
func syncForStamps(source string, settle time.Duration) (time.Time, error) {
	now := fileClock()
	var fs unix.Statfs_t
	if err := unix.Statfs(source, &fs); err != nil {
		return time.Time{}, &os.PathError{Op: "statfs", Path: source, Err: err}
	}
	if kind := uint32(fs.Type); kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC {
		return time.Time{}, nil
	}
	return now.Add(-settle), syncFileSystem(source)
}

// fileClock reads the clock that a file's times come from.
func fileClock() time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // if it fails, every file counts as just written
	return time.Unix(now.Unix())
}

func syncFileSystem(path string) error {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer closeFile(f)
	return os.NewSyscallError("sync the file system", unix.Syncfs(int(f.Fd())))
}
