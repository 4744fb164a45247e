package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
)

// This file decides what depends_on asks of a change. Whatever starts or stops a container goes by it.

// Lookup returns an agent by its name. For a name that is no agent's it may return the container of that name, in
// an entry without an Agent.
type Lookup func(name string) (roster.Entry, bool)

// Need is a dependency that does not yet meet its condition.
type Need struct {
	Agent string
	State NeedState
	Why   string // completes "its dependency db …"
	// Binding means that the change is held back unless the need is met. Otherwise it only waits for a while.
	Binding bool
}

// NeedState says what may still meet a need.
type NeedState int

// The states of a need.
const (
	Met       NeedState = iota
	OnItsWay            // it is starting, being repaired or, as a job, still running
	Unchecked           // it runs, and its health check has to be asked
	JobBehind           // it is a job that has not run on its present image and spec
	Unmet               // nothing that is under way will meet it
)

// Needs returns what stands between a plan and its start.
//
// An unmet dependency holds back an apply, a container that cannot start without it, and a new revision that would
// be gated, since that would be rejected for no fault of its own. Any other start goes on: the agent may well
// cope, and it is better up than down.
func Needs(e roster.Entry, r Request, p Plan, get Lookup) []Need {
	if !p.Has(Start) {
		return nil
	}
	s := e.Spec
	if p.Has(Create) {
		s = p.Target.Spec
	} else if r.Verb == DoApply {
		s = r.Target.Spec
	}
	advances := r.advances(p)
	comesBack := r.keepsGoodRevision() || r.TargetsStoredSpec() && !r.Together && e.Good != nil && e.Good.Key == p.Target.Key
	var needs []Need
	for _, dep := range s.DependsOn {
		if slices.Contains(r.With, dep.Agent) || dep.Condition == spec.ServiceCompleted && r.GoesBack() { // going back needs no migration
			continue
		}
		need := Need{Agent: dep.Agent}
		other, known := get(dep.Agent)
		switch undone := slices.Contains(r.Undone, dep.Agent); {
		case other.Agent == nil && undone:
			need.State, need.Why = Unmet, "could not be created"
		case !known:
		case other.Agent == nil:
			need.State, need.Why = unmanagedState(cmp.Or(other.Named, other.Foreign), dep)
		case dep.Condition != spec.ServiceCompleted:
			need.State, need.Why = serviceState(other, dep, slices.Contains(s.Shares(), dep.Agent))
		case undone && advances:
			need.State, need.Why = Unmet, "did not complete on its new revision"
		case advances && s.FileImage != "" && s.Image != e.Spec.Image && other.Spec.Image == e.Spec.Image:
			need.State, need.Why = JobBehind, "has not followed that release; give it the same `follow`"
		case advances && jobBehind(other, p.Target.Image) && (r.Verb != DoApply || !staysRolledBack(other, p.Target.Image)):
			need.State, need.Why = JobBehind, "has not run on its new revision, and must first (`drover start "+dep.Agent+"`)"
		default:
			need.State, need.Why = jobState(other)
		}
		need.Binding = slices.Contains(s.Shares(), dep.Agent) ||
			dep.Required && (r.Verb == DoApply || p.Has(Gate) && !comesBack) ||
			dep.Restart && p.Reason == api.Dependency // restarting with a dependency is pointless while that is down
		if need.State != Met {
			needs = append(needs, need)
		}
	}
	return needs
}

// unmanagedState judges a dependency that drover does not manage: its own container, or an agent that was removed, with
// or without --keep.
func unmanagedState(c *engine.Container, dep spec.Dependency) (NeedState, string) {
	switch {
	case c == nil:
		return Unmet, "does not exist"
	case dep.Condition == spec.ServiceCompleted && !ExitedAsJob(c, spec.Spec{}):
		return Unmet, "has not completed"
	case dep.Condition != spec.ServiceCompleted && !c.Up():
		return Unmet, "is not running"
	}
	return Met, ""
}

// jobBehind reports whether a job has yet to run on its present revision. A job that has run on the image that its
// dependent moves to is not behind, even if the tag has moved again.
func jobBehind(job roster.Entry, image string) bool {
	return !job.Changing && !ranOn(job, image) && Behind(job, Wanted(job))
}

// staysRolledBack reports whether a job is behind only by an image that it was rolled back from, and that its dependent
// does not move to.
func staysRolledBack(job roster.Entry, image string) bool {
	return job.Failure == nil && job.RejectsImage(job.TagImage) && job.TagImage != image && job.Good != nil && job.Good.Hash == job.Hash
}

func ranOn(job roster.Entry, image string) bool {
	return job.Good != nil && job.Good.Key == roster.Key{Image: image, Hash: job.Hash}
}

func serviceState(e roster.Entry, dep spec.Dependency, shared bool) (NeedState, string) {
	switch {
	case onItsWay(e):
		return OnItsWay, "is not running"
	case dep.Condition == spec.ServiceStarted && !shared && (e.Up() || Finished(e)):
		return Met, ""
	case !e.Running():
		return Unmet, "is not running"
	case dep.Condition == spec.ServiceStarted:
		return Met, ""
	case e.Paused():
		return Unmet, "is paused"
	case e.Named.Check == nil:
		return Unmet, "has no health check, so it cannot be service_healthy"
	case e.Named.Health == engine.Healthy, e.Named.Health == engine.Starting && e.Ready == e.Life():
		return Met, ""
	}
	return Unchecked, "is not healthy"
}

