package archive

import (
	"archive/tar"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
)

const (
	shortestChunk = 512 << 10 // restic's
	anchorEvery   = 16 << 20  // bytes, on average
	anchorKey     = "comment"
)

var anchor = sync.OnceValue(func() string { return strings.Repeat(" ", shortestChunk) })

// Anchor lets restic recognise what follows a header, whatever came before it. It adds about 3% to an archive, which
// compresses to nothing.
//
// restic ends a chunk at the first run of zeros that leaves it long enough. Tar's headers and a database's pages are full
// of those, so there all chunks are equally long, and one file that grows moves every later cut: the whole backup is
// stored again. A comment that is as long as the shortest chunk, and has no zeros, puts a cut just after it.
//
// Every large file gets one, and a smaller one by its name, with a chance that grows with its size.
func Anchor(h *tar.Header) {
	if xxhash.Sum64String(h.Name)%anchorEvery >= uint64(h.Size)+blockSize {
		return
	}
	if h.PAXRecords == nil {
		h.PAXRecords = map[string]string{}
	}
	h.PAXRecords[anchorKey] = anchor()
}
