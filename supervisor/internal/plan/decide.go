package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Decide returns the steps that meet a request. Recovery has run on e, so there is no temporary container,
// and a parked one only during a halt or beside a foreign one.
func Decide(e roster.Entry, r Request) Plan {
	e.Detached = e.Detached || r.Detaches && e.Named != nil
	p := decideAlone(e, r)
	// One that has never passed a gate, such as a command line that only prints its usage, would take a good release down.
	if r.Together && r.Fleet && p.Has(Gate) && e.Good == nil && e.FailedFirstGate() && !r.Awaited && !r.Retry {
		p = skip(api.SkipRejected)
	}
	if r.Together && p.Refusal == nil && !p.Has(Create) {
		return keepInGroup(e, r, p)
	}
	return p
}

func decideAlone(e roster.Entry, r Request) Plan {
	switch {
	case r.Verb == DoStop:
		return stop(e)
	case r.Verb == DoGiveWay && e.Desired == api.StateStopped && !e.Up():
		return unchanged
	case r.Verb == DoGiveWay:
		return stop(e)
	case r.Verb == DoDelete:
		return remove(e, r.Keep)
	case e.Foreign != nil:
		return refuse(api.NameTaken, "a container that is not drover's has the name %s: "+
			"take it over with `drover apply --takeover`, or remove or rename it", e.Spec.Name)
	case r.Verb == DoHeal || r.Verb == DoResume:
		return heal(e, r)
	case e.GaveWay != nil && r.TargetsStoredSpec() && !r.Fleet:
		return refuse(api.NameTaken, "%s was stopped because %s needs what it holds; wait for %s to end, or cancel that",
			e.Spec.Name, strings.Join(e.GaveWay.To, " and "), e.GaveWay.Operation)
	case r.Scheduled && r.Verb == DoUpgrade && !e.Spec.Settings.AutoUpgrade: // turned off since the run began
		return skip(api.SkipSuperseded)
	case r.Verb == DoRestartDependent:
		return restartDependent(e, r)
	case r.UndoesRollback:
		return skip(api.SkipRejected)
	case r.Verb == DoRollback && rejected(e, r) && !r.Restores: // with its own data restored, it may pass
		return skip(api.SkipRejected)
	case r.Verb == DoRollback:
		return goBack(e, r, api.Rollback)
	case r.Verb == DoEndProbation:
		return endProbation(e, r)
	case r.Verb == DoRestore:
		return goBack(e, r, api.Restore)
	case r.Verb == DoStart && e.Running() && len(e.Lacks) == 0 && !r.Along:
		p := Plan{Outcome: api.Unchanged, Desired: api.StateRunning}
		if betweenCrashes(e) {
			return p.then(Current, r.ready()...)
		}
		return p
	case r.Along && staysStopped(e, r) && !rejected(e, r) && Behind(e, r.Target.Key):
		return withoutStart(replace(e, r, r.Target, api.ImageDrift))
	case staysStopped(e, r):
		return skip(api.SkipStopped)
	case r.Fleet && r.Verb != DoApply && e.Spec.Settings.Pinned:
		return skip(api.SkipPinned)
	case r.Fleet && r.Verb != DoApply && Finished(e):
		if !r.Awaited && !r.Along || !Behind(e, r.Target.Key) {
			return skip(api.SkipCompleted)
		}
		r.Verb = DoUpgrade // the job runs on its new revision, or not at all
	}
	p := converge(e, r)
	if len(p.Steps) > 0 && r.Scheduled && e.Paused() {
		return skip(api.SkipPaused)
	}
	if len(p.Steps) > 0 {
		p.Desired = api.StateRunning
	}
	p.MayExit = p.MayExit || r.Awaited
	p.Migrates = r.Awaited && p.Has(Gate) && e.Good != nil
	return p
}

// betweenCrashes reports whether the agent has lately crashed and been started again, and has not passed a check since.
func betweenCrashes(e roster.Entry) bool {
	const lately = time.Minute
	exits := e.Ending.Exits
	return len(exits) > 0 && e.Now.Sub(exits[len(exits)-1].Heard) < lately && e.Ready != e.Life() && !e.Paused()
}

// stoppedOnPurpose includes a person's `docker stop` that has not been recorded yet.
func stoppedOnPurpose(e roster.Entry) bool {
	return e.Desired == api.StateStopped || ChosenByHand(e) == api.StateStopped || e.Ending.Cause == roster.Signalled && !e.IsStoppedByDrover()
}

// staysStopped reports whether the request leaves a stopped agent so. One that names it starts it.
func staysStopped(e roster.Entry, r Request) bool {
	return stoppedOnPurpose(e) && (r.Fleet || r.Verb == DoApply)
}

