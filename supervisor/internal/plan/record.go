package plan

import (
	"cmp"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// Move is some steps for one member of a record.
type Move struct {
	Entry roster.Entry
	Wave  int
	Plan
}

// Stage is moves that are made at the same time.
type Stage []Move

// stagesOf puts neighbours that belong together in one stage, and drops the moves that have no steps.
func stagesOf(moves []Move, together func(a, b Move) bool) (stages []Stage) {
	for _, m := range moves {
		switch last := len(stages) - 1; {
		case len(m.Steps) == 0:
		case last >= 0 && together(stages[last][0], m):
			stages[last] = append(stages[last], m)
		default:
			stages = append(stages, Stage{m})
		}
	}
	return stages
}

func atOnce(moves []Move) []Stage   { return stagesOf(moves, func(_, _ Move) bool { return true }) }
func oneByOne(moves []Move) []Stage { return stagesOf(moves, func(_, _ Move) bool { return false }) }
func inWaves(moves []Move) []Stage {
	return stagesOf(moves, func(a, b Move) bool { return a.Wave == b.Wave })
}

// lastWaveFirst is the order of stops: users go before their databases.
func lastWaveFirst(moves []Move) []Stage {
	stages := inWaves(moves)
	slices.Reverse(stages)
	return stages
}

// RecoverRecord returns the next stages towards the end of a change with a checkpoint. members are the record's agents,
// in its order. The caller has ended their workers. It makes the moves, looks again and asks again.
func RecoverRecord(record *roster.Record, members []roster.Entry, halted bool) []Stage {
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
	halted  bool // the fleet is
}

// each returns a move for each member, in the order in which they start.
func (r recovery) each(steps func(roster.Entry, roster.Member) Plan) (moves []Move) {
	for i, e := range r.members {
		moves = append(moves, Move{e, r.record.Members[i].Wave, steps(e, r.record.Members[i])})
	}
	return moves
}

// first returns the place of the first member that matches, or -1.
func (r recovery) first(matches func(roster.Entry, roster.Member) bool) int {
	return slices.IndexFunc(r.members, func(e roster.Entry) bool { return matches(e, r.record.Member(e.Spec.Name)) })
}

func (r recovery) whole(actions ...Action) []Stage {
	return []Stage{{{Entry: r.members[0], Plan: Plan{}.then(Whole, actions...)}}}
}

func (r recovery) mayRun(e roster.Entry) bool { return !r.halts(e) && e.Desired == api.StateRunning }
func (r recovery) halts(e roster.Entry) bool  { return r.halted && e.Spec.Halts() }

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

func isAccepted(e roster.Entry, m roster.Member) bool { return !m.Keeps && e.Container == m.New }

func (r recovery) bringBackOld() []Stage {
	removals := lastWaveFirst(r.each(func(e roster.Entry, m roster.Member) (p Plan) {
		if newOf(e, m) == Current && !m.Keeps && !e.FailedFirstGate() {
			p = p.then(Current, Stop, Remove)
		}
		if e.Temp != nil {
			p = p.then(New, Stop, Remove)
		}
		return p
	}))
	if removals != nil {
		return removals
	}
	lastWave := r.record.Members[len(r.members)-1].Wave
	return append(inWaves(r.each(func(e roster.Entry, m roster.Member) (p Plan) {
		old := Current
		if phaseByNames(e) == OnlyParked {
			p, old = recoverFrom(OnlyParked, e, r.halts(e)), Parked
		} else if m.Keeps && m.Gated && e.Named != nil && r.mayRun(e) && (!e.Up() || e.IsStoppedByDrover()) {
			p = p.then(Current, Stop, Start) // a dead drover's stop may be pending
		}
		if p.MayExit, p.Brief = e.IsJob(), true; p.Has(Start) && m.Wave < lastWave {
			p = p.then(old, Await)
		}
		return p
	})), r.whole(Close)...)
}

// goOn takes the trial up where it was cut, unless a new container has ended with no verdict. Its migration may have
// been cut, and would not be known to resume. One that has worked unwatched is started again instead, and is never
// given up for a halt.
func (r recovery) goOn() []Stage {
	unwatched, giveUp := r.record.Phase == roster.Unwatched, r.whole(ToRewind)
	if unwatched {
		giveUp = r.whole(ToRetreat)
	}
	accepted := r.first(isAccepted) >= 0 // it has failed after it worked unwatched, and a rollback follows
	// The engine notes a start only once the program runs, so a power cut can leave a container that has run looking
	// new. A new container that is still up shows that there was none, since it has no restart policy.
	mayHaveRun := r.record.StartUnsure && r.first(func(e roster.Entry, m roster.Member) bool { return !m.Keeps && newOf(e, m) == Current && e.Up() }) < 0
	var names, trials, checks, syncs []Move
	for i, e := range r.members {
		m := r.record.Members[i]
		p := Plan{MayExit: m.MayExit, MinUptime: m.MinUptime, MustEnd: m.MustEnd, Brief: m.Keeps && m.Database}
		add := func(to *[]Move, on Role, actions ...Action) {
			*to = append(*to, Move{e, m.Wave, p.then(on, actions...)})
		}
		if !m.NoData && r.first(func(_ roster.Entry, m roster.Member) bool { return m.Gated }) >= 0 {
			add(&syncs, Whole, Sync)
		}
		switch role := newOf(e, m); {
		case m.Keeps && !m.Gated, accepted && role != New:
			continue
		case role == "", e.Foreign != nil:
			return giveUp
		case m.Gated && r.halts(e) && unwatched:
			return nil
		case m.Gated && !r.mayRun(e):
			return giveUp
		case role == New:
			add(&names, New, Name)
		case !m.Gated:
			continue
		case goesOn(e, m.MayExit):
			add(&trials, Current, Gate)
		case e.Up(), (!e.Named.StartedAt.IsZero() || mayHaveRun) && !unwatched && !m.Keeps:
			return giveUp
		default:
			add(&trials, Current, Start, Gate)
		}
		if len(r.members) > 1 {
			add(&checks, Current, Recheck)
		}
	}
	if names != nil {
		return atOnce(names)
	}
	return slices.Concat(inWaves(trials), atOnce(syncs), oneByOne(checks), r.whole(ToKept))
}

func (r recovery) keep() []Stage {
	isPruned := func(e roster.Entry, m roster.Member) bool {
		return !m.Keeps && !isAccepted(e, m) && newOf(e, m) != Current
	}
	if r.first(isPruned) >= 0 && r.first(isAccepted) < 0 { // its revision is not known
		return r.whole(ToRewind)
	}
	removals := atOnce(r.each(func(e roster.Entry, _ roster.Member) (p Plan) {
		if e.Parked != nil {
			p = p.then(Parked, Stop, Remove)
		}
		return p
	}))
	return slices.Concat(r.whole(Accept), removals, r.whole(Close))
}

// rewind stops every container, even one that looks stopped, since a start from a crashed drover may still arrive.
func (r recovery) rewind() []Stage {
	stages := lastWaveFirst(r.each(func(e roster.Entry, _ roster.Member) (p Plan) {
		for i, c := range []*engine.Container{e.Named, e.Temp, e.Parked} {
			if c != nil {
				p = p.then([]Role{Current, New, Parked}[i], Stop)
			}
		}
		return p
	}))
	onData := func(do Action) []Move {
		return r.each(func(e roster.Entry, m roster.Member) Plan {
			if m.NoData {
				return Plan{}
			}
			return Plan{}.then(cmp.Or(newOf(e, m), Whole), do)
		})
	}
	if giveUps := oneByOne(r.each(r.giveUp)); giveUps != nil {
		return giveUps
	}
	if len(r.members) > 1 && r.record.Phase != roster.Restoring {
		stages = append(stages, atOnce(onData(Displace))...)
	}
	return slices.Concat(stages, oneByOne(onData(Undo)), r.whole(ToOld))
}

// giveUp has a replaced member share the failure of another. Its revision is rejected too, or it would next move alone.
// A database's is not, if the member that failed is on trial itself.
func (r recovery) giveUp(e roster.Entry, m roster.Member) Plan {
	hasFailed := func(e roster.Entry, m roster.Member) bool {
		return e.Failure != nil && e.Failure.Operation == r.record.Operation && e.Failure.Container == m.New
	}
	i := r.first(func(e roster.Entry, m roster.Member) bool {
		return hasFailed(e, m) && e.Failure.Cause.Kind != verdict.WithGroup
	})
	if i < 0 || m.Keeps || hasFailed(e, m) {
		return Plan{}
	}
	culprit := r.record.Members[i]
	p := Plan{Culprit: culprit.Agent, Blamed: !m.Database || !culprit.Advances}
	return p.then(cmp.Or(newOf(e, m), Whole), GiveUp)
}
