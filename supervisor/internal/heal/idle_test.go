package heal_test

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
	"github.com/drover/drover/supervisor/internal/stats"
)

func TestAnIdleFleetCostsAtMostSixEngineCallsAMinuteAndNoWrite(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.WorkingCommand()
		w.Deploy(append(sim.Numbered(20), sim.Service("ann", sim.AsksIfWorking), sim.Service("off"))...)
		w.Succeed(w.Act(api.KindStop, "off"))
		sim.Pass(2 * time.Minute)
		w.InterceptCommits(func(commit func() error) error {
			t.Error("an idle fleet wrote to the store")
			return commit()
		})
		for range 15 {
			count := w.CountCalls()
			sim.Pass(time.Minute)
			if calls := count(); calls == 0 || calls > 6 {
				t.Errorf("%d calls in a minute", calls)
			}
		}
	})
}

func TestStatsAreSampledOnlyWhileSomeoneLooks(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob"))
		count := w.CountCalls()
		sim.Pass(time.Minute)
		sim.Expect(t, "samples before anyone looks", count("Usage"), 0)

		first := sim.Must(w.Stats.Agent(t.Context(), "ann")).Samples
		if len(first) != 1 || first[0].CPUPercent != 10 || first[0].Memory != 64<<20 {
			t.Errorf("the first look gave %+v", first)
		}
		for range 10 {
			w.Stats.All()
			sim.Pass(stats.Interval + time.Second)
		}
		sim.Expect(t, "bob's samples", len(w.Stats.All()[1].Samples), 9)
		sim.Pass(time.Minute)
		count = w.CountCalls()
		sim.Pass(10 * time.Minute)
		sim.Expect(t, "samples once nobody looks", count("Usage"), 0)
	})
}

func TestReadsNeverWaitOnTheEngineAndShowDriftAsItHappens(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.Build(sim.Image, sim.Good)
		sim.Pass(time.Second)
		count := w.CountCalls()
		if drift := w.Agents.List()[0].Drift; drift == nil || *drift != api.ImageDrift {
			t.Errorf("drift: %v", drift)
		}
		sim.Expect(t, "state", w.Agent("ann").State, api.StateRunning)
		sim.Expect(t, "the engine is shown as well", w.Status().Engine.OK, true)
		sim.Expect(t, "engine calls", count(), 0)
	})
}
