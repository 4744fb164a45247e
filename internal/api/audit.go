package api

import "time"

// Entry is one record of the audit log. It never holds environment values, tokens, an agent's
// output, message text or handover text.
type Entry struct {
	Seq       uint64    `json:"seq"`
	Time      time.Time `json:"time"`
	Actor     string    `json:"actor"`
	Action    string    `json:"action"`
	Agent     string    `json:"agent"`
	Operation string    `json:"operation"`
	Outcome   string    `json:"outcome"`
	Details   Details   `json:"details"`
	Prev      string    `json:"prev"`
	Hash      string    `json:"hash"`
}

// Details are the particulars of an Entry.
type Details struct {
	*Counts             // in the last entry of a run, whose outcome is the operation's state
	Upgrade    bool     `json:"upgrade,omitempty"`
	DryRun     bool     `json:"dry_run,omitempty"`
	Reason     Reason   `json:"reason,omitempty"`
	Code       string   `json:"code,omitempty"`        // of a refusal, a failure or an attention
	ErrorClass Code     `json:"error_class,omitempty"` // of a run that ended abnormally
	Message    string   `json:"message,omitempty"`     // an attention's, or the cause of an outage
	ExitCode   *int     `json:"exit_code,omitempty"`
	OOM        bool     `json:"oom,omitempty"` // the container ran out of memory
	Changed    []string `json:"changed,omitempty"`
	Force      bool     `json:"force,omitempty"`
	Degraded   bool     `json:"degraded,omitempty"`
	Desired    State    `json:"desired,omitempty"`
	Image      string   `json:"image,omitempty"`
	From       string   `json:"from,omitempty"` // the versions of a change
	To         string   `json:"to,omitempty"`
	Key        string   `json:"key,omitempty"`
	Owner      string   `json:"owner,omitempty"`
	Name       string   `json:"name,omitempty"` // a token's, or a container's
	Role       Role     `json:"role,omitempty"`
	Dropped    int      `json:"dropped,omitempty"` // repeats that this entry stands for; in a store or notify entry, entries that were lost
}

// Actions other than an operation's Kind. The outcomes of each follow it.
const (
	ActionFleetAgent  = "fleet_agent"  // an Outcome: one agent's part in a run
	ActionDependency  = "dependency"   // an Outcome: an operation on another agent ran this job first, or restarted this dependent
	ActionAttention   = "attention"    // raised, cleared
	ActionFollow      = "follow"       // started, stopped: a person used docker itself
	ActionComplete    = "complete"     // completed: a job exited 0
	ActionCrash       = "crash"        // crashed, killed, exited: its container ended, and no stop asked for that
	ActionNotify      = "notify"       // gave_up, lost: a receiver may have missed an incident
	ActionEngine      = "engine"       // unavailable, available
	ActionStore       = "store"        // unavailable, available
	ActionImageRemove = "image_remove" // removed
	ActionLeftover    = "leftover"     // kept: the engine refused to remove a swap's container, which details.name names
	ActionCancel      = "cancel"       // requested
	ActionRollOpen    = "rollover_open"
	ActionRollApprove = "rollover_approve"
	ActionRollConfirm = "rollover_confirm"
	ActionLock        = "lock" // forced, broken, expired; acquired and released for a maintenance hold
	ActionToken       = "token"
	ActionBackup      = "backup"  // requested, succeeded; on the schedule also failed, missed
	ActionRestore     = "restore" // succeeded; for a mount: filled, kept, unchanged, failed
)

// Outcomes of entries other than an Outcome or an OpState.
const (
	Refused     = "refused"
	Raised      = "raised"
	Cleared     = "cleared"
	Unavailable = "unavailable"
	Available   = "available"
	Crashed     = "crashed"
	Killed      = "killed" // by `docker kill`
	Exited      = "exited" // with code 0 under a restart policy that starts it again, or with any code while drover was down
)

// Outcomes of a backup's and a restore's entries.
const (
	BackupMissed  = "missed" // two times of the schedule
	RestoreFilled = "filled"
	RestoreKept   = "kept"
)

// StaysDown is the code of a crash after which the agent's restart policy lets nothing start it.
const StaysDown = "stays_down"

// AuditQuery selects entries: oldest first, or newest first with Descending.
// The page begins after the entry whose seq is After, in that order. With zero it begins with the first in that order.
type AuditQuery struct {
	After      uint64
	Limit      int
	Descending bool
	Agent      string
	Action     string
	Actor      string
	Operation  string
	Since      time.Time
}

// Verification is the result of checking the chain.
type Verification struct {
	OK       bool   `json:"ok"`
	Checked  uint64 `json:"checked"`
	Head     string `json:"head"`
	FirstSeq uint64 `json:"first_seq"`
	LastSeq  uint64 `json:"last_seq"`
	BadSeq   uint64 `json:"bad_seq,omitempty"`
	Problem  string `json:"problem,omitempty"`
}
