package web

import (
	"context"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"
)

// The media types of replies.
const (
	mediaJSON    = "application/json"
	mediaProblem = "application/problem+json"
	mediaText    = "text/plain; charset=utf-8"
	mediaMetrics = "text/plain; version=0.0.4; charset=utf-8"
	mediaLines   = "application/x-ndjson"
	mediaEvents  = "text/event-stream"
	mediaTar     = "application/x-tar"
	mediaBinary  = "application/octet-stream"
)

// stream is a reply of any length. Its headers wait for the first write, so that an early failure
// is still a problem with its status. Each write has a deadline, which drops a client that has
// stopped reading; between writes there is none, so a quiet stream stays open.
type stream struct {
	r        *request
	media    string
	filename string // makes it a download
	live     bool   // each write is sent at once
}

func (s *stream) Write(p []byte) (int, error) {
	if s.r.ctx.Err() != nil {
		return 0, context.Cause(s.r.ctx)
	}
	w := s.r.Response()
	s.begin()
	s.r.server.limitWrite(w)
	n, err := w.Write(p)
	if err != nil || !s.live {
		return n, err
	}
	control := http.NewResponseController(w.Writer)
	if err := control.Flush(); err != nil {
		return n, err
	}
	return n, control.SetWriteDeadline(time.Time{})
}

// goLive sends the headers now, and from then on each write.
func (s *stream) goLive() error {
	s.live = true
	_, err := s.Write(nil)
	return err
}

// end leaves a deadline for what net/http writes after the handler has returned.
func (s *stream) end() {
	s.begin()
	s.r.server.limitWrite(s.r.Response())
}

func (s *stream) begin() {
	w := s.r.Response()
	if w.Committed {
		return
	}
	w.Header().Set(echo.HeaderContentType, s.media)
	w.Header().Set("X-Accel-Buffering", "no") // nginx would otherwise hold events back
	if s.filename != "" {
		w.Header().Set(echo.HeaderContentDisposition, `attachment; filename="`+s.filename+`"`)
	}
	w.WriteHeader(http.StatusOK)
}
