package supervisor

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/swap"
)

func (w *world) countRunning() (n int) {
	for _, c := range w.fake.Containers() {
		if c.Up() {
			n++
		}
	}
	return n
}

func TestAHaltStopsAllAtOnceWhateverLeasesAndDrainsSay(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, enginetest.Behaviour{Check: true, StopTakes: enginetest.Forever})
		w.succeed(w.apply(numbered(8, xDrover(`"prompt": ["think"]`, rolloverSetting()), `"stop_grace_period": "5m"`)...))
		w.sayBusy("n0")
		w.seize(locks.StartKey("n1"))
		waiting := []api.Operation{must(w.tell("n0", "hello")), must(w.act(api.KindRestart, "n2")), w.openRoll("n3"), must(w.restartAll(oneByOne))}
		pass(time.Second)
		w.LimitRoom(1)

		op := w.succeed(w.Halt.Halt(operator))
		expect(t, "it took", op.FinishedAt.Sub(op.CreatedAt).Round(time.Second), swap.HaltGrace)
		expect(t, "counts", op.Result.Counts, api.Counts{Total: 8, Processed: 8, Successes: 8})
		for _, op := range waiting {
			expect(t, string(op.Kind), w.ended(op, nil).State, api.OpCancelled)
		}
		pass(5 * time.Minute)
		expect(t, "running", w.countRunning(), 0)
		for _, agent := range w.Agents.List() {
			expect(t, agent.Name+"'s desired state", agent.Desired, api.StateRunning)
		}
	})
}

func TestNothingStartsDuringAHaltAndResumeStartsWhatShouldRun(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(roller("ann"), talker("bob"), service("cyd", `"restart": "no"`), service("off"))
		w.succeed(w.Halt.Halt(admin))
		for _, err := range []error{
			errOf(w.act(api.KindStart, "ann")), errOf(w.act(api.KindRestart, "ann")), errOf(w.upgrade()),
			errOf(w.apply(service("new"))), errOf(w.tell("bob", "hello")), errOf(w.Rollovers.Open(admin, "ann", "")),
		} {
			expectRefusal(t, api.Halted, err)
		}
		w.succeed(w.act(api.KindStop, "off"))
		expect(t, "docker start", w.fake.Start("bob"), nil)
		pass(time.Minute)
		expect(t, "running", w.countRunning(), 0)

		w.fake.Build(image, broken)
		expect(t, "the resume", outcomes(w.succeed(w.Halt.Resume(admin))), "ann started down, bob started down, cyd started down")
		expect(t, "halted", w.Status().Halted, false)
	})
}

func TestABootWhileHaltedStopsAllAgentsAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.succeed(w.Halt.Halt(admin))
		w.kill()
		expect(t, "docker start", w.fake.Start("ann"), nil)
		w.boot()
		pass(5 * time.Second)
		expect(t, "halted", w.Status().Halted, true)
		expect(t, "running", w.countRunning(), 0)
	})
}

func TestAHaltWithoutTheEngineTakesEffectWhenItIsBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.fake.Down()
		pass(time.Second)
		expectFailure(t, api.EngineUnavailable, w.ended(w.Halt.Halt(admin)))
		w.fake.Up()
		pass(10 * time.Second)
		expect(t, "running", w.countRunning(), 0)
	})
}

func TestASwapThatAHaltInterruptsWaitsParkedForResume(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", environment("old")))
		old, oldSpec := w.container("ann"), w.agent("ann").Spec.Hash
		w.fake.Build(image, enginetest.Behaviour{Check: true, ReadyAfter: time.Minute})
		op := must(w.apply(service("ann", environment("new"))))
		pass(10 * time.Second)
		w.succeed(w.Halt.Halt(admin))
		expect(t, "the apply", w.ended(op, nil).State, api.OpCancelled)
		w.crash()
		pass(time.Minute)
		expect(t, "running", w.countRunning(), 0)
		expect(t, "parked", w.container("ann.drover-parked").ID, old.ID)

		w.succeed(w.Halt.Resume(admin))
		w.wantRunning("ann", old.ImageID)
		expect(t, "its spec", w.agent("ann").Spec.Hash, oldSpec)
		expect(t, "attention", w.attention("ann"), "")
	})
}

func TestAnAgentWithHaltFalseIsOutsideTheHalt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("db", xDrover(`"halt": false`)), service("ann"))
		rebuilt := w.fake.Build(image, enginetest.Behaviour{Check: true, ReadyAfter: 10 * time.Second})
		swapping := must(w.act(api.KindRestart, "db"))
		pass(time.Second)
		expect(t, "the halt", outcomes(w.succeed(w.Halt.Halt(admin))), "ann stopped")
		w.succeed(swapping, nil)
		w.fake.Crash("db", 1)
		pass(time.Minute)
		w.wantRunning("db", rebuilt)
		w.succeed(w.act(api.KindRestart, "db"))

		defer w.untouched("db")()
		w.crash()
		pass(time.Minute)
		w.succeed(w.Halt.Resume(admin))
	})
}

func TestAHaltJustAfterAResumeWins(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob"))
		w.fake.Behave("ann", lingering)
		for _, pause := range []time.Duration{0, 8 * time.Second, 8*time.Second + 10*latency} {
			w.succeed(w.Halt.Resume(admin))
			must(w.Halt.Halt(admin))
			resume := must(w.Halt.Resume(admin))
			pass(pause)
			w.ended(w.Halt.Halt(admin))
			w.ended(resume, nil)
			pass(time.Minute)
			expect(t, "halted", w.Status().Halted, true)
			expect(t, "running", w.countRunning(), 0)
		}
	})
}

func TestResumeStartsWhatAHaltCutShort(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("job", isJob))
		slow := w.fake.Build("example/slow", enginetest.Behaviour{Check: true, ReadyAfter: time.Minute})
		must(w.apply(service("job", isJob), service("new", `"image": "example/slow"`)))
		pass(5 * time.Second)
		w.succeed(w.Halt.Halt(admin))
		pass(time.Minute)
		w.succeed(w.Halt.Resume(admin))
		w.wantStaysUp("new", slow)
		expect(t, "the job runs", w.runs("job"), true)
	})
}
