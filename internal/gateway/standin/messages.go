package standin

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
)

// Request is as much of the API's request as the stand-in reads.
type Request struct {
	Model    string    `json:"model"`
	Messages []Message `json:"messages"`
	Tools    []Tool    `json:"tools,omitempty"`
	Stream   bool      `json:"stream,omitempty"`
}

// Message is one turn of a conversation.
type Message struct {
	Role    string  `json:"role"`
	Content Content `json:"content"`
}

// Tool is one that the client can run.
type Tool struct {
	Name string `json:"name"`
}

// Content is a list of blocks. In JSON, a string stands for one block of text.
type Content []Block

// UnmarshalJSON takes either form.
func (c *Content) UnmarshalJSON(raw []byte) error {
	if bytes.HasPrefix(raw, []byte(`"`)) {
		*c = Content{{Type: "text"}}
		return json.Unmarshal(raw, &(*c)[0].Text)
	}
	return json.Unmarshal(raw, (*[]Block)(c))
}

// Block is a text, a tool_use or a tool_result.
type Block struct {
	Type      string          `json:"type"`
	Text      string          `json:"text,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	ToolUseID string          `json:"tool_use_id,omitempty"`
	Content   Content         `json:"content,omitempty"`
}

// Reply is the stand-in's turn. It has one block.
type Reply struct {
	ID         string  `json:"id"`
	Type       string  `json:"type"`
	Role       string  `json:"role"`
	Model      string  `json:"model"`
	Content    Content `json:"content"`
	StopReason string  `json:"stop_reason,omitempty"`
	Usage      Usage   `json:"usage"`
}

// Usage is what a reply claims to have cost.
type Usage struct {
	InputTokens  int `json:"input_tokens"`
	OutputTokens int `json:"output_tokens"`
}

type failure struct {
	Type    string   `json:"type"`
	Message string   `json:"message,omitempty"`
	Error   *failure `json:"error,omitempty"`
}

func newID(prefix string) string { return prefix + rand.Text() }

// Ask sends a request, not streamed, to the stand-in or to a gateway in front of it.
func Ask(ctx context.Context, baseURL, key string, request Request) (Reply, error) {
	request.Stream = false
	body, err := json.Marshal(request)
	if err != nil {
		return Reply{}, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, baseURL+"/v1/messages", bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "X-Api-Key": {key}}
	res, err := http.DefaultTransport.RoundTrip(req) // unlike a Client, it keeps the URL's secret out of errors
	if err != nil {
		return Reply{}, err
	}
	defer func() { _ = res.Body.Close() }() // only read
	var reply struct {
		Reply
		Error failure `json:"error"`
	}
	err = json.NewDecoder(res.Body).Decode(&reply)
	if res.StatusCode != http.StatusOK {
		return Reply{}, fmt.Errorf("%s: %s", res.Status, reply.Error.Message)
	}
	return reply.Reply, err
}
