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
// that it depends on is out of service.
func FailsProbation(e roster.Entry, get Lookup) (v verdict.Verdict) {
	p := e.Probation
	if e.Named == nil || e.Named.ID != e.Container || e.Rejects(p.Back.Key) || e.Spec.Settings.Probation == 0 {
		return v
	}
	for _, exit := range e.Ending.Exits {
		completes := exit.Code == 0 && EndsOnSuccess(e.Spec) && (e.Spec.Settings.Job || !e.EverHealthy())
		if !exit.Heard.Before(p.Since) && !exit.Heard.After(p.Until) && !exit.Killed && !completes && dependenciesServed(e, exit.At, get) {
			v = verdict.Exit(exit.Code, exit.OOM)
			v.Into = max(1, exit.Heard.Sub(p.Since))
			return v
		}
	}
	if e.Unhealthy() && e.Running() && !e.Paused() && !e.Now.After(p.Until) && dependenciesServed(e, e.Now, get) {
		return verdict.Verdict{Kind: verdict.Unhealthy, Into: max(1, e.Now.Sub(p.Since))}
	}
	return v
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
