package checkpoints

import (
	"context"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

// request is the stored request of a checkpoint that changes no container.
type request struct {
	Reason tree.Reason `json:"reason"`
	Note   string      `json:"note,omitempty"`
}

// Submit asks for a checkpoint of an agent that goes on as it is.
func (k *Keeper) Submit(c api.Caller, agent, note string) (api.Operation, error) {
	req := request{Reason: tree.ReasonManual, Note: note}
	switch {
	case c.Role == api.Self:
		req.Reason = tree.ReasonAgent
	case c == ops.System:
		req.Reason = tree.ReasonSchedule
	}
	return k.Runner.Submit(ops.Submission{Kind: api.KindCheckpoint, Caller: c, Agent: agent, Request: req})
}

func (k *Keeper) take(ctx context.Context, op *ops.Op) error {
	req, err := ops.Request[request](op)
	if err == nil && op.Resumed {
		err = k.Roster.AwaitEngine(ctx)
	}
	if err == nil {
		err = k.Queue.Of(op).Wait(op.Say)
	}
	if err != nil {
		return err
	}
	d := k.NewDraft(op, op.Agent, op.Say)
	defer d.Close()
	id, err := d.takeLive(ctx, req)
	if err == nil {
		op.Update(func(r *ops.Record) { r.Result.Outcome, r.Result.Checkpoint = api.Saved, id })
	}
	if ctx.Err() == nil {
		k.updateAttention(op, req, err)
	}
	return err
}

// takeLive copies the data while the agent runs, and pauses it only for the second pass. That cuts no task, so it
// needs no drain; but it needs the agent's start lock, so that the container stays the same.
func (d *Draft) takeLive(ctx context.Context, req request) (string, error) {
	k := d.keeper
	if d.op.Resumed {
		// An earlier drover's worker may yet be finishing this very checkpoint, and its pause is not a person's.
		if err := k.EndStrayWorkers(ctx, d.agent); err != nil {
			return "", err
		}
		if id := k.find(d.agent, func(m tree.Manifest) bool { return m.OnceKey == d.op.ID }); id != "" {
			return id, nil
		}
	}
	s, err := d.look(ctx)
	if err == nil {
		err = d.FirstPass(ctx, s)
	}
	if err != nil {
		return "", err
	}
	d.Rest()
	claim := k.Locks.Queue(locks.StartKey(d.agent), d.op.ID)
	defer claim.Release()
	if err := claim.Lock(ctx); err != nil {
		return "", err
	}
	s, err = d.look(ctx)
	if err == nil {
		err = d.FirstPass(ctx, s) // again only if the agent has changed meanwhile
	}
	switch {
	case err != nil:
		return "", err
	case d.worker == nil:
		return "", errNothingCovered(d.agent)
	case s.Record != nil || s.HeldBack() || s.Parked != nil || s.Temp != nil:
		return "", api.Errorf(api.CheckpointFailed, "a change of %s is unfinished, so its data may be half written; see `drover show %[1]s`", d.agent)
	}
	if err := d.finish(ctx, d.pausedSecondPass); err != nil {
		return "", err
	}
	claim.Release()
	info := infoOf(s.Entry, req.Reason)
	info.Note, info.OnceKey = req.Note, d.op.ID
	if err := d.op.PassCancelPoint(); err != nil {
		return "", err
	}
	return d.commit(ctx, info)
}

// look notes whether the agent will have to be paused. An agent that someone else has paused stays paused.
func (d *Draft) look(ctx context.Context) (Subject, error) {
	e, err := d.keeper.Roster.Look(ctx, d.agent)
	if err != nil {
		return Subject{}, err
	}
	if e.Agent == nil {
		return Subject{}, roster.NoSuchAgent(d.agent)
	}
	d.toPause = ""
	if e.Up() && !e.Paused() {
		d.toPause = e.Named.ID
	}
	return Subject{Entry: e, Next: e.Spec}, nil
}

// updateAttention tells a person when the schedule fails, since nobody waits for its result.
func (k *Keeper) updateAttention(op *ops.Op, req request, failure error) {
	e, known := k.Roster.Get(op.Agent)
	switch {
	case !known:
	case failure == nil:
		k.Roster.ClearAttention(e, api.AttentionCheckpointFailed)
	case req.Reason == tree.ReasonSchedule:
		k.Roster.RaiseOnce(e, attention.CheckpointFailed(op.ID))
	}
}
