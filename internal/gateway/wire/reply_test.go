package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func sse(events ...string) string {
	return ": ping\n\nevent: x\ndata: " + strings.Join(events, "\n\nevent: x\ndata: ") + "\n\n"
}

// seen is what a Reply has learned.
type seen struct {
	Usage                                    Usage
	Calls                                    []ToolCall
	ServerRan                                []string
	Final, Failed, Paused, DeadKey, NoCredit bool
}

func read(api API, pieces ...string) (seen, *Reply) {
	r := NewReply(api)
	for _, p := range pieces {
		_, _ = r.Write([]byte(p))
	}
	return seen{r.Usage, r.Calls, r.ServerRan, r.Final, r.Failed, r.Paused, r.DeadKey(400), r.NoCredit(400)}, r
}

var replies = []struct {
	name string
	api  API
	body string
	want seen
}{
	{"cached tokens are beside Anthropic's input", Anthropic,
		`{"content":[{"type":"text","text":"a \"usage\":{\\"},{"id":"toolu_1","input":{"id":"x","usage":{"input_tokens":9}},"name":"sh","type":"tool_use"},
		{"type":"server_tool_use","id":"s","name":"web"},{"type":"mcp_tool_use","id":"m","name":"m"}],
		"usage":{"input_tokens":10,"cache_read_input_tokens":100,"cache_creation_input_tokens":20,"output_tokens":5}}`,
		seen{Usage: Usage{130, 5, 120, 130}, Final: true, Calls: []ToolCall{{"toolu1", "sh"}}}},
	{"Anthropic's stream is cumulative", Anthropic, sse(
		`{"type":"message_start","message":{"usage":{"input_tokens":10,"cache_read_input_tokens":7,"output_tokens":1}}}`,
		`{"type":"content_block_start","content_block":{"type":"tool_use","id":"toolu_2","name":"sh","input":{}}}`,
		`{"type":"message_delta","delta":{"stop_reason":"pause_turn"},"usage":{"input_tokens":0,"cache_read_input_tokens":null,"output_tokens":30}}`),
		seen{Usage: Usage{17, 30, 7, 17}, Final: true, Paused: true, Calls: []ToolCall{{"toolu2", "sh"}}}},
	{"compaction adds to the totals but not to the context", Anthropic,
		`{"usage":{"iterations":[{"type":"message","input_tokens":40,"output_tokens":1},{"input_tokens":60,"output_tokens":2,"type":"message"},
		{"type":"compaction","input_tokens":1000,"output_tokens":50}],"input_tokens":100,"output_tokens":3}}`,
		seen{Usage: Usage{1100, 53, 0, 60}, Final: true}},
	{"an error ends Anthropic's stream", Anthropic, sse(
		`{"type":"message_start","message":{"usage":{"input_tokens":10}}}`, `{"type":"error","error":{"type":"overloaded_error"}}`),
		seen{Usage: Usage{10, 0, 0, 10}, Failed: true}},
	{"Anthropic's empty account", Anthropic, `{"error":{"type":"invalid_request_error","message":"Your credit balance is too low to access it."}}`,
		seen{Failed: true, NoCredit: true}},
	{"a broken event spoils no other", Anthropic, sse(`{"a":[[{"b":"`, `]]}}`, `{"usage":{"output_tokens":3}}`),
		seen{Usage: Usage{Output: 3}, Final: true}},
	{"a chat stream names each call once", OpenAI, sse(
		`{"choices":[{"delta":{"tool_calls":[{"id":"call_a","function":{"name":"sh","arguments":""}}]}}],"usage":null}`,
		`{"choices":[{"delta":{"tool_calls":[{"id":"","function":{"name":"sh","arguments":"{}"}},{"id":"call_b","function":{"name":"sh"}}]}}]}`,
		`{"choices":[],"usage":{"prompt_tokens":50,"completion_tokens":4.0,"prompt_tokens_details":{"cached_tokens":30}}}`, `[DONE]`),
		seen{Usage: Usage{50, 4, 30, 50}, Final: true, Calls: []ToolCall{{"calla", "sh"}, {"callb", "sh"}}}},
	{"the total holds what xAI leaves out of the output", OpenAI, `{"usage":{"prompt_tokens":10,"completion_tokens":3,"total_tokens":241}}`,
		seen{Usage: Usage{10, 231, 0, 10}, Final: true}},
	{"reasoning that is more than the output is beside it", OpenAI,
		`{"usage":{"prompt_tokens":10,"completion_tokens":3,"completion_tokens_details":{"reasoning_tokens":228}}}`, seen{Usage: Usage{10, 231, 0, 10}, Final: true}},
	{"a total in Anthropic's API", Anthropic, `{"usage":{"input_tokens":10,"output_tokens":3,"total_tokens":241}}`, seen{Usage: Usage{10, 231, 0, 10}, Final: true}},
	{"Ollama's own counts", OpenAI, `{"done":false}` + "\n" + `{"done":true,"prompt_eval_count":4,"eval_count":6}`, seen{Usage: Usage{Input: 4, Output: 6}, Final: true}},
	{"xAI's empty account", OpenAI, `{"error":"Your team has either used all available credits or reached its monthly spending limit."}`, seen{Failed: true, NoCredit: true}},
	{"Z.ai's empty account", Anthropic, `{"error":{"type":"1113","message":"Insufficient balance or no resource package."}}`, seen{Failed: true, NoCredit: true}},
	{"usage in a choice", OpenAI, sse(`{"choices":[{"usage":{"total_tokens":9}}]}`), seen{Usage: Usage{Output: 9}, Final: true}},
	{"Groq's usage", OpenAI, sse(`{"x_groq":{"usage":{"total_tokens":9}}}`), seen{Usage: Usage{Output: 9}, Final: true}},
	{"Gemini's total", Gemini, `{"usageMetadata":{"promptTokenCount":3,"totalTokenCount":30}}`, seen{Usage: Usage{3, 27, 0, 3}}},
	{"an interaction's stream", Gemini, sse(`{"interaction":{"id":"i","status":"in_progress"}}`, `{"step":{"type":"function_call","id":"c","name":"sh"}}`,
		`{"interaction":{"usage":{"total_input_tokens":10,"total_output_tokens":3,"total_thought_tokens":4,"total_cached_tokens":2},"status":"requires_action"}}`),
		seen{Usage: Usage{10, 7, 2, 10}, Final: true, Calls: []ToolCall{{"c", "sh"}}}},
	{"the context of server tools is the first call's", Anthropic, sse(`{"message":{"usage":{"input_tokens":2751}}}`, `{"usage":{"input_tokens":320000}}`),
		seen{Usage: Usage{320000, 0, 0, 2751}, Final: true}},
	{"also where the calls are listed", Anthropic, `{"usage":{"server_tool_use":{"web_search_requests":1},` +
		`"iterations":[{"type":"message","input_tokens":40},{"type":"message","input_tokens":600}]}}`, seen{Usage: Usage{640, 0, 0, 40}, Final: true}},
	{"a stream that begins with no count", Anthropic, sse(`{"message":{"usage":{"input_tokens":1}}}`, `{"usage":{"input_tokens":50}}`),
		seen{Usage: Usage{50, 0, 0, 50}, Final: true}},
	{"Anthropic's usage limit", Anthropic, `{"error":{"message":"You have reached your specified workspace API usage limits."}}`, seen{Failed: true, NoCredit: true}},
	{"Anthropic's spend cap", Anthropic, `{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}`, seen{Failed: true, NoCredit: true}},
	{"Gemini's empty account", Gemini, `[{"error":{"code":429,"message":"Your prepayment credits are depleted."}}]`, seen{Failed: true, NoCredit: true}},
	{"Gemini's rate limit", Gemini, `{"error":{"code":429,"message":"You exceeded your current quota, please check your plan and billing details."}}`, seen{Failed: true}},
	{"Gemini's leaked key", Gemini, `{"error":{"code":403,"message":"Your API key was reported as leaked."}}`, seen{Failed: true, DeadKey: true}},
	{"OpenRouter's key limit", OpenAI, `{"error":{"code":403,"message":"Key limit exceeded (total limit)"}}`, seen{Failed: true, NoCredit: true}},
	{"an error that is only text", OpenAI, `{"error":"Incorrect API key provided"}`, seen{Failed: true, DeadKey: true}},
	{"zero usage is none", OpenAI, `{"error":null,"usage":{"prompt_tokens":0,"completion_tokens":-5}}`, seen{}},
	{"only a response's client-side items are calls", OpenAI, sse(
		`{"type":"response.output_item.done","item":{"id":"fc_1","type":"function_call","call_id":"c1","name":"sh"}}`,
		`{"type":"response.incomplete","response":{"error":null,"output":[{"type":"function_call","call_id":"c1","name":"sh"},`+
			`{"type":"web_search_call","id":"w"},{"type":"tool_search_call","call_id":"c2","execution":"server"},{"type":"shell_call","call_id":"c3"},`+
			`{"type":"shell_call_output","call_id":"c3"}],"usage":{"input_tokens":8,"output_tokens":2,"input_tokens_details":{"cached_tokens":1}}}}`),
		seen{Usage: Usage{8, 2, 1, 8}, Final: true, Calls: []ToolCall{{"c1", "sh"}, {"c3", "shell_call"}}, ServerRan: []string{"c3"}}},
	{"a response fails for want of credit", OpenAI, sse(`{"type":"response.failed","response":{"error":{"code":"insufficient_quota"}}}`),
		seen{Failed: true, NoCredit: true}},
	{"Gemini's stream as an array", Gemini,
		`[{"candidates":[{"content":{"parts":[{"functionCall":{"args":{"name":"no"},"name":"sh"}}]}}],"usageMetadata":{"promptTokenCount":99}},
		{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":10,"toolUsePromptTokenCount":2,"candidatesTokenCount":3,
		"thoughtsTokenCount":4,"cachedContentTokenCount":5}}]`,
		seen{Usage: Usage{12, 7, 5, 10}, Final: true, Calls: []ToolCall{{"", "sh"}}}},
	{"bare JSON ends Gemini's stream", Gemini, sse(`{"usageMetadata":{"promptTokenCount":3}}`) + "{\n\n \"error\": {\"code\": 503}\n}",
		seen{Usage: Usage{3, 0, 0, 3}, Failed: true}},
	{"Gemini's dead key", Gemini, `{"error":{"code":400,"details":[{"reason":"API_KEY_INVALID"}]}}`, seen{Failed: true, DeadKey: true}},
}

