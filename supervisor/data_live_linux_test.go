package supervisor

import (
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/checkpoints"
)

func TestAPauseIsGivenUpAfterFiveSeconds(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		w.begin()
		undisturbed := w.untouched("ann")
		w.failing(callSecondPass, lateInWorker(time.Hour))
		op := must(w.checkpoint("ann"))
		w.until("it is paused", func() bool { return w.container("ann").Status == engine.Paused })
		pass(checkpoints.PauseLimit + 2*latency)
		undisturbed()
		expectText(t, expectFailure(t, api.CheckpointFailed, w.ended(op, nil)).Error.Message, "5s")
		expect(t, "its checkpoints", w.reasons("ann"), "change")
	})
}

func TestAPersonsPauseStays(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		w.begin()
		w.before(callFirstPass, func() { w.fake.Pause("ann", true) })
		w.succeed(w.checkpoint("ann"))
		expect(t, "ann", w.container("ann").Status, engine.Paused)

		w.fake.Pause("ann", false)
		op := w.dieAfter(callFirstPass, 1, func() (api.Operation, error) { return w.checkpoint("ann") })
		w.fake.Pause("ann", true)
		w.boot()
		w.succeed(op, nil)
		pass(5 * time.Minute)
		expect(t, "ann, after a crash", w.container("ann").Status, engine.Paused)
		w.fake.Pause("ann", false)
	})
}

func TestAnUnpauseThatFailsIsTriedUntilItWorks(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		w.begin()
		undisturbed := w.untouched("ann")
		w.failing("Unpause", api.Errorf(api.EngineRefused, "the freezer is stuck"))
		expectFailure(t, api.EngineRefused, w.ended(w.checkpoint("ann")))
		pass(3 * time.Minute)
		w.intercept(nil)
		pass(10 * time.Second)
		undisturbed()
		expect(t, "the audit", w.audited("ann", api.ActionData), api.DataUnpaused)
	})
}

func TestAnAgentTakesItsOwnCheckpointWhileADrainWaitsForIt(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		w.begin(xDrover(`"api": true`, `"checkpoint": true`))
		next := w.ship(good)
		w.sayBusy("ann")
		undisturbed := w.untouched("ann")
		upgrade := must(w.upgrade())
		pass(10 * time.Second)
		own := w.succeed(w.Checkpoints.Create(w.self("ann"), "ann", api.CheckpointRequest{Note: "before I edit myself"}))
		must(w.Checkpoints.Diff(t.Context(), "ann", own.Result.Checkpoint, ""))
		undisturbed()
		w.note("ann", "the end of the task")
		w.sayIdle("ann")
		op := w.succeed(upgrade, nil)
		w.wantRunning("ann", next)
		expect(t, "its checkpoints", w.reasons("ann"), "change agent change")
		expectText(t, w.diaryIn("ann", op.Result.Agents[0].Checkpoint), "the end of the task; stopped")
	})
}

func TestARestoreWaitsForTheTaskAndAnEngineRestartMeanwhileDoesNotFailIt(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		id := w.beginWithCheckpoint(xDrover(`"api": true`, `"checkpoint": true`))
		w.sayBusy("ann")
		undisturbed := w.untouched("ann")
		op := must(w.restore("ann", id))
		pass(10 * time.Second)
		w.fake.Down()
		pass(time.Second)
		w.fake.Up()
		pass(30 * time.Second)
		undisturbed()
		w.sayIdle("ann")
		w.succeed(op, nil)
		w.checkNothingLost()
	})
}

func TestRequestsThatWantTheWorkerAtOnceAllEnd(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		id := w.beginWithCheckpoint()
		next := w.ship(good)
		w.intercept(func(call string, do func() error) error {
			workers := 0
			for _, c := range w.fake.Containers() {
				if c.Labels[engine.WorkerLabel] != "" {
					workers++
				}
			}
			expect(t, "more than one worker", workers > 1, false)
			if call == callFirstPass {
				time.Sleep(3 * time.Second)
			}
			return do()
		})
		asked := []api.Operation{must(w.upgrade()), must(w.restore("ann", id)), must(w.checkpoint("ann")), must(w.act(api.KindRestart, "ann"))}
		for _, op := range asked {
			w.succeed(op, nil)
		}
		w.wantRunning("ann", next)
		w.checkNothingLost()
	})
}

func TestAComparisonThatMakesWayForAChangeBeginsAgain(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		id := w.beginWithCheckpoint()
		var taken api.Operation
		w.before("StartWorker", func() {
			taken = must(w.checkpoint("ann"))
			time.Sleep(time.Second)
		})
		expect(t, "what it compared", must(w.Checkpoints.Diff(t.Context(), "ann", id, "")).From, id)
		w.succeed(taken, nil)
	})
}

func TestAnExportThatNobodyReadsHoldsUpNoChange(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		id := w.beginWithCheckpoint()
		unread, out := io.Pipe()
		exported := make(chan error)
		go func() { exported <- w.Checkpoints.Export(t.Context(), admin, "ann", id, out) }()
		pass(time.Second)
		w.succeed(w.restore("ann", id))
		expect(t, "closing", unread.Close(), nil)
		expect(t, "the export failed", <-exported != nil, true)
	})
}

func TestTheScheduleNeitherSkipsNorRepeatsAcrossRestarts(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		w.begin(checkpointWith(`"every": "1h", "keep": 2`))
		undisturbed := w.untouched("ann")
		taken := func() int {
			return len(must(w.Operations.List(admin, api.OperationQuery{Kind: api.KindCheckpoint})).Items)
		}
		pass(40 * time.Minute)
		w.crash()
		pass(10 * time.Minute)
		expect(t, "within the first hour", taken(), 1)
		pass(15 * time.Minute)
		expect(t, "after it", taken(), 2)
		w.kill()
		pass(5 * time.Hour)
		w.boot()
		pass(time.Minute)
		expect(t, "after five hours without drover", taken(), 3)
		expect(t, "those kept", w.reasons("ann"), "change schedule schedule")
		undisturbed()
	})
}

func TestAScheduledCheckpointThatFailsAsksForAttentionUntilOneWorks(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		w.begin(checkpointWith(`"every": "1h"`))
		pass(time.Minute)
		w.failing(callFirstPass, syscall.EIO)
		pass(time.Hour)
		expect(t, "attention", w.attention("ann"), api.AttentionCheckpointFailed)
		w.intercept(nil)
		pass(time.Hour)
		expect(t, "attention", w.attention("ann"), "")
	})
}

func TestRetentionKeepsThreeOfEachAndWhatARollbackNeeds(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		w.beginWithCheckpoint()
		first := w.container("ann").ImageID
		w.ship(good)
		w.succeed(w.upgrade())
		for range 5 {
			w.ship(broken)
			w.ended(w.upgrade())
		}
		w.crash() // before retention has run for the last one
		pass(time.Minute)
		expect(t, "its checkpoints", w.reasons("ann"), "manual change"+strings.Repeat(" change displaced", 3))
		w.succeed(w.rollBackWithData("ann"))
		w.wantRunning("ann", first)
	})
}

func TestWhatARestoreByHandDisplacedIsNeverDropped(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		id := w.beginWithCheckpoint()
		for range 5 {
			w.succeed(w.restore("ann", id))
		}
		pass(time.Minute)
		w.checkNothingLost()
	})
}
