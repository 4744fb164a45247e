package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
)

func reply(input, cached int) string {
	return fmt.Sprintf(`{"type":"assistant","isSidechain":false,"message":{"usage":{"input_tokens":%d,`+
		`"cache_creation_input_tokens":0,"cache_read_input_tokens":%d,"output_tokens":0}}}`+"\n", input, cached)
}

func TestTheClaudeHook(t *testing.T) {
	const (
		busy    = `POST /agents/a/busy {"ttl":"10m0s","hold":"s-1"}`
		idle    = `POST /agents/a/idle {"ttl":"10m0s","hold":"s-1"}`
		ending  = `POST /agents/a/busy {"ttl":"10s","hold":"s-1"}`
		open    = `POST /agents/a/rollovers {"reason":"the context holds 1200 tokens"}`
		confirm = `POST /operations/op_1/confirm`
		collect = `POST /agents/a/bootstrap`

		devServer = `,"background_tasks":[{"id":"b","type":"shell","status":"running","command":"npm run dev"}]`
	)
	type replies = map[string][]any
	roll := func(state api.OpState, needsApproval bool) api.Operation {
		return api.Operation{ID: "op_1", State: state, Result: api.Result{Roll: &api.Roll{
			Request: "List the open bugs." + api.RollSteps + "/data/H.md\nConfirm with: drover", Handover: "/data/H.md", NeedsApproval: needsApproval,
		}}}
	}
	listed := func(op api.Operation) []any { return []any{api.List[api.Operation]{Items: []api.Operation{op}}} }
	pending := roll(api.OpPending, false)
	draining := replies{"POST /agents/a/busy": {api.Errorf(api.Draining, "draining")}}
	within := func(work string) replies {
		return replies{"POST /agents/a/busy": draining["POST /agents/a/busy"], "GET /agents/a": {api.Agent{BusyWith: []string{work}}}}
	}
	overtaken := api.List[api.Operation]{Items: []api.Operation{{ID: "op_2", State: api.OpSucceeded, FinishedAt: new(time.Now())}, pending}}
	unwritten := replies{"GET /operations": listed(pending), confirm: {api.Errorf(api.HandoverMissing, "no such file")}}
	bootstrap := replies{collect: {api.Text{Text: "Carry on.\n"}}}
	alerted := func(message string) replies {
		return replies{"GET /agents/a": {api.Agent{Attention: &api.Attention{Code: api.AttentionAlert, Message: message}}}}
	}

	for _, c := range []struct {
		name, event, fields string
		before              []string // earlier events of the session
		transcript          string   // with --roll-at 1000
		env                 env
		replies             replies
		code                int
		calls               []string // the beginning of each
		stdout, stderr      string
	}{
		{name: "a prompt takes a hold", event: "UserPromptSubmit", fields: `,"prompt":"hi"`, calls: []string{busy}},
		{name: "a drain refuses a prompt", event: "UserPromptSubmit", replies: draining, code: 2, calls: []string{busy}, stderr: "no new task"},
		{name: "but not inside a message", event: "UserPromptSubmit", replies: within("message op_9"), env: env{"DROVER_MESSAGE": "op_9"}, calls: []string{busy}},
		{name: "nor inside drover work", event: "UserPromptSubmit", replies: within("hold w"), env: env{"DROVER_HOLD": "w"}, calls: []string{busy}},
		{name: "a message that has ended covers nothing", event: "UserPromptSubmit", replies: within("message op_10"), env: env{"DROVER_MESSAGE": "op_9"}, code: 2, calls: []string{busy}},
		{name: "an unreachable drover is shown, and blocks nothing", event: "UserPromptSubmit", replies: replies{"POST /agents/a/busy": {hangUp{}}}, code: 1, calls: []string{busy}, stderr: "cannot reach"},
		{name: "so is any other refusal", event: "UserPromptSubmit", replies: replies{"POST /agents/a/busy": {api.Errorf(api.Invalid, "bad")}}, code: 1, calls: []string{busy}, stderr: "bad"},
		{name: "a tool extends the hold", event: "PostToolUse", fields: `,"tool_name":"Bash","tool_input":{"command":"ls"}`, calls: []string{busy}},
		{name: "a drain never blocks a tool", event: "PreToolUse", replies: draining, calls: []string{busy}},
		{name: "the hold outlasts a stop by seconds", event: "Stop", fields: `,"stop_hook_active":false,"background_tasks":[]`, calls: []string{ending}},
		{name: "background work of an unknown kind keeps it", event: "Stop", fields: `,"background_tasks":[{"id":"b"}]`, transcript: reply(5000, 0), calls: []string{busy}},
		{name: "so does a background command", event: "Stop", fields: devServer, calls: []string{busy}},
		{name: "a stop inside a message needs no hold", event: "Stop", replies: draining, calls: []string{ending}},
		{name: "a turn that another hook keeps going gets its whole hold back", before: []string{"Stop"}, event: "PreToolUse", calls: []string{ending, busy}},
		{name: "the last turn's hold lets no prompt into a drain", before: []string{"Stop"}, event: "UserPromptSubmit", replies: draining, code: 2, calls: []string{ending, idle, busy}},
		{name: "a prompt within a turn never releases its hold", before: []string{"Stop", "PreToolUse"}, event: "UserPromptSubmit", calls: []string{ending, busy, busy}},
		{name: "a failed tool extends the hold", event: "PostToolUseFailure", fields: `,"error":"exit status 1"`, calls: []string{busy}},
		{name: "a rate limit releases it", event: "StopFailure", fields: `,"error":"rate_limit"`, calls: []string{idle}},
		{name: "a failed login alerts", event: "StopFailure", fields: `,"error":"authentication_failed"`, calls: []string{idle, "PUT /agents/a/alert"}},
		{name: "failed billing alerts", event: "StopFailure", fields: `,"error":"billing_error"`, calls: []string{idle, "PUT /agents/a/alert"}},
		{name: "a forbidden organisation alerts", event: "StopFailure", fields: `,"error":"oauth_org_not_allowed"`, calls: []string{idle, "PUT /agents/a/alert"}},
		{name: "a missing model alerts", event: "StopFailure", fields: `,"error":"model_not_found"`, calls: []string{idle, "PUT /agents/a/alert"}},
		{name: "an account on hold alerts", event: "StopFailure", fields: `,"error":"account_on_hold"`, calls: []string{idle, "PUT /agents/a/alert"}},
		{name: "a good turn withdraws that alert", event: "Stop", replies: alerted("Claude Code cannot work: …"), calls: []string{"DELETE /agents/a/alert", ending}},
		{name: "beside background work too", event: "Stop", fields: `,"background_tasks":[{"type":"subagent"}]`, replies: alerted("Claude Code cannot work: …"),
			calls: []string{"DELETE /agents/a/alert", busy}},
		{name: "but no other", event: "Stop", replies: alerted("the disk is full"), calls: []string{ending}},
		{name: "the session's end releases the hold", event: "SessionEnd", fields: `,"reason":"other"`, calls: []string{idle}},
		{name: "a new session gets the bootstrap", event: "SessionStart", fields: `,"source":"startup"`, replies: bootstrap, calls: []string{collect}, stdout: "Carry on.\n"},
		{name: "so does a cleared one", event: "SessionStart", fields: `,"source":"clear"`, replies: bootstrap, calls: []string{collect}, stdout: "Carry on.\n"},
		{name: "a resumed one does not", event: "SessionStart", fields: `,"source":"resume"`, replies: bootstrap},
		{name: "no bootstrap prints nothing", event: "SessionStart", fields: `,"source":"startup"`, replies: replies{collect: {nil}}, calls: []string{collect}},
		{name: "an unknown event does nothing", event: "Notification"},

		{name: "below the threshold nothing rolls", event: "Stop", transcript: reply(5000, 0) + reply(9, 990), calls: []string{ending}},
		{name: "past it the handover is asked for", event: "Stop", transcript: reply(200, 1000), replies: replies{"POST /agents/a/rollovers": {pending}},
			code: 2, calls: []string{open}, stderr: "/data/H.md"},
		{name: "the next stop confirms before it lets the hold end", event: "Stop", fields: `,"stop_hook_active":true`, transcript: reply(200, 1000),
			replies: replies{"GET /operations": listed(pending)}, calls: []string{confirm, ending}},
		{name: "an unwritten handover does not loop", before: []string{"Stop"}, event: "Stop", fields: `,"stop_hook_active":true`, replies: unwritten,
			code: 1, calls: []string{confirm, confirm, ending}, stderr: "no such file"},
		{name: "nor with no place to remember that it asked", before: []string{"Stop"}, event: "Stop", fields: `,"stop_hook_active":true`, replies: unwritten,
			env: env{"TMPDIR": "/no/such/folder"}, code: 1, calls: []string{confirm, confirm, ending}, stderr: "/no/such/folder"},
		{name: "a turn that another hook kept going is asked for it", event: "Stop", fields: `,"stop_hook_active":true`, replies: unwritten,
			code: 2, calls: []string{confirm}, stderr: "/data/H.md"},
		{name: "also when the context fills in that turn", event: "Stop", fields: `,"stop_hook_active":true`, transcript: reply(200, 1000),
			replies: replies{"POST /agents/a/rollovers": {pending}}, code: 2, calls: []string{open}, stderr: "/data/H.md"},
		{name: "a dev server does not keep it from being asked for", event: "Stop", fields: devServer, transcript: reply(200, 1000),
			replies: replies{"POST /agents/a/rollovers": {pending}}, code: 2, calls: []string{open}, stderr: "background commands"},
		{name: "nor does it hold the confirmed roll up", event: "Stop", fields: devServer, replies: replies{"GET /operations": listed(pending)}, calls: []string{confirm, ending}},
		{name: "nor one that someone else confirmed", event: "Stop", fields: devServer, replies: replies{"GET /operations": listed(roll(api.OpRunning, false))}, calls: []string{ending}},
		{name: "a subagent is waited for", event: "Stop", fields: `,"background_tasks":[{"type":"shell"},{"type":"subagent"}]`, transcript: reply(200, 1000), calls: []string{busy}},
		{name: "it is asked for again in the next turn", before: []string{"Stop"}, event: "Stop", replies: unwritten, code: 2, calls: []string{confirm, confirm}, stderr: "/data/H.md"},
		{name: "the model gets the spec's request, and is not told to confirm", event: "Stop", replies: unwritten, code: 2, calls: []string{confirm},
			stderr: "List the open bugs.\n\nA fresh copy"},
		{name: "a roll waits for its approval", event: "Stop", transcript: reply(200, 1000), replies: replies{"POST /agents/a/rollovers": {roll(api.OpPending, true)}}, calls: []string{open, ending}},
		{name: "a running roll is not opened again", event: "Stop", transcript: reply(200, 1000), replies: replies{"GET /operations": listed(roll(api.OpRunning, false))}, calls: []string{ending}},
		{name: "a request that another roll has served is left alone", event: "Stop", replies: replies{"GET /operations": {overtaken}}, calls: []string{ending}},
		{name: "an unreadable transcript does not roll", event: "Stop", transcript: "<html>", code: 1, calls: []string{ending}, stderr: "not rolling over"},
	} {
		t.Run(c.name, func(t *testing.T) {
			e, server := scripted(t, maps.Clone(c.replies))
			e["DROVER_AGENT"], e["TMPDIR"] = "a", t.TempDir()
			maps.Copy(e, c.env)
			args, transcript := []string{"hook", "claude"}, filepath.Join(t.TempDir(), "s-1.jsonl")
			if c.transcript != "" {
				args = append(args, "--roll-at", "1000")
				writeFile(t, transcript, c.transcript)
			}
			send := func(event, fields string) result {
				input := fmt.Sprintf(`{"session_id":"s-1","transcript_path":%q,"cwd":"/work","hook_event_name":%q%s}`, transcript, event, fields)
				return e.drover(t.Context(), input, args...)
			}
			for _, event := range c.before {
				send(event, "")
			}
			r := send(c.event, c.fields).want(t, c.code, c.stderr)
			if r.stdout != c.stdout {
				t.Errorf("%q would enter the context, want %q", r.stdout, c.stdout)
			}
			if got := server.changes(); !slices.EqualFunc(got, c.calls, strings.HasPrefix) {
				t.Errorf("it asked %q, want %q", got, c.calls)
			}
		})
	}
}