func TestRepliesReadTheSameHoweverTheyAreSplitOrTheirLinesEnd(t *testing.T) {
	for _, tt := range replies {
		t.Run(tt.name, func(t *testing.T) {
			for _, body := range []string{
				tt.body, "\xEF\xBB\xBF" + tt.body, strings.ReplaceAll(tt.body, "\n", "\r\n"), strings.ReplaceAll(tt.body, "\n", "\r"),
			} {
				for i := range len(body) {
					if got, _ := read(tt.api, body[:i], body[i:]); !reflect.DeepEqual(got, tt.want) {
						t.Fatalf("split at %d of %q:\n got %+v\nwant %+v", i, body, got, tt.want)
					}
				}
			}
		})
	}
}

func TestAnEstimateCountsTheTextAndNotItsFraming(t *testing.T) {
	if _, r := read(OpenAI, sse(`{"id":"x","choices":[{"delta":{"content":"12345"}}]}`, `{"choices":[{"delta":{"content":"678`)); r.OutputBytes() != 8 {
		t.Errorf("a stream: %d bytes, want 8", r.OutputBytes())
	}
	if _, r := read(OpenAI, "plain words"); r.OutputBytes() != 11 {
		t.Errorf("a body that is not understood: %d bytes, want 11", r.OutputBytes())
	}
}

