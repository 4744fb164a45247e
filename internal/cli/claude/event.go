package claude

import (
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// Event is what Claude Code writes to a hook's standard input, as far as it matters here.
type Event struct {
	Name            string `json:"hook_event_name"`
	Session         string `json:"session_id"`
	Transcript      string `json:"transcript_path"`
	Source          string `json:"source"`           // SessionStart
	StopHookActive  bool   `json:"stop_hook_active"` // Stop: some hook, not always this one, has made the turn go on
	BackgroundTasks []Task `json:"background_tasks"` // Stop
	Error           any    `json:"error"`            // StopFailure: its class. A tool's failure has one too
}

// Task is work that goes on in the background after a turn.
type Task struct {
	Type string `json:"type"`
}

// endsByItself is false for a command or a monitor, which may be a server. Anything else, such as a subagent
// or a workflow, comes to an end and then starts another turn.
func (t Task) endsByItself() bool { return t.Type != "shell" && t.Type != "monitor" }

// ReadEvent reads a hook's standard input.
func ReadEvent(r io.Reader) (Event, error) {
	var event Event
	if err := json.NewDecoder(r).Decode(&event); err != nil {
		return event, fmt.Errorf("standard input is not a Claude Code hook's JSON: %w", err)
	}
	return event, nil
}

// Timeout is how long the hook may take. Claude Code gives a session's last hooks very little time.
func (e Event) Timeout() time.Duration {
	if e.Name == "SessionEnd" {
		return time.Second
	}
	return 20 * time.Second
}
