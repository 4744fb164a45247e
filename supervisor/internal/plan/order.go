package plan

import (
	"cmp"
	"slices"
	"sync"

	"github.com/drover/drover/supervisor/internal/group"
)

// waits holds, for each unit, those that must be done first. A unit goes by the name of its first member.
type waits struct {
	before map[string][]string
	firsts map[string]string // by member of a unit of several
}

func (w waits) unitOf(agent string) string { return cmp.Or(w.firsts[agent], agent) }

// add leaves out an order that would close a cycle. Specs that were stored one at a time can form one,
// and a run must still end.
func (w waits) add(agent, first string) {
	agent, first = w.unitOf(agent), w.unitOf(first)
	if !w.leadsTo(first, agent, map[string]bool{}) && !slices.Contains(w.before[agent], first) {
		w.before[agent] = append(w.before[agent], first)
	}
}

func (w waits) leadsTo(from, to string, seen map[string]bool) bool {
	if from == to || seen[from] {
		return from == to
	}
	seen[from] = true
	return slices.ContainsFunc(w.before[from], func(next string) bool { return w.leadsTo(next, to, seen) })
}

// order decides which members go before which, and returns their units in such an order.
func (r *run) order(members []Member, together group.Groups) (units []Unit) {
	w, byName := waits{map[string][]string{}, map[string]string{}}, map[string]*Member{}
	for _, g := range together {
		for _, name := range g.Names() {
			w.firsts[name] = g.Members[0].Agent
		}
	}
	for i, m := range members {
		byName[m.Agent] = &members[i]
	}
	for _, m := range members {
		for _, other := range r.dependenciesAmong(byName, m.Agent, map[string]bool{m.Agent: true}) {
			switch {
			case (other.Why == Pruned) != (m.Why == Pruned):
			case m.Request.LeavesDown(), other.Optional: // dependents go first
				w.add(other.Agent, m.Agent)
			default:
				w.add(m.Agent, other.Agent)
			}
		}
	}
	if r.Applies() {
		r.orderByContested(w, members)
		r.displaceMates(members)
		r.orderByRejections(w, members)
	}
	placed := map[string]bool{}
	var place func(name string)
	place = func(name string) {
		if placed[name] {
			return
		}
		placed[name] = true
		unit := Unit{Members: []Member{*byName[name]}, Group: together.Of(name)}
		for _, first := range w.before[name] {
			place(first)
			unit.After = append(unit.After, first)
			unit.After = append(unit.After, others(together.Of(first))...)
		}
		for _, other := range others(unit.Group) {
			unit.Members = append(unit.Members, *byName[other])
		}
		units = append(units, unit)
	}
	for _, m := range members {
		place(w.unitOf(m.Agent))
	}
	return units
}

// others returns a group's members but its first.
func others(g group.Group) []string {
	return g.Names()[min(1, len(g.Members)):]
}

// dependenciesAmong returns the members that an agent depends on, directly or through agents that are not in the run.
func (r *run) dependenciesAmong(members map[string]*Member, name string, seen map[string]bool) (found []*Member) {
	for _, dep := range r.specOf(name).DependsOn {
		if seen[dep.Agent] {
			continue
		}
		seen[dep.Agent] = true
		if m := members[dep.Agent]; m != nil {
			found = append(found, m)
		} else {
			found = append(found, r.dependenciesAmong(members, dep.Agent, seen)...)
		}
	}
	return found
}

// orderByContested makes sure that no agent starts while another still holds its port or address. An agent that is to
// be pruned is stopped first, also where the two share data. An agent that stays, and gives the port up, is changed
// first.
func (r *run) orderByContested(w waits, members []Member) {
	for i := range members {
		m, e := &members[i], r.byName[members[i].Agent]
		if m.Spec == nil || e.Agent != nil && e.Good != nil && e.Good.Hash == m.Spec.Hash() {
			continue
		}
		for j := range members {
			other := &members[j]
			if holder, known := r.byName[other.Agent]; i == j || !known || NewlyContested(e, *m.Spec, holder.Spec) == "" {
				continue
			}
			if other.Why == Pruned {
				m.Displaces, other.Successors = append(m.Displaces, other.Agent), append(other.Successors, m.Agent)
			} else if contested(*m.Spec, *other.Spec) == "" {
				m.Holders = append(m.Holders, other.Agent)
				w.add(m.Agent, other.Agent)
			}
		}
	}
}

// displaceMates has an agent that is to be pruned stop before a member of its present group gets a new image. It would
// run the old release on the new one's data, and as a writer from outside it would keep that data from being rewound.
func (r *run) displaceMates(members []Member) {
	present := sync.OnceValue(func() group.Groups { return group.Find(r.agents) })
	for i := range members {
		old := &members[i]
		if old.Why != Pruned || r.NoCheckpoint {
			continue
		}
		g := present().Of(old.Agent)
		for j := range members {
			m, e := &members[j], r.byName[members[j].Agent]
			if g.Member(old.Agent).Database || g.Member(m.Agent).Agent == "" || !r.gated(*m) || slices.Contains(m.Displaces, old.Agent) {
				continue
			}
			if (Part{Entry: e, Plan: Decide(e, m.Request)}).Moves() {
				m.Displaces, old.Successors = append(m.Displaces, old.Agent), append(old.Successors, m.Agent)
			}
		}
	}
}

// orderByRejections has the agents on which an image failed go before the others that move to it. An apply tries a
// rejected image again, but with those as its canaries.
func (r *run) orderByRejections(w waits, members []Member) {
	doubtful := slices.DeleteFunc(slices.Clone(members), func(m Member) bool {
		_, known := r.byName[m.Agent]
		return r.Retry || !r.targets[m.Agent].Distrusted || !known && !r.Takeover || !r.gated(m)
	})
	failedOn := func(m Member) bool {
		e, known := r.byName[m.Agent]
		return known && e.RejectsImage(m.Request.Target.Image)
	}
	for _, m := range doubtful {
		for _, canary := range doubtful {
			if !failedOn(m) && failedOn(canary) && canary.Request.Target.Image == m.Request.Target.Image {
				w.add(m.Agent, canary.Agent)
			}
		}
	}
}
