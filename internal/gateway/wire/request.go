package wire

import (
	"maps"
	"sync"
)

// Asked is what a request asks for.
type Asked struct {
	Model      string
	Stream     bool
	WantsUsage bool // at the end of a chat stream
	Background bool
	Prompts    bool // it holds a conversation or a prompt
	Continues  bool // a conversation that the provider holds

	maxTokens, choices int64
}

// MaxOutput is the most tokens that the reply may have, or zero if the request does not say.
func (a Asked) MaxOutput() int64 { return min(a.maxTokens*max(1, min(a.choices, maxCalls)), maxTokens) }

// Request reads the body of a request, for what it asks and for the tool calls that it answers.
type Request struct {
	Asked
	Carries []bool // for each of the awaited calls

	awaited []ToolCall
	json    scanner[Request]
}

// NewRequest returns a reader for a request in that API, which looks for the awaited calls.
func NewRequest(api API, awaited []ToolCall) *Request {
	r := &Request{awaited: awaited, Carries: make([]bool, len(awaited))}
	r.json.root, r.json.into = requestFields[api](), r
	r.json.reset()
	return r
}

// Write reads the next piece of the body. It never fails.
func (r *Request) Write(p []byte) (int, error) {
	r.json.write(p)
	return len(p), nil
}

var (
	asksFor = field[Request]{value: func(r *Request, v []byte) {
		if r.Model == "" {
			r.Model = string(v)
		}
	}}
	byID = field[Request]{value: func(r *Request, v []byte) {
		if len(r.awaited) == 0 {
			return
		}
		id := appendID(make([]byte, 0, 64), v)
		for i, call := range r.awaited {
			r.Carries[i] = r.Carries[i] || call.ID != "" && call.ID == string(id)
		}
	}}
	byName = field[Request]{value: func(r *Request, v []byte) {
		for i, call := range r.awaited {
			r.Carries[i] = r.Carries[i] || call.ID == "" && call.Name == string(v)
		}
	}}
	// A name may be all over the history, so only what follows the model's last turn counts.
	role = field[Request]{value: func(r *Request, v []byte) {
		if string(v) == "model" {
			for i, call := range r.awaited {
				r.Carries[i] = r.Carries[i] && call.ID != ""
			}
		}
	}}
)

func anyRequest() schema[Request] {
	flag := func(at func(*Request) *bool) field[Request] {
		return field[Request]{value: func(r *Request, v []byte) { *at(r) = string(v) == "true" }}
	}
	limit := field[Request]{value: func(r *Request, v []byte) { readCount(&r.maxTokens, v) }}
	choices := field[Request]{value: func(r *Request, v []byte) { readCount(&r.choices, v) }}
	continues := field[Request]{begin: func(r *Request, _ bool) { r.Continues = true }}
	prompts := field[Request]{begin: func(r *Request, _ bool) { r.Prompts = true }}
	fields := schema[Request]{
		"maxOutputTokens": limit, "max_output_tokens": limit, "candidateCount": choices, "candidate_count": choices,
	}.under("", "generationConfig.", "generation_config.")
	maps.Copy(fields, schema[Request]{
		"model": asksFor, "max_tokens": limit, "max_completion_tokens": limit, "n": choices,
		"previous_response_id": continues, "conversation": continues, "messages": prompts, "contents": prompts, "prompt": prompts,
		"stream":                       flag(func(r *Request) *bool { return &r.Stream }),
		"stream_options.include_usage": flag(func(r *Request) *bool { return &r.WantsUsage }),
		"background":                   flag(func(r *Request) *bool { return &r.Background }),
	})
	return fields
}

var requestFields = map[API]func() *field[Request]{
	Anthropic: sync.OnceValue(func() *field[Request] {
		return compile(anyRequest(), schema[Request]{
			"messages.content.tool_use_id": byID, "messages.content.id": byID, "messages.content.name": byName,
		})
	}),
	OpenAI: sync.OnceValue(func() *field[Request] {
		return compile(anyRequest(), schema[Request]{
			"messages.tool_call_id": byID, "messages.tool_calls.id": byID,
			"messages.name": byName, "messages.tool_calls.function.name": byName,
			"input.call_id": byID, "input.approval_request_id": byID, "input.name": byName,
		})
	}),
	Gemini: sync.OnceValue(func() *field[Request] {
		return compile(
			anyRequest(), schema[Request]{"contents.role": role, "input.call_id": byID, "input.content.call_id": byID},
			schema[Request]{"id": byID}.under("contents.parts.functionCall.", "contents.parts.function_call."),
			schema[Request]{"id": byID, "name": byName}.under("contents.parts.functionResponse.", "contents.parts.function_response."))
	}),
}
