package gateway

import "time"

// Status is what a gateway knows at one instant.
type Status struct {
	Revision string                 `json:"revision"`           // of its Config; empty if it has none
	Agents   map[string]AgentStatus `json:"agents"`             // those in its Config, by name
	Problem  string                 `json:"problem,omitempty"`  // what is wrong with its volume
	Stranger string                 `json:"stranger,omitempty"` // the address that has lately called with a secret that is no agent's
	Working  []string               `json:"working,omitempty"`  // the providers that have served a call with their present key and URL
}

// AgentStatus is what an agent's traffic shows.
type AgentStatus struct {
	Busy     *Busy     `json:"busy,omitempty"` // nil if it is idle
	Hour     Counts    `json:"hour"`           // the last 60 minutes
	Day      Counts    `json:"day"`            // the last 24 hours
	LastCall time.Time `json:"last_call,omitzero"`
	Context  int64     `json:"context,omitempty"` // input tokens of its last successful inference
	// ContextFullAt is when the latest request whose context reached Agent.RolloverAt began. A smaller request
	// does not clear it, and an exit does. A rollover is due if it is later than the end of the last one.
	ContextFullAt time.Time   `json:"context_full_at,omitzero"`
	OverBudget    *OverBudget `json:"over_budget,omitempty"`
	Refusals      []Refusal   `json:"refusals,omitempty"` // at most one for each provider
	Outage        Outage      `json:"outage,omitzero"`
}

// Outage is the agent's last call that failed through no fault of its own, unless one has succeeded since.
type Outage struct {
	At     time.Time `json:"at"`
	Budget bool      `json:"budget,omitempty"` // the gateway refused it; otherwise the provider was out of service
}

// Cause is why an agent is busy. A newer gateway may give others, which mean busy too.
type Cause string

// The causes. An agent with several shows the first.
const (
	RequestOpen Cause = "request"
	ToolRunning Cause = "tool"
	Retrying    Cause = "retry" // its last reply was one after which clients try again
	Settling    Cause = "settle"
)

// Busy says why an agent must not be stopped.
type Busy struct {
	Cause Cause     `json:"cause"`
	Tool  string    `json:"tool,omitempty"` // a name that the model wrote
	Since time.Time `json:"since"`
	Until time.Time `json:"until,omitzero"` // when this cause ends if nothing happens; zero for an open request
}

// String gives the cause in words.
func (b Busy) String() string {
	switch b.Cause {
	case RequestOpen:
		return "waiting for its model"
	case ToolRunning:
		if b.Tool == "" {
			return "running a tool"
		}
		return "running the tool " + b.Tool
	case Retrying:
		return "about to call its model again"
	case Settling:
		return "delivering its answer"
	}
	return string(b.Cause)
}

// Counts is what was spent.
type Counts struct {
	Requests     int64 `json:"requests"`
	Tokens       int64 `json:"tokens"`
	CachedTokens int64 `json:"cached_tokens"` // part of Tokens
	Estimated    bool  `json:"estimated"`     // some of Tokens is an estimate
}

func (c *Counts) add(more Counts) {
	c.Requests += more.Requests
	c.Tokens += more.Tokens
	c.CachedTokens += more.CachedTokens
	c.Estimated = c.Estimated || more.Estimated
}

// HourUsage is what an agent spent on one model in one hour of the clock.
type HourUsage struct {
	Hour  time.Time `json:"hour"`  // its start, in UTC
	Model string    `json:"model"` // as the agent named it; "unknown" if unread, "other" after the hour's first 16
	Counts
	Context int64 `json:"context,omitempty"` // the largest
}

// OverBudget says that an agent's requests are being refused.
type OverBudget struct {
	Limit   string `json:"limit"` // its key in a Budget, such as tokens_per_hour; of several, the last to lift
	Allowed int64  `json:"allowed"`
	Used    int64  `json:"used"`
	// Since stays the same if the agent is over again within an hour, as a loop is each time that the window
	// moves on. Notify once for each value.
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
}

// Refusal says that a provider turned an agent away, and that no call has succeeded since.
type Refusal struct {
	Provider string    `json:"provider"`
	Reason   Reason    `json:"reason"`
	Since    time.Time `json:"since"`
}

// Reason is why a provider refused.
type Reason string

// The reasons.
const (
	DeadKey   Reason = "dead_key"
	NoCredit  Reason = "no_credit"
	Forbidden Reason = "forbidden" // a run of 403s
)
