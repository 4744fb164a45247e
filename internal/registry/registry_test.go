package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/test/enginetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func clientWith(login api.Login, warnings ...string) *Client {
	return New(func(string, api.Credentials) (api.Login, []string) { return login, warnings })
}

func open(t *testing.T, login api.Login, image string) *Repository {
	t.Helper()
	r, err := clientWith(login).Open(t.Context(), image, nil)
	check(t, err)
	return r
}

func tagsOf(ctx context.Context, c *Client, image string) ([]string, error) {
	r, err := c.Open(ctx, image, nil)
	if err != nil {
		return nil, err
	}
	return r.Tags(ctx)
}

func wantFailure(t *testing.T, err error, cause Cause, text string) *Error {
	t.Helper()
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Cause != cause || !strings.Contains(e.Error(), text) {
		t.Fatalf("got %#v, want the cause %s and the words %q", err, cause, text)
	}
	return e
}

func serve(t *testing.T, handler http.HandlerFunc) (host string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func proxyTo(real *enginetest.Registry) *httputil.ReverseProxy {
	return httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: real.Host})
}

func TestLoginsAndMissingNames(t *testing.T) {
	real := enginetest.StartRegistry(t)
	image := real.PublishDamaged("app") // its layer is lost, so nothing here can have pulled it

	given := api.Credentials{real.Host: real.Login}
	r, err := New(func(_ string, given api.Credentials) (api.Login, []string) { return given[real.Host], nil }).Open(t.Context(), image, given)
	check(t, err)
	if target, err := r.Compare(t.Context(), "latest", "linux/amd64", Local{Content: "sha256:other"}); err != nil || !target.Moved {
		t.Fatalf("got %+v, %v", target, err)
	}
	_, err = r.Digest(t.Context(), "9.9")
	_ = wantFailure(t, err, NotFound, "does not have "+image+":9.9")
	_, err = r.Digest(t.Context(), "../tags/list")
	_ = wantFailure(t, err, NotFound, "is not a tag")
	_, err = tagsOf(t.Context(), clientWith(real.Login), real.Host+"/other")
	_ = wantFailure(t, err, NotFound, "does not have "+real.Host+"/other")

	_, err = tagsOf(t.Context(), clientWith(api.Login{}, "the helper failed"), image)
	_ = wantFailure(t, err, Login, "wants a login for "+image+"; the helper failed. Check the name, and run `docker login "+real.Host+"`")
	_, err = open(t, api.Login{Username: real.Login.Username, Password: "wrong"}, image).Digest(t.Context(), "latest")
	_ = wantFailure(t, err, Login, "refused the login")
}

func TestFiveThousandTagsInPages(t *testing.T) {
	real := enginetest.StartRegistry(t)
	real.PublishDamaged("app")
	// A tag is a directory in the registry's storage. Pushing 5,000 would take minutes.
	stores, err := filepath.Glob(filepath.Join(filepath.Dir(t.TempDir()), "*/docker/registry/v2/repositories/app/_manifests/tags"))
	if err != nil || len(stores) != 1 {
		t.Fatalf("the registry's storage: %v, %v", stores, err)
	}
	for n := range 4999 {
		check(t, os.Mkdir(filepath.Join(stores[0], fmt.Sprintf("1.%d.%d", n/100, n%100)), 0o700))
	}
	whole, err := open(t, real.Login, real.Host+"/app").Tags(t.Context())
	check(t, err)
	slices.Sort(whole)

	// docker-registry 2.8 sends every tag at once, so the proxy cuts its answer into pages.
	var pages atomic.Int32
	host := serve(t, func(w http.ResponseWriter, request *http.Request) {
		if !strings.HasSuffix(request.URL.Path, "/tags/list") {
			proxyTo(real).ServeHTTP(w, request)
			return
		}
		last := request.URL.Query().Get("last")
		request.URL.RawQuery = ""
		answer := httptest.NewRecorder()
		proxyTo(real).ServeHTTP(answer, request)
		var list struct{ Tags []string }
		_ = json.Unmarshal(answer.Body.Bytes(), &list) // a refusal gives no tags, which fails the test
		slices.Sort(list.Tags)
		if list.Tags = slices.DeleteFunc(list.Tags, func(tag string) bool { return tag <= last }); len(list.Tags) > 700 {
			list.Tags = list.Tags[:700]
			w.Header().Set("Link", fmt.Sprintf(`</v2/app/tags/list?last=%s&n=700>; rel="next"`, list.Tags[699]))
		}
		pages.Add(1)
		_ = json.NewEncoder(w).Encode(list)
	})
	paged, err := open(t, real.Login, host+"/app").Tags(t.Context())
	check(t, err)
	if len(whole) != 5000 || !slices.Equal(paged, whole) || pages.Load() != 8 {
		t.Fatalf("%d tags at once, and %d in %d pages", len(whole), len(paged), pages.Load())
	}
	if releases := Newer("1.4.2", paged, Major); Newest(releases, Patch) != "1.4.99" || Newest(releases, Minor) != "1.49.98" {
		t.Errorf("the newest are %s and %s", Newest(releases, Patch), Newest(releases, Minor))
	}
}

