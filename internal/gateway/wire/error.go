package wire

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"time"
)

// Error is a reply that the gateway gives in a provider's place.
type Error struct {
	Status  int
	Code    string // for programs; only OpenAI's shape has a place for it
	Message string
	Wait    time.Duration // until a retry could succeed, if that is known
	NoRetry bool
}

// Gemini CLI retries a 429 ten times unless it is told to wait for more than five minutes.
const geminiNoRetry = 301 * time.Second

type errorBody struct {
	Type  string      `json:"type,omitempty"`
	Error errorDetail `json:"error"`
}

type errorDetail struct {
	Type    string      `json:"type,omitempty"`
	Code    any         `json:"code,omitempty"` // a word for OpenAI, a number for Gemini
	Status  string      `json:"status,omitempty"`
	Message string      `json:"message"`
	Details []retryInfo `json:"details,omitempty"`
}

type retryInfo struct {
	Type  string `json:"@type"`
	Delay string `json:"retryDelay"`
}

var (
	errorTypes     = map[int]string{404: "not_found_error", 426: "invalid_request_error", 429: "rate_limit_error"}
	geminiStatuses = map[int]string{404: "NOT_FOUND", 426: "FAILED_PRECONDITION", 429: "RESOURCE_EXHAUSTED"}
)

// WriteError sends e in the shape that the API's clients understand. Any other API gets Anthropic's shape,
// whose message every client finds.
func (a API) WriteError(w http.ResponseWriter, e Error) {
	body := errorBody{Error: errorDetail{Message: "drover gateway: " + e.Message}}
	kind := cmp.Or(errorTypes[e.Status], "api_error")
	switch a {
	case Gemini:
		body.Error.Code, body.Error.Status = e.Status, cmp.Or(geminiStatuses[e.Status], "UNAVAILABLE")
		if delay := e.Wait; delay > 0 {
			if e.NoRetry {
				delay = max(delay, geminiNoRetry)
			}
			body.Error.Details = []retryInfo{{"type.googleapis.com/google.rpc.RetryInfo", seconds(delay) + "s"}}
		}
	case OpenAI:
		body.Error.Type, body.Error.Code = kind, e.Code
	default:
		body.Type, body.Error.Type = "error", kind
	}
	w.Header().Set("Content-Type", "application/json")
	if e.Wait > 0 {
		w.Header().Set("Retry-After", seconds(e.Wait))
	}
	if e.NoRetry {
		w.Header().Set("X-Should-Retry", "false")
	}
	w.WriteHeader(e.Status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}

func seconds(d time.Duration) string { return strconv.Itoa(int((d + time.Second - 1) / time.Second)) }
