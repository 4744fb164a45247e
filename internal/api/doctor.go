package api

// Checkup says how well the fleet is protected.
type Checkup struct {
	Agents []AgentCheckup `json:"agents"`
	Host   []Finding      `json:"host"`    // the disk, the schedule and the backups
	AtRisk []string       `json:"at_risk"` // the agents whose data could be lost

	CheckpointBytes int64 `json:"checkpoint_bytes"` // those of removed agents too
	ImageBytes      int64 `json:"image_bytes"`      // at most, since images share layers
}

// AgentCheckup says how well one agent is protected.
type AgentCheckup struct {
	Agent        string    `json:"agent"`
	Service      string    `json:"service"`
	ComposeFiles []string  `json:"compose_files"` // as the machine that applied it named them; none if it came through the API
	Findings     []Finding `json:"findings"`
	Add          []string  `json:"add,omitempty"` // the lines of all its findings, as one block of YAML
	AtRisk       bool      `json:"at_risk"`       // its data could be lost, or drover could not find out

	CheckpointBytes int64 `json:"checkpoint_bytes"`
	ImageBytes      int64 `json:"image_bytes"` // of those that it runs or may go back to
}

// Finding is one answer of a checkup.
type Finding struct {
	Topic Topic    `json:"topic"`
	Level Level    `json:"level"`
	Text  string   `json:"text"`
	Add   []string `json:"add,omitempty"` // the lines of YAML that close the gap, to go under the service in its Compose file
}

// Topic is the question that a Finding answers.
type Topic string

// The topics.
const (
	TopicTest       Topic = "test"         // how a release would be tested
	TopicPutBack    Topic = "put_back"     // what would be put back if it failed
	TopicNotPutBack Topic = "not_put_back" // which data would not
	TopicBusy       Topic = "busy"         // whether drover can tell that the agent is working
	TopicSchedule   Topic = "schedule"
	TopicSpending   Topic = "spending"
	TopicDisk       Topic = "disk"
	TopicBackup     Topic = "backup"
)

// Level is how much a Finding matters.
type Level string

// The levels.
const (
	LevelOK      Level = "ok"
	LevelNote    Level = "note" // it is as a setting asks, or is only good to know
	LevelGap     Level = "gap"  // a protection is missing, and no data depends on it
	LevelUnknown Level = "unknown"
	LevelRisk    Level = "risk" // data could be lost
)
