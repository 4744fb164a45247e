package plan

import (
	"fmt"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/group"
	"github.com/drover/drover/supervisor/internal/roster"
)

// This file decides when a group changes as one, and how such a change begins. RecoverRecord takes it from there.

// Part is one member's share in a change of its group.
type Part struct {
	group.Member
	Entry roster.Entry
	Plan  Plan
}

// keepInGroup is the plan of a member that keeps its container. alone is what it would do by itself.
func keepInGroup(e roster.Entry, r Request, alone Plan) Plan {
	p := Plan{Outcome: alone.Outcome, Reason: alone.Reason, Desired: alone.Desired, Stops: e.Up(), MayExit: alone.MayExit || e.IsJob()}
	if e.Up() && e.Spec.Allows("compare") {
		p = p.then(Current, Note)
	}
	if e.Named != nil && !e.FailedFirstGate() {
		p = p.then(Current, Stop)
	}
	before, _ := dataSteps(e, r, r.Target)
	if p = p.then(Current, before...); e.Up() && e.Desired == api.StateRunning {
		p.Outcome, p.Reason = api.Restarted, api.Grouped
	} else if !alone.Has(Start) {
		return p
	}
	return p.then(Current, Start, Ready)
}

// imageOf is the ID of the image that the agent has, or "" if it is new.
func imageOf(e roster.Entry) string {
	switch {
	case e.Agent == nil:
	case e.Good != nil:
		return e.Good.Image
	case e.IsTaken(e.Named):
		return e.Named.ImageID
	}
	return ""
}

// Moves reports whether the member gets another image.
func (p Part) Moves() bool {
	return p.Plan.Has(Create) && imageOf(p.Entry) != "" && p.Plan.Target.Image != imageOf(p.Entry)
}

// Shares reports whether two members have the same image now.
func (p Part) Shares(other Part) bool {
	return p.Agent != other.Agent && imageOf(p.Entry) != "" && imageOf(p.Entry) == imageOf(other.Entry)
}

// StopsGroup reports whether the member's plan stops its whole group. A restore does, and so does a new image, unless
// that is for a job that uses no database and has its image to itself.
func (p Part) StopsGroup(members []Part) bool {
	return p.Plan.Has(Load) || p.Moves() && (!p.Job || p.UsesDatabase || slices.ContainsFunc(members, p.Shares))
}

// Together reports whether those members change as one.
func Together(members []Part) bool {
	return len(members) > 1 && slices.ContainsFunc(members, func(p Part) bool { return p.StopsGroup(members) })
}

// Follow makes the request that of a member whose image another member leaves.
func (r *Request) Follow(mover Request) {
	if r.Along = true; r.Verb == DoRestartDependent {
		r.Verb, r.Retry = DoUpgrade, mover.Retry || mover.Verb == DoApply
	}
}

// HoldsBack foresees why an upgrade would leave the unit's group as it is, if it would.
func (u Unit) HoldsBack(get Lookup) string {
	var parts []Part
	for _, m := range u.Members {
		if e, known := get(m.Agent); known {
			parts = append(parts, Part{u.Group.Member(m.Agent), e, Decide(e, m.Request)})
		}
	}
	if len(u.Members) == 1 || len(parts) < len(u.Members) {
		return ""
	}
	together := slices.Clone(parts)
	for i, m := range u.Members {
		if mover := slices.IndexFunc(parts, func(p Part) bool { return p.Moves() && p.Shares(parts[i]) }); mover >= 0 {
			m.Request.Follow(u.Members[mover].Request)
		}
		m.Request.Together = true
		together[i].Plan = Decide(parts[i].Entry, m.Request)
	}
	return HoldsBack(together, u.Members[0].Request.Scheduled)
}

// HoldsBack says why a group must stay as it is, if it must: two releases of one image would run on the same data.
func HoldsBack(members []Part, scheduled bool) string {
	for _, p := range members {
		if scheduled && p.Entry.Paused() {
			return p.Agent + " is paused"
		}
		for _, other := range members {
			if !p.Moves() || !p.Shares(other) || !other.Plan.Has(Start) || other.Moves() && other.Plan.Target.Image == p.Plan.Target.Image {
				continue
			}
			why, settings := "give both the same `image` and `follow`, turn its profile on, or stop it", other.Entry.Spec.Settings
			switch {
			case settings.Pinned && !other.Moves():
				why = "it is pinned"
			case scheduled && !settings.AutoUpgrade:
				why = "it has no `auto_upgrade`"
			case other.Entry.RejectsImage(p.Plan.Target.Image):
				why = "that image has failed on it; use --retry"
			case p.Plan.Reason == api.Rollback:
				why = "it did not get its image in the same change; stop it first"
			}
			return fmt.Sprintf("%s has the same image as %s, and would not move with it: %s", other.Agent, p.Agent, why)
		}
	}
	return ""
}

// Begin returns the stages of a group's change that come between the opening of its record and its save. The members are
// in the order in which they start.
func Begin(members []Part) (stages []Stage) {
	only := func(actions ...Action) (moves []Move) {
		for _, m := range members {
			steps := m.Plan.Steps[:slices.IndexFunc(m.Plan.Steps, func(s Step) bool { return s.Do == Save })]
			steps = slices.DeleteFunc(slices.Clone(steps), func(s Step) bool { return !slices.Contains(actions, s.Do) })
			moves = append(moves, Move{Entry: m.Entry, Wave: m.Wave, Plan: Plan{Steps: steps}})
		}
		return moves
	}
	// A container can join the namespace only of one that has been made.
	return slices.Concat(atOnce(only(Note)), inWaves(only(Create)), atOnce(only(Park, PolicyOff)), lastWaveFirst(only(Stop, Remove)))
}

// Names returns the stage that gives the members' new containers their names.
func Names(members []Part) []Stage {
	var moves []Move
	for _, m := range members {
		if m.Plan.Has(Create) {
			moves = append(moves, Move{Entry: m.Entry, Plan: Plan{}.then(New, Name)})
		}
	}
	return atOnce(moves)
}
