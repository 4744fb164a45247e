package heal

import (
	"context"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

// noticeOutsideChange records what happened without drover: a person's `docker stop`, `compose down` or `start`, or a job's end.
// It reports whether there is such a thing, in which case nothing needs repair.
func (h *Healer) noticeOutsideChange(ctx context.Context, e roster.Entry, b *backoff) bool {
	if _, ok := outsideChange(e); !ok {
		return false
	}
	if b.changedOutside != e.LastLife() {
		b.changedOutside, b.noticed = e.LastLife(), time.Now()
	}
	if h.next.Due(b.noticed.Add(roster.EngineStaysUp)) {
		b.noticed = time.Now()
		h.next.By(b.noticed.Add(roster.EngineStaysUp))
		h.Tasks.Go(func(context.Context) { h.recordOutsideChange(ctx, e.Spec.Name, e.LastLife()) })
	}
	return true
}

// outsideChange returns the audit entry of what is to be recorded, if anything is.
func outsideChange(e roster.Entry) (api.Entry, bool) {
	entry := api.Entry{Actor: api.System, Action: api.ActionFollow, Agent: e.Spec.Name}
	entry.Details.Desired = plan.ChosenByHand(e)
	switch {
	case entry.Details.Desired == api.StateStopped:
		entry.Outcome = string(api.Stopped)
	case entry.Details.Desired == api.StateRunning:
		entry.Outcome = string(api.Started)
	case plan.Finished(e) && !e.Done():
		entry.Action, entry.Outcome = api.ActionComplete, string(api.StateCompleted)
	}
	return entry, entry.Outcome != ""
}

func (h *Healer) recordOutsideChange(ctx context.Context, name string, life roster.Life) {
	claim := h.Locks.Queue(locks.StartKey(name), api.System)
	defer claim.Release()
	if claim.Lock(ctx) != nil {
		return
	}
	if !h.Roster.EngineStayedUp(ctx) {
		return
	}
	e, err := h.Roster.Look(ctx, name)
	if err != nil || e.Agent == nil || e.LastLife() != life && !e.Up() {
		return
	}
	entry, ok := outsideChange(e)
	if !ok {
		return
	}
	h.Roster.Update(name, func(tx *store.Tx, a *roster.Agent) error {
		if entry.Action == api.ActionComplete {
			swap.Completed(a, e.Life())
		} else {
			change.Desire(a, entry.Details.Desired)
		}
		if err := h.Audit.Append(tx, entry); err != nil || entry.Action != api.ActionComplete || a.Spec.Settings.Job || !e.EverHealthy() {
			return err
		}
		return h.Roster.Raise(tx, a, api.System, attention.Exited(name))
	})
}
