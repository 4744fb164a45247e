package wire

import (
	"bytes"
	"slices"
)

// Where a provider has no code for a dead key or an empty account, its message says so. These are in lower case.
var (
	deadKeyWords  = []string{"key was reported as leaked", "incorrect api key", "api key not valid", "api key expired"}
	noCreditWords = []string{
		"credit balance is too low", "api usage limits", // Anthropic
		"credits are depleted", "spending cap", // Gemini
		"key limit exceeded", "insufficient credits", // OpenRouter
		"used all available credits", // xAI
		"insufficient balance",       // MiniMax, Moonshot and Z.ai, whose status is 429 or 500
	}
)

func anyReply() schema[Reply] {
	code := field[Reply]{value: readErrorCode}
	return schema[Reply]{
		"": {end: func(r *Reply) { r.understood = true }},
		"error": {end: func(r *Reply) { r.Failed = true }, value: func(r *Reply, v []byte) {
			r.Failed = r.Failed || len(v) > 0 && string(v) != "false"
			readErrorMessage(r, v)
		}},
		"error.message": {value: readErrorMessage},
		"error.type":    code, "error.code": code, "error.details.reason": code, "error.details.error_code": code,
	}
}

func readErrorCode(r *Reply, code []byte) {
	switch string(code) {
	case "401", "API_KEY_INVALID", "authentication_error", "invalid_api_key", "account_deactivated":
		r.deadKey = true
	case "402", "insufficient_quota", "billing_error", "billing_hard_limit_reached", "billing_not_active", "enforced_spend_limit_reached":
		r.noCredit = true
	}
}

func readErrorMessage(r *Reply, message []byte) {
	readErrorCode(r, message)
	lower := bytes.ToLower(message)
	says := func(words string) bool { return bytes.Contains(lower, []byte(words)) }
	r.deadKey = r.deadKey || slices.ContainsFunc(deadKeyWords, says)
	r.noCredit = r.noCredit || slices.ContainsFunc(noCreditWords, says)
}
