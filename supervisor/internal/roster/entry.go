package roster

import (
	"slices"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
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
	Data
	Now         time.Time // that moment
	Ending      Ending    // of Named or, if that was stopped and then removed, of what it was
	TagImage    string    // what the spec's image reference names now; empty if nothing
	Detached    bool      // it shares the namespace of a container that has been replaced, so it must be replaced too
	MustRestart bool      // it runs, and a dependency that it restarts with has started since, or an upstream has moved
	Changing    bool      // someone is changing its containers, so Seen may lag
}

// Seen is one observation of the containers under an agent's three names.
type Seen struct {
	At      time.Time // when the look began; zero if there was none
	Named   *engine.Container
	Temp    *engine.Container
	Parked  *engine.Container
	Foreign *engine.Container // has the agent's name, and is not drover's
	Blocker string            // a swap's name that someone else's container has
	Lacks   []string          // the networks and published ports that Named runs without, as "network NAME" and "port 80/tcp"

	healthy Life // the last one in which the engine was seen to call it healthy
	last    Life // of the last container that had the name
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

// withID returns that container of drover's under any of the agent's names, or nil.
func (s Seen) withID(id string) *engine.Container {
	for _, c := range s.Own() {
		if c.ID == id {
			return c
		}
	}
	return nil
}

// Up reports whether the named container runs, or the engine is about to run it again.
func (s Seen) Up() bool { return s.Named != nil && s.Named.Up() }

// Running reports whether the named container has a live process.
func (s Seen) Running() bool { return s.Up() && s.Named.Status != engine.Restarting }

// Paused reports whether a person has frozen the named container with `docker pause`.
func (s Seen) Paused() bool { return s.Named != nil && s.Named.Status == engine.Paused }

// Life returns the named container's current or last life.
func (s Seen) Life() Life { return LifeOf(s.Named) }

// LastLife is Life, also once the named container has been removed.
func (s Seen) LastLife() Life { return s.last }

// IsJob reports whether the agent is meant to end, by its spec or by what drover has seen of it.
func (a *Agent) IsJob() bool {
	return a.Spec.Settings.Job || a.Good != nil && a.JobRevision == a.Good.Key
}

// Done reports whether the agent is a job that is recorded as completed.
// It stays so when its container is pruned.
func (e Entry) Done() bool {
	if e.Named == nil {
		return e.Parked == nil && e.Container != "" && e.Completed.Container == e.Container
	}
	return !e.Up() && e.Completed == e.Life()
}

// BegunBy reports whether that operation may have begun a swap of the agent.
func (e Entry) BegunBy(operation string) bool {
	return e.Parked != nil || e.Record != nil || e.Fallback != nil || e.Failure != nil && e.Failure.Operation == operation ||
		slices.ContainsFunc(e.Own(), func(c *engine.Container) bool { return c.Labels[LabelOperation] == operation })
}

// IsStoppedByDrover reports whether this drover or the last one stopped the named container, or has begun to.
func (e Entry) IsStoppedByDrover() bool {
	return e.StoppedByDrover == e.Life() || e.Ending.atBoot && e.StoppedByDrover.Container == e.Named.ID
}

// FailedFirstGate reports whether the named container failed its gate and was kept for its logs.
func (e Entry) FailedFirstGate() bool {
	return e.Named != nil && e.Named.ID != e.Container && e.Failure != nil && e.Failure.Container == e.Named.ID
}

// IsTaken reports whether c is the container that drover took over.
func (e Entry) IsTaken(c *engine.Container) bool {
	return c != nil && e.Taken != nil && e.Taken.Container == c.ID
}

// Unhealthy reports whether the named container's health check fails, and it is past its time to get ready.
// The engine's verdict alone does not tell: it also says unhealthy after a pause, and of a slow starter.
func (e Entry) Unhealthy() bool {
	if e.Named == nil || e.Named.Health != engine.Unhealthy {
		return false
	}
	return e.Named.Check == nil || e.Named.Failing() && !e.Now.Before(e.ReadyBy())
}

// ReadyBy is when the named container must first pass its health check in this life. It is zero once it has.
func (e Entry) ReadyBy() time.Time {
	if e.Named == nil || e.Named.Check == nil || e.Ready == e.Life() || e.healthy == e.Life() {
		return time.Time{}
	}
	return e.Named.StartedAt.Add(ReadyTimeout(e.Spec, e.Named))
}

// EverHealthy reports whether the named container is known to have passed a health check, in any of its lives.
func (e Entry) EverHealthy() bool {
	return e.Named != nil && e.Named.Check != nil && (e.Ready.Container == e.Named.ID || e.healthy.Container == e.Named.ID)
}

// ReadyTimeout is how long c may take to pass its health check.
func ReadyTimeout(s spec.Spec, c *engine.Container) time.Duration {
	if c == nil || c.Check == nil {
		return s.ReadyTimeout(0)
	}
	return s.ReadyTimeout(c.Check.StartPeriod + time.Duration(c.Check.Retries)*(c.Check.Interval+c.Check.Timeout))
}

// derive fills in what follows from the containers, and from the observation before.
func (s *Seen) derive(a *Agent, before Seen) {
	s.Lacks, s.healthy, s.last = nil, before.healthy, before.last
	if s.Named == nil {
		return
	}
	s.last = s.Life()
	if s.Named.Health == engine.Healthy {
		s.healthy = s.Life()
	}
	s.Lacks = s.Named.Missing
	// It is held against the spec that it was made from, which need not be the agent's latest.
	if made, known := a.SpecOf(s.Named); known {
		s.Lacks = s.Named.Lacks(made)
	}
}

// Variables returns the names in the named container's environment, if there is one.
func (s Seen) Variables() []string {
	if s.Named == nil {
		return nil
	}
	return s.Named.Variables
}
