// Package standin is a stand-in for a model provider, for the demo and for tests. No model is behind it.
//
// It speaks Anthropic's Messages API, streamed or not. Offered tools, it asks for the first one; given a tool's
// result, or no tools, it answers with a fixed sentence. It reports four bytes as a token.
package standin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Model is the name that the stand-in gives itself, whatever is asked for.
const Model = "stand-in"

const (
	answer     = "This is a stand-in, not a model. Consider the task done."
	maxRequest = 32 << 20
)

// Server is the stand-in, as an http.Handler.
type Server struct {
	Key   string        // if set, any other credential gets 401
	Think time.Duration // how long each reply takes
}

// Run serves at address until ctx ends.
func (s Server) Run(ctx context.Context, address string) error {
	server := &http.Server{Addr: address, Handler: s, ReadHeaderTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // ListenAndServe returns either way
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.Key != "" && r.Header.Get("X-Api-Key") != s.Key && r.Header.Get("Authorization") != "Bearer "+s.Key {
		refuse(w, http.StatusUnauthorized, "authentication_error", "that is not its key")
		return
	}
	if r.Method != http.MethodPost || r.URL.Path != "/v1/messages" {
		refuse(w, http.StatusNotFound, "not_found_error", "it serves only POST /v1/messages")
		return
	}
	var req Request
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
	if err == nil {
		err = json.Unmarshal(body, &req)
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, "invalid_request_error", "cannot read the request: "+err.Error())
		return
	}
	if len(req.Messages) == 0 {
		refuse(w, http.StatusBadRequest, "invalid_request_error", "the request has no messages")
		return
	}
	select {
	case <-time.After(s.Think):
	case <-r.Context().Done():
		return
	}
	if reply := replyTo(req, len(body)); req.Stream {
		stream(w, reply)
	} else {
		send(w, http.StatusOK, reply)
	}
}

func replyTo(req Request, size int) Reply {
	reply := Reply{
		ID: newID("msg_"), Type: "message", Role: "assistant", Model: Model, StopReason: "end_turn",
		Content: Content{{Type: "text", Text: answer}}, Usage: Usage{InputTokens: size / 4, OutputTokens: len(answer) / 4},
	}
	last := req.Messages[len(req.Messages)-1].Content
	if len(req.Tools) > 0 && !slices.ContainsFunc(last, func(b Block) bool { return b.Type == "tool_result" }) {
		reply.StopReason = "tool_use"
		reply.Content = Content{{Type: "tool_use", ID: newID("toolu_"), Name: req.Tools[0].Name, Input: json.RawMessage("{}")}}
	}
	return reply
}

type event struct {
	Type    string `json:"type"`
	Message *Reply `json:"message,omitempty"`
	Index   *int   `json:"index,omitempty"`
	Block   *Block `json:"content_block,omitempty"`
	Delta   *delta `json:"delta,omitempty"`
	Usage   *Usage `json:"usage,omitempty"`
}

type delta struct {
	Type       string `json:"type,omitempty"`
	Text       string `json:"text,omitempty"`
	StopReason string `json:"stop_reason,omitempty"`
}

func stream(w http.ResponseWriter, reply Reply) {
	start, block, first := reply, reply.Content[0], new(0)
	start.Content, start.StopReason, start.Usage.OutputTokens, block.Text = Content{}, "", 1, ""
	events := []event{{Type: "message_start", Message: &start}, {Type: "content_block_start", Index: first, Block: &block}}
	if block.Type == "text" {
		for word := range strings.SplitAfterSeq(reply.Content[0].Text, " ") {
			events = append(events, event{Type: "content_block_delta", Index: first, Delta: &delta{Type: "text_delta", Text: word}})
		}
	}
	events = append(events, event{Type: "content_block_stop", Index: first},
		event{Type: "message_delta", Delta: &delta{StopReason: reply.StopReason}, Usage: &reply.Usage}, event{Type: "message_stop"})
	w.Header().Set("Content-Type", "text/event-stream")
	for _, e := range events {
		data, err := json.Marshal(e)
		if err == nil {
			_, err = io.WriteString(w, "event: "+e.Type+"\ndata: "+string(data)+"\n\n")
		}
		if err != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
	}
}

func refuse(w http.ResponseWriter, status int, kind, message string) {
	send(w, status, failure{Type: "error", Error: &failure{Type: kind, Message: "stand-in model: " + message}})
}

func send(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}
