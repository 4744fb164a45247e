package web

import (
	"bytes"
	"context"
	"encoding/json"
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

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/server/auth"
	"github.com/drover/drover/internal/server/notify"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor"
)

const (
	patience = 2 * time.Minute
	image    = "example/agent"
)

// site is a whole drover on loopback: the real store and supervisor, over the fake engine.
type site struct {
	t       testing.TB
	server  *Server
	engine  *enginetest.Fake
	path    string // of the store
	volumes string // the fake engine's, once an agent has data
	url     string
	http    *http.Client
	stop    func()
	log     transcript
	heard   transcript // every reply that call has read

	admin, operator, viewer string // tokens
}

type options struct {
	publicURL string
	notify    []string
	write     time.Duration // in place of the write time-out
	stall     time.Duration // in place of the time-outs for reading
	shutdown  time.Duration // in place of the time that a shutdown gives to open requests
}

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (tr *transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.Write(p)
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSite(t testing.TB, opts options) *site {
	t.Helper()
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	s := &site{t: t, engine: enginetest.NewFake(), path: storetest.Path(t), volumes: t.TempDir()}
	t.Cleanup(s.engine.Close)
	s.engine.Build(image, enginetest.Behaviour{Output: "hello"})
	cfg := s.open(opts)
	s.server = must(New(cfg))
	if opts.write > 0 {
		s.server.timeouts.write = opts.write
	}
	if opts.stall > 0 {
		s.server.timeouts.header, s.server.timeouts.request = opts.stall, opts.stall
	}
	if opts.shutdown > 0 {
		s.server.timeouts.shutdown = opts.shutdown
	}

	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	s.url, s.http = "http://"+listener.Addr().String(), &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: patience}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { cfg.Notify.Run(ctx) })
	running.Go(func() {
		if err := s.server.Serve(ctx, listener); err != nil {
			t.Error(err)
		}
	})
	s.stop = func() { cancel(); running.Wait() }
	t.Cleanup(func() {
		s.http.CloseIdleConnections()
		s.stop()
		if v, err := cfg.Audit.Verify(context.Background()); err != nil || !v.OK {
			t.Errorf("the audit chain: %+v, %v", v, err)
		}
		if strings.Contains(s.log.String(), "panic") {
			t.Errorf("the log holds a panic:\n%s", &s.log)
		}
	})
	return s
}

// open wires the parts together as `serve` does.
func (s *site) open(opts options) Config {
	log := zerolog.New(&s.log)
	cfg := Config{Store: storetest.OpenAt(s.t, s.path), Log: log, Version: "test", PublicURL: opts.publicURL}
	cfg.Audit = must(audit.Open(cfg.Store, audit.Options{Log: log}))
	s.t.Cleanup(cfg.Audit.Close)
	cfg.Locks = must(locks.Open(cfg.Store, locks.Options{Log: log, Audit: cfg.Audit.Append}))
	s.t.Cleanup(cfg.Locks.Close)
	cfg.Auth = must(auth.Open(cfg.Store, cfg.Audit))
	s.admin = must(cfg.Auth.ResetAdmin(filepath.Join(filepath.Dir(s.path), "admin.token")))
	by := api.Caller{Name: "admin"}
	s.operator = must(cfg.Auth.Create(by, api.TokenRequest{Name: "olga", Role: api.Operator})).Token
	s.viewer = must(cfg.Auth.Create(by, api.TokenRequest{Name: "vic", Role: api.Viewer})).Token
	cfg.Notify = must(notify.New(cfg.Store, cfg.Audit, log, opts.notify, opts.publicURL))
	cfg.Supervisor = must(supervisor.New(supervisor.Config{
		Store: cfg.Store, Locks: cfg.Locks, Audit: cfg.Audit, Engine: s.engine.Client(nil), Log: log, AgentDir: os.TempDir(),
		CheckpointDir: filepath.Join(filepath.Dir(s.path), "checkpoints"),
	}))
	cfg.Supervisor.Start()
	s.t.Cleanup(cfg.Supervisor.Close)
	return cfg
}

type reply struct {
	t testing.TB
	*http.Response
	body string
}

// newRequest takes "METHOD /path", where the path is under the API's prefix unless it begins with two slashes.
// Headers are names and values in turn.
func (s *site) newRequest(token, target, body string, headers ...string) *http.Request {
	method, path, _ := strings.Cut(target, " ")
	if strings.HasPrefix(path, "//") {
		path = path[1:]
	} else {
		path = api.Prefix + path
	}
	req := must(http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body)))
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
		if headers[i] == "Host" {
			req.Host = headers[i+1]
		}
	}
	return req
}

