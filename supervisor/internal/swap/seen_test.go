package swap_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

// A result says only what drover saw, and only what is broken is replaced or rejected.

func TestTheContainerThatComesBackIsGatedAndTheResultSaysHowThatWent(t *testing.T) {
	for says, old := range map[string]enginetest.Behaviour{
		"ann is back on 6b86b273ff34, because":                  sim.Good,
		"and 6b86b273ff34 crashed as it started (exit code 78)": {Check: true, Exits: true, ExitCode: 78, ExitAfter: 500 * time.Millisecond},
		"and 6b86b273ff34 did not pass its health check with":   {Check: true, ReadyAfter: enginetest.Forever},
	} {
		t.Run(says, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"))
				w.Fake.Behave("ann", old)
				w.Fake.Build(sim.Image, sim.Broken)
				op := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
				sim.ExpectText(t, op.Error.Message, says)
				told := w.Entries(api.AuditQuery{Action: api.ActionAttention})[0]
				sim.ExpectText(t, told.Details.Message, says)
				sim.Expect(t, "it was told before the old container had started", told.Time.Before(w.Container("ann").StartedAt), false)
				w.Fake.Behave("ann", sim.Good)
			})
		})
	}
}

func TestAStartOrARestartThatDoesNotComeUpFailsAndRejectsNothing(t *testing.T) {
	corrupt := enginetest.Behaviour{Exits: true, ExitCode: 78, ExitAfter: time.Second, Output: "config.json: unexpected end"}
	for name, ask := range map[string]func(*sim.World) api.Change{
		"restart": func(w *sim.World) api.Change {
			return sim.ExpectFailure(w.T, api.GateFailed, w.Ended(w.Act(api.KindRestart, "ann"))).Result.Change
		},
		"start": func(w *sim.World) api.Change {
			w.Succeed(w.Act(api.KindStop, "ann"))
			return sim.ExpectFailure(w.T, api.GateFailed, w.Ended(w.Act(api.KindStart, "ann"))).Result.Change
		},
		"a fleet restart": func(w *sim.World) api.Change {
			return sim.ExpectFailure(w.T, api.GateFailed, w.Ended(w.RestartAll(sim.OneByOne))).Result.Agents[0].Change
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Fake.Build(sim.Image, enginetest.Behaviour{})
				w.Succeed(w.Apply(sim.Service("ann")))
				w.Fake.Behave("ann", corrupt)
				result := ask(w)
				sim.Expect(t, "the outcome", result.Outcome, api.Failed)
				sim.Expect(t, "the exit code", *result.ExitCode, 78)
				sim.ExpectText(t, result.Logs, corrupt.Output)
				ann, _ := w.Roster().Get("ann")
				sim.Expect(t, "rejected revisions", len(ann.Rejected), 0)
				w.Fake.Behave("ann", sim.Good)
			})
		})
	}
}

func TestAStopDoesNotWaitForARestartThatNeverGetsReady(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.Behave("ann", enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever})
		restart := sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(5 * time.Second)
		stop := w.Succeed(w.Act(api.KindStop, "ann"))
		sim.Expect(t, "it waited for the ready_timeout", stop.FinishedAt.Sub(stop.CreatedAt) > 10*time.Second, false)
		sim.Expect(t, "the restart", w.Ended(restart, nil).State, api.OpCancelled)
	})
}

func TestAContainerIsStoppedWithItsOwnGraceNotThatOfItsSuccessor(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, StopTakes: 4 * time.Minute})
		w.Succeed(w.Apply(sim.Service("ann", `"stop_grace_period": "5m"`)))
		w.Fake.Build(sim.Image, sim.Good)
		op := w.Succeed(w.Apply(sim.Service("ann", `"stop_grace_period": "1s"`)))
		sim.Expect(t, "minutes that it had", op.FinishedAt.Sub(op.CreatedAt)/time.Minute, 4)
	})
}

