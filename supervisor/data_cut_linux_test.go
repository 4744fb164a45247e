package supervisor

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
)

// How late the calls may land that only checkpoints make. As with a start, recovery assumes that a pause lands before
// a later unpause. A worker that goes on must be killed in time, however slow it is.
var dataLateness = map[string][]time.Duration{
	"StartWorker": {20 * time.Second}, "Pause": {2 * latency}, "Unpause": nil, "RemoveWorker": nil, "commit": nil,
	callFirstPass: nil, callSecondPass: {time.Second}, callCommit: {latency, time.Second}, callSave: {latency, time.Second},
	callHalfRestore: {latency, time.Second}, callRestore: {time.Second}, callClearMarker: {latency, time.Second},
}

// allCuts plays every way to die at every point, which takes minutes.
var allCuts = os.Getenv("DROVER_ALL_CUTS") != ""

// leavesATrace reports whether dying at a point differs from dying at the one before it.
func leavesATrace(point string) bool {
	moment, call, _ := strings.Cut(point, " ")
	late, writes := dataLateness[call]
	return allCuts || lateness[call] != nil || writes && (moment == "after" || late != nil)
}

// cutsAt returns the ways to die at the nth point. Unless all are asked for, the points take turns at them.
func cutsAt(n int, point string) []cut {
	moment, call, _ := strings.Cut(point, " ")
	cuts := []cut{{n: n}, {n: n, reboot: true}, {n: n, prune: true}}
	if moment == "before" {
		cuts = cuts[:1]
		for _, late := range slices.Concat(lateness[call], dataLateness[call]) {
			cuts = append(cuts, cut{n: n, late: late})
		}
	}
	switch {
	case allCuts, point == "after Start", point == "after Pause":
		return cuts
	case moment == "before": // with nothing late, it is the point before
		cuts = cuts[1:]
	}
	return cuts[n%len(cuts):][:1]
}

type dataScenario func(t *testing.T, w *dataWorld, c cut) (request, check)

// cutWithData is cutEverywhere with diaries, the worker's calls and prunes.
func cutWithData(t *testing.T, kind api.Kind, play dataScenario) {
	t.Parallel()
	withChecks := func(t *testing.T, plain *world, c cut) (request, check) {
		w := withDiaries(plain)
		ask, check := play(t, w, c)
		return ask, func(op api.Operation, accepted bool) {
			if accepted {
				check(op, accepted)
			}
			w.checkDataNow()
			w.checkNothingLost()
		}
	}
	var mu sync.Mutex
	var points []string
	playCut(t, kind, cut{counts: func(point string) bool { // uncut, to learn the points
		mu.Lock()
		defer mu.Unlock()
		if leavesATrace(point) {
			points = append(points, point)
		}
		return false
	}}, withChecks)
	expect(t, "the scenario has several points", len(points) > 8, true)
	for n, point := range points {
		for _, c := range cutsAt(n, point) {
			if c.counts = leavesATrace; !t.Failed() {
				playCut(t, kind, c, withChecks)
			}
		}
	}
}

// quick keeps gates short, and with them the number of calls.
var quick = xDrover(`"checkpoint": true`, `"min_uptime": "100ms"`)

func expectState(t *testing.T, op api.Operation, want api.OpState) {
	t.Helper()
	if op.State != want {
		t.Errorf("the %s is %s (%s), want it %s: %v", op.Kind, op.State, outcomes(op), want, op.Error)
	}
}

func TestCutAnywhereAFailingUpgradeEndsOnTheOldData(t *testing.T) {
	cutWithData(t, api.KindFleetRestart, func(t *testing.T, w *dataWorld, c cut) (request, check) {
		old := w.begin(quick, `"restart": "always"`)
		w.ship(broken)
		return w.upgrade, func(op api.Operation, _ bool) {
			w.wantRunning("ann", old)
			expectState(t, op, api.OpFailed)
			expect(t, "it has the new release's data", strings.Contains(w.diary("ann"), "v2"), false)
		}
	})
}

func TestCutAnywhereAPassingUpgradeCanBeRolledBackWithItsData(t *testing.T) {
	cutWithData(t, api.KindFleetRestart, func(t *testing.T, w *dataWorld, c cut) (request, check) {
		old := w.begin(quick)
		next := w.ship(good)
		return w.upgrade, func(op api.Operation, _ bool) {
			w.wantRunning("ann", next)
			expectState(t, op, api.OpSucceeded)
			w.succeed(w.rollBackWithData("ann"))
			w.wantRunning("ann", old)
		}
	})
}

