package plan

import (
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Phase is how far a swap has come.
type Phase string

// The phases. "New" and "old" are the swap's two containers.
const (
	Settled     Phase = "settled"      // no swap is under way
	Recorded    Phase = "recorded"     // it has an open record, which says more
	Unfound     Phase = "unfound"      // it may have one, which the checkpoint folder has not shown
	SetAside    Phase = "set aside"    // the new one has the temporary name: it has not got far, or was given up
	OnTrial     Phase = "on trial"     // the new one has the name, and the old one is parked
	Alone       Phase = "alone"        // the new one has the name and no verdict, and there is no old one
	Passed      Phase = "passed"       // the new one has passed its gate, or needs none, and is not yet accepted
	Accepted    Phase = "accepted"     // the new one is accepted, and the old one is still parked
	OnlyParked  Phase = "only parked"  // the old one is parked, and there is no other
	Returned    Phase = "returned"     // the old one is back after a failed gate, and has not been tested
	FailedFirst Phase = "failed first" // the new one failed its gate with nothing to replace, and is kept for its logs
)

// PhaseOf names the phase that an agent's swap has reached. It reads containers and the record, never the operation,
// whose last write may not have happened.
func PhaseOf(e roster.Entry) Phase {
	switch {
	case e.Agent == nil:
		return Settled
	case e.Record != nil:
		return Recorded
	case e.HeldBack():
		return Unfound
	}
	return phaseByNames(e)
}

// Keep the order of the cases: each is what makes a crash in the one before it safe.
func phaseByNames(e roster.Entry) Phase {
	accepted := e.Named != nil && e.Named.ID == e.Container
	switch {
	case e.Temp != nil:
		return SetAside
	case e.Parked != nil && accepted:
		return Accepted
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
	// A prune may have taken the old one, so its absence says nothing. A restart policy is given only after the gate.
	case e.Named.Policy != "no" && e.Named.Labels[roster.LabelReplaces] != "", e.Good != nil && e.Good.Key == roster.KeyOf(e.Named), e.Desired == api.StateStopped:
		return Passed
	}
	return Alone
}

// Recover returns the next steps towards the end of an agent's interrupted swap, or none when nothing is left to do.
// The caller takes them, looks again and asks again. A swap with a record is left to RecoverRecord.
func Recover(e roster.Entry, halted bool) Plan { return recoverFrom(PhaseOf(e), e, halted) }

// NeedsRecovery reports whether recovery has anything to do for an agent.
func NeedsRecovery(e roster.Entry, halted bool) bool {
	if e.Agent == nil || e.Record == nil {
		return len(Recover(e, halted).Steps) > 0
	}
	return e.Record.Phase != roster.Unwatched || !halted
}

func recoverFrom(phase Phase, e roster.Entry, halted bool) (p Plan) {
	mayRun := e.Agent != nil && !halted && e.Desired == api.StateRunning
	switch phase {
	case Unfound:
		return p.then(Whole, Find)
	case SetAside: // it is stopped even if it looks stopped, since a start from a crashed drover may still arrive
		return p.then(New, Stop, Remove)
	case OnTrial:
		s, _ := e.SpecOf(e.Named)
		p.MayExit = s.Settings.Job || e.Completed == roster.LifeOf(e.Parked)
		if mayRun && goesOn(e, p.MayExit) {
			return p.then(Current, Gate, Accept)
		}
		// It may never have been started, or have lost a network, so this says nothing about its revision.
		return p.then(Current, Demote)
	case Alone:
		s, _ := e.SpecOf(e.Named)
		p.MayExit = s.Settings.Job || e.Named.Labels[roster.LabelReplaces] == ""
		switch {
		case !mayRun:
			return p
		case len(e.Named.Lacks(s)) > 0: // it can never pass, so it makes way for another
			return p.then(Current, Demote)
		case !goesOn(e, s.Settings.Job):
			p = p.then(Current, Start)
		}
		return p.then(Current, Gate, Accept)
	case Passed:
		return p.then(Current, Accept)
	case Accepted:
		return p.then(Parked, Stop, Remove)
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
			if e.Failure.SecondTry != nil {
				p.MinUptime = ShortestTry
			}
			return p.then(Current, Confirm)
		}
	case FailedFirst:
		if !halted && e.Up() {
			return p.then(Current, Stop)
		}
	}
	return p
}

// goesOn reports whether the named container can be gated as it is: it runs with all that it needs, or has completed.
func goesOn(e roster.Entry, mayExit bool) bool {
	s, _ := e.SpecOf(e.Named)
	return len(e.Named.Lacks(s)) == 0 && (e.Up() || mayExit && ExitedAsJob(e.Named, s) && !e.IsStoppedByDrover())
}

func restorePolicy(e roster.Entry) []Action {
	if e.IsTaken(e.Parked) {
		return []Action{PolicyRestore}
	}
	return nil
}
