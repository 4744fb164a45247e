package swap_test

import (
	"errors"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

// Each of these goes wrong in a simpler order of a swap's steps.

// dieDuring kills drover one second into its nth stop from now on, which the engine carries on with.
func dieDuring(w *sim.World, nthStop int) (reached <-chan struct{}) {
	die := w.Die
	return w.Instead("Stop", nthStop, func(do func() error) error {
		time.AfterFunc(time.Second, die)
		return do()
	})
}

func TestANewContainerThatCrashesAfterItsPredecessorIsGoneIsHealedNotRemoved(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		rebuilt := w.Fake.Build(sim.Image, sim.Good)
		reached := w.Instead("Remove", 1, func(do func() error) error {
			defer w.Die()
			return do()
		})
		op := sim.Must(w.Act(api.KindRestart, "ann"))
		<-reached
		w.Kill()
		fresh := w.Container("ann").ID
		w.Fake.Crash("ann", 1)
		w.Boot()

		w.Succeed(op, nil)
		w.WantStaysUp("ann", rebuilt)
		sim.Expect(t, "the container", w.Container("ann").ID, fresh)
	})
}

func TestARevisionThatWasNamedButNeverStartedIsNotRejected(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		rebuilt := w.Fake.Build(sim.Image, sim.Good)
		reached := w.Instead("Start", 1, func(func() error) error {
			w.Die()
			return sim.ErrDead
		})
		op := sim.Must(w.Upgrade())
		<-reached
		sim.Expect(t, "the named container", w.Container("ann").Status, engine.Created)
		w.Crash()

		sim.Expect(t, "the run", sim.Outcomes(w.Succeed(op, nil)), "ann recreated image_drift")
		w.WantStaysUp("ann", rebuilt)
		sim.Expect(t, "attention", w.Attention("ann"), "")
	})
}

func TestDyingWhileAFailedContainerStopsLeavesTheOldOneRunning(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		old := w.Container("ann")
		w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever, StopTakes: 8 * time.Second})
		reached := dieDuring(w, 2)
		op := sim.Must(w.Act(api.KindRestart, "ann"))
		<-reached
		sim.Expect(t, "the failed container is still stopping", w.Runs("ann.drover-new"), true)
		w.Crash()

		sim.Expect(t, "result", sim.Outcomes(sim.ExpectFailure(t, api.GateFailed, w.Ended(op, nil))), "rolled_back")
		w.WantStaysUp("ann", old.ImageID)
		sim.Expect(t, "the container", w.Container("ann").ID, old.ID)
	})
}

func TestDyingWhileTheOldContainerStopsWithTheRecordLostLeavesItRunning(t *testing.T) {
	for name, drifted := range map[string]bool{"in a swap": true, "in a plain restart": false} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"))
				old := w.Container("ann")
				w.Fake.Behave("ann", sim.Lingering)
				if drifted {
					w.Fake.Build(sim.Image, sim.Good)
				}
				mend := storetest.Break(t, w.Path)
				reached := dieDuring(w, 1)
				op := sim.Must(w.Act(api.KindRestart, "ann"))
				<-reached
				w.Kill()
				mend()
				w.Boot()

				sim.ExpectRefusal(t, api.NotFound, sim.ErrOf(w.Operations.Get(sim.Admin, op.ID)))
				w.WantStaysUp("ann", old.ImageID)
				sim.Expect(t, "the container", w.Container("ann").ID, old.ID)
			})
		})
	}
}

func TestBootingBeforeADeadDroversStopHasEndedLeavesTheAgentRunning(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", `"restart": "always"`))
		w.Fake.Behave("ann", sim.Lingering)
		reached := dieDuring(w, 1)
		op := sim.Must(w.Act(api.KindRestart, "ann"))
		<-reached
		w.Crash()
		w.Succeed(op, nil)
		w.WantStaysUp("ann", w.Container("ann").ImageID)
	})
}

func TestAHaltBetweenTheCheckAndTheStartLeavesNothingRunning(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		old := w.Container("ann")
		w.Fake.Build(sim.Image, sim.Good)
		w.Before("Start", func() { w.Ended(w.Fleet.Halt(sim.Admin)) })
		sim.Expect(t, "the restart", w.Ended(w.Act(api.KindRestart, "ann")).State, api.OpCancelled)
		for range 2 {
			for _, c := range w.Fake.Containers() {
				sim.Expect(t, c.Name+" runs in the halt", c.Up(), false)
			}
			sim.Pass(time.Minute)
		}

		w.Succeed(w.Fleet.Resume(sim.Admin))
		w.WantStaysUp("ann", old.ImageID)
		sim.Expect(t, "containers", len(w.Fake.Containers()), 1)
		sim.Expect(t, "rejected", w.Agent("ann").Rejected, false)
	})
}

