package swap_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestANewContainerThatFailsItsGateGivesWayToTheOldOne(t *testing.T) {
	for name, c := range map[string]struct {
		does enginetest.Behaviour
		keys []string
		says string
	}{
		"it crashes":               {does: sim.Broken, says: "(exit code 1)"},
		"the engine restarts it":   {does: sim.Broken, keys: []string{`"restart": "always"`}, says: "(exit code 1)"},
		"it ends in min_uptime":    {does: enginetest.Behaviour{Exits: true, ExitCode: 2, ExitAfter: 4 * time.Second}, says: "crashed after 4s (exit code 2)"},
		"it prints its usage":      {does: sim.OneShot, says: "x-drover.job"},
		"it cannot start":          {does: enginetest.Behaviour{CannotStart: true}, says: "could not start"},
		"it is never ready":        {does: enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever}, says: "health check"},
		"its port is already used": {does: sim.Good, keys: []string{`"ports": [{"target": 80, "published": "8080"}]`}, says: "port"},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", sim.Environment("old")))
				old, oldSpec := w.Container("ann"), w.Agent("ann").Spec.Hash
				w.Fake.TakePort("8080", true)
				w.Fake.Build(sim.Image, c.does)

				op := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Apply(sim.Service("ann", append(c.keys, sim.Environment("new"))...))))
				sim.Expect(t, "the run", sim.Outcomes(op), "ann rolled_back")
				sim.ExpectText(t, op.Error.Message, c.says)
				sim.ExpectText(t, op.Result.Agents[0].Logs, c.does.Output)
				sim.Expect(t, "the old container runs", w.Runs(old.ID) && w.Container("ann").ID == old.ID, true)
				sim.Expect(t, "the spec", w.Agent("ann").Spec.Hash, oldSpec)
				sim.Expect(t, "attention", w.Attention("ann"), api.AttentionRolledBack)
			})
		})
	}
}

func TestTheGateDoesNotWaitForTheEnginesFirstProbe(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, ReadyAfter: 3 * time.Second})
		w.Succeed(w.Upgrade())
		sim.Expect(t, "the engine's verdict", w.Container("ann").Health, engine.Starting)
		sim.Expect(t, "it has had time to be ready", time.Since(w.Container("ann").StartedAt) >= 3*time.Second, true)
		sim.Expect(t, "state", w.Agent("ann").State, api.StateRunning)
	})
}

func TestAFirstCreateThatFailsKeepsItsSpecAndItsStoppedContainer(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, sim.Broken)
		op := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Apply(sim.Service("ann", `"restart": "always"`))))
		sim.Expect(t, "exit code", *op.Result.Agents[0].ExitCode, 1)
		count := w.CountCalls()
		w.Crash()
		sim.Pass(10 * time.Minute)
		sim.Expect(t, "starts", count("Start"), 0)
		sim.Expect(t, "state", w.Agent("ann").State, api.StateFailed)
		sim.Expect(t, "the container", w.Container("ann").Status, engine.Exited)
		var logs sim.SyncBuffer
		sim.Expect(t, "reading its logs", w.Agents.Logs(t.Context(), "ann", api.LogQuery{Tail: -1}, &logs), nil)
		sim.ExpectText(t, logs.String(), sim.Broken.Output)

		mended := w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.Act(api.KindStart, "ann"))
		w.WantRunning("ann", mended)
	})
}

