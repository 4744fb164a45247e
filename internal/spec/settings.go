package spec

import (
	"time"

	"github.com/drover/drover/internal/api"
)

// Settings is a service's x-drover. What is unset stays unset here: the methods of Spec give the defaults.
type Settings struct {
	MinUptime     *api.Duration `json:"min_uptime,omitempty"`
	ReadyTimeout  *api.Duration `json:"ready_timeout,omitempty"`
	DrainTimeout  *api.Duration `json:"drain_timeout,omitempty"`
	PromptTimeout *api.Duration `json:"prompt_timeout,omitempty"`
	Pinned        bool          `json:"pinned,omitempty"`
	Job           bool          `json:"job,omitempty"`
	AutoUpgrade   bool          `json:"auto_upgrade,omitempty"`
	API           bool          `json:"api,omitempty"`
	Halt          *bool         `json:"halt,omitempty"`
	Busy          []string      `json:"busy,omitempty"`
	Prompt        []string      `json:"prompt,omitempty"`
	MayMessage    []string      `json:"may_message,omitempty"`
	Rollover      *Rollover     `json:"rollover,omitempty"`
	Checkpoint    *Checkpoint   `json:"checkpoint,omitempty"` // nil when it is off

	Probation  api.Duration  `json:"probation,omitempty"`
	Probe      []string      `json:"probe,omitempty"`
	ReadyURL   string        `json:"ready_url,omitempty"`
	FailOn     []string      `json:"fail_on,omitempty"`
	ProbeEvery api.Duration  `json:"probe_every,omitempty"`
	MaxBusy    api.Duration  `json:"max_busy,omitempty"`
	MaxMemory  int64         `json:"max_memory,omitempty"`
	Drain      []string      `json:"drain,omitempty"`
	Undrain    []string      `json:"undrain,omitempty"`
	BusyEvery  *api.Duration `json:"busy_every,omitempty"`

	Follow      string       `json:"follow,omitempty"` // patch, minor or major
	MinAge      api.Duration `json:"min_age,omitempty"`
	Prereleases bool         `json:"prereleases,omitempty"`

	Models   []string `json:"models,omitempty"` // providers, by name; the variables that they set are in the spec, and so hashed
	Budget   Budget   `json:"budget,omitzero"`
	Activity Activity `json:"activity,omitzero"`
	Gateway  bool     `json:"gateway,omitempty"` // set by drover alone

	Group  string   `json:"group,omitempty"`
	Preset string   `json:"preset,omitempty"` // the name of a known image
	Off    []string `json:"off,omitempty"`    // those of safeKeys that are false, or zero
}

// Rollover says how an agent hands over to a fresh copy of itself.
type Rollover struct {
	Handover  string        `json:"handover,omitempty"`
	MaxAge    *api.Duration `json:"max_age,omitempty"`
	Approval  bool          `json:"approval,omitempty"`
	Request   string        `json:"request,omitempty"`
	Bootstrap string        `json:"bootstrap,omitempty"`
	Prompt    []string      `json:"prompt,omitempty"`
	Reset     []string      `json:"reset,omitempty"`
	At        int           `json:"at,omitempty"` // the size of context, in tokens, at which drover opens one
}

// Age is how old a handover may be when the roll is confirmed.
func (r Rollover) Age() time.Duration { return durationOr(r.MaxAge, 15*time.Minute) }

// StopTimeout is how long the container has between its stop signal and a kill.
func (s Spec) StopTimeout() time.Duration { return durationOr(s.StopGracePeriod, 30*time.Second) }

// MinUptime is how long a new container must stay up to pass its gate.
func (s Spec) MinUptime(hasCheck bool) time.Duration {
	if hasCheck {
		return durationOr(s.Settings.MinUptime, time.Second)
	}
	return durationOr(s.Settings.MinUptime, 5*time.Second)
}

// ReadyTimeout is how long a new container has to pass its health check. checkNeeds is how long the check's own settings allow.
func (s Spec) ReadyTimeout(checkNeeds time.Duration) time.Duration {
	return durationOr(s.Settings.ReadyTimeout, max(2*time.Minute, checkNeeds))
}

// DrainTimeout is how long a change waits for the agent to be idle.
func (s Spec) DrainTimeout() time.Duration {
	return durationOr(s.Settings.DrainTimeout, 10*time.Minute)
}

// PromptTimeout is how long a message may take, all waiting included.
func (s Spec) PromptTimeout() time.Duration { return durationOr(s.Settings.PromptTimeout, time.Hour) }

// BusyEvery is how often the busy and drain commands are run while something waits for the agent.
func (s Spec) BusyEvery() time.Duration { return durationOr(s.Settings.BusyEvery, time.Second) }

// Halts reports whether `drover halt` stops the agent.
func (s Spec) Halts() bool { return s.Settings.Halt == nil || *s.Settings.Halt }

// UsesAPI reports whether the container gets the API socket, the client and a token.
func (s Spec) UsesAPI() bool { return s.Settings.API || s.Settings.Rollover != nil }

func durationOr(set *api.Duration, fallback time.Duration) time.Duration {
	if set == nil {
		return fallback
	}
	return time.Duration(*set)
}