func TestARebootDuringATakeoverRunsOneContainerAndARollbackRestoresItsPolicy(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		oldImage := w.Fake.Build(sim.Image, sim.Good)
		old := w.DockerRun("ann", `"restart": "always"`)
		w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever})
		reached := w.Before("ExecCreate", w.Die)
		op := sim.Must(w.TakeOver(sim.Service("ann", `"restart": "always"`)))
		<-reached
		w.Kill()
		w.Fake.Reboot()
		sim.Expect(t, "the parked container runs after the reboot", w.Runs(old), false)
		w.Boot()

		sim.Expect(t, "the run", sim.Outcomes(w.Ended(op, nil)), "ann rolled_back")
		w.WantStaysUp("ann", oldImage)
		sim.Expect(t, "the container", w.Container("ann").ID, old)
		sim.Expect(t, "its policy", w.Container("ann").Policy, "always")
	})
}

func TestACreateThatLandsAfterTheNextBootHasFinishedIsSwept(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.Build(sim.Image, sim.Good)
		var inFlight func() error
		reached := w.Instead("Create", 1, func(do func() error) error {
			inFlight = do
			w.Die()
			return sim.ErrDead
		})
		op := sim.Must(w.Act(api.KindRestart, "ann"))
		<-reached
		w.Crash()
		w.Succeed(op, nil)
		defer w.Untouched("ann")()

		sim.Expect(t, "the late create", inFlight(), nil)
		sim.Pass(time.Minute)
		sim.Expect(t, "containers", len(w.Fake.Containers()), 1)
	})
}

func TestSIGTERMMidSwapLetsTheAgentComeUpAndLeavesTheRestToTheNextBoot(t *testing.T) {
	for name, does := range map[string]enginetest.Behaviour{"a quick gate": sim.Good, "a slow gate": {Check: true, ReadyAfter: time.Minute}} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"), sim.Service("bob"))
				w.Fake.Behave("ann", sim.Lingering)
				rebuilt := w.Fake.Build(sim.Image, does)
				undisturbed := w.Untouched("bob")
				reached := w.Before("Rename", func() {})
				op := sim.Must(w.Upgrade())
				<-reached
				w.Terminate()
				w.WantRunning("ann", rebuilt)
				undisturbed()

				w.Boot()
				sim.Expect(t, "the run", sim.Outcomes(w.Succeed(op, nil)), "ann recreated image_drift, bob recreated image_drift")
			})
		})
	}
}

func TestARemovalThatOutlastsItsDeadlineConverges(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		rebuilt := w.Fake.Build(sim.Image, sim.Good)
		w.Instead("Remove", 1, func(do func() error) error {
			w.Calls.Go(func() {
				time.Sleep(500 * time.Millisecond)
				sim.Expect(t, "the late removal", do(), nil)
			})
			return engine.ErrUnknown
		})
		sim.Expect(t, "result", sim.Outcomes(w.Succeed(w.Act(api.KindRestart, "ann"))), "recreated image_drift")
		w.WantStaysUp("ann", rebuilt)
	})
}

func TestALostAnswerToAnyStepOfASwapLeavesTheAgentRunningAndRejectsNothing(t *testing.T) {
	for _, call := range []string{"Create", "Rename", "Stop", "Start", "Remove"} {
		t.Run(call, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"))
				rebuilt := w.Fake.Build(sim.Image, sim.Good)
				w.Instead(call, 1, func(do func() error) error { return errors.Join(do(), engine.ErrUnknown) })
				w.Ended(w.Upgrade())
				sim.Expect(t, "it runs", w.Runs("ann"), true)
				w.Succeed(w.Upgrade())
				w.WantStaysUp("ann", rebuilt)
			})
		})
	}
}

func TestAnEngineRestartDuringAGateRejectsNothing(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		rebuilt := w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, ReadyAfter: 10 * time.Second})
		op := sim.Must(w.Upgrade())
		sim.Pass(3 * time.Second)
		w.Fake.Shutdown()
		sim.Pass(2 * time.Second)
		w.Fake.Down()
		sim.Pass(10 * time.Second)
		w.Fake.Up()

		w.Ended(op, nil)
		sim.Pass(time.Minute)
		sim.Expect(t, "it runs", w.Runs("ann"), true)
		w.Succeed(w.Upgrade())
		w.WantStaysUp("ann", rebuilt)
	})
}
