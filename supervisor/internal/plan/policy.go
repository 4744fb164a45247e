package plan

import (
	"fmt"
	"strings"

	"github.com/drover/drover/supervisor/internal/roster"
)

// This file decides when a container's restart policy differs from its spec's.

// JobTries is how often a job runs and fails before it needs a person.
const JobTries = 3

// retryPolicy returns the restart policy that the agent's container should be given, if any. Under on-failure the engine
// would run a failing job for ever. With a limit it stops by itself, between two runs, and also while drover is away.
func retryPolicy(e roster.Entry) string {
	const unlimited = "on-failure"
	if e.Spec.Restart != unlimited || e.Named == nil || e.Named.ID != e.Container || e.Parked != nil || unusable(e) {
		return ""
	}
	switch limited := fmt.Sprintf("%s:%d", unlimited, JobTries-1); {
	case e.IsJob() && e.Named.Policy == unlimited:
		return limited
	case !e.IsJob() && e.Named.Policy == limited:
		return unlimited
	}
	return ""
}

// startsAtBoot reports whether the engine's next boot may start the agent although drover stops it now, which would look like
// a person's `docker start`. Only unless-stopped heeds a stop, and only one that finds the container up.
func startsAtBoot(e roster.Entry) bool {
	c := e.Named
	if c == nil || c.ID != e.Container || e.IsTaken(c) || c.StartedAt.IsZero() {
		return false
	}
	return strings.HasPrefix(c.Policy, "on-failure") || c.Policy == "unless-stopped" && !c.Up() && e.Ending.Cause != roster.Stopped
}

// lostPolicy returns the restart policy that such a stop has taken from the agent's container, if any.
func lostPolicy(e roster.Entry) string {
	c := e.Named
	if c == nil || c.ID != e.Container || e.IsTaken(c) || c.Policy != "no" {
		return ""
	}
	if s, known := e.SpecOf(c); known && s.RestartPolicy() != "no" {
		return s.RestartPolicy()
	}
	return ""
}
