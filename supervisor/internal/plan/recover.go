package plan

import (
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Phase is how far a swap has come.
type Phase string

// The phases. "New" and "old" are the swap's two containers.
const (
	Settled      Phase = "settled"         // no swap is under way
	SetAside     Phase = "set aside"       // the new one has the temporary name: it has not got far, or was given up
	HalfRestored Phase = "half restored"   // a restore of the data was cut off
	Lost         Phase = "lost"            // the new one was pruned while it had the data on trial
	FailedOnData Phase = "failed on data"  // the first container failed its gate, and the data is still as it left it
	Proven       Phase = "proven"          // the new one is accepted, and only its data's trial has yet to be closed
	OnTrial      Phase = "on trial"        // the new one has the name, and the old one is parked
	OnlyParked   Phase = "only parked"     // the old one is parked, and there is no other
	Returned     Phase = "returned"        // the old one is back after a failed gate, and has not been tested
	FailedFirst  Phase = "failed first"    // the first container failed its gate, and is kept for its logs
	OnTrialAlone Phase = "on trial, alone" // the new one has the data on trial, and nothing is parked
	Passed       Phase = "passed"          // the new one has passed its gate, or needs none, and is not yet accepted
	FirstOnTrial Phase = "first on trial"  // the first container has not been judged
)

// PhaseOf names the phase that an agent's swap has reached. It reads names and labels, never the operation's record,
// since the last write may not have happened. Keep the order of the cases: each is what makes a crash in the one before it safe.
func PhaseOf(e roster.Entry) Phase {
	if e.Agent == nil {
		return Settled
	}
	accepted, onItsData := e.Named != nil && e.Named.ID == e.Container, e.Unproven != nil && e.Named != nil && e.Unproven.Container == e.Named.ID
	switch {
	case e.Temp != nil:
		return SetAside
	case e.Restoring != "":
		return HalfRestored
	case e.Unproven != nil && e.Named == nil && (e.Parked == nil || !e.Parked.Up()):
		return Lost
	case onItsData && e.FailedFirstGate():
		return FailedOnData
	case accepted && e.Parked == nil && e.Unproven != nil:
		return Proven
	case e.Parked != nil && e.Named != nil:
		return OnTrial
	case e.Parked != nil:
		return OnlyParked
	case (e.Named == nil || accepted) && e.Failure != nil && e.Failure.Unconfirmed:
		return Returned
	case e.Named == nil || accepted:
		return Settled
	case e.FailedFirstGate():
		return FailedFirst
	case onItsData && e.Desired == api.StateRunning: // a prune may have taken the old one, so that says nothing about the gate
		return OnTrialAlone
	case e.Named.Labels[roster.LabelReplaces] != "", e.Good != nil && e.Good.Key == roster.KeyOf(e.Named), e.Desired == api.StateStopped:
		return Passed
	}
	return FirstOnTrial
}

// Recover returns the next steps towards the end of an interrupted swap, or none when nothing is left to do.
// The caller takes them, looks again and asks again.
func Recover(e roster.Entry, halted bool) (p Plan) {
	mayRun := e.Agent != nil && !halted && e.Desired == api.StateRunning
	switch PhaseOf(e) {
	case SetAside:
		// The new container is stopped even if it looks stopped, since a start from a crashed drover may still arrive.
		// Its data is restored even if it never started, since a checkpoint may have been loaded for it. It is removed
		// last, since its presence shows that the old container's data is not back yet.
		p = p.then(New, Stop)
		if e.HasCheckpoints && e.Temp.ID != e.Container && !e.Up() {
			p = p.stopIfUp(Parked, e.Parked).then(New, Undo)
		}
		return p.then(New, Remove)
	case HalfRestored:
		return p.stopIfUp(Current, e.Named).stopIfUp(Parked, e.Parked).then(Gone, Undo)
	case Lost:
		return p.then(Gone, Undo)
	case FailedOnData:
		return p.then(Current, Stop, Undo)
	case Proven:
		return p.then(Current, KeepData)
	case OnTrial:
		s, _ := e.SpecOf(e.Named)
		p.MayExit = s.Settings.Job || e.Completed == roster.LifeOf(e.Parked)
		if mayRun && len(e.Named.Lacks(s)) == 0 && (e.Up() || p.MayExit && ExitedAsJob(e.Named, s) && !e.IsStoppedByDrover()) {
			return p.then(Current, Gate).then(Parked, Stop, Remove).then(Current, Accept)
		}
		// It may never have been started, or have lost a network, so this says nothing about its revision.
		return p.then(Current, Demote)
	case OnlyParked:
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
	case Returned:
		if !halted || e.Desired == api.StateStopped {
			p.MayExit = e.Spec.Settings.Job
			return p.then(Current, Confirm)
		}
	case FailedFirst:
		if !halted {
			return p.stopIfUp(Current, e.Named)
		}
	case Passed:
		return p.then(Current, Accept)
	case OnTrialAlone, FirstOnTrial:
		if mayRun {
			s, _ := e.SpecOf(e.Named)
			p.MayExit = s.Settings.Job || e.Named.Labels[roster.LabelReplaces] == ""
			return p.gateAgain(e)
		}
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
