package locks_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
)

func TestABadRequestIsRefusedByNameAndChangesNothing(t *testing.T) {
	r := newRig(t)
	type request = api.AcquireRequest
	acquire := func(c api.Caller, req request) error { return errorOf(r.Acquire(t.Context(), c, req)) }
	fleet := locks.FleetKey().String()
	for i, c := range []struct {
		err  error
		code api.Code
		says string
	}{
		{r.try(admin, ""), api.Invalid, "key: is required"},
		{r.try(admin, strings.Repeat("k", 257)), api.Invalid, "256 bytes"},
		{acquire(admin, request{Key: "k", TTL: api.Duration(api.MinTTL - 1)}), api.Invalid, "100ms to 24h"},
		{acquire(admin, request{Key: "k", TTL: api.Duration(api.MaxTTL + 1)}), api.Invalid, "100ms to 24h"},
		{acquire(admin, request{Key: "k", Wait: api.Duration(api.MaxWait + 1)}), api.Invalid, "0s to 1h"},
		{acquire(admin, request{Key: "k", Owner: strings.Repeat("o", 257)}), api.Invalid, "owner: "},
		{acquire(operator, request{Key: "k", Force: true}), api.Forbidden, "admin"},
		{r.try(operator, fleet), api.Forbidden, "admin"},
		{r.try(scout, "agent:start:scout"), api.Forbidden, "admin"},
		{r.try(admin, "agent:busy:scout:x"), api.Invalid, "drover busy"},
		{r.try(admin, "ops:other"), api.Invalid, "not one of drover's keys"},
		{r.try(admin, fleet+":x"), api.Invalid, "not one of drover's keys"},
		{r.try(admin, "agent:other:scout"), api.Invalid, "not one of drover's keys"},
		{r.try(admin, "agent:start:"), api.Invalid, "not one of drover's keys"},
		{r.try(admin, "agent:start:a:b"), api.Invalid, "not one of drover's keys"},
		{errorOf(r.Refresh(admin, api.RefreshRequest{Key: "k"})), api.Invalid, "token: is required"},
		{errorOf(r.Refresh(admin, api.RefreshRequest{Key: "k", Token: "t", TTL: 1})), api.Invalid, "ttl: "},
		{errorOf(r.Refresh(operator, api.RefreshRequest{Key: fleet, Token: "t"})), api.Forbidden, "admin"},
		{errorOf(r.Release(admin, api.ReleaseRequest{Key: "k"})), api.Invalid, "token: is required"},
		{errorOf(r.Release(operator, api.ReleaseRequest{Key: "k", Force: true})), api.Forbidden, "admin"},
		{errorOf(r.SetBusy("scout", strings.Repeat("h", 256), "c1", 0)), api.Invalid, "hold: "},
		{errorOf(r.SetBusy("scout", "", "c1", api.MaxTTL+1)), api.Invalid, "ttl: "},
	} {
		if api.CodeOf(c.err) != c.code || !strings.Contains(c.err.Error(), c.says) {
			t.Errorf("case %d: got %q (%v), want %q saying %q", i, api.CodeOf(c.err), c.err, c.code, c.says)
		}
	}
	r.wantOwners()
}

func errorOf[T any](_ T, err error) error { return err }

// fill takes n leases, with enough callers at once that they share their syncs.
func (r *rig) fill(n int) {
	const callers = 1000
	var all sync.WaitGroup
	for first := range callers {
		all.Go(func() {
			for i := first; i < n; i += callers {
				if _, err := r.Acquire(context.Background(), operator, api.AcquireRequest{Key: spreadKey(i), TTL: api.Duration(time.Hour)}); err != nil {
					r.t.Error(err)
				}
			}
		})
	}
	all.Wait()
}

func spreadKey(i int) string { return fmt.Sprintf("job/%06d", i) }

func TestTheLimitOnLeasesBindsClientsAloneAndFreesUp(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.fill(api.MaxLeases - 1)
		last := r.acquire(operator, "last", time.Hour)
		r.want(r.try(operator, "one more"), api.TooMany)
		r.take(locks.StartKey("scout"), "op_1").Release()
		r.busy("scout", "", "c1", 0)
		r.want(r.refresh(last), "")
		r.release(last)
		r.want(r.try(operator, "one more"), "")
		r.want(r.try(operator, "two more"), api.TooMany)
	})
}

func TestTheLimitOnWaitersRefusesAtOnceAndFreesUp(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.acquire(operator, "k", time.Hour)
		ctx, leave := context.WithCancel(t.Context())
		for range api.MaxWaiters {
			go func() { _, _ = r.Acquire(ctx, operator, api.AcquireRequest{Key: "k", Wait: api.Duration(time.Hour)}) }()
		}
		synctest.Wait()
		r.wantEnded(r.waiter(ctx, "k", "one more"), api.TooMany)
		r.wantEnded(r.waiter(ctx, "free", "need not wait"), "")
		leave()
		synctest.Wait()
		r.wantWaiting(r.waiter(t.Context(), "k", "one more"))
	})
}

func TestAnAgentsBusyHoldsAreLimited(t *testing.T) {
	r := newRig(t)
	for i := range 1000 {
		r.busy("scout", fmt.Sprint(i), "c1", 0)
	}
	r.want(errorOf(r.SetBusy("scout", "one more", "c1", 0)), api.TooMany)
	r.busy("scout", "0", "c1", 0) // extending always succeeds
	r.busy("writer", "", "c2", 0)
}
