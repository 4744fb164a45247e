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
// the runtime would keep that memory when the server is idle.
const (
	headroom    = 12 << 20  // the garbage that may gather between two collections of a small heap
	idleBelow   = 512 << 10 // the server is idle if it allocates less than this in one paceEvery
	worthReturn = 1 << 20
	paceEvery   = 5 * time.Second
)

// paceMemory makes collections rarer, and returns the spare memory to the system when the server is idle,
// until ctx ends.
func paceMemory(ctx context.Context) {
	defer debug.SetGCPercent(debug.SetGCPercent(gcPercent(0)))
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	var last, returned uint64 // what had been allocated at the last check, and at the last return
	for tick := time.Tick(paceEvery); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		metrics.Read(heap)
		live, allocated := heap[0].Value.Uint64(), heap[1].Value.Uint64()
		debug.SetGCPercent(gcPercent(live))
		if allocated-last < idleBelow && allocated-returned > max(worthReturn, live/2) {
			runtime.GC() // a sync.Pool lets go only at the second collection
			debug.FreeOSMemory()
			metrics.Read(heap) // a collection also brings the count up to date
			allocated = heap[1].Value.Uint64()
			returned = allocated
		}
		last = allocated
	}
}

// gcPercent falls to Go's default as the live heap grows, since a large one has room enough.
func gcPercent(live uint64) int { return int(min(max(100*headroom/max(live, 1), 100), 400)) }
