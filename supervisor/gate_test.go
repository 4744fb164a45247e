package supervisor

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/supervisor/internal/roster"
)

var (
	oneShot = enginetest.Behaviour{Exits: true, ExitAfter: time.Second}
	isJob   = xDrover(`"job": true`)
)

func TestANewContainerThatFailsItsGateGivesWayToTheOldOne(t *testing.T) {
	for name, c := range map[string]struct {
		does enginetest.Behaviour
		keys []string
		says string
	}{
		"it crashes":               {does: broken, says: "exited 1"},
		"the engine restarts it":   {does: broken, keys: []string{`"restart": "always"`}, says: "exited 1"},
		"it ends in min_uptime":    {does: enginetest.Behaviour{Exits: true, ExitCode: 2, ExitAfter: 4 * time.Second}, says: "exited 2"},
		"it prints its usage":      {does: oneShot, says: "x-drover.job"},
		"it cannot start":          {does: enginetest.Behaviour{CannotStart: true}, says: "could not start"},
		"it is never ready":        {does: enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever}, says: "health check"},
		"its port is already used": {does: good, keys: []string{`"ports": [{"target": 80, "published": "8080"}]`}, says: "port"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", environment("old")))
				old, oldSpec := w.container("ann"), w.agent("ann").Spec.Hash
				w.fake.TakePort("8080", true)
				w.fake.Build(image, c.does)

				op := expectFailure(t, api.GateFailed, w.ended(w.apply(service("ann", append(c.keys, environment("new"))...))))
				expect(t, "the run", outcomes(op), "ann rolled_back")
				expectText(t, op.Error.Message, c.says)
				expectText(t, op.Result.Agents[0].Logs, c.does.Output)
				expect(t, "the old container runs", w.runs(old.ID) && w.container("ann").ID == old.ID, true)
				expect(t, "the spec", w.agent("ann").Spec.Hash, oldSpec)
				expect(t, "attention", w.attention("ann"), api.AttentionRolledBack)
			})
		})
	}
}

func TestTheGateDoesNotWaitForTheEnginesFirstProbe(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.fake.Build(image, enginetest.Behaviour{Check: true, ReadyAfter: 3 * time.Second})
		w.succeed(w.upgrade())
		expect(t, "the engine's verdict", w.container("ann").Health, engine.Starting)
		expect(t, "it has had time to be ready", time.Since(w.container("ann").StartedAt) >= 3*time.Second, true)
		expect(t, "state", w.agent("ann").State, api.StateRunning)
	})
}

func TestAFirstCreateThatFailsKeepsItsSpecAndItsStoppedContainer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, broken)
		op := expectFailure(t, api.GateFailed, w.ended(w.apply(service("ann", `"restart": "always"`))))
		expect(t, "exit code", *op.Result.Agents[0].ExitCode, 1)
		count := w.countCalls()
		w.crash()
		pass(10 * time.Minute)
		expect(t, "starts", count("Start"), 0)
		expect(t, "state", w.agent("ann").State, api.StateFailed)
		expect(t, "the container", w.container("ann").Status, engine.Exited)
		var logs syncBuffer
		expect(t, "reading its logs", w.Agents.Logs(t.Context(), "ann", api.LogQuery{Tail: -1}, &logs), nil)
		expectText(t, logs.String(), broken.Output)

		mended := w.fake.Build(image, good)
		w.succeed(w.act(api.KindStart, "ann"))
		w.wantRunning("ann", mended)
	})
}

