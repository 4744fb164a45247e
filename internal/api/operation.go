package api

import "time"

// Kind is what an operation does. It is also the action of that operation's last audit entry.
type Kind string

// The kinds of operation.
const (
	KindStart        Kind = "start"
	KindStop         Kind = "stop"
	KindRestart      Kind = "restart"
	KindRollback     Kind = "rollback"
	KindPut          Kind = "put"
	KindDelete       Kind = "delete"
	KindHeal         Kind = "heal"
	KindApply        Kind = "apply"
	KindFleetRestart Kind = "fleet_restart" // upgrades too
	KindHalt         Kind = "halt"
	KindResume       Kind = "resume"
	KindMessage      Kind = "message"
	KindRollover     Kind = "rollover"
	KindCheckpoint   Kind = "checkpoint"
	KindRestore      Kind = "checkpoint_restore"
)

// OpState is how far an operation has come.
type OpState string

// The states of an operation.
const (
	OpPending   OpState = "pending"
	OpQueued    OpState = "queued"
	OpRunning   OpState = "running"
	OpSucceeded OpState = "succeeded"
	OpFailed    OpState = "failed"
	OpCancelled OpState = "cancelled"
)

// Final reports whether an operation in this state has ended.
func (s OpState) Final() bool { return s == OpSucceeded || s == OpFailed || s == OpCancelled }

// Operation is one change, from its admission to its end.
type Operation struct {
	ID         string     `json:"id"`
	Kind       Kind       `json:"kind"`
	Agent      string     `json:"agent"` // empty for the whole fleet
	Actor      string     `json:"actor"`
	State      OpState    `json:"state"`
	Degraded   bool       `json:"degraded"`
	CreatedAt  time.Time  `json:"created_at"`
	FinishedAt *time.Time `json:"finished_at"`
	Error      *Error     `json:"error"`
	Progress   string     `json:"progress,omitempty"` // what it does now, in words
	Result     Result     `json:"result"`
}

// OperationQuery selects operations, newest first.
type OperationQuery struct {
	Agent string
	Kind  Kind
	State OpState
	After string
	Limit int
}

// Result is what an operation has done. The kind decides which parts are present.
type Result struct {
	Change
	*Run      // of an operation on several agents
	*Exchange // message, for its creator and admins only
	*Roll     // rollover

	Mates []Row  `json:"mates,omitempty"` // of an operation on one agent: the other members of its group, if that changed as one
	Brief *Brief `json:"brief,omitempty"` // of a run in a listing, which leaves out its rows
}

// Outcome is what happened to one agent.
type Outcome string

// The outcomes.
const (
	Created    Outcome = "created"
	Started    Outcome = "started"
	Stopped    Outcome = "stopped"
	Restarted  Outcome = "restarted"
	Recreated  Outcome = "recreated"
	Removed    Outcome = "removed"
	Unchanged  Outcome = "unchanged"
	Skipped    Outcome = "skipped"
	RolledBack Outcome = "rolled_back"
	Failed     Outcome = "failed"
	Delivered  Outcome = "delivered"   // a message
	RolledOver Outcome = "rolled_over" // a rollover
	Saved      Outcome = "saved"       // a checkpoint
)

// Reason is why an agent was changed, or was not.
type Reason string

// Reasons for a change.
const (
	ImageDrift  Reason = "image_drift"
	ConfigDrift Reason = "config_drift"
	Missing     Reason = "missing"
	Down        Reason = "down"
	Unhealthy   Reason = "unhealthy"
	MaxBusy     Reason = "max_busy"
	MaxMemory   Reason = "max_memory"
	ProbeFailed Reason = "probe_failed" // twice in a row, under probe_every
	JobTries    Reason = "job_tries"    // the limit on a job's restarts under on-failure
	Leftovers   Reason = "leftovers"
	Takeover    Reason = "takeover"
	Rollback    Reason = "rollback"
	Restore     Reason = "restore"
	SecondTry   Reason = "second_try"   // of an attention: drover is about to rewind more, and will raise it anew
	LostNetwork Reason = "lost_network" // its own network or ports, or the container whose network it shared
	Grouped     Reason = "group"        // its group changed as one; as a skip, its group cannot; of an attention, a mate's notice tells of it
	Dependency  Reason = "dependency"   // one that it restarts with has started; as a skip, one that it needs is not ready
)

// Reasons for a skip.
const (
	SkipBusy       Reason = "busy"
	SkipStopped    Reason = "stopped"
	SkipPinned     Reason = "pinned"
	SkipCompleted  Reason = "completed"
	SkipRejected   Reason = "rejected"
	SkipHeld       Reason = "held"
	SkipDeleted    Reason = "deleted"
	SkipSuperseded Reason = "superseded"    // a later request has decided otherwise
	SkipMajor      Reason = "major_version" // the schedule takes no database across one
)