// converge brings the agent to the target or, if that is rejected, keeps it on what it has.
func converge(e roster.Entry, r Request) Plan {
	target := r.Target
	why := Drift(e, target.Key)
	if e.Named == nil {
		why = api.Missing
	} else if unusable(e) && roster.KeyOf(e.Named) == target.Key {
		why = whyUnusable(e)
	} else if r.TargetsStoredSpec() && target.Spec.FileImage != "" && target.Spec.Image != e.Spec.Image {
		why = api.NewRelease
	}
	if (why != "" || e.FailedFirstGate()) && rejected(e, r) {
		switch {
		case r.Verb == DoUpgrade, e.Good == nil && (e.Named == nil || e.FailedFirstGate()):
			return skip(api.SkipRejected)
		case e.Good != nil && (e.Named == nil || e.FailedFirstGate() || unusable(e)):
			target = *e.Good
		default:
			return startAgain(e, r)
		}
	}
	switch {
	case why != "" || e.FailedFirstGate():
		return replace(e, r, target, cmp.Or(why, api.Down))
	case e.MustRestart:
		return startAgain(e, r)
	case r.Verb == DoUpgrade, r.Verb == DoApply && (e.Up() || Finished(e)):
		return unchanged
	}
	return startAgain(e, r)
}

func rejected(e roster.Entry, r Request) bool {
	if r.Retry || r.Verb == DoApply {
		return false
	}
	return e.Rejects(r.Target.Key) || e.Rejects(r.Target.ByContent()) || r.Distrusted && (e.Named == nil || e.Named.ImageID != r.Target.Image)
}

// Drift says how the named container differs from a revision, if it does.
func Drift(e roster.Entry, target roster.Key) api.Reason {
	switch {
	case e.Named == nil:
		return ""
	case e.Named.Labels[roster.LabelSpec] != target.Hash || e.IsTaken(e.Named) || unusable(e):
		return api.ConfigDrift
	case e.Named.ImageID != target.Image:
		return api.ImageDrift
	}
	return ""
}

// Behind is Drift, also for a job whose container has been pruned.
func Behind(e roster.Entry, target roster.Key) bool {
	if e.Named == nil {
		return e.Good != nil && e.Good.Key != target
	}
	return Drift(e, target) != ""
}

// Wanted is the revision that the agent's spec names, as far as the roster knows. A tag that is gone has not moved.
func Wanted(e roster.Entry) roster.Key {
	key := roster.Key{Image: e.TagImage, Hash: e.Hash}
	switch {
	case key.Image != "":
	case e.Named != nil:
		key.Image = e.Named.ImageID
	case e.Good != nil:
		key.Image = e.Good.Image
	}
	return key
}

// unusable reports whether no start can mend the named container.
func unusable(e roster.Entry) bool {
	return e.Detached || len(e.Lacks) > 0 || e.Unusable == e.Named.ID || e.Named.Status == engine.Dead || e.OldURLs == e.Named.ID
}

func whyUnusable(e roster.Entry) api.Reason {
	if e.OldURLs == e.Named.ID {
		return api.Rotated
	}
	if e.Named.Status == engine.Dead {
		return api.ConfigDrift
	}
	return api.LostNetwork
}

// startAgain starts the container that is there, after stopping it if it runs.
func startAgain(e roster.Entry, r Request) Plan {
	p := Plan{Outcome: api.Started, MayExit: e.Spec.Settings.Job || !e.Up()}
	if e.Up() {
		p.Outcome, p.Stops = api.Restarted, true
		p = p.then(Current, Stop)
	}
	if p.Policy = lostPolicy(e); p.Policy != "" {
		p = p.then(Current, PolicyTries)
	}
	return p.then(Current, Start).then(Current, r.ready()...)
}

func (r Request) ready() []Action {
	if r.AwaitReady {
		return []Action{Ready}
	}
	return nil
}

