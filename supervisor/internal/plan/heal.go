package plan

import (
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
)

// heal returns the agent to its desired state, and never to a new revision.
func heal(e roster.Entry, r Request) Plan {
	enginesJob := r.Verb == DoHeal && leftToEngine(e.Spec) && !e.IsStoppedByDrover() // what drover stopped, it still starts
	overMemory := r.Verb == DoHeal && e.OverMemory() && !r.DrainTimedOut             // not a failure, so the restart policy does not apply
	switch policy := retryPolicy(e); {
	case policy != "" && r.Verb == DoHeal:
		return Plan{Outcome: api.Unchanged, Reason: api.JobTries, Policy: policy}.then(Current, PolicyTries)
	case ChosenByHand(e) != "", Finished(e), e.Parked != nil, e.Paused(), !e.Up() && e.JobGivenUp:
		return unchanged
	case e.Desired == api.StateStopped && e.Up():
		return Plan{Outcome: api.Stopped, Stops: true, Steps: stop(e).Steps}
	case e.Desired == api.StateStopped:
		return unchanged
	case e.Running() && lostPolicy(e) != "" && r.Verb == DoHeal:
		return Plan{Outcome: api.Unchanged, Policy: lostPolicy(e)}.then(Current, PolicyTries)
	case e.FailedFirstGate() && e.Good != nil:
		return replace(e, r, *e.Good, api.Down)
	case e.FailedFirstGate(), enginesJob && (!e.Up() || !unusable(e) && !e.MustRestart && !overMemory):
		return unchanged
	case e.Named == nil && e.Good != nil:
		return replace(e, r, *e.Good, api.Missing)
	case e.Named == nil, e.Named.Status == engine.Removing:
		return unchanged
	case unusable(e) && e.Good != nil:
		return replace(e, r, *e.Good, whyUnusable(e))
	}
	p := startAgain(e, r)
	mayRestart := r.Verb == DoHeal && !LeavesUnhealthy(e)
	switch {
	case !e.Up():
		p.Reason = api.Down
	case e.Unhealthy() && r.Verb == DoHeal && (mayRestart || !overMemory):
		p.Reason = api.Unhealthy
	case e.Stuck() && mayRestart:
		p.Reason = api.MaxBusy
	case e.FailsProbes() && mayRestart:
		p.Reason = api.ProbeFailed
	case e.MustRestart:
		p.Reason = api.Dependency
	case overMemory:
		p.Reason = api.MaxMemory
	default:
		return unchanged
	}
	return p
}

// restartDependent restarts an agent, on the revision that it has, if a dependency's start calls for that.
func restartDependent(e roster.Entry, r Request) Plan {
	if !RestartsForDependency(e) || e.Desired != api.StateRunning {
		return unchanged
	}
	return heal(e, r)
}

// RestartsForDependency reports whether the agent runs, and a dependency's start calls for its restart or replacement.
func RestartsForDependency(e roster.Entry) bool {
	return e.Up() && !e.Paused() && (e.MustRestart || e.Detached)
}

// StaysDown reports whether the agent is down, and its restart policy keeps drover from starting it.
func StaysDown(e roster.Entry) bool { return !e.Up() && LeavesUnhealthy(e) }

// LeavesUnhealthy reports whether the agent's restart policy keeps drover from restarting it when it is unhealthy.
func LeavesUnhealthy(e roster.Entry) bool { return leftToEngine(e.Spec) && !e.IsStoppedByDrover() }

// leftToEngine reports whether a spec has asked that drover not heal its failures.
func leftToEngine(s spec.Spec) bool {
	return s.Restart == "no" || strings.HasPrefix(s.Restart, "on-failure")
}

// ChosenByHand returns the desired state that a person seems to have chosen with docker itself, if they have.
// An engine that is shutting down looks the same, so the caller must see it stay up.
func ChosenByHand(e roster.Entry) api.State {
	switch {
	case e.Named != nil && e.Named.ID != e.Container || e.Parked != nil:
	case e.Desired == api.StateRunning && e.Ending.Cause == roster.Stopped && !e.IsStoppedByDrover() && !e.Done():
		return api.StateStopped
	case e.Desired == api.StateStopped && e.Up() && e.Named.StartedAt.After(e.DesiredAt) && !e.StopOwed && !e.IsStoppedByDrover():
		return api.StateRunning
	}
	return ""
}

// Finished reports whether the agent is a completed job, recorded or not yet. An exit that drover did not
// see may have been a host's shutdown, and counts only where the spec says `job: true`.
func Finished(e roster.Entry) bool {
	if e.Done() {
		return true
	}
	if e.Named == nil || e.Named.ID != e.Container || e.IsStoppedByDrover() || !ExitedAsJob(e.Named, e.Spec) {
		return false
	}
	return e.Ending.Cause == roster.Itself || e.Ending.Cause == roster.Unseen && e.Spec.Settings.Job
}

// ExitedAsJob reports whether c exited 0 with no restart policy to bring it back.
func ExitedAsJob(c *engine.Container, s spec.Spec) bool {
	return c.Status == engine.Exited && c.ExitCode == 0 && !c.StartedAt.IsZero() && EndsOnSuccess(s)
}

// EndsOnSuccess reports whether a spec's restart policy leaves a container down that has exited 0.
func EndsOnSuccess(s spec.Spec) bool { return s.Restart != "always" && s.Restart != "unless-stopped" }
