package plan

import (
	"cmp"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Move is the steps for one member of a record.
type Move struct {
	Entry roster.Entry
	Plan
}

// RecoverRecord returns the next moves towards the end of a change with a checkpoint. members are the record's agents,
// in its order. The caller has ended their workers. It makes the moves, looks again and asks again.
func RecoverRecord(record *roster.Record, members []roster.Entry, halted bool) []Move {
	r := recovery{record: record, members: members, halted: halted}
	switch record.Phase {
	case roster.Old:
		return r.bringBackOld()
	case roster.New, roster.Unwatched:
		return r.goOn()
	case roster.Kept:
		return r.keep()
	}
	return r.rewind()
}

type recovery struct {
	record  *roster.Record
	members []roster.Entry
	halted  bool
}

// each collects a move for each member that steps gives any, in the order in which they start.
func (r recovery) each(steps func(roster.Entry, roster.Member) Plan) (moves []Move) {
	for i, e := range r.members {
		if p := steps(e, r.record.Members[i]); len(p.Steps) > 0 {
			moves = append(moves, Move{e, p})
		}
	}
	return moves
}

func (r recovery) whole(do Action) []Move { return []Move{{r.members[0], Plan{}.then(Whole, do)}} }

// newOf returns the role of a member's new container, or "" if that is gone.
func newOf(e roster.Entry, m roster.Member) Role {
	switch {
	case e.Named != nil && e.Named.ID == m.New:
		return Current
	case e.Temp != nil && e.Temp.ID == m.New:
		return New
	}
	return ""
}

func (r recovery) bringBackOld() []Move {
	moves := r.each(func(e roster.Entry, m roster.Member) (p Plan) {
		if newOf(e, m) == Current && !e.FailedFirstGate() {
			p = p.then(Current, Stop, Remove)
		}
		if e.Temp != nil {
			p = p.then(New, Stop, Remove)
		}
		return p
	})
	if slices.Reverse(moves); moves != nil {
		return moves
	}
	return append(r.each(func(e roster.Entry, _ roster.Member) Plan {
		if phaseByNames(e) != OnlyParked {
			return Plan{}
		}
		return recoverFrom(OnlyParked, e, r.halted)
	}), r.whole(Close)...)
}

// goOn takes the trial up where it was cut, unless a new container has ended with no verdict. Its migration may have
// been cut, and would not be known to resume. One that has worked unwatched is started again instead, and is never
// given up for a halt.
func (r recovery) goOn() []Move {
	unwatched, giveUp := r.record.Phase == roster.Unwatched, r.whole(ToRewind)
	if unwatched {
		giveUp = r.whole(ToRetreat)
	}
	var names, trials []Move
	for i, e := range r.members {
		m := r.record.Members[i]
		p := Plan{MayExit: m.MayExit, MinUptime: m.MinUptime}
		switch role, mayRun := newOf(e, m), !r.halted && e.Desired == api.StateRunning; {
		case role == "", e.Foreign != nil:
			return giveUp
		case m.Gated && r.halted && unwatched:
			return nil
		case m.Gated && !mayRun:
			return giveUp
		case role == New:
			names = append(names, Move{e, p.then(New, Name)})
		case !m.Gated, e.Container == m.New:
		case goesOn(e, m.MayExit):
			trials = append(trials, Move{e, p.then(Current, Gate, Sync)})
		case e.Up(), !e.Named.StartedAt.IsZero() && !unwatched:
			return giveUp
		default:
			trials = append(trials, Move{e, p.then(Current, Start, Gate, Sync)})
		}
	}
	if names != nil {
		return names
	}
	return append(trials, r.whole(ToKept)...)
}

func (r recovery) keep() []Move {
	for i, e := range r.members {
		if m := r.record.Members[i]; e.Container != m.New && newOf(e, m) != Current { // pruned, so its revision is not known
			return r.whole(ToRewind)
		}
	}
	return append(r.each(func(e roster.Entry, m roster.Member) Plan {
		p := Plan{Gated: m.Gated, MayExit: m.MayExit}
		if e.Container != m.New {
			p = p.then(Current, Accept)
		}
		if e.Parked != nil {
			p = p.then(Parked, Stop, Remove)
		}
		return p
	}), r.whole(Close)...)
}

// rewind stops every container, even one that looks stopped, since a start from a crashed drover may still arrive.
func (r recovery) rewind() []Move {
	stops := r.each(func(e roster.Entry, _ roster.Member) (p Plan) {
		for i, c := range []*engine.Container{e.Named, e.Temp, e.Parked} {
			if c != nil {
				p = p.then([]Role{Current, New, Parked}[i], Stop)
			}
		}
		return p
	})
	slices.Reverse(stops)
	return slices.Concat(stops, r.each(func(e roster.Entry, m roster.Member) Plan {
		return Plan{}.then(cmp.Or(newOf(e, m), Whole), Undo)
	}), r.whole(ToOld))
}
