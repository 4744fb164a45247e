package drain

import (
	"context"
	"time"

	"github.com/drover/drover/supervisor/internal/roster"
)

// Ask runs an agent's busy command once, outside any drain. It says why the agent counts as busy, or nothing if
// it is idle or has no such command.
func (d *Drain) Ask(ctx context.Context, e roster.Entry) string {
	if !answersCommand(e) {
		return ""
	}
	return d.ask(ctx, e)
}

// WorkBegan returns when the oldest work that Working names began. It is zero if there is none.
func (d *Drain) WorkBegan(e roster.Entry) time.Time {
	_, since := d.work(e)
	return since
}
