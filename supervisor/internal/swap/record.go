package swap

import (
	"context"
	"errors"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// The exported functions of this file are the transitions by which other packages change what the agent's record says of
// its container. Each is called inside an Edit.

// Adopt makes c the agent's container.
func Adopt(a *roster.Agent, c *engine.Container) {
	a.Container, a.MadeBy, a.Volumes, a.Restarts, a.Taken = c.ID, c.Labels[roster.LabelOperation], c.Volumes, 0, nil
}

// TakeOver makes a container that drover did not make the agent's, until it is replaced.
func TakeOver(a *roster.Agent, c *engine.Container) {
	a.Container, a.Volumes, a.Taken = c.ID, c.Volumes, &roster.Taken{Container: c.ID, Policy: c.Policy}
}

// Stopping records that drover stops c, or owes it a start. Its exit is then taken neither for a job's end nor for a
// person's `docker stop`, and is healed whatever its restart policy.
func Stopping(a *roster.Agent, c *engine.Container) { a.StoppedByDrover = roster.LifeOf(c) }

// Completed records the life in which a job ended well. With the zero life, it is to run again.
func Completed(a *roster.Agent, life roster.Life) { a.Completed = life }

// Repaired counts a start by the healer. That resets the engine's own count, which is therefore added.
func Repaired(a *roster.Agent, before *engine.Container) { a.Restarts += 1 + before.RestartCount }

// SetLooping records whether the agent is in a crash loop. A container that passes a gate ends that.
func SetLooping(a *roster.Agent, looping bool) { a.Looping = looping }

// accept gives c its restart policy, and records it as the agent's container. A verdict against it begins its rollback.
func (x *executor) accept(c *engine.Container, against verdict.Verdict) error {
	s, known := x.entry.SpecOf(c)
	if policy := s.RestartPolicy(); known && c.Policy == "no" && policy != "no" {
		if err := x.Engine.SetPolicy(context.Background(), c.ID, policy); err != nil {
			return err
		}
	}
	var loaded string
	if r := x.record(); r != nil {
		loaded = r.Member(x.Agent).Loads
	}
	got := history.Acceptance{
		Maker: x.makerOf(c), Container: c, Image: x.imageOf(c), Checkpoint: x.checkpoint(), Gated: x.gated, Restored: loaded != "",
	}
	return x.Edit(x.Op, x.Agent, func(tx *store.Tx, a *roster.Agent) error {
		Adopt(a, c)
		if loaded != "" && (a.Restored == nil || a.Restored.Operation != got.Operation) { // that write was lost
			from, _ := x.Data.Get(x.Agent, loaded) // without it, only the time is not known
			noteRestored(a, got.Operation, api.Restored{Checkpoint: loaded, TakenAt: from.CreatedAt, Displaced: got.Checkpoint, Notes: []string{"its counts were lost in a crash"}})
		}
		switch {
		case x.gated && c.Up():
			a.Ready = roster.LifeOf(c)
		case x.gated && x.plan.MayExit && plan.ExitedAsJob(c, s):
			a.Completed = roster.LifeOf(c)
		case !c.Up() && (!a.Spec.Settings.Job || !plan.ExitedAsJob(c, a.Spec)):
			Stopping(a, c)
		}
		if mended, err := history.Passed(tx, a, got); !mended || err != nil {
			return err
		}
		if a.Looping = false; against.Reached() {
			history.FailProbation(a, against)
		}
		return x.Roster.Clear(tx, a, api.System, api.AttentionRolledBack, api.AttentionCrashLoop)
	})
}

func (x *executor) makerOf(c *engine.Container) history.Maker {
	operation := c.Labels[roster.LabelOperation]
	return history.Maker{Operation: operation, Actor: x.Runner.ActorOf(operation)}
}

// revisionOf returns what c was made from, as far as that is still known.
func (x *executor) revisionOf(c *engine.Container) roster.Revision {
	s, known := x.entry.SpecOf(c)
	if !known {
		s.Image = ""
	}
	return roster.Revision{Key: roster.KeyOf(c), Spec: s}.Described(x.imageOf(c))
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
	r := x.revisionOf(c)
	if f := x.entry.Failure; f != nil && f.Container == c.ID {
		r.Spec.Image = f.Image
	}
	_, version := history.Versions(nil, r)
	if err := x.Outputs.Keep(x.Agent, c.ID, version); err != nil && !errors.Is(err, engine.ErrNotFound) {
		x.log.Warn().Err(err).Msg("the output of a replaced container cannot be kept")
	}
}
