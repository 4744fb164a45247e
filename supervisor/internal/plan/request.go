package plan

import (
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Verb is what is asked for. Only this package tells one verb from another: the others ask a Request what it needs.
type Verb string

// The verbs.
const (
	DoStart            Verb = "start"
	DoStop             Verb = "stop"
	DoRestart          Verb = "restart"
	DoUpgrade          Verb = "upgrade" // restart only what has drifted
	DoApply            Verb = "apply"
	DoRollback         Verb = "rollback"
	DoDelete           Verb = "delete"
	DoHeal             Verb = "heal"
	DoResume           Verb = "resume"
	DoRestore          Verb = "restore"       // the same revision, on a checkpoint's data
	DoEndProbation     Verb = "end_probation" // roll back, if the revision has failed its probation
	DoRestartDependent Verb = "follow"        // restart it only if a dependency's start calls for that
	DoGiveWay          Verb = "give_way"      // stop it, because other agents need what it holds
)

// Request is what is asked of one agent.
type Request struct {
	Verb           Verb
	Target         roster.Revision // the spec that the agent should have, with its image as it is now
	Fleet          bool            // it is asked of the whole fleet, not of this agent by name
	Scheduled      bool            // by the schedule, which leaves paused agents alone
	Unattended     bool            // no person asked for a new revision, so a doubtful one is left alone
	Retry          bool            // try a rejected revision again
	Distrusted     bool            // count the target as rejected, because another agent rejected its image and none has passed on it
	UndoesRollback bool            // an apply asks for what the agent was rolled back from
	KeepsImage     bool            // the target has the present image, since its tag names one that was rolled back
	Awaited        bool            // the agent is a job whose completion another agent waits for
	Undone         []string        // dependencies whose own change, in the same operation, did not succeed
	AwaitReady     bool            // after a plain start, wait until it has come up
	NoCheckpoint   bool            // replace it without saving its data
	Restores       bool            // a checkpoint is written over its data
	DrainTimedOut  bool            // it goes ahead although the agent is busy, which only some repairs may
	Keep           bool            // a delete leaves the container

	Together bool     // its group changes as one, so it is stopped and saved whatever else is asked
	Along    bool     // it shares the image that another member leaves, so it moves even if it does not run
	Detaches bool     // its group replaces a container whose namespace it shares
	With     []string // the members that its group starts, and that it therefore need not wait for
}

// TargetsStoredSpec reports whether the target is the stored spec, with the image that its tag names now.
func (r Request) TargetsStoredSpec() bool {
	return r.Verb == DoStart || r.Verb == DoRestart || r.Verb == DoUpgrade
}

// GoesBack reports whether the target is an earlier revision.
func (r Request) GoesBack() bool { return r.Verb == DoRollback || r.Verb == DoEndProbation }

// StaysOnRevision reports whether the target is the revision that the agent has, if it has one.
func (r Request) StaysOnRevision() bool { return r.Verb == DoRestore }

// LeavesDown reports whether the request only stops or removes the agent, which is safe whatever state its data is in.
func (r Request) LeavesDown() bool {
	return r.AlwaysDrains() || r.Verb == DoGiveWay
}

// Removes reports whether the agent is to be forgotten.
func (r Request) Removes() bool { return r.Verb == DoDelete }

// AlwaysDrains reports whether the request takes the agent's turn even if nothing runs. Otherwise a stop could
// slip in while a rollover has the agent down.
func (r Request) AlwaysDrains() bool { return r.Verb == DoStop || r.Verb == DoDelete && !r.Keep }

// Repairs reports whether the request only repairs a fault, so that its drain ends if the fault goes away.
func (r Request) Repairs() bool {
	return r.Verb == DoHeal || r.Verb == DoRestartDependent || r.Verb == DoEndProbation
}

// NoLongerWaits reports whether a drain for the request may end, now that this is the decision.
func (r Request) NoLongerWaits(p Plan) bool {
	return r.Repairs() && !p.Stops || r.Scheduled && p.Outcome == api.Skipped
}

// WaitsForHolds reports whether the request waits behind a maintenance hold, rather than skipping the agent.
func (r Request) WaitsForHolds() bool { return !r.Fleet && !r.Repairs() }

// AvoidsDistrusted reports whether the request keeps clear of an image that failed on another agent.
func (r Request) AvoidsDistrusted() bool { return r.Verb == DoUpgrade || r.Unattended }

// MayKeepRevision reports whether the request is still met on the present revision, if a dependency holds the new one back.
// After a job has just failed, an agent that runs is better left alone than restarted.
func (r Request) MayKeepRevision(e roster.Entry) bool {
	return e.Good != nil && e.Good.Hash == e.Hash && r.TargetsStoredSpec() && !r.Fleet && (r.Unattended || !e.Up() || r.Undone == nil)
}

// CutsWork reports whether p goes ahead although the drain has timed out. It does for an unhealthy agent, which may
// never become idle.
func (p Plan) CutsWork() bool {
	return p.cutsWork || p.Reason == api.Unhealthy || p.Reason == api.MaxBusy || p.Reason == api.ProbeFailed
}

// SwapResult describes a swap that has passed, from what it left. It serves where the plan was lost in a crash.
func SwapResult(e roster.Entry, r Request) api.Change {
	first := e.Named.Labels[roster.LabelReplaces] == ""
	result := api.Change{Outcome: api.Recreated, Reason: api.ConfigDrift}
	switch {
	case r.GoesBack():
		result.Reason = api.Rollback
	case r.Verb == DoRestore:
		result.Reason = api.Restore
	case r.Verb == DoApply && e.Previous == nil && first:
		result = api.Change{Outcome: api.Created}
	case first:
		result.Reason = api.Missing
	case e.Previous != nil && e.Previous.Hash == e.Good.Hash:
		result.Reason = api.ImageDrift
	}
	return result
}

// keepsGoodRevision reports whether the request at most makes the agent's good revision again.
func (r Request) keepsGoodRevision() bool {
	return r.Verb == DoHeal || r.Verb == DoResume || r.Verb == DoRestartDependent
}

// advances reports whether p tries a new revision, which the agent's jobs must come before.
func (r Request) advances(p Plan) bool {
	return p.Has(Gate) && (r.TargetsStoredSpec() || r.Verb == DoApply)
}

// RunsWithoutRecord reports whether the request is better met on the present revision than not at all, if no record can be opened.
func (r Request) RunsWithoutRecord(e roster.Entry) bool {
	return r.Verb == DoStart && r.MayKeepRevision(e)
}
