package locks_test

import (
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
)

func (r *rig) busy(agent, hold, container string, ttl time.Duration) api.Lease {
	r.t.Helper()
	lease, err := r.SetBusy(agent, hold, container, ttl)
	r.want(err, "")
	return lease
}

func TestABusyHoldIsExtendedByRepeatingItAndItsExpiryIsAudited(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		began := r.BusyChanged()
		first := r.busy("scout", "", "c1", time.Minute)
		<-began
		r.busy("scout", "task:2", "c1", 0)
		pass(30 * time.Second)
		if again := r.busy("scout", "", "c1", time.Minute); again.Fence != first.Fence || !again.AcquiredAt.Equal(first.AcquiredAt) {
			t.Fatalf("%+v became %+v", first, again)
		}
		for _, want := range []bool{true, false} {
			if ended, err := r.SetIdle("scout", "task:2"); ended != want || err != nil {
				t.Fatalf("SetIdle = %v, %v; want %v", ended, err, want)
			}
		}
		if holds := r.Busy("scout"); len(holds) != 1 || holds["default"].Key != "agent:busy:scout:default" || len(r.Busy("sco")) != 0 {
			t.Fatalf("Busy = %+v", holds)
		}
		extended := time.Now()
		<-r.BusyChanged()
		if took := time.Since(extended); took != time.Minute || len(r.Busy("scout")) != 0 {
			t.Fatalf("after %s, Busy = %+v", took, r.Busy("scout"))
		}
		pass(0)
		r.wantAudited("drover expired agent:busy:scout:default of scout")
	})
}

func TestBusyAndIdleWorkWhileTheStoreCannotBeWritten(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.busy("scout", "old", "c1", 0)
		mend := storetest.Break(t, r.path)
		r.busy("scout", "new", "c1", 0)
		r.want(errorOf(r.SetIdle("scout", "old")), "")
		for range 2 {
			if holds := r.Busy("scout"); len(holds) != 1 || holds["new"].Owner != "scout" {
				t.Fatalf("Busy = %+v", holds)
			}
			mend()
			r.shutDown()
			r.boot()
		}
	})
}

func TestAContainersLeasesEndWhenItStops(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.acquire(scout, "before", time.Hour)
		extended := r.acquire(scout, "extended since", time.Hour)
		r.acquire(operator, "unbound", time.Hour)
		r.busy("scout", "old", "c1", 0)
		r.busy("scout", "moved", "c1", 0)
		r.busy("scout", "moved", "c2", 0)
		next := r.waiter(t.Context(), "before", "next")
		pass(time.Second)
		stopped := time.Now()
		pass(time.Second)
		r.want(r.refresh(extended), "")

		r.EndBound("c1", stopped)
		r.wantEnded(next, "")
		r.wantOwners("scout", "next", "agent:scout", "ci")
		if bound := r.Bound("scout"); !slices.Equal(bound, []string{"c1", "c2"}) {
			t.Fatalf("Bound = %q", bound)
		}
		r.EndBound("c1", time.Now().Add(1))
		if bound := r.Bound("scout"); !slices.Equal(bound, []string{"c2"}) {
			t.Fatalf("Bound = %q", bound)
		}
	})
}
