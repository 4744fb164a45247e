package engine_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/versions"
	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/engine"
)

// mockEngine answers on loopback as an engine of any version would.
type mockEngine struct {
	*httptest.Server
	routes *http.ServeMux // by the path without its version

	mu             sync.Mutex
	oldest, newest string
	calls          []string
}

// newMockEngine returns a mock that has not been started.
func newMockEngine(t *testing.T, oldest, newest string) *mockEngine {
	m := &mockEngine{routes: http.NewServeMux(), oldest: oldest, newest: newest}
	m.Server = httptest.NewUnstartedServer(m)
	t.Cleanup(m.Close)
	m.answer("/_ping", http.StatusOK, "")
	m.answer("/version", http.StatusOK, `{"Version": "mock", "Os": "linux", "Arch": "amd64"}`)
	m.answer("/containers/json", http.StatusOK, `[]`)
	return m
}

func (m *mockEngine) answer(pattern string, status int, body string) {
	m.routes.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = fmt.Fprint(w, body)
	})
}

func (m *mockEngine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	oldest, newest := m.oldest, m.newest
	m.calls = append(m.calls, r.URL.Path)
	m.mu.Unlock()
	w.Header().Set("Api-Version", newest)
	if rest, versioned := strings.CutPrefix(r.URL.Path, "/v1."); versioned {
		minor, path, _ := strings.Cut(rest, "/")
		if versions.LessThan("1."+minor, oldest) || versions.GreaterThan("1."+minor, newest) {
			http.Error(w, "client version 1."+minor+" is not supported", http.StatusBadRequest)
			return
		}
		r.URL.Path = "/" + path
	}
	m.routes.ServeHTTP(w, r)
}

func (m *mockEngine) become(oldest, newest string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.oldest, m.newest = oldest, newest
}

// called returns the paths asked for since it was last called.
func (m *mockEngine) called() (calls []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	calls, m.calls = m.calls, nil
	return calls
}

func (m *mockEngine) host() string { return "tcp://" + m.Listener.Addr().String() }

// connect starts the mock, and returns a client of it.
func (m *mockEngine) connect(t *testing.T) *engine.Docker {
	m.Start()
	emptyDockerConfig(t)
	t.Setenv("DOCKER_HOST", m.host())
	return newDocker(t)
}

func newDocker(t *testing.T) *engine.Docker {
	d := engine.New(zerolog.Nop())
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// emptyDockerConfig hides the user's own settings, and returns the folder that takes their place.
func emptyDockerConfig(t *testing.T) string {
	for _, name := range []string{"HOST", "CONTEXT", "API_VERSION", "TLS", "TLS_VERIFY", "CERT_PATH", "AUTH_CONFIG"} {
		t.Setenv("DOCKER_"+name, "")
	}
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	return dir
}
