package locks_test

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
)

func TestALeaseLastsOneTTLFromItsLastRefresh(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		lease := r.acquire(operator, "deploy", time.Minute)
		pass(time.Minute - 1)
		again, err := r.Refresh(operator, api.RefreshRequest{Key: "deploy", Token: lease.Token})
		if err != nil || again.Fence != lease.Fence || again.Token != "" || !again.ExpiresAt.Equal(time.Now().Add(time.Minute)) {
			t.Fatalf("Refresh = %+v, %v", again, err)
		}
		pass(time.Minute - 1)
		if held, _ := errors.AsType[*api.Error](r.try(admin, "deploy")); held == nil || held.Code != api.LeaseHeld || held.Holder != "ci" {
			t.Fatalf("a second acquire got %+v", held)
		}
		pass(1)
		r.want(r.refresh(lease), api.LeaseAbsent)
		if r.release(lease) || r.Count() != 0 {
			t.Fatalf("an expired lease was released, or %d are counted", r.Count())
		}
		r.wantAudited() // ordinary traffic is not audited
	})
}

func TestAStalledHolderCannotTouchTheNextLease(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		stalled := r.acquire(operator, "deploy", time.Second)
		pass(2 * time.Second)
		next := r.acquire(admin, "deploy", time.Hour)
		before := r.leases()
		pass(time.Second)
		r.want(r.refresh(stalled), api.LeaseForeign)
		if r.release(stalled) || !slices.Equal(r.leases(), before) || next.Fence <= stalled.Fence {
			t.Fatalf("%+v became %+v; the stalled fence is %d", before, r.leases(), stalled.Fence)
		}
		if !r.release(next) || r.release(next) {
			t.Fatal("its own token should release it, once")
		}
	})
}

func TestFencesRiseAcrossReleaseRestartAndRestore(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		last := uint64(time.Now().UnixMicro()) - 1
		rises := func(after string) {
			lease := r.acquire(operator, "k", time.Hour)
			if r.release(lease); lease.Fence <= last {
				t.Fatalf("after %s, fence %d follows %d", after, lease.Fence, last)
			}
			last = lease.Fence
		}
		var content bytes.Buffer
		backup := storetest.Path(t)
		rises("the start")
		r.want(errors.Join(r.db.Backup(&content), os.WriteFile(backup, content.Bytes(), 0o600)), "")
		rises("a release") // the clock stands still, so only the counter can raise it
		r.shutDown()
		r.boot()
		rises("a restart")
		r.shutDown()
		_, err := store.Restore(backup, r.path)
		r.want(err, "")
		pass(time.Millisecond)
		r.boot()
		rises("a restore")
	})
}

func TestABootKeepsClientsLeasesAndFreesItsOwnClaims(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		kept, brief := r.acquire(operator, "kept", time.Hour), r.acquire(operator, "brief", time.Second)
		r.acquire(admin, locks.FleetKey().String(), time.Hour)
		r.busy("scout", "", "c1", time.Hour)
		r.take(locks.StartKey("scout"), "op_dead")
		r.shutDown()
		pass(2 * time.Second)
		r.boot()

		r.take(locks.StartKey("scout"), "op_new").Release()
		r.wantOwners("scout", "ci", "admin")
		r.want(r.refresh(brief), api.LeaseAbsent)
		if !r.Held(locks.FleetKey()) || len(r.Busy("scout")) != 1 || !slices.Equal(r.Bound("scout"), []string{"c1"}) {
			t.Fatal("memory does not show the leases that were kept")
		}
		next := r.waiter(t.Context(), "kept", "next")
		pass(time.Until(kept.ExpiresAt) - 1)
		r.wantWaiting(next)
		pass(1)
		r.wantEnded(next, "")
	})
}

func TestAfterTheClockWentBackALeaseLastsAtMostOneTTLFromTheBoot(t *testing.T) {
	r := newRig(t) // today
	lease := r.acquire(operator, "k", time.Minute)
	r.shutDown()
	path := r.path
	inBubble(t, func(t *testing.T, r *rig) { // in the year 2000
		r.shutDown()
		r.path = path
		r.boot()
		if got := r.leases(); len(got) != 1 || !got[0].ExpiresAt.Equal(time.Now().Add(time.Minute)) {
			t.Fatalf("it lists %+v", got)
		}
		pass(time.Minute)
		if next := r.acquire(admin, "k", time.Minute); next.Fence <= lease.Fence {
			t.Fatalf("fence %d follows %d", next.Fence, lease.Fence)
		}
	})
}

func TestNothingIsGrantedThatWasNotSynced(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		lease := r.acquire(operator, "old", time.Minute)
		before := r.leases()
		pass(time.Second)
		refused := func() {
			r.want(r.try(operator, "new"), api.StoreUnavailable)
			r.want(r.refresh(lease), api.StoreUnavailable)
			_, err := r.Release(operator, api.ReleaseRequest{Key: "old", Token: lease.Token})
			r.want(err, api.StoreUnavailable)
			if !slices.Equal(r.leases(), before) || r.Count() != 1 {
				t.Fatalf("%+v became %+v", before, r.leases())
			}
		}
		mend := storetest.Break(t, r.path)
		refused()
		mend()
		r.onCommit(func(commit func() error) error { return errors.Join(commit(), errors.New("the last sync failed")) })
		refused()
		r.onCommit(nil)
		r.want(r.try(operator, "new"), "")
		r.want(r.refresh(lease), "")
	})
}

func TestForceTakesOrBreaksALeaseAndIsAudited(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		lease := r.acquire(operator, "k", time.Hour)
		forced, err := r.Acquire(t.Context(), admin, api.AcquireRequest{Key: "k", Force: true})
		r.want(err, "")
		r.want(r.refresh(lease), api.LeaseForeign)
		if !r.breakLease("k") || r.breakLease("k") || forced.Fence <= lease.Fence {
			t.Fatalf("it should break once; fence %d follows %d", forced.Fence, lease.Fence)
		}
		r.want(r.refresh(forced), api.LeaseAbsent)
		r.wantAudited("admin forced k of ci", "admin broken k of admin")
	})
}

func (r *rig) breakLease(key string) bool {
	r.t.Helper()
	broken, err := r.Release(admin, api.ReleaseRequest{Key: key, Force: true})
	r.want(err, "")
	return broken
}

func TestKeysAreAnyTextAndAreListedByPrefixInPages(t *testing.T) {
	r := newRig(t)
	keys := []string{"a/ b", "a/<b>\x1b[31m", "a/É", "a/é", "a/" + strings.Repeat("ü", 127)}
	for _, key := range append(keys, "a", "b", "Agent:x", "ops") {
		r.acquire(scout, key, time.Hour)
	}
	var got []string
	for after, more := "", true; more; more = after != "" {
		page := r.List("a/", after, 2)
		for _, lease := range page.Items {
			got = append(got, lease.Key+lease.Token)
		}
		after = page.Next
	}
	if !slices.Equal(got, keys) {
		t.Fatalf("listed %q, want %q", got, keys)
	}
}

func TestATokenIsInNoErrorAndNotInTheFile(t *testing.T) {
	r := newRig(t)
	first := r.acquire(operator, "k", time.Hour)
	r.release(first)
	absent := r.refresh(first)
	second := r.acquire(operator, "k", time.Hour)
	file, err := os.ReadFile(r.path)
	r.want(err, "")
	text := string(file) + errors.Join(absent, r.refresh(first), r.try(admin, "k")).Error()
	if strings.Contains(text, first.Token) || strings.Contains(text, second.Token) {
		t.Fatal("a token was found")
	}
}
