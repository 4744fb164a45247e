package client

import (
	"context"
	"net/http"

	"github.com/drover/drover/internal/api"
)

// Checkup says how well every agent is protected.
func (c *Client) Checkup(ctx context.Context) (api.Checkup, error) {
	return call[api.Checkup](ctx, c, http.MethodGet, "/doctor", nil)
}

// AgentCheckup says how well one agent is protected.
func (c *Client) AgentCheckup(ctx context.Context, name string) (api.AgentCheckup, error) {
	return call[api.AgentCheckup](ctx, c, http.MethodGet, agentPath(name)+"/doctor", nil)
}
