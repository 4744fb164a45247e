package supervisor_test

import (
	"context"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/sim"
)

// What a host, and the people on it, do to the engine and to drover in the random histories.

var _ = addChaosEvents(
	chaosEvent{name: "docker pause or unpause", weight: 2, harm: true, play: (*chaos).togglePause},
	chaosEvent{name: "docker network prune", weight: 2, harm: true, play: func(c *chaos, _ string) { c.Fake.PruneNetworks() }},
	chaosEvent{name: "docker system prune", weight: 2, harm: true, play: (*chaos).prune},
	chaosEvent{name: "docker network disconnect", weight: 1, harm: true, play: (*chaos).loseNetwork},
	chaosEvent{name: "the engine forgets a message", weight: 1, harm: true, play: (*chaos).forgetMessage},
	chaosEvent{name: "the engine restarts behind a socket that queues", weight: 1, harm: true, play: (*chaos).restartBehindSocket},
	chaosEvent{name: "the engine freezes", weight: 1, harm: true, play: (*chaos).freezeEngine},
	chaosEvent{name: "drover freezes", weight: 1, harm: true, play: (*chaos).freezeDrover},
)

func (c *chaos) togglePause(name string) {
	container, exists := c.Fake.Container(name)
	if !exists {
		return
	}
	pause := func(paused bool) { c.Fake.Pause(container.ID, paused) }
	c.note("    it was %s", container.Status)
	pause(container.Status == engine.Running)
	c.atCalm(func() { pause(false) })
}

// prune is left out where images are built on the host: nothing could bring one back.
func (c *chaos) prune(string) {
	if !c.published {
		return
	}
	if job, exists := c.Fake.Container(chaosJob); exists && !job.Up() {
		c.pruned[job.ID] = true
	}
	if old, swapping := c.Fake.Container(chaosJob + roster.SuffixParked); swapping && !old.Up() {
		c.pruned[old.ID] = true
	}
	c.Fake.Prune()
}

func (c *chaos) loseNetwork(name string) {
	container, exists := c.Fake.Container(name)
	if !exists || len(container.Networks) == 0 {
		return
	}
	c.forgetTasks() // it is unhealthy from now on, so it is stopped once its drain times out
	c.unhealthy[container.ID] = true
	c.Fake.Disconnect(container.ID, container.Networks[0])
	c.atRest(func() {
		if now, exists := c.Fake.Container(name); exists && len(now.Missing) > 0 {
			c.T.Errorf("%s still lacks %v", name, now.Missing)
		}
	})
}

// forgetMessage restarts an engine with live-restore under a long message, and has a request follow.
func (c *chaos) forgetMessage(name string) {
	c.send(name, longMessage)
	c.wait(time.Second)
	c.Fake.DownLive()
	c.wait(time.Second)
	c.Fake.Up()
	c.wait(2 * time.Second)
	c.sendMessage(name)
	c.play(oneOf(c, chaosRequests...), name)
}

func (c *chaos) restartBehindSocket(string) {
	c.forgetTasks()
	c.Fake.QueueCalls(true)
	c.Fake.Shutdown()
	c.wait(time.Second)
	c.Fake.Down()
	c.wait(2 * time.Second)
	c.Fake.Up()
	c.Fake.QueueCalls(false)
	c.forgetTasks()
}

func (c *chaos) freezeEngine(string) {
	lasts := oneOf(c, 2*time.Second, 20*time.Second, 70*time.Second)
	c.note("    for %s", lasts)
	c.Fake.Freeze(true)
	sim.Pass(lasts)
	c.Fake.Freeze(false)
}

// freezeDrover holds the store's writer and the answers of the engine. Agents cannot extend their holds meanwhile,
// so each task lasts that much longer.
func (c *chaos) freezeDrover(name string) {
	c.mendStore()
	c.beginTask(name, 5*time.Second)
	c.play(oneOf(c, chaosRequests...), name)
	c.wait(500 * time.Millisecond)

	lasts := oneOf(c, 8*time.Second, 40*time.Second)
	c.note("    frozen for %s", lasts)
	for id, task := range c.tasks {
		if !task.message {
			task.until = task.until.Add(lasts)
			c.tasks[id] = task
		}
	}
	frozen, thaw := context.WithTimeout(context.Background(), lasts)
	defer thaw()
	c.disturbCalls(func(_ string, do func() error) error {
		<-frozen.Done()
		return do()
	})
	defer c.disturbCalls(nil)
	if err := c.DB.Update(func(*store.Tx) error { <-frozen.Done(); return nil }); err != nil {
		c.T.Fatalf("holding the store's writer: %v", err)
	}
}
