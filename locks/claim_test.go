package locks_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
)

var start = locks.StartKey("scout")

func TestClaimsAreServedInTheOrderOfQueueing(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		holder := r.take(start, "holder")
		a, gone, b := r.Queue(start, "a"), r.Queue(start, "gone"), r.Queue(start, "b")
		first := r.QueueFirst(start, "first")
		takeB, takeA, takeFirst := taking(t.Context(), b, 0), taking(t.Context(), a, 0), taking(t.Context(), first, 0)
		gone.Release()
		r.take(locks.StartKey("writer"), "elsewhere").Release() // another agent's key does not wait
		pass(10 * claimTTL)
		r.wantWaiting(takeFirst, takeA, takeB)
		holder.Release()
		holder.Release()
		r.wantEnded(takeFirst, "")
		r.wantWaiting(takeA, takeB)
		first.Release()
		r.wantEnded(takeA, "")
		a.Release()
		r.wantEnded(takeB, "")
		r.wantOwners("b")
		if b.Release(); r.Claimed(start) || r.Count() != 0 {
			t.Fatal("something was left behind")
		}
	})
}

func TestACancelledTakeGivesItsCauseAndItsPlace(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		holder := r.take(start, "holder")
		ctx, cancel := context.WithCancelCause(t.Context())
		cancelled, next := taking(ctx, r.Queue(start, "cancelled"), time.Minute), taking(t.Context(), r.Queue(start, "next"), 0)
		cancel(api.Errorf(api.Halted, "halted"))
		r.wantEnded(cancelled, api.Halted)
		holder.Release()
		r.wantEnded(next, "")
	})
}

func TestAClaimNeverLapsesHoweverSlowItsWork(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		claim := r.take(start, "op_1")
		fence := r.leases()[0].Fence
		pass(20 * claimTTL)
		mend := storetest.Break(t, r.path)
		pass(3 * claimTTL)
		r.want(claim.Refresh(), api.StoreUnavailable)
		mend()
		r.want(claim.Refresh(), "")
		r.want(r.try(admin, start.String()), api.LeaseHeld)
		if got := r.leases()[0].Fence; got != fence || r.Held(start) {
			t.Fatalf("fence %d became %d; Held = %v", fence, got, r.Held(start))
		}
	})
}

func TestAClaimTakenByForceKeepsItsLockAndLeavesTheForeignLeaseAlone(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		claim := r.take(start, "op_1")
		next := taking(t.Context(), r.Queue(start, "op_2"), 0)
		_, err := r.Acquire(t.Context(), admin, api.AcquireRequest{Key: start.String(), TTL: api.Duration(time.Hour), Force: true})
		r.want(err, "")
		before := r.leases()
		pass(3 * claimTTL)
		r.want(claim.Refresh(), api.LeaseForeign)
		r.want(claim.Reacquire(), api.LeaseForeign)
		r.wantWaiting(next)
		claim.Release()
		r.wantEnded(next, api.LeaseHeld)
		if before[0].Waiters = 0; !slices.Equal(r.leases(), before) {
			t.Fatalf("%+v became %+v", before, r.leases())
		}
	})
}

func TestABrokenClaimIsAcquiredAgainOnlyWhenItAsks(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		fleet := locks.FleetKey()
		claim := r.take(fleet, "op_1")
		r.breakLease(fleet.String())
		pass(3 * claimTTL)
		r.want(claim.Refresh(), api.LeaseAbsent)
		r.want(claim.Reacquire(), "")
		pass(3 * claimTTL)
		r.want(claim.Refresh(), "")

		r.freeze(2 * claimTTL)
		r.want(r.try(admin, fleet.String()), api.LeaseHeld) // the earlier break no longer counts
		r.want(claim.Reacquire(), "")

		r.breakLease(fleet.String())
		r.want(r.try(admin, fleet.String()), "") // another caller wins it first
		r.want(claim.Reacquire(), api.LeaseForeign)
	})
}

func TestNoMaintenanceHoldIsGrantedBesideAClaimThatHasNoRecord(t *testing.T) {
	frozen := func(r *rig, key locks.Key) *locks.Claim {
		claim := r.take(key, "op_1")
		r.freeze(35 * time.Second)
		pass(35 * time.Second)
		return claim
	}
	for name, c := range map[string]struct {
		key  locks.Key
		work func(*rig, locks.Key) *locks.Claim
	}{
		"a frozen swap":     {start, frozen},
		"a frozen run":      {locks.FleetKey(), frozen},
		"a frozen message":  {locks.TurnKey("scout"), frozen},
		"a frozen rollover": {locks.RolloverKey("scout"), frozen},
		"a swap whose lease is broken": {start, func(r *rig, key locks.Key) *locks.Claim {
			claim := r.take(key, "op_1")
			r.breakLease(key.String())
			return claim
		}},
		"a checkpoint, which writes none": {start, func(r *rig, key locks.Key) *locks.Claim {
			claim := r.Queue(key, "op_1")
			r.want(claim.Lock(context.Background()), "")
			return claim
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				claim := c.work(r, c.key)
				if held, _ := errors.AsType[*api.Error](r.try(admin, c.key.String())); held == nil || held.Operation != "op_1" {
					t.Fatalf("the answer is %+v", held)
				}
				hold := r.waiter(t.Context(), c.key.String(), "backup")
				pass(3 * claimTTL)
				r.wantWaiting(hold)
				claim.Release()
				r.wantEnded(hold, "")
			})
		})
	}
}

