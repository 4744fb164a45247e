package swap

import (
	"context"
	"errors"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// accept records c as the agent's container. If its revision is new, that enters the history and begins its probation.
func (x *executor) accept(c *engine.Container) error {
	image, saved, by := x.imageOf(c), x.Data.SavedFor(x.Agent, c.ID), x.makerOf(c)
	return x.edit(func(tx *store.Tx, a *roster.Agent) error {
		was := *a
		a.Accept(c)
		a.Describe(image)
		a.Unproven = nil
		switch {
		case x.gated && c.Up():
			a.Ready = roster.LifeOf(c)
		case x.gated:
			a.Completed = roster.LifeOf(c)
		case !c.Up() && (!a.Spec.Settings.Job || !plan.ExitedAsJob(c, a.Spec)):
			a.StoppedByDrover = roster.LifeOf(c)
		}
		if a.Good == nil {
			return nil
		}
		a.Moved = moveTo(&was, *a.Good, by)
		if was.Good == nil || was.Good.Key != a.Good.Key {
			if err := x.beginRevision(tx, &was, a, saved, by); err != nil {
				return err
			}
		} else if !x.gated {
			return nil // the same revision once more, which mends nothing
		} else if x.plan.Has(plan.Load) {
			a.Probation = nil
		}
		a.Failure = nil
		return x.Roster.Clear(tx, a, api.System, api.AttentionRolledBack, api.AttentionCrashLoop)
	})
}

func (x *executor) beginRevision(tx *store.Tx, was, a *roster.Agent, saved string, by history.Maker) error {
	a.Probation = nil
	if a.FailedProbation == a.Good.Image {
		a.FailedProbation = ""
	}
	if was.Good != nil {
		a.Previous = new(*was.Good)
		a.Previous.Checkpoint = saved
		if lasts, now := time.Duration(a.Good.Spec.Settings.Probation), time.Now().UTC(); lasts > 0 && a.Desired == api.StateRunning {
			a.Probation = &roster.Probation{Since: now, Until: now.Add(lasts), Operation: by.Operation}
		}
	}
	return history.Passed(tx, was, a, by)
}

func (x *executor) makerOf(c *engine.Container) history.Maker {
	operation := c.Labels[roster.LabelOperation]
	return history.Maker{Operation: operation, Actor: x.ActorOf(operation)}
}

func moveTo(a *roster.Agent, next roster.Revision, by history.Maker) *roster.Move {
	from, to := history.Versions(a.Good, next)
	return &roster.Move{Operation: by.Operation, From: from, To: to}
}

// revisionOf returns what c was made from, as far as that is still known.
func (x *executor) revisionOf(c *engine.Container) (r roster.Revision, known bool) {
	r.Key = roster.KeyOf(c)
	r.Spec, known = x.entry.SpecOf(c)
	if !known {
		r.Spec.Image = ""
	}
	return r.Described(x.imageOf(c)), known
}

// imageOf describes c's image, for the platform that c runs.
func (x *executor) imageOf(c *engine.Container) engine.Image {
	image := x.Roster.Describe(context.Background(), c.ImageID)
	image.Content = c.Content
	return image
}

// keepOutput saves what a container has printed, before that goes with it. A swap does not fail for want of it.
func (x *executor) keepOutput(c *engine.Container) {
	if c.StartedAt.IsZero() || x.plan.Outcome == api.Removed {
		return
	}
	r, _ := x.revisionOf(c)
	if f := x.entry.Failure; f != nil && f.Container == c.ID {
		r.Spec.Image = f.Image
	}
	_, version := history.Versions(nil, r)
	if err := x.Outputs.Keep(x.Agent, c.ID, version); err != nil && !errors.Is(err, engine.ErrNotFound) {
		x.Log.Warn().Err(err).Msg("the output of a replaced container cannot be kept")
	}
}
