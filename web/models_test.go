package web

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/internal/test/enginetest"
)

// addCaller applies a project with one agent, hop-caller-1, and that provider. It runs the project's gateway
// at address, with its state in dir, until stop.
func (s *site) addCaller(provider, dir string) (address string, stop func()) {
	const name = "hop-drover-gateway"
	s.engine.Build("example/caller", enginetest.Behaviour{Check: true})
	apply := as[api.Operation](s.call(s.admin, "POST /apply", `{"project": {"name": "hop",
		"x-drover-project": {"models": {"anthropic": `+provider+`}},
		"services": {"caller": {"image": "example/caller", "x-drover": {"models": ["anthropic"], "api": true, "min_uptime": "0s"}}}}}`).want(http.StatusAccepted))
	s.eventually("the gateway's container exists", func() bool {
		_, found := s.engine.Container(name)
		return found
	})
	ctx, cancel := context.WithCancel(s.t.Context())
	options := gateway.Options{Dir: dir, Listener: must(net.Listen("tcp", "127.0.0.1:0")), Dial: gateway.Dialer(s.url, s.tokenOf(name))}
	ended := make(chan error, 1)
	go func() { ended <- gateway.Run(ctx, options) }()
	if op := read[api.Operation](s, s.viewer, "/operations/"+apply.ID+"?wait=100s"); op.State != api.OpSucceeded {
		s.t.Errorf("the apply ended as %+v", op)
	}
	return options.Listener.Addr().String(), func() {
		cancel()
		if err := <-ended; err != nil {
			s.t.Error(err)
		}
	}
}

// tourModels links a real gateway, whose provider's key holds planted.
func (s *site) tourModels(planted string) {
	_, stop := s.addCaller(`{"key": "sk-0123456789abcdef`+planted+`"}`, s.t.TempDir())
	s.call(s.tokenOf("hop-caller-1"), "GET /gateway/link", "", "Upgrade", "drover-gateway").refused(api.Forbidden)
	s.call(s.operator, "GET /agents/caller/models", "").want(http.StatusOK)
	s.finish(s.operator, "POST /agents/caller/rotate", `{"force": true}`)
	s.call(s.viewer, "GET /agents/caller/usage", "").want(http.StatusOK)
	s.call(s.viewer, "GET /agents/caller", "").want(http.StatusOK)
	stop()
	s.eventually("the link is counted", func() bool { return strings.Contains(s.call(s.viewer, "GET //metrics", "").body, `status="101"`) })
}

func TestMetricsGiveWhatAnAgentSpentOnItsModels(t *testing.T) {
	s := newSite(t, options{})
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `{"usage": {"input_tokens": 100, "cache_read_input_tokens": 20, "output_tokens": 3}}`)
	}))
	defer provider.Close()
	// The gateway begins with two calls of two hours ago, so that the two windows differ.
	dir := t.TempDir()
	earlier := fmt.Sprintf(`{"agent": "hop-caller-1", "minute": {"last": %s, "requests": 2, "tokens": 5000, "cached_tokens": 400}}`,
		must(json.Marshal(time.Now().Add(-2*time.Hour))))
	hour := fmt.Sprintf(`{"agent": "hop-caller-1", "hour": {"hour": %s, "model": "m", "requests": 2, "tokens": 5000, "cached_tokens": 400}}`,
		must(json.Marshal(time.Now().Add(-2*time.Hour).Truncate(time.Hour))))
	must(0, os.WriteFile(filepath.Join(dir, "usage.jsonl"), []byte(earlier+"\n"+hour+"\n"), 0o600))
	address, stop := s.addCaller(`{"url": "`+provider.URL+`"}`, dir)

	base := must(url.Parse(read[api.List[api.ModelURL]](s, s.operator, "/agents/caller/models").Items[0].URL))
	reply := must(s.http.Post("http://"+address+base.Path+"/v1/messages", mediaJSON, strings.NewReader(`{"model": "m"}`)))
	must(io.Copy(io.Discard, reply.Body))
	must(0, reply.Body.Close())

	modelSeries := func() map[string]float64 {
		values := s.scrape()
		maps.DeleteFunc(values, func(name string, _ float64) bool { return !strings.HasPrefix(name, "drover_agent_model_") })
		return values
	}
	const labels = `{agent="hop-caller-1",project="hop"`
	const contextSeries = "drover_agent_model_context_tokens" + labels + "}"
	s.eventually("the call has ended", func() bool { return modelSeries()[contextSeries] > 0 })
	want := map[string]float64{
		"drover_agent_model_tokens" + labels + `,window="1h"}`:         123,
		"drover_agent_model_tokens" + labels + `,window="24h"}`:        5123,
		"drover_agent_model_cached_tokens" + labels + `,window="1h"}`:  20,
		"drover_agent_model_cached_tokens" + labels + `,window="24h"}`: 420,
		"drover_agent_model_requests" + labels + `,window="1h"}`:       1,
		"drover_agent_model_requests" + labels + `,window="24h"}`:      3,
		contextSeries: 120,
	}
	if got := modelSeries(); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	stop()
	s.eventually("counts that may be old are left out", func() bool { return len(modelSeries()) == 0 })
}
