package api

import "time"

// State is what an agent is doing or, as its desired state, should be.
type State string

// The states of an agent. Only StateRunning and StateStopped can be desired.
const (
	StateStarting  State = "starting"
	StateRunning   State = "running"
	StateUnhealthy State = "unhealthy"
	StateStopped   State = "stopped"
	StateCompleted State = "completed"
	StateFailed    State = "failed"
	StateCrashLoop State = "crash_loop"
	StateUnknown   State = "unknown"
)

// Agent is a Compose service under drover's care.
type Agent struct {
	Name           string     `json:"name"`
	Project        string     `json:"project"`
	Service        string     `json:"service"`
	Image          string     `json:"image"`
	ContainerImage string     `json:"container_image,omitempty"` // what its container was made from, if that is not Image
	Desired        State      `json:"desired"`
	State          State      `json:"state"`
	Paused         bool       `json:"paused"`          // by `docker pause`; its state stays running
	Lacks          []string   `json:"lacks,omitempty"` // the networks and published ports that it runs without
	Busy           bool       `json:"busy"`
	BusySince      *time.Time `json:"busy_since"`
	BusyWith       []string   `json:"busy_with,omitempty"` // holds' names, a message, or what the busy command said
	Waiting        []Waiter   `json:"waiting,omitempty"`
	Drift          *Reason    `json:"drift"`
	Rejected       bool       `json:"rejected"` // the revision that it has drifted towards is rejected
	Attention      *Attention `json:"attention"`
	ContainerID    string     `json:"container_id"`
	ImageID        string     `json:"image_id"`
	StartedAt      *time.Time `json:"started_at"`
	Restarts       int        `json:"restarts"`
	LastExit       *Exit      `json:"last_exit"`
	FileImage      string     `json:"file_image,omitempty"` // the image in its Compose file, if it has since moved on to a newer release
	ProbationUntil *time.Time `json:"probation_until,omitempty"`
	Version        string     `json:"version,omitempty"` // of the revision that it has
	Pinned         bool       `json:"pinned"`
	CanRollback    bool       `json:"can_rollback"`
	CanMessage     bool       `json:"can_message"`
	CanRollover    bool       `json:"can_rollover"`
	Gateway        bool       `json:"gateway,omitempty"` // it is its project's model gateway
	Usage          *Usage     `json:"usage,omitempty"`   // only with `models`
	Spec           *Spec      `json:"spec,omitempty"`    // left out of listings

	Health       string   `json:"health,omitempty"`        // the engine's verdict, if it runs and has a health check
	Group        string   `json:"group,omitempty"`         // of services whose data goes back together
	DependsOn    []string `json:"depends_on,omitempty"`    // agents' names
	RestartsWith []string `json:"restarts_with,omitempty"` // the dependencies whose start makes drover restart it
	Settings     []string `json:"settings,omitempty"`      // of x-drover, as "key: value", without commands' arguments; left out of listings
}

// Waiter is an operation that waits for an agent to be idle.
type Waiter struct {
	Operation string    `json:"operation"`
	Kind      Kind      `json:"kind"`
	Until     time.Time `json:"until"`
}

// Exit is how a container last ended.
type Exit struct {
	Code int       `json:"code"`
	OOM  bool      `json:"oom"`
	At   time.Time `json:"at"`
}

// Attention says why an agent needs a person.
type Attention struct {
	Code      string    `json:"code"`
	Message   string    `json:"message"`
	Since     time.Time `json:"since"`
	Operation string    `json:"operation,omitempty"`
	Reason    Reason    `json:"-"` // only for its audit entry

	Others []OtherAttention `json:"others,omitempty"` // the agent's further ones, most urgent first
}

// OtherAttention is an attention that an agent has beside its most urgent one.
type OtherAttention struct {
	Code      string    `json:"code"`
	Message   string    `json:"message"`
	Since     time.Time `json:"since"`
	Operation string    `json:"operation,omitempty"`
}

// All returns the attention and the others, most urgent first. A nil Attention has none.
func (a *Attention) All() []OtherAttention {
	if a == nil {
		return nil
	}
	return append([]OtherAttention{{a.Code, a.Message, a.Since, a.Operation}}, a.Others...)
}

// The codes of an Attention.
const (
	AttentionCrashLoop     = "crash_loop"
	AttentionRolledBack    = "rolled_back"
	AttentionNameTaken     = "name_taken"
	AttentionApproval      = "approval"
	AttentionAlert         = "alert"
	AttentionExited        = "exited" // a service exited 0, and stays down
	AttentionStuck         = "stuck"  // past max_busy, or a command past prompt_timeout
	AttentionProbeFailed   = "probe_failed"
	AttentionMemoryLimit   = "memory_limit"   // a restart cannot keep it within max_memory
	AttentionMessageFailed = "message_failed" // with nobody waiting for it
	AttentionJobFailed     = "job_failed"
)

// Spec is the part of an agent's spec that may be shown. Any other value may be a secret.
type Spec struct {
	Hash        string   `json:"hash"`
	Image       string   `json:"image"`
	Ports       []string `json:"ports"`
	Mounts      []string `json:"mounts"`
	Networks    []string `json:"networks"`
	Limits      []string `json:"limits"`
	Environment []string `json:"environment"` // names only
}

// Stats is an agent's recent use of the host, oldest sample first.
type Stats struct {
	Agent   string   `json:"agent"`
	Samples []Sample `json:"samples"`
}

// Sample is one measurement. 100 percent is one whole core.
type Sample struct {
	Time        time.Time `json:"time"`
	CPUPercent  float64   `json:"cpu_percent"`
	Memory      uint64    `json:"memory_bytes"`
	MemoryLimit uint64    `json:"memory_limit_bytes"`
}

// LogQuery selects an agent's output.
type LogQuery struct {
	Tail       int // the last so many lines; negative for all
	Since      time.Time
	Follow     bool
	Timestamps bool
	Previous   int // 1 for the container that was replaced last, up to 3; 0 for the present one
}

// BusyRequest is the body of POST /agents/{name}/busy and /idle.
type BusyRequest struct {
	TTL  Duration `json:"ttl,omitempty"`
	Hold string   `json:"hold,omitempty"`
}

// Text is the body of a message or an alert, and the reply that holds a bootstrap.
type Text struct {
	Text string `json:"text"`
}
