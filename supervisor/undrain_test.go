package supervisor

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
)

// suspendable is an agent whose drain lives in its data, and so outlasts its container.
type suspendable struct {
	drained, working atomic.Bool
	drains           atomic.Int32
}

var suspends = xDrover(`"drain": ["suspend"]`, `"undrain": ["resume"]`, `"busy_every": "20s"`, `"drain_timeout": "2m"`)

func (w *world) suspendable() *suspendable {
	s := &suspendable{}
	w.fake.Command("suspend", func(context.Context, enginetest.Exec) int {
		s.drains.Add(1)
		s.drained.Store(true)
		if s.working.Load() {
			return 1
		}
		return 0
	})
	w.fake.Command("resume", func(context.Context, enginetest.Exec) int {
		s.drained.Store(false)
		return 0
	})
	return s
}

func TestADrainCommandIsRepeatedAtItsPaceUntilItSucceeds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		s := w.suspendable()
		w.deploy(service("ann", suspends))
		s.working.Store(true)
		undisturbed := w.untouched("ann")
		op := must(w.act(api.KindRestart, "ann"))
		pass(50 * time.Second)
		undisturbed()
		expect(t, "tries", s.drains.Load(), 3)
		expectText(t, w.current(op).Progress, "its drain command exited 1")
		s.working.Store(false)
		w.succeed(op, nil)
	})
}

func TestADrainIsRenewedWhileTheWaitLasts(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		s := w.suspendable()
		w.deploy(service("ann", suspends), service("bob", withAPI, dependsOn("ann", "service_started")))
		w.sayBusy("bob")
		op := must(w.act(api.KindRestart, "ann"))
		pass(70 * time.Second)
		expect(t, "drains", s.drains.Load(), 4)
		w.sayIdle("bob")
		w.succeed(op, nil)
	})
}

func TestUndrainRunsHoweverADrainEnds(t *testing.T) {
	waiting := func(w *world, s *suspendable) api.Operation {
		s.working.Store(true)
		op := must(w.act(api.KindRestart, "ann"))
		pass(time.Second)
		return op
	}
	for name, drain := range map[string]func(*world, *suspendable){
		"a time-out": func(w *world, s *suspendable) { expectFailure(w.t, api.Busy, w.ended(waiting(w, s), nil)) },
		"a cancel":   func(w *world, s *suspendable) { must(w.Operations.Cancel(admin, waiting(w, s).ID)) },
		"a halt": func(w *world, s *suspendable) {
			waiting(w, s)
			haltThenResume(w)
		},
		"a new container": func(w *world, _ *suspendable) {
			w.fake.Build(image, good)
			w.succeed(w.upgrade())
		},
		"a rollback": func(w *world, _ *suspendable) {
			w.fake.Build(image, broken)
			w.ended(w.upgrade())
		},
		"a stop, and a start after a boot": func(w *world, _ *suspendable) {
			w.succeed(w.act(api.KindStop, "ann"))
			w.crash()
			w.succeed(w.act(api.KindStart, "ann"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				s := w.suspendable()
				w.deploy(service("ann", suspends))
				drain(w, s)
				pass(5 * time.Second)
				expect(t, "it was drained", s.drains.Load() > 0, true)
				expect(t, "it still is", s.drained.Load(), false)
				count := w.countCalls()
				pass(10 * time.Minute)
				expect(t, "commands at rest", count("ExecRun"), 0)
			})
		})
	}
}

func TestAnUndrainThatKeepsFailingAsksForAPerson(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", xDrover(`"drain": ["/agent", "exit", "0"]`, `"undrain": ["/agent", "test", "/mended"]`)))
		w.succeed(w.act(api.KindRestart, "ann"))
		pass(time.Minute)
		expect(t, "attention", w.attention("ann"), api.AttentionStillDrained)
		w.fake.WriteFile("ann", "/mended", "yes")
		pass(2 * time.Minute)
		expect(t, "attention", w.attention("ann"), "")
	})
}

func TestCutAnywhereAnAgentIsNotLeftDrained(t *testing.T) {
	cutEverywhere(t, api.KindFleetRestart, func(t *testing.T, w *world, c cut) (request, check) {
		s := w.suspendable()
		w.deploy(service("ann", suspends))
		w.fake.Build(image, broken)
		return w.upgrade, func(api.Operation, bool) {
			expect(t, "it runs", w.runs("ann"), true)
			expect(t, "it is drained", s.drained.Load(), false)
		}
	})
}
