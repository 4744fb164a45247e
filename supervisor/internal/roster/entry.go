package roster

import (
	"time"

	"github.com/drover/drover/internal/engine"
)

// The labels and names by which a container tells whose it is and how far its swap came.
const (
	LabelInstance  = "drover.instance"
	LabelAgent     = "drover.agent"
	LabelSpec      = "drover.spec"
	LabelOperation = "drover.operation"
	LabelReplaces  = "drover.replaces"

	// Compose's own.
	LabelProject = "com.docker.compose.project"
	LabelService = "com.docker.compose.service"
	LabelOneOff  = "com.docker.compose.oneoff"

	SuffixNew    = ".drover-new"
	SuffixParked = ".drover-parked"
)

// Entry is an agent as the roster knows it at one moment.
type Entry struct {
	*Agent // nil in the result of a Look at a name that no agent has
	Seen
	Ending      Ending // of Named
	TagImage    string // what the spec's image reference names now; empty if nothing
	Detached    bool   // it shares the namespace of a container that has been replaced, so it must be replaced too
	MustRestart bool   // it runs, and a dependency that it restarts with has started since
	Changing    bool   // someone is changing its containers, so Seen may lag
}

// Seen is one observation of the containers under an agent's three names.
type Seen struct {
	At      time.Time // when the look began; zero if there was none
	Named   *engine.Container
	Temp    *engine.Container
	Parked  *engine.Container
	Foreign *engine.Container // has the agent's name, and is not drover's
	Blocker string            // a swap's name that someone else's container has
}

// Own returns drover's containers among those seen.
func (s Seen) Own() []*engine.Container {
	var own []*engine.Container
	for _, c := range []*engine.Container{s.Named, s.Temp, s.Parked} {
		if c != nil {
			own = append(own, c)
		}
	}
	return own
}

// Up reports whether the named container runs, or the engine is about to run it again.
func (s Seen) Up() bool { return s.Named != nil && s.Named.Up() }

// Running reports whether the named container has a live process.
func (s Seen) Running() bool { return s.Up() && s.Named.Status != engine.Restarting }

// Life returns the named container's current or last life.
func (s Seen) Life() Life { return LifeOf(s.Named) }

// Done reports whether the agent is a job that is recorded as completed.
// It stays so when its container is pruned.
func (e Entry) Done() bool {
	if e.Named == nil {
		return e.Parked == nil && e.Container != "" && e.Completed.Container == e.Container
	}
	return !e.Up() && e.Completed == e.Life()
}

// IsStoppedByDrover reports whether this drover or the last one stopped the named container, or has begun to.
func (e Entry) IsStoppedByDrover() bool {
	return e.StoppedByDrover == e.Life() || e.Ending.AtBoot && e.StoppedByDrover.Container == e.Named.ID
}

// FailedFirstGate reports whether the named container failed its gate and was kept for its logs.
func (e Entry) FailedFirstGate() bool {
	return e.Named != nil && e.Named.ID != e.Container && e.Failure != nil && e.Failure.Container == e.Named.ID
}

// IsTaken reports whether c is the container that drover took over.
func (e Entry) IsTaken(c *engine.Container) bool {
	return c != nil && e.Taken != nil && e.Taken.Container == c.ID
}
