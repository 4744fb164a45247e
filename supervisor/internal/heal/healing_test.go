package heal_test

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/heal"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestHealingBringsBackTheLastGoodRevisionAndNeverUpgrades(t *testing.T) {
	for name, c := range map[string]struct {
		harm func(*enginetest.Fake)
		heal api.Outcome
	}{
		"crashed":        {func(f *enginetest.Fake) { f.Crash("ann", 1) }, api.Started},
		"killed":         {func(f *enginetest.Fake) { f.Kill("ann") }, api.Started},
		"out of memory":  {func(f *enginetest.Fake) { f.OOM("ann") }, api.Started},
		"after a reboot": {func(f *enginetest.Fake) { f.Reboot() }, api.Started},
		"unhealthy":      {func(f *enginetest.Fake) { f.SetHealth("ann", engine.Unhealthy) }, api.Restarted},
		"removed":        {func(f *enginetest.Fake) { f.Remove("ann") }, api.Recreated},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"))
				old := w.Container("ann")
				w.Fake.Build(sim.Image, sim.Good)
				c.harm(w.Fake)
				sim.Pass(5 * time.Second)
				w.WantRunning("ann", old.ImageID)
				sim.Expect(t, "the same container", w.Container("ann").ID == old.ID, c.heal != api.Recreated)
				sim.Expect(t, "audited", w.Audited("ann", string(api.KindHeal)), string(c.heal))
			})
		})
	}
}

func TestAfterAPowerCutWhatRanReturnsAndWhatWasStoppedStaysSo(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob", `"restart": "always"`))
		w.Succeed(w.Act(api.KindStop, "bob"))
		w.Kill()
		w.Fake.PowerCut()
		w.Boot()
		sim.Pass(time.Minute)
		w.Fake.Up()
		sim.Pass(time.Minute)
		sim.Expect(t, "ann runs", w.Runs("ann"), true)
		sim.Expect(t, "bob runs", w.Runs("bob"), false)
	})
}

func TestAnEngineShutdownChangesNoDesiredStateAndCompletesNoJob(t *testing.T) {
	for _, takes := range []time.Duration{0, 2 * time.Second, 15 * time.Second} {
		t.Run(takes.String(), func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"))
				w.Fake.Shutdown()
				sim.Pass(takes)
				w.Fake.Down()
				w.Fake.Up()
				w.WantStaysUp("ann", w.Container("ann").ImageID)
			})
		})
	}
}

func TestASlowStarterIsLeftAloneDuringItsStartPeriod(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", `"restart": "always"`, `"healthcheck": {"start_period": "10m", "interval": "5s"}`))
		w.Fake.Behave("ann", enginetest.Behaviour{Check: true, ReadyAfter: 8 * time.Minute})
		w.Fake.Crash("ann", 1)
		sim.Pass(time.Second)
		defer w.Untouched("ann")()
		sim.Pass(7 * time.Minute)
		sim.Expect(t, "meanwhile", w.Agent("ann").State, api.StateStarting)
		sim.Pass(2 * time.Minute)
		sim.Expect(t, "in the end", w.Agent("ann").State, api.StateRunning)
	})
}

func TestAStartThatFailsIsRetriedWithBackoffAndAudited(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", `"ports": [{"target": 80, "published": "8080"}]`))
		w.Fake.TakePort("8080", true)
		w.Fake.Crash("ann", 1)
		sim.Pass(5 * time.Second)
		w.Fake.TakePort("8080", false)
		sim.Pass(5 * time.Second)

		sim.Expect(t, "it runs", w.Runs("ann"), true)
		tries := w.Entries(api.AuditQuery{Action: string(api.KindHeal)})
		sim.ExpectText(t, w.Audited("ann", string(api.KindHeal)), "failed failed failed started")
		for i := 2; i < len(tries); i++ {
			if earlier, later := tries[i-1].Time.Sub(tries[i-2].Time), tries[i].Time.Sub(tries[i-1].Time); later <= earlier {
				t.Errorf("a pause of %s followed one of %s", later, earlier)
			}
		}
	})
}

