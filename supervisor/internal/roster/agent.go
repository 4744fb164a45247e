package roster

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// maxVersion bounds a version label, which goes into results and notifications.
const maxVersion = 64

// Agent is what is stored about an agent. One that came from the roster is shared: change it only in Edit.
//
// Each field's tag names the one package that may change it. Other packages call that owner's transitions.
type Agent struct {
	ID string `json:"id" owner:"change"` // tells it from an earlier agent of the same name

	// What is wanted of it.
	Desired     api.State `json:"desired" owner:"change"`
	DesiredAt   time.Time `json:"desired_at" owner:"change"`
	StopOwed    bool      `json:"stop_owed,omitempty" owner:"change"` // drover has yet to see its stop hold, so a new life is the engine's doing
	GaveWay     *GaveWay  `json:"gave_way,omitempty" owner:"change"`
	RestartDue  Life      `json:"restart_due,omitzero" owner:"change"`  // began before a dependency that it restarts with
	JobRevision Key       `json:"job_revision,omitzero" owner:"change"` // the one that is a job, though its spec does not say so

	// Its revisions.
	Spec            spec.Spec  `json:"spec" owner:"history"`
	Hash            string     `json:"hash" owner:"history"`               // of Spec
	Fallback        *spec.Spec `json:"fallback,omitempty" owner:"history"` // the spec to put back if the swap under way fails
	Good            *Revision  `json:"good,omitempty" owner:"history"`     // what Container was made from
	Previous        *Revision  `json:"previous,omitempty" owner:"history"`
	LastImage       *Revision  `json:"last_image,omitempty" owner:"history"` // the last one with another image, once Previous has the same
	Rejected        []Key      `json:"rejected,omitempty" owner:"history"`
	Failure         *Failure   `json:"failure,omitempty" owner:"history"`
	Moved           *Move      `json:"moved,omitempty" owner:"history"`
	Probation       *Probation `json:"probation,omitempty" owner:"history"`
	FailedProbation string     `json:"failed_probation,omitempty" owner:"history"` // the last image that failed one
	// Unrewound holds the checkpoint from before each release that was rolled back without all its writes, with the time of that rollback.
	Unrewound map[string]time.Time `json:"unrewound,omitempty" owner:"history"`

	// Its container.
	Container       string            `json:"container,omitempty" owner:"swap"` // the last one that was accepted
	MadeBy          string            `json:"made_by,omitempty" owner:"swap"`   // its operation, from which its token derives
	Volumes         map[string]string `json:"volumes,omitempty" owner:"swap"`   // its anonymous volumes, which outlive it
	Restarts        int               `json:"restarts,omitempty" owner:"swap"`
	Looping         bool              `json:"looping,omitempty" owner:"swap"`  // it keeps crashing, or cannot be repaired
	Unusable        string            `json:"unusable,omitempty" owner:"swap"` // a container that has lost its network, which no start can mend
	Taken           *Taken            `json:"taken,omitempty" owner:"swap"`
	Ready           Life              `json:"ready,omitzero" owner:"swap"`     // passed drover's own run of the health check
	Completed       Life              `json:"completed,omitzero" owner:"swap"` // ended as a finished job
	StoppedByDrover Life              `json:"owed,omitzero" owner:"swap"`      // drover stopped it or has begun to, so its exit is no crash and no person's stop
	Noted           *Note             `json:"noted,omitempty" owner:"swap"`
	OnDemand        []int             `json:"on_demand,omitempty" owner:"swap"` // the ports that it does not open by itself
	Tested          Tested            `json:"tested,omitzero" owner:"swap"`
	Unproven        *Unproven         `json:"unproven,omitempty" owner:"swap"`
	Open            *OpenRecord       `json:"open,omitempty" owner:"swap"`
	Restored        *Restored         `json:"restored,omitempty" owner:"swap"`

	JobGivenUp      bool            `json:"job_given_up,omitempty" owner:"heal"` // it has failed too often to be run again unasked
	Resolved        *Resolved       `json:"resolved,omitempty" owner:"heal"`     // only of a known proxy
	UndrainDue      []string        `json:"undrain_due,omitempty" owner:"drain"` // the command that has yet to undo a drain
	Vitals          Vitals          `json:"vitals,omitzero" owner:"vitals"`
	Exec            *Exec           `json:"exec,omitempty" owner:"message"`
	OldURLs         string          `json:"old_urls,omitempty" owner:"models"`         // a container whose gateway URLs no longer work
	OverBudgetSince time.Time       `json:"over_budget_since,omitzero" owner:"models"` // the last time over its budget that a person was told of
	Attention       []api.Attention `json:"attention,omitempty" owner:"roster"`        // for a person; nothing is decided by it
}

// Revision is a spec with the image that its tag named.
type Revision struct {
	Spec spec.Spec `json:"spec"`
	Key
	Digest  string `json:"digest,omitempty"`  // by which its image can be pulled again, if that came from a registry
	Version string `json:"version,omitempty"` // as its image's label states it
	Content string `json:"content,omitempty"` // what it runs, where that is only one platform's part of its image
	// Checkpoint holds the data that a previous revision last had, if that was saved.
	Checkpoint string `json:"checkpoint,omitempty"`
}

// Key identifies a revision.
type Key struct {
	Image string `json:"image"`
	Hash  string `json:"hash"`
}

