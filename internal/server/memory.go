package server

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// The server's heap is a few MiB, so with Go's default a stream of lease requests has the collector run
// forty times a second, and costs a tenth of the throughput. Letting more garbage gather avoids that, but
// it spreads what lives long over more pages. So only a busy server gets that room.
const (
	headroom    = 12 << 20  // the garbage that may gather between two collections of a small heap
	busyAbove   = 16 << 20  // the server is busy if it allocates more than this in one paceEvery
	idleBelow   = 128 << 10 // and idle after idleAfter of them with less than this
	idleAfter   = 5
	worthReturn = 1 << 20
	paceEvery   = time.Second
	goDefault   = 100
)

// paceMemory makes collections rarer while the server is busy, and returns the spare memory to the system when it is
// idle, until ctx ends.
func paceMemory(ctx context.Context) {
	defer debug.SetGCPercent(goDefault)
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	var last, returned uint64 // what had been allocated at the last check, and at the last return
	for tick, quiet := time.Tick(paceEvery), 0; ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		metrics.Read(heap)
		live, allocated := heap[0].Value.Uint64(), heap[1].Value.Uint64()
		if quiet++; allocated-last >= idleBelow {
			quiet = 0
		}
		switch {
		case allocated-last > busyAbove:
			debug.SetGCPercent(gcPercent(live))
		case quiet >= idleAfter && allocated-returned > max(worthReturn, live/2):
			debug.SetGCPercent(goDefault)
			runtime.GC() // a sync.Pool lets go only at the second collection
			debug.FreeOSMemory()
			unmapCode()
			metrics.Read(heap) // a collection also brings the count up to date
			allocated = heap[1].Value.Uint64()
			returned = allocated
		}
		last = allocated
	}
}

// gcPercent falls to Go's default as the live heap grows, since a large one has room enough.
func gcPercent(live uint64) int { return int(min(max(100*headroom/max(live, 1), goDefault), 400)) }
