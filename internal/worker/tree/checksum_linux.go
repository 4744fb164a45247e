package tree

import (
	"bytes"
	"cmp"
	"os"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"
)

// checksum shows damage by accident, not by design. For a symbolic link it is the XXH64 of its target. For a file it is
// the sum of its size and of each chunk's XXH64, seeded with the chunk's offset. Chunks of zeros count for nothing. So
// holes need not be read, and chunks can be read in any order.
type checksum uint64

// noSum stands for a checksum that is not known yet.
const noSum checksum = 0

// sumOf reads a file or a symbolic link. Anything else has no checksum.
func sumOf(meter *meter, e entry) (checksum, error) {
	if !e.isFile() && e.kind() != KindSymlink {
		return noSum, nil
	}
	h, err := e.pin()
	if err != nil {
		return noSum, err
	}
	defer h.close()
	var sum uint64
	if e.isFile() {
		sum, err = sumOfFile(meter, h, e.size)
	} else {
		var target string
		target, err = h.readLink()
		sum = xxhash.Sum64String(target)
	}
	if err != nil {
		return noSum, err
	}
	return checksum(cmp.Or(sum, 1)), nil
}

func sumOfFile(meter *meter, h handle, size int64) (uint64, error) {
	if size == 0 {
		return 0, nil
	}
	f, err := h.open(unix.O_RDONLY)
	if err != nil {
		return 0, err
	}
	defer closeFile(f)
	var sum atomic.Uint64
	err = eachSpan([]*os.File{f}, size, func(start, end int64) error {
		buf := buffers.Get().(*buffer)
		defer buffers.Put(buf)
		var digest xxhash.Digest
		for off := start; off < end; off += chunkSize {
			chunk := buf[:min(chunkSize, end-off)]
			if err := readPadded(f, chunk, off); err != nil {
				return err
			}
			if !bytes.Equal(chunk, zeros[:len(chunk)]) {
				digest.ResetWithSeed(uint64(off))
				_, _ = digest.Write(chunk) // it never fails
				sum.Add(digest.Sum64())
			}
		}
		return meter.add(0, end-start)
	})
	return sum.Add(uint64(size)), err
}
