package engine_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/image"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/test/enginetest"
)

// pullImage pulls, and removes the image when the test ends.
func pullImage(t *testing.T, d *engine.Docker, ref string, auth api.Credentials) engine.Image {
	t.Helper()
	succeed(t, d.Pull(t.Context(), spec.Spec{Image: ref}, auth, nil))
	pulled, err := d.Image(t.Context(), ref)
	succeed(t, err)
	raw := enginetest.Raw(t)
	t.Cleanup(func() { _, _ = raw.ImageRemove(context.Background(), pulled.ID, image.RemoveOptions{Force: true}) })
	return pulled
}

func TestAPrivateImageIsPulledWithALoginUnderAnySpelling(t *testing.T) {
	d, registry := enginetest.Real(t), enginetest.StartRegistry(t)
	config := t.TempDir()
	t.Setenv("DOCKER_CONFIG", config)
	ref := registry.Publish("team/scout", enginetest.Behaviour{})
	wrong := api.Login{Username: registry.Login.Username, Password: "a wrong password"}

	for _, auth := range []api.Credentials{nil, {registry.Host: wrong}, {"127.0.0.1": registry.Login}} {
		err := d.Pull(t.Context(), spec.Spec{Image: ref}, auth, nil)
		failWith(t, err, api.PullFailed, ref, "docker login "+registry.Host)
		if strings.Contains(err.Error(), wrong.Password) {
			t.Errorf("the error holds the password: %v", err)
		}
	}
	for _, missing := range []string{":9", "@sha256:" + strings.Repeat("0", 64)} {
		failWith(t, d.Pull(t.Context(), spec.Spec{Image: ref + missing}, api.Credentials{registry.Host: registry.Login}, nil), api.PullFailed, "does not have that")
	}
	for _, key := range []string{registry.Host, "http://" + registry.Host, "https://" + registry.Host + "/v1/"} {
		if pulled := pullImage(t, d, ref, api.Credentials{key: registry.Login}); !pulled.FromRemote {
			t.Errorf("pulled with a login for %s: %+v", key, pulled)
		}
	}

	putFile(t, filepath.Join(config, "config.json"),
		fmt.Sprintf(`{"auths": {"https://%s/v2/": %s}}`, registry.Host, basic(registry.Login.Username, registry.Login.Password)))
	pulled := pullImage(t, d, ref+":latest", nil)

	own := enginetest.Name()
	succeed(t, d.Tag(t.Context(), pulled.ID, own))
	raw, err := enginetest.Raw(t).ImageInspect(t.Context(), ref)
	succeed(t, err)
	if renamed, err := d.Image(t.Context(), own); err != nil || renamed.FromRemote && raw.Descriptor == nil {
		t.Errorf("under a name of the user's own: %+v, %v", renamed, err)
	}
	_, digest, _ := strings.Cut(raw.RepoDigests[0], "@")
	images, err := d.Images(t.Context(), []string{ref + "@" + digest, ref + ":any@" + digest}, "")
	if err != nil || len(images.IDs) != 2 {
		t.Errorf("by digest: %+v, %v", images, err)
	}
}

func TestAPullThatFailsPartWayFails(t *testing.T) {
	d, registry := enginetest.Real(t), enginetest.StartRegistry(t)
	ref := registry.PublishDamaged("scout")
	var progress []string
	err := d.Pull(t.Context(), spec.Spec{Image: ref}, api.Credentials{registry.Host: registry.Login}, func(line string) { progress = append(progress, line) })
	failWith(t, err, api.PullFailed, ref)
	if slices.Contains(progress, "1 of 1 layers") {
		t.Errorf("progress: %q", progress)
	}
}

func TestAFailureInsideAnHTTP200IsNotHiddenByAnOlderImage(t *testing.T) {
	m := newMockEngine(t, "1.12", "1.41")
	m.answer("/images/registry.example/scout/json", 200, `{"Id": "older"}`)
	m.answer("/images/create", 200, `{"status": "Already exists", "id": "a"} {"status": "Pulling fs layer", "id": "b"} {"errorDetail": {"message": "unknown blob"}}`)
	var last string
	err := m.connect(t).Pull(t.Context(), spec.Spec{Image: "registry.example/scout"}, nil, func(line string) { last = line })
	failWith(t, err, api.PullFailed, "unknown blob")
	if want := "1 of 2 layers"; last != want {
		t.Errorf("the last progress was %q, want %q", last, want)
	}
}

func TestAPulledImageWhoseTagHasMovedOnIsRemovedWhole(t *testing.T) {
	d, registry := enginetest.Real(t), enginetest.StartRegistry(t)
	auth, kept := api.Credentials{registry.Host: registry.Login}, enginetest.Name()+":previous"
	old := pullImage(t, d, registry.Publish("scout", enginetest.Behaviour{}), auth)
	succeed(t, d.Tag(t.Context(), old.ID, kept))
	pullImage(t, d, registry.Publish("scout", enginetest.Behaviour{}), auth)

	id := startAgent(t, d, kept, spec.Process{})
	if removed, err := d.Forget(t.Context(), kept); removed || err != nil {
		t.Errorf("while a container needs it: %v, %v", removed, err)
	}
	succeed(t, d.Stop(t.Context(), id, 0))
	succeed(t, d.Remove(t.Context(), id))
	if removed, err := d.Forget(t.Context(), kept); !removed || err != nil {
		t.Errorf("once nothing needs it: %v, %v", removed, err)
	}
	_, err := d.Image(t.Context(), old.ID)
	failWith(t, err, api.NotFound)
}

func TestARegistryThatIsBusyIsNotBlamedOnTheLogin(t *testing.T) {
	for status, want := range map[int]string{http.StatusTooManyRequests: "is limiting requests", http.StatusServiceUnavailable: "is out of service"} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/v2/" {
					w.WriteHeader(status)
				}
			}))
			defer registry.Close()
			err := enginetest.Real(t).Pull(t.Context(), spec.Spec{Image: registry.Listener.Addr().String() + "/scout"}, nil, nil)
			failWith(t, err, api.PullFailed, want)
			if !errors.Is(err, engine.ErrRegistryBusy) || strings.Contains(err.Error(), "docker login") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAPullThatOnlyRepeatsItselfIsGivenUp(t *testing.T) {
	m := newMockEngine(t, "1.12", "1.41")
	m.routes.HandleFunc("/images/create", func(w http.ResponseWriter, r *http.Request) {
		for n := 0; r.Context().Err() == nil; n++ {
			_, _ = fmt.Fprintf(w, `{"status": "Downloading", "id": "a", "progressDetail": {"current": 7}} {"status": "Retrying in %d seconds", "id": "b"}`, n)
			_ = http.NewResponseController(w).Flush()
			time.Sleep(time.Millisecond)
		}
	})
	d := m.connect(t)
	d.SetPullStall(200 * time.Millisecond)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := d.Pull(ctx, spec.Spec{Image: "registry.example/scout"}, nil, nil); !errors.Is(err, engine.ErrPullStalled) {
		t.Errorf("got %v", err)
	}
}
