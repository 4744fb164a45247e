package supervisor

import (
	"context"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// settleTime is how long the engine must stay up before an exit is believed to be what it looks like.
// A shutdown of the engine looks like `docker stop`, and one of the host like a job's end.
const settleTime = 3 * time.Second

// follow records what happened without drover: a person's `docker stop` or `docker start`, or a job's end.
// It reports whether there is such a thing, in which case nothing needs repair.
func (h *healer) follow(ctx context.Context, e roster.Entry, c *chart) bool {
	if _, ok := followed(e); !ok {
		return false
	}
	if c.following != e.Life() {
		c.following, c.noticed = e.Life(), time.Now()
	}
	if h.due(c.noticed.Add(settleTime)) {
		c.noticed = time.Now()
		h.due(c.noticed.Add(settleTime))
		h.background(func(context.Context) { h.confirm(ctx, e.Spec.Name, e.Life()) })
	}
	return true
}

// followed returns the audit entry of what is to be recorded, if anything is.
func followed(e roster.Entry) (api.Entry, bool) {
	entry := api.Entry{Actor: api.System, Action: api.ActionFollow, Agent: e.Spec.Name}
	switch entry.Details.Desired = plan.Followed(e); {
	case entry.Details.Desired == api.StateStopped:
		entry.Outcome = string(api.Stopped)
	case entry.Details.Desired == api.StateRunning:
		entry.Outcome = string(api.Started)
	case plan.Finished(e) && !e.Done():
		entry.Action, entry.Outcome = api.ActionComplete, string(api.StateCompleted)
	}
	return entry, entry.Outcome != ""
}

func (h *healer) confirm(ctx context.Context, name string, life roster.Life) {
	claim := h.locks.Queue(locks.StartKey(name), api.System)
	defer claim.Release()
	if claim.Lock(ctx) != nil {
		return
	}
	if _, err := h.engine.Ping(ctx); err != nil {
		return
	}
	e, err := h.roster.Look(ctx, name)
	if err != nil || e.Agent == nil || e.Life() != life && !e.Up() {
		return
	}
	entry, ok := followed(e)
	if !ok {
		return
	}
	h.edit(name, func(tx *store.Tx, a *roster.Agent) error {
		if entry.Action == api.ActionComplete {
			a.Completed = e.Life()
		} else {
			a.Desire(entry.Details.Desired)
		}
		return h.audit.Append(tx, entry)
	})
}
