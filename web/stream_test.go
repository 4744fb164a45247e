package web

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/server/auth"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
)

// follow returns once a stream's headers have come.
func (s *site) follow(token, path string, headers ...string) *http.Response {
	s.t.Helper()
	resp := must(s.http.Do(s.newRequest(token, "GET "+path, "", headers...)))
	s.t.Cleanup(func() { _ = resp.Body.Close() })
	if resp.StatusCode != http.StatusOK {
		s.t.Fatalf("%s: %s", path, resp.Status)
	}
	return resp
}

type lines struct {
	t testing.TB
	*bufio.Scanner
}

func (s *site) events(token, path string, headers ...string) lines {
	return lines{s.t, bufio.NewScanner(s.follow(token, path, headers...).Body)}
}

// until returns the next line that holds text.
func (l lines) until(text string) string {
	l.t.Helper()
	for l.Scan() {
		if strings.Contains(l.Text(), text) {
			return l.Text()
		}
	}
	l.t.Fatalf("the stream ended before %q: %v", text, l.Err())
	return ""
}

// dial sends raw text, and leaves the connection open.
func (s *site) dial(text string) net.Conn {
	conn := must(net.Dial("tcp", strings.TrimPrefix(s.url, "http://")))
	s.t.Cleanup(func() { _ = conn.Close() })
	must(0, conn.SetDeadline(time.Now().Add(patience)))
	must(io.WriteString(conn, text))
	return conn
}

// fill appends n entries to the audit log.
func (s *site) fill(n int, entry func(i int) api.Entry) {
	cfg := s.server.cfg
	for done := 0; done < n; done += 1000 {
		must(0, cfg.Store.Update(func(tx *store.Tx) (err error) {
			for i := done; i < min(n, done+1000) && err == nil; i++ {
				err = cfg.Audit.Append(tx, entry(i))
			}
			return err
		}))
	}
}

func note(text string) func(int) api.Entry {
	return func(int) api.Entry {
		return api.Entry{Actor: "test", Action: "note", Details: api.Details{Message: text}}
	}
}

func TestEventsResumeWithNoGapAndNoRepeat(t *testing.T) {
	s := newSite(t, options{})
	s.fill(250, note("line\n\nid: 1\n"))
	head := s.server.cfg.Audit.Head()
	streams := map[uint64][]lines{
		0: {s.events(s.viewer, "/events", "Last-Event-ID", "0")},
		7: {s.events(s.viewer, "/events?after=7"), s.events(s.viewer, "/events?after=1", "Last-Event-ID", "7")},
		// With no ID, or one from before a restore, a stream begins at the present.
		head: {s.events(s.viewer, "/events"), s.events(s.viewer, "/events", "Last-Event-ID", "99999")},
	}
	for range 5 {
		s.fill(1, note("live"))
	}
	for after, all := range streams {
		for _, stream := range all {
			for seq := after + 1; seq <= head+5; seq++ {
				if id, data := stream.until("id: "), stream.until("data: "); id != fmt.Sprint("id: ", seq) || !strings.Contains(data, fmt.Sprintf(`"seq":%d,`, seq)) {
					t.Fatalf("after %d: got %s with %s, want %d", after, id, data, seq)
				}
			}
		}
	}
}

func TestEventsHintAtEachKindOfChange(t *testing.T) {
	s := newSite(t, options{})
	for what, change := range map[string]func(){
		"agents":     func() { s.addAgent("scout") },
		"operations": func() { s.finish(s.operator, "POST /fleet/restart", `{"dry_run": true}`) },
		"locks":      func() { s.call(s.operator, "POST /locks/acquire", `{"key": "k"}`) },
	} {
		stream := s.events(s.viewer, "/events")
		change()
		stream.until(`data: {"what":"` + what + `"}`)
	}
	stream := s.events(s.viewer, "/events")
	s.finish(s.operator, "POST /fleet/halt", "")
	stream.until(`data: {"what":"status"}`)
}

func TestLogsArePlainTextAndAFollowBeginsAtOnce(t *testing.T) {
	s := newSite(t, options{})
	s.addAgent("scout")
	s.engine.Print("scout", "<html>\x1b[31m")
	r := s.call(s.operator, "GET /agents/scout/logs?tail=1", "").want(http.StatusOK)
	if r.body != "<html>\x1b[31m\n" || r.Header.Get("Content-Type") != mediaText || r.Header.Get("X-Content-Type-Options") != "nosniff" {
		t.Errorf("got %q with %v", r.body, r.Header)
	}
	s.follow(s.operator, "/agents/scout/logs?follow=true&tail=0")
	s.events(s.operator, "/agents/scout/logs?follow=true&tail=all").until("hello")
	s.call(s.operator, "GET /agents/nobody/logs?follow=true", "").refused(api.NotFound)

	cut := s.follow(s.operator, "/agents/scout/logs?follow=true")
	s.engine.Down()
	if _, err := io.ReadAll(cut.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a stream that was cut ended with %v", err)
	}
	s.call(s.operator, "GET /agents/scout/logs?follow=true", "").refused(api.EngineUnavailable)
}

