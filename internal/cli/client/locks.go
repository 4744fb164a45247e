package client

import (
	"context"
	"net/http"

	"github.com/drover/drover/internal/api"
)

// Acquire takes a lease, waiting in line for up to req.Wait.
func (c *Client) Acquire(ctx context.Context, req api.AcquireRequest) (api.Lease, error) {
	return call[api.Lease](ctx, c, http.MethodPost, "/locks/acquire", req)
}

// Refresh extends the caller's lease.
func (c *Client) Refresh(ctx context.Context, req api.RefreshRequest) (api.Lease, error) {
	return call[api.Lease](ctx, c, http.MethodPost, "/locks/refresh", req)
}

// Release ends the caller's lease or, with req.Force, anyone's.
func (c *Client) Release(ctx context.Context, req api.ReleaseRequest) (api.Released, error) {
	return call[api.Released](ctx, c, http.MethodPost, "/locks/release", req)
}

// Locks reads one page of live leases. A limit of zero is the server's default.
func (c *Client) Locks(ctx context.Context, prefix, after string, limit int) (api.List[api.Lease], error) {
	return call[api.List[api.Lease]](ctx, c, http.MethodGet, "/locks"+query("prefix", prefix, "after", after, "limit", limit), nil)
}
