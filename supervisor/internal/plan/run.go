package plan

import (
	"iter"
	"slices"
	"sync"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/group"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Ask is what a run is asked to do. It is stored with the run's operation.
type Ask struct {
	api.RunOptions
	Verb      Verb        `json:"verb"`
	Scheduled bool        `json:"scheduled,omitempty"`
	ByName    bool        `json:"by_name,omitempty"` // each of Agents is asked in person, so none is skipped as stopped or pinned
	Project   string      `json:"project,omitempty"`
	Agents    []string    `json:"agents,omitempty"`
	Specs     []spec.Spec `json:"specs,omitempty"`
	Services  []string    `json:"services,omitempty"` // those with no replicas too
	Inactive  []string    `json:"inactive,omitempty"`
	Prune     bool        `json:"prune,omitempty"`
	Takeover  bool        `json:"takeover,omitempty"`
	// Chosen, unless nil, is the agents that the run still has before it. A run chooses only once.
	Chosen []string `json:"-"`
}

// Applies reports whether the run's agents are those of a file.
func (a Ask) Applies() bool { return a.Verb == DoApply && !a.ByName }

// Target is the revision that an agent would move to.
type Target struct {
	roster.Revision
	Distrusted bool  // its image has failed on some agent, and has passed on none
	Restores   bool  // a checkpoint is to be written over its data
	Err        error // its image cannot be had
}

// Unit is agents that change as one.
type Unit struct {
	Members []Member    // in the order in which they start
	Group   group.Group // if there are several
	After   []string    // the agents of the units that must be done first
}

// Member is one agent's part in a run.
type Member struct {
	Agent   string
	Why     Why
	Request Request
	Spec    *spec.Spec // what an apply is to store

	Displaces  []string // the agents that are to be pruned, and hold what it needs
	Holders    []string // the agents that stay, and are to give up what it needs
	Successors []string // the agents that need what it holds, if it is to be pruned
	// Optional marks a running gateway that the run would restart. That needs all its agents to be idle at once, and
	// can wait. So it comes after them, and skipping it does not fail the run.
	Optional bool
}

// Why says how an agent came to be in a run.
type Why string

// The ways into a run.
const (
	Asked     Why = "asked"
	Job       Why = "job"       // another's new revision waits for it
	Dependent Why = "dependent" // it restarts with another
	Grouped   Why = "group member"
	Pruned    Why = "pruned"
)

// Run answers "which agents, in what order", for the executor, the dry run and the schedule alike. Each unit comes after
// those that it waits for. targets need to hold only the agents that Concerned names, and an apply's once they are known.
func Run(agents []roster.Entry, ask Ask, targets map[string]Target) []Unit {
	r := newRun(agents, ask, targets)
	if r.Chosen == nil {
		r.Chosen = r.choose()
	}
	var members []Member
	for _, name := range r.Chosen {
		members = append(members, r.member(name))
	}
	together := slices.DeleteFunc(slices.Clone(r.groups()), func(g group.Group) bool { return !r.changesAsOne(g) })
	for _, g := range together {
		for _, name := range g.Names() {
			if !slices.Contains(r.Chosen, name) {
				members = append(members, r.member(name))
			}
		}
	}
	return r.order(members, together)
}

// Groups returns the groups as they are once the run has stored its specs, and pruned what it is to prune.
func Groups(agents []roster.Entry, ask Ask) group.Groups { return newRun(agents, ask, nil).groups() }

// changesAsOne reports whether the run stops that group. Without a checkpoint there is no reason to.
func (r *run) changesAsOne(g group.Group) bool {
	var parts []Part
	for _, m := range g.Members {
		e, known := r.byName[m.Agent]
		t, resolved := r.targets[m.Agent]
		part, chosen := Part{Member: m, Entry: e}, resolved && t.Err == nil && slices.Contains(r.Chosen, m.Agent) && !r.startsAsItIs(m.Agent)
		if chosen && !known && r.Takeover { // its present image is not known yet
			return !g.TooLarge && !r.NoCheckpoint
		} else if chosen && known {
			part.Plan = Decide(e, r.member(m.Agent).Request)
		}
		parts = append(parts, part)
	}
	return !g.TooLarge && !r.NoCheckpoint && Together(parts)
}

// Concerned returns the agents whose targets decide who is in a run, or that it may pull for: those that were asked
// for, the jobs that they wait for, and the members of their groups that share their images.
func Concerned(agents []roster.Entry, ask Ask) (concerned []roster.Entry) {
	r := newRun(agents, ask, nil)
	if !r.mayAdvance() {
		return nil
	}
	names := r.withJobs(r.asked(), func(string, string) bool { return true })
	for _, name := range names {
		for _, other := range r.groups().Of(name).Names() {
			if !slices.Contains(names, other) && imageOf(r.byName[other]) == imageOf(r.byName[name]) {
				names = append(names, other)
			}
		}
	}
	for _, name := range names {
		if e, known := r.byName[name]; known {
			concerned = append(concerned, e)
		}
	}
	return concerned
}

// Orphans returns the agents of an apply's project that are not in its file, and that it leaves as they are.
func Orphans(agents []roster.Entry, ask Ask) []roster.Entry {
	r := newRun(agents, ask, nil)
	return slices.DeleteFunc(slices.Clone(agents), func(e roster.Entry) bool { return !r.leftOut(e) || r.prunes(e) })
}

type run struct {
	Ask
	agents  []roster.Entry
	byName  map[string]roster.Entry
	specs   map[string]*spec.Spec
	graph   Graph
	targets map[string]Target
	groups  func() group.Groups
}

func newRun(agents []roster.Entry, ask Ask, targets map[string]Target) *run {
	r := &run{Ask: ask, agents: agents, byName: map[string]roster.Entry{}, specs: map[string]*spec.Spec{}, graph: GraphOf(agents, ask.Specs), targets: targets}
	for _, e := range agents {
		r.byName[e.Spec.Name] = e
	}
	for i, s := range ask.Specs {
		r.specs[s.Name] = &ask.Specs[i]
	}
	r.groups = sync.OnceValue(func() group.Groups {
		return group.Find(slices.DeleteFunc(slices.Clone(agents), r.prunes), ask.Specs...)
	})
	return r
}

// choose returns the agents that were asked for, then the jobs and dependents that depends_on adds.
func (r *run) choose() []string {
	names := r.asked()
	if r.Verb == DoUpgrade {
		names = slices.DeleteFunc(names, func(name string) bool { return !r.drifted(name) })
	}
	if r.Applies() || r.Verb == DoResume || (Request{Verb: r.Verb}).LeavesDown() {
		return names
	}
	names = r.withJobs(names, r.waitsForJob)
	if r.ByName && r.Force { // it should neither cut its dependents' work nor wait for it, so it leaves them to the healer
		return names
	}
	for _, name := range slices.Clone(names) {
		for _, dependent := range r.graph.RestartedWith(name) {
			if r.byName[dependent].Up() && !slices.Contains(names, dependent) {
				names = append(names, dependent)
			}
		}
	}
	return names
}

// asked returns the agents that the request itself covers. An apply's are those of its file, then those to be pruned.
func (r *run) asked() (names []string) {
	if r.ByName {
		return slices.Clone(r.Agents)
	}
	for _, s := range r.Specs {
		names = append(names, s.Name)
	}
	for _, e := range r.agents {
		if r.prunes(e) || !r.Applies() && r.covers(e) {
			names = append(names, e.Spec.Name)
		}
	}
	return names
}

func (r *run) covers(e roster.Entry) bool {
	switch {
	case r.Verb == DoResume:
		return e.Desired == api.StateRunning && e.Spec.Halts()
	case r.Scheduled && r.Agents == nil:
		return e.Spec.Settings.AutoUpgrade && !e.Spec.Settings.Pinned && e.Desired == api.StateRunning
	}
	return (r.Project == "" || e.Spec.Project == r.Project) && (r.Agents == nil || slices.Contains(r.Agents, e.Spec.Name))
}

// leftOut reports whether an apply's file no longer has the agent. A gateway goes by itself, after its last agent.
func (r *run) leftOut(e roster.Entry) bool {
	return r.Applies() && e.Spec.Project == r.Project && r.specs[e.Spec.Name] == nil && !slices.Contains(r.Inactive, e.Spec.Service) && !e.Spec.IsGateway()
}

// prunes reports whether an apply removes the agent. Fewer replicas need no --prune.
func (r *run) prunes(e roster.Entry) bool {
	return r.leftOut(e) && (r.Prune || slices.Contains(r.Services, e.Spec.Service))
}

func (r *run) mayAdvance() bool {
	return Request{Verb: r.Verb}.TargetsStoredSpec() || r.Verb == DoApply && r.ByName
}

// drifted counts an agent whose image cannot be had as drifted, so that the run reports it.
func (r *run) drifted(name string) bool {
	e, t := r.byName[name], r.targets[name]
	return t.Err != nil || Drift(e, t.Key) != "" || e.Done() && Behind(e, t.Key)
}

// withJobs adds the jobs that those agents wait for, and theirs in turn. The schedule runs only those that allow it.
func (r *run) withJobs(names []string, needs func(agent, job string) bool) []string {
	for i := 0; i < len(names); i++ {
		for _, job := range jobsOf(r.specOf(names[i])) {
			if e, known := r.byName[job]; known && !slices.Contains(names, job) && (!r.Scheduled || e.Spec.Settings.AutoUpgrade) && needs(names[i], job) {
				names = append(names, job)
			}
		}
	}
	return names
}

// waitsForJob reports whether an agent moves to a new revision, and the job has yet to run on its own.
func (r *run) waitsForJob(agent, job string) bool {
	return r.mayAdvance() && !r.startsAsItIs(agent) && r.gated(r.member(agent)) && r.drifted(job) && !ranOn(r.byName[job], r.targets[agent].Image)
}

// startsAsItIs reports whether the run only starts a member of a group. That is no reason to stop the others, so it keeps
// its image.
func (r *run) startsAsItIs(agent string) bool {
	e, known := r.byName[agent]
	return r.Verb == DoStart && known && e.Good != nil && e.Good.Hash == e.Hash && r.groups().Of(agent).Members != nil
}

// gated reports whether a member is to try its target.
func (r *run) gated(m Member) bool {
	e, known := r.byName[m.Agent]
	t, resolved := r.targets[m.Agent]
	return resolved && t.Err == nil && (!known || m.Request.advances(Decide(e, m.Request)))
}

// specOf returns the spec that the agent is to have.
func (r *run) specOf(name string) spec.Spec {
	if s := r.specs[name]; s != nil {
		return *s
	}
	if e, known := r.byName[name]; known {
		return e.Spec
	}
	return spec.Spec{}
}

func (r *run) member(name string) Member {
	e, known := r.byName[name]
	m := Member{Agent: name, Why: Asked, Spec: r.specs[name], Optional: known && e.Spec.IsGateway() && e.Running() && !r.Applies() && !r.ByName}
	q := &m.Request
	*q = Request{Verb: r.Verb, Fleet: true, Scheduled: r.Scheduled, Retry: r.Retry, NoCheckpoint: r.NoCheckpoint, AwaitReady: r.Verb != DoResume}
	awaited := r.graph.Awaited(name)
	switch {
	case r.Applies() && m.Spec == nil && (!known || r.prunes(e)):
		m.Why, q.Verb = Pruned, DoDelete
	case r.Applies() && m.Spec == nil:
		m.Why, q.Verb = Grouped, DoRestartDependent
	case r.ByName && slices.Contains(r.Agents, name):
		q.Fleet = false
	case !r.ByName && (r.Applies() || !known || r.Verb == DoResume || r.covers(e)):
	case awaited && (!r.Scheduled || e.Spec.Settings.AutoUpgrade) && (!e.Up() || r.ByName):
		m.Why, q.Verb, q.Retry = Job, DoUpgrade, r.Retry || r.Verb == DoApply
	default:
		m.Why, q.Verb = Dependent, DoRestartDependent
	}
	if m.Why == Job && !r.mayAdvance() { // it is here only for its group
		m.Why, q.Verb = Dependent, DoRestartDependent
	}
	t := r.targets[name]
	q.Restores = t.Restores
	q.Target, q.Distrusted, q.Awaited = t.Revision, t.Distrusted && q.AvoidsDistrusted(), awaited && !e.Up()
	return m
}

// Members yields the members of those units, in order.
func Members(units []Unit) iter.Seq[Member] {
	return func(yield func(Member) bool) {
		for _, unit := range units {
			for _, m := range unit.Members {
				if !yield(m) {
					return
				}
			}
		}
	}
}
