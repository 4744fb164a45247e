package drain_test

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
)

var suspends = sim.XDrover(`"drain": ["suspend"]`, `"undrain": ["resume"]`, `"busy_every": "20s"`, `"drain_timeout": "2m"`)

func TestADrainCommandIsRepeatedAtItsPaceUntilItSucceeds(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		s := w.Suspendable()
		w.Deploy(sim.Service("ann", suspends))
		s.Working.Store(true)
		undisturbed := w.Untouched("ann")
		op := sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(50 * time.Second)
		undisturbed()
		sim.Expect(t, "tries", s.Drains.Load(), 3)
		sim.ExpectText(t, w.Current(op).Progress, "its drain command exited 1")
		s.Working.Store(false)
		w.Succeed(op, nil)
	})
}

func TestADrainIsRenewedWhileTheWaitLasts(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		s := w.Suspendable()
		w.Deploy(sim.Service("ann", suspends), sim.Service("bob", sim.WithAPI, sim.DependsOn("ann", "service_started")))
		w.SayBusy("bob")
		op := sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(70 * time.Second)
		sim.Expect(t, "drains", s.Drains.Load(), 4)
		w.SayIdle("bob")
		w.Succeed(op, nil)
	})
}

func TestUndrainRunsHoweverADrainEnds(t *testing.T) {
	waiting := func(w *sim.World, s *sim.Suspendable) api.Operation {
		s.Working.Store(true)
		op := sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(time.Second)
		return op
	}
	for name, drain := range map[string]func(*sim.World, *sim.Suspendable){
		"a time-out": func(w *sim.World, s *sim.Suspendable) { sim.ExpectFailure(w.T, api.Busy, w.Ended(waiting(w, s), nil)) },
		"a cancel":   func(w *sim.World, s *sim.Suspendable) { sim.Must(w.Operations.Cancel(sim.Admin, waiting(w, s).ID)) },
		"a halt": func(w *sim.World, s *sim.Suspendable) {
			waiting(w, s)
			sim.HaltThenResume(w)
		},
		"a new container": func(w *sim.World, _ *sim.Suspendable) {
			w.Fake.Build(sim.Image, sim.Good)
			w.Succeed(w.Upgrade())
		},
		"a rollback": func(w *sim.World, _ *sim.Suspendable) {
			w.Fake.Build(sim.Image, sim.Broken)
			w.Ended(w.Upgrade())
		},
		"a stop, and a start after a boot": func(w *sim.World, _ *sim.Suspendable) {
			w.Succeed(w.Act(api.KindStop, "ann"))
			w.Crash()
			w.Succeed(w.Act(api.KindStart, "ann"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				s := w.Suspendable()
				w.Deploy(sim.Service("ann", suspends))
				drain(w, s)
				sim.Pass(5 * time.Second)
				sim.Expect(t, "it was drained", s.Drains.Load() > 0, true)
				sim.Expect(t, "it still is", s.Drained.Load(), false)
				count := w.CountCalls()
				sim.Pass(10 * time.Minute)
				sim.Expect(t, "commands at rest", count("ExecRun"), 0)
			})
		})
	}
}

func TestAnUndrainThatKeepsFailingAsksForAPerson(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.XDrover(`"drain": ["/agent", "exit", "0"]`, `"undrain": ["/agent", "test", "/mended"]`)))
		w.Succeed(w.Act(api.KindRestart, "ann"))
		sim.Pass(time.Minute)
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionStillDrained)
		w.Fake.WriteFile("ann", "/mended", "yes")
		sim.Pass(2 * time.Minute)
		sim.Expect(t, "attention", w.Attention("ann"), "")
	})
}

func TestCutAnywhereAnAgentIsNotLeftDrained(t *testing.T) {
	sim.CutEverywhere(t, api.KindFleetRestart, func(t *testing.T, w *sim.World, c sim.Cut) (sim.Request, sim.Check) {
		s := w.Suspendable()
		w.Deploy(sim.Service("ann", suspends))
		w.Fake.Build(sim.Image, sim.Broken)
		return w.Upgrade, func(api.Operation, bool) {
			sim.Expect(t, "it runs", w.Runs("ann"), true)
			sim.Expect(t, "it is drained", s.Drained.Load(), false)
		}
	})
}
