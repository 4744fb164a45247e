package change

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/layer"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// subject is the data that the change saves, with that of its mates.
func (c *Change) subject(e roster.Entry, decision plan.Plan) checkpoints.Subject {
	s := c.ownSubject(e, decision)
	if c.group != nil {
		for _, mate := range c.group.members {
			if mate != c {
				s.Mates = append(s.Mates, mate.ownSubject(mate.preview()))
			}
		}
	}
	return s
}

func (c *Change) ownSubject(e roster.Entry, decision plan.Plan) checkpoints.Subject {
	s := checkpoints.Subject{Entry: e, Next: *cmp.Or(c.Spec, &e.Spec), Incoming: c.Incoming, Leaving: c.Leaving, ForChange: true}
	if decision.Has(plan.Create) {
		s.Next = decision.Target.Spec
	}
	if c.group != nil && slices.Contains(c.group.loaders, c.Agent) {
		s.Load = c.group.load
	} else if c.group == nil && decision.Has(plan.Load) {
		s.Load = c.Load
	}
	return s
}

// copyData makes the first pass of the checkpoint before the drain, so that the agent's downtime does not pay for it.
func (c *Change) copyData() error {
	e, decision := c.preview()
	if !decision.Has(plan.Save) {
		return nil
	}
	if decision.Has(plan.Load) && decision.Has(plan.Create) && !layer.Applies(decision.Target.Spec) {
		lost, err := c.LostFiles(e, decision)
		if err != nil {
			return err
		}
		c.notes = append(c.notes, lost...)
	}
	defer func() { c.draft.Rest() }()
	err := c.ownDraft().FirstPass(c.Context(), c.subject(e, decision))
	c.observer.Doing(api.PhaseWaiting, "")
	switch {
	case errors.Is(err, checkpoints.ErrNoWorker):
		c.NoCheckpoint, c.Together = true, false
		c.Op.Note("%s is unprotected: its data is not saved, since %v", c.Agent, checkpoints.ErrNoWorker)
		return nil
	case api.CodeOf(err) == api.CheckpointFailed && c.staysWithoutRecord(e, err):
		return errStale
	case errors.Is(err, tree.ErrNoRoom) && !decision.Has(plan.Load):
		return fmt.Errorf("%w. To go on without a checkpoint, use --no-checkpoint, or set `x-drover.checkpoint: false`", err)
	}
	return err
}

// CopyAhead makes the first pass of a change that has not begun, unless anything else may have a use for the agent's data.
func (c *Change) CopyAhead() {
	e, decision := c.preview()
	if c.Op.Resumed || c.HasEarlier() || e.Record != nil || !decision.Has(plan.Save) || decision.Has(plan.Load) {
		return
	}
	_ = c.ownDraft().FirstPass(c.Context(), c.subject(e, decision)) // Prepare meets a failure again, and reports it
	c.observer.Doing(api.PhaseWaiting, "")
	c.draft.Rest()
	c.draft.Wait()
}

// staysWithoutRecord reports whether the change goes on with the agent's present revision, since a start must work
// although no checkpoint can be taken.
func (c *Change) staysWithoutRecord(e roster.Entry, why error) bool {
	if c.keepRevision || !c.RunsWithoutRecord(e) {
		return false
	}
	c.keepRevision = true
	c.Op.Note("%s keeps its revision, because its data cannot be saved: %v", c.Agent, ops.ErrorOf(why))
	return true
}

func (c *Change) ownDraft() *checkpoints.Draft {
	if c.draft == nil {
		c.draft = c.Data.NewDraft(c.Op, c.Agent, func(doing string) { c.observer.Doing(api.PhaseWaiting, doing) })
	}
	return c.draft
}

// ensureFirstPass checks, under the lease, that the first pass copied the data that the decision needs. If not, the
// change starts again, because the agent may no longer be idle after a copy. That happens only once: two changes could
// otherwise take the agent's worker from each other for ever.
func (c *Change) ensureFirstPass(e roster.Entry, decision plan.Plan) error {
	if !decision.Has(plan.Save) {
		return nil
	}
	ready, err := c.ownDraft().Ready(c.Context(), c.subject(e, decision))
	if ready || err != nil {
		return err
	}
	if !c.copiedAgain {
		c.copiedAgain = true
		return errStale
	}
	return c.draft.FirstPass(c.Context(), c.subject(e, decision))
}

// DataNotes returns what an apply says of the agent's checkpoints, and refuses `paths` that cannot be covered.
func (c *Change) DataNotes() ([]string, error) {
	e, _ := c.preview()
	if c.Spec == nil || e.Good != nil && c.Spec.Equal(e.Spec) && !c.Images.DryRun {
		return nil, nil
	}
	s := checkpoints.Subject{Entry: e, Next: *c.Spec, Incoming: c.Incoming, Leaving: c.Leaving, ForChange: true}
	for _, name := range c.Groups().Of(c.Agent).Names() {
		if mate, _ := c.Roster.Get(name); name != c.Agent {
			mate.Agent = cmp.Or(mate.Agent, &roster.Agent{Spec: spec.Spec{Name: name}})
			s.Mates = append(s.Mates, checkpoints.Subject{Entry: mate})
		}
	}
	return c.Data.CoverageNotes(c.Context(), s)
}

// addData completes the result of a swap with its versions, and with what became of the data.
func (c *Change) addData(e roster.Entry) {
	result := &c.result
	if e.Moved != nil && e.Moved.Operation == c.Op.ID {
		result.From, result.To, result.Checkpoint = e.Moved.From, e.Moved.To, e.Moved.Checkpoint
	}
	if e.Restored != nil && e.Restored.Operation == c.Op.ID {
		result.Restored = &e.Restored.Restored
		if c.Op.Resumed && result.Outcome == api.Recreated && (c.Op.Kind == api.KindFleetRestart || c.Op.Kind == api.KindApply) {
			c.notes = append(c.notes, "drover was interrupted in its first try, so it went back and tried again")
		}
	}
	c.addFiles(e)
	if c.over {
		c.notes = append(c.notes, c.Swap.VolumeNotes(e, c.Op.ID)...)
	}
}
