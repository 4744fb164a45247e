package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
)

// LinkPath is the route on which a gateway opens its link, with a GET. Running gateways know it, so it never changes.
const LinkPath = api.Prefix + "/gateway/link"

const linkProtocol = "drover-gateway"

// Dialer returns an Options.Dial that reaches drover at a unix://, http:// or https:// address, with the token of
// the gateway's container.
func Dialer(address, token string) func(context.Context) (io.ReadWriteCloser, error) {
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	transport := &http.Transport{
		DialContext: dialer.DialContext, TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: 10 * time.Second,
	}
	if path, ok := strings.CutPrefix(address, "unix://"); ok {
		address = "http://drover.invalid"
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return dialer.DialContext(ctx, "unix", path) }
	}
	return func(ctx context.Context) (io.ReadWriteCloser, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(address, "/")+LinkPath, nil)
		if err != nil {
			return nil, err
		}
		req.Header = http.Header{"Authorization": {"Bearer " + token}, "Connection": {"Upgrade"}, "Upgrade": {linkProtocol}}
		res, err := transport.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		if conn, ok := res.Body.(io.ReadWriteCloser); ok && res.StatusCode == http.StatusSwitchingProtocols {
			return conn, nil
		}
		defer transport.CloseIdleConnections()
		return nil, errors.Join(fmt.Errorf("drover answered %s", res.Status), res.Body.Close())
	}
}

// Accept takes over the connection of a request to LinkPath, for NewLink. Whoever is accepted will be sent the
// project's keys, so first check that the caller is its gateway. After an *api.Error nothing has been written.
func Accept(w http.ResponseWriter, r *http.Request) (io.ReadWriteCloser, error) {
	if !strings.EqualFold(r.Header.Get("Upgrade"), linkProtocol) {
		return nil, api.Errorf(api.Invalid, "this route is for drover's gateway, which sends Upgrade: %s", linkProtocol)
	}
	// The gateway sends nothing until it has the reply, so the server has buffered nothing.
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, api.Errorf(api.Invalid, "the gateway's link needs HTTP/1.1: %v", err)
	}
	if _, err := io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+linkProtocol+"\r\n\r\n"); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}
