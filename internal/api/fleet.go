package api

import (
	"encoding/json"
	"time"
)

// FleetRequest is the body of POST /fleet/restart.
type FleetRequest struct {
	OnlyDrifted  bool        `json:"only_drifted,omitempty"`
	Pull         bool        `json:"pull,omitempty"`
	RegistryAuth Credentials `json:"registry_auth,omitempty"`
	Project      string      `json:"project,omitempty"`
	Agents       []string    `json:"agents,omitempty"`
	RunOptions
}

// ApplyRequest is the body of POST /apply.
type ApplyRequest struct {
	Project       json.RawMessage   `json:"project"` // as `docker compose config --format json` prints it
	RegistryAuth  Credentials       `json:"registry_auth,omitempty"`
	ComposeHashes map[string]string `json:"compose_hashes,omitempty"` // by service
	Inactive      []string          `json:"inactive,omitempty"`       // services whose profile is off: never pruned
	Prune         bool              `json:"prune,omitempty"`
	Takeover      bool              `json:"takeover,omitempty"`
	RunOptions
}

// RunOptions are the settings that every fleet run takes.
type RunOptions struct {
	Parallel  int  `json:"parallel,omitempty"`
	KeepGoing bool `json:"keep_going,omitempty"`
	Force     bool `json:"force,omitempty"`
	Retry     bool `json:"retry,omitempty"`
	DryRun    bool `json:"dry_run,omitempty"`

	NoCheckpoint bool `json:"no_checkpoint,omitempty"`
}

// Credentials are logins, by registry. They serve one request and are never stored.
type Credentials map[string]Login

// Login is what a registry asks for.
type Login struct {
	Username      string `json:"username,omitempty"`
	Password      string `json:"password,omitempty"`
	IdentityToken string `json:"identitytoken,omitempty"`
}

// Run is a fleet run's result, current while it runs.
type Run struct {
	Counts
	DryRun    bool  `json:"dry_run,omitempty"`
	Upgrade   bool  `json:"upgrade,omitempty"` // it takes drifted agents only
	Agents    []Row `json:"agents"`            // those processed, in the order in which they ended
	Remaining []Row `json:"remaining"`         // those under way or not begun
}

// Counts sum a run up: Processed = Successes + Failures + Skipped ≤ Total.
type Counts struct {
	Total           int         `json:"total"`
	Processed       int         `json:"processed"`
	Successes       int         `json:"successes"`
	Failures        int         `json:"failures"`
	Skipped         int         `json:"skipped"`
	Recreated       int         `json:"recreated"`
	StoppedEarly    *StopReason `json:"stopped_early"`
	LeaseReacquired bool        `json:"lease_reacquired"`
}

// StopReason is why a run stopped early.
type StopReason string

// The reasons for stopping early.
const (
	StopLeaseLost   StopReason = "lease_lost_foreign"
	StopAgentFailed StopReason = "agent_failed"
	StopCancelled   StopReason = "cancelled"
	StopError       StopReason = "error"
)

// SkipPaused is why a scheduled upgrade leaves an agent alone that a person has paused.
const SkipPaused Reason = "paused"

// Row is one agent's part in a run.
type Row struct {
	Agent string `json:"agent"`
	Change
	Error    *Error `json:"error,omitempty"`
	Progress string `json:"progress,omitempty"` // what it waits for or does now, in words
	Timeline []Span `json:"timeline,omitempty"`
}

// Phase is a stretch of an agent's change.
type Phase string

// The phases, in order.
const (
	PhaseWaiting  Phase = "waiting"
	PhaseDraining Phase = "draining"
	PhaseDown     Phase = "down"
	PhaseGate     Phase = "gate"
	PhaseDone     Phase = "done"
)

// Span is a phase that lasts until the next span begins.
type Span struct {
	Phase Phase     `json:"phase"`
	Since time.Time `json:"since"`
}