func jobState(e roster.Entry) (NeedState, string) {
	switch {
	case e.Changing:
	case e.Done(), e.Named != nil && ExitedAsJob(e.Named, e.Spec) && !e.IsStoppedByDrover():
		return Met, ""
	case e.Up(), onItsWay(e) && (e.IsStoppedByDrover() || e.Ending.Cause == roster.Unseen): // cut short, so healing runs it again
	default:
		return Unmet, "did not complete successfully"
	}
	return OnItsWay, "has not completed"
}

// onItsWay reports whether the agent is being changed, or is down and about to be healed.
func onItsWay(e roster.Entry) bool {
	if e.Changing || e.Parked != nil && e.Desired == api.StateRunning {
		return true
	}
	return !e.Up() && !e.Looping && Decide(e, Request{Verb: DoHeal}).Has(Start)
}

// HeldBack is the result of a change that a binding need has stopped.
func HeldBack(e roster.Entry, need Need) (api.Change, error) {
	result := api.Change{Outcome: api.Skipped, Reason: api.Dependency}
	if e.Good == nil && e.Named == nil { // there is no agent to leave running
		result = api.Change{Outcome: api.Failed}
	}
	return result, api.Errorf(api.NotRunning, "%s was left as it is, because its dependency %s %s",
		e.Spec.Name, need.Agent, need.Why)
}

// Starts reports whether a change with that outcome has started its agent.
func Starts(outcome api.Outcome) bool {
	return slices.Contains([]api.Outcome{api.Created, api.Recreated, api.Started, api.Restarted}, outcome)
}

// Foresee is Decide for an agent whose turn in a run is yet to come. earlier holds the outcomes that are foreseen for
// those before it. It also returns the agent as it would then be, and what would hold it back, if anything.
func Foresee(e roster.Entry, r Request, earlier map[string]api.Outcome, get Lookup) (roster.Entry, Plan, *Need) {
	for _, s := range []spec.Spec{e.Spec, r.Target.Spec} {
		for _, dep := range s.DependsOn {
			outcome := earlier[dep.Agent]
			e.MustRestart = e.MustRestart || e.Up() && Starts(outcome) && restartsWith(s, dep)
			e.Detached = e.Detached || e.Named != nil && outcome == api.Recreated && slices.Contains(s.Shares(), dep.Agent)
		}
	}
	p := Decide(e, r)
	for _, need := range Needs(e, r, p, get) {
		if need.Binding && (need.State == Unmet || need.State == JobBehind) && !Starts(earlier[need.Agent]) {
			return e, p, &need
		}
	}
	return e, p, nil
}

// Graph is the specs whose dependencies count. During an apply it holds an agent's stored spec and its new one.
type Graph []spec.Spec

// GraphOf returns the graph of the agents, and of the specs that an apply is about to store.
func GraphOf(agents []roster.Entry, incoming []spec.Spec) Graph {
	var g Graph
	for _, e := range agents {
		if len(e.Spec.DependsOn) > 0 {
			g = append(g, e.Spec)
		}
	}
	for _, s := range incoming {
		if len(s.DependsOn) > 0 {
			g = append(g, s)
		}
	}
	return g
}

// Dependents returns the agents that depend on one, directly or through others. Their work delays its stop.
func (g Graph) Dependents(name string) []string {
	return g.reach(name, func(spec.Spec, spec.Dependency) bool { return true })
}

// RestartedWith returns the agents that restart when one does, and those that restart with them, nearest first.
// A proxy is among them, though it restarts only if the address has changed.
func (g Graph) RestartedWith(name string) []string {
	return g.reach(name, func(s spec.Spec, d spec.Dependency) bool {
		return restartsWith(s, d) || slices.Contains(s.Upstreams(), d.Agent)
	})
}

// DirectlyRestartedWith returns the agents that restart when one does.
func (g Graph) DirectlyRestartedWith(name string) []string { return g.direct(name, restartsWith) }

// FailedDependency returns a dependency of an agent, direct or not, whose own change has failed, or "".
func (g Graph) FailedDependency(name string, outcomes map[string]api.Outcome) string {
	for _, other := range slices.Sorted(maps.Keys(outcomes)) {
		if (outcomes[other] == api.Failed || outcomes[other] == api.RolledBack) && slices.Contains(g.Dependents(other), name) {
			return other
		}
	}
	return ""
}

// Awaited reports whether some agent waits for that one to complete.
func (g Graph) Awaited(name string) bool {
	return g.direct(name, func(_ spec.Spec, d spec.Dependency) bool { return d.Condition == spec.ServiceCompleted }) != nil
}

// jobsOf returns the agents whose completion a spec waits for.
func jobsOf(s spec.Spec) (names []string) {
	for _, dep := range s.DependsOn {
		if dep.Condition == spec.ServiceCompleted {
			names = append(names, dep.Agent)
		}
	}
	return names
}

func restartsWith(s spec.Spec, d spec.Dependency) bool {
	return d.Restart || slices.Contains(s.Shares(), d.Agent)
}

func (g Graph) direct(name string, counts func(spec.Spec, spec.Dependency) bool) (found []string) {
	for _, s := range g {
		if slices.ContainsFunc(s.DependsOn, func(d spec.Dependency) bool { return d.Agent == name && counts(s, d) }) {
			found = append(found, s.Name)
		}
	}
	return found
}

func (g Graph) reach(name string, counts func(spec.Spec, spec.Dependency) bool) []string {
	found := []string{name}
	for i := 0; i < len(found); i++ {
		for _, next := range g.direct(found[i], counts) {
			if !slices.Contains(found, next) {
				found = append(found, next)
			}
		}
	}
	return found[1:]
}
