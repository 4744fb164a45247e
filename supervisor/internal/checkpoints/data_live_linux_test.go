package checkpoints_test

import (
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestAPauseIsGivenUpAfterFiveSeconds(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin()
		undisturbed := w.Untouched("ann")
		w.Failing(sim.CallSecondPass, sim.LateInWorker(time.Hour))
		op := sim.Must(w.Checkpoint("ann"))
		w.Until("it is paused", func() bool { return w.Container("ann").Status == engine.Paused })
		sim.Pass(checkpoints.PauseLimit + 2*sim.Latency)
		undisturbed()
		sim.ExpectText(t, sim.ExpectFailure(t, api.CheckpointFailed, w.Ended(op, nil)).Error.Message, "5s")
		sim.Expect(t, "its checkpoints", w.Reasons("ann"), "change")
	})
}

func TestAPersonsPauseStays(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin()
		w.Before(sim.CallFirstPass, func() { w.Fake.Pause("ann", true) })
		w.Succeed(w.Checkpoint("ann"))
		sim.Expect(t, "ann", w.Container("ann").Status, engine.Paused)

		w.Fake.Pause("ann", false)
		op := w.DieAfter(sim.CallFirstPass, 1, func() (api.Operation, error) { return w.Checkpoint("ann") })
		w.Fake.Pause("ann", true)
		w.Boot()
		w.Succeed(op, nil)
		sim.Pass(5 * time.Minute)
		sim.Expect(t, "ann, after a crash", w.Container("ann").Status, engine.Paused)
		w.Fake.Pause("ann", false)
	})
}

func TestAnUnpauseThatFailsIsTriedUntilItWorks(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin()
		undisturbed := w.Untouched("ann")
		w.Failing("Unpause", api.Errorf(api.EngineRefused, "the freezer is stuck"))
		sim.ExpectFailure(t, api.EngineRefused, w.Ended(w.Checkpoint("ann")))
		sim.Pass(3 * time.Minute)
		w.Intercept(nil)
		sim.Pass(10 * time.Second)
		undisturbed()
		sim.Expect(t, "the audit", w.Audited("ann", api.ActionData), api.DataUnpaused)
	})
}

func TestAnAgentTakesItsOwnCheckpointWhileADrainWaitsForIt(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin(sim.XDrover(`"api": true`, `"checkpoint": true`))
		next := w.Ship(sim.Good)
		w.SayBusy("ann")
		undisturbed := w.Untouched("ann")
		upgrade := sim.Must(w.Upgrade())
		sim.Pass(10 * time.Second)
		own := w.Succeed(w.Checkpoints.Create(w.Self("ann"), "ann", api.CheckpointRequest{Note: "before I edit myself"}))
		sim.Must(w.Checkpoints.Diff(t.Context(), "ann", own.Result.Checkpoint, ""))
		undisturbed()
		w.Note("ann", "the end of the task")
		w.SayIdle("ann")
		op := w.Succeed(upgrade, nil)
		w.WantRunning("ann", next)
		sim.Expect(t, "its checkpoints", w.Reasons("ann"), "change agent change")
		sim.ExpectText(t, w.DiaryIn("ann", op.Result.Agents[0].Checkpoint), "the end of the task; stopped")
	})
}

func TestARestoreWaitsForTheTaskAndAnEngineRestartMeanwhileDoesNotFailIt(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		id := beginWithCheckpoint(w, sim.XDrover(`"api": true`, `"checkpoint": true`))
		w.SayBusy("ann")
		undisturbed := w.Untouched("ann")
		op := sim.Must(w.Restore("ann", id))
		sim.Pass(10 * time.Second)
		w.Fake.Down()
		sim.Pass(time.Second)
		w.Fake.Up()
		sim.Pass(30 * time.Second)
		undisturbed()
		w.SayIdle("ann")
		w.Succeed(op, nil)
		w.CheckNothingLost()
	})
}

