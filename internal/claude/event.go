package claude

import (
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// Event is what Claude Code writes to a hook's standard input, as far as it matters here.
type Event struct {
	Name            string            `json:"hook_event_name"`
	Session         string            `json:"session_id"`
	Transcript      string            `json:"transcript_path"`
	Source          string            `json:"source"`           // SessionStart
	StopHookActive  bool              `json:"stop_hook_active"` // Stop: a hook has made this turn go on already
	BackgroundTasks []json.RawMessage `json:"background_tasks"` // Stop
	Error           any               `json:"error"`            // StopFailure: its class. A tool's failure has one too
}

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
