package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/archive"
)

// Health returns nil if the server answers /healthz. It needs no token.
func (c *Client) Health(ctx context.Context) error {
	return c.copy(ctx, http.MethodGet, "/healthz", nil, io.Discard)
}

// Status reads the state of drover itself.
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	return call[api.Status](ctx, c, http.MethodGet, "/status", nil)
}

// Session says who the client's token stands for.
func (c *Client) Session(ctx context.Context) (api.Caller, error) {
	return call[api.Caller](ctx, c, http.MethodGet, "/session", nil)
}

// Link makes a one-time sign-in link for the page. An empty role is the caller's own.
func (c *Client) Link(ctx context.Context, role api.Role) (api.Link, error) {
	return call[api.Link](ctx, c, http.MethodPost, "/session/links", api.LinkRequest{Role: role})
}

// Tokens lists users' tokens, without their secrets.
func (c *Client) Tokens(ctx context.Context) (api.List[api.Token], error) {
	return call[api.List[api.Token]](ctx, c, http.MethodGet, "/tokens", nil)
}

// CreateToken makes a token. Only this reply holds its secret.
func (c *Client) CreateToken(ctx context.Context, req api.TokenRequest) (api.Token, error) {
	return call[api.Token](ctx, c, http.MethodPost, "/tokens", req)
}

// RevokeToken ends a token, with its streams and sign-ins.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return c.copy(ctx, http.MethodDelete, api.Prefix+"/tokens/"+url.PathEscape(name), nil, io.Discard)
}

// Backup writes a consistent copy of the database to w.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	return c.copy(ctx, http.MethodGet, api.Prefix+"/backup", nil, w)
}

// BackupWithData writes a backup of everything to w, and returns what it holds.
func (c *Client) BackupWithData(ctx context.Context, w io.Writer) (contents archive.Contents, err error) {
	err = c.stream(ctx, http.MethodGet, api.Prefix+"/backup?data=true", nil, nil, func(r io.Reader) (err error) {
		if contents, err = archive.ReadContents(io.TeeReader(r, w)); err == nil {
			_, err = io.CopyBuffer(struct{ io.Writer }{w}, r, make([]byte, 1<<20))
		}
		return err
	})
	return contents, err
}

// BackupStored tells the server that a backup with data has been stored whole.
func (c *Client) BackupStored(ctx context.Context, takenAt time.Time) error {
	return c.copy(ctx, http.MethodPost, api.Prefix+"/backup/stored", api.BackupReceipt{TakenAt: takenAt}, io.Discard)
}

// NotifyTest sends a test notification to every receiver.
func (c *Client) NotifyTest(ctx context.Context) (api.List[api.Receiver], error) {
	return call[api.List[api.Receiver]](ctx, c, http.MethodPost, "/notify/test", nil)
}