func TestACompletedJobIsLeftAloneByEverythingButItsOwnStart(t *testing.T) {
	for name, lasts := range map[string]time.Duration{"within its gate": time.Second, "after its gate": 20 * time.Second} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.fake.Build(image, enginetest.Behaviour{Exits: true, ExitAfter: lasts})
				w.succeed(w.apply(service("ann")))
				count := w.countCalls()
				pass(time.Minute)
				expect(t, "a fleet restart", outcomes(w.succeed(w.restartAll(oneByOne))), "ann skipped completed")
				expect(t, "an apply", outcomes(w.succeed(w.apply(service("ann")))), "ann unchanged")
				w.succeed(w.Halt.Halt(admin))
				w.succeed(w.Halt.Resume(admin))
				w.fake.Reboot()
				w.crash()
				pass(time.Minute)
				expect(t, "starts", count("Start"), 0)
				expect(t, "state", w.agent("ann").State, api.StateCompleted)

				w.succeed(w.act(api.KindStart, "ann"))
				pass(time.Minute)
				expect(t, "starts", count("Start"), 1)
			})
		})
	}
}

func TestAnExitThatDroverDidNotSeeIsHealedUnlessTheSpecSaysJob(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob", isJob))
		w.terminate()
		w.fake.Crash("ann", 0)
		w.fake.Crash("bob", 0)
		w.boot()
		pass(time.Minute)
		expect(t, "ann", w.agent("ann").State, api.StateRunning)
		expect(t, "bob", w.agent("bob").State, api.StateCompleted)
	})
}

func TestAJobMayExitInPlaceOfARunningContainer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", isJob))
		w.fake.Build(image, oneShot)
		expect(t, "the run", outcomes(w.succeed(w.upgrade())), "ann recreated image_drift")
		expect(t, "state", w.agent("ann").State, api.StateCompleted)
	})
}

func TestARejectedRevisionIsTriedAgainOnlyByAnApplyOrARetry(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		old := w.container("ann").ImageID
		w.fake.Build(image, broken)
		expect(t, "the first try", outcomes(w.ended(w.upgrade())), "ann rolled_back")
		w.crash()
		expect(t, "shown as rejected", w.agent("ann").Rejected, true)

		expect(t, "a restart", outcomes(w.succeed(w.act(api.KindRestart, "ann"))), "restarted")
		expect(t, "a fleet restart", outcomes(w.succeed(w.restartAll(oneByOne))), "ann restarted")
		expect(t, "an upgrade", outcomes(expectFailure(t, api.GateFailed, w.ended(w.upgrade()))), "ann skipped rejected")
		expect(t, "a retry", outcomes(w.ended(w.upgradeWith(api.RunOptions{Retry: true}))), "ann rolled_back")
		expect(t, "an apply", outcomes(w.ended(w.apply(service("ann")))), "ann rolled_back")
		w.wantRunning("ann", old)

		mended := w.fake.Build(image, good)
		w.succeed(w.upgrade())
		w.wantRunning("ann", mended)
		expect(t, "attention", w.attention("ann"), "")
	})
}

func TestRollbackRestoresTheSpecAndTheImageAndARestartKeepsThem(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", environment("old")))
		old := w.container("ann").ImageID
		expectRefusal(t, api.Invalid, errOf(w.act(api.KindRollback, "ann")))
		w.deploy(service("ann", environment("new")))
		pass(time.Hour)

		expect(t, "result", outcomes(w.succeed(w.act(api.KindRollback, "ann"))), "recreated rollback")
		w.succeed(w.act(api.KindRestart, "ann"))
		expect(t, "an upgrade", outcomes(w.ended(w.upgrade())), "ann skipped rejected")
		w.wantRunning("ann", old)
		expect(t, "its environment", *w.fake.Blueprint("ann").Spec.Environment["MODEL"], "old")
	})
}

