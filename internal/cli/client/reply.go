package client

import (
	"context"
	"io"
	"net/http"

	"github.com/drover/drover/internal/api"
)

// Reply writes a message's reply to w from that byte on, as it is written, until the message has ended.
func (c *Client) Reply(ctx context.Context, id string, offset int, w io.Writer) error {
	return c.copy(ctx, http.MethodGet, api.Prefix+operationPath(id)+"/reply"+query("offset", offset), nil, w)
}
