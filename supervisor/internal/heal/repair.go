package heal

import (
	"context"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

// request is the stored request of a repair.
type request struct {
	Leftovers bool `json:"leftovers,omitempty"`
}

func (h *Healer) enter(op *ops.Op) {
	kind := queue.Heal
	if req, err := ops.Request[request](op); err == nil && req.Leftovers {
		kind = queue.Recover
	}
	h.Queue.Enter(op, kind)
}

// repair runs a heal operation.
func (h *Healer) repair(ctx context.Context, op *ops.Op) (err error) {
	defer func() { h.refusals.Store(op.Agent, refusalInOwnWords(err)) }()
	req, err := ops.Request[request](op)
	if err != nil {
		return err
	}
	c := h.fleet.Path.New(h.Queue.Of(op), change.Request{Request: plan.Request{Verb: plan.DoHeal}}, nil)
	if req.Leftovers {
		return h.finishSwap(ctx, c)
	}
	before, _ := h.Roster.Get(op.Agent)
	if err := op.SetResult(h.mend(c)); err != nil {
		return err
	}
	if outcome := op.Record().Result.Outcome; before.Named != nil && (outcome == api.Started || outcome == api.Restarted) {
		h.Roster.Update(op.Agent, func(_ *store.Tx, a *roster.Agent) error {
			swap.Repaired(a, before.Named)
			return nil
		})
	}
	return nil
}

// mend makes the change. Before it cuts a task for failed probes, it probes again: the outage may have ended during the drain.
func (h *Healer) mend(c *change.Change) (api.Change, error) {
	defer c.Close()
	probeAgain := func() error {
		if !c.DrainTimedOut || c.Preview().Reason != api.ProbeFailed {
			return nil
		}
		c.Op.Say("probing " + c.Agent + " again")
		c.Turn.AcceptOwnWork() // an agent that drains may refuse its probe
		passes, err := h.vitals.ProbeAgain(c.Context(), c.Agent)
		if passes {
			c.Force, c.DrainTimedOut = false, false
		}
		return err
	}
	return c.Result(change.Repeat(c.Prepare, c.Quiesce, probeAgain, c.Commit))
}

// finishSwap recovers an interrupted swap that no operation owns.
func (h *Healer) finishSwap(ctx context.Context, c *change.Change) error {
	if c.Op.Resumed {
		if err := h.Roster.AwaitEngine(ctx); err != nil {
			return err
		}
	}
	before, _ := h.Roster.Get(c.Agent)
	if err := c.Finish(); err != nil {
		return err
	}
	result := api.Change{Outcome: api.Unchanged, Reason: api.Leftovers}
	switch after, _ := h.Roster.Get(c.Agent); {
	case after.Agent == nil || before.Agent == nil:
	case after.Container != before.Container && before.Parked != nil:
		result.Outcome = api.Recreated
	case before.Parked != nil && after.Up():
		result.Outcome = api.Started
	}
	c.Op.Update(func(r *ops.Record) { r.Result.Change = result })
	return nil
}
