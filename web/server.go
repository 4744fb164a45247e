// Package web serves drover's HTTP API and its admin page. It only decodes a request,
// authorises it, calls another package and encodes the reply. The table in routes.go lists every route.
package web

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/server/auth"
	"github.com/drover/drover/internal/server/notify"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor"
)

// Config names what a Server calls. Only PublicURL may be left out.
type Config struct {
	Supervisor *supervisor.Supervisor
	Locks      *locks.Manager
	Audit      *audit.Log
	Store      *store.DB
	Auth       *auth.Service
	Notify     *notify.Notifier
	Log        zerolog.Logger
	Version    string
	PublicURL  string // the address that browsers use, where it is not this machine's own
}

// timeouts limit how long a stalled client can keep a connection. None limits a whole reply, because
// a reply may wait for an operation or be a stream.
type timeouts struct {
	header, request, write, idle, shutdown time.Duration
}

// Server answers HTTP requests.
type Server struct {
	cfg      Config
	public   *url.URL // nil without a PublicURL
	origins  *http.CrossOriginProtection
	sampled  zerolog.Logger // for events that anyone can cause without a token, so that they cannot flood the log
	timeouts timeouts
	metrics  *metrics
	echo     *echo.Echo
}

var errShuttingDown = api.Errorf(api.StoreUnavailable, "drover is shutting down: try again once it is back")

// New builds the routes. It does not listen.
func New(cfg Config) (*Server, error) {
	s := &Server{
		cfg:      cfg,
		origins:  http.NewCrossOriginProtection(),
		sampled:  cfg.Log.Sample(&zerolog.BurstSampler{Burst: 20, Period: time.Minute}),
		timeouts: timeouts{header: 10 * time.Second, request: time.Minute, write: time.Minute, idle: 2 * time.Minute, shutdown: time.Second},
		echo:     echo.New(),
	}
	if err := s.setPublicURL(cfg.PublicURL); err != nil {
		return nil, err
	}
	s.metrics = newMetrics(s)
	s.echo.HTTPErrorHandler = s.unrouted
	for _, rt := range s.routes() {
		s.echo.Add(rt.method(), rt.path(), s.handler(rt))
	}
	s.echo.HEAD("/healthz", func(c echo.Context) error { return c.NoContent(http.StatusOK) })
	page := pageHandler()
	for _, path := range []string{"/", "/assets/*"} {
		s.echo.Match([]string{http.MethodGet, http.MethodHead}, path, func(c echo.Context) error {
			s.limitWrite(c.Response())
			page.ServeHTTP(c.Response(), c.Request())
			return nil
		})
	}
	return s, nil
}

// Serve answers on every listener until ctx ends or one of them fails. It ends waits and streams,
// closes the listeners, and returns once their connections are closed.
func (s *Server) Serve(ctx context.Context, listeners ...net.Listener) error {
	requests, endRequests := context.WithCancelCause(context.WithoutCancel(ctx))
	defer endRequests(nil)
	var connections sync.WaitGroup
	server := &http.Server{
		Handler:           s.echo,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: s.timeouts.header,
		ReadTimeout:       s.timeouts.request,
		IdleTimeout:       s.timeouts.idle,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(warnWriter{s.sampled}, "", 0),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				connections.Add(1)
			case http.StateClosed, http.StateHijacked:
				connections.Done()
			}
		},
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, listener := range listeners {
		group.Go(func() error {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
	}
	<-ctx.Done()
	endRequests(errShuttingDown)
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timeouts.shutdown)
	defer cancel()
	if server.Shutdown(grace) != nil {
		_ = server.Close() // only stalled clients are left, and the listeners are closed already
	}
	err := group.Wait()
	connections.Wait()
	return err
}

// limitWrite sets the deadline by which the client must read what is written next.
func (s *Server) limitWrite(w http.ResponseWriter) {
	// It fails only on a closed connection, which the write then reports.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(s.timeouts.write))
}

// warnWriter carries net/http's own complaints, such as a failed TLS handshake, to the process log.
type warnWriter struct{ log zerolog.Logger }

func (w warnWriter) Write(p []byte) (int, error) {
	w.log.Warn().Str("cause", strings.TrimSpace(string(p))).Msg("a connection failed")
	return len(p), nil
}