// replace makes a container from target. Agents hold state and ports, so the old one stops before the new one
// starts. It is parked before it is stopped, so that the names alone show a stop that may be under way.
func replace(e roster.Entry, r Request, target roster.Revision, why api.Reason) Plan {
	if e.Blocker != "" {
		return refuse(api.NameTaken, "drover needs the name %s to replace %s, and a container that is not drover's has it: "+
			"rename that container", e.Blocker, e.Spec.Name)
	}
	p := Plan{Target: target, Outcome: api.Recreated, Reason: why, Stops: e.Up()}
	// A service that happens to be down is still a service: a broken image that exits 0 must not retire it as a job.
	p.MayExit = target.Spec.Settings.Job || !e.Up() && (e.Good == nil || Finished(e) || leftToEngine(e.Spec))

	p.Advances = e.Good != nil && e.Good.Key != target.Key && !r.GoesBack() && !r.Restores
	before, after := dataSteps(e, r, target)
	var closing []Action
	if slices.Contains(after, ToKept) {
		p, closing = p.then(Whole, Open), []Action{Close}
	}

	if e.Named == nil || e.FailedFirstGate() { // nothing to protect
		if e.Container == "" {
			p.Outcome, p.Reason = api.Created, ""
		}
		p = p.then(New, Create)
		if e.Named != nil {
			p = p.then(Current, Stop, Remove)
		}
		if e.Good != nil && e.Good.Key == target.Key && !r.Restores && !r.Together {
			p.MayExit = true
			return p.then(New, Name, Accept, Start).then(New, r.ready()...)
		}
		return p.then(New, before...).then(New, Name, Start, Gate).then(New, after...).then(New, Accept).then(Whole, closing...)
	}

	if target.Spec.Allows("compare") {
		p = p.then(Current, Note)
	}
	p = p.then(New, Create).then(Current, Park)
	if e.IsTaken(e.Named) {
		p.Reason = api.Takeover
		p = p.then(Current, PolicyOff) // or the engine would start it beside its successor after a reboot
	}
	p = p.then(Current, Stop).then(New, before...).then(New, Name, Start, Gate).then(New, after...)
	return p.then(New, Accept).then(Current, Remove).then(Whole, closing...)
}

// dataSteps come between the old container's stop and the new one's start, and after its gate. Making the same revision
// again, as healing does, changes no data and takes no checkpoint. A first start is never rewound, so it has no record.
func dataSteps(e roster.Entry, r Request, target roster.Revision) (before, after []Action) {
	wanted := target.Spec.Settings.Checkpoint != nil || e.Good != nil && e.Good.Spec.Settings.Checkpoint != nil ||
		target.Spec.Allows("checkpoint") && imageOf(e) != "" && imageOf(e) != target.Image && mayHaveData(e, target.Spec)
	switch {
	case r.Restores:
		return []Action{Save, Load, ToNew}, []Action{Sync, ToKept}
	case r.Together:
	case !wanted || r.NoCheckpoint || e.Good != nil && e.Good.Key == target.Key:
		return nil, nil
	case e.Container == "":
		return []Action{Save}, []Action{Sync}
	}
	return []Action{Save, ToNew}, []Action{Sync, ToKept}
}

func mayHaveData(e roster.Entry, next spec.Spec) bool {
	return len(e.Volumes) > 0 || next.VolumesFrom != nil || slices.ContainsFunc(slices.Concat(next.Volumes, e.Spec.Volumes), func(m spec.Mount) bool {
		return !m.ReadOnly && m.Type != spec.KindTmpfs
	})
}

// goBack replaces the container whether or not it has drifted.
func goBack(e roster.Entry, r Request, why api.Reason) Plan {
	p := replace(e, r, r.Target, why)
	if e.Desired == api.StateRunning || p.Refusal != nil {
		return p
	}
	return withoutStart(p) // a stopped agent stays stopped, so it goes back without a gate, to a revision that once passed one
}

func withoutStart(p Plan) Plan {
	steps := p.Steps
	p.Steps = nil
	for _, step := range steps {
		if step.Do != Start && step.Do != Gate && step.Do != Ready && step.Do != Sync {
			p.Steps = append(p.Steps, step)
		}
	}
	return p
}

func stop(e roster.Entry) Plan {
	p := Plan{Outcome: api.Unchanged, Desired: api.StateStopped, Stops: e.Up()}
	if startsAtBoot(e) {
		p = p.then(Current, PolicyOff)
	}
	if e.Up() {
		p = p.then(Current, Stop)
	}
	if e.Up() || e.Desired != api.StateStopped {
		p.Outcome = api.Stopped
	}
	return p
}

func remove(e roster.Entry, keep bool) Plan {
	p := Plan{Outcome: api.Removed}
	if keep {
		if e.Parked != nil && e.Foreign == nil {
			p = p.then(Parked, restorePolicy(e)...).then(Parked, Name)
		}
		return p
	}
	p.Desired, p.Stops = api.StateStopped, e.Up()
	if e.Named != nil {
		p = p.then(Current, Stop, Remove)
	}
	if e.Parked != nil {
		p = p.then(Parked, Stop, Remove)
	}
	if e.Temp != nil { // left by a restore that cannot finish
		p = p.then(New, Stop, Remove)
	}
	return p
}
