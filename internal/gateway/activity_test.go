package gateway

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

const (
	settle      = time.Duration(DefaultSettle)
	toolTimeout = time.Duration(DefaultToolTimeout)
)

func TestATaskIsBusyFromItsFirstRequestToItsAnswer(t *testing.T) {
	inBubble(t, func(b *bubble) {
		equal(b, "last call before any", b.status("scout").LastCall, time.Time{})
		go b.call(script{reply: asksFor("sh", "toolu_01"), takes: time.Minute})
		synctest.Wait()
		equal(b, "in a request", causeOf(b.status("scout")), RequestOpen)
		equal(b, "another agent", causeOf(b.status("writer")), "")
		time.Sleep(2 * time.Minute)
		equal(b, "in a tool", b.status("scout").Busy.String(), "running the tool sh")

		b.call(script{body: answers("toolu_99"), reply: spends(1, 1)})
		b.call(script{body: answers("toolu_01"), status: 500})
		b.call(script{body: answers("toolu_01"), path: messages + "/count_tokens"})
		b.call(script{body: answers("toolu_01"), agent: "writer"})
		equal(b, "after requests that answer nothing", causeOf(b.status("scout")), ToolRunning)

		b.call(script{body: answers("toolu-01"), reply: spends(1, 1)})
		b.busyFor(Settling, settle)
	})
}

func TestHowLongAReplyKeepsAnAgentBusy(t *testing.T) {
	for name, tt := range map[string]struct {
		script
		cause Cause
		lasts time.Duration
	}{
		"an answer":            {script{reply: spends(1, 1)}, Settling, settle},
		"a bad request":        {script{status: 400, reply: `{"error":{}}`}, Settling, settle},
		"a rate limit":         {script{status: 429}, Retrying, retrySettle},
		"an overload":          {script{status: 529}, Retrying, retrySettle},
		"a paused turn":        {script{reply: `{"stop_reason":"pause_turn"}`}, Retrying, retrySettle},
		"an error in a stream": {script{reply: "data: " + asksFor("sh", "t") + "\n\ndata: {\"error\":{}}\n\n"}, Retrying, retrySettle},
		"a tool call":          {script{reply: asksFor("sh", "t"), takes: time.Hour}, ToolRunning, toolTimeout},
		"a hosted shell": {script{path: "/openai/responses",
			reply: `{"output":[{"type":"shell_call","call_id":"c"},{"type":"shell_call_output","call_id":"c"}]}`}, Settling, settle},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(b *bubble) {
				b.call(tt.script)
				b.busyFor(tt.cause, tt.lasts)
			})
		})
	}
}

func TestCountingAndProbingAreNotWork(t *testing.T) {
	inBubble(t, func(b *bubble) {
		for _, s := range []script{
			{path: messages + "/count_tokens", reply: spends(9, 0)}, {method: "GET", path: "/openai/models", status: 401},
			{method: "GET", path: "/own/props"}, {path: "/anthropic/api/show"},
		} {
			s.takes = time.Second
			go b.call(s)
		}
		for range 2 {
			synctest.Wait()
			s := b.status("scout")
			if s.Busy != nil || s.Day != (Counts{}) || !s.LastCall.IsZero() || s.Refusals != nil {
				b.Fatalf("status: %+v", s)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestAToolThatIsNeverAnsweredIsWaitedForOnce(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.call(script{reply: asksFor("finish", "t1")})
		b.busyFor(ToolRunning, toolTimeout)
		b.restart()
		b.call(script{reply: asksFor("finish", "t2")})
		b.busyFor(Settling, settle)

		// A late answer shows that it was only slow, and then no expiry makes it a finish tool.
		b.call(script{body: answers("t2")})
		for _, id := range []string{"t3", "t4"} {
			b.call(script{reply: asksFor("finish", id)})
			b.busyFor(ToolRunning, toolTimeout)
		}
	})
}

func TestAnAnswerThatTheBudgetRefusesMakesNoFinishTool(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.budget(Budget{RequestsPerHour: 1})
		b.call(script{reply: asksFor("sh", "t1")})
		equal(b, "status", b.call(script{body: answers("t1")}).Code, 429)
		time.Sleep(time.Hour)
		b.call(script{reply: asksFor("sh", "t2")})
		b.busyFor(ToolRunning, toolTimeout)
	})
}

func TestACompressedRequestAnswersEveryCall(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.call(script{reply: asksFor("sh", "t1")})
		b.call(script{body: "\x28\xb5\x2f\xfd", header: http.Header{"Content-Encoding": {"zstd"}}})
		b.busyFor(Settling, settle)
	})
}

func TestAnExitClearsOnlyThatContainersWork(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.call(script{reply: asksFor("sh", "t1")})
		go b.call(script{reply: asksFor("sh", "t2"), takes: time.Minute})
		time.Sleep(time.Second)
		exit := time.Now()
		check(b, b.link.Exited(b.Context(), "scout", exit))
		equal(b, "after the exit", causeOf(b.status("scout")), "")
		time.Sleep(time.Minute)
		equal(b, "after the dead container's reply", causeOf(b.status("scout")), "")
		equal(b, "requests", b.status("scout").Hour.Requests, 2)

		b.call(script{reply: asksFor("sh", "t3")})
		check(b, b.link.Exited(b.Context(), "scout", exit))
		b.restart()
		b.busyFor(ToolRunning, toolTimeout)
	})
}

func TestASideRequestDoesNotHideAFullContext(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.config.Agents[0].RolloverAt = 1000
		b.configure()
		b.call(script{reply: spends(999, 5)})
		equal(b, "full below the mark", b.status("scout").ContextFullAt.IsZero(), true)
		b.call(script{reply: spends(1000, 5)})
		b.call(script{reply: spends(10, 5)})
		b.call(script{path: "/openai/embeddings", reply: spends(5000, 0)})
		equal(b, "context", b.status("scout").Context, 10)
		equal(b, "full", b.status("scout").ContextFullAt.Equal(time.Now()), true)
		check(b, b.link.Exited(b.Context(), "scout", time.Now()))
		equal(b, "full after an exit", b.status("scout").ContextFullAt.IsZero(), true)
	})
}

func TestARefusalLastsUntilACallWithThatKeySucceeds(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.call(script{status: 401})
		first := b.status("scout").Refusals[0]
		equal(b, "reason", first.Reason, DeadKey)
		time.Sleep(time.Minute)
		b.call(script{status: 401})
		b.call(script{status: 500})
		b.call(script{path: "/openai/responses"})
		b.call(script{method: "GET", path: "/anthropic/v1/models"})
		b.restart()
		equal(b, "since", b.status("scout").Refusals[0].Since.Equal(first.Since), true)
		b.call(script{status: 402})
		equal(b, "reason", b.status("scout").Refusals[0].Reason, NoCredit)
		b.call(script{agent: "writer"})
		equal(b, "refusals", len(b.status("scout").Refusals), 0)
	})
}
