package wire

import (
	"net/http"
	"slices"
	"strconv"
)

const (
	maxCalls  = 128
	maxTokens = 1e10 // keeps sums from overflowing, whatever a server claims
)

// Usage is what a provider reported.
type Usage struct {
	Input   int64 // cached tokens included
	Output  int64
	Cached  int64
	Context int64 // the size of the conversation that the model was given
}

// Tokens is everything that counts against a budget.
func (u Usage) Tokens() int64 { return u.Input + u.Output }

// ToolCall is a model's request that the client run a tool.
type ToolCall struct {
	ID   string `json:"id,omitempty"` // its letters and digits only
	Name string `json:"name,omitempty"`
}

// Reply reads the body of a reply. Its fields say what has been seen so far.
type Reply struct {
	Model      string
	Usage      Usage
	Final      bool       // Usage will not change again
	Summed     bool       // Usage.Context is a sum over the calls that the provider made for its own tools
	Calls      []ToolCall // only ever added to
	ServerRan  []string   // IDs among Calls that the provider went on to answer itself
	Failed     bool       // it holds an error
	Paused     bool       // the client is expected to send the turn back
	ID         string     // of an OpenAI response or a Gemini interaction
	Background bool       // it goes on at the provider, and can be polled

	size                   int64
	understood             bool // some JSON object was read to its end
	deadKey                bool
	noCredit               bool
	finished               bool // Gemini gave a finishReason
	running                bool // an interaction is in progress
	serverTools, compacted bool

	// What is gathered until its object ends, since fields come in any order.
	item                      item
	counts, step              counts
	allSteps, compactions     Usage
	firstContext, lastContext int64

	events events
	json   scanner[Reply]
}

// item is a content block, an output item or an iteration.
type item struct{ kind, id, callID, name, execution string }

// counts are the numbers of one usage object.
type counts struct{ input, output, cacheRead, cacheWrite, toolInput, thoughts, reasoning, total int64 }

// NewReply returns a reader for a reply in that API.
func NewReply(api API) *Reply {
	r := &Reply{}
	r.json.root, r.json.into = replyFields[api](), r
	r.json.reset()
	return r
}

// Write reads the next piece of the body. It never fails.
func (r *Reply) Write(p []byte) (int, error) {
	r.size += int64(len(p))
	r.events.write(p, &r.json)
	return len(p), nil
}

// OutputBytes is the size of what the model wrote, for an estimate. It leaves out the framing, which in a
// stream is fifty times the text; a body that was not understood counts whole.
func (r *Reply) OutputBytes() int64 {
	if r.understood || r.json.text > 0 {
		return r.json.text
	}
	return r.size
}

// DeadKey reports whether the reply, which had that status, says that the credential is not valid.
func (r *Reply) DeadKey(status int) bool { return status == http.StatusUnauthorized || r.deadKey }

// NoCredit reports whether it says that the account is empty. A 429 alone does not: it is also a rate limit.
func (r *Reply) NoCredit(status int) bool { return status == http.StatusPaymentRequired || r.noCredit }

// addCall notes a tool call once, however many events repeat it.
func (r *Reply) addCall(id, name string) {
	call := ToolCall{ID: string(appendID(nil, []byte(id))), Name: name}
	repeats := func(c ToolCall) bool {
		if call.ID != "" {
			return c.ID == call.ID
		}
		return c.Name == name || c.Name == "" // a stream may give the name after the ID
	}
	if call != (ToolCall{}) && len(r.Calls) < maxCalls && !slices.ContainsFunc(r.Calls, repeats) {
		r.Calls = append(r.Calls, call)
	}
}

// appendID keeps an ID's first 64 letters and digits: agents rewrite the rest to suit other providers.
func appendID(to, id []byte) []byte {
	for _, c := range id {
		if len(to) < 64 && ('0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z') {
			to = append(to, c)
		}
	}
	return to
}

func number(at func(*Reply) *int64) field[Reply] {
	return field[Reply]{value: func(r *Reply, v []byte) {
		readCount(at(r), v)
	}}
}

func readCount(into *int64, v []byte) {
	if n, err := strconv.ParseFloat(string(v), 64); err == nil && n >= 0 {
		*into = int64(min(n, maxTokens))
	}
}

func word(at func(*Reply) *string) field[Reply] {
	return field[Reply]{value: func(r *Reply, v []byte) {
		if to := at(r); len(v) > 0 && *to != string(v) { // comparing spares an allocation for each event
			*to = string(v)
		}
	}}
}
