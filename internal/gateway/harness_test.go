package gateway

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	realKey  = "sk-the-real-key"
	messages = "/anthropic/v1/messages"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func secretOf(agent string) string { return agent + "-0123456789abcdef" }

// twoAgents gives scout a provider of each API at url, and one with no key; writer has only the first.
func twoAgents(url string) Config {
	providers := []Provider{
		{"anthropic", Anthropic, url, realKey}, {"openai", OpenAI, url + "/v1", realKey},
		{"gemini", Gemini, url, realKey}, {"own", OpenAI, url + "/v1", ""},
	}
	agent := func(name string, providers []Provider) Agent {
		return Agent{Name: name, Secret: secretOf(name), Providers: providers, Settle: DefaultSettle, ToolTimeout: DefaultToolTimeout}
	}
	return Config{Revision: "1", Agents: []Agent{agent("scout", providers), agent("writer", providers[:1:1])}}
}

func spends(input, output int) string {
	return fmt.Sprintf(`{"usage":{"input_tokens":%d,"output_tokens":%d}}`, input, output)
}

func asksFor(tool, id string) string {
	return fmt.Sprintf(`{"content":[{"type":"tool_use","name":%q,"id":%q}],"usage":{"input_tokens":1}}`, tool, id)
}

func answers(id string) string {
	return fmt.Sprintf(`{"messages":[{"content":[{"type":"tool_result","tool_use_id":%q}]}]}`, id)
}

// bubble is a gateway and drover's link to it, with no network and synctest's clock.
type bubble struct {
	*testing.T
	dir     string
	config  Config
	gateway *Gateway
	link    *Link
	stop    func()
}

// script is a request and what the provider does with it.
type script struct {
	agent, method, path, body string // scout, POST and messages if empty
	header                    http.Header
	status                    int // 200 if zero
	reply                     string
	takes                     time.Duration
}

type scriptKey struct{}

type scriptedProvider struct{}

func (scriptedProvider) RoundTrip(r *http.Request) (*http.Response, error) {
	s := r.Context().Value(scriptKey{}).(script)
	if r.Body != nil {
		must(io.Copy(io.Discard, r.Body))
	}
	time.Sleep(s.takes)
	return &http.Response{StatusCode: max(s.status, 200), Header: http.Header{}, Body: io.NopCloser(strings.NewReader(s.reply))}, nil
}

func inBubble(t *testing.T, test func(*bubble)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bubble{T: t, dir: t.TempDir(), config: twoAgents("http://provider.invalid")}
		b.start()
		defer func() { b.stop() }()
		b.configure()
		test(b)
	})
}

func (b *bubble) start() {
	b.gateway = must(Open(Options{Dir: b.dir, Log: zerolog.Nop(), Transport: scriptedProvider{}}))
	ours, theirs := net.Pipe()
	var serving sync.WaitGroup
	serving.Go(func() { _ = b.gateway.ServeLink(b.Context(), theirs) })
	b.link = NewLink(ours)
	b.stop = func() {
		check(b, b.link.Close())
		serving.Wait()
		check(b, b.gateway.Close())
	}
}

func (b *bubble) restart() {
	b.stop()
	b.start()
}

func (b *bubble) configure() { check(b, b.link.Configure(b.Context(), b.config)) }

func (b *bubble) budget(budget Budget) {
	b.config.Agents[0].Budget = budget
	b.configure()
}

func (b *bubble) call(s script) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(context.WithValue(b.Context(), scriptKey{}, s),
		cmp.Or(s.method, "POST"), "/"+secretOf(cmp.Or(s.agent, "scout"))+cmp.Or(s.path, messages), strings.NewReader(s.body))
	if s.header != nil {
		r.Header = s.header
	}
	w := httptest.NewRecorder()
	b.gateway.ServeHTTP(w, r)
	return w
}

func (b *bubble) status(agent string) AgentStatus {
	return must(b.link.Status(b.Context())).Agents[agent]
}

// busyFor checks that scout is busy with that cause for exactly that long, and waits it out.
func (b *bubble) busyFor(cause Cause, d time.Duration) {
	b.Helper()
	time.Sleep(d - 1)
	equal(b, "cause", causeOf(b.status("scout")), cause)
	time.Sleep(time.Nanosecond)
	equal(b, "cause afterwards", causeOf(b.status("scout")), "")
}

func causeOf(s AgentStatus) Cause {
	if s.Busy == nil {
		return ""
	}
	return s.Busy.Cause
}
