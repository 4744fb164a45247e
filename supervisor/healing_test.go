package supervisor

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/supervisor/internal/heal"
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
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann"))
				old := w.container("ann")
				w.fake.Build(image, good)
				c.harm(w.fake)
				pass(5 * time.Second)
				w.wantRunning("ann", old.ImageID)
				expect(t, "the same container", w.container("ann").ID == old.ID, c.heal != api.Recreated)
				expect(t, "audited", w.audited("ann", string(api.KindHeal)), string(c.heal))
			})
		})
	}
}

func TestAfterAPowerCutWhatRanReturnsAndWhatWasStoppedStaysSo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob", `"restart": "always"`))
		w.succeed(w.act(api.KindStop, "bob"))
		w.kill()
		w.fake.PowerCut()
		w.boot()
		pass(time.Minute)
		w.fake.Up()
		pass(time.Minute)
		expect(t, "ann runs", w.runs("ann"), true)
		expect(t, "bob runs", w.runs("bob"), false)
	})
}

func TestAnEngineShutdownChangesNoDesiredStateAndCompletesNoJob(t *testing.T) {
	for _, takes := range []time.Duration{0, 2 * time.Second, 15 * time.Second} {
		t.Run(takes.String(), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann"))
				w.fake.Shutdown()
				pass(takes)
				w.fake.Down()
				w.fake.Up()
				w.wantStaysUp("ann", w.container("ann").ImageID)
			})
		})
	}
}

func TestASlowStarterIsLeftAloneDuringItsStartPeriod(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", `"restart": "always"`, `"healthcheck": {"start_period": "10m", "interval": "5s"}`))
		w.fake.Behave("ann", enginetest.Behaviour{Check: true, ReadyAfter: 8 * time.Minute})
		w.fake.Crash("ann", 1)
		pass(time.Second)
		defer w.untouched("ann")()
		pass(7 * time.Minute)
		expect(t, "meanwhile", w.agent("ann").State, api.StateStarting)
		pass(2 * time.Minute)
		expect(t, "in the end", w.agent("ann").State, api.StateRunning)
	})
}

func TestAStartThatFailsIsRetriedWithBackoffAndAudited(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", `"ports": [{"target": 80, "published": "8080"}]`))
		w.fake.TakePort("8080", true)
		w.fake.Crash("ann", 1)
		pass(5 * time.Second)
		w.fake.TakePort("8080", false)
		pass(5 * time.Second)

		expect(t, "it runs", w.runs("ann"), true)
		tries := w.entries(api.AuditQuery{Action: string(api.KindHeal)})
		expectText(t, w.audited("ann", string(api.KindHeal)), "failed failed failed started")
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
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", keys...))
				w.fake.Behave("ann", enginetest.Behaviour{Check: true, Exits: true, ExitCode: 3, ExitAfter: time.Second})
				w.fake.Crash("ann", 3)
				pass(time.Minute)
				agent := w.agent("ann")
				expect(t, "state", agent.State, api.StateCrashLoop)
				expect(t, "attention", w.attention("ann"), api.AttentionCrashLoop)
				if agent.LastExit == nil || agent.LastExit.Code != 3 || agent.Restarts < heal.LoopAfter {
					t.Errorf("last exit %+v after %d restarts", agent.LastExit, agent.Restarts)
				}

				w.fake.Behave("ann", good)
				pass(3 * time.Minute)
				expect(t, "state once mended", w.agent("ann").State, api.StateRunning)
				expect(t, "audited", w.audited("ann", api.ActionAttention), "raised cleared")
				w.fake.Crash("ann", 3)
				pass(time.Second)
				expect(t, "back without the old backoff", w.runs("ann"), true)
			})
		})
	}
}

func TestAnUnhealthyAgentThatItsOperatorStopsStaysStopped(t *testing.T) {
	for name, stop := range map[string]func(*world){
		"drover stop": func(w *world) { w.succeed(w.Agents.Act(admin, api.KindStop, "ann", api.ActRequest{Force: true})) },
		"docker stop": func(w *world) { w.fake.Stop("ann") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", withAPI))
				w.sayBusy("ann")
				w.fake.SetHealth("ann", engine.Unhealthy)
				pass(time.Minute)
				stop(w)
				pass(time.Hour)
				expect(t, "it runs", w.runs("ann"), false)
				expect(t, "desired", w.agent("ann").Desired, api.StateStopped)
			})
		})
	}
}

func TestABusyAgentThatFailsItsHealthCheckHasItsWholeDrainTimeout(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", xDrover(`"api": true`, `"drain_timeout": "5m"`)))
		undisturbed := w.untouched("ann")
		w.sayBusy("ann")
		w.fake.SetHealth("ann", engine.Unhealthy)
		pass(5*time.Minute - time.Second)
		undisturbed()
		pass(5 * time.Second)
		expect(t, "audited", w.audited("ann", string(api.KindHeal)), "restarted")
		expect(t, "busy", w.agent("ann").Busy, false)
	})
}