func TestACompletedJobIsLeftAloneByEverythingButItsOwnStart(t *testing.T) {
	for name, lasts := range map[string]time.Duration{"within its gate": time.Second, "after its gate": 20 * time.Second} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Fake.Build(sim.Image, enginetest.Behaviour{Exits: true, ExitAfter: lasts})
				w.Succeed(w.Apply(sim.Service("ann")))
				count := w.CountCalls()
				sim.Pass(time.Minute)
				sim.Expect(t, "a fleet restart", sim.Outcomes(w.Succeed(w.RestartAll(sim.OneByOne))), "ann skipped completed")
				sim.Expect(t, "an apply", sim.Outcomes(w.Succeed(w.Apply(sim.Service("ann")))), "ann unchanged")
				w.Succeed(w.Fleet.Halt(sim.Admin))
				w.Succeed(w.Fleet.Resume(sim.Admin))
				w.Fake.Reboot()
				w.Crash()
				sim.Pass(time.Minute)
				sim.Expect(t, "starts", count("Start"), 0)
				sim.Expect(t, "state", w.Agent("ann").State, api.StateCompleted)

				w.Succeed(w.Act(api.KindStart, "ann"))
				sim.Pass(time.Minute)
				sim.Expect(t, "starts", count("Start"), 1)
			})
		})
	}
}

func TestAnExitThatDroverDidNotSeeIsHealedUnlessTheSpecSaysJob(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob", sim.IsJob))
		w.Terminate()
		w.Fake.Crash("ann", 0)
		w.Fake.Crash("bob", 0)
		w.Boot()
		sim.Pass(time.Minute)
		sim.Expect(t, "ann", w.Agent("ann").State, api.StateRunning)
		sim.Expect(t, "bob", w.Agent("bob").State, api.StateCompleted)
	})
}

func TestAJobMayExitInPlaceOfARunningContainer(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.IsJob))
		w.Fake.Build(sim.Image, sim.OneShot)
		sim.Expect(t, "the run", sim.Outcomes(w.Succeed(w.Upgrade())), "ann recreated image_drift")
		sim.Expect(t, "state", w.Agent("ann").State, api.StateCompleted)
	})
}

func TestARejectedRevisionIsTriedAgainOnlyByAnApplyOrARetry(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		old := w.Container("ann").ImageID
		w.Fake.Build(sim.Image, sim.Broken)
		sim.Expect(t, "the first try", sim.Outcomes(w.Ended(w.Upgrade())), "ann rolled_back")
		w.Crash()
		sim.Expect(t, "shown as rejected", w.Agent("ann").Rejected, true)

		sim.Expect(t, "a restart", sim.Outcomes(w.Succeed(w.Act(api.KindRestart, "ann"))), "restarted")
		sim.Expect(t, "a fleet restart", sim.Outcomes(w.Succeed(w.RestartAll(sim.OneByOne))), "ann restarted")
		sim.Expect(t, "an upgrade", sim.Outcomes(sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))), "ann skipped rejected")
		sim.Expect(t, "a retry", sim.Outcomes(w.Ended(w.UpgradeWith(api.RunOptions{Retry: true}))), "ann rolled_back")
		sim.Expect(t, "an apply", sim.Outcomes(w.Ended(w.Apply(sim.Service("ann")))), "ann rolled_back")
		w.WantRunning("ann", old)

		mended := w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.Upgrade())
		w.WantRunning("ann", mended)
		sim.Expect(t, "attention", w.Attention("ann"), "")
	})
}

