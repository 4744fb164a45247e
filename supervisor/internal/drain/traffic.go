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

// agentsToRefuse returns the agents that the turn keeps new work from. A gateway's turn refuses its agents nothing: it
// waits until they happen to be idle.
func (t *Turn) agentsToRefuse() []string {
	if e, known := t.drain.Roster.Get(t.name); known && e.Spec.IsGateway() {
		return []string{t.name}
	}
	return t.agents()
}
