package cli

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/drover/drover/internal/api"
)

// hostile sets the title, clears the screen with an 8-bit control, overwrites its line and reverses the rest.
const hostile = "<b>é</b>\x1b]0;owned\a\u009b2J\rfine\u202e"

func TestUsersTextNeverReachesTheTerminalAsEscapes(t *testing.T) {
	now := time.Now()
	agent := api.Agent{Name: "a", Image: hostile, Busy: true, BusySince: &now, BusyWith: []string{hostile},
		Waiting: []api.Waiter{{Operation: "op_1"}}, Attention: &api.Attention{Code: "alert", Message: hostile}}
	op := api.Operation{ID: "op_1", Agent: "a", State: api.OpFailed, Error: api.Errorf(api.GateFailed, hostile),
		Result: api.Result{Change: api.Change{Outcome: api.RolledBack, Logs: hostile}, Roll: &api.Roll{Why: hostile}}}
	e, _ := scripted(t, map[string][]any{
		"GET /agents":            {api.List[api.Agent]{Items: []api.Agent{agent}}},
		"GET /agents/a":          {agent},
		"GET /agents/a/logs":     {plain(hostile + "\x9b\n")},
		"GET /locks":             {api.List[api.Lease]{Items: []api.Lease{{Key: hostile, Owner: hostile}}}},
		"GET /audit":             {api.List[api.Entry]{Items: []api.Entry{{Details: api.Details{Key: hostile}}}}},
		"GET /operations/op_1":   {op},
		"POST /agents/a/restart": {op},
		"POST /locks/acquire":    {api.Errorf(api.LeaseHeld, hostile)},
	})
	for _, line := range []string{"ps", "show a", "logs a", "lock ls", "audit", "ops op_1", "restart a", "lock acquire k"} {
		for _, args := range [][]string{strings.Fields(line), strings.Fields(line + " --json")} {
			r := e.run(t, args...)
			out := r.stdout + r.stderr
			if strings.ContainsAny(out, "\x1b\a\u009b\r\u202e") || !utf8.ValidString(out) || !strings.Contains(out, "<b>é</b>") {
				t.Errorf("drover %s printed %q", args, out)
			}
		}
	}
	var shown api.Agent
	if err := json.Unmarshal([]byte(e.run(t, "show", "a", "--json").stdout), &shown); err != nil || shown.Image != hostile {
		t.Errorf("--json gave the image as %q: %v", shown.Image, err)
	}
	if r := e.run(t, "logs", "a", "--raw"); r.stdout != hostile+"\x9b\n" {
		t.Errorf("--raw printed %q", r.stdout)
	}
}

func TestAKeyCannotForgeARow(t *testing.T) {
	e, _ := scripted(t, map[string][]any{"GET /locks": {api.List[api.Lease]{Items: []api.Lease{{Key: "a\nb\tc"}}}}})
	if r := e.run(t, "lock", "ls").want(t, 0, `a\nb\tc`); strings.Count(r.stdout, "\n") != 2 {
		t.Errorf("want a header and one row:\n%s", r.stdout)
	}
}

func TestAReplyReachesAPipeByteForByte(t *testing.T) {
	const reply = "\x1b[1m\xff\r\nno newline"
	op := api.Operation{Kind: api.KindMessage, State: api.OpSucceeded, Result: api.Result{Exchange: &api.Exchange{ReplyBase64: []byte(reply)}}}
	e, server := scripted(t, map[string][]any{"POST /agents/a/messages": {op}})
	if r := e.drover(t.Context(), "$(id)\n", "send", "a", "-").want(t, 0); r.stdout != reply {
		t.Errorf("stdout is %q, want %q", r.stdout, reply)
	}
	if want := `POST /agents/a/messages {"text":"$(id)\n"}`; server.changes()[0] != want {
		t.Errorf("it sent %s, want %s", server.changes()[0], want)
	}
}

func TestPsSaysWhoIsBusyAndWhatWaits(t *testing.T) {
	since := time.Now().Add(-12*time.Hour - 5*time.Minute)
	e, _ := scripted(t, map[string][]any{
		"GET /status": {api.Status{Halted: true, Engine: api.EngineStatus{Health: api.Health{Error: "no socket"}}, Store: api.Health{OK: true}}},
		"GET /agents": {api.List[api.Agent]{Items: []api.Agent{
			{Name: "scout", Busy: true, BusySince: &since, BusyWith: []string{"review"}, Drift: new(api.ImageDrift),
				Waiting: []api.Waiter{{Operation: "op_1", Kind: api.KindFleetRestart, Until: time.Now().Add(90 * time.Minute)}}},
			{Name: "writer", State: api.StateCrashLoop, LastExit: &api.Exit{Code: 137, OOM: true},
				Attention: &api.Attention{Code: api.AttentionCrashLoop, Message: "it keeps dying"}},
		}}},
	})
	e.run(t, "ps").want(t, 0, "busy 12h", "image drift", "with review", "fleet restart op_1 waits for it until", "(in 1h",
		"crash loop (out of memory)", "writer needs attention: it keeps dying", "halted", "unreachable: no socket")
}
