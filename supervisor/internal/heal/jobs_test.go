package heal_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

var restartKeys = map[string][]string{"no policy": nil, "on-failure": {`"restart": "on-failure"`}}

// failingAfter exits 2 after that long, and counts its runs.
func failingAfter(d time.Duration) (enginetest.Behaviour, *atomic.Int32) {
	runs, does := new(atomic.Int32), exitsAfter(d, 2)
	does.Starts = func(enginetest.Disk) int { runs.Add(1); return 0 }
	return does, runs
}

func TestAJobThatKeepsFailingStopsAfterThreeTries(t *testing.T) {
	for policy, keys := range restartKeys {
		for name, marks := range map[string][]string{"marked": {markedAsJob}, "it has completed before": nil} {
			t.Run(policy+", "+name, func(t *testing.T) {
				sim.Run(t, func(t *testing.T, w *sim.World) {
					w.Fake.Build(sim.Image, exitsAfter(time.Second, 0))
					w.Succeed(w.Apply(sim.Service("job", append(marks, keys...)...)))
					sim.Pass(time.Minute)
					failing, runs := failingAfter(40 * time.Second)
					w.Fake.Behave("job", failing)
					for round := range int32(2) {
						w.Ended(w.Act(api.KindStart, "job"))
						sim.Pass(time.Minute)
						w.Crash()
						sim.Pass(time.Hour)
						sim.Expect(t, "runs", runs.Load(), 3*(round+1))
						sim.Expect(t, "attention", w.Attention("job"), api.AttentionJobFailed)
					}
				})
			})
		}
	}
}

func TestAServiceThatOthersWaitToCompleteIsAJobFromItsFirstRun(t *testing.T) {
	for policy, keys := range restartKeys {
		t.Run(policy, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				failing, runs := failingAfter(40 * time.Second)
				w.Fake.Build(sim.Image, sim.Good)
				w.Fake.Build(sim.DBImage, failing)
				w.Ended(w.Apply(sim.Service("job", append(keys, `"image": "`+sim.DBImage+`"`)...),
					sim.Service("ann", sim.DependsOn("job", "service_completed_successfully"))))
				sim.Pass(time.Hour)
				sim.Expect(t, "runs", runs.Load(), 3)
				sim.Expect(t, "attention", w.Attention("job"), api.AttentionJobFailed)
			})
		})
	}
}

func TestAServiceThatOnceExitedZeroIsNoJobOnceItHasRunForLong(t *testing.T) {
	for policy, keys := range restartKeys {
		t.Run(policy, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Fake.Build(sim.Image, exitsAfter(time.Second, 0))
				w.Succeed(w.Apply(sim.Service("ann", keys...)))
				sim.Pass(time.Minute)
				w.Fake.Behave("ann", enginetest.Behaviour{})
				w.Succeed(w.Act(api.KindStart, "ann"))
				sim.Pass(2 * time.Hour)
				for range 5 {
					w.Fake.Crash("ann", 1)
					sim.Pass(time.Minute)
				}
				sim.Expect(t, "it runs", w.Runs("ann"), true)
			})
		})
	}
}
