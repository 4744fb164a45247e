package gateway

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestABudgetStopsALoopAndLiftsByItself(t *testing.T) {
	for limit, tt := range map[string]struct {
		Budget
		window time.Duration
	}{
		"tokens_per_hour":   {Budget{TokensPerHour: 250}, time.Hour},
		"tokens_per_day":    {Budget{TokensPerHour: 300, TokensPerDay: 300}, day},
		"requests_per_hour": {Budget{RequestsPerHour: 3}, time.Hour},
	} {
		t.Run(limit, func(t *testing.T) {
			inBubble(t, func(b *bubble) {
				b.budget(tt.Budget)
				lifts, spend := time.Now().Add(tt.window), script{reply: spends(90, 10)}
				for range 3 {
					equal(b, "within the budget", b.call(spend).Code, 200)
					time.Sleep(10 * time.Minute)
				}
				b.restart()
				refusal, over := b.call(spend), b.status("scout").OverBudget
				equal(b, "past it", refusal.Code, 429)
				equal(b, "x-should-retry", refusal.Header().Get("X-Should-Retry"), "false")
				if !strings.Contains(refusal.Body.String(), "lifts at "+lifts.UTC().Format(time.RFC3339)) || over.Limit != limit {
					b.Fatalf("refused with %s and %+v", refusal.Body, over)
				}
				equal(b, "busy for a refusal", causeOf(b.status("scout")), "")
				equal(b, "counted", b.status("scout").Day, Counts{Requests: 3, Tokens: 300})
				equal(b, "another agent", b.call(script{agent: "writer"}).Code, 200)
				equal(b, "token counting", b.call(script{path: messages + "/count_tokens"}).Code, 200)
				equal(b, "an unknown route with its own key", b.call(script{path: "/own/batches"}).Code, 429)

				time.Sleep(time.Until(lifts) - 1)
				equal(b, "just before it lifts", b.call(spend).Code, 429)
				time.Sleep(time.Nanosecond)
				equal(b, "over budget", b.status("scout").OverBudget, nil)
				equal(b, "once it has", b.call(spend).Code, 200)
				equal(b, "the same loop is the same episode", b.status("scout").OverBudget.Since.Equal(over.Since), true)
			})
		})
	}
}

func TestRaisingABudgetLiftsItAndRemovingTheAgentDoesNot(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.budget(Budget{TokensPerDay: 10})
		b.call(script{reply: spends(10, 0)})
		first := b.status("scout").OverBudget.Since
		check(b, b.link.Configure(b.Context(), Config{}))
		equal(b, "removed", b.call(script{}).Code, 404)
		b.restart()
		b.configure()
		equal(b, "added again", b.call(script{}).Code, 429)
		time.Sleep(time.Second)
		b.budget(Budget{TokensPerDay: 20})
		equal(b, "raised", b.call(script{reply: spends(10, 0)}).Code, 200)
		equal(b, "a new episode", b.status("scout").OverBudget.Since.After(first), true)
	})
}

func TestAnAgentThatIsAddedAgainHasItsLastCallBesideItsCounts(t *testing.T) {
	inBubble(t, func(b *bubble) {
		called := time.Now()
		b.call(script{reply: spends(10, 0)})
		check(b, b.link.Configure(b.Context(), Config{}))
		b.restart()
		b.configure()
		equal(b, "requests", b.status("scout").Day.Requests, 1)
		equal(b, "has its last call", b.status("scout").LastCall.Equal(called), true)
	})
}

func TestParallelRequestsCannotPassALimitOnRequests(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.budget(Budget{RequestsPerHour: 5})
		var passed atomic.Int64
		var calls sync.WaitGroup
		for range 50 {
			calls.Go(func() {
				if b.call(script{takes: time.Second}).Code == 200 {
					passed.Add(1)
				}
			})
		}
		calls.Wait()
		equal(b, "passed", passed.Load(), 5)
	})
}

func TestWhatIsNotReportedIsEstimated(t *testing.T) {
	inBubble(t, func(b *bubble) {
		body := strings.Repeat(" ", 400)
		b.call(script{body: body, status: 500, reply: "no model ran"})
		equal(b, "after a failure", b.status("scout").Hour, Counts{Requests: 1})
		b.call(script{path: "/openai/chat/completions", body: body, reply: `data: {"choices":[{"delta":{"content":"12345678"}}]}` + "\n\n"})
		equal(b, "after a stream", b.status("scout").Hour, Counts{Requests: 2, Tokens: 102, Estimated: true})
	})
}

func TestABackgroundResponseCountsOnceAndIsItsAgentsAlone(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.config.Agents[1].Providers = b.config.Agents[0].Providers
		b.configure()
		b.call(script{path: "/openai/responses", body: `{"model":"m"}`, reply: `{"id":"resp_1","background":true,"usage":null}`})
		b.restart()
		poll := script{method: "GET", path: "/openai/responses/resp_1", reply: `{"id":"resp_1","background":true,"usage":{"input_tokens":50,"output_tokens":50}}`}
		for range 3 {
			equal(b, "a poll", b.call(poll).Code, 200)
		}
		equal(b, "counted", b.status("scout").Hour, Counts{Requests: 1, Tokens: 100, Estimated: true})
		poll.agent = "writer"
		equal(b, "another agent's poll", b.call(poll).Code, 404)
	})
}

func TestUsageIsKeptForThirtyDaysByHourAndModel(t *testing.T) {
	inBubble(t, func(b *bubble) {
		start := time.Now().UTC()
		for range 40 {
			b.call(script{body: `{"model":"big"}`, reply: spends(10, 1)})
			b.call(script{body: `{"model":"big"}`, reply: spends(20, 1)})
			b.call(script{path: "/gemini/v1beta/models/small:generateContent", reply: `{"usageMetadata":{"promptTokenCount":3}}`})
			time.Sleep(day)
		}
		b.restart()
		rows := must(b.link.Usage(b.Context(), "scout"))
		equal(b, "rows", len(rows), 60)
		equal(b, "first", rows[0], HourUsage{start.Add(10 * day), "big", Counts{Requests: 2, Tokens: 32}, 20})
		equal(b, "second", rows[1], HourUsage{start.Add(10 * day), "small", Counts{Requests: 1, Tokens: 3}, 3})

		for i := range 100 {
			b.call(script{agent: "writer", body: fmt.Sprintf(`{"model":"\u001b%d%s"}`, i, strings.Repeat("x", 150)), reply: spends(1, 0)})
		}
		rows = must(b.link.Usage(b.Context(), "writer"))
		equal(b, "a name", rows[0].Model, "?0"+strings.Repeat("x", maxNameLength-2))
		equal(b, "the rest", rows[len(rows)-1], HourUsage{start.Add(40 * day), "other", Counts{Requests: 84, Tokens: 84}, 1})
	})
}
