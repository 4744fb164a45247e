package supervisor

import (
	"errors"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/internal/storetest"
)

// Each of these goes wrong in a simpler order of a swap's steps.

var lingering = enginetest.Behaviour{Check: true, StopTakes: 8 * time.Second}

// dieDuring kills drover one second into its nth stop from now on, which the engine carries on with.
func (w *world) dieDuring(nthStop int) (reached <-chan struct{}) {
	die := w.die
	return w.instead("Stop", nthStop, func(do func() error) error {
		time.AfterFunc(time.Second, die)
		return do()
	})
}

func (w *world) wantStaysUp(name, imageID string) {
	w.t.Helper()
	pass(2 * time.Minute)
	w.wantRunning(name, imageID)
	expect(w.t, "the desired state", w.agent(name).Desired, api.StateRunning)
}

func TestANewContainerThatCrashesAfterItsPredecessorIsGoneIsHealedNotRemoved(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		rebuilt := w.fake.Build(image, good)
		reached := w.instead("Remove", 1, func(do func() error) error {
			defer w.die()
			return do()
		})
		op := must(w.act(api.KindRestart, "ann"))
		<-reached
		w.kill()
		fresh := w.container("ann").ID
		w.fake.Crash("ann", 1)
		w.boot()

		w.succeed(op, nil)
		w.wantStaysUp("ann", rebuilt)
		expect(t, "the container", w.container("ann").ID, fresh)
	})
}

func TestARevisionThatWasNamedButNeverStartedIsNotRejected(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		rebuilt := w.fake.Build(image, good)
		reached := w.instead("Start", 1, func(func() error) error {
			w.die()
			return errDead
		})
		op := must(w.upgrade())
		<-reached
		expect(t, "the named container", w.container("ann").Status, engine.Created)
		w.crash()

		expect(t, "the run", outcomes(w.succeed(op, nil)), "ann recreated image_drift")
		w.wantStaysUp("ann", rebuilt)
		expect(t, "attention", w.attention("ann"), "")
	})
}

func TestDyingWhileAFailedContainerStopsLeavesTheOldOneRunning(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		old := w.container("ann")
		w.fake.Build(image, enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever, StopTakes: 8 * time.Second})
		reached := w.dieDuring(2)
		op := must(w.act(api.KindRestart, "ann"))
		<-reached
		expect(t, "the failed container is still stopping", w.runs("ann.drover-new"), true)
		w.crash()

		expect(t, "result", outcomes(expectFailure(t, api.GateFailed, w.ended(op, nil))), "rolled_back")
		w.wantStaysUp("ann", old.ImageID)
		expect(t, "the container", w.container("ann").ID, old.ID)
	})
}

func TestDyingWhileTheOldContainerStopsWithTheRecordLostLeavesItRunning(t *testing.T) {
	for name, drifted := range map[string]bool{"in a swap": true, "in a plain restart": false} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann"))
				old := w.container("ann")
				w.fake.Behave("ann", lingering)
				if drifted {
					w.fake.Build(image, good)
				}
				mend := storetest.Break(t, w.path)
				reached := w.dieDuring(1)
				op := must(w.act(api.KindRestart, "ann"))
				<-reached
				w.kill()
				mend()
				w.boot()

				expectRefusal(t, api.NotFound, errOf(w.Operations.Get(admin, op.ID)))
				w.wantStaysUp("ann", old.ImageID)
				expect(t, "the container", w.container("ann").ID, old.ID)
			})
		})
	}
}

func TestBootingBeforeADeadDroversStopHasEndedLeavesTheAgentRunning(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", `"restart": "always"`))
		w.fake.Behave("ann", lingering)
		reached := w.dieDuring(1)
		op := must(w.act(api.KindRestart, "ann"))
		<-reached
		w.crash()
		w.succeed(op, nil)
		w.wantStaysUp("ann", w.container("ann").ImageID)
	})
}

func TestAHaltBetweenTheCheckAndTheStartLeavesNothingRunning(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		old := w.container("ann")
		w.fake.Build(image, good)
		w.before("Start", func() { w.ended(w.Halt.Halt(admin)) })
		expect(t, "the restart", w.ended(w.act(api.KindRestart, "ann")).State, api.OpCancelled)
		for range 2 {
			for _, c := range w.fake.Containers() {
				expect(t, c.Name+" runs in the halt", c.Up(), false)
			}
			pass(time.Minute)
		}

		w.succeed(w.Halt.Resume(admin))
		w.wantStaysUp("ann", old.ImageID)
		expect(t, "containers", len(w.fake.Containers()), 1)
		expect(t, "rejected", w.agent("ann").Rejected, false)
	})
}

