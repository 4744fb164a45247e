package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
)

func lockRunCommand(a *app) *cobra.Command {
	req := api.AcquireRequest{TTL: api.Duration(time.Minute)}
	cmd := &cobra.Command{
		Use:   "run KEY -- CMD...",
		Short: "Run a command while holding a lease, as flock does",
		Long: `Run a command while holding a lease, as flock does.

The command gets the lease's fence in DROVER_FENCE. Its streams, signals and exit code are passed
on. The lease is kept fresh, also through a restart of drover. If it is lost, or cannot be refreshed
before it expires, the command's process group gets SIGTERM and then SIGKILL.`,
		Args: takesCommand(1),
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		req.Key, req.Owner = args[0], cmp.Or(req.Owner, a.processName())
		if err := checkKey(ctx, c, req.Key); err != nil {
			return err
		}
		if req.Wait < 0 || time.Duration(req.Wait) > api.MaxWait {
			return usagef("--wait takes from 0 to the limit of 1h; leave it out to wait for as long as it takes")
		}
		command, err := a.newChild(args[1:])
		if err != nil {
			return err
		}
		command.dieWithParent()
		h := &holder{app: a, c: c, ttl: time.Duration(req.TTL)}
		if err := h.acquire(ctx, req, !cmd.Flags().Changed("wait")); err != nil {
			return err
		}
		return h.run(ctx, command)
	})
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; a command's own flags need -- before the command", err)
	})
	acquireFlags(cmd, &req, "give up, with exit code 3, after this long; 0 for at once (default: never)")
	return cmd
}

// holder keeps one lease for the length of a command.
type holder struct {
	*app
	c     *client.Client
	ttl   time.Duration
	lease api.Lease
	// asked is when the last granted request was sent. The lease lasts for at least a TTL from then,
	// whatever the server's clock says and however slow the reply was.
	asked time.Time
}

// grace is the time from SIGTERM to SIGKILL.
func (h *holder) grace() time.Duration { return min(h.ttl/5, 5*time.Second) }

func (h *holder) acquire(ctx context.Context, req api.AcquireRequest, forever bool) error {
	deadline := time.Now().Add(time.Duration(req.Wait))
	try := func(wait time.Duration) (api.Lease, error) {
		req.Wait, h.asked = api.Duration(min(max(wait, 0), api.MaxWait)), time.Now()
		return h.c.Acquire(ctx, req)
	}
	var err error
	h.lease, err = try(0) // the refusal says whom this waits for
	if api.CodeOf(err) == api.LeaseHeld && (forever || time.Now().Before(deadline)) {
		h.notef("drover: waiting: %s", oneLine(err.Error()))
		for (api.CodeOf(err) == api.LeaseHeld || passing(err)) && (forever || time.Now().Before(deadline)) {
			if passing(err) && !pause(ctx, retryEvery) {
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

// refresh tries until the deadline. Only a failure that may pass is tried again.
func (h *holder) refresh(ctx context.Context, deadline time.Time) error {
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
		case !passing(err) && api.CodeOf(err) != api.Internal:
			return fmt.Errorf("the lease on %q was lost: %w", h.lease.Key, err)
		case !pause(ctx, min(h.ttl/20, retryEvery)):
			return fmt.Errorf("the lease on %q could not be refreshed before it expired: %w", h.lease.Key, err)
		}
	}
}

func (h *holder) run(ctx context.Context, command *child) error {
	// A signal goes to the command, which may take its time: the lease lasts until it has ended.
	fresh, stop := context.WithCancel(context.WithoutCancel(ctx))
	lost := make(chan error, 1)
	var keeper sync.WaitGroup
	keeper.Go(func() {
		for pause(fresh, min(h.ttl/3, 5*time.Second)-time.Since(h.asked)) {
			// Giving up a grace early puts even the SIGKILL ahead of the next holder.
			if err := h.refresh(fresh, h.asked.Add(h.ttl-h.grace())); err != nil {
				lost <- &exitError{ExitCode(err), fmt.Errorf("ended the command: %w", err)}
				return
			}
		}
	})
	err := command.run(ctx, lost, h.grace(), "DROVER_FENCE="+strconv.FormatUint(h.lease.Fence, 10))
	stop()
	keeper.Wait()
	return cmp.Or(err, h.release(context.WithoutCancel(ctx), passing(err)))
}

// release fails only if it shows that the lease had gone since its last refresh.
func (h *holder) release(ctx context.Context, expired bool) error {
	patience := 5 * time.Second
	if expired {
		patience = retryEvery
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var replies []api.Released
	err := lastWord(ctx, func(ctx context.Context) error {
		reply, err := h.c.Release(ctx, api.ReleaseRequest{Key: h.lease.Key, Token: h.lease.Token})
		replies = append(replies, reply)
		return err
	})
	if err != nil && !expired {
		h.warn(fmt.Sprintf("the lease was not released, and ends by itself within %s: %v", h.ttl, err))
	}
	if err == nil && len(replies) == 1 && !replies[0].Released { // after a retry, the first try may have landed
		return errors.New("the command ran to its end, but the lease on " + strconv.Quote(h.lease.Key) + " was lost just before that")
	}
	return nil
}

// processName tells those who wait for a lease where its holder runs.
func (a *app) processName() string {
	host := a.getenv("DROVER_AGENT")
	if host == "" {
		host, _ = os.Hostname()
	}
	return fmt.Sprintf("%s (pid %d)", host, os.Getpid())
}
