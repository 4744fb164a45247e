package supervisor

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
)

// A result says only what drover saw, and only what is broken is replaced or rejected.

func TestTheContainerThatComesBackIsGatedAndTheResultSaysHowThatWent(t *testing.T) {
	for says, old := range map[string]enginetest.Behaviour{
		"passed its gate":                       good,
		"did not come up either: it exited 78":  {Check: true, Exits: true, ExitCode: 78, ExitAfter: 500 * time.Millisecond},
		"it did not pass its health check with": {Check: true, ReadyAfter: enginetest.Forever},
	} {
		t.Run(says, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann"))
				w.fake.Behave("ann", old)
				w.fake.Build(image, broken)
				op := expectFailure(t, api.GateFailed, w.ended(w.upgrade()))
				expectText(t, op.Error.Message, says)
				told := w.entries(api.AuditQuery{Action: api.ActionAttention})[0]
				expectText(t, told.Details.Message, says)
				expect(t, "it was told before the old container had started", told.Time.Before(w.container("ann").StartedAt), false)
				w.fake.Behave("ann", good)
			})
		})
	}
}

func TestAStartOrARestartThatDoesNotComeUpFailsAndRejectsNothing(t *testing.T) {
	corrupt := enginetest.Behaviour{Exits: true, ExitCode: 78, ExitAfter: time.Second, Output: "config.json: unexpected end"}
	for name, ask := range map[string]func(*world) api.Change{
		"restart": func(w *world) api.Change {
			return expectFailure(w.t, api.GateFailed, w.ended(w.act(api.KindRestart, "ann"))).Result.Change
		},
		"start": func(w *world) api.Change {
			w.succeed(w.act(api.KindStop, "ann"))
			return expectFailure(w.t, api.GateFailed, w.ended(w.act(api.KindStart, "ann"))).Result.Change
		},
		"a fleet restart": func(w *world) api.Change {
			return expectFailure(w.t, api.GateFailed, w.ended(w.restartAll(oneByOne))).Result.Agents[0].Change
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.fake.Build(image, enginetest.Behaviour{})
				w.succeed(w.apply(service("ann")))
				w.fake.Behave("ann", corrupt)
				result := ask(w)
				expect(t, "the outcome", result.Outcome, api.Failed)
				expect(t, "the exit code", *result.ExitCode, 78)
				expectText(t, result.Logs, corrupt.Output)
				ann, _ := w.Roster().Get("ann")
				expect(t, "rejected revisions", len(ann.Rejected), 0)
				w.fake.Behave("ann", good)
			})
		})
	}
}

func TestAStopDoesNotWaitForARestartThatNeverGetsReady(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.fake.Behave("ann", enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever})
		restart := must(w.act(api.KindRestart, "ann"))
		pass(5 * time.Second)
		stop := w.succeed(w.act(api.KindStop, "ann"))
		expect(t, "it waited for the ready_timeout", stop.FinishedAt.Sub(stop.CreatedAt) > 10*time.Second, false)
		expect(t, "the restart", w.ended(restart, nil).State, api.OpCancelled)
	})
}

func TestAContainerIsStoppedWithItsOwnGraceNotThatOfItsSuccessor(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, enginetest.Behaviour{Check: true, StopTakes: 4 * time.Minute})
		w.succeed(w.apply(service("ann", `"stop_grace_period": "5m"`)))
		w.fake.Build(image, good)
		op := w.succeed(w.apply(service("ann", `"stop_grace_period": "1s"`)))
		expect(t, "minutes that it had", op.FinishedAt.Sub(op.CreatedAt)/time.Minute, 4)
	})
}

