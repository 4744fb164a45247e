package server

import (
	"context"
	"runtime"
	"runtime/metrics"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyASmallHeapGetsMoreRoomThanGosDefault(t *testing.T) {
	for live, want := range map[uint64]int{0: 400, 2 << 20: 400, 6 << 20: 200, 12 << 20: 100, 1 << 30: 100} {
		if got := gcPercent(live); got != want {
			t.Errorf("with %d bytes live, GOGC is %d, want %d", live, got, want)
		}
	}
}

func TestMemoryIsReturnedOnceAfterABurstAndNotDuringIt(t *testing.T) {
	read := func(name string) uint64 {
		sample := []metrics.Sample{{Name: name}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go paceMemory(ctx)
		const forced = "/gc/cycles/forced:gc-cycles"
		before := read(forced)
		for range idleAfter + 1 {
			runtime.KeepAlive(make([]byte, busyAbove+1))
			runtime.GC() // which is forced too
			before++
			time.Sleep(paceEvery)
			synctest.Wait()
		}
		if percent := read("/gc/gogc:percent"); percent <= goDefault {
			t.Errorf("under load, GOGC is %d", percent)
		}
		if n := read(forced) - before; n != 0 {
			t.Errorf("memory was returned %d times under load", n)
		}
		time.Sleep(10 * paceEvery)
		if n := read(forced) - before; n != 2 {
			t.Errorf("%d collections at rest, want the two of one return", n)
		}
		if percent := read("/gc/gogc:percent"); percent != goDefault {
			t.Errorf("at rest, GOGC is %d", percent)
		}
	})
}
