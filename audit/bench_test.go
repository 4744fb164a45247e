package audit_test

import (
	"flag"
	"fmt"
	"io"
	"runtime"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
)

var benchEntries = flag.Int("entries", 1_000_000, "the size of the log in BenchmarkFullLog")

// BenchmarkFullLog reads a log at its default size, written by 200 agents. Filling it takes minutes.
func BenchmarkFullLog(b *testing.B) {
	n, path := *benchEntries, storetest.Path(b)
	db := storetest.OpenAt(b, path)
	log := open(b, db, n)
	entry := func(i int) api.Entry {
		return api.Entry{
			Actor: []string{"admin", "drover"}[i%2], Action: []string{"restart", "heal"}[i%2],
			Agent: fmt.Sprint("lab-scout-", i%200), Operation: fmt.Sprintf("op_%026d", i/2), Outcome: "restarted",
		}
	}
	appendAll(b, db, log, n, entry)

	for _, c := range []struct {
		name string
		api.AuditQuery
	}{
		{"newest", api.AuditQuery{Descending: true}},
		{"agent", api.AuditQuery{Agent: "lab-scout-7", Descending: true}},
		{"oldest-operation", api.AuditQuery{Operation: entry(0).Operation, Descending: true}},
		{"since", api.AuditQuery{Since: list(b, log, api.AuditQuery{Descending: true})[50].Time}},
		// The worst case: each filter matches in every block, and together they match nothing.
		{"all-filters", api.AuditQuery{Agent: "lab-scout-0", Action: "restart", Actor: "drover", Since: time.Unix(1, 0)}},
	} {
		b.Run("list/"+c.name, func(b *testing.B) {
			for b.Loop() {
				list(b, log, c.AuditQuery)
			}
		})
	}
	b.Run("export", func(b *testing.B) {
		defer watchHeap(b)()
		for b.Loop() {
			must(b, log.Export(b.Context(), io.Discard))
		}
	})
	b.Run("verify", func(b *testing.B) {
		defer watchHeap(b)()
		for b.Loop() {
			if v, err := log.Verify(b.Context()); err != nil || !v.OK || v.Checked != uint64(n) {
				b.Fatalf("Verify = %+v, %v", v, err)
			}
		}
	})
	b.Run("record", func(b *testing.B) {
		for i := n; b.Loop(); i++ {
			log.Record(entry(i))
		}
	})
	log.Close()
	must(b, db.Close())
	b.Run("open", func(b *testing.B) {
		for b.Loop() {
			must(b, storetest.OpenAt(b, path).Close())
		}
	})
}

// watchHeap samples the heap until it is stopped, and then reports the peak.
func watchHeap(b *testing.B) (stop func()) {
	runtime.GC()
	done, peak := make(chan struct{}), make(chan uint64)
	go func() {
		var stats runtime.MemStats
		for most := uint64(0); ; {
			runtime.ReadMemStats(&stats)
			most = max(most, stats.HeapAlloc)
			select {
			case <-time.After(50 * time.Millisecond):
			case <-done:
				peak <- most
				return
			}
		}
	}()
	return func() {
		close(done)
		b.ReportMetric(float64(<-peak)/(1<<20), "peak-heap-MiB")
	}
}
