package swap

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/supervisor/internal/roster"
)

// Gate is what a new release would have to do, if it came now.
type Gate struct {
	Tests  []string // each completes "it must …"
	Uptime time.Duration
	Port   int  // one that the agent publishes or exposes, if it has any
	Unseen bool // the comparison with the present container is missing, because that could not be looked at
}

// ForeseeGate looks at an agent's container as a change would, and returns what that asks of the next. It may cost a
// worker's start.
func (s *Swapper) ForeseeGate(ctx context.Context, e roster.Entry) Gate {
	c, settings := e.Named, e.Spec.Settings
	if c == nil {
		return Gate{Uptime: e.Spec.MinUptime(false), Unseen: true}
	}
	gate := Gate{Uptime: e.Spec.MinUptime(c.Check != nil)}
	if len(c.Exposed) > 0 {
		gate.Port = slices.Min(c.Exposed)
	}
	var note roster.Note
	if e.Spec.Allows("compare") {
		note = s.observe(ctx, e, c)
		gate.Unseen = note.Unseen || !e.Running() || e.Paused()
	}
	must := func(applies bool, test string) {
		if applies {
			gate.Tests = append(gate.Tests, test)
		}
	}
	must(c.Check != nil, "pass its health check")
	asked := demandsOn(c, note, e.OnDemand, settings.ReadyURL)
	var ports []int
	for _, p := range asked.ports {
		ports = append(ports, p.Number)
	}
	must(ports != nil, "listen on "+portList(ports, "or"))
	for _, url := range asked.urls() {
		must(!slices.Contains(gate.Tests, "answer "+describeRequest(url)), "answer "+describeRequest(url))
	}
	must(settings.Probe != nil, "pass its probe")
	must(len(settings.FailOn)+len(note.Quiet) > 0, "print no failure line")
	return gate
}
