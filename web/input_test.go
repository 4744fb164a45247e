package web

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
)

func TestBadInputNamesItsFieldAndChangesNothing(t *testing.T) {
	s := newSite(t, options{})
	s.addAgent("scout")
	state := func() (all string) {
		for _, path := range []string{"/operations", "/locks", "/tokens"} {
			all += s.call(s.admin, "GET "+path, "").body
		}
		return all + read[api.Agent](s, s.admin, "/agents/scout").ContainerID
	}
	before := state()
	for _, c := range []struct{ target, body, field, says string }{
		{"POST /agents/scout/stop", `{"force": tru}`, "body", "byte 14"},
		{"POST /agents/scout/stop", `{"force": true`, "body", "not JSON"},
		{"POST /agents/scout/stop", `{} {}`, "body", "more follows"},
		{"POST /agents/scout/stop", `{}}`, "body", "more follows"},
		{"POST /agents/scout/stop", `force=true`, "body", "not JSON"},
		{"POST /agents/scout/stop", `[]`, "body", "object"},
		{"POST /agents/scout/stop", `{"froce": true}`, "froce", "unknown field"},
		{"POST /agents/scout/stop", `{"force": "yes"}`, "force", "true or false"},
		{"POST /agents/scout/stop", `{"stop_timeout": 30}`, "stop_timeout", "duration"},
		{"POST /agents/scout/stop", `{"stop_timeout": "-1s"}`, "stop_timeout", "negative"},
		{"POST /agents/scout/stop?wait=soon", "", "wait", "duration"},
		{"POST /agents/scout/stop?wait=61m", "", "wait", "1h"},
		{"POST /agents/scout/stop?wait=%zz", "", "query", "escape"},
		{"DELETE /agents/scout?kep", "", "kep", "unknown query parameter"},
		{"DELETE /agents/scout?keep=maybe", "", "keep", "true or false"},
		{"DELETE /agents/scout", `{"keep": true}`, "keep", "unknown field"},
		{"POST /fleet/restart?dry_run=true", "", "dry_run", "unknown query parameter"},
		{"POST /fleet/restart", `{"parallel": 1.5}`, "parallel", "whole number"},
		{"POST /fleet/restart", `{"parallel": -1}`, "parallel", ""},
		{"POST /fleet/restart", `{"agents": "scout"}`, "agents", "array"},
		{"POST /fleet/halt", `{"project": "lab"}`, "project", "unknown field"},
		{"PUT /agents/no%20such%2Fname", `{"image": "x"}`, "name", ""},
		{"PUT /agents/new", `{"image": "x", "imagee": "x"}`, "", "imagee"},
		{"PUT /agents/new", `{"image": "x", "x-drover": {"min_uptime": "soon"}}`, "", "min_uptime"},
		{"PUT /agents/new", "", "", "image"},
		{"POST /apply", "", "", "project"},
		{"POST /agents/scout/messages", "{\"text\": \"caf\xe9\"}", "body", "UTF-8"},
		{"POST /locks/acquire", `{}`, "key", ""},
		{"POST /locks/acquire", `{"key": "` + strings.Repeat("k", 257) + `"}`, "key", "256"},
		{"POST /locks/acquire", `{"key": "k", "ttl": "25h"}`, "ttl", "24h"},
		{"POST /locks/acquire", `{"key": "k", "ttl": "0s"}`, "ttl", "100ms"},
		{"POST /locks/refresh", `{"key": "k", "token": "t", "ttl": "0s"}`, "ttl", "100ms"},
		{"POST /locks/acquire", `{"key": "k", "wait": "2h"}`, "wait", "1h"},
		{"POST /tokens", `{"name": "ci", "role": "root"}`, "role", "viewer"},
		{"GET /audit?after=-1", "", "after", "whole number"},
		{"GET /audit?limit=0", "", "limit", "at least 1"},
		{"GET /audit?since=yesterday", "", "since", "time"},
		{"GET /audit?agnet=scout", "", "agnet", "unknown query parameter"},
		{"GET /operations?state=done", "", "state", "succeeded"},
		{"GET /agents/scout/logs?tail=some", "", "tail", "whole number"},
		{"GET /events?after=x", "", "Last-Event-ID", "seq"},
	} {
		r := s.call(s.admin, c.target, c.body)
		p := as[api.Problem](r)
		if p.Code != api.Invalid || c.field != "" && p.Field != c.field || !strings.Contains(p.Detail, c.says) || !strings.Contains(p.Detail, c.field) {
			t.Errorf("%s %.50s: got %d %s", c.target, c.body, r.StatusCode, r.body)
		}
	}
	if after := state(); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

func TestABodyPastTheLimitIsRefusedAndTheLimitNamed(t *testing.T) {
	s := newSite(t, options{})
	s.addAgent("scout")
	padded := func(body string, size int) string { return body + strings.Repeat(" ", size-len(body)) }
	s.call(s.admin, "POST /locks/acquire", padded(`{"key": "k"}`, api.MaxBody)).want(http.StatusOK)
	s.call(s.admin, "POST /apply", padded(`{"x": 1}`, api.MaxBody+1)).refused(api.Invalid)
	if p := s.call(s.admin, "POST /agents/scout/messages", `{"text": "`+strings.Repeat("x", api.MaxMessage+1)+`"}`).refused(api.TooLarge); !strings.Contains(p.Detail, "256") {
		t.Errorf("got %+v", p)
	}

	// A declared length is refused before any of the body is sent.
	for path, want := range map[string]string{"/apply": "8 MiB", "/locks/acquire": "1 MiB"} {
		conn := s.dial("POST " + api.Prefix + path + " HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer " + s.admin + "\r\nContent-Length: 8388609\r\n\r\n")
		if got := string(must(io.ReadAll(conn))); !strings.Contains(got, " 413 ") || !strings.Contains(got, want) {
			t.Errorf("%s: %s", path, got)
		}
	}
	req := s.newRequest(s.admin, "POST /locks/acquire", padded(`{"key": "other"}`, api.MaxBody+1))
	req.ContentLength = -1
	resp := must(s.http.Do(req))
	if err := resp.Body.Close(); err != nil || resp.StatusCode != http.StatusRequestEntityTooLarge {
		t.Errorf("a chunked body: %d, %v", resp.StatusCode, err)
	}
}

func TestASmallBodyThatWouldExpandIsRefusedAndTheLimitNamed(t *testing.T) {
	s := newSite(t, options{})
	apply := func(service string) string { return `{"project": {"name": "lab", "services": {"a": ` + service + `}}}` }
	for limit, service := range map[string]string{
		"20000 published ports": `{"image": "a", "ports": ["1-65535:1-65535"]}`,
		"32 levels":             `{"image": "a", "x-a": ` + strings.Repeat("[", 9000) + strings.Repeat("]", 9000) + `}`,
	} {
		for target, body := range map[string]string{"POST /apply": apply(service), "PUT /agents/scout": service} {
			if p := s.call(s.admin, target, body).refused(api.TooLarge); !strings.Contains(p.Detail, limit) {
				t.Errorf("%s: got %+v, want the limit of %s", target, p, limit)
			}
		}
	}
	if p := s.call(s.admin, "POST /apply", `{"inactive": [`+strings.Repeat(`"",`, 200_001)+`""]}`).refused(api.TooLarge); !strings.Contains(p.Detail, "200000 values") {
		t.Errorf("got %+v", p)
	}
	if err := decodeJSON([]byte(`{"key": "\"`+strings.Repeat(",", 200_001)+`"}`), new(api.AcquireRequest)); err != nil {
		t.Errorf("commas in a string: %v", err)
	}
}

func TestABodyIsReadAsPeopleSaveIt(t *testing.T) {
	const clean = "{\n \"key\": \"café\"\n}\n"
	utf16 := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean))
	for _, body := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), utf16} {
		var req api.AcquireRequest
		if err := decodeJSON([]byte(body), &req); err != nil || req.Key != "café" {
			t.Errorf("%q: %+v, %v", body, req, err)
		}
	}
}

