package fleet_test

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/sim"
	"github.com/drover/drover/supervisor/internal/swap"
)

func TestAHaltStopsAllAtOnceWhateverLeasesAndDrainsSay(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, StopTakes: enginetest.Forever})
		w.Succeed(w.Apply(sim.Numbered(8, sim.XDrover(`"prompt": ["think"]`, sim.RolloverSetting()), `"stop_grace_period": "5m"`)...))
		w.SayBusy("n0")
		w.Seize(locks.StartKey("n1"))
		waiting := []api.Operation{sim.Must(w.Tell("n0", "hello")), sim.Must(w.Act(api.KindRestart, "n2")), w.OpenRoll("n3"), sim.Must(w.RestartAll(sim.OneByOne))}
		sim.Pass(time.Second)
		w.LimitRoom(1)

		op := w.Succeed(w.Fleet.Halt(sim.Operator))
		sim.Expect(t, "it took", op.FinishedAt.Sub(op.CreatedAt).Round(time.Second), swap.HaltGrace)
		sim.Expect(t, "counts", op.Result.Counts, api.Counts{Total: 8, Processed: 8, Successes: 8})
		for _, op := range waiting {
			sim.Expect(t, string(op.Kind), w.Ended(op, nil).State, api.OpCancelled)
		}
		sim.Pass(5 * time.Minute)
		sim.Expect(t, "running", w.CountRunning(), 0)
		for _, agent := range w.Agents.List() {
			sim.Expect(t, agent.Name+"'s desired state", agent.Desired, api.StateRunning)
		}
	})
}

func TestNothingStartsDuringAHaltAndResumeStartsWhatShouldRun(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Roller("ann"), sim.Talker("bob"), sim.Service("cyd", `"restart": "no"`), sim.Service("off"))
		w.Succeed(w.Fleet.Halt(sim.Admin))
		for _, err := range []error{
			sim.ErrOf(w.Act(api.KindStart, "ann")), sim.ErrOf(w.Act(api.KindRestart, "ann")), sim.ErrOf(w.Upgrade()),
			sim.ErrOf(w.Apply(sim.Service("new"))), sim.ErrOf(w.Tell("bob", "hello")), sim.ErrOf(w.Rollovers.Open(sim.Admin, "ann", "")),
		} {
			sim.ExpectRefusal(t, api.Halted, err)
		}
		w.Succeed(w.Act(api.KindStop, "off"))
		sim.Expect(t, "docker start", w.Fake.Start("bob"), nil)
		sim.Pass(time.Minute)
		sim.Expect(t, "running", w.CountRunning(), 0)

		w.Fake.Build(sim.Image, sim.Broken)
		sim.Expect(t, "the resume", sim.Outcomes(w.Succeed(w.Fleet.Resume(sim.Admin))), "ann started down, bob started down, cyd started down")
		sim.Expect(t, "halted", w.Status().Halted, false)
	})
}

func TestABootWhileHaltedStopsAllAgentsAgain(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Succeed(w.Fleet.Halt(sim.Admin))
		w.Kill()
		sim.Expect(t, "docker start", w.Fake.Start("ann"), nil)
		w.Boot()
		sim.Pass(5 * time.Second)
		sim.Expect(t, "halted", w.Status().Halted, true)
		sim.Expect(t, "running", w.CountRunning(), 0)
	})
}

func TestAHaltWithoutTheEngineTakesEffectWhenItIsBack(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.Down()
		sim.Pass(time.Second)
		sim.ExpectFailure(t, api.EngineUnavailable, w.Ended(w.Fleet.Halt(sim.Admin)))
		w.Fake.Up()
		sim.Pass(10 * time.Second)
		sim.Expect(t, "running", w.CountRunning(), 0)
	})
}

func TestASwapThatAHaltInterruptsWaitsParkedForResume(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.Environment("old")))
		old, oldSpec := w.Container("ann"), w.Agent("ann").Spec.Hash
		w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, ReadyAfter: time.Minute})
		op := sim.Must(w.Apply(sim.Service("ann", sim.Environment("new"))))
		sim.Pass(10 * time.Second)
		w.Succeed(w.Fleet.Halt(sim.Admin))
		sim.Expect(t, "the apply", w.Ended(op, nil).State, api.OpCancelled)
		w.Crash()
		sim.Pass(time.Minute)
		sim.Expect(t, "running", w.CountRunning(), 0)
		sim.Expect(t, "parked", w.Container("ann.drover-parked").ID, old.ID)

		w.Succeed(w.Fleet.Resume(sim.Admin))
		w.WantRunning("ann", old.ImageID)
		sim.Expect(t, "its spec", w.Agent("ann").Spec.Hash, oldSpec)
		sim.Expect(t, "attention", w.Attention("ann"), "")
	})
}

func TestAnAgentWithHaltFalseIsOutsideTheHalt(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("db", sim.XDrover(`"halt": false`)), sim.Service("ann"))
		rebuilt := w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, ReadyAfter: 10 * time.Second})
		swapping := sim.Must(w.Act(api.KindRestart, "db"))
		sim.Pass(time.Second)
		sim.Expect(t, "the halt", sim.Outcomes(w.Succeed(w.Fleet.Halt(sim.Admin))), "ann stopped")
		w.Succeed(swapping, nil)
		w.Fake.Crash("db", 1)
		sim.Pass(time.Minute)
		w.WantRunning("db", rebuilt)
		w.Succeed(w.Act(api.KindRestart, "db"))

		defer w.Untouched("db")()
		w.Crash()
		sim.Pass(time.Minute)
		w.Succeed(w.Fleet.Resume(sim.Admin))
	})
}

func TestAHaltJustAfterAResumeWins(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob"))
		w.Fake.Behave("ann", sim.Lingering)
		for _, pause := range []time.Duration{0, 8 * time.Second, 8*time.Second + 10*sim.Latency} {
			w.Succeed(w.Fleet.Resume(sim.Admin))
			sim.Must(w.Fleet.Halt(sim.Admin))
			resume := sim.Must(w.Fleet.Resume(sim.Admin))
			sim.Pass(pause)
			w.Ended(w.Fleet.Halt(sim.Admin))
			w.Ended(resume, nil)
			sim.Pass(time.Minute)
			sim.Expect(t, "halted", w.Status().Halted, true)
			sim.Expect(t, "running", w.CountRunning(), 0)
		}
	})
}

func TestResumeStartsWhatAHaltCutShort(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("job", sim.IsJob))
		slow := w.Fake.Build("example/slow", enginetest.Behaviour{Check: true, ReadyAfter: time.Minute})
		sim.Must(w.Apply(sim.Service("job", sim.IsJob), sim.Service("new", `"image": "example/slow"`)))
		sim.Pass(5 * time.Second)
		w.Succeed(w.Fleet.Halt(sim.Admin))
		sim.Pass(time.Minute)
		w.Succeed(w.Fleet.Resume(sim.Admin))
		w.WantStaysUp("new", slow)
		sim.Expect(t, "the job runs", w.Runs("job"), true)
	})
}
