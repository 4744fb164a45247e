package supervisor_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/sim"
)

// How late the calls may land that only checkpoints make. As with a start, recovery assumes that a pause lands before
// a later unpause. A worker that goes on must be killed in time, however slow it is.
var dataLateness = map[string][]time.Duration{
	"StartWorker": {20 * time.Second}, "Pause": {2 * sim.Latency}, "Unpause": nil, "RemoveWorker": nil, "commit": nil,
	sim.CallFirstPass: nil, sim.CallSecondPass: {time.Second}, sim.CallCommit: {sim.Latency, time.Second}, sim.CallSave: {sim.Latency, time.Second},
	sim.CallHalfRestore: {sim.Latency, time.Second}, sim.CallRestore: {time.Second}, sim.CallSync: nil,
}

// leavesATrace reports whether dying at a point differs from dying at the one before it.
func leavesATrace(point string) bool {
	moment, call, _ := strings.Cut(point, " ")
	late, writes := dataLateness[call]
	return sim.AllCuts || sim.Lateness[call] != nil || writes && (moment == "after" || late != nil)
}

// cutsAt returns the ways to die at the nth point. Unless all are asked for, the points take turns at them.
func cutsAt(n int, point string) []sim.Cut {
	moment, call, _ := strings.Cut(point, " ")
	cuts := []sim.Cut{{N: n}, {N: n, Reboot: true}, {N: n, Prune: true}}
	if moment == "before" {
		cuts = cuts[:1]
		for _, late := range slices.Concat(sim.Lateness[call], dataLateness[call]) {
			cuts = append(cuts, sim.Cut{N: n, Late: late})
		}
	}
	switch {
	case sim.AllCuts, point == "after Start", point == "after Pause":
		return cuts
	case moment == "before": // with nothing late, it is the point before
		cuts = cuts[1:]
	}
	return cuts[n%len(cuts):][:1]
}

type dataScenario func(t *testing.T, w *sim.DataWorld, c sim.Cut) (sim.Request, sim.Check)

// cutWithData is sim.CutEverywhere with diaries, the worker's calls and prunes.
func cutWithData(t *testing.T, kind api.Kind, play dataScenario) {
	cutWithWorkers(t, kind, 1, func(t *testing.T, plain *sim.World, c sim.Cut) (sim.Request, sim.Check) {
		w := sim.WithDiaries(plain)
		ask, check := play(t, w, c)
		return ask, func(op api.Operation, accepted bool) {
			if accepted {
				check(op, accepted)
			}
			w.CheckDataNow()
			w.CheckNothingLost()
		}
	})
}

// cutWithWorkers plays a scenario at every point or, unless all are asked for, at every nth.
func cutWithWorkers(t *testing.T, kind api.Kind, nth int, withChecks sim.Scenario) {
	t.Parallel()
	var mu sync.Mutex
	var points []string
	sim.PlayCut(t, kind, sim.Cut{Counts: func(point string) bool { // uncut, to learn the points
		mu.Lock()
		defer mu.Unlock()
		if leavesATrace(point) {
			points = append(points, point)
		}
		return false
	}}, withChecks)
	sim.Expect(t, "the scenario has several points", len(points) > 8, true)
	for n, point := range points {
		for _, c := range cutsAt(n, point) {
			if c.Counts = leavesATrace; !t.Failed() && (sim.AllCuts || n%nth == 0) {
				sim.PlayCut(t, kind, c, withChecks)
			}
		}
	}
}

func TestCutAnywhereAFailingUpgradeEndsOnTheOldData(t *testing.T) {
	cutWithData(t, api.KindFleetRestart, func(t *testing.T, w *sim.DataWorld, c sim.Cut) (sim.Request, sim.Check) {
		old := w.Begin(sim.Quick, `"restart": "always"`)
		w.Ship(sim.Broken)
		return w.Upgrade, func(op api.Operation, _ bool) {
			w.WantRunning("ann", old)
			sim.ExpectState(t, op, api.OpFailed)
			sim.Expect(t, "it has the new release's data", strings.Contains(w.Diary("ann"), "v2"), false)
		}
	})
}

func TestCutAnywhereAPassingUpgradeCanBeRolledBackWithItsData(t *testing.T) {
	cutWithData(t, api.KindFleetRestart, func(t *testing.T, w *sim.DataWorld, c sim.Cut) (sim.Request, sim.Check) {
		old := w.Begin(sim.Quick)
		next := w.Ship(sim.Good)
		return w.Upgrade, func(op api.Operation, _ bool) {
			w.WantRunning("ann", next)
			sim.ExpectState(t, op, api.OpSucceeded)
			w.Succeed(w.RollBackWithData("ann"))
			w.WantRunning("ann", old)
		}
	})
}

