package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/drover/drover/internal/api"
)

func operationPath(id string) string { return "/operations/" + url.PathEscape(id) }

// Apply begins a run that brings a Compose project's agents to their specs.
func (c *Client) Apply(ctx context.Context, req api.ApplyRequest) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodPost, "/apply", req)
}

// FleetRestart begins a fleet restart or an upgrade.
func (c *Client) FleetRestart(ctx context.Context, req api.FleetRequest) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodPost, "/fleet/restart", req)
}

// Halt begins the emergency stop.
func (c *Client) Halt(ctx context.Context) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodPost, "/fleet/halt", nil)
}

// Resume ends a halt.
func (c *Client) Resume(ctx context.Context) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodPost, "/fleet/resume", nil)
}

// Operations reads one page of operations, newest first.
func (c *Client) Operations(ctx context.Context, q api.OperationQuery) (api.List[api.Operation], error) {
	params := query("agent", q.Agent, "kind", q.Kind, "state", q.State, "after", q.After, "limit", q.Limit)
	return call[api.List[api.Operation]](ctx, c, http.MethodGet, "/operations"+params, nil)
}

// Operation reads an operation as it stands.
func (c *Client) Operation(ctx context.Context, id string) (api.Operation, error) {
	return c.Wait(ctx, id, 0)
}

// Wait reads an operation once it has ended, or as it stands after limit.
func (c *Client) Wait(ctx context.Context, id string, limit time.Duration) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodGet, operationPath(id)+query("wait", limit), nil)
}

// Cancel asks an operation to stop.
func (c *Client) Cancel(ctx context.Context, id string) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodPost, operationPath(id)+"/cancel", nil)
}

// Approve lets a pending rollover be confirmed.
func (c *Client) Approve(ctx context.Context, id string) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodPost, operationPath(id)+"/approve", nil)
}

// Confirm says that a rollover's handover is written, and begins the roll.
func (c *Client) Confirm(ctx context.Context, id string) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodPost, operationPath(id)+"/confirm", nil)
}
