package tree

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"
)

// meter counts the work of one call, and reports it by amount, so that nothing here needs a timer.
type meter struct {
	ctx    context.Context
	report func(Progress)

	mu             sync.Mutex
	done, reported Progress
}

// add returns an error once the call is cancelled.
func (m *meter) add(files, bytes int64) error {
	m.mu.Lock()
	m.done.Files += files
	m.done.Bytes += bytes
	done := m.done
	due := done.Files-m.reported.Files >= 4096 || done.Bytes-m.reported.Bytes >= 64<<20
	if due {
		m.reported = done
	}
	m.mu.Unlock()
	if due {
		m.report(done)
	}
	return m.ctx.Err()
}

// room keeps a save from using the last bytes and inodes of a disk. A nil room allows everything.
type room struct {
	dir     string
	reserve int64

	mu     sync.Mutex
	budget int64 // what may be written before the disk is asked again, since others write to it too
}

const (
	roomBudget    = 4 << 20
	reserveInodes = 2 * roomBudget / blockSize // a new inode takes a block from the budget
)

// check fails if size more bytes do not fit.
func (r *room) check(size int64) error { return r.use(size, 0) }

// take is check for bytes that are about to be written.
func (r *room) take(size int64) error { return r.use(size, size) }

func (r *room) use(needed, taken int64) error {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if needed > r.budget {
		var fs unix.Statfs_t
		if err := unix.Statfs(r.dir, &fs); err != nil {
			return os.NewSyscallError("statfs", err)
		}
		free := int64(fs.Bavail) * int64(fs.Frsize)
		if needed > free-r.reserve {
			return fmt.Errorf("%w: the checkpoint needs at least %s more, and of the %s that are free, %s must stay free",
				ErrNoRoom, sizeText(needed), sizeText(free), sizeText(r.reserve))
		}
		if fs.Files > 0 && fs.Ffree < reserveInodes {
			return fmt.Errorf("%w: only %d inodes are free", ErrNoRoom, fs.Ffree)
		}
		r.budget = min(free-r.reserve, max(needed, roomBudget))
	}
	r.budget -= taken
	return nil
}

func sizeText(size int64) string { return units.BytesSize(float64(size)) }
