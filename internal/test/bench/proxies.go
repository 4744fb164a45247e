package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/gateway"
)

// These variables make this program a proxy, so that each gets a process of its own.
const (
	proxyAddress  = "BENCH_PROXY_ADDRESS"
	proxyUpstream = "BENCH_PROXY_UPSTREAM" // the bare proxy's provider
	proxyLink     = "BENCH_PROXY_LINK"     // where the gateway finds drover's end of its link
)

// hop is a way to the model.
type hop struct {
	name, url string
	server    *server // nil for a direct call
}

func (b *bench) startProxy(ctx context.Context, setting string) (*server, error) {
	s, err := b.newServer()
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := b.command(ctx, self)
	cmd.Env = append(cmd.Env, proxyAddress+"="+s.address, setting)
	return s, s.start(cmd, s.listens)
}

// serveProxy runs the gateway as `drover gateway serve` does, but on loopback, or else the bare proxy.
func serveProxy(ctx context.Context, address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	if link := os.Getenv(proxyLink); link != "" {
		return gateway.Run(ctx, gateway.Options{Dir: "volume", Listener: listener, Log: zerolog.New(os.Stderr),
			Dial: func(context.Context) (io.ReadWriteCloser, error) { return net.Dial("tcp", link) }})
	}
	upstream, err := url.Parse(os.Getenv(proxyUpstream))
	if err != nil {
		return err
	}
	proxy := httputil.NewSingleHostReverseProxy(upstream)
	proxy.Transport = &http.Transport{}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // or it cuts one stream in some thousands
		proxy.ServeHTTP(w, r)
	}))
}

func (b *bench) startBareProxy(ctx context.Context, provider string) (hop, error) {
	s, err := b.startProxy(ctx, proxyUpstream+"=http://"+provider)
	if err != nil {
		return hop{}, err
	}
	return hop{"bare ReverseProxy", "http://" + s.address, s}, nil
}

// startGateway gives the gateway a key and budgets, and asks for its status at each change, as drover does.
func (b *bench) startGateway(ctx context.Context, provider string) (_ hop, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return hop{}, err
	}
	defer also(&err, listener.Close)
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	s, err := b.startProxy(ctx, proxyLink+"="+listener.Addr().String())
	if err != nil {
		return hop{}, err
	}
	conn, err := listener.Accept()
	if err != nil {
		s.stop()
		return hop{}, err
	}
	link, secret := gateway.NewLink(conn), rand.Text()
	if err := link.Configure(ctx, gateway.Config{Agents: []gateway.Agent{{
		Name: "bench", Secret: secret, Settle: gateway.DefaultSettle, ToolTimeout: gateway.DefaultToolTimeout,
		Providers: []gateway.Provider{{Name: "model", API: gateway.Anthropic, URL: "http://" + provider, Key: rand.Text()}},
		Budget:    gateway.Budget{TokensPerHour: 1e15, TokensPerDay: 1e15, RequestsPerHour: 1e15},
	}}}); err != nil {
		s.stop()
		return hop{}, errors.Join(err, link.Close())
	}
	go func() { // until the gateway stops
		for {
			select {
			case <-link.Changed():
				_, _ = link.Status(ctx) // only its cost matters
			case <-link.Done():
				_ = link.Close()
				return
			}
		}
	}()
	return hop{"gateway", gateway.BaseURL(s.address, secret, "model"), s}, nil
}

// nginxConfig is one process that streams both ways and keeps its connections to the provider.
const nginxConfig = `daemon off; master_process off; pid nginx.pid;
events { worker_connections 1024; }
http {
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  upstream model { server %s; keepalive 16; }
  server {
    listen %s;
    location / {
      proxy_pass http://model; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_buffering off; proxy_request_buffering off; client_body_buffer_size 64k;
    }
  }
}
`

func (b *bench) startNginx(ctx context.Context, provider string) (hop, error) {
	s, err := b.newServer()
	if err != nil {
		return hop{}, err
	}
	config := filepath.Join(s.dir, "nginx.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, provider, s.address), 0o600); err != nil {
		return hop{}, err
	}
	return hop{"nginx", "http://" + s.address, s}, s.start(b.command(ctx, b.nginx, "-e", "stderr", "-p", s.dir, "-c", config), s.listens)
}
