// Package group finds the services whose data must go back together. It does no I/O.
package group

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/spec/known"
	"github.com/drover/drover/supervisor/internal/roster"
)

// maxRunning is how many running containers, databases aside, a group may have that nobody has asked for. More would
// make each upgrade an outage of the whole project.
const maxRunning = 8

// Group is agents that are stopped, saved, upgraded, gated and rewound as one.
type Group struct {
	Name    string
	Members []Member // in the order in which they start
	Reasons []string
	// TooLarge marks services that would be a group, and are too many. They are upgraded one by one.
	TooLarge bool
}

// Member is one agent of a group.
type Member struct {
	Agent        string
	Wave         int // it starts once those of the earlier waves are ready
	Database     bool
	Job          bool
	UsesDatabase bool
}

// Names returns the members' names.
func (g Group) Names() (names []string) {
	for _, m := range g.Members {
		names = append(names, m.Agent)
	}
	return names
}

// Member returns that agent's part, or the zero Member.
func (g Group) Member(agent string) Member {
	if i := slices.IndexFunc(g.Members, func(m Member) bool { return m.Agent == agent }); i >= 0 {
		return g.Members[i]
	}
	return Member{}
}

// String says who is in the group, and why.
func (g Group) String() string {
	who, why := strings.Join(g.Names(), ", "), strings.Join(g.Reasons, "; ")
	if g.TooLarge {
		return fmt.Sprintf("%s form no group, since more than %d of them run, so what they share cannot be put back (%s); "+
			"give them the same x-drover.group to have one all the same", who, maxRunning, why)
	}
	return fmt.Sprintf("%s form the group %s, which is stopped, saved and rewound as one (%s)", who, g.Name, why)
}

// Groups is all the groups of a fleet, and those that are too large to be one.
type Groups []Group

// Of returns an agent's group. That of an agent alone has no members.
func (all Groups) Of(agent string) Group {
	if i := slices.IndexFunc(all, func(g Group) bool { return !g.TooLarge && g.Member(agent).Agent != "" }); i >= 0 {
		return all[i]
	}
	return Group{}
}

// Find returns the groups among the agents, as they are once the incoming specs are stored.
func Find(agents []roster.Entry, incoming ...spec.Spec) (all Groups) {
	f := newFinder(agents, incoming)
	f.joinNamed()
	f.joinDatabases()
	f.joinWriters()
	f.joinJobs()
	seen := map[*set]bool{}
	for _, s := range f.services {
		if len(s.set.members) > 1 && !seen[s.set] {
			all, seen[s.set] = append(all, describe(s.set)), true
		}
	}
	return all
}

// set is services that have been joined so far.
type set struct {
	members []*service
	reasons []string
}

// join puts services, and all that each has been joined with, in one set.
func join(reason string, services ...*service) {
	into := services[0].set
	for _, s := range services[1:] {
		if from := s.set; from != into {
			into.members, into.reasons = append(into.members, from.members...), append(into.reasons, from.reasons...)
			for _, moved := range from.members {
				moved.set = into
			}
		}
	}
	if !slices.Contains(into.reasons, reason) {
		into.reasons = append(into.reasons, reason)
	}
}

func (f *finder) joinNamed() {
	first := map[[2]string]*service{}
	for _, s := range f.services {
		if key := [2]string{s.Project, s.Settings.Group}; s.Settings.Group != "" && !s.keepsOut() {
			first[key] = cmp.Or(first[key], s)
			join("they have the same x-drover.group", first[key], s)
		}
	}
}

// joinDatabases leaves out a database that peers share, since a rewind for one of them would undo the others' work.
func (f *finder) joinDatabases() {
	for _, db := range f.services {
		users := slices.DeleteFunc(slices.Clone(db.users), func(s *service) bool { return !s.isFree() })
		if len(users) > 0 && db.isFree() && !havePeers(db.users) {
			join("the database "+db.Service+" is used by "+servicesOf(users), append(users, db)...)
		}
	}
}

func havePeers(services []*service) bool {
	seen := map[string]bool{}
	for _, s := range services {
		if key := fmt.Sprintf("%s %q %q", known.Repository(s.Image), s.Entrypoint, s.Command); s.hasHome && !s.job {
			if seen[key] {
				return true
			}
			seen[key] = true
		}
	}
	return false
}

// joinWriters takes a mount that several agents with a home write for a workspace, and leaves it out.
func (f *finder) joinWriters() {
	for _, place := range slices.Sorted(maps.Keys(f.writers)) {
		writers, homes := f.writers[place], 0
		for _, s := range writers {
			if s.hasHome {
				homes++
			}
		}
		outsider := func(s *service) bool { return !s.isFree() || s.Project != writers[0].Project }
		if len(writers) > 1 && homes <= 1 && !slices.ContainsFunc(writers, outsider) {
			join(strings.TrimPrefix(place, "volume/")+" is written by "+servicesOf(writers), writers...)
		}
	}
}

// joinJobs goes on until it adds nothing, since a job may wait for another.
func (f *finder) joinJobs() {
	for again := true; again; {
		again = false
		for _, s := range f.services {
			for _, dep := range s.DependsOn {
				job := f.byName[dep.Agent]
				if dep.Condition == spec.ServiceCompleted && job != nil && job.isFree() && job.set != s.set && len(s.set.members) > 1 {
					join(s.Service+" waits for the job "+job.Service, s, job)
					again = true
				}
			}
		}
	}
}

func servicesOf(services []*service) string {
	var names []string
	for _, s := range services {
		names = append(names, s.Service)
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
}

func describe(joined *set) Group {
	g, waves, running := Group{Reasons: joined.reasons}, wavesOf(joined.members), 0
	slices.SortFunc(joined.members, func(a, b *service) int { return cmp.Or(waves[a]-waves[b], cmp.Compare(a.Name, b.Name)) })
	var named, app string
	for _, s := range joined.members {
		uses := slices.ContainsFunc(joined.members, func(db *service) bool { return slices.Contains(db.users, s) })
		g.Members = append(g.Members, Member{Agent: s.Name, Wave: waves[s], Database: s.database, Job: s.job, UsesDatabase: uses})
		if named = cmp.Or(named, s.Settings.Group); !s.database && !s.job {
			app = cmp.Or(app, s.Service)
		}
		if s.runs && !s.database {
			running++
		}
	}
	g.Name, g.TooLarge = cmp.Or(named, app, joined.members[0].Service), named == "" && running > maxRunning
	return g
}

// wavesOf starts each member after what it depends on, and after the databases that it names. It leaves out an order
// that would close a cycle, as when all services share one env_file.
func wavesOf(members []*service) map[*service]int {
	after := map[*service][]*service{}
	var reaches func(from, to *service) bool
	reaches = func(from, to *service) bool {
		return from == to || slices.ContainsFunc(after[from], func(next *service) bool { return reaches(next, to) })
	}
	order := func(comesAfter func(s, first *service) bool) {
		for _, s := range members {
			for _, first := range members {
				if comesAfter(s, first) && !reaches(first, s) {
					after[s] = append(after[s], first)
				}
			}
		}
	}
	order(func(s, first *service) bool { return s.dependsOn(first) })
	order(func(s, first *service) bool { return !s.database && slices.Contains(first.users, s) })
	waves := map[*service]int{}
	for range members { // no chain is longer
		for _, s := range members {
			for _, first := range after[s] {
				waves[s] = max(waves[s], waves[first]+1)
			}
		}
	}
	return waves
}
