package api

import "time"

// ReportWindow is how far back a report goes, unless it is asked otherwise.
const ReportWindow = 24 * time.Hour

// ActionReport is the audit entry of a scheduled report. Its outcome is ReportDue, and the report covers the time since
// the entry before it.
const (
	ActionReport = "report"
	ReportDue    = "due"
)

// ReportQuery is the query of GET /report.
type ReportQuery struct {
	Since  time.Time
	Cached bool // ask no registry, and tell only of the releases that drover has already heard of
}

// Report says what has happened since some time.
type Report struct {
	Since   time.Time     `json:"since"`
	Until   time.Time     `json:"until"`
	Summary string        `json:"summary"` // all of it in one sentence
	Agents  []AgentReport `json:"agents"`  // those that something happened to, or that are in trouble; the worst first
	Quiet   int           `json:"quiet"`   // how many others there are
	Host    []Event       `json:"host"`    // what concerns no one agent: halts, outages and backups
	Unknown []string      `json:"unknown"` // what drover did not see, or could not find out
	Backup  BackupStatus  `json:"backup"`
	// BackupAge words Backup.LastWhole, as in "3 hours ago".
	BackupAge string `json:"backup_age"`
}

// AgentReport is one agent's part of a report.
type AgentReport struct {
	Agent   string `json:"agent"`
	State   State  `json:"state,omitempty"`   // now; left out if it has been removed
	Version string `json:"version,omitempty"` // that it has now
	Trouble bool   `json:"trouble"`           // it needs a person now

	// Line tells the events that matter in one line, the latest first, and counts the rest.
	Line      string     `json:"line"`
	At        *time.Time `json:"at,omitempty"`        // of the latest of those
	Operation string     `json:"operation,omitempty"` // of the latest failure or, without one, of the latest change
	Printed   []string   `json:"printed,omitempty"`   // the lines of its output that explain those failures; for operators only
	Source    string     `json:"source,omitempty"`    // of the release that waits

	Events []Event `json:"events"` // oldest first, and then those that have no time
}

// Event is one thing that happened. Its repeats are folded into the latest.
type Event struct {
	Kind      EventKind  `json:"kind"`
	At        *time.Time `json:"at,omitempty"`
	Text      string     `json:"text"` // in words, on one line
	Bad       bool       `json:"bad,omitempty"`
	Count     int64      `json:"count,omitempty"` // of crashes, of tokens, or of the times that it happened
	From      string     `json:"from,omitempty"`  // the versions of a change, or of a release that waits
	To        string     `json:"to,omitempty"`
	Outcome   Outcome    `json:"outcome,omitempty"`
	Operation string     `json:"operation,omitempty"`
	Printed   string     `json:"printed,omitempty"` // the line of the agent's output that best explains a failure; for operators only
	Source    string     `json:"source,omitempty"`  // a release's link to its source, which is http or https
}

// EventKind is what an Event is about.
type EventKind string

// The kinds of event.
const (
	EventChange    EventKind = "change"
	EventCrash     EventKind = "crash"
	EventAttention EventKind = "attention"
	EventTokens    EventKind = "tokens"
	EventRelease   EventKind = "release"
	EventHost      EventKind = "host"
)