func TestAnAgentWhoseNetworkWasPrunedIsMadeAgain(t *testing.T) {
	stopped := func(w *sim.World) {
		w.Succeed(w.Act(api.KindStop, "ann"))
		w.Fake.PruneNetworks()
	}
	for name, bringBack := range map[string]func(*sim.World){
		"start":   func(w *sim.World) { stopped(w); w.Succeed(w.Act(api.KindStart, "ann")) },
		"restart": func(w *sim.World) { stopped(w); w.Succeed(w.Act(api.KindRestart, "ann")) },
		"resume": func(w *sim.World) {
			w.Succeed(w.Fleet.Halt(sim.Admin))
			w.Fake.PruneNetworks()
			w.Succeed(w.Fleet.Resume(sim.Admin))
		},
		"healing": func(w *sim.World) {
			w.Fake.Crash("ann", 1)
			w.Fake.PruneNetworks()
			sim.Pass(10 * time.Second)
		},
		"a failed upgrade": func(w *sim.World) {
			w.Fake.Build(sim.Image, sim.Broken)
			w.Before("Logs", w.Fake.PruneNetworks)
			w.Ended(w.Upgrade())
			sim.Pass(10 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", `"networks": {"default": null}`))
				old := w.Container("ann")
				bringBack(w)
				w.WantRunning("ann", old.ImageID)
				sim.Expect(t, "it is a new container", w.Container("ann").ID != old.ID, true)
				sim.Expect(t, "its networks", fmt.Sprint(w.Container("ann").Networks), fmt.Sprint(old.Networks))
			})
		})
	}
}

func TestAContainerThatLostItsNetworksInAFailedStartIsReplaced(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.DropNetworksOnFailedStart()
		w.Deploy(sim.Service("ann", sim.OnPort8080, `"networks": {"default": null}`))
		networks := fmt.Sprint(w.Container("ann").Networks)
		w.Succeed(w.Act(api.KindStop, "ann"))
		w.Fake.TakePort("8080", true)
		sim.Expect(t, "the start", w.Ended(w.Act(api.KindStart, "ann")).State, api.OpFailed)
		sim.Pass(5 * time.Second)
		sim.Expect(t, "green while the port is taken", w.Agent("ann").State == api.StateRunning, false)
		w.Fake.TakePort("8080", false)
		sim.Pass(3 * time.Minute)
		sim.Expect(t, "its state", w.Agent("ann").State, api.StateRunning)
		sim.Expect(t, "its networks", fmt.Sprint(w.Container("ann").Networks), networks)
		sim.Expect(t, "what it lacks", len(w.Container("ann").Missing), 0)
	})
}

func TestAnImageThatIsPrunedDuringAFailingGateIsPulledByItsDigest(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		old := w.Fake.Publish(sim.Image, sim.Good)
		w.Succeed(w.Apply(sim.Service("ann")))
		w.Fake.Publish(sim.Image, enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever})
		op := sim.Must(w.Fleet.Restart(sim.Admin, api.FleetRequest{Pull: true}))
		sim.Pass(10 * time.Second)
		w.Fake.Prune()
		sim.ExpectText(t, w.Ended(op, nil).Error.Message, "the old container is gone")
		sim.Pass(time.Minute)
		w.WantRunning("ann", old)
	})
}

func TestAnEngineThatRestartsBehindAQueueingSocketIsBlamedForTheGate(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.QueueCalls(true)
		rebuilt := w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, ReadyAfter: 20 * time.Second})
		op := sim.Must(w.Upgrade())
		sim.Pass(5 * time.Second)
		w.Fake.Shutdown()
		sim.Pass(2 * time.Second)
		w.Fake.Down()
		sim.Pass(time.Second)
		w.Fake.Up()
		sim.ExpectFailure(t, api.EngineUnavailable, w.Ended(op, nil))
		sim.Expect(t, "rejected", w.Agent("ann").Rejected, false)
		w.Succeed(w.Upgrade())
		w.WantRunning("ann", rebuilt)
	})
}

func TestAShortPauseDuringAGateRejectsNothing(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		rebuilt := w.Fake.Build(sim.Image, enginetest.Behaviour{})
		op := sim.Must(w.Upgrade())
		sim.Pass(time.Second)
		w.Fake.Pause("ann", true)
		sim.Pass(10 * time.Second)
		w.Fake.Pause("ann", false)
		w.Succeed(op, nil)
		w.WantRunning("ann", rebuilt)
	})
}

func TestARebuildOfAnotherPlatformsHalfIsNoDrift(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		defer w.Untouched("ann")()
		w.Fake.RebuildOtherPlatform(sim.Image)
		sim.Pass(time.Minute)
		sim.Expect(t, "drift", w.Agent("ann").Drift, nil)
		sim.Expect(t, "an upgrade", sim.Outcomes(w.Succeed(w.Upgrade())), "")
		sim.Expect(t, "an apply", sim.Outcomes(w.Succeed(w.Apply(sim.Service("ann")))), "ann unchanged")
	})
}

