package sdktest

import (
	"errors"
	"net/http"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/drover/drover/internal/gateway"
)

var (
	chatFormat      = openAIFormat("/v1/chat/completions", "tool_call_id", chatReply, chatAgent)
	responsesFormat = openAIFormat("/v1/responses", "function_call_output", responsesReply, responsesAgent)
)

func openAIFormat(route, mark string, reply func(http.ResponseWriter, bool, bool), agent func(*testing.T, string, bool) func() (turn, error)) format {
	return format{
		api: gateway.OpenAI, route: route, header: "Authorization", resultMark: mark, reply: reply, agent: agent,
		deadKey:  failure{401, `{"error":` + encode(responses.ResponseError{Code: "invalid_api_key", Message: "wrong key"}) + `}`},
		noCredit: failure{429, `{"error":` + encode(responses.ResponseError{Code: "insufficient_quota", Message: "no credit"}) + `}`},
		refusal: func(err error) (int, string) {
			if e, ok := errors.AsType[*openai.Error](err); ok {
				return e.StatusCode, e.Message
			}
			return 0, ""
		},
	}
}

func openAIClient(url string) openai.Client {
	return openai.NewClient(option.WithBaseURL(url), option.WithAPIKey(placeholder), option.WithHTTPClient(loopbackOnly))
}

func chatReply(w http.ResponseWriter, stream, useTool bool) {
	usage := openai.CompletionUsage{PromptTokens: input, CompletionTokens: written, PromptTokensDetails: openai.CompletionUsagePromptTokensDetails{CachedTokens: cached}}
	message, deltas := openai.ChatCompletionMessage{Content: answer}, []openai.ChatCompletionChunkChoiceDelta{{Content: answer[:3]}, {Content: answer[3:]}}
	if useTool {
		type function = openai.ChatCompletionChunkChoiceDeltaToolCallFunction
		message = openai.ChatCompletionMessage{ToolCalls: []openai.ChatCompletionMessageToolCallUnion{
			{ID: "call_1", Type: "function", Function: openai.ChatCompletionMessageFunctionToolCallFunction{Name: tool, Arguments: "{}"}},
		}}
		deltas = []openai.ChatCompletionChunkChoiceDelta{
			{ToolCalls: []openai.ChatCompletionChunkChoiceDeltaToolCall{{ID: "call_1", Type: "function", Function: function{Name: tool}}}},
			{ToolCalls: []openai.ChatCompletionChunkChoiceDeltaToolCall{{Function: function{Arguments: "{}"}}}},
		}
	}
	if !stream {
		sendJSON(w, 200, encode(openai.ChatCompletion{ID: "c", Model: model, Choices: []openai.ChatCompletionChoice{{Message: message}}, Usage: usage}))
		return
	}
	for _, delta := range deltas {
		sendEvent(w, "", encode(openai.ChatCompletionChunk{ID: "c", Model: model, Choices: []openai.ChatCompletionChunkChoice{{Delta: delta}}}))
	}
	sendEvent(w, "", encode(openai.ChatCompletionChunk{ID: "c", Model: model, Usage: usage}))
	sendEvent(w, "", "[DONE]")
}

func chatAgent(t *testing.T, url string, stream bool) func() (turn, error) {
	client := openAIClient(url)
	params := openai.ChatCompletionNewParams{Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("go")}}
	ask := func() (*openai.ChatCompletion, error) {
		if !stream {
			return client.Chat.Completions.New(t.Context(), params)
		}
		var whole openai.ChatCompletionAccumulator
		params.StreamOptions.IncludeUsage = openai.Bool(true)
		chunks := client.Chat.Completions.NewStreaming(t.Context(), params)
		for chunks.Next() {
			whole.AddChunk(chunks.Current())
		}
		return &whole.ChatCompletion, chunks.Err()
	}
	return func() (turn, error) {
		completion, err := ask()
		if err != nil {
			return turn{}, err
		}
		message := completion.Choices[0].Message
		if len(message.ToolCalls) == 0 {
			return turn{text: message.Content}, nil
		}
		params.Messages = append(params.Messages, message.ToParam(), openai.ToolMessage("seen", message.ToolCalls[0].ID))
		return turn{tool: message.ToolCalls[0].Function.Name}, nil
	}
}

func responsesReply(w http.ResponseWriter, stream, useTool bool) {
	item := responses.ResponseOutputItemUnion{ID: "msg_1", Type: "message", Content: []responses.ResponseOutputMessageContentUnion{{Type: "output_text", Text: answer}}}
	if useTool {
		item = responses.ResponseOutputItemUnion{ID: "fc_1", Type: "function_call", CallID: "call_1", Name: tool}
	}
	response := responses.Response{
		ID: "resp_1", Model: model, Status: "completed", Output: []responses.ResponseOutputItemUnion{item, {ID: "ws_1", Type: "web_search_call"}},
		Usage: responses.ResponseUsage{InputTokens: input, OutputTokens: written, InputTokensDetails: responses.ResponseUsageInputTokensDetails{CachedTokens: cached}},
	}
	if !stream {
		sendJSON(w, 200, encode(response))
		return
	}
	for _, e := range []responses.ResponseStreamEventUnion{
		{Type: "response.created", Response: responses.Response{ID: "resp_1", Status: "in_progress"}},
		{Type: "response.output_item.added", Item: item},
		{Type: "response.output_item.done", Item: item},
		{Type: "response.completed", Response: response},
	} {
		sendEvent(w, e.Type, encode(e))
	}
}

func responsesAgent(t *testing.T, url string, stream bool) func() (turn, error) {
	client := openAIClient(url)
	params := responses.ResponseNewParams{Model: model, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("go")}}
	ask := func() (*responses.Response, error) {
		if !stream {
			return client.Responses.New(t.Context(), params)
		}
		var last responses.Response
		events := client.Responses.NewStreaming(t.Context(), params)
		for events.Next() {
			last = events.Current().Response
		}
		return &last, events.Err()
	}
	return func() (turn, error) {
		response, err := ask()
		if err != nil {
			return turn{}, err
		}
		result := responses.ResponseInputItemFunctionCallOutputParam{CallID: openai.String(response.Output[0].CallID)}
		result.Output.OfString = openai.String("seen")
		params.PreviousResponseID = openai.String(response.ID)
		params.Input = responses.ResponseNewParamsInputUnion{OfInputItemList: responses.ResponseInputParam{{OfFunctionCallOutput: &result}}}
		return turn{response.OutputText(), response.Output[0].Name}, nil
	}
}
