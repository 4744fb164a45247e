package swap

import (
	"context"
	"errors"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/layer"
	"github.com/drover/drover/supervisor/internal/roster"
)

// keepLayer saves what a stopped container has written outside its volumes, before that goes with it. A swap does not fail
// for want of that. It fails only while the engine is away, so that recovery comes here again.
func (x *executor) keepLayer(c *engine.Container) error {
	e := x.entry
	if c.StartedAt.IsZero() || x.plan.Outcome == api.Removed || !layer.Applies(e.Spec) {
		return nil
	}
	r := x.revisionOf(c)
	from := layer.Source{
		Set:   layer.Set{Reason: tree.ReasonDisplaced, Operation: x.Op.ID, Container: c.ID, Image: r.Spec.Image},
		Agent: x.Agent, Specs: []spec.Spec{e.Spec},
	}
	for _, had := range e.Revisions() {
		from.Specs = append(from.Specs, had.Spec)
	}
	if record := x.record(); c.ID == e.Container || e.Parked != nil && c.ID == e.Parked.ID {
		from.ID, from.Reason, from.Revision = x.checkpoint(), tree.ReasonChange, roster.KeyOf(c)
		// No rollback leads back to a container that was taken over, or to the one that a restore has replaced.
		from.Kept = c.Labels[roster.LabelInstance] != x.Store.Instance()
		if x.PutBack != nil || record != nil && record.Member(x.Agent).Loads != "" {
			from.Reason, from.Kept = tree.ReasonDisplaced, true
		}
	}
	err := x.Layers.Keep(from)
	if errors.Is(err, engine.ErrUnknown) {
		if _, away := x.Engine.Inspect(context.Background(), c.ID); errors.Is(away, engine.ErrUnknown) {
			return away
		}
		err = x.Layers.Keep(from)
	}
	if err != nil {
		x.log.Warn().Err(err).Msg("a replaced container's files outside volumes cannot be kept")
		x.Op.Note("the files that a container of %s had outside its volumes could not be kept: %v", x.Agent, err)
		x.Audit.Record(api.Entry{
			Actor: api.System, Action: api.ActionData, Agent: x.Agent, Operation: x.Op.ID, Outcome: api.DataNotKept, Details: api.Details{Name: c.ID[:12]},
		})
	}
	return nil
}

// putLayerBack gives a new container the files of a checkpoint, while the old one still runs.
func (x *executor) putLayerBack(ctx context.Context, id string) error {
	if x.PutBack == nil {
		return nil
	}
	hidden, err := x.Layers.PutBack(ctx, *x.PutBack, id, x.plan.Target.Spec)
	if x.PutBack.Hidden = hidden; hidden != nil {
		x.Op.Note("these were not put back into %s, which now has a mount there; `drover checkpoint export %[1]s %s` has them: %s", x.Agent, x.PutBack.Set.ID, layer.ListOf(hidden))
	}
	return err
}
