package rollover

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/tasks"
)

// handoverEvery is how often drover looks for the handover of a roll that it has opened.
const handoverEvery = 2 * time.Second

// RollWhenFull opens a rollover for each agent whose context has reached its rollover.at, and confirms it once
// the handover is there, until ctx ends. fullAt says when the latest request of that size began.
func (r *Roller) RollWhenFull(ctx context.Context, fullAt func(roster.Entry) time.Time) {
	for {
		changed := r.Roster.Changed()
		live, again := r.Runner.Live(api.KindRollover), false
		for _, op := range live {
			if record := op.Record(); record.State == api.OpPending && record.Creator == ops.Identity(ops.System) {
				again = true
				if r.Drain.Working(op.Agent) == nil { // or the handover may be half written
					_, _ = r.Confirm(ctx, ops.System, op.ID) // a refusal leaves the request usable
				}
			}
		}
		for _, e := range r.Roster.All() {
			settings := e.Spec.Settings.Rollover
			if settings == nil || settings.At == 0 || !e.Running() || slices.ContainsFunc(live, func(op *ops.Op) bool { return op.Agent == e.Spec.Name }) {
				continue
			}
			if at := fullAt(e); !at.IsZero() && r.noneSince(e.Spec.Name, at) {
				again = true
				_, _ = r.Open(ops.System, e.Spec.Name, "its context has reached rollover.at") // refused in a halt or on a full disk
			}
		}
		if tasks.Sleep(ctx, handoverEvery) != nil {
			return
		}
		if !again {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
}

// noneSince reports whether the agent's last rollover, if it has had one, had ended by that time.
func (r *Roller) noneSince(name string, at time.Time) bool {
	last, err := r.Runner.List(0, 1, func(op ops.Summary) bool { return op.Kind == api.KindRollover && op.Agent == name })
	return err == nil && (len(last) == 0 || last[0].FinishedAt != nil && last[0].FinishedAt.Before(at))
}