func TestAnAgentThatGetsWellDuringItsDrainIsNotRestarted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		defer w.untouched("ann")()
		w.sayBusy("ann")
		w.fake.SetHealth("ann", engine.Unhealthy)
		pass(time.Minute)
		w.fake.SetHealth("ann", engine.Healthy)
		pass(time.Hour)
		expect(t, "a new hold", errOf(w.Drain.Busy(w.self("ann"), api.BusyRequest{Hold: "next"})), nil)
	})
}

func TestAPersonsDockerStopAndStartAreFollowedWithinTenSeconds(t *testing.T) {
	for name, takes := range map[string]time.Duration{"it exits": 0, "it is killed": enginetest.Forever} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann"))
				w.fake.Behave("ann", enginetest.Behaviour{Check: true, StopTakes: takes})
				w.fake.Stop("ann")
				w.until("it has stopped", func() bool { return !w.runs("ann") })
				pass(10 * time.Second)
				expect(t, "desired", w.agent("ann").Desired, api.StateStopped)
				w.crash()
				pass(time.Minute)
				expect(t, "it runs", w.runs("ann"), false)

				expect(t, "docker start", w.fake.Start("ann"), nil)
				defer w.untouched("ann")()
				pass(10 * time.Second)
				expect(t, "desired", w.agent("ann").Desired, api.StateRunning)
				expect(t, "audited", w.audited("ann", api.ActionFollow), "stopped started")
			})
		})
	}
}

func TestRestartNoAndOnFailureAreLeftToTheEngine(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", `"restart": "no"`), service("bob", `"restart": "on-failure:1"`))
		for range 2 {
			w.fake.Crash("ann", 1)
			w.fake.Crash("bob", 1)
			pass(time.Minute)
		}
		expect(t, "ann", w.agent("ann").State, api.StateFailed)
		expect(t, "bob", w.agent("bob").State, api.StateFailed)
		expect(t, "repairs", w.audited("", string(api.KindHeal)), "")
	})
}

func TestAFailedListingIsAnUnreachableEngineNeverAnEmptyFleet(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.intercept(func(call string, do func() error) error {
			if call == "List" {
				return engine.ErrUnknown
			}
			return do()
		})
		w.fake.Crash("ann", 1)
		pass(time.Minute)
		expect(t, "the engine is shown as well", w.Status().Engine.OK, false)
		expect(t, "the agent", w.agent("ann").State, api.StateUnknown)
		expect(t, "repaired blindly", w.runs("ann"), false)
		expectRefusal(t, api.EngineUnavailable, errOf(w.act(api.KindRestart, "ann")))

		w.intercept(nil)
		pass(5 * time.Second)
		expect(t, "repaired afterwards", w.runs("ann"), true)
		expect(t, "audited", w.audited("", api.ActionEngine), "unavailable available")
	})
}

func TestTwoDroversOnOneEngineLeaveEachOthersContainersAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		defer w.untouched("ann")()
		other := newWorld(t, w.fake)
		defer other.terminate()
		pass(time.Minute)
		expect(t, "the agents of an empty store", len(other.Agents.List()), 0)
		expectFailure(t, api.NameTaken, other.ended(other.apply(service("ann"))))
		other.succeed(other.apply(service("bob")))
		other.succeed(other.Halt.Halt(admin))
		pass(time.Minute)
		expect(t, "the first drover's agents", len(w.Agents.List()), 1)
		expect(t, "bob runs", w.runs("bob"), false)
	})
}

func TestAnAgentFollowsTheNetworkThatItShares(t *testing.T) {
	for name, change := range map[string]func(*world){
		"restarted": func(w *world) { w.succeed(w.act(api.KindRestart, "ann")) },
		"crashed":   func(w *world) { w.fake.Crash("ann", 1) },
		"replaced": func(w *world) {
			w.fake.Build("example/vpn", good)
			w.succeed(w.upgrade())
		},
		"rolled back": func(w *world) {
			w.fake.Build("example/vpn", broken)
			expectFailure(w.t, api.GateFailed, w.ended(w.upgrade()))
		},
		"halted": func(w *world) {
			w.succeed(w.Halt.Halt(admin))
			w.succeed(w.Halt.Resume(admin))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.fake.Build("example/vpn", good)
				w.deploy(service("ann", `"image": "example/vpn"`), service("bob", `"network_mode": "service:ann"`))
				change(w)
				pass(time.Minute)
				host, guest := w.container("ann"), w.container("bob")
				if !w.runs("bob") || guest.Joins[0] != host.ID || guest.StartedAt.Before(host.StartedAt) {
					t.Errorf("%+v is not on the live network of %+v", guest, host)
				}
				expect(t, "attention", w.attention("bob"), "")
			})
		})
	}
}

func TestABusyAgentOnALostNetworkIsLeftRunningAndIsNoCrashLoop(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		working, _ := w.workingCommand()
		w.deploy(service("ann"), service("bob", asksIfWorking, `"network_mode": "service:ann"`))
		undisturbed := w.untouched("bob")
		working.Store(true)
		w.fake.Crash("ann", 1)
		pass(10 * time.Minute)
		undisturbed()
		expect(t, "attentions", w.audited("bob", api.ActionAttention), "")
		working.Store(false)
		pass(2 * time.Minute)
		expect(t, "it has followed", w.container("bob").StartedAt.After(w.container("ann").StartedAt), true)
	})
}