func TestRollbackRestoresTheSpecAndTheImageAndARestartKeepsThem(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.Environment("old")))
		old := w.Container("ann").ImageID
		sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(w.Act(api.KindRollback, "ann")))
		w.Deploy(sim.Service("ann", sim.Environment("new")))
		sim.Pass(time.Hour)

		sim.Expect(t, "result", sim.Outcomes(w.Succeed(w.Act(api.KindRollback, "ann"))), "recreated rollback")
		w.Succeed(w.Act(api.KindRestart, "ann"))
		sim.Expect(t, "an upgrade", sim.Outcomes(w.Ended(w.Upgrade())), "ann skipped rejected")
		w.WantRunning("ann", old)
		sim.Expect(t, "its environment", *w.Fake.Blueprint("ann").Spec.Environment["MODEL"], "old")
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
				sim.Run(t, func(t *testing.T, w *sim.World) {
					file := sim.Service("ann")
					w.Deploy(file)
					w.Succeed(w.Act(api.KindStop, "ann"))
					switch row.drift {
					case "image":
						w.Fake.Build(sim.Image, sim.Good)
					case "config": // a stopped agent gets the spec and keeps its container
						file = sim.Service("ann", sim.Environment("new"))
						w.Succeed(w.Apply(file))
					}
					if row.running {
						sim.Expect(t, "docker start", w.Fake.Start("ann"), nil)
						sim.Pass(10 * time.Second)
					}
					op := w.Succeed([]func() (api.Operation, error){
						func() (api.Operation, error) { return w.Act(api.KindStart, "ann") },
						func() (api.Operation, error) { return w.Act(api.KindRestart, "ann") },
						func() (api.Operation, error) { return w.RestartAll(sim.OneByOne) },
						func() (api.Operation, error) { return w.Apply(file) },
					}[i]())
					sim.Expect(t, "result", sim.Outcomes(op), row.want[i])
					sim.Pass(time.Minute)
					sim.Expect(t, "it runs", w.Runs("ann"), row.running || i < 2)
				})
			})
		}
	}
}

func TestAProcessThatExitsJustBeforeItsStopIsStoppedAllTheSame(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Before("Stop", func() { w.Fake.Crash("ann", 1) })
		sim.Expect(t, "result", sim.Outcomes(w.Succeed(w.Act(api.KindStop, "ann"))), "stopped")
		sim.Pass(time.Minute)
		sim.Expect(t, "it runs", w.Runs("ann"), false)
	})
}

func TestAnImagesVolumeOutlivesEachContainer(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		stateful := enginetest.Behaviour{Check: true, Volumes: []string{"/data"}}
		w.Fake.Build(sim.Image, stateful)
		w.Succeed(w.Apply(sim.Service("ann")))
		volume := w.Container("ann").Volumes["/data"]
		w.Fake.Build(sim.Image, stateful)
		w.Succeed(w.Upgrade())
		sim.Expect(t, "after an upgrade", w.Container("ann").Volumes["/data"], volume)
		w.Fake.Remove("ann")
		sim.Pass(time.Minute)
		sim.Expect(t, "after docker rm", w.Container("ann").Volumes["/data"], volume)
	})
}

func TestFortyUpgradesLeaveTheCurrentImageAndThePreviousOne(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		var built []string
		for range 40 {
			built = append(built, w.Fake.Build(sim.Image, sim.Good))
			w.Succeed(w.Upgrade())
		}
		sim.Pass(time.Minute)
		sim.Expect(t, "images", fmt.Sprint(w.Fake.ImageIDs()), fmt.Sprint(slices.Sorted(slices.Values(built[38:]))))
	})
}

func TestAStoppedAgentIsRolledBackWithoutBeingStarted(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		old := w.Container("ann").ImageID
		w.Deploy(sim.Service("ann"))
		w.Succeed(w.Act(api.KindStop, "ann"))
		count := w.CountCalls()
		w.Succeed(w.Act(api.KindRollback, "ann"))
		sim.Pass(time.Minute)
		sim.Expect(t, "starts", count("Start"), 0)
		w.Succeed(w.Act(api.KindStart, "ann"))
		w.WantRunning("ann", old)
	})
}

func TestANewContainerThatLosesItsNetworkGivesWayToTheOldOne(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		old, newer := w.Container("ann"), w.Fake.Build(sim.Image, sim.Good)
		sim.Must(w.Act(api.KindRestart, "ann"))
		w.Until("the new one runs", func() bool { return w.Runs("ann") && w.Container("ann").ImageID == newer })
		w.Kill()
		w.Fake.Disconnect("ann", old.Networks[0])
		w.Boot()
		sim.Pass(5 * time.Minute)
		sim.Expect(t, "it runs", w.Runs("ann"), true)
		sim.Expect(t, "what it lacks", len(w.Agent("ann").Lacks), 0)
		sim.Expect(t, "the old one is still parked", w.Exists("ann"+roster.SuffixParked), false)
	})
}
