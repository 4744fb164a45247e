package locks

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
)

var anAdmin = api.Caller{Name: "admin", Role: api.Admin}

func anAgent(name string) api.Caller {
	return api.Caller{Name: "agent:" + name, Role: api.Self, Agent: name, Container: "c-" + name}
}

// withPoolsOfTen runs a test in a bubble, on a Manager with room for ten leases and ten waiters.
func withPoolsOfTen(t *testing.T, test func(*testing.T, *Manager)) {
	synctest.Test(t, func(t *testing.T) {
		m, err := Open(storetest.Open(t), Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer m.Close()
		m.leases.size, m.waiters.size = 10, 10
		test(t, m)
	})
}

// wantShares lets two agents and then an admin take from a pool of ten until each is refused.
func wantShares(t *testing.T, take func(api.Caller) error) {
	t.Helper()
	for _, c := range []struct {
		caller api.Caller
		want   int
	}{{anAgent("ann"), 5}, {anAgent("bob"), 4}, {anAdmin, 1}} {
		for i := range c.want {
			if err := take(c.caller); err != nil {
				t.Fatalf("%s was refused after %d: %v", c.caller.Name, i, err)
			}
		}
		if err := take(c.caller); api.CodeOf(err) != api.TooMany {
			t.Fatalf("%s asked for more than %d, and got %v", c.caller.Name, c.want, err)
		}
	}
}

func TestAgentsGetOnlyTheirShareOfTheLeasesAndForceAlwaysFindsRoom(t *testing.T) {
	withPoolsOfTen(t, func(t *testing.T, m *Manager) {
		n := 0
		for range 2 { // an expiry gives the share back
			wantShares(t, func(c api.Caller) error {
				n++
				_, err := m.Acquire(t.Context(), c, api.AcquireRequest{Key: fmt.Sprint(n)})
				return err
			})
			if _, err := m.Acquire(t.Context(), anAdmin, api.AcquireRequest{Key: "free", Force: true}); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestAgentsGetOnlyTheirShareOfTheWaiters(t *testing.T) {
	withPoolsOfTen(t, func(t *testing.T, m *Manager) {
		req := api.AcquireRequest{Key: "k", Wait: api.Duration(time.Hour)}
		if _, err := m.Acquire(t.Context(), anAdmin, req); err != nil {
			t.Fatal(err)
		}
		for range 2 { // leaving gives the share back
			ctx, leave := context.WithCancel(t.Context())
			wantShares(t, func(c api.Caller) error {
				ended := make(chan error, 1)
				go func() {
					_, err := m.Acquire(ctx, c, req)
					ended <- err
				}()
				synctest.Wait()
				if len(ended) == 0 {
					return nil
				}
				return <-ended
			})
			leave()
			synctest.Wait()
		}
	})
}

func TestTheClockIsNotCheckedWhileNoHoldExists(t *testing.T) {
	withPoolsOfTen(t, func(t *testing.T, m *Manager) {
		if _, err := m.SetBusy("ann", "", "c1", time.Second); err != nil {
			t.Fatal(err)
		}
		if _, err := m.Acquire(t.Context(), anAdmin, api.AcquireRequest{Key: "k", TTL: api.Duration(api.MaxTTL)}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Hour)
		m.clock.mu.Lock()
		defer m.clock.mu.Unlock()
		if m.clock.checked > 2*time.Second {
			t.Fatalf("it was last checked %s after the start", m.clock.checked)
		}
	})
}