func TestAKeyIsAnyText(t *testing.T) {
	s := newSite(t, options{})
	for _, key := range []string{"a/b/../c", " with spaces ", "déjà 🔒", "<script>&amp;", "50%25+?x=#y", "\x1b[2J\nline", strings.Repeat("é", 128)} {
		body := `{"key": ` + quoted(key)
		lease := as[api.Lease](s.call(s.operator, "POST /locks/acquire", body+"}", "Content-Type", "application/x-www-form-urlencoded").want(http.StatusOK))
		if p := s.call(s.admin, "POST /locks/acquire?wait=1ms", body+"}").refused(api.LeaseHeld); p.Holder != "olga" {
			t.Errorf("%q is held by %+v", key, p)
		}
		if listed := read[api.List[api.Lease]](s, s.viewer, "/locks?prefix="+url.QueryEscape(key)).Items; len(listed) != 1 || listed[0].Key != key {
			t.Errorf("%q is listed as %+v", key, listed)
		}
		s.call(s.operator, "POST /locks/refresh", body+`, "token": "wrong"}`).refused(api.LeaseForeign)
		body += `, "token": "` + lease.Token + `"}`
		if !as[api.Released](s.call(s.operator, "POST /locks/release", body)).Released {
			t.Errorf("%q was not released", key)
		}
		s.call(s.operator, "POST /locks/refresh", body).refused(api.LeaseAbsent)
	}
}

