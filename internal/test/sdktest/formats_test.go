package sdktest

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/drover/drover/internal/gateway"
)

// turn is what a client made of a reply.
type turn struct{ text, tool string }

// format is a wire format: a mock of its provider, and an agent that uses its SDK.
type format struct {
	api           gateway.API
	route, header string
	resultMark    string // is in a request that holds a tool's result
	reply         func(w http.ResponseWriter, stream, useTool bool)
	// agent returns a conversation, each call of which sends the history and the result of any tool.
	agent             func(t *testing.T, url string, stream bool) func() (turn, error)
	refusal           func(error) (status int, message string)
	deadKey, noCredit failure
}

type failure struct {
	status int
	body   string
}

func (f format) mock(t *testing.T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body := string(must(io.ReadAll(r.Body)))
		if path := strings.Replace(r.URL.Path, ":streamG", ":g", 1); path != f.route || strings.Contains(fmt.Sprint(r.Header, r.URL), placeholder) {
			t.Errorf("the provider got %s with %v", r.URL, r.Header)
		}
		switch strings.TrimPrefix(r.Header.Get(f.header), "Bearer ") {
		case realKey:
			f.reply(w, strings.Contains(body, `"stream":true`) || r.URL.Query().Get("alt") == "sse", !strings.Contains(body, f.resultMark))
		case "empty":
			sendJSON(w, f.noCredit.status, f.noCredit.body)
		default:
			sendJSON(w, f.deadKey.status, f.deadKey.body)
		}
	}
}

func eachFormat(t *testing.T, test func(*testing.T, format, *rig, func() (turn, error))) {
	for name, f := range map[string]format{"anthropic": messagesFormat, "chat": chatFormat, "responses": responsesFormat, "gemini": geminiFormat} {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/stream=%v", name, stream), func(t *testing.T) {
				r := start(t, f.api, f.mock(t))
				test(t, f, r, f.agent(t, r.url, stream))
			})
		}
	}
}

func TestATaskWithAToolIsSeenAndCounted(t *testing.T) {
	eachFormat(t, func(t *testing.T, f format, r *rig, next func() (turn, error)) {
		if got := must(next()); got.tool != tool {
			t.Fatalf("first turn: %+v", got)
		}
		if s := r.status(); s.Busy == nil || s.Busy.Cause != gateway.ToolRunning || s.Busy.Tool != tool {
			t.Fatalf("while the tool runs: %+v", s.Busy)
		}
		if got := must(next()); got != (turn{text: answer}) {
			t.Fatalf("second turn: %+v", got)
		}
		want := gateway.Counts{Requests: 2, Tokens: 2 * (input + written), CachedTokens: 2 * cached}
		if s := r.status(); s.Busy != nil || s.Hour != want || s.Day != want || s.Context != input {
			t.Fatalf("afterwards: %+v, busy %v", s, s.Busy)
		}
		for _, row := range must(r.link.Usage(t.Context(), "scout")) {
			if row.Model != model {
				t.Errorf("usage: %+v", row)
			}
		}
	})
}

func TestASideRequestDoesNotEndTheWaitForATool(t *testing.T) {
	eachFormat(t, func(t *testing.T, f format, r *rig, next func() (turn, error)) {
		must(next())
		f.resultMark = "" // from here on the provider asks for no tool
		r.config.Agents[0].Providers[0].URL = serve(t, f.api, f.mock(t))
		r.configure()
		if got := must(f.agent(t, r.url, false)()); got.text != answer {
			t.Fatalf("the side request: %+v", got)
		}
		if s := r.status(); s.Busy == nil || s.Busy.Cause != gateway.ToolRunning {
			t.Fatalf("busy: %+v", s.Busy)
		}
	})
}

func TestTheSDKUnderstandsABudgetsRefusal(t *testing.T) {
	eachFormat(t, func(t *testing.T, f format, r *rig, next func() (turn, error)) {
		r.config.Agents[0].Budget.TokensPerHour = input
		r.configure()
		must(next())
		_, err := next() // an SDK that retried would wait an hour
		if status, message := f.refusal(err); status != 429 || !strings.Contains(message, "lifts at") {
			t.Fatalf("got %d %q from %v", status, message, err)
		}
		r.config.Agents[0].Budget.TokensPerHour *= 10
		r.configure()
		must(next())
	})
}

func TestADeadKeyAndAnEmptyAccountAreSeenUntilACallSucceeds(t *testing.T) {
	eachFormat(t, func(t *testing.T, f format, r *rig, next func() (turn, error)) {
		useKey := func(key string) {
			r.config.Agents[0].Providers[0].Key = key
			r.configure()
		}
		refused := func(want failure, reason gateway.Reason) {
			_, err := next()
			if status, _ := f.refusal(err); status != want.status {
				t.Fatalf("got %v, want %d", err, want.status)
			}
			if s := r.status(); len(s.Refusals) != 1 || s.Refusals[0].Reason != reason || s.Hour.Tokens != 0 {
				t.Fatalf("want %s: %+v", reason, s)
			}
		}
		useKey("dead")
		refused(f.deadKey, gateway.DeadKey)
		if f.noCredit.status != 0 {
			useKey("empty")
			refused(f.noCredit, gateway.NoCredit)
		}
		useKey(realKey)
		must(next())
		if s := r.status(); len(s.Refusals) != 0 {
			t.Fatalf("after a success: %+v", s.Refusals)
		}
	})
}
