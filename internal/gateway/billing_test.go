package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const chat = "/openai/chat/completions"

// parallel makes n calls at once, and returns how many pass.
func (b *bubble) parallel(n int, s script) int64 {
	var passed atomic.Int64
	var calls sync.WaitGroup
	for s.takes = time.Second; n > 0; n-- {
		calls.Go(func() {
			if reply := b.call(s); reply.Code == 200 {
				passed.Add(1)
			} else if reply.Code != 429 || reply.Header().Get("X-Should-Retry") != "" {
				b.Errorf("refused for good: %d %s", reply.Code, reply.Body)
			}
		})
	}
	calls.Wait()
	return passed.Load()
}

func TestOpenRequestsReserveWhatTheyMayCost(t *testing.T) {
	for name, tt := range map[string]struct {
		budget int64
		script
		want int64
	}{
		"nothing is known":     {2000, script{body: "{}"}, 2},
		"long replies":         {20_000, script{body: `{"max_tokens":10000}`}, 2},
		"several choices":      {20_000, script{path: chat, body: `{"max_completion_tokens":2000,"n":5}`}, 2},
		"Gemini's limit":       {20_000, script{path: "/gemini/models/m:generateContent", body: `{"generationConfig":{"maxOutputTokens":10000}}`}, 2},
		"long requests":        {2000, script{path: "/openai/embeddings", body: strings.Repeat(" ", 4000)}, 2},
		"one that allows more": {2000, script{body: `{"max_tokens":64000}`}, 1},
		"an unknown route":     {2000, script{path: "/own/images/generations", body: "{}"}, 2},
		"a prompt on one":      {20_000, script{path: "/own/messages", body: `{"messages":[],"max_tokens":10000}`}, 2},
		"room for all":         {200_000, script{body: "{}"}, 100},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(b *bubble) {
				b.budget(Budget{TokensPerDay: tt.budget})
				tt.reply = `{"usage":{"input_tokens":1},"usageMetadata":{"promptTokenCount":1}}`
				equal(b, "passed", b.parallel(100, tt.script), tt.want)
				equal(b, "over budget", b.status("scout").OverBudget, nil)
				equal(b, "a lone one afterwards", b.call(tt.script).Code, 200)
			})
		})
	}
}

func TestAReservationFollowsWhatCallsHaveCost(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.budget(Budget{TokensPerHour: 150_000})
		continued := script{path: "/openai/responses", body: `{"previous_response_id":"r"}`, reply: spends(50_000, 0)}
		b.call(continued)
		b.restart()
		equal(b, "passed", b.parallel(100, continued), 2)
	})
}

func TestAResponseInTheBackgroundKeepsItsReservation(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.budget(Budget{TokensPerHour: 2000})
		start := script{path: "/openai/responses", body: `{"background":true,"max_output_tokens":5000}`, reply: `{"id":"r","background":true}`}
		b.call(start)
		equal(b, "another", b.call(start).Code, 429)
		b.call(script{method: "GET", path: "/openai/responses/r", reply: spends(50, 50)})
		equal(b, "once it has ended", b.call(start).Code, 200)
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestACallOnWhichTheAgentHangsUpStillCounts(t *testing.T) {
	for name, tt := range map[string]struct {
		body, first string
		takes       time.Duration // from the first piece to the usage, of 5,000 tokens
		want        Counts
	}{
		"a reply that is billed whole":   {"{}", " ", 5 * time.Minute, Counts{Requests: 1, Tokens: 5000}},
		"a stream that was about to end": {`{"stream":true}`, streamText, 21 * time.Second, Counts{Requests: 1, Tokens: 5000}},
		"a stream that is cut":           {`{"stream":true}`, streamStart, time.Hour, Counts{Requests: 1, Tokens: 100 + 22*tokensPerSecond, Estimated: true}},
		"no more than it allows":         {`{"max_tokens":900}`, streamStart, time.Hour, Counts{Requests: 1, Tokens: 1000, Estimated: true}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(b *bubble) {
				b.gateway.fixedTransport = roundTripper(func(r *http.Request) (*http.Response, error) {
					must(io.Copy(io.Discard, r.Body))
					body, w := io.Pipe()
					go func() {
						must(io.WriteString(w, tt.first))
						if sleep(r.Context(), tt.takes); r.Context().Err() == nil {
							must(io.WriteString(w, spends(100, 4900)))
						}
						w.CloseWithError(r.Context().Err())
					}()
					return &http.Response{StatusCode: 200, Header: http.Header{}, Body: body}, nil
				})
				b.configure()
				patience, hangUp := context.WithTimeout(b.Context(), 20*time.Second)
				defer hangUp()
				go b.gateway.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(patience, "POST", "/"+secretOf("scout")+messages, strings.NewReader(tt.body)))
				time.Sleep(20 * time.Second)
				synctest.Wait()
				equal(b, "counted at once", b.status("scout").Hour.Tokens >= usualReply, true)
				time.Sleep(time.Minute)
				equal(b, "busy", causeOf(b.status("scout")), "")
				time.Sleep(10 * time.Minute)
				equal(b, "counts", b.status("scout").Hour, tt.want)
			})
		})
	}
}

