package supervisor

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/internal/storetest"
)

var fleetNames = []string{"scout", "writer", "critic"}

// chaos makes random requests of a world, and does random harm to it.
type chaos struct {
	*world
	rand   *rand.Rand
	worker *worker
	sent   int
	config int
	mend   func() // the store, if it is broken

	mu    sync.Mutex
	tasks map[string]time.Time // by container: until when it has said that it works
}

// TestThePromisesHoldUnderRandomRequestsAndFaults plays DROVER_SEEDS seeded histories, or a few dozen.
func TestThePromisesHoldUnderRandomRequestsAndFaults(t *testing.T) {
	t.Parallel()
	seeds, err := strconv.Atoi(os.Getenv("DROVER_SEEDS"))
	if err != nil {
		seeds = 40
	}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				c := &chaos{world: w, rand: rand.New(rand.NewPCG(seed, 0)), worker: newWorker(w), tasks: map[string]time.Time{}}
				w.fake.Build(image, slowToStop)
				w.succeed(w.Fleet.Apply(admin, c.project()))
				for range 40 {
					c.step()
					pass(time.Duration(c.rand.ExpFloat64() * float64(700*time.Millisecond)))
					c.checkAlways()
				}
				c.calmDown()
			})
		})
	}
}

func (c *chaos) project() api.ApplyRequest {
	settings := `"x-drover": {"drain_timeout": "20s", "ready_timeout": "3s", "prompt": ["prompt"], "prompt_timeout": "1m", "rollover": {"handover": "/h"}}`
	env := fmt.Sprintf(`"environment": {"CONFIG": "%d"}`, c.config)
	return project(service("scout", settings, env, `"restart": "always"`), service("writer", settings, env),
		service("critic", settings, `"depends_on": {"scout": {"condition": "service_started"}}`))
}

// step does one thing. A request may be refused, which is as good an answer as any.
func (c *chaos) step() {
	name := fleetNames[c.rand.IntN(len(fleetNames))]
	container, exists := c.fake.Container(name)
	asked := func(_ api.Operation, err error) {
		if api.CodeOf(err) == api.Internal {
			c.t.Errorf("a refusal has no code: %v", err)
		}
	}
	kinds := []api.Kind{api.KindStart, api.KindStart, api.KindStop, api.KindRestart, api.KindRollback}
	images := []enginetest.Behaviour{good, slowToStop, broken, {CannotStart: true}, {Check: true, ReadyAfter: enginetest.Forever}}
	move := c.rand.IntN(24)
	_, _ = fmt.Fprintf(&c.logs, "%s move %d on %s\n", time.Now().Format(time.TimeOnly), move, name) // a buffer does not fail
	switch move {
	case 0, 1, 2:
		asked(c.act(kinds[c.rand.IntN(len(kinds))], name))
	case 3, 4, 5:
		c.fake.Build(image, images[c.rand.IntN(len(images))])
		asked(c.Fleet.Restart(admin, api.FleetRequest{OnlyDrifted: c.rand.IntN(2) == 0, RunOptions: api.RunOptions{KeepGoing: c.rand.IntN(2) == 0}}))
	case 6:
		c.config++
		asked(c.Fleet.Apply(admin, c.project()))
	case 7:
		c.sent++
		asked(c.Messages.Send(admin, name, fmt.Sprintf("<%d>", c.sent), false))
	case 8:
		if roll, err := c.Rollovers.Open(admin, name, ""); err == nil && exists {
			c.tolerate(func() { c.fake.WriteFile(container.ID, "/h", "<"+roll.ID+">") })
			asked(c.Rollovers.Confirm(context.Background(), admin, roll.ID))
		}
	case 9, 10, 11:
		c.beginTask(name)
	case 12:
		for _, op := range must(c.Operations.List(admin, api.OperationQuery{Limit: 2})).Items {
			asked(c.Operations.Cancel(admin, op.ID))
		}
	case 13:
		c.forgetTasks()
		asked(c.Halt.Halt(admin))
		pass(time.Duration(c.rand.IntN(3000)) * time.Millisecond)
		asked(c.Halt.Resume(admin))
		c.forgetTasks()
	case 14, 15, 16:
		c.restart(c.kill)
	case 17:
		c.restart(func() { _ = c.shutDown() }) // fails if the store does
	case 18:
		if exists {
			c.forgetTasks()
			c.fake.Crash(container.ID, 1)
		}
	case 19:
		c.forgetTasks()
		c.restart(func() { c.kill(); c.fake.Reboot() })
	case 20:
		c.fake.Down()
		pass(time.Duration(c.rand.IntN(3000)) * time.Millisecond)
		c.fake.Up()
	case 21, 22:
		c.failOneCall()
	case 23:
		if c.mend == nil {
			c.mend = storetest.Break(c.t, c.path)
		} else {
			c.mendStore()
		}
	}
}