func TestAMistakeInTheHooksSettingsBlocksNoPrompt(t *testing.T) {
	e := env{"DROVER_DATA_DIR": t.TempDir()}
	const prompt = `{"hook_event_name":"UserPromptSubmit"}`
	e.drover(t.Context(), prompt, "hook", "claude", "--roll-at", "150k").want(t, 1, "--roll-at")
	e.drover(t.Context(), prompt, "hook", "cloud").want(t, 1, "cloud")
	e.drover(t.Context(), "not JSON", "hook", "claude").want(t, 1, "not a Claude Code hook's JSON")
	e.drover(t.Context(), prompt, "hook", "claude").want(t, 1, "DROVER_TOKEN") // outside any agent
}

func TestTheExamplesHookCommandRuns(t *testing.T) {
	raw, err := os.ReadFile("../../examples/claude-code/settings.json")
	if err != nil {
		t.Fatal(err)
	}
	var settings struct {
		Hooks map[string][]struct{ Hooks []struct{ Command string } }
	}
	if err := json.Unmarshal(raw, &settings); err != nil || len(settings.Hooks) == 0 {
		t.Fatalf("no hooks: %v", err)
	}
	for _, event := range []string{"SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop", "StopFailure", "SessionEnd"} {
		if settings.Hooks[event] == nil {
			t.Errorf("the example has no hook for %s", event)
		}
	}
	for event, groups := range settings.Hooks {
		e, server := scripted(t, nil)
		e["DROVER_AGENT"], e["TMPDIR"] = "a", t.TempDir()
		transcript := writeFile(t, filepath.Join(t.TempDir(), "s-1.jsonl"), reply(9, 990))
		input := fmt.Sprintf(`{"hook_event_name":%q,"source":"startup","transcript_path":%q}`, event, transcript)
		e.drover(t.Context(), input, strings.Fields(groups[0].Hooks[0].Command)[1:]...).want(t, 0)
		if len(server.changes()) != 1 {
			t.Errorf("%s asked %q", event, server.changes())
		}
	}
}
