package plan

import (
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// FailsProbation says how a revision has failed since its probation began, if it has.
//
// Only what the revision itself did counts: not a stop or a kill, not a pause, and not a failure while something
// that it depends on is out of service. A probation that no setting has asked for also lets pass single crashes, and
// whatever happens up to outageLingers after the agent's model was last out of service.
func FailsProbation(e roster.Entry, get Lookup, outage time.Time) (v verdict.Verdict) {
	p, strict := e.Probation, e.Spec.Settings.Probation > 0
	if e.Named == nil || e.Named.ID != e.Container || e.Rejects(p.Back.Key) || e.Spec.Probation() == 0 {
		return v
	}
	counts := func(at time.Time) bool { return !at.After(p.Until) && (strict || at.Sub(outage) > outageLingers) }
	crashes := 0
	for i, exit := range e.Ending.Exits {
		ends := exit.Code == 0 && EndsOnSuccess(e.Spec)
		completes := ends && (e.Spec.Settings.Job || !e.EverHealthy() && !p.Service)
		if exit.Heard.Before(p.Since) || !counts(exit.Heard) || exit.Killed || completes || !dependenciesServed(e, exit.At, get) {
			continue
		}
		lasts := i == len(e.Ending.Exits)-1 && (ends || StaysDown(e) && e.Ending.Cause == roster.Itself)
		if crashes++; strict || lasts || crashes == loopAfter {
			v = verdict.Exit(exit.Code, exit.OOM)
			v.Into, v.Loops = max(1, exit.Heard.Sub(p.Since)), crashes == loopAfter
			return v
		}
	}
	if e.Unhealthy() && e.Running() && !e.Paused() && counts(e.Now) && dependenciesServed(e, e.Now, get) {
		return verdict.Verdict{Kind: verdict.Unhealthy, Into: max(1, e.Now.Sub(p.Since))}
	}
	return v
}

const (
	loopAfter     = 3 // exits
	outageLingers = 2 * time.Minute
)

// Restless reports whether an agent would itself fail a probation: it keeps exiting, has crashed for good, or is unhealthy.
func Restless(e roster.Entry) bool {
	c := e.Named
	if c == nil {
		return false
	}
	exitsOften := e.Restarts+c.RestartCount >= loopAfter && e.Now.Sub(c.StartedAt) < e.Spec.Probation()/loopAfter
	return e.Looping || exitsOften || e.Unhealthy() || !e.Up() && c.ExitCode != 0 && e.Ending.Cause == roster.Itself
}

// dependenciesServed reports whether the services that an agent needs have been in service since that time.
func dependenciesServed(e roster.Entry, since time.Time, get Lookup) bool {
	return !slices.ContainsFunc(e.Spec.DependsOn, func(dep spec.Dependency) bool {
		other, known := get(dep.Agent)
		if !known || !dep.Required || Finished(other) {
			return false
		}
		return !other.Running() || other.Paused() || other.Named.Failing() || other.Named.StartedAt.After(since)
	})
}

// endProbation rolls back a revision that has failed its probation, unless a later change has ended that.
func endProbation(e roster.Entry, r Request) Plan {
	if e.Probation == nil || !e.Probation.Failed.Reached() {
		return unchanged
	}
	p := goBack(e, r, api.Rollback)
	p.cutsWork = e.Unhealthy()
	if !r.Restores && e.Probation.Back.Checkpoint != "" {
		p.MinUptime = ShortestTry
	}
	return p
}
