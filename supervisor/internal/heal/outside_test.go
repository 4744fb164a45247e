package heal_test

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestAContainerThatIsStoppedAndRemovedLeavesItsAgentStopped(t *testing.T) {
	for _, gap := range []time.Duration{0, time.Second, time.Minute} {
		t.Run(gap.String(), func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"), sim.Service("bob", `"restart": "unless-stopped"`))
				for range 2 {
					sim.Pass(time.Minute)
					w.Fake.Stop("ann")
					w.Fake.Stop("bob")
					sim.Pass(gap)
					w.Fake.PruneContainers()
					w.Fake.PruneNetworks()
					sim.Pass(time.Minute)
					w.Crash()
					sim.Pass(time.Minute)
					sim.Expect(t, "containers", len(w.Fake.Containers()), 0)
					for _, name := range []string{"ann", "bob"} {
						sim.Expect(t, "state", w.Agent(name).State, api.StateStopped)
						w.Succeed(w.Act(api.KindStart, name))
					}
				}
				sim.Expect(t, "audited", w.Audited("ann", api.ActionFollow), "stopped stopped")
			})
		})
	}
}

func TestAContainerThatIsLostWithoutAPersonsStopIsMadeAgain(t *testing.T) {
	for name, lose := range map[string]func(*sim.World){
		"docker rm -f":        func(w *sim.World) { w.Fake.Remove("ann") },
		"a crash and a prune": func(w *sim.World) { w.Fake.Crash("ann", 1); w.Fake.PruneContainers() },
		"a prune in a restart": func(w *sim.World) {
			w.Before("Start", w.Fake.PruneContainers)
			w.Ended(w.Act(api.KindRestart, "ann"))
		},
		"a shutdown of the engine and a prune": func(w *sim.World) {
			w.Fake.Shutdown()
			sim.Pass(time.Minute)
			w.Fake.Up()
			w.Fake.PruneContainers()
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"))
				sim.Pass(time.Minute)
				lose(w)
				sim.Pass(time.Minute)
				sim.Expect(t, "it runs", w.Runs("ann"), true)
			})
		})
	}
}

func TestDroversOwnSlowStopIsNoCrash(t *testing.T) {
	for name, c := range map[string]struct {
		signal int
		takes  time.Duration
	}{"within its grace": {15, 5 * time.Second}, "with a stop signal of its own": {28, time.Minute}} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"))
				old := w.Container("ann").ID
				w.Instead("Stop", 1, func(func() error) error { // on a busy engine, the stop's own event is seconds behind
					w.Fake.Signal(old, c.signal)
					time.Sleep(c.takes)
					w.Fake.Crash(old, 143)
					return nil
				})
				w.Fake.Build(sim.Image, enginetest.Behaviour{Exits: true, ExitCode: 1})
				sim.Expect(t, "outcome", sim.Outcomes(w.Ended(w.Upgrade())), "ann rolled_back")
				sim.Pass(time.Minute)
				sim.Expect(t, "crashes", w.Audited("ann", api.ActionCrash), "")
				w.Fake.Crash("ann", 1)
				sim.Pass(time.Minute)
				sim.Expect(t, "a real one", w.Audited("ann", api.ActionCrash), "crashed")
			})
		})
	}
}

func TestAStoppedAgentStaysStoppedThroughARebootAndGetsItsRestartPolicyBack(t *testing.T) {
	for policy, before := range map[string]func(*sim.World){
		"on-failure": func(*sim.World) {}, // the engine's boot starts whatever last exited with an error
		"unless-stopped": func(w *sim.World) { // its stop finds it down, so the engine hears of none
			w.Kill()
			w.Fake.Behave("ann", enginetest.Behaviour{CannotStart: true})
			w.Fake.Reboot()
			w.Boot()
		},
	} {
		for who, start := range map[string]func(*sim.World){
			"drover": func(w *sim.World) { w.Succeed(w.Act(api.KindStart, "ann")) },
			"docker": func(w *sim.World) { sim.Expect(w.T, "its start", w.Fake.Start("ann"), nil); sim.Pass(time.Minute) },
		} {
			t.Run(policy+", started by "+who, func(t *testing.T) {
				sim.Run(t, func(t *testing.T, w *sim.World) {
					w.Fake.Build(sim.Image, enginetest.Behaviour{StopTakes: time.Hour})
					w.Succeed(w.Apply(sim.Service("ann", `"restart": "`+policy+`"`)))
					before(w)
					w.Succeed(w.Act(api.KindStop, "ann"))
					w.Fake.Behave("ann", enginetest.Behaviour{})
					sim.Pass(time.Minute)
					sim.RebootHost(w)
					sim.Pass(time.Minute)
					sim.Expect(t, "it runs", w.Runs("ann"), false)
					start(w)
					sim.Expect(t, "its policy", w.Container("ann").Policy, policy)
				})
			})
		}
	}
}

func TestAStartByTheEngineAfterAStopThatFailedIsNotAPersons(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", `"restart": "always"`))
		w.Before("Stop", func() { w.Fake.Shutdown(); w.Fake.Down() })
		op := sim.Must(w.Act(api.KindStop, "ann"))
		sim.Pass(time.Second)
		w.Fake.Up()
		sim.ExpectFailure(t, api.EngineUnavailable, w.Ended(op, nil))
		sim.Pass(time.Minute)
		sim.Expect(t, "it runs", w.Runs("ann"), false)
		sim.Expect(t, "a person's start", w.Fake.Start("ann"), nil)
		sim.Pass(time.Minute)
		sim.Expect(t, "followed", w.Audited("ann", api.ActionFollow), "started")
		sim.Expect(t, "it runs then", w.Runs("ann"), true)
	})
}

func TestAStopHoldsThoughASlowShutdownOfTheEngineCameFirst(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", `"restart": "always"`, sim.WithAPI))
		w.SayBusy("ann")
		op := sim.Must(w.Act(api.KindStop, "ann"))
		sim.Pass(time.Second)
		w.Fake.Shutdown()
		w.Succeed(op, nil)
		sim.Pass(time.Second)
		w.Fake.Up()
		sim.Pass(time.Minute)
		sim.Expect(t, "it runs", w.Runs("ann"), false)
	})
}
