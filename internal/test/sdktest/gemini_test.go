package sdktest

import (
	"errors"
	"net/http"
	"testing"

	"google.golang.org/genai"

	"github.com/drover/drover/internal/gateway"
)

var geminiFormat = format{
	api: gateway.Gemini, route: "/v1/models/" + model + ":generateContent", header: "X-Goog-Api-Key", resultMark: "functionResponse",
	reply: geminiReply, agent: geminiAgent,
	deadKey: failure{400, `{"error":` + encode(genai.APIError{Code: 400, Status: "INVALID_ARGUMENT", Details: []map[string]any{{"reason": "API_KEY_INVALID"}}}) + `}`},
	refusal: func(err error) (int, string) {
		e, _ := errors.AsType[genai.APIError](err)
		if e.Code == 429 && (len(e.Details) != 1 || e.Details[0]["retryDelay"] == nil) {
			return e.Code, "no RetryInfo"
		}
		return e.Code, e.Message
	},
}

func geminiReply(w http.ResponseWriter, stream, useTool bool) {
	part := genai.NewPartFromText(answer)
	if useTool {
		part = genai.NewPartFromFunctionCall(tool, map[string]any{"at": "sea"}) // it has no ID
	}
	content := genai.NewContentFromParts([]*genai.Part{part}, genai.RoleModel)
	last := genai.GenerateContentResponse{
		ModelVersion: model, Candidates: []*genai.Candidate{{FinishReason: genai.FinishReasonStop}},
		UsageMetadata: &genai.GenerateContentResponseUsageMetadata{
			PromptTokenCount: input, CachedContentTokenCount: cached, CandidatesTokenCount: written - 2, ThoughtsTokenCount: 2,
		},
	}
	if !stream {
		last.Candidates[0].Content = content
		sendJSON(w, 200, encode(last))
		return
	}
	sendEvent(w, "", encode(genai.GenerateContentResponse{
		Candidates: []*genai.Candidate{{Content: content}}, UsageMetadata: &genai.GenerateContentResponseUsageMetadata{PromptTokenCount: 2 * input},
	}))
	sendEvent(w, "", encode(last))
}

func geminiAgent(t *testing.T, url string, stream bool) func() (turn, error) {
	client := must(genai.NewClient(t.Context(), &genai.ClientConfig{
		APIKey: placeholder, Backend: genai.BackendGeminiAPI, HTTPClient: loopbackOnly, HTTPOptions: genai.HTTPOptions{BaseURL: url},
	}))
	history := genai.Text("go")
	config := &genai.GenerateContentConfig{Tools: []*genai.Tool{{FunctionDeclarations: []*genai.FunctionDeclaration{{Name: tool}}}}}
	ask := func() (first *genai.GenerateContentResponse, err error) {
		if !stream {
			return client.Models.GenerateContent(t.Context(), model, history, config)
		}
		for chunk, err := range client.Models.GenerateContentStream(t.Context(), model, history, config) {
			if err != nil {
				return nil, err
			} else if first == nil {
				first = chunk
			}
		}
		return first, nil
	}
	return func() (turn, error) {
		response, err := ask()
		if err != nil {
			return turn{}, err
		}
		calls := response.FunctionCalls()
		if len(calls) == 0 {
			return turn{text: response.Text()}, nil
		}
		history = append(history, response.Candidates[0].Content, genai.NewContentFromFunctionResponse(calls[0].Name, map[string]any{"seen": true}, genai.RoleUser))
		return turn{tool: calls[0].Name}, nil
	}
}