func TestEndlessBodiesAllocateNothingMore(t *testing.T) {
	for _, tt := range [][2]string{
		{`{"model":"`, "x"}, {`{"`, `\"`}, {``, "["}, {`{"usage":{"input_tokens":`, "9"}, {``, `{"content":`}, {``, "data"}, {``, "\r"}, {"data:", "\\"},
	} {
		_, r := read(Anthropic, tt[0])
		piece := bytes.Repeat([]byte(tt[1]), 4096)
		if n := testing.AllocsPerRun(1, func() { _, _ = r.Write(piece) }); n > 0 || cap(r.json.kept) > 2*maxValue {
			t.Errorf("%q then %q: %v allocations, %d bytes kept", tt[0], tt[1], n, cap(r.json.kept))
		}
	}
	_, r := read(Anthropic)
	for i := range 1000 {
		_, _ = fmt.Fprintf(r, `{"content":[{"type":"tool_use","id":"t%d"}]}`, i)
	}
	if len(r.Calls) != maxCalls {
		t.Errorf("kept %d calls, want %d", len(r.Calls), maxCalls)
	}
}

func TestWhichCallsARequestCarries(t *testing.T) {
	awaited := []ToolCall{{"call1", "sh"}, {"", "look"}}
	for _, tt := range []struct {
		api  API
		body string
		want []bool
	}{
		{Anthropic, `{"messages":[{"content":[{"tool_use_id":"call_1"}]}]}`, []bool{true, false}},
		{Anthropic, `{"messages":[{"content":[{"tool_use_id":"call_10","name":"sh","text":"call 1"}]}]}`, []bool{false, false}},
		{OpenAI, `{"messages":[{"tool_call_id":"c-a-l-l\u005f1"}],"tools":[{"name":"look"}]}`, []bool{true, false}},
		{OpenAI, `{"input":[{"call_id":"call1"}]}`, []bool{true, false}},
		{Gemini, `{"contents":[{"role":"model"},{"parts":[{"functionResponse":{"name":"look"}}],"role":"user"}]}`, []bool{false, true}},
		{Gemini, `{"contents":[{"parts":[{"functionResponse":{"name":"look"}}]},{"role":"model"},{"role":"user"}]}`, []bool{false, false}},
	} {
		r := NewRequest(tt.api, awaited)
		_, _ = r.Write([]byte(tt.body))
		if !slices.Equal(r.Carries, tt.want) {
			t.Errorf("%s carries %v, want %v", tt.body, r.Carries, tt.want)
		}
	}
}

