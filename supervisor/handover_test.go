package supervisor

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
)

// eitherWay runs a test on a roll that restarts its container, and on one that replaces it.
func eitherWay(t *testing.T, test func(t *testing.T, w *world)) {
	for _, way := range []string{"restarted", "replaced"} {
		t.Run(way, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", xDrover(rollsOver())))
				w.fake.Behave("ann", lingering)
				if way == "replaced" {
					w.fake.Build(image, good)
				}
				test(t, w)
			})
		})
	}
}

// rollUntilStopping returns a roll of ann that is in the middle of its stop.
func (w *world) rollUntilStopping() api.Operation {
	op := must(w.rollOver("ann"))
	w.until("it is being stopped", func() bool { return strings.HasPrefix(w.current(op).Progress, "stopping") })
	pass(time.Second)
	return op
}

func TestTheOldAgentCannotCollectItsHandoverWhileItIsStopped(t *testing.T) {
	eitherWay(t, func(t *testing.T, w *world) {
		old := w.self("ann")
		op := w.rollUntilStopping()
		_, found, err := w.Rollovers.Bootstrap(t.Context(), old)
		expect(t, "the old agent collects", must(found, err), false)
		pass(10 * time.Second)
		expect(t, "the fresh agent collects", w.collect("ann"), bootstrapText)
		w.succeed(op, nil)
	})
}

func TestAHandoverOutlastsWhateverComesDuringTheStop(t *testing.T) {
	for name, trouble := range map[string]func(*world, api.Operation){
		"a halt": func(w *world, op api.Operation) {
			w.succeed(w.Halt.Halt(operator))
			w.ended(op, nil)
			w.succeed(w.Halt.Resume(operator))
		},
		"an outage": func(w *world, op api.Operation) {
			w.fake.Down()
			w.ended(op, nil)
			w.crash()
			w.fake.Up()
		},
		"a crash": func(w *world, _ api.Operation) { w.crash() },
	} {
		t.Run(name, func(t *testing.T) {
			eitherWay(t, func(t *testing.T, w *world) {
				trouble(w, w.rollUntilStopping())
				pass(time.Minute)
				expect(t, "collected", w.collect("ann"), bootstrapText)
				expect(t, "a second time", w.collect("ann"), "")
			})
		})
	}
}

// failStops has every stop fail that way, and never take effect.
func (w *world) failStops(failure error) {
	w.intercept(func(call string, do func() error) error {
		if call == "Stop" {
			return failure
		}
		return do()
	})
}

func TestAHandoverIsWithdrawnIfItsStopNeverHappens(t *testing.T) {
	for name, failure := range map[string]error{"refused": api.Errorf(api.EngineRefused, "no"), "lost": engine.ErrUnknown} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", xDrover(rollsOver())))
				undisturbed := w.untouched("ann")
				w.failStops(failure)
				expect(t, "the roll", w.ended(w.rollOver("ann")).State, api.OpFailed)
				expect(t, "the old agent collects", w.collect("ann"), "")
				pass(time.Minute)
				undisturbed()
				w.intercept(nil)
				w.forceRestart("ann")
				expect(t, "a later one collects", w.collect("ann"), "")
			})
		})
	}
}

func TestAHandoverIsKeptForAStopThatRecoveryMakesLater(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", xDrover(rollsOver())))
		w.fake.Build(image, good)
		w.failStops(engine.ErrUnknown)
		expect(t, "the roll", w.ended(w.rollOver("ann")).State, api.OpFailed)
		pass(time.Minute)
		w.intercept(nil)
		pass(5 * time.Minute)
		expect(t, "collected", w.collect("ann"), bootstrapText)
	})
}

func TestARollWhoseAgentIsRemovedBeforeItCollectsHasNotRolledOver(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", xDrover(rollsOver())))
		op := must(w.rollOver("ann"))
		pass(10 * time.Second)
		w.succeed(w.Agents.Delete(admin, "ann", api.DeleteRequest{Force: true}))
		expect(t, "it rolled over", w.ended(op, nil).Result.Outcome == api.RolledOver, false)
	})
}

func TestACommandThatFailsShowsACauseThatIsOnStandardOutput(t *testing.T) {
	const cause = "Credit balance is too low"
	fail := func(w *world) {
		w.fake.Command("think", func(_ context.Context, call enginetest.Exec) int {
			must(fmt.Fprintln(call.Stdout, strings.Repeat("chatter\n", 5000)+cause))
			must(fmt.Fprintln(call.Stderr, "a warning"))
			return 1
		})
	}
	for name, settings := range map[string]string{"prompt": rollsOver(), "reset": rollsOver(`"reset": ["think"]`)} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				fail(w)
				w.deploy(talker("ann", settings))
				op := expectFailure(t, api.CommandFailed, w.ended(w.rollOver("ann")))
				expectText(t, must(w.Operations.Get(operator, op.ID)).Result.Logs, cause, "a warning")
				expect(t, "a viewer reads", must(w.Operations.Get(viewer, op.ID)).Result.Logs, "")
			})
		})
	}
	t.Run("message", func(t *testing.T) {
		inWorld(t, func(t *testing.T, w *world) {
			fail(w)
			w.deploy(talker("ann"))
			expectText(t, expectFailure(t, api.CommandFailed, w.ended(w.tell("ann", "hello"))).Result.Reply, cause)
		})
	})
}
