package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"

	"github.com/labstack/echo/v4"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
)

// statuses is the one place where a code gets its status. A code that it lacks is a 500.
var statuses = map[api.Code]int{
	api.Invalid:                http.StatusBadRequest,
	api.Unauthenticated:        http.StatusUnauthorized,
	api.Forbidden:              http.StatusForbidden,
	api.NotFound:               http.StatusNotFound,
	api.FleetRestartInProgress: http.StatusConflict,
	api.LeaseHeld:              http.StatusConflict,
	api.LeaseForeign:           http.StatusConflict,
	api.LeaseAbsent:            http.StatusConflict,
	api.NameTaken:              http.StatusConflict,
	api.Halted:                 http.StatusConflict,
	api.Draining:               http.StatusConflict,
	api.NotCancellable:         http.StatusConflict,
	api.NotPending:             http.StatusConflict,
	api.NotRunning:             http.StatusConflict,
	api.OperatorNotConfirmed:   http.StatusConflict,
	api.HandoverMissing:        http.StatusConflict,
	api.HandoverEmpty:          http.StatusConflict,
	api.HandoverStale:          http.StatusConflict,
	api.RollAlreadyRunning:     http.StatusConflict,
	api.WouldDeadlock:          http.StatusConflict,
	api.CheckpointFailed:       http.StatusConflict,
	api.RestoreFailed:          http.StatusConflict,
	api.TooLarge:               http.StatusRequestEntityTooLarge,
	api.TooMany:                http.StatusTooManyRequests,
	api.EngineRefused:          http.StatusBadGateway,
	api.StoreUnavailable:       http.StatusServiceUnavailable,
	api.EngineUnavailable:      http.StatusServiceUnavailable,
}

// statusClientGone appears only in the metrics, since the client has left.
const statusClientGone = 499

// fail sends err as an api.Problem, and logs or audits it.
func (r *request) fail(err error) {
	s, w := r.server, r.Response()
	if w.Committed {
		if r.Request().Context().Err() == nil || errors.Is(err, os.ErrDeadlineExceeded) { // else the client left
			s.cfg.Log.Warn().Err(err).Str("route", r.route.pattern).Msg("a stream was cut")
		}
		panic(http.ErrAbortHandler) // breaks the connection, so that the client cannot mistake half a backup for a whole one
	}
	if errors.Is(err, context.Canceled) {
		w.WriteHeader(statusClientGone)
		return
	}
	refusal := api.Error{Code: api.Internal, Message: "drover failed unexpectedly: its log has the cause"}
	if coded, ok := errors.AsType[*api.Error](err); ok {
		refusal = *coded
		refusal.Message = err.Error()
	}
	switch {
	case refusal.Code == api.Internal:
		s.cfg.Log.Error().Err(err).Str("route", r.route.pattern).Msg("a request failed")
	case r.caller.Name == "":
		s.sampled.Warn().Str("route", r.route.pattern).Str("from", r.Request().RemoteAddr).Str("code", string(refusal.Code)).Msg("refused a request that had no valid token")
	}
	if r.audited(refusal.Code) && !errors.Is(err, errShuttingDown) {
		r.auditRefusal(refusal)
	}
	status, known := statuses[refusal.Code]
	if !known {
		status = http.StatusInternalServerError
	}
	writeProblem(w, status, refusal)
}

// audited reports whether a refusal goes into the audit log. Refusals of ordinary locks do not, because that
// is how a lock works. Nor do failed reads that the caller was allowed to make.
func (r *request) audited(code api.Code) bool {
	switch {
	case r.caller.Name == "" || code == api.Unauthenticated:
		return false
	case code == api.Forbidden:
		return true
	case r.route.action == api.ActionLock:
		return r.force || r.reservedKey()
	}
	return r.route.action != ""
}

func (r *request) reservedKey() bool {
	return len(r.lockKey) <= api.MaxLockKey && locks.Reserved(r.lockKey)
}

// auditRefusal names only an agent or an operation that exists, so that made-up names cannot get
// round the limit on repeated refusals and flood the log.
func (r *request) auditRefusal(refusal api.Error) {
	sup := r.server.cfg.Supervisor
	e := api.Entry{
		Actor: r.caller.Name, Action: cmp.Or(r.route.action, actionRead), Outcome: api.Refused,
		Details: api.Details{Code: string(refusal.Code), Owner: refusal.Holder, Force: r.force},
	}
	if r.reservedKey() {
		e.Details.Key = r.lockKey
	}
	if name := r.param("name"); name != "" && e.Action != api.ActionToken {
		if agent, err := sup.Agents.Get(name); err == nil {
			e.Agent = agent.Name
		}
	}
	if id := r.param("id"); id != "" {
		if op, err := sup.Operations.Get(r.caller, id); err == nil {
			e.Agent, e.Operation = op.Agent, op.ID
		}
	}
	r.server.cfg.Audit.Refusal(e)
}

// unrouted answers a request that matches no route.
func (s *Server) unrouted(err error, c echo.Context) {
	w := c.Response()
	s.prepare(w)
	if errors.Is(err, echo.ErrMethodNotAllowed) {
		writeProblem(w, http.StatusMethodNotAllowed, *api.Invalidf("method", "this path takes %s", w.Header().Get(echo.HeaderAllow)))
		return
	}
	what := "no such route"
	if api.HasEmptySegment(c.Request().URL.EscapedPath()) {
		what = "a name or an ID in the path is empty, or there is no such route"
	}
	writeProblem(w, http.StatusNotFound, *api.Errorf(api.NotFound, "%s: %s/openapi.json lists the routes", what, api.Prefix))
}

func writeProblem(w http.ResponseWriter, status int, e api.Error) {
	if status == http.StatusUnauthorized {
		w.Header().Set(echo.HeaderWWWAuthenticate, `Bearer realm="drover"`)
	}
	_ = writeJSON(w, status, mediaProblem, api.Problem{ // strings and a number always encode
		Type: "about:blank", Title: http.StatusText(status), Status: status,
		Detail: e.Message, Code: e.Code, Field: e.Field, Operation: e.Operation, Holder: e.Holder,
	})
}
