package wire

import "sync"

// Request reads the body of a request, for its model and for the tool calls that it answers.
type Request struct {
	Model   string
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
	if r.Model == "" || len(r.awaited) > 0 {
		r.json.write(p)
	}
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

var requestFields = map[API]func() *field[Request]{
	Anthropic: sync.OnceValue(func() *field[Request] {
		return compile(schema[Request]{
			"model": asksFor, "messages.content.tool_use_id": byID, "messages.content.id": byID, "messages.content.name": byName,
		})
	}),
	OpenAI: sync.OnceValue(func() *field[Request] {
		return compile(schema[Request]{
			"model": asksFor, "messages.tool_call_id": byID, "messages.tool_calls.id": byID,
			"messages.name": byName, "messages.tool_calls.function.name": byName,
			"input.call_id": byID, "input.approval_request_id": byID, "input.name": byName,
		})
	}),
	Gemini: sync.OnceValue(func() *field[Request] {
		return compile(
			schema[Request]{"contents.role": role},
			schema[Request]{"id": byID}.under("contents.parts.functionCall.", "contents.parts.function_call."),
			schema[Request]{"id": byID, "name": byName}.under("contents.parts.functionResponse.", "contents.parts.function_response."))
	}),
}
