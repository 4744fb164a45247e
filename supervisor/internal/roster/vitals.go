package roster

import "time"

// Vitals is what max_busy, max_memory and probe_every have found. Package vitals writes it, and plan acts on it.
type Vitals struct {
	Busy        BusyPeriod  `json:"busy,omitzero"`
	OverMemory  Life        `json:"over_memory,omitzero"` // has been above max_memory for long enough
	MemoryLimit UnkeptLimit `json:"memory_limit,omitzero"`
	Probes      Probes      `json:"probes,omitzero"`
}

// UnkeptLimit is a max_memory that no restart can keep.
type UnkeptLimit struct {
	Limit int64 `json:"limit"`
	Fresh int64 `json:"fresh"` // what the agent used soon after a restart; zero if the engine measures no memory
}

// BusyPeriod is how long one life has been seen busy without a break.
type BusyPeriod struct {
	Life    Life          `json:"life"`
	For     time.Duration `json:"for"`
	At      time.Time     `json:"at"`                 // when it was last seen busy
	TooLong string        `json:"too_long,omitempty"` // what it was busy with as it passed max_busy
}

// Probes is how one container's probes have gone since the last that passed.
type Probes struct {
	Container string    `json:"container"`
	Began     time.Time `json:"began"`              // the last one
	Unended   bool      `json:"unended,omitempty"`  // its processes may still be there
	Failures  int       `json:"failures,omitempty"` // in a row
	Restart   Life      `json:"restart,omitzero"`   // the one life that is restarted for them
	GivenUp   string    `json:"given_up,omitempty"` // why they are left to a person
}

// Stuck reports whether the agent has been busy for longer than its max_busy.
func (e Entry) Stuck() bool {
	period := e.Vitals.Busy
	limit := time.Duration(e.Spec.Settings.MaxBusy)
	return limit > 0 && e.Running() && period.Life == e.Life() && period.TooLong != "" && period.For > limit
}

// FailsProbes reports whether the agent is to be restarted for its failed probes.
func (e Entry) FailsProbes() bool {
	return e.Spec.Settings.ProbeEvery > 0 && e.Running() && e.Vitals.Probes.Restart == e.Life()
}

// OverMemory reports whether the agent is to be restarted for being above its max_memory.
func (e Entry) OverMemory() bool {
	return e.Spec.Settings.MaxMemory > 0 && e.Running() && e.Vitals.OverMemory == e.Life()
}

// Unwell reports whether the agent counts as unhealthy, whatever its health check says.
func (e Entry) Unwell() bool { return e.Stuck() || e.FailsProbes() || e.Vitals.Probes.GivenUp != "" }
