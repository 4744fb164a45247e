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
func (x *executor) accept(c *engine.Container, gated bool, against verdict.Verdict) error {
	write, err := x.acceptance(c, gated, against)
	if err != nil {
		return err
	}
	return x.Op.Commit(write)
}

// acceptAll accepts the new containers of a record in one write, so that no crash leaves a group on two releases.
func (c crew) acceptAll() error {
	return c[0].withRecord(func(r *roster.Record) error {
		var writes []func(*store.Tx) error
		for _, x := range c {
			m, now := r.Member(x.Agent), x.entry.Named
			if x.plan.MayExit = m.MayExit; now == nil || now.ID != m.New || !m.Keeps && x.entry.Container == m.New {
				continue
			}
			write, err := x.acceptance(now, m.Gated, verdict.Verdict{})
			if err != nil {
				return err
			}
			writes = append(writes, write)
		}
		return c[0].Op.Commit(func(tx *store.Tx) (err error) {
			for _, write := range writes {
				err = errors.Join(err, write(tx))
			}
			return err
		})
	})
}

// acceptance gives c its restart policy, and returns the write that makes it the agent's container.
func (x *executor) acceptance(c *engine.Container, gated bool, against verdict.Verdict) (func(*store.Tx) error, error) {
	var m roster.Member
	var members []roster.Member
	got := history.Acceptance{Maker: x.makerOf(c), Container: c, Image: x.imageOf(c), Checkpoint: x.checkpoint(), Gated: gated}
	if r := x.record(); r != nil {
		m, members = r.Member(x.Agent), r.Members
	}
	s, known := x.entry.SpecOf(c)
	if policy := s.RestartPolicy(); known && !m.Keeps && c.Policy == "no" && policy != "no" {
		if err := x.Engine.SetPolicy(context.Background(), c.ID, policy); err != nil {
			return nil, err
		}
	}
	got.Restored = m.Loads != ""
	if old := x.entry.Parked; known && x.entry.IsTaken(old) {
		got.TakenOver = history.TakenOver(s, old, x.imageOf(old))
	}
	teller := x.tellerOfSecondTry(members)
	edit := func(tx *store.Tx, a *roster.Agent) error {
		secondTry := got.Restored && got.Actor == api.System && a.OwedSecondTry()
		switch {
		case gated && c.Up():
			a.Ready = roster.LifeOf(c)
		case gated && x.plan.MayExit && plan.ExitedAsJob(c, s):
			a.Completed = roster.LifeOf(c)
		case !m.Keeps && !c.Up() && (!a.Spec.Settings.Job || !plan.ExitedAsJob(c, a.Spec)):
			Stopping(a, c)
		}
		if m.Keeps {
			if history.Kept(a, got); got.Restored && teller != "" { // its crashes were on another release's data
				history.EndProbation(a)
			}
			if !secondTry || !gated {
				return nil
			}
			return x.tellSecondTry(tx, a, got.Operation, teller, true)
		}
		Adopt(a, c)
		if got.Restored && (a.Restored == nil || a.Restored.Operation != got.Operation) { // that write was lost
			from, _ := x.Data.Get(x.Agent, m.Loads) // without it, only the time is not known
			noteRestored(a, got.Operation, api.Restored{Checkpoint: m.Loads, TakenAt: from.CreatedAt, Displaced: got.Checkpoint, Notes: []string{"its counts were lost in a crash"}})
		}
		if mended, err := history.Passed(tx, a, got); !mended || err != nil {
			return err
		}
		if a.Looping = false; against.Reached() {
			history.FailProbation(a, against)
		}
		if secondTry {
			return errors.Join(x.Roster.Clear(tx, a, api.System, api.AttentionCrashLoop), x.tellSecondTry(tx, a, got.Operation, teller, len(members) > 1))
		}
		return x.Roster.Clear(tx, a, api.System, api.AttentionRolledBack, api.AttentionCrashLoop)
	}
	return func(tx *store.Tx) error {
		return x.Roster.Edit(tx, x.Agent, func(a *roster.Agent) error { return edit(tx, a) })
	}, nil
}

func (x *executor) makerOf(c *engine.Container) history.Maker {
	operation := c.Labels[roster.LabelOperation]
	if r := x.record(); r != nil && r.Member(x.Agent).Keeps {
		operation = r.Operation
	}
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
