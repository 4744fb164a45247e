package roster

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
)

// maxRejected bounds an agent's memory of bad revisions. The oldest is forgotten first.
const maxRejected = 32

// maxVersion bounds a version label, which goes into results and notifications.
const maxVersion = 64

// Agent is what is stored about an agent. One that came from the roster is shared: change it only in Edit.
type Agent struct {
	ID        string     `json:"id"` // tells it from an earlier agent of the same name
	Spec      spec.Spec  `json:"spec"`
	Hash      string     `json:"hash"`               // of Spec
	Fallback  *spec.Spec `json:"fallback,omitempty"` // the spec to put back if the swap under way fails
	Desired   api.State  `json:"desired"`
	DesiredAt time.Time  `json:"desired_at"`

	Container string            `json:"container,omitempty"` // the last one that was accepted
	MadeBy    string            `json:"made_by,omitempty"`   // its operation, from which its token derives
	Volumes   map[string]string `json:"volumes,omitempty"`   // its anonymous volumes, which outlive it
	Restarts  int               `json:"restarts,omitempty"`
	Unusable  string            `json:"unusable,omitempty"` // a container that has lost its network, which no start can mend
	Taken     *Taken            `json:"taken,omitempty"`

	Good     *Revision `json:"good,omitempty"` // what Container was made from
	Previous *Revision `json:"previous,omitempty"`
	Rejected []Key     `json:"rejected,omitempty"`
	Failure  *Failure  `json:"failure,omitempty"`

	Ready           Life `json:"ready,omitzero"`       // passed drover's own run of the health check
	Completed       Life `json:"completed,omitzero"`   // ended as a finished job
	StoppedByDrover Life `json:"owed,omitzero"`        // drover stopped it or has begun to, so its exit is no crash and no person's stop
	RestartDue      Life `json:"restart_due,omitzero"` // began before a dependency that it restarts with

	GaveWay         *GaveWay   `json:"gave_way,omitempty"`
	Unproven        *Unproven  `json:"unproven,omitempty"`
	Moved           *Move      `json:"moved,omitempty"`
	Probation       *Probation `json:"probation,omitempty"`
	FailedProbation string     `json:"failed_probation,omitempty"` // the last image that failed one
	UndrainDue      []string   `json:"undrain_due,omitempty"`      // the command that has yet to undo a drain
	Restored        *Restored  `json:"restored,omitempty"`

	Vitals    Vitals          `json:"vitals,omitzero"`
	Exec      *Exec           `json:"exec,omitempty"`
	Attention []api.Attention `json:"attention,omitempty"`

	OldURLs         string    `json:"old_urls,omitempty"`         // a container whose gateway URLs no longer work
	OverBudgetSince time.Time `json:"over_budget_since,omitzero"` // the last time over its budget that a person was told of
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
}

// Failure is the last failed gate. It is stored because recovery may be the one to learn of it,
// while the operation that made the container still has to report it.
type Failure struct {
	Operation   string `json:"operation"`
	Container   string `json:"container"`
	Image       string `json:"image,omitempty"` // as its spec named it
	Cause       string `json:"cause"`
	ExitCode    *int   `json:"exit_code,omitempty"`
	Logs        string `json:"logs,omitempty"`
	RolledBack  bool   `json:"rolled_back"`
	Unconfirmed bool   `json:"unconfirmed,omitempty"` // the container that came back has yet to be tested
	Previous    string `json:"previous,omitempty"`    // what that found; completes "the previous container …"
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

// SetSpec replaces the spec, also in the revisions that differ from it only in what needs no new container.
func (a *Agent) SetSpec(s spec.Spec) {
	a.Spec, a.Hash = s, s.Hash()
	for _, r := range []**Revision{&a.Good, &a.Previous} {
		if *r != nil && (*r).Hash == a.Hash {
			*r = new(**r)
			(*r).Spec = s
		}
	}
}

// Desire sets the desired state.
func (a *Agent) Desire(state api.State) {
	if a.Desired != state {
		a.Desired, a.DesiredAt = state, time.Now().UTC()
	}
}

// FallBack undoes the spec of a swap that did not succeed.
func (a *Agent) FallBack() {
	if a.Fallback != nil {
		a.SetSpec(*a.Fallback)
		a.Fallback = nil
	}
}

// Rejects reports whether that revision failed a gate or was rolled back.
func (a *Agent) Rejects(k Key) bool { return slices.Contains(a.Rejected, k) }

// RejectsImage reports whether it rejects some revision of that image.
func (a *Agent) RejectsImage(id string) bool {
	return slices.ContainsFunc(a.Rejected, func(k Key) bool { return k.Image == id })
}

// Reject marks a revision, unless it is the one that the agent is known to run well on.
func (a *Agent) Reject(k Key) {
	if a.Rejects(k) || a.Good != nil && (a.Good.Key == k || a.Good.ByContent() == k) {
		return
	}
	a.Rejected = append(a.Rejected, k)
	a.Rejected = a.Rejected[max(0, len(a.Rejected)-maxRejected):]
}

// SpecOf returns the spec that c was made from, if the agent still has it.
func (a *Agent) SpecOf(c *engine.Container) (spec.Spec, bool) {
	hash := c.Labels[LabelSpec]
	for _, r := range []*Revision{a.Good, a.Previous} {
		if hash != a.Hash && r != nil && r.Hash == hash {
			return r.Spec, true
		}
	}
	return a.Spec, hash == a.Hash
}

// Accept makes c the agent's container, and its revision the good one.
func (a *Agent) Accept(c *engine.Container) {
	a.Container, a.MadeBy, a.Volumes, a.Restarts, a.Taken = c.ID, c.Labels[LabelOperation], c.Volumes, 0, nil
	s, known := a.SpecOf(c)
	if !known {
		return
	}
	key := KeyOf(c)
	next := Revision{Key: key}
	switch {
	case a.Good == nil:
	case a.Good.Key == key:
		next = *a.Good
	default:
		a.Previous = a.Good
	}
	next.Spec = s
	a.Good = &next
	a.Rejected = slices.DeleteFunc(a.Rejected, func(k Key) bool { return k == key })
	if key.Hash == a.Hash {
		a.Fallback = nil
	}
}

// Describe adds what is known of an image to the good revision, if that has it.
func (a *Agent) Describe(image engine.Image) {
	if a.Good != nil && a.Good.Image == image.ID {
		a.Good = new(a.Good.Described(image))
		a.Rejected = slices.DeleteFunc(a.Rejected, func(k Key) bool { return k == a.Good.ByContent() })
	}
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

// Needs reports whether the agent has that attention.
func (a *Agent) Needs(code string) bool {
	return slices.ContainsFunc(a.Attention, func(at api.Attention) bool { return at.Code == code })
}