func TestAnImageThatIsHereOnlyForAnotherPlatformIsPulled(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, enginetest.Behaviour{Platform: "linux/arm64"})
		wanted := w.Fake.Publish(sim.Image, enginetest.Behaviour{Platform: "linux/amd64"})
		w.Succeed(w.Apply(sim.Service("ann", `"platform": "linux/amd64"`)))
		w.WantRunning("ann", wanted)
	})
}

func TestPullPolicyAlwaysOfAnyServicePullsTheImageForAll(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		file := []string{sim.Service("ann"), sim.Service("bob", `"pull_policy": "always"`)}
		w.Fake.Publish(sim.Image, sim.Good)
		w.Succeed(w.Apply(file...))
		newer := w.Fake.Publish(sim.Image, sim.Good)
		w.Succeed(w.Apply(file...))
		w.WantRunning("ann", newer)
		w.WantRunning("bob", newer)
	})
}

// The halt has looked at the agent by the time that the start lands, and the healer leaves an agent alone while
// it is being changed. So only the check after the start stops this container before its start call returns.
func TestAStartThatLandsAfterAHaltIsStoppedByItsStarter(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Succeed(w.Act(api.KindStop, "ann"))
		w.Before("Start", func() { w.Succeed(w.Fleet.Halt(sim.Admin)) })
		op := w.Ended(w.Act(api.KindStart, "ann"))
		sim.Expect(t, "it runs as the start ends", w.Runs("ann"), false)
		sim.Expect(t, "the start", op.State, api.OpCancelled)
		sim.Pass(time.Minute)
		sim.Expect(t, "halts", len(w.Entries(api.AuditQuery{Action: string(api.KindHalt)})), 1)
	})
}

func TestARejectionOutlastsARebuildOfAnotherPlatform(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.Build(sim.Image, sim.Broken)
		sim.Expect(t, "the first try", sim.RowOf(w.Ended(w.Upgrade()), "ann").Outcome, api.RolledBack)
		w.Fake.RebuildOtherPlatform(sim.Image)
		sim.Expect(t, "the second", sim.RowOf(w.Ended(w.Upgrade()), "ann").Reason, api.SkipRejected)
	})
}

func TestAStartOfAnAgentThatItsPolicyKeepsRestartingFails(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", `"restart": "always"`))
		does := sim.Broken
		does.ExitAfter = time.Second
		w.Fake.Behave("ann", does)
		w.Fake.Crash("ann", 1)
		w.Until("it loops, and is up", func() bool {
			return w.Attention("ann") == api.AttentionCrashLoop && w.Container("ann").Status == "running"
		})
		sim.Expect(t, "the start", w.Ended(w.Act(api.KindStart, "ann")).State, api.OpFailed)
	})
}

func TestAnEngineThatIsSlowToShutDownBehindASocketThatQueuesIsNoPersonsStop(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		sim.Pass(time.Minute)
		w.Fake.QueueCalls(true)
		w.Fake.Shutdown()
		sim.Pass(4 * time.Second) // another container takes its time
		w.Fake.Down()
		sim.Pass(50 * time.Millisecond) // it is back before drover has subscribed to its events again
		w.Fake.Up()
		sim.Pass(time.Minute)
		sim.Expect(t, "it runs", w.Runs("ann"), true)
	})
}

// On the containerd image store, `docker image prune -a` takes drover's tag even from an image that is in use.
func TestAnImageThatLostItsTagGetsItBackBeforeItIsReplaced(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		old, docker := w.Container("ann").ImageID, w.Fake.Client(nil)
		kept := func() map[string]string {
			return sim.Must(docker.Images(t.Context(), nil, "drover-kept/"+w.Status().Instance[:12])).Kept
		}
		for tag := range kept() {
			sim.Must(docker.Forget(t.Context(), tag))
		}
		sim.Pass(time.Second)
		sim.Expect(t, "drover's tags", len(kept()), 0)
		w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.Upgrade())
		sim.Expect(t, "the previous image has a tag", slices.Contains(slices.Collect(maps.Values(kept())), old), true)
	})
}
