package hold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/child"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
)

// Lease keeps one lease for the length of a command.
type Lease struct {
	notef Notef
	c     *client.Client
	ttl   time.Duration
	lease api.Lease
	// asked is when the last granted request was sent. The lease lasts for at least a TTL from then,
	// whatever the server's clock says and however slow the reply was.
	asked time.Time
}

// Acquire waits for a lease: for req.Wait or, with forever, for as long as it takes.
func Acquire(ctx context.Context, c *client.Client, req api.AcquireRequest, forever bool, notef Notef) (*Lease, error) {
	h := &Lease{notef: notef, c: c, ttl: time.Duration(req.TTL)}
	return h, h.acquire(ctx, req, forever)
}

// grace is the time from SIGTERM to SIGKILL.
func (h *Lease) grace() time.Duration { return min(h.ttl/5, 5*time.Second) }

func (h *Lease) acquire(ctx context.Context, req api.AcquireRequest, forever bool) error {
	deadline := time.Now().Add(time.Duration(req.Wait))
	try := func(wait time.Duration) (api.Lease, error) {
		req.Wait, h.asked = api.Duration(min(max(wait, 0), api.MaxWait)), time.Now()
		return h.c.Acquire(ctx, req)
	}
	var err error
	h.lease, err = try(0) // the refusal says whom this waits for
	if api.CodeOf(err) == api.LeaseHeld && (forever || time.Now().Before(deadline)) {
		h.notef("drover: waiting: %s", terminal.OneLine(err.Error()))
		for (api.CodeOf(err) == api.LeaseHeld || client.Temporary(err)) && (forever || time.Now().Before(deadline)) {
			if client.Temporary(err) && !client.Sleep(ctx, client.RetryEvery) {
				break
			}
			if forever {
				deadline = time.Now().Add(api.MaxWait)
			}
			h.lease, err = try(time.Until(deadline))
		}
	}
	if err == nil && time.Since(h.asked) > h.ttl/3 { // it was granted at some moment of a long wait
		return h.refresh(ctx, time.Now().Add(h.ttl))
	}
	return err
}

// refresh tries until the deadline. Only a temporary failure is tried again.
func (h *Lease) refresh(ctx context.Context, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for {
		asked := time.Now()
		attempt, done := context.WithTimeout(ctx, 10*time.Second)
		_, err := h.c.Refresh(attempt, api.RefreshRequest{Key: h.lease.Key, Token: h.lease.Token})
		done()
		switch {
		case err == nil:
			h.asked = asked
			return nil
		case api.CodeOf(err) == api.LeaseAbsent:
			return fmt.Errorf("the lease on %q was lost: it expired or was broken", h.lease.Key)
		case !client.Temporary(err) && api.CodeOf(err) != api.Internal:
			return fmt.Errorf("the lease on %q was lost: %w", h.lease.Key, err)
		case !client.Sleep(ctx, min(h.ttl/20, client.RetryEvery)):
			return fmt.Errorf("the lease on %q could not be refreshed before it expired: %w", h.lease.Key, err)
		}
	}
}

// Run runs the command and then releases the lease. If the lease is lost first, it ends the command.
func (h *Lease) Run(ctx context.Context, command *child.Command) error {
	// A signal goes to the command, which may take its time: the lease lasts until it has ended.
	fresh, stop := context.WithCancel(context.WithoutCancel(ctx))
	lost := make(chan error, 1)
	var keeper sync.WaitGroup
	keeper.Go(func() {
		for client.Sleep(fresh, min(h.ttl/3, 5*time.Second)-time.Since(h.asked)) {
			// Give up early enough that even the SIGKILL comes before the lease expires and another holder gets it.
			if err := h.refresh(fresh, h.asked.Add(h.ttl-h.grace())); err != nil {
				lost <- fmt.Errorf("ended the command: %w", err)
				return
			}
		}
	})
	err := command.Run(ctx, lost, h.grace(), "DROVER_FENCE="+strconv.FormatUint(h.lease.Fence, 10))
	stop()
	keeper.Wait()
	return cmp.Or(err, h.release(context.WithoutCancel(ctx), client.Temporary(err)))
}

// release fails only if it shows that the lease had gone since its last refresh.
func (h *Lease) release(ctx context.Context, expired bool) error {
	limit := 5 * time.Second
	if expired {
		limit = client.RetryEvery
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var replies []api.Released
	err := retryRelease(ctx, func(ctx context.Context) error {
		reply, err := h.c.Release(ctx, api.ReleaseRequest{Key: h.lease.Key, Token: h.lease.Token})
		replies = append(replies, reply)
		return err
	})
	if err != nil && !expired {
		h.notef("warning: the lease was not released, and ends by itself within %s: %v", h.ttl, err)
	}
	if err == nil && len(replies) == 1 && !replies[0].Released { // after a retry, the first try may have landed
		return errors.New("the command ran to its end, but the lease on " + strconv.Quote(h.lease.Key) + " was lost just before that")
	}
	return nil
}
