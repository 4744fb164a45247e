package engine_test

import (
	"context"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failWith(t *testing.T, err error, code api.Code, words ...string) {
	t.Helper()
	coded, ok := errors.AsType[*api.Error](err)
	if !ok || coded.Code != code {
		t.Fatalf("got %v (%s), want %s", err, api.CodeOf(err), code)
	}
	for _, word := range words {
		if !strings.Contains(coded.Message, word) {
			t.Errorf("%q does not say %q", coded.Message, word)
		}
	}
}

func putFile(t *testing.T, path, text string) {
	t.Helper()
	succeed(t, os.MkdirAll(filepath.Dir(path), 0o755))
	succeed(t, os.WriteFile(path, []byte(text), 0o755))
}

// putContext stores a context as `docker context create` does, and returns the folder for its TLS files.
func putContext(t *testing.T, dir, name, host string) string {
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	putFile(t, filepath.Join(dir, "contexts/meta", id, "meta.json"), fmt.Sprintf(`{"Name": %q, "Endpoints": {"docker": {"Host": %q}}}`, name, host))
	return filepath.Join(dir, "contexts/tls", id, "docker")
}

func TestTheVersionIsNegotiatedAtBothEnds(t *testing.T) {
	for _, c := range []struct{ oldest, newest, want string }{{"1.12", "1.41", "1.41"}, {"1.44", "1.44", "1.44"}, {"1.44", "1.52", "1.51"}} {
		d := newMockEngine(t, c.oldest, c.newest).connect(t)
		_, err := d.List(t.Context()) // with no Ping before it
		succeed(t, err)
		if info, err := d.Ping(t.Context()); info != (engine.Info{Version: "mock", APIVersion: c.want, Platform: "linux/amd64"}) {
			t.Errorf("an engine of %s to %s: got %+v, %v", c.oldest, c.newest, info, err)
		}
	}
}

func TestAnEngineThatIsTooOldIsRefusedByVersion(t *testing.T) {
	_, err := newMockEngine(t, "1.12", "1.40").connect(t).Ping(t.Context())
	failWith(t, err, api.EngineUnavailable, "1.40", "Docker 20.10")
}

func TestAnUpgradedEngineIsNegotiatedWithAgain(t *testing.T) {
	m := newMockEngine(t, "1.12", "1.41")
	m.answer("/events", http.StatusOK, "") // a stream that ends, as it does when the engine goes
	d := m.connect(t)
	done, err := d.Events(t.Context(), func(engine.Event) {})
	succeed(t, err)
	failWith(t, <-done, api.EngineUnavailable)
	m.become("1.44", "1.52")
	_, err = d.List(t.Context())
	succeed(t, err)
}

func TestPingIsOneCallOnAFreshConnection(t *testing.T) {
	m := newMockEngine(t, "1.12", "1.41")
	d := m.connect(t)
	_, err := d.List(t.Context())
	succeed(t, err)
	m.called()
	_, err = d.Ping(t.Context())
	if calls := m.called(); err != nil || !slices.Equal(calls, []string{"/_ping"}) {
		t.Errorf("a ping made the calls %v: %v", calls, err)
	}

	succeed(t, m.Listener.Close()) // an engine that is shutting down
	_, err = d.List(t.Context())
	succeed(t, err)
	_, err = d.Ping(t.Context())
	failWith(t, err, api.EngineUnavailable, m.host(), "DOCKER_HOST", "Start Docker")
}

func TestWhatMayHaveHappenedIsUnknown(t *testing.T) {
	m := newMockEngine(t, "1.12", "1.41")
	ctx, leave := context.WithCancelCause(t.Context())
	m.routes.HandleFunc("/containers/left/start", func(_ http.ResponseWriter, r *http.Request) {
		leave(api.Errorf(api.Halted, "the caller's own reason"))
		<-r.Context().Done()
	})
	m.routes.HandleFunc("/containers/dropped/start", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	m.routes.HandleFunc("/events", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	m.answer("/containers/proxied/start", http.StatusServiceUnavailable, "no server is available")
	m.answer("/containers/cut/json", http.StatusOK, `{"Id": "cu`)
	m.answer("/containers/refused/start", http.StatusInternalServerError, "port is already allocated")
	d := m.connect(t)

	_, cut := d.Inspect(t.Context(), "cut")
	_, unsubscribed := d.Events(t.Context(), func(engine.Event) {})
	for what, err := range map[string]error{
		"the caller left": d.Start(ctx, "left"), "the connection dropped": d.Start(t.Context(), "dropped"),
		"a proxy lost the engine": d.Start(t.Context(), "proxied"), "the reply was cut": cut, "no subscription": unsubscribed,
	} {
		if !errors.Is(err, engine.ErrUnknown) || api.CodeOf(err) != api.EngineUnavailable {
			t.Errorf("%s: got %v (%s)", what, err, api.CodeOf(err))
		}
	}
	failWith(t, d.Start(t.Context(), "refused"), api.EngineRefused, "port is already allocated")
}

func TestAStopThatLostToTheProcessesOwnExitSucceeds(t *testing.T) {
	m := newMockEngine(t, "1.12", "1.41")
	m.answer("/containers/{id}/stop", http.StatusInternalServerError, "cannot stop container")
	m.answer("/containers/exited/json", http.StatusOK, `{"State": {"Running": false}}`)
	m.answer("/containers/stuck/json", http.StatusOK, `{"State": {"Running": true}}`)
	d := m.connect(t)
	succeed(t, d.Stop(t.Context(), "exited", 0))
	failWith(t, d.Stop(t.Context(), "stuck", 0), api.EngineRefused, "cannot stop container")
}

func TestTheEngineIsFoundAsTheDockerCommandFindsIt(t *testing.T) {
	dir := emptyDockerConfig(t)
	putContext(t, dir, "current", "unix:///current.sock")
	putContext(t, dir, "named", "unix:///named.sock")
	putFile(t, filepath.Join(dir, "config.json"), `{"currentContext": "current"}`)
	for _, c := range []struct{ context, host, want string }{
		{"", "", "unix:///current.sock"},
		{"named", "", "unix:///named.sock"},
		{"named", "unix:///host.sock", "unix:///host.sock"},
		{"", "127.0.0.1:2375", "tcp://127.0.0.1:2375"},
	} {
		t.Setenv("DOCKER_CONTEXT", c.context)
		t.Setenv("DOCKER_HOST", c.host)
		if got := newDocker(t).Endpoint(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}

	system, rootless := filepath.Join(dir, "system.sock"), filepath.Join(dir, "rootless.sock")
	putFile(t, rootless, "")
	if got := engine.SocketHost(system, rootless); got != "unix://"+rootless {
		t.Errorf("without the system's socket: got %s", got)
	}
}

func TestAnEndpointThatCannotBeUsedIsNamed(t *testing.T) {
	dir := emptyDockerConfig(t)
	for _, c := range []struct{ context, host, want string }{
		{"absent", "", "docker context ls"},
		{"", "ssh://127.0.0.1", "SSH"},
		{"", "unix://" + dir + "/absent.sock", dir + "/absent.sock"},
	} {
		t.Setenv("DOCKER_CONTEXT", c.context)
		t.Setenv("DOCKER_HOST", c.host)
		_, err := newDocker(t).Ping(t.Context())
		failWith(t, err, api.EngineUnavailable, c.want)
	}
}

func TestDroverFollowsTheContextOnlyUntilAnEngineAnswers(t *testing.T) {
	dir, first, second := emptyDockerConfig(t), newMockEngine(t, "1.12", "1.41"), newMockEngine(t, "1.12", "1.41")
	first.Start()
	second.Start()
	t.Setenv("DOCKER_CONTEXT", "desktop")
	d := newDocker(t)
	putContext(t, dir, "desktop", first.host())
	_, err := d.Ping(t.Context())
	succeed(t, err)

	putContext(t, dir, "desktop", second.host())
	first.Close()
	for range 2 {
		_, err = d.Ping(t.Context())
		failWith(t, err, api.EngineUnavailable, first.host())
	}
}

func TestTLSIsVerifiedAgainstTheUsersAuthority(t *testing.T) {
	dir, m := emptyDockerConfig(t), newMockEngine(t, "1.12", "1.41")
	m.StartTLS()
	authority := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: m.Certificate().Raw}))

	t.Setenv("DOCKER_CONTEXT", "secure")
	putFile(t, filepath.Join(putContext(t, dir, "secure", m.host()), "ca.pem"), authority)
	_, err := newDocker(t).Ping(t.Context())
	succeed(t, err)

	t.Setenv("DOCKER_HOST", m.host())
	t.Setenv("DOCKER_TLS_VERIFY", "1")
	_, err = newDocker(t).Ping(t.Context())
	failWith(t, err, api.EngineUnavailable, "certificate")
	putFile(t, filepath.Join(dir, "ca.pem"), authority)
	_, err = newDocker(t).Ping(t.Context())
	succeed(t, err)
}

func TestOnTheContainerdStoreADigestDoesNotMakeAnImageRemote(t *testing.T) {
	m := newMockEngine(t, "1.44", "1.53")
	for name, identity := range map[string]string{
		"built": `{"Build": [{"Ref": "x"}]}`, "loaded": `null`,
		"pulled": `{"Pull": [{"Repository": "docker.io/library/pulled"}]}`, "renamed": `{"Pull": [{"Repository": "docker.io/library/pulled"}]}`,
	} {
		m.answer("/images/"+name+"/json", http.StatusOK, fmt.Sprintf(
			`{"Id": %q, "RepoDigests": ["%s@sha256:%064d"], "Descriptor": {}, "Identity": %s}`, name, name, 0, identity))
	}
	d := m.connect(t)
	for name, want := range map[string]bool{"built": false, "loaded": false, "renamed": false, "pulled": true} {
		if image, err := d.Image(t.Context(), name); err != nil || image.FromRemote != want {
			t.Errorf("%s: got %+v, %v", name, image, err)
		}
	}
}

func TestAnOlderContainerdStoreIsUnsureWhereAnImageCameFrom(t *testing.T) {
	m := newMockEngine(t, "1.24", "1.47")
	m.answer("/images/app/json", http.StatusOK, fmt.Sprintf(`{"Id": "app", "RepoDigests": ["app@sha256:%064d"], "Descriptor": {}}`, 0))
	if image, err := m.connect(t).Image(t.Context(), "app"); err != nil || !image.Unsure || image.Pinned("app") == "" {
		t.Errorf("got %+v, %v", image, err)
	}
}

func TestARestartShowsInTheBootMarkerByEitherSign(t *testing.T) {
	m := newMockEngine(t, "1.12", "1.41")
	var bridge atomic.Int64
	m.routes.HandleFunc("/networks/bridge", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintf(w, `{"Id": "%d"}`, bridge.Load()) })
	m.answer("/events", http.StatusOK, "")
	d, seen := m.connect(t), map[string]bool{}
	for _, restart := range []func(){func() {}, func() { bridge.Add(1) }, func() {
		done, err := d.Events(t.Context(), func(engine.Event) {})
		succeed(t, err)
		failWith(t, <-done, api.EngineUnavailable)
	}} {
		restart()
		marker, err := d.Boot(t.Context())
		if err != nil || seen[marker] {
			t.Errorf("got %q, %v after %v", marker, err, seen)
		}
		seen[marker] = true
	}
}
