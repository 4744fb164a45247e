package vitals_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestABusyCommandThatCannotRunGetsNoAgentRestartedAsStuck(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Switchable("busy", 127)
		w.Deploy(sim.Service("ann", sim.XDrover(limitBusy, `"busy": ["busy"]`)))
		defer w.Untouched("ann")()
		sim.Pass(time.Hour)
	})
}

func TestABusyCommandThatCannotRunDoesNotEndTheProbing(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Switchable("busy", 127)
		probe := w.Switchable("probe", 0)
		w.Deploy(sim.Service("ann", sim.XDrover(probed, `"busy": ["busy"]`)))
		sim.Pass(11 * time.Minute)
		sim.Expect(t, "probes, with the gate's", probe.Runs.Load(), 3)
	})
}

func TestATaskIsCutForFailedProbesOnlyIfOneMoreFails(t *testing.T) {
	for want, exit := range map[string]int32{"": 0, "probe_failed": 1} {
		t.Run(fmt.Sprint("it exits ", exit), func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				s := w.Suspendable()
				var outage, failures atomic.Int32
				w.Fake.Command("probe", func(context.Context, enginetest.Exec) int {
					if outage.Load() != 0 && failures.Add(1) == 2 {
						w.SayBusy("ann") // a task begins beside it
					}
					if s.Drained.Load() {
						return 2
					}
					return int(outage.Load())
				})
				w.Deploy(sim.Service("ann", sim.XDrover(probed, `"drain": ["suspend"], "undrain": ["resume"], "drain_timeout": "2m"`)))
				outage.Store(1)
				sim.Pass(12*time.Minute - 10*time.Second)
				sim.Expect(t, "waiting for it", len(w.Agent("ann").Waiting), 1)
				outage.Store(exit)
				sim.Pass(30 * time.Second)
				sim.Expect(t, "restarted for", restartedFor(w, "ann"), want)
				sim.Expect(t, "its task goes on", w.Agent("ann").Busy, exit == 0)
				sim.Expect(t, "it refuses work", s.Drained.Load(), false)
			})
		})
	}
}

func TestAMaxMemoryBelowWhatAFreshAgentNeedsGetsOneRestartAndThenAPerson(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.XDrover(`"max_memory": "32m"`)))
		sim.Pass(time.Hour)
		w.Crash()
		sim.Pass(time.Hour)
		sim.Expect(t, "restarted for", restartedFor(w, "ann"), "max_memory")
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionMemoryLimit)
		sim.ExpectText(t, w.Agent("ann").Attention.Message, "64MiB", "32MiB")

		w.Succeed(w.Apply(sim.Service("ann", sim.XDrover(limitMemory))))
		for range 2 { // a leak is still mended, however often
			sim.Pass(10 * time.Minute)
			w.Fake.Leak("ann", 1<<30)
		}
		sim.Pass(10 * time.Minute)
		sim.Expect(t, "restarted for", restartedFor(w, "ann"), "max_memory max_memory max_memory")
		sim.Expect(t, "attentions", w.Audited("ann", api.ActionAttention), "raised cleared")
	})
}

func TestAMaxMemoryThatCannotBeMeasuredNeedsAPerson(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.MeasureNoMemory()
		w.Deploy(sim.Service("ann", sim.XDrover(limitMemory)))
		defer w.Untouched("ann")()
		sim.Pass(time.Hour)
		sim.Expect(t, "attentions", w.Audited("ann", api.ActionAttention), "raised")
		sim.ExpectText(t, w.Agent("ann").Attention.Message, "measures no memory")
	})
}