func TestRateLimitIsReportedAndNotRetried(t *testing.T) {
	real := enginetest.StartRegistry(t)
	real.PublishDamaged("app")
	for _, limited := range []string{"GET /v2/", "GET /v2/app/tags/list", "HEAD /v2/app/manifests/latest", "GET /v2/app/manifests/sha256"} {
		var refused atomic.Int32
		host := serve(t, func(w http.ResponseWriter, request *http.Request) {
			if path, _, _ := strings.Cut(request.URL.Path, ":"); request.Method+" "+path != limited {
				proxyTo(real).ServeHTTP(w, request)
				return
			}
			refused.Add(1)
			w.Header().Set("Retry-After", "90")
			w.WriteHeader(http.StatusTooManyRequests)
		})
		r, err := clientWith(real.Login).Open(t.Context(), host+"/app", nil)
		if err == nil {
			_, err = r.Tags(t.Context())
		}
		if err == nil {
			_, err = r.Compare(t.Context(), "latest", "linux/amd64", Local{})
		}
		if e := wantFailure(t, err, RateLimited, "try again in 1m30s"); e.RetryAfter != 90*time.Second || refused.Load() != 1 {
			t.Errorf("%s: a wait of %s, after %d requests", limited, e.RetryAfter, refused.Load())
		}
	}
}

func TestOnlyThisPlatformsRebuildIsAMove(t *testing.T) {
	real := enginetest.StartRegistry(t)
	_, first := real.PublishPlatforms("app", "linux/amd64", "linux/arm64")
	var reads atomic.Int32
	image := serve(t, func(w http.ResponseWriter, request *http.Request) {
		if strings.Contains(request.URL.Path, "/blobs/") {
			t.Errorf("it pulled %s", request.URL)
		} else if request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/manifests/") {
			reads.Add(1)
		}
		proxyTo(real).ServeHTTP(w, request)
	}) + "/app"
	direct := open(t, real.Login, real.Host+"/app")
	list, err := direct.Digest(t.Context(), "latest")
	check(t, err)
	half, err := direct.manifest(t.Context(), first["linux/amd64"])
	check(t, err)

	stores := []struct {
		name, content string
		reads         int32
	}{{"classic", half.Config.Digest, 2}, {"containerd", first["linux/amd64"], 1}, {"containerd before API 1.48", list, 2}}
	expect := func(manifest string, reading bool) {
		t.Helper()
		digest, err := direct.Digest(t.Context(), "latest")
		check(t, err)
		for _, store := range stores {
			r := open(t, real.Login, image)
			reads.Store(0)
			for range 2 { // the second time reads nothing
				got, err := r.Compare(t.Context(), "latest", "linux/amd64", Local{store.content, []string{image + "@" + list}})
				if want := (Target{digest, manifest != "", manifest}); err != nil || got != want {
					t.Fatalf("%s: got %+v, %v; want %+v", store.name, got, err, want)
				}
			}
			if got := reads.Load(); !reading && got > 0 || manifest == "" && got > store.reads {
				t.Errorf("%s: it read %d manifests", store.name, got)
			}
		}
	}
	expect("", false)
	real.PublishPlatforms("app", "linux/arm64")
	expect("", true)
	_, rebuilt := real.PublishPlatforms("app", "linux/amd64")
	expect(rebuilt["linux/amd64"], true)

	if got, err := direct.Compare(t.Context(), "latest", "linux/arm64/v8", Local{}); err != nil || got.Manifest != rebuilt["linux/arm64"] {
		t.Errorf("for arm64, got %+v, %v", got, err)
	}
	_, err = direct.Compare(t.Context(), "latest", "linux/s390x", Local{})
	_ = wantFailure(t, err, NoPlatform, "is not published for linux/s390x")
}

func TestCompareWithAnImageThatTheEnginePulled(t *testing.T) {
	docker, real := enginetest.Real(t), enginetest.StartRegistry(t)
	own := "linux/" + runtime.GOARCH
	image, _ := real.PublishPlatforms("app", own, "linux/s390x")
	check(t, docker.Pull(t.Context(), spec.Spec{Image: image}, api.Credentials{real.Host: real.Login}, nil))
	t.Cleanup(func() {
		_, err := docker.Forget(context.Background(), image)
		check(t, err)
	})
	pulled, err := docker.Image(t.Context(), image)
	check(t, err)
	r := open(t, real.Login, image)
	for _, rebuilt := range []string{"linux/s390x", own} {
		real.PublishPlatforms("app", rebuilt)
		if got, err := r.Compare(t.Context(), "latest", own, Local{pulled.Content, pulled.Digests}); err != nil || got.Moved != (rebuilt == own) {
			t.Errorf("after a rebuild for %s, got %+v, %v", rebuilt, got, err)
		}
	}
}

func TestADigestIsFoundWithoutItsHeaderAndOneThatHasLeftIsNot(t *testing.T) {
	real := enginetest.StartRegistry(t)
	direct := open(t, real.Login, real.PublishDamaged("app"))
	want, err := direct.Digest(t.Context(), "latest")
	check(t, err)
	proxy := proxyTo(real)
	proxy.ModifyResponse = func(reply *http.Response) error {
		reply.Header.Del("Docker-Content-Digest")
		return nil
	}
	r := open(t, real.Login, serve(t, proxy.ServeHTTP)+"/app")
	for _, name := range []string{"latest", want} {
		if got, err := r.Digest(t.Context(), name); got != want || err != nil {
			t.Errorf("%s is %s, %v; want %s", name, got, err, want)
		}
	}
	if _, err := r.Digest(t.Context(), "sha256:"+strings.Repeat("0", 64)); !NotFound.Explains(err) {
		t.Errorf("a digest that it does not have: %v", err)
	}
}