func TestRequestsThatWantTheWorkerAtOnceAllEnd(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		id := beginWithCheckpoint(w)
		next := w.Ship(sim.Good)
		w.Intercept(func(call string, do func() error) error {
			workers := 0
			for _, c := range w.Fake.Containers() {
				if c.Labels[engine.WorkerLabel] != "" {
					workers++
				}
			}
			sim.Expect(t, "more than one worker", workers > 1, false)
			if call == sim.CallFirstPass {
				time.Sleep(3 * time.Second)
			}
			return do()
		})
		asked := []api.Operation{sim.Must(w.Upgrade()), sim.Must(w.Restore("ann", id)), sim.Must(w.Checkpoint("ann")), sim.Must(w.Act(api.KindRestart, "ann"))}
		for _, op := range asked {
			w.Succeed(op, nil)
		}
		w.WantRunning("ann", next)
		w.CheckNothingLost()
	})
}

func TestAComparisonThatMakesWayForAChangeBeginsAgain(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		id := beginWithCheckpoint(w)
		var taken api.Operation
		w.Before("StartWorker", func() {
			taken = sim.Must(w.Checkpoint("ann"))
			time.Sleep(time.Second)
		})
		sim.Expect(t, "what it compared", sim.Must(w.Checkpoints.Diff(t.Context(), "ann", id, "")).From, id)
		w.Succeed(taken, nil)
	})
}

func TestAnExportThatNobodyReadsHoldsUpNoChange(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		id := beginWithCheckpoint(w)
		unread, out := io.Pipe()
		exported := make(chan error)
		go func() { exported <- w.Checkpoints.Export(t.Context(), sim.Admin, "ann", id, out) }()
		sim.Pass(time.Second)
		w.Succeed(w.Restore("ann", id))
		sim.Expect(t, "closing", unread.Close(), nil)
		sim.Expect(t, "the export failed", <-exported != nil, true)
	})
}

func TestTheScheduleNeitherSkipsNorRepeatsAcrossRestarts(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin(sim.CheckpointWith(`"every": "1h", "keep": 2`))
		undisturbed := w.Untouched("ann")
		taken := func() int {
			return len(sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{Kind: api.KindCheckpoint})).Items)
		}
		sim.Pass(40 * time.Minute)
		w.Crash()
		sim.Pass(10 * time.Minute)
		sim.Expect(t, "within the first hour", taken(), 1)
		sim.Pass(15 * time.Minute)
		sim.Expect(t, "after it", taken(), 2)
		w.Kill()
		sim.Pass(5 * time.Hour)
		w.Boot()
		sim.Pass(time.Minute)
		sim.Expect(t, "after five hours without drover", taken(), 3)
		sim.Expect(t, "those kept", w.Reasons("ann"), "change schedule schedule")
		undisturbed()
	})
}

func TestAScheduledCheckpointThatFailsAsksForAttentionUntilOneWorks(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin(sim.CheckpointWith(`"every": "1h"`))
		sim.Pass(time.Minute)
		w.Failing(sim.CallFirstPass, syscall.EIO)
		sim.Pass(time.Hour)
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionCheckpointFailed)
		w.Intercept(nil)
		sim.Pass(time.Hour)
		sim.Expect(t, "attention", w.Attention("ann"), "")
	})
}

func TestRetentionKeepsThreeOfEachAndWhatARollbackNeeds(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		beginWithCheckpoint(w)
		first := w.Container("ann").ImageID
		w.Ship(sim.Good)
		w.Succeed(w.Upgrade())
		for range 5 {
			w.Ship(sim.Broken)
			w.Ended(w.Upgrade())
		}
		w.Crash() // before retention has run for the last one
		sim.Pass(time.Minute)
		sim.Expect(t, "its checkpoints", w.Reasons("ann"), "manual change displaced displaced"+strings.Repeat(" change displaced", 3))
		w.Kill()
		sim.Pass(31 * 24 * time.Hour) // the displaced copies are of host folders
		w.Boot()
		sim.Pass(time.Minute)
		sim.Expect(t, "after a month", w.Reasons("ann"), "manual change"+strings.Repeat(" change displaced", 3))
		w.Succeed(w.RollBackWithData("ann"))
		w.WantRunning("ann", first)
	})
}

func TestWhatARestoreByHandDisplacedIsNeverDropped(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		id := beginWithCheckpoint(w)
		for range 5 {
			w.Succeed(w.Restore("ann", id))
		}
		sim.Pass(time.Minute)
		w.CheckNothingLost()
	})
}
