package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
)

var testLogin = api.Login{Username: "tester", Password: "hunter2"}

// tokenRegistry signs in as Docker Hub and GHCR do.
func tokenRegistry(t *testing.T, token, tags http.HandlerFunc) (image string) {
	return serve(t, func(w http.ResponseWriter, request *http.Request) {
		switch {
		case request.URL.Path == "/token":
			token(w, request)
		case request.Header.Get("Authorization") != "Bearer granted":
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+request.Host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			tags(w, request)
		}
	}) + "/app"
}

func answer(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

var grant = answer(200, `{"token": "granted"}`)

func TestALoginIsExchangedForAToken(t *testing.T) {
	image := tokenRegistry(t, func(w http.ResponseWriter, request *http.Request) {
		_, password, _ := request.BasicAuth()
		if (password == "hunter2" || request.FormValue("refresh_token") == "identity") && request.FormValue("scope") == "repository:app:pull" {
			grant(w, request)
		}
	}, answer(200, `{"tags": ["1.0", "2.0 <b>not a tag"]}`))
	for _, login := range []api.Login{testLogin, {IdentityToken: "identity"}} {
		if tags, err := tagsOf(t.Context(), clientWith(login), image); err != nil || !slices.Equal(tags, []string{"1.0"}) {
			t.Errorf("got %v, %v", tags, err)
		}
	}
}

func TestFailuresNameTheirCauseAndNoSecret(t *testing.T) {
	for name, c := range map[string]struct {
		token, tags http.HandlerFunc
		cause       Cause
		text        string
	}{
		"login refused": {answer(401, "bad password hunter2"), nil, Login, "refused the login"},
		"token limited": {answer(429, "hunter2"), nil, RateLimited, "try again later"},
		"no token":      {answer(200, `{"sent": "hunter2"}`), nil, Unusable, "no token"},
		"denied":        {grant, answer(403, `{"errors": [{"code": "DENIED", "message": "hunter2"}]}`), Login, "docker login"},
		"outage":        {grant, answer(503, "hunter2", "Retry-After", "5"), Outage, "503 Service Unavailable); try again in 5s"},
		"odd status":    {grant, answer(400, "hunter2"), Unusable, "400 Bad Request"},
		"odd redirect":  {grant, answer(302, "", "Location", "/%zzhunter2"), Unusable, "***"},
		"cut off":       {grant, answer(200, `{"tags": [`, "Content-Length", "99"), Outage, "closed the connection"},
		"a web page":    {grant, answer(200, "<html>hunter2"), Unusable, "list of tags cannot be read"},
		"a huge answer": {grant, answer(200, strings.Repeat(" ", maxReply+1)), Unusable, "larger than 8 MiB"},
		"too many tags": {grant, answer(200, `{"tags": [`+strings.Repeat(`"a",`, maxTags)+`"a"]}`), Unusable, "more than 100000 tags"},
		"endless pages": {grant, answer(200, "{}", "Link", `<?last=a>; rel="next"`), Unusable, "more than 1000 pages"},
		"pages elsewhere": {grant, func(w http.ResponseWriter, request *http.Request) {
			answer(200, "{}", "Link", "<http://"+serve(t, answer(200, "{}"))+`/>; rel="next"`)(w, request)
		}, Unusable, "leads elsewhere"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := tagsOf(t.Context(), clientWith(testLogin), tokenRegistry(t, c.token, c.tags))
			if e := wantFailure(t, err, c.cause, c.text); strings.Contains(fmt.Sprintf("%#v", e), "hunter2") {
				t.Errorf("the password is in %q", e)
			}
		})
	}
}

func TestAnUntrustedOrStoppedRegistry(t *testing.T) {
	server := httptest.NewUnstartedServer(answer(200, "{}"))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	image := server.Listener.Addr().String() + "/app"
	_, err := tagsOf(t.Context(), clientWith(testLogin), image)
	server.Close()
	_ = wantFailure(t, err, Unusable, "certificate that drover does not trust")
	_, err = tagsOf(t.Context(), clientWith(testLogin), image)
	_ = wantFailure(t, err, Outage, "cannot be reached")
}

func TestACancelledCallIsNotTheRegistrysFailure(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	image := tokenRegistry(t, grant, func(_ http.ResponseWriter, request *http.Request) {
		cancel()
		<-request.Context().Done()
	})
	if _, err := tagsOf(ctx, clientWith(testLogin), image); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// offline stands in for the network, and answers every request itself.
type offline func(*http.Request)

func (o offline) RoundTrip(request *http.Request) (*http.Response, error) {
	o(request)
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Request: request}, nil
}

func TestPlainHTTPIsOnlyForLoopback(t *testing.T) {
	for address, want := range map[string]bool{
		"http://localhost:5000": true, "http://127.0.0.2": true, "http://[::1]:5000": true, "https://registry.test": true,
		"http://registry.test": false, "http://10.0.0.5:5000": false, "http://localhost.test": false,
	} {
		sent := false
		_, err := guard{offline(func(*http.Request) { sent = true })}.RoundTrip(httptest.NewRequest(http.MethodGet, address, nil))
		if sent != want || (err == nil) != want {
			t.Errorf("%s: sent is %t, with %v", address, sent, err)
		}
	}
}

func TestShortNamesAreDockerHubsAndEveryRequestHasADeadline(t *testing.T) {
	c, asked := clientWith(api.Login{}), ""
	c.transport = offline(func(request *http.Request) {
		asked = request.URL.Path
		if _, bounded := request.Context().Deadline(); !bounded || request.URL.Host != "index.docker.io" {
			t.Errorf("%s has a deadline: %t", request.URL, bounded)
		}
	})
	r, err := c.Open(t.Context(), "redis:7", nil)
	check(t, err)
	_, err = r.Tags(t.Context())
	_ = wantFailure(t, err, Unusable, "the registry docker.io cannot be asked about redis")
	_, err = r.Digest(t.Context(), "7")
	_ = wantFailure(t, err, Unusable, "not the manifest of an image")
	_, err = r.Compare(t.Context(), "7", "linux/amd64", Local{})
	_ = wantFailure(t, err, Unusable, "not the manifest of an image")
	if asked != "/v2/library/redis/manifests/7" {
		t.Errorf("it asked for %s", asked)
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2026, 9, 3, 12, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-5": 0, "120": 2 * time.Minute, "4000000000": 24 * time.Hour,
		"Thu, 03 Sep 2026 13:00:00 GMT": time.Hour, "Thu, 03 Sep 2026 11:00:00 GMT": 0,
	} {
		if got := retryAfter(header, now); got != want {
			t.Errorf("%q gives %s, want %s", header, got, want)
		}
	}
}
