package wire

import (
	"strings"
	"testing"
)

func TestRoutes(t *testing.T) {
	for _, tt := range []struct {
		api           API
		base, request string
		kind          Kind
		path          string // empty if it is refused
	}{
		{Anthropic, "", "POST v1/messages", Inference, "/v1/messages"},
		{Anthropic, "/", "POST messages", Inference, "/v1/messages"},
		{Anthropic, "/api/v1", "POST /v1/messages/", Inference, "/api/v1/messages"},
		{Anthropic, "", "POST messages/count_tokens", Probe, "/v1/messages/count_tokens"},
		{Anthropic, "", "POST v1/messages/batches", Unknown, "/v1/messages/batches"},
		{Anthropic, "", "GET api/hello", Unknown, "/api/hello"},
		{Anthropic, "", "GET v1/models/../files", Unknown, ""},
		{Anthropic, "", `GET v1/models/..\files`, Unknown, ""},
		{Anthropic, "", "GET v1/models/%2e%2e", Unknown, "/v1/models/%2e%2e"},
		{OpenAI, "/v1", "POST chat/completions", Inference, "/v1/chat/completions"},
		{OpenAI, "/v1", "POST v1/responses", Inference, "/v1/responses"},
		{OpenAI, "", "POST v1/embeddings", Embedding, "/v1/embeddings"},
		{OpenAI, "/v1", "GET chat/completions", Unknown, "/v1/chat/completions"},
		{OpenAI, "/v1", "GET models/org/llama:8b", Probe, "/v1/models/org/llama:8b"},
		{OpenAI, "/v1", "DELETE models/tuned", Unknown, "/v1/models/tuned"},
		{OpenAI, "/v1", "GET responses/resp_1", Poll, "/v1/responses/resp_1"},
		{Gemini, "", "POST v1beta/models/g-2.5:streamGenerateContent", Inference, "/v1beta/models/g-2.5:streamGenerateContent"},
		{OpenAI, "/openai", "POST deployments/d/chat/completions", Inference, "/openai/deployments/d/chat/completions"},
		{OpenAI, "/openai/v1", "POST openai/deployments/d/embeddings", Embedding, "/openai/deployments/d/embeddings"},
		{OpenAI, "", "POST openai/v1/responses", Inference, "/openai/v1/responses"},
		{OpenAI, "/openai/v1", "POST v1/responses", Inference, "/openai/v1/responses"},
		{OpenAI, "/openai", "POST deployments/d/images/generations", Unknown, "/openai/deployments/d/images/generations"},
		{Gemini, "", "POST models/g:generateContent", Inference, "/v1beta/models/g:generateContent"},
		{Gemini, "/v1", "POST models/g:generateContent", Inference, "/v1/models/g:generateContent"},
		{Gemini, "/v1beta", "POST v1beta/interactions", Inference, "/v1beta/interactions"},
		{Gemini, "", "POST v1beta/interactions/i/cancel", Poll, "/v1beta/interactions/i/cancel"},
		{Gemini, "", "POST v1beta/models/g:batchGenerateContent", Unknown, "/v1beta/models/g:batchGenerateContent"},
		{Gemini, "", "POST v1beta/models/g:predict?:generateContent", Unknown, "/v1beta/models/g:predict?:generateContent"},
	} {
		method, path, _ := strings.Cut(tt.request, " ")
		if got, ok := tt.api.Route(tt.base, method, path); got.Kind != tt.kind || got.Path != tt.path || ok != (tt.path != "") {
			t.Errorf("%s %s: %+v, %v; want kind %d at %q", tt.api, tt.request, got, ok, tt.kind, tt.path)
		}
	}
}
