package sdktest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
)

const (
	secret      = "0123456789abcdef"
	realKey     = "the-real-key"
	placeholder = "placeholder"
	model       = "test-model"
	tool        = "look"
	answer      = "all done"
)

// Each reply of each mock costs this, in its own format's terms.
const (
	fresh, cached, written = 100, 40, 7
	input                  = fresh + cached
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// rig is a gateway with one agent, before a mock provider.
type rig struct {
	t      *testing.T
	url    string
	link   *gateway.Link
	config gateway.Config
}

// serve returns the base URL of a mock provider.
func serve(t *testing.T, kind gateway.API, provider http.Handler) string {
	mock := httptest.NewServer(provider)
	t.Cleanup(mock.Close)
	if kind == gateway.OpenAI {
		return mock.URL + "/v1"
	}
	return mock.URL
}

func start(t *testing.T, kind gateway.API, provider http.Handler) *rig {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	ours, theirs := net.Pipe()
	r := &rig{t: t, url: gateway.BaseURL(listener.Addr().String(), secret, "p"), link: gateway.NewLink(ours)}
	done, dir := make(chan error), t.TempDir()
	go func() {
		done <- gateway.Run(t.Context(), gateway.Options{
			Dir: dir, Listener: listener, Dial: func(context.Context) (io.ReadWriteCloser, error) { return theirs, nil },
		})
	}()
	t.Cleanup(func() {
		if err, closing := <-done, r.link.Close(); err != nil || closing != nil {
			t.Error(err, closing)
		}
	})
	r.config.Agents = []gateway.Agent{{
		Name: "scout", Secret: secret, ToolTimeout: api.Duration(time.Hour),
		Providers: []gateway.Provider{{Name: "p", API: kind, URL: serve(t, kind, provider), Key: realKey}},
	}}
	r.configure()
	return r
}

func (r *rig) configure() {
	if err := r.link.Configure(r.t.Context(), r.config); err != nil {
		r.t.Fatal(err)
	}
}

// status waits until no request is open.
func (r *rig) status() gateway.AgentStatus {
	for {
		if s := must(r.link.Status(r.t.Context())).Agents["scout"]; s.Busy == nil || s.Busy.Cause != gateway.RequestOpen {
			return s
		}
		<-r.link.Changed()
	}
}

// loopbackOnly keeps an SDK from its default address, whatever goes wrong with its options.
var loopbackOnly = &http.Client{Transport: &http.Transport{
	DisableKeepAlives: true,
	DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if !strings.HasPrefix(address, "127.0.0.1:") {
			return nil, fmt.Errorf("%s is not on loopback", address)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	},
}}

// encode writes one of an SDK's reply types as a server would: without the fields that are not set, which in
// a union are those of every other variant.
func encode(v any) string { return string(must(json.Marshal(setFields(reflect.ValueOf(v))))) }

func setFields(v reflect.Value) any {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		object := map[string]any{}
		for f, value := range v.Fields() {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			if !f.IsExported() || value.IsZero() || name == "-" {
				continue
			} else if name == "" { // the one variant of a union that is not an object
				return setFields(value)
			}
			object[name] = setFields(value)
		}
		return object
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			break
		}
		list := make([]any, v.Len())
		for i := range list {
			list[i] = setFields(v.Index(i))
		}
		return list
	}
	return v.Interface()
}

func sendJSON(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	must(io.WriteString(w, body))
}

// sendEvent sends one event, with a name if it has one.
func sendEvent(w http.ResponseWriter, name, data string) {
	w.Header().Set("Content-Type", "text/event-stream")
	if name != "" {
		name = "event: " + name + "\n"
	}
	_, _ = io.WriteString(w, name+"data: "+data+"\n\n") // a client may leave at the last event that it needs
	_ = http.NewResponseController(w).Flush()
}
