package queue

import "slices"

// Kind is what a request asks of an agent, as far as its conflicts go. Its value is stored.
type Kind string

// Requests that are a whole operation on one agent.
const (
	Start           Kind = "start"
	Restart         Kind = "restart"
	ForcedRestart   Kind = "forced restart"
	Stop            Kind = "stop"
	ForcedStop      Kind = "forced stop"
	Delete          Kind = "removal"
	ForcedDelete    Kind = "forced removal"
	Put             Kind = "put"
	Rollback        Kind = "rollback"
	FailedProbation Kind = "rollback after probation"
	Restore         Kind = "restore"
	Checkpoint      Kind = "checkpoint"
	Retention       Kind = "removal of old checkpoints"
	Heal            Kind = "heal"
	Reconnect       Kind = "reconnect" // a heal that only restarts an agent after its dependency
	Recover         Kind = "recovery"
	Message         Kind = "message"
	PendingRoll     Kind = "pending rollover"
	Roll            Kind = "rollover"
)

// Requests that are one agent's part in a larger operation.
const (
	FleetRestart Kind = "fleet restart" // also an upgrade, a resume, and a job or a dependent that another change takes along
	Apply        Kind = "apply"
	Prune        Kind = "prune"
	GiveWay      Kind = "stop before a prune"
	DryRun       Kind = "dry run"
)

// Requests of the whole fleet.
const (
	Run       Kind = "run"
	StopRun   Kind = "stop of several agents"
	Halt      Kind = "halt"
	HaltAgain Kind = "repeated halt"
	Resume    Kind = "resume"
)

// Kinds that a request also counts as, once it has changed the revision or removed the agent.
const (
	NewRevision Kind = "change of revision"
	Removed     Kind = "end of the agent" // reaches later requests too, since they were made of that agent
)

// rule is what a later request does to an earlier one that has not ended.
type rule int

// The rules.
const (
	// overtakes: the later may act first. The earlier then looks again, and keeps a revision that the later chose.
	overtakes rule = iota
	// waits: the later does not begin until the earlier has ended.
	waits
	// supersedes: the later may act first, and the earlier then ends without acting.
	supersedes
	// cancels: the earlier ends at once, unless it is past its cancel point.
	cancels
	// aborts: the earlier ends at once, after the steps that it has begun.
	aborts
)

type kinds []Kind

var (
	stops    = kinds{Stop, ForcedStop}
	deletes  = kinds{Delete, ForcedDelete}
	ends     = slices.Concat(stops, deletes)
	starts   = kinds{Start, Restart, ForcedRestart}
	specs    = kinds{Put, Apply}
	prunes   = kinds{Prune, GiveWay}
	repairs  = kinds{Heal, Reconnect, Recover, FailedProbation}
	messages = kinds{Message, PendingRoll}
)

// conflicts is the one place that decides between two requests. The first row that matches counts.
// Any other pair overtakes: neither undoes what the other wants.
var conflicts = []struct {
	later   kinds
	does    rule
	earlier kinds
}{
	// A stop would only undo these. Only a forced one ends a confirmed rollover.
	{ends, cancels, slices.Concat(starts, kinds{Put, Rollback, Restore}, repairs, messages)},
	{kinds{ForcedStop, ForcedDelete}, aborts, kinds{Roll}},
	{kinds{ForcedRestart}, supersedes, stops},
	{slices.Concat(starts, kinds{Put, Rollback, Restore}), waits, ends},
	{kinds{Apply}, waits, deletes},
	{kinds{Delete}, waits, stops}, // it may keep the container, which must then be stopped
	{kinds{ForcedDelete, Prune}, supersedes, stops},

	// The last restore decides the data, and only one worker has the data at a time.
	{kinds{Restore, Retention}, waits, kinds{Restore, Rollback, FailedProbation}},
	{kinds{Rollback}, waits, kinds{Restore}},
	{kinds{Checkpoint}, waits, kinds{Checkpoint}},

	// The latest request decides the spec, the image and whether the agent exists.
	{slices.Concat(specs, deletes, kinds{Prune, Rollback}), supersedes, slices.Concat(specs, kinds{Rollback})},
	{slices.Concat(specs, starts, kinds{Rollback, Restore}), supersedes, prunes},
	{stops, supersedes, kinds{GiveWay}},
	{kinds{Prune}, supersedes, starts},
	{kinds{NewRevision}, supersedes, kinds{Rollback}},
	{kinds{Removed}, aborts, slices.Concat(stops, messages, kinds{Roll, Restore, Checkpoint})},

	// The healer waits for any request that is about to deal with the agent anyway.
	{kinds{Heal, Reconnect}, waits, slices.Concat(repairs, ends, kinds{Start, Resume})},
	{kinds{Reconnect}, waits, kinds{FleetRestart, Apply}},
	{kinds{FailedProbation}, waits, slices.Concat(ends, kinds{FailedProbation, Recover})},
	{kinds{Recover}, waits, kinds{Recover}},

	// Stops and removals work towards the same end as a halt, so they go on.
	{kinds{Halt}, aborts, slices.Concat(starts, repairs, messages, kinds{Put, Rollback, Restore, Checkpoint, Roll, Run, Resume})},
	{kinds{Resume, HaltAgain}, waits, kinds{Halt}},
	{kinds{HaltAgain}, waits, kinds{Resume}},
}

// between says what a later request does to an earlier one.
func between(earlier, later Kind) rule {
	for _, row := range conflicts {
		if slices.Contains(row.later, later) && slices.Contains(row.earlier, earlier) {
			return row.does
		}
	}
	return overtakes
}
