package supervisor_test

import (
	"sync/atomic"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

// What goes wrong in the random histories.

var _ = addChaosEvents(
	chaosEvent{name: "kill -9", weight: 6, harm: true, play: func(c *chaos, _ string) { c.restart(c.Kill) }},
	chaosEvent{name: "SIGTERM", weight: 2, harm: true, play: func(c *chaos, _ string) {
		c.restart(func() { _ = c.ShutDown() }) // fails if the store does
	}},
	chaosEvent{name: "reboot", weight: 2, harm: true, play: func(c *chaos, _ string) {
		c.forgetTasks()
		c.restart(func() { c.Kill(); c.Fake.Reboot() })
	}},
	chaosEvent{name: "halt and resume", weight: 2, harm: true, play: (*chaos).haltAndResume},
	chaosEvent{name: "the agent crashes", weight: 2, harm: true, play: (*chaos).crashAgent},
	chaosEvent{name: "engine outage", weight: 2, harm: true, play: (*chaos).cutEngine},
	chaosEvent{name: "an engine call will time out", weight: 4, harm: true, play: (*chaos).failOneCall},
	chaosEvent{name: "the store breaks or is mended", weight: 2, harm: true, play: (*chaos).toggleStore},
)

func (c *chaos) restart(end func()) {
	c.mendStore()
	end()
	c.Boot()
}

func (c *chaos) haltAndResume(string) {
	c.forgetTasks()
	c.asked(c.Fleet.Halt(sim.Admin))
	sim.Pass(time.Duration(c.rand.IntN(3000)) * time.Millisecond)
	c.asked(c.Fleet.Resume(sim.Admin))
	c.forgetTasks()
}

func (c *chaos) crashAgent(name string) {
	if container, exists := c.Fake.Container(name); exists {
		c.forgetTasks()
		c.Fake.Crash(container.ID, 1)
	}
}

func (c *chaos) cutEngine(string) {
	c.Fake.Down()
	sim.Pass(time.Duration(c.rand.IntN(3000)) * time.Millisecond)
	c.Fake.Up()
}

// failOneCall has one of the next engine calls time out, before or after it has taken effect.
func (c *chaos) failOneCall(string) {
	var left atomic.Int32
	left.Store(c.rand.Int32N(20))
	lands := c.oneIn(2)
	c.disturbCalls(func(call string, do func() error) error {
		if left.Add(-1) != -1 || call == "Events" {
			return do()
		}
		c.note("        %s times out (it landed: %v)", call, lands)
		if lands {
			_ = do() // the answer is what gets lost
		}
		return engine.ErrUnknown
	})
	c.atCalm(func() { c.disturbCalls(nil) })
}

func (c *chaos) toggleStore(string) {
	if c.mend != nil {
		c.mendStore()
		return
	}
	c.mend = storetest.Break(c.T, c.Path)
	c.atCalm(c.mendStore)
}

func (c *chaos) mendStore() {
	if c.mend != nil {
		c.note("    the store is mended")
		c.mend()
		c.mend = nil
		sim.Pass(2 * time.Second)
	}
}
