package rollover_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

// eitherWay runs a test on a roll that restarts its container, and on one that replaces it.
func eitherWay(t *testing.T, test func(t *testing.T, w *sim.World)) {
	for _, way := range []string{"restarted", "replaced"} {
		t.Run(way, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", sim.XDrover(sim.RollsOver())))
				w.Fake.Behave("ann", sim.Lingering)
				if way == "replaced" {
					w.Fake.Build(sim.Image, sim.Good)
				}
				test(t, w)
			})
		})
	}
}

// rollUntilStopping returns a roll of ann that is in the middle of its stop.
func rollUntilStopping(w *sim.World) api.Operation {
	op := sim.Must(w.RollOver("ann"))
	w.Until("it is being stopped", func() bool { return strings.HasPrefix(w.Current(op).Progress, "stopping") })
	sim.Pass(time.Second)
	return op
}

func TestTheOldAgentCannotCollectItsHandoverWhileItIsStopped(t *testing.T) {
	eitherWay(t, func(t *testing.T, w *sim.World) {
		old := w.Self("ann")
		op := rollUntilStopping(w)
		_, found, err := w.Rollovers.Bootstrap(t.Context(), old)
		sim.Expect(t, "the old agent collects", sim.Must(found, err), false)
		sim.Pass(10 * time.Second)
		sim.Expect(t, "the fresh agent collects", w.Collect("ann"), sim.BootstrapText)
		w.Succeed(op, nil)
	})
}

func TestAHandoverOutlastsWhateverComesDuringTheStop(t *testing.T) {
	for name, trouble := range map[string]func(*sim.World, api.Operation){
		"a halt": func(w *sim.World, op api.Operation) {
			w.Succeed(w.Fleet.Halt(sim.Operator))
			w.Ended(op, nil)
			w.Succeed(w.Fleet.Resume(sim.Operator))
		},
		"an outage": func(w *sim.World, op api.Operation) {
			w.Fake.Down()
			w.Ended(op, nil)
			w.Crash()
			w.Fake.Up()
		},
		"a crash": func(w *sim.World, _ api.Operation) { w.Crash() },
	} {
		t.Run(name, func(t *testing.T) {
			eitherWay(t, func(t *testing.T, w *sim.World) {
				trouble(w, rollUntilStopping(w))
				sim.Pass(time.Minute)
				sim.Expect(t, "collected", w.Collect("ann"), sim.BootstrapText)
				sim.Expect(t, "a second time", w.Collect("ann"), "")
			})
		})
	}
}

// failStops has every stop fail that way, and never take effect.
func failStops(w *sim.World, failure error) {
	w.Intercept(func(call string, do func() error) error {
		if call == "Stop" {
			return failure
		}
		return do()
	})
}

func TestAHandoverIsWithdrawnIfItsStopNeverHappens(t *testing.T) {
	for name, failure := range map[string]error{"refused": api.Errorf(api.EngineRefused, "no"), "lost": engine.ErrUnknown} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", sim.XDrover(sim.RollsOver())))
				undisturbed := w.Untouched("ann")
				failStops(w, failure)
				sim.Expect(t, "the roll", w.Ended(w.RollOver("ann")).State, api.OpFailed)
				sim.Expect(t, "the old agent collects", w.Collect("ann"), "")
				sim.Pass(time.Minute)
				undisturbed()
				w.Intercept(nil)
				w.ForceRestart("ann")
				sim.Expect(t, "a later one collects", w.Collect("ann"), "")
			})
		})
	}
}

func TestAHandoverIsKeptForAStopThatRecoveryMakesLater(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.XDrover(sim.RollsOver())))
		w.Fake.Build(sim.Image, sim.Good)
		failStops(w, engine.ErrUnknown)
		sim.Expect(t, "the roll", w.Ended(w.RollOver("ann")).State, api.OpFailed)
		sim.Pass(time.Minute)
		w.Intercept(nil)
		sim.Pass(5 * time.Minute)
		sim.Expect(t, "collected", w.Collect("ann"), sim.BootstrapText)
	})
}

func TestARollWhoseAgentIsRemovedBeforeItCollectsHasNotRolledOver(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.XDrover(sim.RollsOver())))
		op := sim.Must(w.RollOver("ann"))
		sim.Pass(10 * time.Second)
		w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{Force: true}))
		sim.Expect(t, "it rolled over", w.Ended(op, nil).Result.Outcome == api.RolledOver, false)
	})
}

func TestACommandThatFailsShowsACauseThatIsOnStandardOutput(t *testing.T) {
	const cause = "Credit balance is too low"
	fail := func(w *sim.World) {
		w.Fake.Command("think", func(_ context.Context, call enginetest.Exec) int {
			sim.Must(fmt.Fprintln(call.Stdout, strings.Repeat("chatter\n", 5000)+cause))
			sim.Must(fmt.Fprintln(call.Stderr, "a warning"))
			return 1
		})
	}
	for name, settings := range map[string]string{"prompt": sim.RollsOver(), "reset": sim.RollsOver(`"reset": ["think"]`)} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				fail(w)
				w.Deploy(sim.Talker("ann", settings))
				op := sim.ExpectFailure(t, api.CommandFailed, w.Ended(w.RollOver("ann")))
				sim.ExpectText(t, sim.Must(w.Operations.Get(sim.Operator, op.ID)).Result.Logs, cause, "a warning")
				sim.Expect(t, "a viewer reads", sim.Must(w.Operations.Get(sim.Viewer, op.ID)).Result.Logs, "")
			})
		})
	}
	t.Run("message", func(t *testing.T) {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			fail(w)
			w.Deploy(sim.Talker("ann"))
			sim.ExpectText(t, sim.ExpectFailure(t, api.CommandFailed, w.Ended(w.Tell("ann", "hello"))).Result.Reply, cause)
		})
	})
}
