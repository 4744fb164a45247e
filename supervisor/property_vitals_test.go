package supervisor_test

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/sim"
)

// Agents that hang, leak and fail their probes in the random histories. The ordinary tasks are shorter than the
// drain_timeout, so none of these restarts may cut one.

var _ = addChaosEvents(
	chaosEvent{name: "the agent hangs", weight: 1, harm: true, play: (*chaos).hang},
	chaosEvent{name: "the agent leaks", weight: 1, harm: true, play: (*chaos).leak},
	chaosEvent{name: "its probes fail", weight: 1, harm: true, play: (*chaos).failProbes},
	chaosEvent{name: "a runaway message is cancelled", weight: 1, play: (*chaos).cancelRunaway},
)

// watchFor gives an agent those settings from now on, and returns its container if that runs.
func (c *chaos) watchFor(name, settings string) (engine.Container, bool) {
	if name == chaosJob {
		return engine.Container{}, false
	}
	if keys := c.fleet.keys[name]; !strings.Contains(keys[0], settings) {
		keys[0] = strings.Replace(keys[0], "{", "{"+settings+", ", 1)
		c.askToPut(name)
		c.wait(2 * time.Second)
	}
	c.atRest(func() { c.wantWell(name) })
	container, exists := c.Fake.Container(name)
	return container, exists && container.Status == engine.Running
}

func (c *chaos) wantWell(name string) {
	if e, known := c.Roster().Get(name); known && (!e.Shows(attention.None(api.AttentionStuck)) || !e.Shows(attention.None(api.AttentionProbeFailed)) && e.Running() || e.OverMemory()) {
		c.T.Errorf("%s is still unwell: %+v, %+v", name, e.Vitals, e.Attention)
	}
}

func (c *chaos) hang(name string) {
	if container, runs := c.watchFor(name, `"max_busy": "15s"`); runs {
		if self, ok := c.Agents.Authenticate(c.Fake.Blueprint(container.ID).Env["DROVER_TOKEN"]); ok {
			_, _ = c.Drain.Busy(self, api.BusyRequest{TTL: api.Duration(2 * time.Minute), Hold: "hang"}) // a drain may refuse it
		}
	}
}

func (c *chaos) leak(name string) {
	if container, runs := c.watchFor(name, `"max_memory": "100m"`); runs {
		c.Fake.Leak(container.ID, 1<<30)
	}
}

func (c *chaos) failProbes(name string) {
	var sick atomic.Value
	c.Fake.Command("probe-"+name, func(_ context.Context, call enginetest.Exec) int {
		if sick.Load() == call.Container.ID {
			return 1
		}
		return 0
	})
	if container, runs := c.watchFor(name, `"probe": ["probe-`+name+`"], "probe_every": "10s"`); runs {
		sick.Store(container.ID)
		c.atCalm(func() { sick.Store("") })
	}
}

// cancelRunaway cancels a message that has begun, and has the cancel meet whatever comes next.
func (c *chaos) cancelRunaway(name string) {
	op := c.asked(c.Messages.Send(sim.Admin, name, "<runaway>", false))
	if op.ID != "" {
		sim.Pass(time.Duration(c.rand.IntN(600)) * time.Millisecond)
		c.asked(c.Operations.Cancel(sim.Admin, op.ID))
		c.atRest(func() { c.wantWell(name) })
	}
}
