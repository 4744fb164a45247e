package locks_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const claimTTL = 30 * time.Second

var (
	admin    = api.Caller{Name: "admin", Role: api.Admin}
	operator = api.Caller{Name: "ci", Role: api.Operator}
	scout    = api.Caller{Name: "agent:scout", Role: api.Self, Agent: "scout", Container: "c1"}
)

// rig is a Manager on a real store.
type rig struct {
	*locks.Manager
	t    testing.TB
	db   *store.DB
	path string

	mu      sync.Mutex
	audited []string
	commit  func(commit func() error) error // if set, wraps the store's commits
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, path: storetest.Path(t)}
	r.boot()
	t.Cleanup(r.shutDown)
	return r
}

// inBubble runs a test on a clock that moves only when everything waits.
func inBubble(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
}

func (r *rig) boot() {
	var err error
	r.db, err = store.Open(r.path, store.Options{Commit: func(commit func() error) error {
		r.mu.Lock()
		wrap := r.commit
		r.mu.Unlock()
		if wrap != nil {
			return wrap(commit)
		}
		return commit()
	}})
	r.want(err, "")
	r.Manager, err = locks.Open(r.db, locks.Options{TTL: claimTTL, Audit: func(tx *store.Tx, e api.Entry) error {
		tx.After(func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.audited = append(r.audited, fmt.Sprintf("%s %s %s of %s", e.Actor, e.Outcome, e.Details.Key, e.Details.Owner))
		})
		return nil
	}})
	r.want(err, "")
}

// shutDown releases nothing, as a crash would not.
func (r *rig) shutDown() {
	r.Close()
	_ = r.db.Close() // fails if the test left the store broken
}

func (r *rig) onCommit(wrap func(commit func() error) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.commit = wrap
}

func (r *rig) want(err error, code api.Code) {
	r.t.Helper()
	if api.CodeOf(err) != code {
		r.t.Fatalf("got %q (%v), want %q", api.CodeOf(err), err, code)
	}
}

func (r *rig) wantAudited(want ...string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.audited, want) {
		r.t.Fatalf("audited %q, want %q", r.audited, want)
	}
}

func (r *rig) leases() []api.Lease { return r.List("", "", 0).Items }

// wantOwners checks who holds leases, in the order of their keys.
func (r *rig) wantOwners(want ...string) {
	r.t.Helper()
	var got []string
	for _, lease := range r.leases() {
		got = append(got, lease.Owner)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("leases are held by %q, want %q", got, want)
	}
}

func (r *rig) try(c api.Caller, key string) error {
	_, err := r.Acquire(context.Background(), c, api.AcquireRequest{Key: key})
	return err
}

func (r *rig) acquire(c api.Caller, key string, ttl time.Duration) api.Lease {
	r.t.Helper()
	lease, err := r.Acquire(context.Background(), c, api.AcquireRequest{Key: key, TTL: api.Duration(ttl)})
	r.want(err, "")
	return lease
}

func (r *rig) refresh(lease api.Lease) error {
	_, err := r.Refresh(admin, api.RefreshRequest{Key: lease.Key, Token: lease.Token})
	return err
}

func (r *rig) release(lease api.Lease) bool {
	r.t.Helper()
	released, err := r.Release(admin, api.ReleaseRequest{Key: lease.Key, Token: lease.Token})
	r.want(err, "")
	return released
}

func (r *rig) take(key locks.Key, owner string) *locks.Claim {
	r.t.Helper()
	claim := r.Queue(key, owner)
	_, err := claim.Take(context.Background(), 0)
	r.want(err, "")
	return claim
}

// call is something that runs in the background of a bubble.
type call struct {
	done  chan struct{}
	lease api.Lease
	err   error
}

func background(fn func() (api.Lease, error)) *call {
	c := &call{done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.lease, c.err = fn()
	}()
	synctest.Wait()
	return c
}

func (r *rig) waiter(ctx context.Context, key, owner string) *call {
	return background(func() (api.Lease, error) {
		return r.Acquire(ctx, admin, api.AcquireRequest{Key: key, Owner: owner, TTL: api.Duration(time.Hour), Wait: api.Duration(time.Hour)})
	})
}

func taking(ctx context.Context, claim *locks.Claim, patience time.Duration) *call {
	return background(func() (api.Lease, error) {
		_, err := claim.Take(ctx, patience)
		return api.Lease{}, err
	})
}

// ended lets everything run that can without the clock moving, so nothing that polls can pass.
func (c *call) ended() bool {
	synctest.Wait()
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (r *rig) wantEnded(c *call, code api.Code) {
	r.t.Helper()
	if !c.ended() {
		r.t.Fatal("the call still waits")
	}
	r.want(c.err, code)
}

func (r *rig) wantWaiting(calls ...*call) {
	r.t.Helper()
	for _, c := range calls {
		if c.ended() {
			r.t.Fatalf("the call ended with %+v, %v", c.lease, c.err)
		}
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