func TestACrashLoopIsShownOnceAndClearsByItselfWhoeverRestartsIt(t *testing.T) {
	for name, keys := range map[string][]string{"drover": nil, "the engine": {`"restart": "always"`}} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", keys...))
				w.Fake.Behave("ann", enginetest.Behaviour{Check: true, Exits: true, ExitCode: 3, ExitAfter: time.Second})
				w.Fake.Crash("ann", 3)
				sim.Pass(time.Minute)
				agent := w.Agent("ann")
				sim.Expect(t, "state", agent.State, api.StateCrashLoop)
				sim.Expect(t, "attention", w.Attention("ann"), api.AttentionCrashLoop)
				if agent.LastExit == nil || agent.LastExit.Code != 3 || agent.Restarts < heal.LoopAfter {
					t.Errorf("last exit %+v after %d restarts", agent.LastExit, agent.Restarts)
				}

				w.Fake.Behave("ann", sim.Good)
				sim.Pass(3 * time.Minute)
				sim.Expect(t, "state once mended", w.Agent("ann").State, api.StateRunning)
				sim.Expect(t, "audited", w.Audited("ann", api.ActionAttention), "raised cleared")
				w.Fake.Crash("ann", 3)
				sim.Pass(time.Second)
				sim.Expect(t, "back without the old backoff", w.Runs("ann"), true)
			})
		})
	}
}

func TestAnUnhealthyAgentThatItsOperatorStopsStaysStopped(t *testing.T) {
	for name, stop := range map[string]func(*sim.World){
		"drover stop": func(w *sim.World) {
			w.Succeed(w.Agents.Act(sim.Admin, api.KindStop, "ann", api.ActRequest{Force: true}))
		},
		"docker stop": func(w *sim.World) { w.Fake.Stop("ann") },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", sim.WithAPI))
				w.SayBusy("ann")
				w.Fake.SetHealth("ann", engine.Unhealthy)
				sim.Pass(time.Minute)
				stop(w)
				sim.Pass(time.Hour)
				sim.Expect(t, "it runs", w.Runs("ann"), false)
				sim.Expect(t, "desired", w.Agent("ann").Desired, api.StateStopped)
			})
		})
	}
}

func TestABusyAgentThatFailsItsHealthCheckHasItsWholeDrainTimeout(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.XDrover(`"api": true`, `"drain_timeout": "5m"`)))
		undisturbed := w.Untouched("ann")
		w.SayBusy("ann")
		w.Fake.SetHealth("ann", engine.Unhealthy)
		sim.Pass(5*time.Minute - time.Second)
		undisturbed()
		sim.Pass(5 * time.Second)
		sim.Expect(t, "audited", w.Audited("ann", string(api.KindHeal)), "restarted")
		sim.Expect(t, "busy", w.Agent("ann").Busy, false)
	})
}

func TestAnAgentThatGetsWellDuringItsDrainIsNotRestarted(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		defer w.Untouched("ann")()
		w.SayBusy("ann")
		w.Fake.SetHealth("ann", engine.Unhealthy)
		sim.Pass(time.Minute)
		w.Fake.SetHealth("ann", engine.Healthy)
		sim.Pass(time.Hour)
		sim.Expect(t, "a new hold", sim.ErrOf(w.Drain.Busy(w.Self("ann"), api.BusyRequest{Hold: "next"})), nil)
	})
}

func TestAPersonsDockerStopAndStartAreFollowedWithinTenSeconds(t *testing.T) {
	for name, takes := range map[string]time.Duration{"it exits": 0, "it is killed": enginetest.Forever} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"))
				w.Fake.Behave("ann", enginetest.Behaviour{Check: true, StopTakes: takes})
				w.Fake.Stop("ann")
				w.Until("it has stopped", func() bool { return !w.Runs("ann") })
				sim.Pass(10 * time.Second)
				sim.Expect(t, "desired", w.Agent("ann").Desired, api.StateStopped)
				w.Crash()
				sim.Pass(time.Minute)
				sim.Expect(t, "it runs", w.Runs("ann"), false)

				sim.Expect(t, "docker start", w.Fake.Start("ann"), nil)
				defer w.Untouched("ann")()
				sim.Pass(10 * time.Second)
				sim.Expect(t, "desired", w.Agent("ann").Desired, api.StateRunning)
				sim.Expect(t, "audited", w.Audited("ann", api.ActionFollow), "stopped started")
			})
		})
	}
}

