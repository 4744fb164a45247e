package rollover

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

// handoverEvery is how often drover looks for the handover of a roll that it has opened.
const handoverEvery = 2 * time.Second

// Start begins to look after staged bootstraps. It also opens a rollover for each agent whose context has reached its
// rollover.at, and confirms it once the handover is there. fullAt says when the latest request of that size began.
func (r *Roller) Start(fullAt func(roster.Entry) time.Time) {
	r.watchStaged()
	r.Tasks.Loop(handoverEvery, func(ctx context.Context, next *tasks.Next) {
		next.On(r.Roster.Changed())
		live := r.Runner.Live(api.KindRollover)
		for _, op := range live {
			if record := op.Record(); record.State == api.OpPending && record.Creator == ops.Identity(ops.System) {
				next.In(0)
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
				next.In(0)
				_, _ = r.Open(ops.System, e.Spec.Name, "its context has reached rollover.at") // refused in a halt or on a full disk
			}
		}
	})
}

// noneSince reports whether the agent's last rollover, if it has had one, had ended by that time. An end that lies
// in the future is from before the clock was set back, and would hold every rollover off until the clock had caught up.
func (r *Roller) noneSince(name string, at time.Time) bool {
	last, err := r.Runner.List(0, 1, func(op ops.Summary) bool { return op.Kind == api.KindRollover && op.Agent == name })
	return err == nil && (len(last) == 0 || last[0].FinishedAt != nil && (last[0].FinishedAt.Before(at) || last[0].FinishedAt.After(time.Now())))
}
