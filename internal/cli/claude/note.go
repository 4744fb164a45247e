package claude

import (
	"net/url"
	"os"
	"path/filepath"
)

// note is a file in which the hook remembers one thing about a session, since each event is a new process.
type note string

// The subjects of notes.
const (
	stopped = "stopped" // the turn has ended, and its hold is only running out
	asked   = "asked"   // holds the ID of the rollover whose handover was last asked for
)

func (h *Hook) note(subject string) note {
	return note(filepath.Join(h.TempDir, url.PathEscape("drover-"+h.Agent+"-"+h.Event.Session+"."+subject)))
}

func (n note) write(text string) error { return os.WriteFile(string(n), []byte(text), 0o600) }

func (n note) says(text string) bool {
	raw, err := os.ReadFile(string(n))
	return err == nil && string(raw) == text
}

// remove reports whether the note was there.
func (n note) remove() bool { return os.Remove(string(n)) == nil }