func TestAClientThatAskedFirstIsServedThoughAClaimGotTheLockMeanwhile(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		holder := r.take(start, "holder")
		first := r.waiter(t.Context(), start.String(), "first")
		second := r.Queue(start, "second")
		holder.Release()
		r.wantWaiting(first)
		takeSecond := taking(t.Context(), second, time.Hour)
		r.wantEnded(first, "")
		r.release(first.lease)
		r.wantEnded(takeSecond, "")
	})
}

func TestBehindAMaintenanceHoldAClaimWaitsOutItsPatienceAndLetsRecoveryIn(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		hold := r.acquire(admin, start.String(), time.Hour)
		a, b := r.Queue(start, "a"), r.Queue(start, "b")
		brief, takeA, takeB := taking(t.Context(), r.Queue(start, "brief"), 30*time.Second), taking(t.Context(), a, time.Minute), taking(t.Context(), b, time.Minute)
		r.wantEnded(taking(t.Context(), r.Queue(start, "healer"), 0), api.LeaseHeld)
		recovery := r.Queue(start, "recovery")
		r.want(recovery.Lock(t.Context()), "")
		pass(30*time.Second - 1)
		r.wantWaiting(brief)
		pass(1)
		r.wantEnded(brief, api.LeaseHeld)
		if held, _ := errors.AsType[*api.Error](brief.err); held.Holder != "admin" || held.Operation != "" || !r.Held(start) {
			t.Fatalf("the refusal is %+v", held)
		}

		r.release(hold)
		pass(time.Hour) // only a client's lease uses up patience
		r.wantWaiting(takeA, takeB)
		recovery.Release()
		r.wantEnded(takeA, "")
		r.wantWaiting(takeB)
		a.Release()
		r.wantEnded(takeB, "")
		r.wantAudited("admin acquired agent:start:scout of admin", "admin released agent:start:scout of admin")
	})
}

func TestClaimsAndClientsShareOneOrder(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		holder := r.take(start, "holder")
		first := r.waiter(t.Context(), start.String(), "first")
		second := r.Queue(start, "second")
		takeSecond := taking(t.Context(), second, time.Hour)
		third := r.waiter(t.Context(), start.String(), "third")
		holder.Release()
		r.wantEnded(first, "")
		r.release(first.lease)
		r.wantEnded(takeSecond, "")
		r.wantWaiting(third)
		second.Release()
		r.wantEnded(third, "")
	})
}

func TestClaimsFailOpenAndStillExclude(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		stored := r.take(locks.FleetKey(), "run")
		r.acquire(admin, locks.StartKey("held").String(), time.Hour)
		mend := storetest.Break(t, r.path)
		first, second := r.Queue(start, "first"), r.Queue(start, "second")
		if degraded, err := first.Take(t.Context(), 0); !degraded || err != nil {
			t.Fatalf("Take = %v, %v", degraded, err)
		}
		takeSecond := taking(t.Context(), second, 0)
		r.wantWaiting(takeSecond)
		r.wantEnded(taking(t.Context(), r.Queue(locks.StartKey("held"), "op"), 0), api.LeaseHeld)
		first.Release()
		r.wantEnded(takeSecond, "")
		stored.Release()
		mend()
		r.want(r.try(admin, start.String()), api.LeaseHeld)
		r.wantOwners("admin", "second")
	})
}

func TestAdmissionAndReleaseStandOrFallWithTheCallersTransaction(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		var claim *locks.Claim
		fleet, mine := locks.FleetKey(), api.Errorf(api.Halted, "the caller's own error")
		admit := func(owner string, end error) error {
			return r.db.Update(func(tx *store.Tx) error {
				c, err := r.TryClaim(tx, fleet, owner)
				if err == nil {
					claim = c
				}
				return errors.Join(err, end)
			})
		}
		r.want(admit("undone", mine), api.Halted)
		mend := storetest.Break(t, r.path)
		r.want(admit("refused", nil), api.StoreUnavailable)
		mend()
		hold := r.acquire(admin, fleet.String(), time.Hour)
		r.want(admit("behind a hold", nil), api.LeaseHeld)
		r.release(hold)
		r.want(admit("op_1", nil), "")

		r.want(r.db.Update(func(tx *store.Tx) error { return errors.Join(claim.ReleaseIn(tx), mine) }), api.Halted)
		pass(3 * claimTTL)
		r.wantOwners("op_1")
		r.breakLease(fleet.String()) // even without its record, the run keeps a second one out
		if held, _ := errors.AsType[*api.Error](admit("op_2", nil)); held == nil || held.Code != api.LeaseHeld || held.Operation != "op_1" {
			t.Fatalf("a second admission got %+v", held)
		}
		r.want(r.db.Update(claim.ReleaseIn), "")
		r.want(admit("op_3", nil), "")
	})
}