func TestAChatStreamIsAskedForItsUsageBehindTheAgentsBack(t *testing.T) {
	const text, done = "data: {\"choices\":[{\"delta\":{\"content\":\"hi\"}}]}\n\n", "data: [DONE]\n\n"
	const usage = "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":10,\"completion_tokens\":990}}\n\n"
	var refused atomic.Int64
	l := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var asked struct {
			Model, Text string
			Options     map[string]bool `json:"stream_options"`
		}
		check(t, json.NewDecoder(r.Body).Decode(&asked))
		switch {
		case asked.Model == "strict" && asked.Options != nil:
			refused.Add(1)
			http.Error(w, "extra inputs are not permitted", http.StatusUnprocessableEntity)
		case asked.Model == "own" && !asked.Options["other"], asked.Text != strings.Repeat("<", len(asked.Text)):
			t.Errorf("the request was changed: %+v", asked)
		case asked.Options["include_usage"]:
			must(io.WriteString(w, text+usage+done))
		default:
			must(io.WriteString(w, text+done))
		}
	})
	for _, tt := range []struct {
		request, want string
		tokens        int64
	}{
		{`{"stream":true}`, text + done, 1000},
		{`{"text":"` + strings.Repeat("<", 200_000) + `","stream_options":null,"stream":true}`, text + done, 1000},
		{`{"model":"own","stream":true,"stream_options":{"include_usage":false,"other":true}}`, text + done, 1000},
		{`{"stream":true,"stream_options":{"include_usage":true}}`, text + usage + done, 1000},
		{`{"model":"strict","stream":true}`, text + done, 9},
		{`{"model":"strict","stream":true}`, text + done, 9},
	} {
		before := l.settled("scout").Hour
		_, reply := l.post("scout", chat, tt.request)
		equal(t, "reply", reply, tt.want)
		after := l.settled("scout").Hour
		equal(t, "requests and tokens", [2]int64{after.Requests - before.Requests, after.Tokens - before.Tokens}, [2]int64{1, tt.tokens})
	}
	equal(t, "times that the strict model was asked", refused.Load(), 1)
}

func TestAnUnknownRouteIsARequestAndWorkOrIsRefusedByName(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.call(script{path: "/own/files", body: strings.Repeat("x", 4000), reply: "{}"})
		b.busyFor(Settling, settle)
		b.call(script{path: "/own/images/generations", reply: spends(5, 95)})
		equal(b, "counts", b.status("scout").Hour, Counts{Requests: 2, Tokens: 100})
		equal(b, "context", b.status("scout").Context, 0)
		equal(b, "named", strings.Contains(b.call(script{path: "/openai/files"}).Body.String(), "POST /files does not pass"), true)
	})
}

func TestAnInteractionIsCountedAndItsToolAwaited(t *testing.T) {
	inBubble(t, func(b *bubble) {
		const path = "/gemini/v1beta/interactions"
		b.call(script{path: path, body: `{"background":true}`, reply: `{"id":"i1","status":"in_progress"}`})
		for range 2 {
			b.call(script{method: "GET", path: path + "/i1",
				reply: `{"id":"i1","usage":{"total_tokens":100},"steps":[{"type":"function_call","id":"c1","name":"sh"}],"status":"requires_action"}`})
		}
		equal(b, "tokens", b.status("scout").Hour.Tokens, 100)
		equal(b, "cause", causeOf(b.status("scout")), ToolRunning)
		b.call(script{path: path, body: `{"input":[{"type":"function_result","call_id":"c1"}]}`})
		b.busyFor(Settling, settle)
	})
}

func TestASumOverTheProvidersOwnCallsFillsNoContext(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.config.Agents[0].RolloverAt = 100_000
		b.configure()
		for path, reply := range map[string]string{
			messages:            `{"content":[{"type":"server_tool_use"}],"usage":{"input_tokens":320000}}`,
			"/openai/responses": `{"output":[{"type":"web_search_call"}],"usage":{"input_tokens":320000}}`,
		} {
			b.call(script{path: path, body: strings.Repeat(" ", 4*2751), reply: reply})
			equal(b, "context", b.status("scout").Context, 2751)
		}
		equal(b, "tokens", b.status("scout").Hour.Tokens, 640_000)
		equal(b, "full", b.status("scout").ContextFullAt.IsZero(), true)
	})
}