func TestEachRequestHasOneResultForEachStateAndDrift(t *testing.T) {
	const byImage, byConfig = "recreated image_drift", "recreated config_drift"
	requests := []string{"start", "restart", "fleet restart", "apply"}
	for _, row := range []struct {
		running bool
		drift   string
		want    [4]string
	}{
		{true, "none", [4]string{"unchanged", "restarted", "ann restarted", "ann unchanged"}},
		{true, "image", [4]string{"unchanged", byImage, "ann " + byImage, "ann " + byImage}},
		{true, "config", [4]string{"unchanged", byConfig, "ann " + byConfig, "ann " + byConfig}},
		{false, "none", [4]string{"started", "started", "ann skipped stopped", "ann skipped stopped"}},
		{false, "image", [4]string{byImage, byImage, "ann skipped stopped", "ann skipped stopped"}},
		{false, "config", [4]string{byConfig, byConfig, "ann skipped stopped", "ann skipped stopped"}},
	} {
		for i, request := range requests {
			t.Run(fmt.Sprintf("running %v, drift %s, %s", row.running, row.drift, request), func(t *testing.T) {
				inWorld(t, func(t *testing.T, w *world) {
					file := service("ann")
					w.deploy(file)
					w.succeed(w.act(api.KindStop, "ann"))
					switch row.drift {
					case "image":
						w.fake.Build(image, good)
					case "config": // a stopped agent gets the spec and keeps its container
						file = service("ann", environment("new"))
						w.succeed(w.apply(file))
					}
					if row.running {
						expect(t, "docker start", w.fake.Start("ann"), nil)
						pass(10 * time.Second)
					}
					op := w.succeed([]func() (api.Operation, error){
						func() (api.Operation, error) { return w.act(api.KindStart, "ann") },
						func() (api.Operation, error) { return w.act(api.KindRestart, "ann") },
						func() (api.Operation, error) { return w.restartAll(oneByOne) },
						func() (api.Operation, error) { return w.apply(file) },
					}[i]())
					expect(t, "result", outcomes(op), row.want[i])
					pass(time.Minute)
					expect(t, "it runs", w.runs("ann"), row.running || i < 2)
				})
			})
		}
	}
}

func TestAProcessThatExitsJustBeforeItsStopIsStoppedAllTheSame(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.before("Stop", func() { w.fake.Crash("ann", 1) })
		expect(t, "result", outcomes(w.succeed(w.act(api.KindStop, "ann"))), "stopped")
		pass(time.Minute)
		expect(t, "it runs", w.runs("ann"), false)
	})
}

func TestAnImagesVolumeOutlivesEachContainer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		stateful := enginetest.Behaviour{Check: true, Volumes: []string{"/data"}}
		w.fake.Build(image, stateful)
		w.succeed(w.apply(service("ann")))
		volume := w.container("ann").Volumes["/data"]
		w.fake.Build(image, stateful)
		w.succeed(w.upgrade())
		expect(t, "after an upgrade", w.container("ann").Volumes["/data"], volume)
		w.fake.Remove("ann")
		pass(time.Minute)
		expect(t, "after docker rm", w.container("ann").Volumes["/data"], volume)
	})
}

func TestFortyUpgradesLeaveTheCurrentImageAndThePreviousOne(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		var built []string
		for range 40 {
			built = append(built, w.fake.Build(image, good))
			w.succeed(w.upgrade())
		}
		pass(time.Minute)
		expect(t, "images", fmt.Sprint(w.fake.ImageIDs()), fmt.Sprint(slices.Sorted(slices.Values(built[38:]))))
	})
}

func TestAStoppedAgentIsRolledBackWithoutBeingStarted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		old := w.container("ann").ImageID
		w.deploy(service("ann"))
		w.succeed(w.act(api.KindStop, "ann"))
		count := w.countCalls()
		w.succeed(w.act(api.KindRollback, "ann"))
		pass(time.Minute)
		expect(t, "starts", count("Start"), 0)
		w.succeed(w.act(api.KindStart, "ann"))
		w.wantRunning("ann", old)
	})
}

func TestANewContainerThatLosesItsNetworkGivesWayToTheOldOne(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		old, newer := w.container("ann"), w.fake.Build(image, good)
		must(w.act(api.KindRestart, "ann"))
		w.until("the new one runs", func() bool { return w.runs("ann") && w.container("ann").ImageID == newer })
		w.kill()
		w.fake.Disconnect("ann", old.Networks[0])
		w.boot()
		pass(5 * time.Minute)
		expect(t, "it runs", w.runs("ann"), true)
		expect(t, "what it lacks", len(w.agent("ann").Lacks), 0)
		expect(t, "the old one is still parked", w.exists("ann"+roster.SuffixParked), false)
	})
}
