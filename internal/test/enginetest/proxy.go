package enginetest

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// Proxy is a socket in front of the real engine. It lets one drover lose its engine while others keep it.
type Proxy struct {
	t       testing.TB
	path    string
	forward *httputil.ReverseProxy
	server  *http.Server

	mu    sync.Mutex
	calls []string
}

// NewProxy returns a proxy that is down: its socket does not exist.
func NewProxy(t testing.TB) *Proxy {
	t.Helper()
	dial := Raw(t).Dialer()
	dir, err := os.MkdirTemp("", "drovertest") // t.TempDir is too long for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{t: t, path: filepath.Join(dir, "docker.sock"), forward: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker" },
		Transport: &http.Transport{
			DisableKeepAlives: true,
			DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     log.New(io.Discard, "", 0),
	}}
	t.Cleanup(func() {
		p.Down()
		_ = os.RemoveAll(dir)
	})
	return p
}

// Host is the proxy's address, for DOCKER_HOST.
func (p *Proxy) Host() string { return "unix://" + p.path }

// Up makes the socket.
func (p *Proxy) Up() {
	p.t.Helper()
	listener, err := net.Listen("unix", p.path)
	if err != nil {
		p.t.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		p.calls = append(p.calls, r.Method+" "+r.URL.Path)
		p.mu.Unlock()
		p.forward.ServeHTTP(w, r)
	})}
	p.server = server
	go func() { _ = server.Serve(listener) }() // until Down
}

// Down removes the socket and breaks every connection but an exec's.
func (p *Proxy) Down() {
	if p.server != nil {
		_ = p.server.Close()
	}
}

// Calls returns the requests that have passed since it was last called.
func (p *Proxy) Calls() (calls []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	calls, p.calls = p.calls, nil
	return calls
}