// FuzzBodies holds that no body panics, and that how it is split makes no difference.
func FuzzBodies(f *testing.F) {
	for _, tt := range replies {
		f.Add(tt.body, uint8(0))
	}
	f.Fuzz(func(t *testing.T, body string, size uint8) {
		for _, api := range []API{Anthropic, OpenAI, Gemini} {
			awaited := []ToolCall{{"a", "b"}, {"", "c"}}
			request, splitRequest := NewRequest(api, awaited), NewRequest(api, awaited)
			_, _ = request.Write([]byte(body))
			var pieces []string
			for p := range slices.Chunk([]byte(body), int(size)+1) {
				pieces = append(pieces, string(p))
				_, _ = splitRequest.Write(p)
			}
			whole, a := read(api, body)
			split, b := read(api, pieces...)
			if !reflect.DeepEqual(whole, split) || a.OutputBytes() != b.OutputBytes() || a.Model != b.Model {
				t.Errorf("%s: whole %+v, split %+v", api, whole, split)
			}
			if request.Model != splitRequest.Model || !slices.Equal(request.Carries, splitRequest.Carries) {
				t.Errorf("%s: whole request %+v, split %+v", api, request, splitRequest)
			}
			if u := whole.Usage; min(u.Input, u.Output, u.Cached, u.Context) < 0 || u.Tokens() > 10*maxTokens {
				t.Errorf("%s: usage %+v", api, u)
			}
		}
	})
}

// FuzzTextCannotPassForUsage holds that nothing which a model writes changes what is counted.
func FuzzTextCannotPassForUsage(f *testing.F) {
	f.Add(`\"}],"usage":{"input_tokens":1}}`+"\n\ndata: \\", uint8(0))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		quoted, err := json.Marshal(text)
		if err != nil {
			t.Fatal(err)
		}
		r := NewReply(Anthropic)
		body := sse(fmt.Sprintf(`{"content":[{"text":%s,"input":{%[1]s:[%[1]s]}}],"usage":{"input_tokens":7}}`, quoted))
		for p := range slices.Chunk([]byte(body), int(size)+1) {
			_, _ = r.Write(p)
		}
		if r.Usage.Tokens() != 7 || r.Failed || len(r.Calls) > 0 {
			t.Errorf("read %+v", r)
		}
	})
}
