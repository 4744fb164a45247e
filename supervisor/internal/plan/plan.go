// Package plan decides what to do to an agent's containers. It does no I/O, so the executor, the dry run
// and the tests all see the same steps.
package plan

import (
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Action is one thing done to one container.
type Action string

// The actions.
const (
	Create        Action = "create" // from the plan's target, under the temporary name
	Note          Action = "note"   // what holds for it, to which Gate, Ready and Confirm then hold it or its successor
	Park          Action = "park"   // rename it aside
	Name          Action = "name"   // give it the agent's name
	Demote        Action = "demote" // give it the temporary name
	Stop          Action = "stop"
	Start         Action = "start"
	Remove        Action = "remove"
	Ready         Action = "ready"    // wait for its health check and its min_uptime
	Gate          Action = "gate"     // the same, and a failure rejects its revision
	Confirm       Action = "confirm"  // the same for a container that came back after a failed gate; then tell a person
	Await         Action = "await"    // the same for one that others start after, whatever comes of it
	Recheck       Action = "recheck"  // fail its gate after all, if it has ended since
	GiveUp        Action = "give-up"  // record that it goes back because another member has failed
	Displace      Action = "displace" // save what it has written, before any member's data is restored
	Accept        Action = "accept"   // record it as the agent's container
	Open          Action = "open"     // the record of a change with a checkpoint
	Save          Action = "save"     // finish the checkpoint of the data that it is about to get
	Load          Action = "load"     // write a chosen checkpoint over that data
	Sync          Action = "sync"     // wait until what it wrote is on disk
	Undo          Action = "undo"     // restore what was saved for it, as far as the first try calls for
	Close         Action = "close"    // the record
	Find          Action = "find"     // the record that the store knows of, or make one of what format 2 left
	ToOld         Action = "to-old"   // this and the next four change the record's phase
	ToNew         Action = "to-new"
	ToRewind      Action = "to-rewind"
	ToRetreat     Action = "to-retreat"
	ToKept        Action = "to-kept"
	PolicyOff     Action = "policy-off"
	PolicyRestore Action = "policy-restore"
	PolicyTries   Action = "policy-tries" // give it the plan's restart policy
)

// Role names a container by what it was when the plan was made.
type Role string

// The roles.
const (
	Current Role = "current"
	New     Role = "new"
	Parked  Role = "parked"
	Whole   Role = "change" // no container, but the change as a whole
)

// Step is an action on a container.
type Step struct {
	Do Action
	On Role
}

// Plan is a decision.
type Plan struct {
	Steps     []Step
	Target    roster.Revision // what Create makes
	Desired   api.State       // to be stored before the first step; empty to leave it
	Policy    string          // what PolicyTries sets
	MayExit   bool            // exiting 0 passes the gate
	MustEnd   bool            // only exiting 0 passes the gate
	Culprit   string          // for GiveUp: the member that has failed
	Blamed    bool            // for GiveUp: its revision is rejected too
	MinUptime time.Duration   // for a gate, where the spec's is shorter
	Brief     bool            // no min_uptime is waited for, where a health check or a port shows that the container is ready
	Advances  bool            // it moves on from a revision of drover's own
	Stops     bool            // a step ends a running process
	Migrates  bool            // it runs a job that may change its dependents' data, so they are drained first
	cutsWork  bool            // if that drain times out, the steps are taken all the same
	Outcome   api.Outcome     // once every step has succeeded
	Reason    api.Reason
	Refusal   error // the request cannot be met
}

// Drains reports whether a drain must come first.
func (p Plan) Drains() bool { return p.Stops || p.Migrates }

// Has reports whether any step takes that action.
func (p Plan) Has(do Action) bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Do == do })
}

// then appends a step for each action.
func (p Plan) then(on Role, actions ...Action) Plan {
	p.Steps = slices.Clone(p.Steps)
	for _, do := range actions {
		p.Steps = append(p.Steps, Step{do, on})
	}
	return p
}

func skip(why api.Reason) Plan { return Plan{Outcome: api.Skipped, Reason: why} }

func refuse(code api.Code, format string, args ...any) Plan {
	return Plan{Outcome: api.Failed, Refusal: api.Errorf(code, format, args...)}
}

var unchanged = Plan{Outcome: api.Unchanged}
