package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/drover/drover/internal/api"
)

func agentPath(name string) string { return "/agents/" + url.PathEscape(name) }

// Agents lists every agent.
func (c *Client) Agents(ctx context.Context) (api.List[api.Agent], error) {
	return call[api.List[api.Agent]](ctx, c, http.MethodGet, "/agents", nil)
}

// Agent reads one agent, with its spec.
func (c *Client) Agent(ctx context.Context, name string) (api.Agent, error) {
	return call[api.Agent](ctx, c, http.MethodGet, agentPath(name), nil)
}

// Delete forgets an agent.
func (c *Client) Delete(ctx context.Context, name string, req api.DeleteRequest) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodDelete, agentPath(name)+query("force", req.Force, "keep", req.Keep), nil)
}

// Act starts, stops, restarts or rolls back an agent.
func (c *Client) Act(ctx context.Context, kind api.Kind, name string, req api.ActRequest) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodPost, agentPath(name)+"/"+string(kind), req)
}

// ActOnSeveral does the same to several agents or a project, as one operation.
func (c *Client) ActOnSeveral(ctx context.Context, kind api.Kind, req api.SeveralRequest) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodPost, "/several/"+string(kind), req)
}

// Logs writes an agent's output to w.
func (c *Client) Logs(ctx context.Context, name string, q api.LogQuery, w io.Writer) error {
	tail := ""
	if q.Tail >= 0 {
		tail = strconv.Itoa(q.Tail)
	}
	params := query("tail", tail, "since", q.Since, "follow", q.Follow, "timestamps", q.Timestamps, "previous", q.Previous)
	return c.copy(ctx, http.MethodGet, api.Prefix+agentPath(name)+"/logs"+params, nil, w)
}

// Send queues a message. A caller that will wait for the reply says so with waits, so that a cycle
// of waiting agents is refused. Either way the operation comes back at once: see Wait.
func (c *Client) Send(ctx context.Context, name, text string, waits bool) (api.Operation, error) {
	path := agentPath(name) + "/messages"
	if waits {
		path += query("wait", time.Millisecond)
	}
	return call[api.Operation](ctx, c, http.MethodPost, path, api.Text{Text: text})
}

// OpenRollover records a pending rollover.
func (c *Client) OpenRollover(ctx context.Context, name, reason string) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodPost, agentPath(name)+"/rollovers", api.RolloverRequest{Reason: reason})
}

// Busy takes or extends one of the calling agent's holds.
func (c *Client) Busy(ctx context.Context, name string, req api.BusyRequest) (api.Lease, error) {
	return call[api.Lease](ctx, c, http.MethodPost, agentPath(name)+"/busy", req)
}

// Idle ends one of the calling agent's holds.
func (c *Client) Idle(ctx context.Context, name string, req api.BusyRequest) (api.Released, error) {
	return call[api.Released](ctx, c, http.MethodPost, agentPath(name)+"/idle", req)
}

// Alert asks for a person.
func (c *Client) Alert(ctx context.Context, name, text string) error {
	return c.copy(ctx, http.MethodPut, api.Prefix+agentPath(name)+"/alert", api.Text{Text: text}, io.Discard)
}

// ClearAlert withdraws or dismisses an agent's alert.
func (c *Client) ClearAlert(ctx context.Context, name string) error {
	return c.copy(ctx, http.MethodDelete, api.Prefix+agentPath(name)+"/alert", nil, io.Discard)
}

// Bootstrap collects the text that a rollover left for the calling agent. It is nil if none waits.
func (c *Client) Bootstrap(ctx context.Context, name string) (*api.Text, error) {
	return call[*api.Text](ctx, c, http.MethodPost, agentPath(name)+"/bootstrap", nil)
}

// Usage reads an agent's model calls of the last 30 days.
func (c *Client) Usage(ctx context.Context, name string) (api.UsageHistory, error) {
	return call[api.UsageHistory](ctx, c, http.MethodGet, agentPath(name)+"/usage", nil)
}

// ModelURLs reads the URLs at which an agent reaches its providers.
func (c *Client) ModelURLs(ctx context.Context, name string) (api.List[api.ModelURL], error) {
	return call[api.List[api.ModelURL]](ctx, c, http.MethodGet, agentPath(name)+"/models", nil)
}

// Rotate gives an agent new URLs for its providers.
func (c *Client) Rotate(ctx context.Context, name string, req api.RotateRequest) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodPost, agentPath(name)+"/rotate", req)
}
