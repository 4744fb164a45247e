package client

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
)

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c, err := New(server.URL+"/behind/", "token")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestNamesAndFiltersStayTextInAURL(t *testing.T) {
	asked := make(chan string, 1)
	c := serve(t, func(_ http.ResponseWriter, r *http.Request) { asked <- r.RequestURI })
	err := c.Logs(t.Context(), "a/b?c", api.LogQuery{Tail: 0, Since: time.Unix(0, 0)}, io.Discard)
	if got, want := <-asked, "/behind/api/v1/agents/a%2Fb%3Fc/logs?since=1970-01-01T00%3A00%3A00Z&tail=0"; err != nil || got != want {
		t.Errorf("asked for %s (%v), want %s", got, err, want)
	}
	_, err = c.Locks(t.Context(), "a&limit=1 é", "", 0)
	if got, want := <-asked, "/behind/api/v1/locks?prefix=a%26limit%3D1+%C3%A9"; err != nil || got != want {
		t.Errorf("asked for %s (%v), want %s", got, err, want)
	}
}

func TestAnEmptyNameOrIDIsRefusedAndNotSent(t *testing.T) {
	c := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("it asked for %s", r.RequestURI) })
	_, operation := c.Wait(t.Context(), "", time.Second)
	_, agent := c.Act(t.Context(), api.KindRestart, "", api.ActRequest{})
	_, checkpoint := c.DiffCheckpoint(t.Context(), "scout", "", "")
	for what, err := range map[string]error{"operation": operation, "agent": agent, "checkpoint": checkpoint, "token": c.RevokeToken(t.Context(), "")} {
		if api.CodeOf(err) != api.Invalid {
			t.Errorf("an empty %s gave %v", what, err)
		}
	}
}

func TestOnlyALostAnswerIsWorthAnotherTry(t *testing.T) {
	for name, c := range map[string]struct {
		status       int
		body, length string
		code         api.Code
		unreachable  bool
	}{
		"a problem":               {status: 503, body: `{"code":"store_unavailable","detail":"full"}`, code: api.StoreUnavailable},
		"a proxy with no drover":  {status: 502, body: "<html>", code: api.Internal, unreachable: true},
		"another program":         {status: 404, body: "<html>", code: api.Internal},
		"a reply that is cut off": {status: 200, body: "half", length: "8", code: api.Internal, unreachable: true},
	} {
		err := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			if c.length != "" {
				w.Header().Set("Content-Length", c.length)
			}
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}).Backup(t.Context(), io.Discard)
		if api.CodeOf(err) != c.code || errors.Is(err, ErrUnreachable) != c.unreachable {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestAnAddressNeedsAScheme(t *testing.T) {
	for _, address := range []string{"", "localhost:7420", "127.0.0.1:7420", "unix://", "tcp://host:1"} {
		if _, err := New(address, ""); api.CodeOf(err) != api.Invalid {
			t.Errorf("%q gave %v", address, err)
		}
	}
}
