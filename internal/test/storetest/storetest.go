// Package storetest opens real stores for tests, and makes their writes really fail.
package storetest

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// Path returns a place for a store that is removed with the test.
func Path(t testing.TB) string { return filepath.Join(t.TempDir(), "drover.db") }

// PathInMemory is Path in a DirInMemory.
func PathInMemory(t testing.TB) string { return filepath.Join(DirInMemory(t), "drover.db") }

// DirInMemory is t.TempDir on a tmpfs, where a sync costs nothing, for tests that make thousands of folders.
// On a machine without /dev/shm, or in a container where that is small, it is just t.TempDir.
func DirInMemory(t testing.TB) string {
	t.Helper()
	const shm = "/dev/shm"
	var fs unix.Statfs_t
	if unix.Statfs(shm, &fs) != nil || fs.Bavail*uint64(fs.Bsize) < 1<<30 {
		return t.TempDir()
	}
	dir, err := os.MkdirTemp(shm, "drovertest")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Open returns a new store that is closed with the test.
func Open(t testing.TB) *store.DB { return OpenAt(t, Path(t)) }

// OpenAt opens the store at path, and closes it with the test.
func OpenAt(t testing.TB, path string) *store.DB {
	t.Helper()
	db, err := store.Open(path, store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := db.Close(); err != nil && api.CodeOf(err) != api.StoreUnavailable {
			t.Error(err)
		}
	})
	return db
}

// Break makes the kernel refuse every write of the store that this process has open at path, until mend
// is called or the test ends. It swaps the store's descriptor for a read-only one, so other tests go on.
func Break(t testing.TB, path string) (mend func()) {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatalf("break or mend %s: %v", path, err)
		}
	}
	fd, err := descriptor(path, unix.O_RDWR)
	must(err)
	writable, err := os.OpenFile(path, os.O_RDWR, 0)
	must(err)
	readOnly, err := os.Open(path)
	must(err)
	must(errors.Join(swap(fd, readOnly), readOnly.Close()))
	mend = sync.OnceFunc(func() {
		if fd, err := descriptor(path, unix.O_RDONLY); err == nil { // else the store has been closed
			must(swap(fd, writable))
		}
		must(writable.Close())
	})
	t.Cleanup(mend)
	return mend
}

// swap points fd at file, and moves the store's lock with it.
func swap(fd int, file *os.File) error {
	return errors.Join(
		unix.Flock(fd, unix.LOCK_UN),
		unix.Dup2(int(file.Fd()), fd),
		unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB),
		errorOf(unix.FcntlInt(uintptr(fd), unix.F_SETFD, unix.FD_CLOEXEC)),
	)
}

func errorOf(_ int, err error) error { return err }

// descriptor finds the descriptor through which this process has path open in that mode.
func descriptor(path string, mode int) (int, error) {
	var want, got unix.Stat_t
	open, err := os.ReadDir("/dev/fd")
	if err := errors.Join(err, unix.Stat(path, &want)); err != nil {
		return 0, err
	}
	for _, entry := range open {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil || unix.Fstat(fd, &got) != nil || got.Dev != want.Dev || got.Ino != want.Ino {
			continue
		}
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && flags&unix.O_ACCMODE == mode {
			return fd, nil
		}
	}
	return 0, errors.New("no store has it open")
}
