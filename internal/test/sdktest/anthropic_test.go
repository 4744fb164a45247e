package sdktest

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"

	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/internal/gateway/standin"
)

var messagesFormat = format{
	api: gateway.Anthropic, route: "/v1/messages", header: "X-Api-Key", resultMark: "tool_result",
	reply: messagesReply, agent: messagesAgent,
	deadKey:  failure{401, `{"type":"error","error":{"type":"authentication_error","message":"invalid x-api-key"}}`},
	noCredit: failure{402, `{"type":"error","error":{"type":"billing_error","message":"no credit"}}`},
	refusal: func(err error) (int, string) {
		var body anthropic.ErrorResponse
		if e, ok := errors.AsType[*anthropic.Error](err); ok && json.Unmarshal([]byte(e.RawJSON()), &body) == nil {
			return e.StatusCode, body.Error.Message
		}
		return 0, ""
	},
}

func messagesReply(w http.ResponseWriter, stream, useTool bool) {
	type event = anthropic.MessageStreamEventUnion
	block, stop := anthropic.ContentBlockUnion{Type: "text", Text: answer}, anthropic.StopReasonEndTurn
	delta := anthropic.MessageStreamEventUnionDelta{Type: "text_delta", Text: answer}
	if useTool {
		block, stop = anthropic.ContentBlockUnion{Type: "tool_use", ID: "toolu_01", Name: tool, Input: json.RawMessage("{}")}, anthropic.StopReasonToolUse
		delta = anthropic.MessageStreamEventUnionDelta{Type: "input_json_delta", PartialJSON: `{"at":"sea"}`}
	}
	message := anthropic.Message{ID: "msg_1", Type: "message", Role: "assistant", Model: model, Usage: anthropic.Usage{
		InputTokens: fresh, CacheReadInputTokens: cached - 10, CacheCreationInputTokens: 10, OutputTokens: 1,
	}}
	if !stream {
		message.Content, message.StopReason, message.Usage.OutputTokens = []anthropic.ContentBlockUnion{block}, stop, written
		sendJSON(w, 200, encode(message))
		return
	}
	for _, e := range []event{
		{Type: "message_start", Message: message},
		{Type: "ping"},
		{Type: "content_block_start", ContentBlock: anthropic.ContentBlockStartEventContentBlockUnion{Type: block.Type, ID: block.ID, Name: block.Name}},
		{Type: "content_block_delta", Delta: delta},
		{Type: "content_block_stop"},
		{Type: "message_delta", Delta: anthropic.MessageStreamEventUnionDelta{StopReason: stop}, Usage: anthropic.MessageDeltaUsage{OutputTokens: written}},
		{Type: "message_stop"},
	} {
		sendEvent(w, e.Type, encode(e))
	}
}

func messagesAgent(t *testing.T, url string, stream bool) func() (turn, error) {
	client := anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(url), option.WithAPIKey(placeholder), option.WithHTTPClient(loopbackOnly))
	params := anthropic.MessageNewParams{
		Model: model, MaxTokens: 100, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("go"))},
		Tools: []anthropic.ToolUnionParam{{OfTool: &anthropic.ToolParam{Name: tool}}},
	}
	ask := func() (*anthropic.Message, error) {
		if !stream {
			return client.Messages.New(t.Context(), params)
		}
		var message anthropic.Message
		events := client.Messages.NewStreaming(t.Context(), params)
		for events.Next() {
			if err := message.Accumulate(events.Current()); err != nil {
				return nil, err
			}
		}
		return &message, events.Err()
	}
	return func() (turn, error) {
		message, err := ask()
		if err != nil {
			return turn{}, err
		}
		block := message.Content[0]
		params.Messages = append(params.Messages, message.ToParam(), anthropic.NewUserMessage(anthropic.NewToolResultBlock(block.ID, "seen", false)))
		return turn{block.Text, block.Name}, nil
	}
}

func TestTheSDKCanUseTheStandIn(t *testing.T) {
	for _, stream := range []bool{false, true} {
		r := start(t, gateway.Anthropic, standin.Server{Key: realKey})
		next := messagesAgent(t, r.url, stream)
		if first, second := must(next()), must(next()); first.tool != tool || !strings.Contains(second.text, "stand-in") {
			t.Errorf("stream=%v: %+v, then %+v", stream, first, second)
		}
		if s := r.status(); s.Busy != nil || s.Hour.Tokens == 0 || s.Hour.Estimated {
			t.Errorf("stream=%v: %+v", stream, s)
		}
	}
}
