package supervisor_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/sim"
)

// chaosEvent is one thing that can happen in a random history.
type chaosEvent struct {
	name   string
	weight int  // how often it is drawn, relative to the others
	harm   bool // a fault, which every third history goes without, so that it can be checked at rest many times
	play   func(c *chaos, agent string)
}

var chaosEvents []chaosEvent

// addChaosEvents is how a feature joins the histories, from a file of its own: var _ = addChaosEvents(…).
// An event asks through chaos.asked, undoes lasting harm in chaos.atCalm, and checks its results in chaos.atRest.
func addChaosEvents(events ...chaosEvent) bool {
	chaosEvents = append(chaosEvents, events...)
	slices.SortFunc(chaosEvents, func(a, b chaosEvent) int { return cmp.Compare(a.name, b.name) })
	return true
}

// chaos makes random requests of a world, and does random harm to it.
type chaos struct {
	*sim.World
	*chaosRecord
	rand      *rand.Rand
	fleet     chaosFleet
	prompts   *chaosPrompts
	sent      int
	novice    *sim.Suspendable
	mend      func()               // the store, if it is broken
	tasks     map[string]chaosTask // by container
	unhealthy map[string]bool      // containers that have lost their network
	forced    []string             // operations that may cut a task
	calming   []func()
	checks    []func()
}

func TestThePromisesHoldUnderRandomRequestsAndFaults(t *testing.T) {
	sim.EachSeed(t, 12, []uint64{107, 7100070, 7100268, 7100500, 7100723, 7101881, 7102144, 7102150, 3282499883, 3282499980, 3282500012, 3282500056, 3282500097, 3993658841}, func(t *testing.T, seed uint64) {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			w.Fake.IgnoreMissing() // drover may remove a container just as an event picks it
			c := &chaos{
				World: w, chaosRecord: newChaosRecord(w), rand: rand.New(rand.NewPCG(seed, 0)),
				prompts: newChaosPrompts(w), tasks: map[string]chaosTask{}, unhealthy: map[string]bool{},
			}
			defer func() {
				if t.Failed() {
					t.Log(c.story())
				}
			}()
			c.setUp()
			harmful := seed%3 != 2
			for step := range 70 {
				c.step(harmful)
				c.wait(700 * time.Millisecond)
				if !harmful && step%5 == 4 {
					c.rest()
				}
			}
			c.calmDown()
		})
	})
}

func (c *chaos) step(harmful bool) {
	var deck []chaosEvent
	for _, event := range chaosEvents {
		if harmful || !event.harm {
			deck = append(deck, slices.Repeat([]chaosEvent{event}, event.weight)...)
		}
	}
	c.play(oneOf(c, deck...), oneOf(c, fleetNames...))
}

func (c *chaos) play(event chaosEvent, agent string) {
	c.note("%s (%s)", event.name, agent)
	event.play(c, agent)
}

// wait lets a random time with that mean go by.
func (c *chaos) wait(mean time.Duration) {
	sim.Pass(time.Duration(c.rand.ExpFloat64() * float64(mean)))
	c.checkAlways()
}

func oneOf[T any](c *chaos, choices ...T) T { return choices[c.rand.IntN(len(choices))] }

func (c *chaos) oneIn(n int) bool { return c.rand.IntN(n) == 0 }

// atCalm has fn run when the events are over, before things settle.
func (c *chaos) atCalm(fn func()) { c.calming = append(c.calming, fn) }

// atRest has check run once things have settled.
func (c *chaos) atRest(check func()) { c.checks = append(c.checks, check) }

// asked takes the answer to a request. It may be a refusal, which is as good an answer as any.
func (c *chaos) asked(op api.Operation, err error) api.Operation {
	if api.CodeOf(err) == api.Internal {
		c.T.Errorf("a refusal has no code: %v", err)
	}
	c.noteAnswer(op, err)
	return op
}

func (c *chaos) checkAlways() {
	for id, task := range c.tasks {
		container, exists := c.Fake.Container(id)
		switch {
		case time.Now().After(task.until):
			delete(c.tasks, id)
		case !exists || container.Status != engine.Running && container.Status != engine.Paused || container.StartedAt.After(task.began):
			c.T.Fatalf("a task of %s until %v was cut: %+v", task.agent, task.until, container)
		}
	}
	runs := 0
	for _, op := range sim.Must(c.Operations.List(sim.Admin, api.OperationQuery{State: api.OpRunning})).Items {
		if op.Kind == api.KindApply || op.Kind == api.KindFleetRestart {
			runs++
		}
	}
	if twice := c.RanTwice(); runs > 1 || twice != "" {
		c.T.Fatalf("%d runs at once; %s", runs, twice)
	}
}

// rest lets every operation end and asks the model, before later requests can cover up a fault.
func (c *chaos) rest() {
	c.settle()
	c.keepsItsWord()
	c.settle()
}

func (c *chaos) settle() {
	c.note("a rest")
	sim.Pass(30 * time.Second)
	c.Until("every operation has ended", func() bool {
		return len(sim.Must(c.Operations.List(sim.Admin, api.OperationQuery{State: api.OpRunning})).Items) == 0 &&
			len(sim.Must(c.Operations.List(sim.Admin, api.OperationQuery{State: api.OpQueued})).Items) == 0
	})
	c.checkModel()
	if c.T.Failed() {
		c.T.FailNow()
	}
}

func (c *chaos) checkModel() {
	for _, history := range c.histories() {
		for _, fault := range history.faults() {
			c.T.Error(fault)
		}
	}
}

// calmDown ends the faults, and checks that every agent comes to be as it was asked to be.
func (c *chaos) calmDown() {
	c.note("the events are over")
	for _, calm := range c.calming {
		calm()
	}
	sim.Pass(5 * time.Minute)
	if c.Status().Halted {
		c.Ended(c.Fleet.Resume(sim.Admin))
	}
	c.CheckInvariants()
	c.checkModel()
	for _, agent := range c.Agents.List() {
		if agent.Busy {
			c.T.Errorf("%s is still busy: %+v", agent.Name, agent)
		}
	}
	if follows := c.Entries(api.AuditQuery{Action: api.ActionFollow}); len(follows) > 0 {
		c.T.Errorf("nobody used docker, yet drover followed: %+v", follows)
	}
	for _, check := range c.checks {
		check()
	}
	if strings.Contains(c.Logs.String(), "a bug in drover") {
		c.T.Error("something panicked")
	}
}