func TestAnAgentWhoseNetworkWasPrunedIsMadeAgain(t *testing.T) {
	stopped := func(w *world) {
		w.succeed(w.act(api.KindStop, "ann"))
		w.fake.PruneNetworks()
	}
	for name, bringBack := range map[string]func(*world){
		"start":   func(w *world) { stopped(w); w.succeed(w.act(api.KindStart, "ann")) },
		"restart": func(w *world) { stopped(w); w.succeed(w.act(api.KindRestart, "ann")) },
		"resume": func(w *world) {
			w.succeed(w.Halt.Halt(admin))
			w.fake.PruneNetworks()
			w.succeed(w.Halt.Resume(admin))
		},
		"healing": func(w *world) {
			w.fake.Crash("ann", 1)
			w.fake.PruneNetworks()
			pass(10 * time.Second)
		},
		"a failed upgrade": func(w *world) {
			w.fake.Build(image, broken)
			w.before("Logs", w.fake.PruneNetworks)
			w.ended(w.upgrade())
			pass(10 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", `"networks": {"default": null}`))
				old := w.container("ann")
				bringBack(w)
				w.wantRunning("ann", old.ImageID)
				expect(t, "it is a new container", w.container("ann").ID != old.ID, true)
				expect(t, "its networks", fmt.Sprint(w.container("ann").Networks), fmt.Sprint(old.Networks))
			})
		})
	}
}

func TestAContainerThatLostItsNetworksInAFailedStartIsReplaced(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.DropNetworksOnFailedStart()
		w.deploy(service("ann", onPort8080, `"networks": {"default": null}`))
		networks := fmt.Sprint(w.container("ann").Networks)
		w.succeed(w.act(api.KindStop, "ann"))
		w.fake.TakePort("8080", true)
		expect(t, "the start", w.ended(w.act(api.KindStart, "ann")).State, api.OpFailed)
		pass(5 * time.Second)
		expect(t, "green while the port is taken", w.agent("ann").State == api.StateRunning, false)
		w.fake.TakePort("8080", false)
		pass(3 * time.Minute)
		expect(t, "its state", w.agent("ann").State, api.StateRunning)
		expect(t, "its networks", fmt.Sprint(w.container("ann").Networks), networks)
		expect(t, "what it lacks", len(w.container("ann").Missing), 0)
	})
}

func TestAnImageThatIsPrunedDuringAFailingGateIsPulledByItsDigest(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		old := w.fake.Publish(image, good)
		w.succeed(w.apply(service("ann")))
		w.fake.Publish(image, enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever})
		op := must(w.Fleet.Restart(admin, api.FleetRequest{Pull: true}))
		pass(10 * time.Second)
		w.fake.Prune()
		expectText(t, w.ended(op, nil).Error.Message, "has been removed")
		pass(time.Minute)
		w.wantRunning("ann", old)
	})
}

func TestAnEngineThatRestartsBehindAQueueingSocketIsBlamedForTheGate(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.fake.QueueCalls(true)
		rebuilt := w.fake.Build(image, enginetest.Behaviour{Check: true, ReadyAfter: 20 * time.Second})
		op := must(w.upgrade())
		pass(5 * time.Second)
		w.fake.Shutdown()
		pass(2 * time.Second)
		w.fake.Down()
		pass(time.Second)
		w.fake.Up()
		expectFailure(t, api.EngineUnavailable, w.ended(op, nil))
		expect(t, "rejected", w.agent("ann").Rejected, false)
		w.succeed(w.upgrade())
		w.wantRunning("ann", rebuilt)
	})
}

func TestAShortPauseDuringAGateRejectsNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		rebuilt := w.fake.Build(image, enginetest.Behaviour{})
		op := must(w.upgrade())
		pass(time.Second)
		w.fake.Pause("ann", true)
		pass(10 * time.Second)
		w.fake.Pause("ann", false)
		w.succeed(op, nil)
		w.wantRunning("ann", rebuilt)
	})
}

func TestARebuildOfAnotherPlatformsHalfIsNoDrift(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		defer w.untouched("ann")()
		w.fake.RebuildOtherPlatform(image)
		pass(time.Minute)
		expect(t, "drift", w.agent("ann").Drift, nil)
		expect(t, "an upgrade", outcomes(w.succeed(w.upgrade())), "")
		expect(t, "an apply", outcomes(w.succeed(w.apply(service("ann")))), "ann unchanged")
	})
}