func TestRestartNoAndOnFailureAreLeftToTheEngine(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", `"restart": "no"`), sim.Service("bob", `"restart": "on-failure:1"`))
		for range 2 {
			w.Fake.Crash("ann", 1)
			w.Fake.Crash("bob", 1)
			sim.Pass(time.Minute)
		}
		sim.Expect(t, "ann", w.Agent("ann").State, api.StateFailed)
		sim.Expect(t, "bob", w.Agent("bob").State, api.StateFailed)
		sim.Expect(t, "repairs", w.Audited("", string(api.KindHeal)), "")
	})
}

func TestAFailedListingIsAnUnreachableEngineNeverAnEmptyFleet(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Intercept(func(call string, do func() error) error {
			if call == "List" {
				return engine.ErrUnknown
			}
			return do()
		})
		w.Fake.Crash("ann", 1)
		sim.Pass(time.Minute)
		sim.Expect(t, "the engine is shown as well", w.Status().Engine.OK, false)
		sim.Expect(t, "the agent", w.Agent("ann").State, api.StateUnknown)
		sim.Expect(t, "repaired blindly", w.Runs("ann"), false)
		sim.ExpectRefusal(t, api.EngineUnavailable, sim.ErrOf(w.Act(api.KindRestart, "ann")))

		w.Intercept(nil)
		sim.Pass(5 * time.Second)
		sim.Expect(t, "repaired afterwards", w.Runs("ann"), true)
		sim.Expect(t, "audited", w.Audited("", api.ActionEngine), "unavailable available")
	})
}

func TestTwoDroversOnOneEngineLeaveEachOthersContainersAlone(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		defer w.Untouched("ann")()
		other := sim.NewWorld(t, w.Fake)
		defer other.Terminate()
		sim.Pass(time.Minute)
		sim.Expect(t, "the agents of an empty store", len(other.Agents.List()), 0)
		sim.ExpectFailure(t, api.NameTaken, other.Ended(other.Apply(sim.Service("ann"))))
		other.Succeed(other.Apply(sim.Service("bob")))
		other.Succeed(other.Fleet.Halt(sim.Admin))
		sim.Pass(time.Minute)
		sim.Expect(t, "the first drover's agents", len(w.Agents.List()), 1)
		sim.Expect(t, "bob runs", w.Runs("bob"), false)
	})
}

func TestAnAgentFollowsTheNetworkThatItShares(t *testing.T) {
	for name, change := range map[string]func(*sim.World){
		"restarted": func(w *sim.World) { w.Succeed(w.Act(api.KindRestart, "ann")) },
		"crashed":   func(w *sim.World) { w.Fake.Crash("ann", 1) },
		"replaced": func(w *sim.World) {
			w.Fake.Build("example/vpn", sim.Good)
			w.Succeed(w.Upgrade())
		},
		"rolled back": func(w *sim.World) {
			w.Fake.Build("example/vpn", sim.Broken)
			sim.ExpectFailure(w.T, api.GateFailed, w.Ended(w.Upgrade()))
		},
		"halted": func(w *sim.World) {
			w.Succeed(w.Fleet.Halt(sim.Admin))
			w.Succeed(w.Fleet.Resume(sim.Admin))
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Fake.Build("example/vpn", sim.Good)
				w.Deploy(sim.Service("ann", `"image": "example/vpn"`), sim.Service("bob", `"network_mode": "service:ann"`))
				change(w)
				sim.Pass(time.Minute)
				host, guest := w.Container("ann"), w.Container("bob")
				if !w.Runs("bob") || guest.Joins[0] != host.ID || guest.StartedAt.Before(host.StartedAt) {
					t.Errorf("%+v is not on the live network of %+v", guest, host)
				}
				sim.Expect(t, "attention", w.Attention("bob"), "")
			})
		})
	}
}

func TestABusyAgentOnALostNetworkIsLeftRunningAndIsNoCrashLoop(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		working, _ := w.WorkingCommand()
		w.Deploy(sim.Service("ann"), sim.Service("bob", sim.AsksIfWorking, `"network_mode": "service:ann"`))
		undisturbed := w.Untouched("bob")
		working.Store(true)
		w.Fake.Crash("ann", 1)
		sim.Pass(10 * time.Minute)
		undisturbed()
		sim.Expect(t, "attentions", w.Audited("bob", api.ActionAttention), "")
		working.Store(false)
		sim.Pass(2 * time.Minute)
		sim.Expect(t, "it has followed", w.Container("bob").StartedAt.After(w.Container("ann").StartedAt), true)
	})
}
