package swap

import (
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/supervisor/internal/roster"
)

// passed records how a container came through its gate. A port that it has opened by itself is asked for again.
func (x *executor) passed(t *trial) error {
	return x.Set(x.Op, x.Agent, func(a *roster.Agent) {
		a.Tested = roster.Tested{Container: t.now.ID, How: t.how()}
		a.OnDemand = slices.DeleteFunc(slices.Clone(a.OnDemand), func(port int) bool { return slices.Contains(t.found.open, port) })
	})
}

// how says what a trial that has passed has shown, and what it has not. It completes "it …".
func (t *trial) how() string {
	if !t.now.Up() {
		return "ran to its end, and exited 0"
	}
	var did []string
	if t.now.Check != nil {
		did = append(did, "passed its health check")
	}
	did = append(did, t.found.met...)
	if t.spec.Settings.Probe != nil {
		did = append(did, "passed its probe")
	}
	if len(t.spec.Settings.FailOn)+len(t.note.Quiet) > 0 {
		did = append(did, "printed no failure line")
	}
	switch stayed := fmt.Sprintf("stayed up for %g s", t.uptime.Round(time.Millisecond).Seconds()); {
	case did == nil:
		did = append(did, "only "+stayed)
	case t.uptime > 0:
		did = append(did, stayed)
	}
	how := list(did, "and")
	if t.startedAgain {
		how += "; it had exited 0 once, and was started again"
	}
	if len(t.found.closed) > 0 {
		how += "; it has not opened " + portList(t.found.closed, "or") + ", which may open on demand"
	}
	if unmet := t.found.unmet; unmet.Reached() {
		unmet.Waited = t.timeout
		how += "; it " + unmet.String() + ", so that page may have moved"
	}
	if t.note.Unseen {
		how += "; its ports were not compared, because no worker could look at them"
	}
	return how
}