// KeyOf returns the revision that c was made from.
func KeyOf(c *engine.Container) Key { return Key{Image: c.ImageID, Hash: c.Labels[LabelSpec]} }

// Life is one run of a container, from a start to the next exit. A fact about a life never has to be deleted: it stops
// applying at the next start.
type Life struct {
	Container string `json:"container"`
	Started   int64  `json:"started"` // Unix µs; negative before the first start
}

// LifeOf returns c's current or last life. That of nil equals no container's.
func LifeOf(c *engine.Container) Life {
	if c == nil {
		return Life{Container: "none"}
	}
	return Life{Container: c.ID, Started: c.StartedAt.UnixMicro()}
}

// Taken is a container that drover took over, and that carries none of its labels.
type Taken struct {
	Container string `json:"container"`
	Policy    string `json:"policy"`
}

// GaveWay marks an agent that an apply has stopped ahead of pruning it, because other agents need what it holds.
// It is started again if they do not come up.
type GaveWay struct {
	Operation string   `json:"operation"`
	To        []string `json:"to"`
	Beside    []string `json:"beside,omitempty"` // the containers that those had then
}

// Failure is the last failed gate. It is stored because recovery may be the one to learn of it,
// while the operation that made the container still has to report it.
type Failure struct {
	Operation   string          `json:"operation"`
	Container   string          `json:"container"`
	Image       string          `json:"image,omitempty"` // as its spec named it
	Cause       verdict.Verdict `json:"cause"`
	ExitCode    *int            `json:"exit_code,omitempty"`
	Logs        string          `json:"logs,omitempty"`
	Spared      bool            `json:"spared,omitempty"` // its revision is not rejected
	RolledBack  bool            `json:"rolled_back"`
	Unconfirmed bool            `json:"unconfirmed,omitempty"` // the container that came back has yet to be tested
	Previous    verdict.Verdict `json:"previous,omitzero"`     // what that found

	Rejected []Key          `json:"rejected,omitempty"` // what was not rejected before it
	Excuse   verdict.Excuse `json:"excuse,omitempty"`   // why that has been taken back

	SecondTry *SecondTry `json:"second_try,omitempty"` // owed once the previous container has failed too
}

// BeginsAgain reports whether the failure is that operation's, and only showed that a port opens on demand.
func (f *Failure) BeginsAgain(operation string) bool {
	return f != nil && f.Operation == operation && f.Excuse == verdict.OnDemand
}

// OwedSecondTry reports whether drover may yet rewind more of its data after its last failed gate.
func (a *Agent) OwedSecondTry() bool { return a.Failure != nil && a.Failure.SecondTry != nil }

// SecondTry is a rewind of what the first try after a failed gate left as it was.
type SecondTry struct {
	Checkpoint string   `json:"checkpoint"`
	Paths      []string `json:"paths,omitempty"` // nil for all of it
}

// Exec is a command that drover started in the agent and has not seen end.
type Exec struct {
	ID        string    `json:"id"`
	Life      Life      `json:"life"`
	Operation string    `json:"operation"`
	Since     time.Time `json:"since"`
	Cancelled bool      `json:"cancelled,omitempty"` // its processes are to be ended
	Overdue   bool      `json:"overdue,omitempty"`   // it was seen to run on after its time-out, or after a try to end it
}

// Revisions returns those that the agent runs or may go back to.
func (a *Agent) Revisions() []*Revision {
	all := []*Revision{a.Good, a.Previous, a.LastImage}
	if a.Probation != nil {
		all = append(all, &a.Probation.Back)
	}
	return slices.DeleteFunc(all, func(r *Revision) bool { return r == nil })
}

// HasVolumes reports whether the agent mounts anything that may hold data.
func (a *Agent) HasVolumes() bool { return len(a.Spec.Volumes)+len(a.Volumes) > 0 }

// Rejects reports whether that revision failed a gate or was rolled back.
func (a *Agent) Rejects(k Key) bool { return slices.Contains(a.Rejected, k) }

// RejectsImage reports whether it rejects some revision of that image.
func (a *Agent) RejectsImage(id string) bool {
	return slices.ContainsFunc(a.Rejected, func(k Key) bool { return k.Image == id })
}

// SpecOf returns the spec that c was made from, if the agent still has it.
func (a *Agent) SpecOf(c *engine.Container) (spec.Spec, bool) {
	hash := c.Labels[LabelSpec]
	for _, r := range a.Revisions() {
		if hash != a.Hash && r.Hash == hash {
			return r.Spec, true
		}
	}
	return a.Spec, hash == a.Hash
}

// ByContent returns the key under which the revision stays the same when only another platform's part is rebuilt.
func (r Revision) ByContent() Key { return Key{Image: cmp.Or(r.Content, r.Image), Hash: r.Hash} }

// Described returns the revision with what is known of its image.
func (r Revision) Described(image engine.Image) Revision {
	version := image.Labels[engine.VersionLabel]
	r.Digest = cmp.Or(image.Pinned(r.Spec.Image), r.Digest)
	if image.Content != image.ID {
		r.Content = cmp.Or(image.Content, r.Content)
	}
	r.Version = cmp.Or(strings.ToValidUTF8(version[:min(len(version), maxVersion)], ""), r.Version)
	return r
}
