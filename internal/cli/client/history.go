package client

import (
	"context"
	"net/http"

	"github.com/drover/drover/internal/api"
)

// Revisions lists an agent's last revisions, newest first.
func (c *Client) Revisions(ctx context.Context, name string) (api.List[api.Revision], error) {
	return call[api.List[api.Revision]](ctx, c, http.MethodGet, agentPath(name)+"/revisions", nil)
}

// Releases lists what each agent's registry has that is newer.
func (c *Client) Releases(ctx context.Context, q api.ReleaseQuery) (api.List[api.Releases], error) {
	return call[api.List[api.Releases]](ctx, c, http.MethodGet, "/releases"+query("refresh", q.Refresh), nil)
}
