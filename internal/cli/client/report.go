package client

import (
	"context"
	"net/http"

	"github.com/drover/drover/internal/api"
)

// Report says what has happened since some time.
func (c *Client) Report(ctx context.Context, q api.ReportQuery) (api.Report, error) {
	return call[api.Report](ctx, c, http.MethodGet, "/report"+query("since", q.Since, "cached", q.Cached), nil)
}