func TestAWrongPathOrMethodIsAProblem(t *testing.T) {
	s := newSite(t, options{})
	s.call(s.admin, "GET /agnets", "").refused(api.NotFound)
	s.call(s.admin, "GET /agents/a/b", "").refused(api.NotFound)
	if p := as[api.Problem](s.call(s.admin, "GET /fleet/halt", "").want(http.StatusMethodNotAllowed)); !strings.Contains(p.Detail, "POST") {
		t.Errorf("got %+v", p)
	}
	if page := s.call("", "GET //", "").want(http.StatusOK); page.Header.Get("Content-Security-Policy") == "" {
		t.Error("the page has no content security policy")
	}
	s.call("", "HEAD //healthz", "").want(http.StatusOK)
}

func TestWaitAnswers200AtTheEndAnd202Before(t *testing.T) {
	s := newSite(t, options{})
	scout := s.addAgent("scout")
	s.call(scout, "POST /agents/scout/busy", "").want(http.StatusOK)
	op := "/operations/" + as[api.Operation](s.call(s.operator, "POST /agents/scout/restart?wait=10ms", "").want(http.StatusAccepted)).ID
	s.call(s.viewer, "GET "+op, "").want(http.StatusOK)
	s.call(s.viewer, "GET "+op+"?wait=1ms", "").want(http.StatusAccepted)
	waiting := s.later(s.viewer, "GET "+op+"?wait=1h", "")
	s.call(s.operator, "POST "+op+"/cancel", "").want(http.StatusOK)
	if ended := as[api.Operation](waiting().want(http.StatusOK)); ended.State != api.OpCancelled {
		t.Errorf("got %+v", ended)
	}
	s.call(s.operator, "POST "+op+"/cancel", "").refused(api.NotCancellable)
}

func TestWithAFullDiskReadsAndSignInWorkAndWritesSayWhy(t *testing.T) {
	s := newSite(t, options{})
	s.addAgent("scout")
	storetest.Break(t, s.path)
	s.call(s.operator, "POST /locks/acquire", `{"key": "k"}`).refused(api.StoreUnavailable)
	s.call(s.admin, "POST /tokens", `{"name": "ci", "role": "viewer"}`).refused(api.StoreUnavailable)
	if status := as[api.Status](s.call("", "GET /status", "", s.signIn(`{"token": "`+s.viewer+`"}`)...)); status.Store.OK {
		t.Errorf("got %+v", status)
	}
	s.call("", "GET //healthz", "").want(http.StatusOK)
	if op := s.finish(s.operator, "POST /agents/scout/stop", ""); !op.Degraded {
		t.Errorf("got %+v", op)
	}
}

func FuzzABodyIsRefusedByFieldOrSurvivesARoundTrip(f *testing.F) {
	for _, seed := range []string{"", "null", `{"parallel": 2, "agents": ["a"]}`, `{"registry_auth": {"r": {"user": 1}}}`, "\xff\xfe{\x00}\x00", `{"": 1}`, `{} x`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var first, second api.FleetRequest
		if err := decodeJSON(body, &first); err != nil {
			if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Code != api.Invalid || strings.Contains(refusal.Message, "RunOptions.") && !strings.Contains(string(body), "RunOptions") {
				t.Errorf("refused with %v", err)
			}
			return
		}
		encoded := must(json.Marshal(first))
		if err := decodeJSON(encoded, &second); err != nil || !reflect.DeepEqual(encoded, must(json.Marshal(second))) {
			t.Errorf("%s came back as %+v, %v", encoded, second, err)
		}
	})
}

func FuzzAQueryValueIsRefusedOrWithinItsLimits(f *testing.F) {
	for _, seed := range []string{"", "0", "-1", "1001", "1h", "1h1ns", "2030-01-02T15:04:05.5+01:00", "9223372036854775808", "true"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		for name, within := range map[string]func(*query) bool{
			"wait":  func(q *query) bool { wait := q.wait(); return wait >= 0 && wait <= api.MaxWait },
			"limit": func(q *query) bool { limit := q.limit(); return limit >= 1 && limit <= api.MaxPage },
			"since": func(q *query) bool { return !q.since().IsZero() || value == "" || strings.HasPrefix(value, "000") },
			"order": func(q *query) bool {
				order := q.choice("order")
				return order == "" || order == "asc" || order == "desc"
			},
		} {
			q := query{Values: url.Values{name: {value}}}
			ok := within(&q)
			if refusal, refused := errors.AsType[*api.Error](q.err); refused && refusal.Field != name || !refused && !ok {
				t.Errorf("%s=%q: %v", name, value, q.err)
			}
		}
	})
}
