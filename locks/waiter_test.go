package locks_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
)

func TestWaitersAreServedInOrderByReleaseAndByExpiry(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.acquire(operator, "k", time.Minute)
		var line []*call
		for i := range 5 {
			line = append(line, r.waiter(t.Context(), "k", fmt.Sprint("w", i)))
		}
		if waiters := r.leases()[0].Waiters; waiters != 5 {
			t.Fatalf("%d waiters are listed", waiters)
		}
		pass(time.Minute)
		for i, w := range line {
			r.wantEnded(w, "")
			r.wantWaiting(line[i+1:]...)
			r.release(w.lease)
			if i < len(line)-1 {
				r.want(r.try(operator, "k"), api.LeaseHeld) // a newcomer does not slip in between
			}
		}
		r.wantOwners()
	})
}

func TestAWaitEndsAtItsLimitNamingTheHolder(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.acquire(operator, "k", 2*time.Hour)
		w := r.waiter(t.Context(), "k", "w")
		pass(time.Hour - 1)
		r.wantWaiting(w)
		pass(1)
		r.wantEnded(w, api.LeaseHeld)
		if want := "\"k\" is held by \"ci\" for another 1h0m0s; wait for it, or see `drover lock ls`"; w.err.Error() != want {
			t.Fatalf("got %q, want %q", w.err, want)
		}
	})
}

func TestAWaiterWhoseClientLeftIsNeverGranted(t *testing.T) {
	for _, when := range []string{"in the line", "as the key is freed", "as its grant is synced"} {
		t.Run(when, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				lease := r.acquire(operator, "k", time.Hour)
				ctx, leave := context.WithCancel(t.Context())
				defer leave()
				gone, next := r.waiter(ctx, "k", "gone"), r.waiter(t.Context(), "k", "next")
				commits := map[string]int{"as the key is freed": 1, "as its grant is synced": 2}[when]
				if commits == 0 {
					leave()
				}
				r.onCommit(func(commit func() error) error {
					if commits--; commits == 0 {
						leave()
					}
					return commit()
				})
				r.release(lease)
				r.wantEnded(next, "")
				r.wantOwners("next")
				if !gone.ended() || !errors.Is(gone.err, context.Canceled) {
					t.Fatalf("it got %+v, %v", gone.lease, gone.err)
				}
			})
		})
	}
}

func TestWaitersAreToldWhenTheyCannotBeServed(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.acquire(operator, "brief", time.Minute)
		r.acquire(operator, "long", time.Hour)
		first, second, other := r.waiter(t.Context(), "brief", "a"), r.waiter(t.Context(), "brief", "b"), r.waiter(t.Context(), "long", "c")
		storetest.Break(t, r.path)
		pass(time.Minute)
		r.wantEnded(first, api.StoreUnavailable)
		r.wantEnded(second, api.StoreUnavailable)
		r.wantWaiting(other)
		r.Close()
		r.wantEnded(other, api.StoreUnavailable)
	})
}

func TestContendersHoldAKeyOneAtATimeWithRisingFences(t *testing.T) {
	r := newRig(t)
	var last uint64 // guarded by the lease alone, so the race detector checks it too
	var all sync.WaitGroup
	for range 16 {
		all.Go(func() {
			for range 20 {
				lease, err := r.Acquire(t.Context(), operator, api.AcquireRequest{Key: "k", TTL: api.Duration(time.Hour), Wait: api.Duration(time.Minute)})
				if err != nil || lease.Fence <= last {
					t.Errorf("after fence %d: %+v, %v", last, lease, err)
				}
				last = lease.Fence
				if released, err := r.Release(operator, api.ReleaseRequest{Key: "k", Token: lease.Token}); !released {
					t.Error("not released:", err)
					return
				}
			}
		})
	}
	all.Wait()
}
