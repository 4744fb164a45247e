package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
)

type env map[string]string

// result is what a user would see of a command.
type result struct {
	stdout, stderr string
	code           int
}

func (e env) lookup(name string) (string, bool) {
	value, set := e[name]
	return value, set
}

// drover runs a command as main does.
func (e env) drover(ctx context.Context, stdin string, args ...string) result {
	var stdout, stderr lockedBuffer
	err := newApp(strings.NewReader(stdin), &stdout, &stderr, e.lookup).run(ctx, args)
	return result{stdout.String(), stderr.String() + Explain(err), ExitCode(err)}
}

func (e env) run(t *testing.T, args ...string) result { return e.drover(t.Context(), "", args...) }

// start runs a command in the background.
func (e env) start(ctx context.Context, args ...string) (wait func() result) {
	done := make(chan result, 1)
	go func() { done <- e.drover(ctx, "", args...) }()
	return sync.OnceValue(func() result { return <-done })
}

// want fails the test unless the command exited with code, and printed each of the phrases on either stream.
func (r result) want(t *testing.T, code int, phrases ...string) result {
	t.Helper()
	if r.code != code {
		t.Fatalf("exit code %d, want %d\nstdout: %s\nstderr: %s", r.code, code, r.stdout, r.stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.stdout+r.stderr, phrase) {
			t.Fatalf("the output lacks %q\nstdout: %s\nstderr: %s", phrase, r.stdout, r.stderr)
		}
	}
	return r
}

type lockedBuffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

// script is an API that gives set replies, for states that a real server shows only in passing.
// A route's replies are used in turn, and its last one for ever.
type script struct {
	mu      sync.Mutex
	replies map[string][]any
	calls   []string // "METHOD /path body"
}

// hangUp is a reply that drops the connection; plain is one that is not JSON.
type (
	hangUp struct{}
	plain  string
)

func scripted(t *testing.T, replies map[string][]any) (env, *script) {
	s := &script{replies: replies}
	server := httptest.NewServer(s)
	server.Config.SetKeepAlivesEnabled(false)
	t.Cleanup(server.Close)
	return env{"DROVER_URL": server.URL, "DROVER_TOKEN": "token", "DROVER_DATA_DIR": t.TempDir()}, s
}

func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	route := r.Method + " " + strings.TrimPrefix(r.URL.Path, api.Prefix)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, strings.TrimSpace(route+" "+string(body)))
	var reply any = struct{}{}
	if queue := s.replies[route]; len(queue) > 0 {
		reply = queue[0]
		s.replies[route] = queue[min(1, len(queue)-1):]
	}
	switch reply := reply.(type) {
	case hangUp:
		panic(http.ErrAbortHandler)
	case nil:
		w.WriteHeader(http.StatusNoContent)
	case plain:
		_, _ = io.WriteString(w, string(reply))
	case *api.Error:
		w.WriteHeader(http.StatusConflict)
		_ = json.NewEncoder(w).Encode(api.Problem{Code: reply.Code, Detail: reply.Message})
	default:
		_ = json.NewEncoder(w).Encode(reply)
	}
}

// changes lists the requests that were not reads.
func (s *script) changes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []string
	for _, call := range s.calls {
		if !strings.HasPrefix(call, "GET") {
			found = append(found, call)
		}
	}
	return found
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func awaitFile(t *testing.T, path string) (content string) {
	t.Helper()
	eventually(t, filepath.Base(path)+" is written", func() bool {
		raw, _ := os.ReadFile(path)
		content = strings.TrimSpace(string(raw))
		return content != ""
	})
	return content
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
