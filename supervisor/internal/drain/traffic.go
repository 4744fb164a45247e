package drain

import (
	"context"
	"time"

	"github.com/drover/drover/supervisor/internal/roster"
)

// Traffic is what agents' model calls show. It tells the roster's subscribers when Busy changes.
type Traffic interface {
	// Refresh asks afresh about those agents.
	Refresh(ctx context.Context, agents []string)
	// Busy does not wait. It returns what the agent is busy with, if anything, and since when.
	Busy(e roster.Entry) (with string, since time.Time)
}

// closes returns the agents that the turn keeps new work from. A gateway waits for a moment when its agents are
// idle, and does not bring one about.
func (t *Turn) closes() []string {
	if e, known := t.drain.roster.Get(t.name); known && e.Spec.IsGateway() {
		return []string{t.name}
	}
	return t.agents()
}