func TestARunOfForbiddenCallsIsARefusal(t *testing.T) {
	inBubble(t, func(b *bubble) {
		for _, status := range []int{403, 403, 200, 403, 403} {
			b.call(script{status: status})
		}
		equal(b, "refusals", len(b.status("scout").Refusals), 0)
		b.call(script{status: 403})
		b.call(script{agent: "writer"})
		equal(b, "reason", b.status("scout").Refusals[0].Reason, Forbidden)
	})
}

func TestAClockThatIsSetBackHoldsNobodyUp(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.config.Agents[0].RolloverAt = 1
		b.budget(Budget{TokensPerHour: 100, TokensPerDay: 200})
		b.call(script{reply: spends(50, 0)})
		time.Sleep(2 * time.Hour)
		b.call(script{path: "/openai/responses", status: 401})
		b.call(script{reply: asksFor("sh", "t") + spends(100, 0)})
		b.stop()
		path := filepath.Join(b.dir, usageFile) // no test can set the clock, so the volume is moved a month ahead
		check(b, os.WriteFile(path, []byte(strings.ReplaceAll(string(must(os.ReadFile(path))), "2000-01-", "2000-02-")), 0o600))
		b.start()

		s, now := b.status("scout"), time.Now()
		for _, at := range []time.Time{s.LastCall, s.Busy.Since, s.ContextFullAt, s.OverBudget.Since, s.Refusals[0].Since, must(b.link.Usage(b.Context(), "scout"))[0].Hour} {
			equal(b, fmt.Sprint(at, " is in the future"), at.After(now), false)
		}
		equal(b, "the hour and the day", [2]int64{s.Hour.Tokens, s.Day.Tokens}, [2]int64{100, 150})
		check(b, b.link.Exited(b.Context(), "scout", now.Add(30*day)))
		equal(b, "cause after an exit in the future", causeOf(b.status("scout")), ToolRunning)
		time.Sleep(30 * time.Minute)
		b.restart()
		time.Sleep(30 * time.Minute)
		equal(b, "cause", causeOf(b.status("scout")), "")
		equal(b, "status", b.call(script{}).Code, 200)
	})
}

func TestThirtyHangUpsCountWhatWasBilled(t *testing.T) {
	arrived, answer := make(chan bool), make(chan bool)
	l := serve(t, func(w http.ResponseWriter, r *http.Request) {
		must(io.ReadAll(r.Body))
		arrived <- true
		<-answer
		must(io.WriteString(w, `{"content":[{"text":"`+strings.Repeat("long ", 50_000)+`"}],"usage":{"input_tokens":13,"output_tokens":987}}`))
	})
	await := func(done func(Counts) bool) Counts {
		for ; ; <-l.link.Changed() {
			if counts := must(l.link.Status(t.Context())).Agents["scout"].Hour; done(counts) {
				return counts
			}
		}
	}
	for range 30 {
		ctx, hangUp := context.WithCancel(t.Context())
		go func() {
			<-arrived
			hangUp()
		}()
		if res, err := l.client.RoundTrip(must(http.NewRequestWithContext(ctx, "POST", l.url("scout", messages), strings.NewReader("{}")))); err == nil {
			t.Fatal("it was answered:", bodyOf(res))
		}
	}
	await(func(c Counts) bool { return c.Requests == 30 })
	close(answer)
	equal(t, "counts", await(func(c Counts) bool { return !c.Estimated }), Counts{Requests: 30, Tokens: 30_000})
}

func TestAPromptOnAnUnknownRouteIsEstimatedIfItsUsageIsNotSeen(t *testing.T) {
	for _, field := range []string{`"messages":[{}]`, `"contents":[{}]`, `"prompt":"hi"`, `"stream":true`} {
		inBubble(t, func(b *bubble) {
			b.call(script{path: "/own/converse", body: fmt.Sprintf("%-4000s", "{"+field+"}"), reply: "{}"})
			equal(b, field, b.status("scout").Hour, Counts{Requests: 1, Tokens: 1000, Estimated: true})
		})
	}
}

func TestAnAgentThatIsRefusedTheListOfModelsNeedsAPerson(t *testing.T) {
	inBubble(t, func(b *bubble) {
		for _, status := range []int{401, 404, 402} {
			b.call(script{method: "GET", path: "/openai/models", status: status})
			b.call(script{path: "/openai/responses/input_tokens", status: 403})
		}
		equal(b, "refusals", len(b.status("scout").Refusals), 0)
		b.call(script{method: "GET", path: "/openai/models", status: 401})
		equal(b, "refusals after the third", len(b.status("scout").Refusals), 1)
		b.call(script{path: chat})
		equal(b, "refusals after a success", len(b.status("scout").Refusals), 0)
	})
}