func TestARebootDuringATakeoverRunsOneContainerAndARollbackRestoresItsPolicy(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		oldImage := w.fake.Build(image, good)
		old := w.dockerRun("ann", `"restart": "always"`)
		w.fake.Build(image, enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever})
		reached := w.before("ExecCreate", w.die)
		op := must(w.takeOver(service("ann", `"restart": "always"`)))
		<-reached
		w.kill()
		w.fake.Reboot()
		expect(t, "the parked container runs after the reboot", w.runs(old), false)
		w.boot()

		expect(t, "the run", outcomes(w.ended(op, nil)), "ann rolled_back")
		w.wantStaysUp("ann", oldImage)
		expect(t, "the container", w.container("ann").ID, old)
		expect(t, "its policy", w.container("ann").Policy, "always")
	})
}

func TestACreateThatLandsAfterTheNextBootHasFinishedIsSwept(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.fake.Build(image, good)
		var inFlight func() error
		reached := w.instead("Create", 1, func(do func() error) error {
			inFlight = do
			w.die()
			return errDead
		})
		op := must(w.act(api.KindRestart, "ann"))
		<-reached
		w.crash()
		w.succeed(op, nil)
		defer w.untouched("ann")()

		expect(t, "the late create", inFlight(), nil)
		pass(time.Minute)
		expect(t, "containers", len(w.fake.Containers()), 1)
	})
}

func TestSIGTERMMidSwapLetsTheAgentComeUpAndLeavesTheRestToTheNextBoot(t *testing.T) {
	for name, does := range map[string]enginetest.Behaviour{"a quick gate": good, "a slow gate": {Check: true, ReadyAfter: time.Minute}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann"), service("bob"))
				w.fake.Behave("ann", lingering)
				rebuilt := w.fake.Build(image, does)
				undisturbed := w.untouched("bob")
				reached := w.before("Rename", func() {})
				op := must(w.upgrade())
				<-reached
				w.terminate()
				w.wantRunning("ann", rebuilt)
				undisturbed()

				w.boot()
				expect(t, "the run", outcomes(w.succeed(op, nil)), "ann recreated image_drift, bob recreated image_drift")
			})
		})
	}
}

func TestARemovalThatOutlastsItsDeadlineConverges(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		rebuilt := w.fake.Build(image, good)
		w.instead("Remove", 1, func(do func() error) error {
			w.calls.Go(func() {
				time.Sleep(500 * time.Millisecond)
				expect(t, "the late removal", do(), nil)
			})
			return engine.ErrUnknown
		})
		expect(t, "result", outcomes(w.succeed(w.act(api.KindRestart, "ann"))), "recreated image_drift")
		w.wantStaysUp("ann", rebuilt)
	})
}

func TestALostAnswerToAnyStepOfASwapLeavesTheAgentRunningAndRejectsNothing(t *testing.T) {
	for _, call := range []string{"Create", "Rename", "Stop", "Start", "Remove"} {
		t.Run(call, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann"))
				rebuilt := w.fake.Build(image, good)
				w.instead(call, 1, func(do func() error) error { return errors.Join(do(), engine.ErrUnknown) })
				w.ended(w.upgrade())
				expect(t, "it runs", w.runs("ann"), true)
				w.succeed(w.upgrade())
				w.wantStaysUp("ann", rebuilt)
			})
		})
	}
}

func TestAnEngineRestartDuringAGateRejectsNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		rebuilt := w.fake.Build(image, enginetest.Behaviour{Check: true, ReadyAfter: 10 * time.Second})
		op := must(w.upgrade())
		pass(3 * time.Second)
		w.fake.Shutdown()
		pass(2 * time.Second)
		w.fake.Down()
		pass(10 * time.Second)
		w.fake.Up()

		w.ended(op, nil)
		pass(time.Minute)
		expect(t, "it runs", w.runs("ann"), true)
		w.succeed(w.upgrade())
		w.wantStaysUp("ann", rebuilt)
	})
}