// Change is what happened to one agent or, in a dry run, would.
type Change struct {
	Outcome  Outcome  `json:"outcome,omitempty"`
	Reason   Reason   `json:"reason,omitempty"`
	ExitCode *int     `json:"exit_code,omitempty"` // of a container that failed its gate, or of a command
	Logs     string   `json:"logs,omitempty"`      // that container's last lines, or its failing probe's; for operators only
	Changed  []string `json:"changed,omitempty"`   // the spec's keys that differ, without their values
	Notes    []string `json:"notes,omitempty"`     // warnings, and the other lines of a plan

	Group      string    `json:"group,omitempty"`      // that it changed with, as one
	Culprit    string    `json:"culprit,omitempty"`    // the other member whose failure took it back
	NotBack    bool      `json:"not_back,omitempty"`   // its group went back, and it has not been seen to come up again
	From       string    `json:"from,omitempty"`       // the version that it ran, where a container was replaced or tried
	To         string    `json:"to,omitempty"`         // and the version of the new one
	Tested     string    `json:"tested,omitempty"`     // how the new container passed its gate; it completes "it …"
	Checkpoint string    `json:"checkpoint,omitempty"` // the one that was taken
	Restored   *Restored `json:"restored,omitempty"`

	State    State    `json:"state,omitempty"`     // in which it left the agent, if that was seen
	Version  string   `json:"version,omitempty"`   // that the agent then had
	Account  *Account `json:"account,omitempty"`   // if a release failed
	UndoneBy string   `json:"undone_by,omitempty"` // the later operation that rolled it back
}

// LeftWithGroup stands between a member's name and the cause for which its whole group was held back.
const LeftWithGroup = " was left as it is, with the rest of its group: "

// Exchange is a message and its reply.
type Exchange struct {
	Text        string `json:"text"`
	Reply       string `json:"reply"`
	ReplyBase64 []byte `json:"reply_base64,omitempty"` // the exact bytes, where they are not UTF-8
	ReplyCut    bool   `json:"reply_cut,omitempty"`
	Stderr      string `json:"stderr,omitempty"`
}

// Exact returns the bytes of the reply. A nil Exchange has none.
func (e *Exchange) Exact() []byte {
	switch {
	case e == nil:
		return nil
	case e.ReplyBase64 != nil:
		return e.ReplyBase64
	}
	return []byte(e.Reply)
}

// Roll is the state of a rollover.
type Roll struct {
	Why           string    `json:"why,omitempty"`     // the `reason` that it was opened with
	Request       string    `json:"request,omitempty"` // what the agent is asked to do; for it and operators only
	Handover      string    `json:"handover"`          // the file's path in the container
	NeedsApproval bool      `json:"needs_approval"`
	ApprovedBy    string    `json:"approved_by,omitempty"`
	ExpiresAt     time.Time `json:"expires_at"`
}

// RollSteps begins the part of a Roll's Request that names the file and the command to confirm with.
const RollSteps = "\n\nHandover file: "

// ActRequest is the body of start, stop, restart and rollback.
type ActRequest struct {
	Force       bool      `json:"force,omitempty"`
	Retry       bool      `json:"retry,omitempty"`
	StopTimeout *Duration `json:"stop_timeout,omitempty"`

	NoCheckpoint bool `json:"no_checkpoint,omitempty"`
	Data         bool `json:"data,omitempty"`        // a rollback also brings back the data that the previous revision last had
	AcceptData   bool `json:"accept_data,omitempty"` // a start gives up a restore that cannot finish

	// Of a rollback only.
	To           int  `json:"to,omitempty"`            // a revision's number
	KeepSettings bool `json:"keep_settings,omitempty"` // only the image goes back
	DryRun       bool `json:"dry_run,omitempty"`
}

// ActKinds are the operations that take an ActRequest.
var ActKinds = []Kind{KindStart, KindStop, KindRestart, KindRollback}

// SeveralRequest is the body of those operations on several agents, or on a project.
type SeveralRequest struct {
	Agents  []string `json:"agents,omitempty"`
	Project string   `json:"project,omitempty"`
	ActRequest
}

// DeleteRequest is the query of DELETE /agents/{name}.
type DeleteRequest struct {
	Force bool
	Keep  bool
}

// RolloverRequest is the body of POST /agents/{name}/rollovers.
type RolloverRequest struct {
	Reason string `json:"reason,omitempty"`
}
