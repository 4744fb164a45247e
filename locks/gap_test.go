package locks_test

import (
	"bytes"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
)

// freeze keeps the store's writer, and so every answer about a lease, waiting for d.
func (r *rig) freeze(d time.Duration) {
	background(func() (api.Lease, error) {
		return api.Lease{}, r.db.Update(func(*store.Tx) error {
			time.Sleep(d)
			return nil
		})
	})
}

// wantBusyFor checks that scout's hold lasts for at least d more, and has ended a second later.
func (r *rig) wantBusyFor(d time.Duration) {
	r.t.Helper()
	pass(d - 1)
	if len(r.Busy("scout")) != 1 {
		r.t.Fatalf("the hold ended within %s", d)
	}
	pass(time.Second)
	if holds := r.Busy("scout"); len(holds) != 0 {
		r.t.Fatalf("after %s, Busy = %+v", d, holds)
	}
}

func TestAHoldIsLiveThroughAFreezeAndItsExtensionIsAccepted(t *testing.T) {
	// The extension reaches the writer first, after the check of the clock, after the hold's timer, or after the freeze.
	for _, sent := range []time.Duration{0, time.Second, 30 * time.Second, time.Minute + time.Second} {
		inBubble(t, func(t *testing.T, r *rig) {
			first := r.busy("scout", "", "c1", 5*time.Second)
			r.freeze(time.Minute)
			pass(sent)
			if len(r.Busy("scout")) != 1 || len(r.leases()) != 1 || len(r.Bound("scout")) != 1 {
				t.Fatalf("after %s the hold does not show", sent)
			}
			if again := r.busy("scout", "", "c1", 5*time.Second); again.Fence != first.Fence {
				t.Fatalf("an extension sent after %s made a new hold", sent)
			}
			r.wantAudited()
			r.wantBusyFor(5 * time.Second) // the freeze is not added to the extension too
		})
	}
}

func TestAFreezeTakesNoneOfAHoldsTimeAndLeavesItTimeToBeExtended(t *testing.T) {
	for used, left := range map[time.Duration]time.Duration{20 * time.Second: 40 * time.Second, 59 * time.Second: 15 * time.Second} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.busy("scout", "", "c1", time.Minute)
			pass(used)
			r.freeze(time.Hour)
			pass(time.Hour)
			if shown := time.Until(r.Busy("scout")["default"].ExpiresAt); shown != left {
				t.Errorf("it shows %s left, want %s", shown, left)
			}
			r.wantBusyFor(left)
			r.wantAudited("drover expired agent:busy:scout:default of scout")
		})
	}
}

func TestAUsersLeaseExpiresDuringAFreezeAndTheNextFenceIsHigher(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		lease := r.acquire(scout, "k", time.Minute)
		next := r.waiter(t.Context(), "k", "next")
		r.freeze(2 * time.Minute)
		pass(2 * time.Minute)
		r.wantEnded(next, "")
		r.want(r.refresh(lease), api.LeaseForeign)
		if next.lease.Fence <= lease.Fence {
			t.Fatalf("fence %d follows %d", next.lease.Fence, lease.Fence)
		}
	})
}

func TestTheTimeBetweenTwoBootsDoesNotCountAgainstAHold(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.busy("scout", "", "c1", time.Hour)
		r.shutDown()
		pass(2 * time.Hour)
		r.boot()
		r.wantBusyFor(time.Hour)
	})
}

func TestAnOldBackupsHoldEndsSoonAfterARestore(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.busy("scout", "", "c1", time.Hour)
		var content bytes.Buffer
		backup := storetest.Path(t)
		r.want(errors.Join(r.db.Backup(&content), os.WriteFile(backup, content.Bytes(), 0o600)), "")
		r.shutDown()
		pass(2 * time.Hour)
		r.want(errorOf(store.Restore(backup, r.path)), "")
		r.boot()
		r.wantBusyFor(15 * time.Second)
	})
}

func TestWatchingForGapsWritesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.busy("scout", "", "c1", time.Hour)
		r.onCommit(func(commit func() error) error {
			t.Error("the store was written")
			return commit()
		})
		pass(time.Minute)
	})
}
