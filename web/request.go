package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"runtime/debug"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/server/auth"
)

// request is one call of a route.
type request struct {
	echo.Context
	server *Server
	route  *route

	ctx     context.Context // ends when the client leaves, its token is revoked, or the server stops
	caller  api.Caller      // zero on an open route
	query   query
	wait    time.Duration
	lockKey string // the lease that it names
	force   bool   // it would take or break that lease by force
}

// handler wraps a route with authentication, metrics and error replies. The lease routes pass through it
// thousands of times a second, so it touches neither the store nor the log unless something is refused.
func (s *Server) handler(rt route) echo.HandlerFunc {
	return func(c echo.Context) error {
		r := &request{Context: c, server: s, route: &rt, ctx: c.Request().Context()}
		s.prepare(c.Response())
		defer func() { s.metrics.count(rt.pattern, c.Response().Status) }()
		if err := r.serve(); err != nil {
			r.fail(err)
		}
		return nil
	}
}

func (s *Server) prepare(w *echo.Response) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Before(func() { s.limitWrite(w) })
}

func (r *request) serve() (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	if !r.route.who.open {
		grant, err := r.authenticate()
		if err != nil {
			return err
		}
		r.caller = grant.Caller
		if err := r.authorise(); err != nil {
			return err
		}
		ctx, cancel := context.WithCancelCause(r.ctx)
		defer cancel(nil)
		defer context.AfterFunc(grant.Alive, func() { cancel(auth.ErrRevoked) })()
		r.ctx = ctx
	}
	if err := r.parseQuery(); err != nil {
		return err
	}
	err = r.route.serve(r)
	if err != nil && r.ctx.Err() != nil && !r.Response().Committed {
		return context.Cause(r.ctx) // say why the request ended, rather than what the handler reported
	}
	return err
}

// revoked returns an error if the caller's token has ended since the request began.
func (r *request) revoked() error {
	if cause := context.Cause(r.ctx); errors.Is(cause, auth.ErrRevoked) {
		return cause
	}
	return nil
}

// param returns a part of the path. Echo leaves it escaped when the path has an escape that was not needed.
func (r *request) param(name string) string {
	value := r.Param(name)
	if r.Request().URL.RawPath != "" {
		if unescaped, err := url.PathUnescape(value); err == nil {
			return unescaped
		}
	}
	return value
}

func (r *request) reply(status int, body any) error {
	return writeJSON(r.Response(), status, mediaJSON, body)
}

func writeJSON(w http.ResponseWriter, status int, media string, body any) error {
	raw, err := json.Marshal(body)
	if err != nil {
		return err
	}
	w.Header().Set(echo.HeaderContentType, media)
	w.WriteHeader(status)
	_, _ = w.Write(append(raw, '\n')) // a client that has gone needs no answer
	return nil
}