func TestAnImageThatIsHereOnlyForAnotherPlatformIsPulled(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, enginetest.Behaviour{Platform: "linux/arm64"})
		wanted := w.fake.Publish(image, enginetest.Behaviour{Platform: "linux/amd64"})
		w.succeed(w.apply(service("ann", `"platform": "linux/amd64"`)))
		w.wantRunning("ann", wanted)
	})
}

func TestPullPolicyAlwaysOfAnyServicePullsTheImageForAll(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		file := []string{service("ann"), service("bob", `"pull_policy": "always"`)}
		w.fake.Publish(image, good)
		w.succeed(w.apply(file...))
		newer := w.fake.Publish(image, good)
		w.succeed(w.apply(file...))
		w.wantRunning("ann", newer)
		w.wantRunning("bob", newer)
	})
}

// The halt has looked at the agent by the time that the start lands, and the healer leaves an agent alone while
// it is being changed. So only the check after the start stops this container before its start call returns.
func TestAStartThatLandsAfterAHaltIsStoppedByItsStarter(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.succeed(w.act(api.KindStop, "ann"))
		w.before("Start", func() { w.succeed(w.Halt.Halt(admin)) })
		op := w.ended(w.act(api.KindStart, "ann"))
		expect(t, "it runs as the start ends", w.runs("ann"), false)
		expect(t, "the start", op.State, api.OpCancelled)
		pass(time.Minute)
		expect(t, "halts", len(w.entries(api.AuditQuery{Action: string(api.KindHalt)})), 1)
	})
}

func TestARejectionOutlastsARebuildOfAnotherPlatform(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.fake.Build(image, broken)
		expect(t, "the first try", rowOf(w.ended(w.upgrade()), "ann").Outcome, api.RolledBack)
		w.fake.RebuildOtherPlatform(image)
		expect(t, "the second", rowOf(w.ended(w.upgrade()), "ann").Reason, api.SkipRejected)
	})
}

func TestAStartOfAnAgentThatItsPolicyKeepsRestartingFails(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", `"restart": "always"`))
		does := broken
		does.ExitAfter = time.Second
		w.fake.Behave("ann", does)
		w.fake.Crash("ann", 1)
		w.until("it loops, and is up", func() bool {
			return w.attention("ann") == api.AttentionCrashLoop && w.container("ann").Status == "running"
		})
		expect(t, "the start", w.ended(w.act(api.KindStart, "ann")).State, api.OpFailed)
	})
}

func TestAnEngineThatIsSlowToShutDownBehindASocketThatQueuesIsNoPersonsStop(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		pass(time.Minute)
		w.fake.QueueCalls(true)
		w.fake.Shutdown()
		pass(4 * time.Second) // another container takes its time
		w.fake.Down()
		pass(50 * time.Millisecond) // it is back before drover has subscribed to its events again
		w.fake.Up()
		pass(time.Minute)
		expect(t, "it runs", w.runs("ann"), true)
	})
}

// On the containerd image store, `docker image prune -a` takes drover's tag even from an image that is in use.
func TestAnImageThatLostItsTagGetsItBackBeforeItIsReplaced(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		old, docker := w.container("ann").ImageID, w.fake.Client(nil)
		kept := func() map[string]string {
			return must(docker.Images(t.Context(), nil, "drover-kept/"+w.Status().Instance[:12])).Kept
		}
		for tag := range kept() {
			must(docker.Forget(t.Context(), tag))
		}
		pass(time.Second)
		expect(t, "drover's tags", len(kept()), 0)
		w.fake.Build(image, good)
		w.succeed(w.upgrade())
		expect(t, "the previous image has a tag", slices.Contains(slices.Collect(maps.Values(kept())), old), true)
	})
}
