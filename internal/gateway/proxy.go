package gateway

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/drover/drover/internal/gateway/wire"
)

const (
	healthPath   = "/healthz"
	drainSize    = 64 << 20
	drainTimeout = 10 * time.Second
)

// The proxy's own messages could quote what a provider sent.
var noLog = log.New(io.Discard, "", 0)

// ServeHTTP passes an agent's request to its provider.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == healthPath {
		g.serving() // takes the lock, so a gateway that is stuck fails its check
		w.WriteHeader(http.StatusNoContent)
		return
	}
	c, refusal := g.admit(r)
	defer c.request.release()
	if refusal != nil {
		c.refuse(w, r, *refusal)
		return
	}
	defer c.finish() // the proxy panics when either side leaves
	ctx, done := c.outlast()
	defer done()

	// A provider may answer before it has read the request. HTTP/2 and recorders need no switch for that.
	_ = http.NewResponseController(w).EnableFullDuplex()
	if censor := c.to.censor; censor != nil {
		w = censoredWriter{w, censor}
		defer censor.Header(w.Header()) // the trailers
	}
	proxy := httputil.ReverseProxy{
		Rewrite: c.rewrite, Transport: c, BufferPool: replyBuffers{}, ErrorLog: noLog, ErrorHandler: c.noReply,
		ModifyResponse: func(res *http.Response) error {
			w.Header()["Content-Type"] = nil // or the server would guess one where the provider gave none
			return c.relay(res)
		},
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

func (c *call) rewrite(p *httputil.ProxyRequest) {
	out := p.Out
	out.URL = &url.URL{Scheme: c.to.base.Scheme, Host: c.to.base.Host, Path: c.route.Path, RawQuery: out.URL.RawQuery}
	out.Host = ""
	out.Header.Set("Accept-Encoding", "identity")
	out.Header.Del("Connection") // an offer to change protocols, such as h2c, is declined
	out.Header.Del("Upgrade")
	if c.to.key != "" {
		c.to.API.SetKey(out, c.to.key)
	}
	if out.Body != nil {
		out.Body = &c.request
	}
}

// closeIfUnread keeps a connection from being used again while the transport may still read a request from it.
func (c *call) closeIfUnread(h http.Header) {
	if !c.request.complete() {
		h.Set("Connection", "close")
	}
}

// noReply answers a request to which the provider gave none.
func (c *call) noReply(w http.ResponseWriter, _ *http.Request, err error) {
	if c.client.Err() != nil {
		panic(http.ErrAbortHandler) // returning would send an empty 200
	}
	c.broken = true
	cause := "the connection ended without a reply in HTTP" // other errors may quote what was sent
	if netErr, ok := errors.AsType[*net.OpError](err); ok {
		cause = netErr.Error()
	} else if certErr, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		cause = certErr.Error()
	} else if errors.Is(err, errUnreadable) {
		cause = err.Error()
	}
	c.g.sampledLog.Warn().Str("provider", c.to.Name).Str("cause", cause).Msg("no reply from the provider")
	c.closeIfUnread(w.Header())
	status := http.StatusBadGateway
	if c.status >= http.StatusBadRequest { // only its body could not be read
		status = c.status
	}
	c.to.API.WriteError(w, wire.Error{
		Status: status, Code: "provider_unreachable", Message: "no reply from " + c.to.Name + ": " + cause,
	})
}

// refuse answers in the provider's place. It reads an agent's request first, since many clients look for a
// reply only once they have sent all of theirs, and would report a broken connection.
func (c *call) refuse(w http.ResponseWriter, r *http.Request, e wire.Error) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(drainTimeout)) // a recorder has none
	if c.agent != nil {
		body := io.Reader(r.Body)
		if len(c.awaited) > 0 {
			body = &c.request
		}
		_, _ = io.CopyN(io.Discard, body, drainSize) // the refusal stands either way
		c.g.mu.Lock()
		c.noteAnswers(false)
		c.g.mu.Unlock()
	}
	c.to.API.WriteError(w, e)
}