func TestCutAnywhereAFailingTakeoverGivesTheDataBack(t *testing.T) {
	cutWithData(t, api.KindApply, func(t *testing.T, w *dataWorld, c cut) (request, check) {
		w.ship(good)
		theirs := w.dockerRun("ann", diaryVolumes("ann"), `"restart": "always"`)
		w.ship(broken)
		req := project(diarist("ann", quick))
		req.Takeover = true
		return func() (api.Operation, error) { return w.Fleet.Apply(admin, req) }, func(op api.Operation, _ bool) {
			expectState(t, op, api.OpFailed)
			expect(t, "it has the new release's data", strings.Contains(w.diary("ann"), "v2"), false)
			if !c.prune {
				expect(t, "their container runs", w.runs("ann") && w.container("ann").ID == theirs, true)
			}
		}
	})
}

func TestCutAnywhereAFailingFirstCreateLeavesTheDataThatWasThere(t *testing.T) {
	cutWithData(t, api.KindApply, func(t *testing.T, w *dataWorld, c cut) (request, check) {
		w.note("ann", "from before")
		w.ship(broken)
		return func() (api.Operation, error) { return w.apply(diarist("ann", quick, `"restart": "no"`)) }, func(op api.Operation, _ bool) {
			expectState(t, op, api.OpFailed)
			expect(t, "its data", w.diary("ann"), "from before; ")
		}
	})
}

func TestCutAnywhereARollbackWithDataEndsOnThePreviousData(t *testing.T) {
	cutWithData(t, api.KindRollback, func(t *testing.T, w *dataWorld, c cut) (request, check) {
		old := w.begin(quick)
		w.ship(good)
		w.succeed(w.upgrade())
		return func() (api.Operation, error) { return w.rollBackWithData("ann") }, func(op api.Operation, _ bool) {
			w.wantRunning("ann", old)
			expectState(t, op, api.OpSucceeded)
		}
	})
}

func TestCutAnywhereARestoreEndsOnTheCheckpoint(t *testing.T) {
	for _, how := range []string{"whole", "by path", "stopped"} {
		t.Run(how, func(t *testing.T) {
			cutWithData(t, api.KindRestore, func(t *testing.T, w *dataWorld, c cut) (request, check) {
				w.begin(quick)
				id := w.succeed(w.checkpoint("ann")).Result.Checkpoint
				w.note("ann", "wrecked")
				w.disk("ann").Write("/data/memory", "learned since")
				paths, memory := []string(nil), ""
				switch how {
				case "by path":
					paths, memory = []string{"/data/diary", "/state/diary"}, "learned since"
				case "stopped":
					w.succeed(w.act(api.KindStop, "ann"))
				}
				return func() (api.Operation, error) { return w.restore("ann", id, paths...) }, func(op api.Operation, _ bool) {
					expectState(t, op, api.OpSucceeded)
					expect(t, "it runs", w.runs("ann"), how != "stopped")
					expect(t, "it is wrecked", strings.Contains(w.diary("ann"), "wrecked"), false)
					expectText(t, w.diary("ann"), w.diaryIn("ann", id))
					expect(t, "its memory", w.disk("ann").Read("/data/memory"), memory)
					if how == "stopped" && c.prune {
						return // with the new container went the sign that it was done, so it may have been done again
					}
					if r := op.Result.Restored; r == nil || r.Checkpoint != id || !strings.Contains(w.diaryIn("ann", r.Displaced), "wrecked") {
						t.Errorf("the result says %+v", r)
					}
				}
			})
		})
	}
}

func TestCutAnywhereALiveCheckpointIsTakenOnceAndLeavesNoPause(t *testing.T) {
	cutWithData(t, api.KindCheckpoint, func(t *testing.T, w *dataWorld, c cut) (request, check) {
		w.begin(quick)
		before := w.container("ann")
		return func() (api.Operation, error) { return w.checkpoint("ann") }, func(op api.Operation, _ bool) {
			expectState(t, op, api.OpSucceeded)
			expect(t, "manual checkpoints", strings.Count(w.reasons("ann"), "manual"), 1)
			expect(t, "the result", op.Result.Checkpoint, w.saved("ann")[0].ID)
			if now := w.container("ann"); now.Status != engine.Running || !c.reboot && !now.StartedAt.Equal(before.StartedAt) {
				t.Errorf("ann was %+v and is %+v", before, now)
			}
		}
	})
}