// call makes a request, and holds its reply to the OpenAPI document.
func (s *site) call(token, target, body string, headers ...string) reply {
	s.t.Helper()
	return s.later(token, target, body, headers...)()
}

// later is call in the background. Its result waits for the reply.
func (s *site) later(token, target, body string, headers ...string) func() reply {
	req := s.newRequest(token, target, body, headers...)
	var resp *http.Response
	done := make(chan error, 1)
	go func() {
		var err error
		resp, err = s.http.Do(req)
		done <- err
	}()
	return func() reply {
		s.t.Helper()
		if err := <-done; err != nil {
			s.t.Fatal(err)
		}
		return s.hear(req, resp)
	}
}

func (s *site) hear(req *http.Request, resp *http.Response) reply {
	s.t.Helper()
	defer func() { _ = resp.Body.Close() }()
	r := reply{t: s.t, Response: resp}
	if resp.Header.Get("Content-Type") != mediaEvents {
		r.body = string(must(io.ReadAll(resp.Body)))
	}
	_, _ = fmt.Fprintln(&s.heard, resp.Header, r.body)
	s.validate(req, r)
	return r
}

func (r reply) want(status int) reply {
	r.t.Helper()
	if r.StatusCode != status {
		r.t.Fatalf("%s %s: got %d, want %d: %.500s", r.Request.Method, r.Request.URL.Path, r.StatusCode, status, r.body)
	}
	return r
}

// refused checks the code, and that the status is that code's.
func (r reply) refused(code api.Code) api.Problem {
	r.t.Helper()
	problem := as[api.Problem](r.want(statuses[code]))
	if problem.Code != code || problem.Status != r.StatusCode || r.Header.Get("Content-Type") != mediaProblem {
		r.t.Fatalf("got %s, want %s", r.body, code)
	}
	return problem
}

func as[T any](r reply) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.body), &value); err != nil {
		r.t.Fatalf("%v in %.500s", err, r.body)
	}
	return value
}

func read[T any](s *site, token, path string) T {
	s.t.Helper()
	return as[T](s.call(token, "GET "+path, "").want(http.StatusOK))
}

func quoted(text string) string { return string(must(json.Marshal(text))) }

// finish starts an operation and waits for it to succeed.
func (s *site) finish(token, target, body string) api.Operation {
	s.t.Helper()
	r := s.call(token, target+"?wait=100s", body).want(http.StatusOK)
	op := as[api.Operation](r)
	if op.State != api.OpSucceeded {
		s.t.Fatalf("%s: %s", target, r.body)
	}
	return op
}

// cooperating is a service with a token, a prompt command that echoes, and a rollover.
func cooperating(extra string) string {
	return `{"image": "` + image + `", ` + extra + ` "x-drover": {"min_uptime": "1ms", "api": true, "prompt": ["/agent", "cat"],
		"may_message": ["writer"], "rollover": {"handover": "/HANDOVER.md", "approval": true}}}`
}

// addAgent returns the new agent's own token.
func (s *site) addAgent(name string) string {
	s.t.Helper()
	s.finish(s.admin, "PUT /agents/"+name, cooperating(""))
	return s.tokenOf(name)
}

func (s *site) tokenOf(agent string) string { return s.engine.Blueprint(agent).Env["DROVER_TOKEN"] }

// signIn returns the headers that the page would send from then on.
func (s *site) signIn(body string) []string {
	s.t.Helper()
	return browserHeaders(s.call("", "POST /session", body).want(http.StatusOK))
}

func browserHeaders(signedIn reply) []string {
	c := signedIn.Cookies()[0]
	return []string{"Cookie", c.Name + "=" + c.Value, api.SecretHeader, as[api.SignedIn](signedIn).Secret}
}

func (s *site) entries(query string) []api.Entry {
	s.t.Helper()
	return read[api.List[api.Entry]](s, s.viewer, "/audit?"+query).Items
}

func (s *site) eventually(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *site) awaitWaiters(key string, n int) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("%d wait for %s", n, key), func() bool {
		return read[api.List[api.Lease]](s, s.viewer, "/locks?prefix="+key).Items[0].Waiters == n
	})
}
