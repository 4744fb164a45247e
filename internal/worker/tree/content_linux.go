package tree

import (
	"bytes"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	blockSize = 4 << 10   // the unit that is rewritten
	chunkSize = 128 << 10 // the unit that is compared; two fit in a processor's cache
	spanSize  = 8 << 20   // the unit that is copied, or handed to a goroutine
)

type buffer [chunkSize]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// nextData returns the first offset from off on that is not in a hole, or end if there is none before it.
func nextData(f *os.File, off, end int64) int64 {
	next, err := f.Seek(off, unix.SEEK_DATA)
	switch {
	case errors.Is(err, unix.ENXIO):
		return end
	case err != nil: // the file system does not tell
		return off
	}
	return min(next, end)
}

// copyContent fills an empty file, as a clone if it can, and else keeps the holes.
func (m *mirror) copyContent(from, to *os.File, want stat) error {
	if want.size == 0 {
		return nil
	}
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil {
		return errors.Join(to.Truncate(want.size), m.meter.add(0, want.size))
	}
	if err := m.room.check(min(want.size, want.allocated)); err != nil {
		return err
	}
	var written int64
	for written < want.size {
		start, end := nextData(from, written, want.size), want.size
		if start == end {
			break
		}
		if hole, err := from.Seek(start, unix.SEEK_HOLE); err == nil && hole > start {
			end = min(end, hole)
		}
		for off := start; off < end; off += spanSize {
			if err := m.copySpan(from, to, off, min(spanSize, end-off)); err != nil {
				return err
			}
		}
		written = end
	}
	if written == want.size {
		return nil
	}
	return to.Truncate(want.size)
}

func (m *mirror) copySpan(from, to *os.File, off, size int64) error {
	if err := m.room.take(size); err != nil {
		return err
	}
	for _, f := range []*os.File{from, to} {
		if _, err := f.Seek(off, io.SeekStart); err != nil {
			return err
		}
	}
	n, err := io.CopyN(to, from, size)
	if errors.Is(err, io.EOF) { // it shrank, which its ctime will show
		err = to.Truncate(off + size)
	}
	m.written.Add(n)
	return errors.Join(err, m.meter.add(0, n))
}

var errDifferent = errors.New("the content differs")

func (m *mirror) sameContent(a, b *os.File, size int64) (bool, error) {
	err := m.eachDifference(a, b, size, func(int64, []byte, []byte) error { return errDifferent })
	if errors.Is(err, errDifferent) {
		return false, nil
	}
	return err == nil, err
}

// chunkGuard is shown each chunk that is about to be overwritten, and may refuse.
type chunkGuard func(off int64, have []byte) error

// patchContent makes to equal from by rewriting the blocks that differ. guard may be nil.
func (m *mirror) patchContent(from, to *os.File, size, oldSize int64, guard chunkGuard) error {
	if size != oldSize {
		if err := to.Truncate(size); err != nil {
			return err
		}
	}
	return m.eachDifference(from, to, size, func(off int64, want, have []byte) error {
		if guard != nil {
			if err := guard(off, have); err != nil {
				return err
			}
		}
		var run int // how many bytes before start are yet to be written
		for start := 0; start < len(want); start += blockSize {
			end := min(start+blockSize, len(want))
			if !bytes.Equal(want[start:end], have[start:end]) && !copyHole(from, to, off+int64(start), want[start:end]) {
				run += end - start
				continue
			}
			if err := m.writeAt(to, want[start-run:start], off+int64(start-run)); err != nil {
				return err
			}
			run = 0
		}
		return m.writeAt(to, want[len(want)-run:], off+int64(len(want)-run))
	})
}

var zeros buffer

// copyHole makes the block at off a hole if it is one in from, and reports whether it did.
func copyHole(from, to *os.File, off int64, block []byte) bool {
	end := off + int64(len(block))
	return bytes.Equal(block, zeros[:len(block)]) && nextData(from, off, end) == end &&
		unix.Fallocate(int(to.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, off, blockSize) == nil
}

func (m *mirror) writeAt(to *os.File, data []byte, off int64) error {
	if len(data) == 0 {
		return nil
	}
	if err := m.room.take(int64(len(data))); err != nil {
		return err
	}
	n, err := to.WriteAt(data, off)
	m.written.Add(int64(n))
	return err
}

// eachDifference calls found for each chunk in which two files differ.
func (m *mirror) eachDifference(a, b *os.File, size int64, found func(off int64, inA, inB []byte) error) error {
	return eachSpan([]*os.File{a, b}, size, func(start, end int64) error { return m.compareSpan(a, b, start, end, found) })
}

// eachSpan divides files into spans that start at a chunk. It skips the holes that they share, and goes through a large
// file on several goroutines.
func eachSpan(files []*os.File, size int64, do func(start, end int64) error) error {
	if size <= spanSize {
		return do(0, size)
	}
	var (
		group  errgroup.Group
		failed atomic.Bool
	)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 4))
	for off := int64(0); !failed.Load(); off += spanSize {
		start := size
		for _, f := range files {
			start = min(start, nextData(f, off, size))
		}
		if start >= size {
			break
		}
		start -= start % chunkSize
		off = start
		group.Go(func() error {
			err := do(start, min(start+spanSize, size))
			if err != nil {
				failed.Store(true)
			}
			return err
		})
	}
	return group.Wait()
}

func (m *mirror) compareSpan(a, b *os.File, start, end int64, found func(off int64, inA, inB []byte) error) error {
	bufA, bufB := buffers.Get().(*buffer), buffers.Get().(*buffer)
	defer buffers.Put(bufA)
	defer buffers.Put(bufB)
	for off := start; off < end; off += chunkSize {
		n := min(chunkSize, end-off)
		inA, inB := bufA[:n], bufB[:n]
		if err := errors.Join(readPadded(a, inA, off), readPadded(b, inB, off)); err != nil {
			return err
		}
		if bytes.Equal(inA, inB) {
			continue
		}
		if err := found(off, inA, inB); err != nil {
			return err
		}
	}
	return m.meter.add(0, end-start)
}

// readPadded reads zeros past the end of a file that has shrunk.
func readPadded(f *os.File, buf []byte, off int64) error {
	n, err := f.ReadAt(buf, off)
	if errors.Is(err, io.EOF) {
		clear(buf[n:])
		return nil
	}
	return err
}