func TestCutAnywhereAFailingTakeoverGivesTheDataBack(t *testing.T) {
	cutWithData(t, api.KindApply, func(t *testing.T, w *sim.DataWorld, c sim.Cut) (sim.Request, sim.Check) {
		w.Ship(sim.Good)
		theirs := w.DockerRun("ann", sim.DiaryVolumes("ann"), `"restart": "always"`)
		w.Ship(sim.Broken)
		req := sim.Project(sim.Diarist("ann", sim.Quick))
		req.Takeover = true
		return func() (api.Operation, error) { return w.Fleet.Apply(sim.Admin, req) }, func(op api.Operation, _ bool) {
			sim.ExpectState(t, op, api.OpFailed)
			sim.Expect(t, "it has the new release's data", strings.Contains(w.Diary("ann"), "v2"), false)
			if !c.Prune {
				sim.Expect(t, "their container runs", w.Runs("ann") && w.Container("ann").ID == theirs, true)
			}
		}
	})
}

func TestCutAnywhereAFailingFirstStartIsSavedAndNotRewound(t *testing.T) {
	cutWithData(t, api.KindApply, func(t *testing.T, w *sim.DataWorld, c sim.Cut) (sim.Request, sim.Check) {
		w.Note("ann", "from before")
		w.Ship(sim.Broken)
		return func() (api.Operation, error) { return w.Apply(sim.Diarist("ann", sim.Quick, `"restart": "no"`)) }, func(op api.Operation, _ bool) {
			sim.ExpectState(t, op, api.OpFailed)
			saved := w.Saved("ann")
			sim.ExpectText(t, w.Diary("ann"), "from before; v1 ")
			sim.Expect(t, "its first checkpoint", w.DiaryIn("ann", saved[len(saved)-1].ID), "from before; ")
		}
	})
}

func TestCutAnywhereARollbackWithDataEndsOnThePreviousData(t *testing.T) {
	cutWithData(t, api.KindRollback, func(t *testing.T, w *sim.DataWorld, c sim.Cut) (sim.Request, sim.Check) {
		old := w.Begin(sim.Quick)
		w.Ship(sim.Good)
		w.Succeed(w.Upgrade())
		return func() (api.Operation, error) { return w.RollBackWithData("ann") }, func(op api.Operation, _ bool) {
			w.WantRunning("ann", old)
			sim.ExpectState(t, op, api.OpSucceeded)
		}
	})
}

func TestCutAnywhereARestoreEndsOnTheCheckpoint(t *testing.T) {
	for _, how := range []string{"whole", "by path", "stopped"} {
		t.Run(how, func(t *testing.T) {
			cutWithData(t, api.KindRestore, func(t *testing.T, w *sim.DataWorld, c sim.Cut) (sim.Request, sim.Check) {
				w.Begin(sim.Quick)
				id := w.Succeed(w.Checkpoint("ann")).Result.Checkpoint
				w.Note("ann", "wrecked")
				w.Disk("ann").Write("/data/memory", "learned since")
				paths, memory := []string(nil), ""
				switch how {
				case "by path":
					paths, memory = []string{"/data/diary", "/state/diary"}, "learned since"
				case "stopped":
					w.Succeed(w.Act(api.KindStop, "ann"))
				}
				return func() (api.Operation, error) { return w.Restore("ann", id, paths...) }, func(op api.Operation, _ bool) {
					sim.ExpectState(t, op, api.OpSucceeded)
					sim.Expect(t, "it runs", w.Runs("ann"), how != "stopped")
					sim.Expect(t, "it is wrecked", strings.Contains(w.Diary("ann"), "wrecked"), false)
					sim.ExpectText(t, w.Diary("ann"), w.DiaryIn("ann", id))
					sim.Expect(t, "its memory", w.Disk("ann").Read("/data/memory"), memory)
					if how == "stopped" && c.Prune {
						return // with the new container went the sign that it was done, so it may have been done again
					}
					if r := op.Result.Restored; r == nil || r.Checkpoint != id || !strings.Contains(w.DiaryIn("ann", r.Displaced), "wrecked") {
						t.Errorf("the result says %+v", r)
					}
				}
			})
		})
	}
}

func TestCutAnywhereALiveCheckpointIsTakenOnceAndLeavesNoPause(t *testing.T) {
	cutWithData(t, api.KindCheckpoint, func(t *testing.T, w *sim.DataWorld, c sim.Cut) (sim.Request, sim.Check) {
		w.Begin(sim.Quick)
		before := w.Container("ann")
		return func() (api.Operation, error) { return w.Checkpoint("ann") }, func(op api.Operation, _ bool) {
			sim.ExpectState(t, op, api.OpSucceeded)
			sim.Expect(t, "manual checkpoints", strings.Count(w.Reasons("ann"), "manual"), 1)
			sim.Expect(t, "the result", op.Result.Checkpoint, w.Saved("ann")[0].ID)
			if now := w.Container("ann"); now.Status != engine.Running || !c.Reboot && !now.StartedAt.Equal(before.StartedAt) {
				t.Errorf("ann was %+v and is %+v", before, now)
			}
		}
	})
}
