package mcp

import (
	"cmp"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
)

// maxWait keeps a call under the minute after which many clients give up.
const maxWait = 50 * time.Second

// defaultPage is how many entries or operations a listing has, unless the model asks for another number.
const defaultPage = 50

type seconds uint32

func (s seconds) duration() time.Duration { return time.Duration(s) * time.Second }

// agentName returns the name that was given or, for an agent that gave none, its own.
func (s *server) agentName(given string) (string, error) {
	name := cmp.Or(given, s.Caller.Agent)
	if name == "" {
		return "", api.Invalidf("agent", "name one of those that list_agents shows")
	}
	return name, nil
}

// parseSince reads a time, or how long ago. Empty text gives the zero time.
func parseSince(text string) (time.Time, error) {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, nil
	}
	if ago, err := time.ParseDuration(strings.ToLower(text)); err == nil && ago >= 0 {
		return time.Now().Add(-ago), nil
	}
	since, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	if err != nil {
		return since, api.Invalidf("since", "%q is neither a duration such as 30m or 48h, nor a time such as 2026-01-02T15:04:05Z", text)
	}
	return since, nil
}

// skipInput pages through a list that the API returns in one piece.
type skipInput struct {
	Skip uint16 `json:"skip,omitempty" jsonschema:"leave out this many from the start, to read on after a reply that was cut"`
}

func skip[T any](items []T, in skipInput) []T { return items[min(int(in.Skip), len(items)):] }
