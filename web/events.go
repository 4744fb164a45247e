package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/drover/drover/internal/api"
)

const (
	pingEvery  = 10 * time.Second
	eventPause = 100 * time.Millisecond // between two batches, so that a burst of changes is one hint
)

// source is something that can change. A hint is the event that tells a client to read it again.
type source struct {
	what    string // the hint, or empty for none
	changed func() <-chan struct{}
	next    <-chan struct{}
}

// feed is one client's event stream. It reads the audit log by its own cursor, so nothing is queued
// for it and a slow client slows only itself.
type feed struct {
	server  *Server
	out     *stream
	cursor  uint64
	sources [5]source
	status  api.Status // when the last hint was sent
	batch   bytes.Buffer
}

func (s *Server) events(r *request, out *stream) error {
	f := &feed{server: s, out: out, sources: [...]source{
		{what: "agents", changed: s.cfg.Supervisor.Agents.Changed},
		{what: "operations", changed: s.cfg.Supervisor.Operations.Changed},
		{what: "locks", changed: s.cfg.Locks.Changed},
		{changed: s.cfg.Audit.Changed},
		{changed: s.cfg.Store.Changed},
	}}
	for i := range f.sources {
		f.sources[i].next = f.sources[i].changed()
	}
	f.statusChanged()
	f.cursor = s.cfg.Audit.Head()
	if last := cmp.Or(r.Request().Header.Get("Last-Event-ID"), r.query.Get("after")); last != "" {
		seq, err := strconv.ParseUint(last, 10, 64)
		if err != nil {
			return api.Invalidf("Last-Event-ID", "it, or ?after, must be the seq of an audit entry")
		}
		f.cursor = min(seq, f.cursor) // a restore moves the head back
	}
	if err := out.goLive(); err != nil {
		return err
	}
	ping := time.NewTicker(pingEvery)
	defer ping.Stop()
	for {
		// Events are written whole and a client resumes by their ID, so a shutdown between two batches cuts nothing.
		if err := f.send(); err != nil && !errors.Is(err, context.Cause(r.ctx)) {
			return err
		}
		select {
		case <-time.After(eventPause):
		case <-r.ctx.Done():
			return nil
		}
		select {
		case <-f.sources[0].next:
		case <-f.sources[1].next:
		case <-f.sources[2].next:
		case <-f.sources[3].next:
		case <-f.sources[4].next:
		case <-ping.C:
			f.batch.WriteString("event: ping\ndata: {}\n\n")
		case <-r.ctx.Done():
			return nil
		}
	}
}

// send writes all that is new. It renews each source before it reads, so no change falls in between.
func (f *feed) send() error {
	for i := range f.sources {
		src := &f.sources[i]
		select {
		case <-src.next:
			src.next = src.changed()
			f.hint(src.what)
		default:
		}
	}
	if f.statusChanged() {
		f.hint("status")
	}
	for f.cursor < f.server.cfg.Audit.Head() {
		page, err := f.server.cfg.Audit.List(api.AuditQuery{After: f.cursor, Limit: api.DefaultPage})
		if err != nil {
			return err
		}
		for _, e := range page.Items {
			data, err := json.Marshal(e)
			if err != nil {
				return err
			}
			fmt.Fprintf(&f.batch, "id: %d\nevent: audit\ndata: %s\n\n", e.Seq, data)
			f.cursor = e.Seq
		}
		if page.Next == "" {
			break
		}
		if _, err := f.batch.WriteTo(f.out); err != nil {
			return err
		}
	}
	_, err := f.batch.WriteTo(f.out)
	return err
}

func (f *feed) hint(what string) {
	if what != "" {
		fmt.Fprintf(&f.batch, "event: changed\ndata: {\"what\":%q}\n\n", what)
	}
}

func (f *feed) statusChanged() bool {
	was := f.status
	f.status = f.server.currentStatus()
	f.status.Time = time.Time{}
	return !reflect.DeepEqual(was, f.status)
}
