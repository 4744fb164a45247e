package supervisor

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/usage"
)

func TestAnIdleFleetCostsAtMostSixEngineCallsAMinuteAndNoWrite(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.workingCommand()
		w.deploy(append(numbered(20), service("ann", asksIfWorking), service("off"))...)
		w.succeed(w.act(api.KindStop, "off"))
		pass(2 * time.Minute)
		w.interceptCommits(func(commit func() error) error {
			t.Error("an idle fleet wrote to the store")
			return commit()
		})
		for range 15 {
			count := w.countCalls()
			pass(time.Minute)
			if calls := count(); calls == 0 || calls > 6 {
				t.Errorf("%d calls in a minute", calls)
			}
		}
	})
}

func TestStatsAreSampledOnlyWhileSomeoneLooks(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob"))
		count := w.countCalls()
		pass(time.Minute)
		expect(t, "samples before anyone looks", count("Usage"), 0)

		first := must(w.Stats.Agent(t.Context(), "ann")).Samples
		if len(first) != 1 || first[0].CPUPercent != 10 || first[0].Memory != 64<<20 {
			t.Errorf("the first look gave %+v", first)
		}
		for range 10 {
			w.Stats.All()
			pass(usage.Interval + time.Second)
		}
		expect(t, "bob's samples", len(w.Stats.All()[1].Samples), 9)
		pass(time.Minute)
		count = w.countCalls()
		pass(10 * time.Minute)
		expect(t, "samples once nobody looks", count("Usage"), 0)
	})
}

func TestReadsNeverWaitOnTheEngineAndShowDriftAsItHappens(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.fake.Build(image, good)
		pass(time.Second)
		count := w.countCalls()
		if drift := w.Agents.List()[0].Drift; drift == nil || *drift != api.ImageDrift {
			t.Errorf("drift: %v", drift)
		}
		expect(t, "state", w.agent("ann").State, api.StateRunning)
		expect(t, "the engine is shown as well", w.Status().Engine.OK, true)
		expect(t, "engine calls", count(), 0)
	})
}
