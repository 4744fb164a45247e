// Package client calls drover's HTTP API, with a typed method for each route that a command uses.
//
// A refusal comes back as an *api.Error. An error that matches ErrUnreachable means that no answer
// came, so the request may or may not have been carried out.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
)

// ErrUnreachable means that no answer came from drover. A later attempt may succeed.
var ErrUnreachable = errors.New("cannot reach drover")

// SocketBase stands in for the address of a server that is reached through a unix socket.
const SocketBase = "http://drover.invalid"

// Client is safe for concurrent use. It sets no deadline on a call: the context does.
type Client struct {
	address string // as given, for errors
	base    string
	token   string
	role    api.Role // if it is lower than the token's
	http    *http.Client
}

// New returns a client for an http://, https:// or unix:// address. It does not connect.
func New(address, token string) (*Client, error) {
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	transport := &http.Transport{
		DialContext:         dialer.DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     30 * time.Second,
		MaxIdleConnsPerHost: 128,
	}
	c := &Client{address: address, token: token, http: &http.Client{Transport: transport}}
	if path, ok := strings.CutPrefix(address, "unix://"); ok && path != "" {
		c.base = SocketBase
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", path)
		}
		return c, nil
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, api.Errorf(api.Invalid, "%q is not an address of drover: write http://HOST:PORT, https://HOST:PORT or unix://PATH", address)
	}
	transport.Proxy = http.ProxyFromEnvironment
	c.address, c.base = u.Redacted(), strings.TrimRight(u.String(), "/")
	return c, nil
}

// As returns a client that the server holds to a lower role than its token's.
func (c *Client) As(role api.Role) *Client {
	lower := *c
	lower.role = role
	return &lower
}

// Close drops the connections that are kept for reuse.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// call makes a request under the API's prefix and decodes the reply. A 204 gives nil for a pointer T.
func call[T any](ctx context.Context, c *Client, method, path string, body any) (T, error) {
	var reply T
	var raw bytes.Buffer
	if err := c.copy(ctx, method, api.Prefix+path, body, &raw); err != nil || raw.Len() == 0 {
		return reply, err
	}
	if err := json.Unmarshal(raw.Bytes(), &reply); err != nil {
		return reply, fmt.Errorf("the reply from %s is not drover's: %w", c.address, err)
	}
	return reply, nil
}

// copy makes a request and writes the body of its reply to w, as it arrives.
func (c *Client) copy(ctx context.Context, method, path string, body any, w io.Writer) error {
	return c.stream(ctx, method, path, body, nil, func(r io.Reader) error {
		_, err := io.Copy(w, r)
		return err
	})
}

func (c *Client) stream(ctx context.Context, method, path string, body any, header http.Header, read func(io.Reader) error) error {
	var payload bytes.Buffer
	if body != nil {
		encoder := json.NewEncoder(&payload)
		encoder.SetEscapeHTML(false) // six bytes for each < would bring a message past the body limit
		if err := encoder.Encode(body); err != nil {
			return api.Errorf(api.Invalid, "the request is not JSON: %v", err)
		}
		if header == nil {
			header = http.Header{}
		}
		header.Set("Content-Type", "application/json")
	}
	return c.send(ctx, method, path, &payload, header, read)
}

// send is stream for a body that is sent as it is.
func (c *Client) send(ctx context.Context, method, path string, body io.Reader, header http.Header, read func(io.Reader) error) error {
	if api.HasEmptySegment(path) {
		return api.Errorf(api.Invalid, "a name or an ID is empty")
	}
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil {
		return err
	}
	if header != nil {
		req.Header = header
	}
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	if c.role != "" {
		req.Header.Set(api.RoleHeader, string(c.role))
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return c.lost(ctx, err)
	}
	defer resp.Body.Close() //nolint:errcheck // read-only
	if resp.StatusCode >= http.StatusMultipleChoices {
		return c.refusal(ctx, resp)
	}
	return read(readerFunc(func(p []byte) (int, error) {
		n, err := resp.Body.Read(p)
		if err != nil && err != io.EOF {
			err = c.lost(ctx, err)
		}
		return n, err
	}))
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// lost explains a failure of the connection.
func (c *Client) lost(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return context.Cause(ctx)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%s: %w; to trust a certificate of your own, name its file in SSL_CERT_FILE", c.address, err)
	}
	if errors.Is(err, fs.ErrPermission) && strings.HasPrefix(c.address, "unix:///run/drover/") { // the socket's mode allows everyone, so the cause is elsewhere
		err = fmt.Errorf("%w; SELinux keeps a container from the host's sockets, so give `drover serve` an --agent-url", err)
	}
	return fmt.Errorf("%w at %s: %w", ErrUnreachable, c.address, err)
}

func (c *Client) refusal(ctx context.Context, resp *http.Response) error {
	var p api.Problem
	if json.NewDecoder(io.LimitReader(resp.Body, api.MaxBody)).Decode(&p) == nil && p.Code != "" {
		return &api.Error{Code: p.Code, Message: cmp.Or(p.Detail, p.Title), Field: p.Field, Operation: p.Operation, Holder: p.Holder}
	}
	switch resp.StatusCode {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout: // a proxy with no drover behind it
		return c.lost(ctx, errors.New(resp.Status))
	}
	return fmt.Errorf("%s answered %q, which is not drover's reply: check the address, and http against https", c.address, resp.Status)
}

// query builds a query string from names and values, leaving out values that are zero.
func query(pairs ...any) string {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		value := pairs[i+1]
		switch value {
		case 0, uint64(0), false, time.Duration(0):
			continue
		}
		if t, ok := value.(time.Time); ok {
			if t.IsZero() {
				continue
			}
			value = t.UTC().Format(time.RFC3339Nano)
		}
		if text := fmt.Sprint(value); text != "" {
			values.Set(fmt.Sprint(pairs[i]), text)
		}
	}
	if len(values) == 0 {
		return ""
	}
	return "?" + values.Encode()
}
