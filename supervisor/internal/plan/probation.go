package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
)

// FailsProbation says how a revision has failed since its probation began, if it has. It completes "it …".
//
// Only what the revision itself did counts: not a stop or a kill, not a pause, and not a failure while something
// that it depends on is out of service.
func FailsProbation(e roster.Entry, get Lookup) string {
	p := e.Probation
	if e.Named == nil || e.Named.ID != e.Container || e.Previous == nil || e.Rejects(e.Previous.Key) || e.Spec.Settings.Probation == 0 {
		return ""
	}
	into := func(at time.Time) string { return at.Sub(p.Since).Round(time.Second).String() + " into its probation" }
	for _, exit := range e.Ending.Exits {
		completes := exit.Code == 0 && EndsOnSuccess(e.Spec) && (e.Spec.Settings.Job || !e.EverHealthy())
		switch {
		case exit.Heard.Before(p.Since) || exit.Heard.After(p.Until) || exit.Killed || completes || !dependenciesServed(e, exit.At, get):
		case exit.OOM:
			return "ran out of memory " + into(exit.Heard)
		default:
			return fmt.Sprintf("exited %d, %s", exit.Code, into(exit.Heard))
		}
	}
	if now := time.Now(); e.Unhealthy() && e.Running() && !e.Paused() && !now.After(p.Until) && dependenciesServed(e, now, get) {
		return "failed its health checks " + into(now)
	}
	return ""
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
	if e.Probation == nil || e.Probation.Failed == "" {
		return unchanged
	}
	p := goBack(e, r, api.Rollback)
	p.cutsWork = e.Unhealthy()
	return p
}