func TestAClientThatStallsMidRequestIsDropped(t *testing.T) {
	s := newSite(t, options{stall: 3 * time.Second})
	s.call(s.admin, "POST /locks/acquire", `{"key": "held", "ttl": "1h"}`).want(http.StatusOK)
	waiting, stream := s.later(s.operator, "POST /locks/acquire", `{"key": "held", "wait": "1h"}`), s.events(s.viewer, "/events")
	s.awaitWaiters("held", 1)
	head := "POST " + api.Prefix + "/locks/acquire HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n"
	stalled := []net.Conn{s.dial(""), s.dial(head), s.dial(head + "\r\n{"), s.dial(head + "Authorization: Bearer " + s.admin + "\r\n\r\n" + `{"key": "k"}`)}
	s.call(s.operator, "POST /locks/acquire", `{"key": "k"}`).want(http.StatusOK)
	for i, conn := range stalled {
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("client %d was never dropped", i)
		}
	}

	// The wait and the stream are older than those time-outs, and live on.
	s.call(s.admin, "POST /locks/release", `{"key": "held", "force": true}`).want(http.StatusOK)
	waiting().want(http.StatusOK)
	stream.until(`"outcome":"broken"`)
}

func TestAClientThatNeverReadsHoldsUpNobodyAndIsDropped(t *testing.T) {
	s := newSite(t, options{write: 3 * time.Second})
	s.fill(1000, note(strings.Repeat("x", 8000))) // more than the kernel buffers
	quiet := s.events(s.viewer, "/events")
	paths := []string{"/events?after=0", "/audit/export", "/backup"}
	for _, path := range paths {
		s.dial("GET " + api.Prefix + path + " HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer " + s.admin + "\r\n\r\n")
	}
	s.fill(200, note(strings.Repeat("x", 8000))) // the file can still grow
	s.addAgent("scout")
	quiet.until(`"action":"put"`)
	s.eventually("each stream is dropped", func() bool { return strings.Count(s.log.String(), "a stream was cut") == len(paths) })
	s.fill(1, note("still here"))
	quiet.until("still here")
}

func TestAWaiterThatLeavesIsNeverGrantedTheLease(t *testing.T) {
	s := newSite(t, options{})
	s.call(s.admin, "POST /locks/acquire", `{"key": "k", "ttl": "1h"}`).want(http.StatusOK)
	const body = `{"key": "k", "ttl": "1h", "wait": "1h"}`
	conn := s.dial(fmt.Sprintf("POST %s/locks/acquire HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", api.Prefix, s.operator, len(body), body))
	s.awaitWaiters("k", 1)
	must(0, conn.Close())
	s.awaitWaiters("k", 0)
	s.call(s.admin, "POST /locks/release", `{"key": "k", "force": true}`).want(http.StatusOK)
	s.call(s.admin, "POST /locks/acquire", `{"key": "k"}`).want(http.StatusOK)
}

func TestShutdownEndsWaitsAndEventStreamsCleanly(t *testing.T) {
	s := newSite(t, options{shutdown: patience})
	s.fill(2000, note(strings.Repeat("x", 8000))) // more than the kernel buffers
	s.call(s.admin, "POST /locks/acquire", `{"key": "k", "ttl": "1h"}`).want(http.StatusOK)
	waiting := s.later(s.operator, "POST /locks/acquire", `{"key": "k", "wait": "1h"}`)
	streams := map[string]*http.Response{"quiet": s.follow(s.viewer, "/events"), "behind": s.follow(s.viewer, "/events?after=0")}
	s.awaitWaiters("k", 1)
	var stopping sync.WaitGroup
	stopping.Go(s.stop)
	defer stopping.Wait()
	if p := waiting().refused(api.StoreUnavailable); !strings.Contains(p.Detail, "shutting down") {
		t.Errorf("got %+v", p)
	}
	for name, stream := range streams {
		if text, err := io.ReadAll(stream.Body); err != nil || len(text) > 0 && !strings.HasSuffix(string(text), "\n\n") {
			t.Errorf("the stream that is %s ended with %v, after %d bytes", name, err, len(text))
		}
	}
}

func TestShutdownDropsAStalledClient(t *testing.T) {
	s := newSite(t, options{stall: time.Hour})
	stalled := s.dial("POST " + api.Prefix + "/apply HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer " + s.admin + "\r\nContent-Length: 9\r\n\r\n{")
	s.call(s.viewer, "GET /agents", "").want(http.StatusOK) // so the earlier connection has been accepted
	s.stop()
	if _, err := io.ReadAll(stalled); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("it was never dropped")
	}
}

func TestABackupAndAnExportAreWhole(t *testing.T) {
	s := newSite(t, options{})
	s.addAgent("scout")
	backup, restored := filepath.Join(t.TempDir(), "backup"), storetest.Path(t)
	must(0, os.WriteFile(backup, []byte(s.call(s.admin, "GET /backup", "").want(http.StatusOK).body), 0o600))
	must(store.Restore(backup, restored))
	if _, ok := must(auth.Open(storetest.OpenAt(t, restored), nil)).Bearer(s.viewer); !ok {
		t.Error("the backup lacks a token")
	}
	export := s.call(s.viewer, "GET /audit/export", "").want(http.StatusOK).body
	if v := must(audit.VerifyExport(strings.NewReader(export))); !v.OK || !strings.Contains(export, `"action":"backup"`) {
		t.Errorf("%+v of %s", v, export)
	}
}
