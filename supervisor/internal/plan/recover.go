package plan

import (
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Recover returns the next steps towards the end of an interrupted swap, or none when nothing is left to do.
// The caller takes them, looks again and asks again.
//
// It reads names and labels, never the operation's record, since the last write may not have happened.
// Keep the order of the cases and of their steps: each is what makes a crash in the one before it safe.
func Recover(e roster.Entry, halted bool) Plan {
	var p Plan
	if e.Agent == nil {
		return p
	}
	mayRun := !halted && e.Desired == api.StateRunning
	switch {
	case e.Temp != nil:
		// The new container is stopped even if it looks stopped, since a start from a crashed drover may still arrive.
		// Its data is restored even if it never started, since a checkpoint may have been loaded for it. It is removed
		// last, since its presence shows that the old container's data is not back yet.
		p = p.then(New, Stop)
		if e.HasCheckpoints && e.Temp.ID != e.Container && !e.Up() {
			p = p.stopIfUp(Parked, e.Parked).then(New, Undo)
		}
		return p.then(New, Remove)

	case e.Restoring != "":
		return p.stopIfUp(Current, e.Named).stopIfUp(Parked, e.Parked).then(Gone, Undo)

	case e.Unproven != nil && e.Named == nil && (e.Parked == nil || !e.Parked.Up()):
		return p.then(Gone, Undo)

	case e.Unproven != nil && e.FailedFirstGate() && e.Unproven.Container == e.Named.ID:
		return p.then(Current, Stop, Undo)

	case e.Named != nil && e.Named.ID == e.Container && e.Parked == nil && (e.Unproven != nil || e.Needs(api.AttentionRestoreFailed)):
		return p.then(Current, KeepData)

	case e.Parked != nil && e.Named != nil:
		s, _ := e.SpecOf(e.Named)
		p.MayExit = s.Settings.Job || e.Completed == roster.LifeOf(e.Parked)
		if mayRun && len(e.Named.Lacks(s)) == 0 && (e.Up() || p.MayExit && ExitedAsJob(e.Named, s) && !e.IsStoppedByDrover()) {
			return p.then(Current, Gate).then(Parked, Stop, Remove).then(Current, Accept)
		}
		// It may never have been started, or have lost a network, so this says nothing about its revision.
		return p.then(Current, Demote)

	case e.Parked != nil:
		if e.Foreign != nil || halted && e.Desired == api.StateRunning {
			return p
		}
		// A dead drover's stop may be pending, and would undo a start. The name comes last,
		// because a parked container is the only sign that this one has yet to be started.
		p = p.then(Parked, Stop).then(Parked, restorePolicy(e)...)
		if mayRun && e.Completed != roster.LifeOf(e.Parked) {
			p = p.then(Parked, Start)
		}
		return p.then(Parked, Name)

	case e.Named == nil || e.Named.ID == e.Container:
		if e.Failure != nil && e.Failure.Unconfirmed && (!halted || e.Desired == api.StateStopped) {
			p.MayExit = e.Spec.Settings.Job
			return p.then(Current, Confirm)
		}
		return p

	case e.FailedFirstGate():
		if e.Up() && !halted {
			return p.then(Current, Stop)
		}
		return p

	case e.Unproven != nil && e.Unproven.Container == e.Named.ID && e.Desired == api.StateRunning:
		// A prune may have taken the container that it replaces, so that says nothing about its gate.
		if halted {
			return p
		}
		s, _ := e.SpecOf(e.Named)
		p.MayExit = s.Settings.Job || e.Named.Labels[roster.LabelReplaces] == ""
		return p.gateAgain(e)

	case e.Named.Labels[roster.LabelReplaces] != "", e.Good != nil && e.Good.Key == roster.KeyOf(e.Named), e.Desired == api.StateStopped:
		// The container that it replaced is gone, so it has passed its gate; or it needs none.
		return p.then(Current, Accept)

	case mayRun: // a first create
		p.MayExit = true
		return p.gateAgain(e)
	}
	return p
}

// gateAgain gates a new container that has no old one to fall back to.
func (p Plan) gateAgain(e roster.Entry) Plan {
	s, _ := e.SpecOf(e.Named)
	if len(e.Named.Lacks(s)) > 0 { // it can never pass, so it makes way for another
		return p.then(Current, Demote)
	}
	if done := ExitedAsJob(e.Named, s) && s.Settings.Job && !e.IsStoppedByDrover(); !e.Up() && !done {
		p = p.then(Current, Start)
	}
	return p.then(Current, Gate, Accept)
}

func (p Plan) stopIfUp(role Role, c *engine.Container) Plan {
	if c == nil || !c.Up() {
		return p
	}
	return p.then(role, Stop)
}

func restorePolicy(e roster.Entry) []Action {
	if e.IsTaken(e.Parked) {
		return []Action{PolicyRestore}
	}
	return nil
}
