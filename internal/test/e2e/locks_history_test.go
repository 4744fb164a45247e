package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

// leaseHistory makes calls and records them.
type leaseHistory struct {
	began time.Time
	mu    sync.Mutex
	calls []leaseCall
}

func (h *leaseHistory) do(c *client.Client, call leaseCall, wait time.Duration) leaseCall {
	ctx, ttl := context.Background(), api.Duration(call.ttl)
	var err error
	call.sent, call.fence, call.result = time.Since(h.began), 0, ""
	switch call.verb {
	case "acquire":
		var lease api.Lease
		lease, err = c.Acquire(ctx, api.AcquireRequest{Key: call.key, TTL: ttl, Wait: api.Duration(wait)})
		call.token, call.fence = cmp.Or(lease.Token, "nobody knows it"), lease.Fence
	case "refresh":
		_, err = c.Refresh(ctx, api.RefreshRequest{Key: call.key, Token: call.token, TTL: ttl})
	case "release":
		var reply api.Released
		if reply, err = c.Release(ctx, api.ReleaseRequest{Key: call.key, Token: call.token}); !reply.Released {
			call.result = api.LeaseAbsent
		}
	}
	call.answered = time.Since(h.began)
	if errors.Is(err, client.ErrUnreachable) {
		call.result = unanswered
	} else if err != nil {
		call.result = api.CodeOf(err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, call)
	return call
}

func (h *leaseHistory) length() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.calls)
}

// contender is a client that takes leases, and sometimes stalls past their TTL.
type contender struct {
	random *rand.Rand
	lease  leaseCall // the last one that it was granted, until it has released it
}

// run goes on until drover dies.
func (c *contender) run(h *leaseHistory, drover *client.Client) {
	for {
		call, wait := c.lease, time.Duration(0)
		call.ttl = []time.Duration{api.MinTTL, api.MinTTL, 2 * time.Second}[c.random.IntN(3)]
		switch dice := c.random.IntN(20); {
		case call.token == "":
			call.verb, call.key = "acquire", fmt.Sprint("key ", dice%3)
			wait = time.Duration(c.random.IntN(2)) * api.MaxWait
		case dice == 0:
			time.Sleep(api.MinTTL * 3 / 2)
			continue
		case dice < 10:
			call.verb = "refresh"
		default:
			call.verb = "release"
		}
		switch call = h.do(drover, call, wait); {
		case call.result == unanswered:
			return
		case call.verb == "release":
			c.lease = leaseCall{}
		case call.verb == "acquire" && call.result == "":
			c.lease = call
		}
	}
}

func TestLeasesAreLinearizableAcrossKills(t *testing.T) {
	t.Parallel()
	s, h := serve(t), &leaseHistory{began: time.Now()}
	contenders := make([]contender, 8)
	for i := range contenders {
		contenders[i].random = rand.New(rand.NewPCG(7, uint64(i)))
	}
	// However slow a boot is, this lease must outlive it.
	long := h.do(s.api, leaseCall{verb: "acquire", key: "long", ttl: time.Hour}, 0)
	for range 5 {
		var running sync.WaitGroup
		for i := range contenders {
			running.Go(func() { contenders[i].run(h, s.api) })
		}
		enough := h.length() + 400
		eventually(t, "the clients have made their calls", func() bool { return h.length() >= enough })
		s.kill()
		running.Wait()
		s.boot()
		long.verb = "refresh"
		h.do(s.api, long, 0)
	}

	seen, fences := map[string]int{}, map[uint64]bool{}
	for _, call := range h.calls {
		seen[fmt.Sprint(call.verb, " ", cmp.Or(call.result, "ok"))]++
		if call.fence != 0 && fences[call.fence] {
			t.Errorf("fence %d was granted twice", call.fence)
		}
		fences[call.fence] = true
	}
	t.Log(seen)
	if seen["acquire ok"] == 0 || seen["acquire lease_held"] == 0 || seen["release lease_absent"] == 0 {
		t.Error("the history has no contention or no expiry, and so proves little")
	}
	if got := checkLeaseHistory(h.calls); got != porcupine.Ok {
		t.Fatalf("the history of %d calls is %s", len(h.calls), got)
	}
}
