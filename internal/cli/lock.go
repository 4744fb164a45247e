package cli

import (
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
)

func lockCommand(a *app) *cobra.Command {
	cmd := group("lock", "Take and list locks that agents and scripts share", lockRunCommand(a), lockListCommand(a),
		lockAcquireCommand(a), lockRefreshCommand(a), lockReleaseCommand(a), lockBreakCommand(a))
	cmd.Long = `Take and list locks that agents and scripts share. KEY is the lock's name, which you choose.

A lock is held as a lease: it expires unless its holder refreshes it. Each new lease gets a
higher number, its fence, so that a resource can refuse a holder whose lease has expired.
"drover lock run" takes, refreshes and releases a lease for you.`
	return cmd
}

func lockListCommand(a *app) *cobra.Command {
	var prefix string
	cmd := &cobra.Command{Use: "ls", Short: "List the locks that are held", Args: takes(0, 0)}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		all := api.List[api.Lease]{Items: []api.Lease{}}
		for more := true; more; more = all.Next != "" {
			page, err := c.Locks(ctx, prefix, all.Next, 0)
			if err != nil {
				return err
			}
			all.Items, all.Next = append(all.Items, page.Items...), page.Next
		}
		return a.print(all, func() { a.printLeases(all.Items) })
	})
	cmd.Flags().StringVar(&prefix, "prefix", "", "only keys that begin with this `text`")
	return cmd
}

func (a *app) printLeases(leases []api.Lease) {
	if len(leases) == 0 {
		a.printf("No leases are held.")
		return
	}
	rows := [][]string{{"KEY", "OWNER", "FENCE", "HELD", "LEFT", "WAITERS"}}
	for _, l := range leases {
		rows = append(rows, []string{l.Key, l.Owner, strconv.FormatUint(l.Fence, 10),
			span(time.Since(l.AcquiredAt)), span(time.Until(l.ExpiresAt)), strconv.Itoa(l.Waiters)})
	}
	a.table(rows)
}

func acquireFlags(cmd *cobra.Command, req *api.AcquireRequest, waitHelp string) {
	cmd.Flags().Var((*ttlFlag)(&req.TTL), "ttl", "how long the lease lasts without a refresh")
	cmd.Flags().DurationVar((*time.Duration)(&req.Wait), "wait", 0, waitHelp)
	cmd.Flags().StringVar(&req.Owner, "owner", "", "the `name` that others see as its holder")
}

func lockAcquireCommand(a *app) *cobra.Command {
	req := api.AcquireRequest{TTL: api.Duration(time.Minute)}
	cmd := &cobra.Command{Use: "acquire KEY", Short: "Take a lock, and print the token that refreshes and releases it", Args: takes(1, 1)}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		req.Key = args[0]
		if err := validText("the key", req.Key); err != nil {
			return err
		}
		lease, err := c.Acquire(ctx, req)
		if err != nil {
			return err
		}
		return a.print(lease, func() {
			a.printf("%s", lease.Token)
			a.notef("Fence %d, held until %s.", lease.Fence, moment(lease.ExpiresAt))
		})
	})
	acquireFlags(cmd, &req, "wait in line for up to this long (default: do not wait)")
	cmd.Flags().BoolVar(&req.Force, "force", false, "take the lock even if someone holds it (admin only)")
	return cmd
}

func lockRefreshCommand(a *app) *cobra.Command {
	var req api.RefreshRequest
	cmd := &cobra.Command{Use: "refresh KEY TOKEN", Short: "Extend your lease on a lock", Args: takes(2, 2)}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		req.Key, req.Token = args[0], args[1]
		lease, err := c.Refresh(ctx, req)
		if err != nil {
			return err
		}
		return a.print(lease, func() { a.printf("Held until %s.", moment(lease.ExpiresAt)) })
	})
	cmd.Flags().Var((*ttlFlag)(&req.TTL), "ttl", "how long the lease lasts from now (default: its last TTL)")
	return cmd
}

func lockReleaseCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "release KEY TOKEN",
		Short: "Release a lock; does nothing if TOKEN no longer holds it",
		Args:  takes(2, 2),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			return a.release(ctx, c, api.ReleaseRequest{Key: args[0], Token: args[1]}, "that token no longer holds it")
		}),
	}
}

func lockBreakCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "break KEY",
		Short: "Release a lock, whoever holds it (admin only)",
		Args:  takes(1, 1),
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			return a.release(ctx, c, api.ReleaseRequest{Key: args[0], Force: true}, "nobody holds it")
		}),
	}
}

func (a *app) release(ctx context.Context, c *client.Client, req api.ReleaseRequest, otherwise string) error {
	reply, err := c.Release(ctx, req)
	if err != nil {
		return err
	}
	return a.print(reply, func() {
		if reply.Released {
			a.printf("%s: released", terminal.OneLine(req.Key))
		} else {
			a.printf("%s: not released: %s", terminal.OneLine(req.Key), otherwise)
		}
	})
}
