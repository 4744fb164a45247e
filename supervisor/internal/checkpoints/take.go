package checkpoints

import (
	"context"
	"slices"
	"time"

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
	var drafts []*Draft
	for _, agent := range slices.Compact(slices.Sorted(slices.Values(append(k.groupOf(op.Agent).Names(), op.Agent)))) {
		d := k.NewDraft(op, agent, op.Say)
		defer d.Close()
		drafts = append(drafts, d)
	}
	id, err := k.takeLive(ctx, op, drafts, req)
	if err == nil {
		op.Update(func(r *ops.Record) { r.Result.Outcome, r.Result.Checkpoint = api.Saved, id })
	}
	if ctx.Err() == nil {
		k.updateAttention(op, req, err)
	}
	return err
}

// takeLive copies the data of an agent, or of its group, while that runs, and pauses it only for the second pass. That
// cuts no task, so it needs no drain; but it needs the start locks, so that the containers stay the same.
// The drafts are in the order of their names.
func (k *Keeper) takeLive(ctx context.Context, op *ops.Op, drafts []*Draft, req request) (string, error) {
	began := time.Now()
	for _, d := range drafts {
		// An earlier drover's worker may yet be finishing this very checkpoint, and its pause is not a person's.
		if err := k.EndStrayWorkers(ctx, d.agent); err != nil {
			return "", err
		}
	}
	if id := k.taken(drafts, func(m tree.Manifest) bool { return m.OnceKey == op.ID }); id != "" {
		return id, nil
	}
	if err := firstPasses(ctx, drafts, (*Draft).Rest); err != nil {
		return "", err
	}
	var claims []*locks.Claim
	release := func() {
		for _, claim := range claims {
			claim.Release()
		}
	}
	defer release()
	for _, d := range drafts {
		claims = append(claims, k.Locks.Queue(locks.StartKey(d.agent), op.ID))
		if err := claims[len(claims)-1].Lock(ctx); err != nil {
			return "", err
		}
	}
	if id := k.taken(drafts, func(m tree.Manifest) bool { // by another member's schedule
		return req.Reason == tree.ReasonSchedule && m.Reason == req.Reason && m.Group != nil && m.CreatedAt.After(began) && m.CreatedAt.Before(time.Now())
	}); id != "" {
		return id, nil
	}
	if err := firstPasses(ctx, drafts, func(*Draft) {}); err != nil { // again only if an agent has changed meanwhile
		return "", err
	}
	for _, d := range drafts {
		if s := d.subject; s.Record != nil || s.HeldBack() || s.Parked != nil || s.Temp != nil {
			return "", api.Errorf(api.CheckpointFailed, "a change of %s is unfinished, so its data may be half written; see `drover show %[1]s`", d.agent)
		}
	}
	if !slices.ContainsFunc(drafts, (*Draft).HasData) {
		return "", errNothingCovered(op.Agent)
	}
	if err := pausedSecondPasses(ctx, drafts); err != nil {
		return "", err
	}
	if len(drafts) == 1 { // a group's is committed under its locks, so that another member's schedule finds it
		release()
	}
	if err := op.PassCancelPoint(); err != nil {
		return "", err
	}
	return commit(ctx, drafts, func(d *Draft) tree.Info {
		info := infoOf(d.subject.Entry, req.Reason)
		info.Note, info.OnceKey = req.Note, op.ID
		return info
	})
}

// taken returns the ID of a whole checkpoint of those agents that matches, or "".
func (k *Keeper) taken(drafts []*Draft, matches func(tree.Manifest) bool) string {
	for _, d := range drafts {
		if id := k.find(d.agent, matches); id != "" {
			if _, err := k.Parts(d.agent, id); err == nil {
				return id
			}
		}
	}
	return ""
}

// firstPasses looks at the agents, and makes the first pass of each that lacks one.
func firstPasses(ctx context.Context, drafts []*Draft, after func(*Draft)) error {
	subjects := make([]Subject, len(drafts))
	for i, d := range drafts {
		var err error
		if subjects[i], err = d.look(ctx); err != nil {
			return err
		}
	}
	for i, s := range WithMates(subjects) {
		if err := drafts[i].FirstPass(ctx, s); err != nil {
			return err
		}
		after(drafts[i])
	}
	return nil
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