// tolerate lets the world act on a container that may just have been removed.
func (c *chaos) tolerate(act func()) {
	defer func() { _ = recover() }()
	act()
}

func (c *chaos) mendStore() {
	if c.mend != nil {
		c.mend()
		c.mend = nil
		pass(2 * time.Second)
	}
}

func (c *chaos) restart(end func()) {
	c.mendStore()
	end()
	c.boot()
}

// failOneCall has one of the next engine calls time out, before or after it has taken effect.
func (c *chaos) failOneCall() {
	left, lands := c.rand.IntN(20), c.rand.IntN(2) == 0
	c.intercept(func(call string, do func() error) error {
		c.mu.Lock()
		left--
		fails := left == -1 && call != "Events"
		c.mu.Unlock()
		if !fails {
			return do()
		}
		if lands {
			_ = do() // the answer is what gets lost
		}
		return engine.ErrUnknown
	})
}

// beginTask has an agent that is past its gate say that it works for a while.
func (c *chaos) beginTask(name string) {
	container, exists := c.fake.Container(name)
	if !exists || container.Status != engine.Running || c.agent(name).State != api.StateRunning || c.Status().Halted {
		return
	}
	self, ok := c.Agents.Authenticate(c.fake.Blueprint(container.ID).Env["DROVER_TOKEN"])
	if !ok {
		c.t.Fatalf("the token of the running %s is refused", name)
	}
	if hold, err := c.Drain.Busy(self, api.BusyRequest{TTL: api.Duration(5 * time.Second), Hold: fmt.Sprint(c.rand.Int())}); err == nil {
		c.tasks[container.ID] = hold.ExpiresAt
	}
}

// forgetTasks excuses the tasks that a crash or a halt is about to cut.
func (c *chaos) forgetTasks() { clear(c.tasks) }

func (c *chaos) checkAlways() {
	for id, until := range c.tasks {
		container, exists := c.fake.Container(id)
		switch {
		case time.Now().After(until):
			delete(c.tasks, id)
		case !exists || container.Status != engine.Running || container.StartedAt.After(until.Add(-5*time.Second)):
			c.t.Fatalf("a task until %v was cut: %+v", until, container)
		}
	}
	runs := 0
	for _, op := range must(c.Operations.List(admin, api.OperationQuery{State: api.OpRunning})).Items {
		if op.Kind == api.KindApply || op.Kind == api.KindFleetRestart {
			runs++
		}
	}
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	if runs > 1 || c.violation != "" {
		c.t.Fatalf("%d runs at once; %s", runs, c.violation)
	}
}

// calmDown ends the faults, and checks that every agent comes to be as it is meant to.
func (c *chaos) calmDown() {
	c.intercept(nil)
	c.mendStore()
	pass(5 * time.Minute)
	if c.Status().Halted {
		c.ended(c.Halt.Resume(admin))
	}
	c.checkInvariants()
	for _, name := range fleetNames {
		agent, container := c.agent(name), c.container(name)
		if (agent.Desired == api.StateRunning) != (container.Status == engine.Running) || agent.Busy {
			c.t.Errorf("%s is %s: %+v", name, container.Status, agent)
		}
	}
	if follows := c.entries(api.AuditQuery{Action: api.ActionFollow}); len(follows) > 0 {
		c.t.Errorf("nobody used docker, yet drover followed: %+v", follows)
	}
	for i := range c.sent {
		if got := c.worker.count(fmt.Sprintf("<%d>", i+1)); got > 1 {
			c.t.Errorf("message %d was delivered %d times", i+1, got)
		}
	}
	if strings.Contains(c.logs.String(), "a bug in drover") {
		c.t.Error("something panicked")
	}
}
