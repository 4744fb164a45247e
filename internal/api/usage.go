package api

import "time"

// The attentions that a model gateway gives rise to.
const (
	AttentionOverBudget    = "over_budget"
	AttentionModelRefused  = "model_refused"  // a dead key, or an empty account
	AttentionUnknownCaller = "unknown_caller" // of the gateway: a call had a secret that is no agent's
	AttentionGateway       = "gateway_failed" // of the gateway itself: its volume, its configuration or its link
)

// Usage is what an agent has spent on its models, as its gateway last said.
type Usage struct {
	Hour       Spent      `json:"hour"`    // the last 60 minutes
	Day        Spent      `json:"day"`     // the last 24 hours
	Context    int64      `json:"context"` // the input tokens of its last successful inference
	LastCall   *time.Time `json:"last_call"`
	Budget     Budget     `json:"budget"`
	RolloverAt int64      `json:"rollover_at,omitempty"`
	Current    bool       `json:"current"`        // if not, the gateway does not answer, and the counts are old or missing
	Note       string     `json:"note,omitempty"` // why there is nothing to show, such as "no model calls yet"
}

// Spent counts requests and their tokens.
type Spent struct {
	Requests     int64 `json:"requests"`
	Tokens       int64 `json:"tokens"`
	CachedTokens int64 `json:"cached_tokens"` // part of Tokens
	Estimated    bool  `json:"estimated"`     // some of Tokens is an estimate
}

// Budget is an agent's limits. One that is left out does not apply.
type Budget struct {
	TokensPerHour   int64 `json:"tokens_per_hour,omitempty"`
	TokensPerDay    int64 `json:"tokens_per_day,omitempty"`
	RequestsPerHour int64 `json:"requests_per_hour,omitempty"`
}

// UsageHistory is the reply of GET /agents/{name}/usage.
type UsageHistory struct {
	Agent string      `json:"agent"`
	Usage Usage       `json:"usage"`
	Hours []HourUsage `json:"hours"` // of the last 30 days, oldest first; those without a call are left out
}

// HourUsage is what an agent spent on one model in one hour of the clock.
type HourUsage struct {
	Hour  time.Time `json:"hour"` // its start
	Model string    `json:"model"`
	Spent
	Context int64 `json:"context"` // the largest
}

// ModelURL is the base URL at which one agent reaches one provider. Whoever has it can spend that agent's budget.
type ModelURL struct {
	Provider string `json:"provider"`
	API      string `json:"api"`
	URL      string `json:"url"`
}

// KindRotate is the operation that gives an agent new ModelURLs, and a container that has them.
const KindRotate Kind = "rotate"

// Rotated is why a container whose ModelURLs no longer work is replaced.
const Rotated Reason = "rotated"

// RotateRequest is the body of POST /agents/{name}/rotate.
type RotateRequest struct {
	Force bool `json:"force,omitempty"` // replace the container even if the agent is busy
}
