package heal_test

import (
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

const checkedEverySecond = `"healthcheck": {"interval": "1s", "retries": 2}`

func TestAPausedAgentIsShownRunningAndIsLeftAloneAfterwardsToo(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		defer w.Untouched("ann")()
		for _, paused := range []bool{true, false} {
			w.Fake.Pause("ann", paused)
			for range 20 {
				sim.Pass(5 * time.Second)
				sim.Expect(t, "state", w.Agent("ann").State, api.StateRunning)
				sim.Expect(t, "paused", w.Agent("ann").Paused, paused)
			}
		}
	})
}

func TestAPausedAgentFollowsItsDependencyOnlyOnceItIsUnpaused(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob", `"network_mode": "service:ann"`))
		w.Fake.Pause("bob", true)
		w.Fake.Crash("ann", 1)
		sim.Pass(10 * time.Minute)
		sim.Expect(t, "its container", w.Container("bob").Status, engine.Paused)
		sim.Expect(t, "repairs", w.Audited("bob", string(api.KindHeal)), "")
		w.Fake.Pause("bob", false)
		sim.Pass(time.Minute)
		sim.Expect(t, "it has followed", w.Container("bob").StartedAt.After(w.Container("ann").StartedAt), true)
	})
}

func TestProbesThatFailAfterAPauseAreNoticedWithoutAnEvent(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(append(sim.Numbered(5), sim.Service("ann", checkedEverySecond))...)
		w.Fake.Pause("ann", true)
		sim.Pass(time.Second)
		w.Fake.Pause("ann", false)
		sim.Pass(500 * time.Millisecond)
		w.Fake.SetHealth("ann", engine.Unhealthy)
		sim.Pass(35 * time.Second)
		sim.Expect(t, "repairs", w.Audited("ann", string(api.KindHeal)), "restarted")
	})
}

func TestASlowStarterHasItsReadyTimeoutAfterEveryStart(t *testing.T) {
	for name, start := range map[string]func(*sim.World){
		"docker restart":     func(w *sim.World) { sim.Expect(w.T, "error", w.Fake.Restart("ann"), nil) },
		"its restart policy": func(w *sim.World) { w.Fake.Crash("ann", 1) },
		"healing":            func(w *sim.World) { w.Fake.Kill("ann") },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", checkedEverySecond, `"restart": "always"`))
				w.Fake.Behave("ann", enginetest.Behaviour{Check: true, ReadyAfter: 20 * time.Second})
				start(w)
				sim.Pass(time.Second)
				undisturbed := w.Untouched("ann")
				sim.Pass(15 * time.Second)
				sim.Expect(t, "meanwhile", w.Agent("ann").State, api.StateStarting)
				sim.Pass(10 * time.Second)
				sim.Expect(t, "in the end", w.Agent("ann").State, api.StateRunning)
				undisturbed()

				w.Fake.SetHealth("ann", engine.Unhealthy)
				sim.Pass(3 * time.Second)
				sim.ExpectText(t, w.Audited("ann", string(api.KindHeal)), "restarted") // it has been healthy, so it has no more time
			})
		})
	}
}

func TestAnAgentThatNeverGetsReadyIsRestartedAtItsReadyTimeout(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", checkedEverySecond, sim.XDrover(`"ready_timeout": "40s"`)))
		w.Fake.Behave("ann", enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever})
		sim.Expect(t, "docker restart", w.Fake.Restart("ann"), nil)
		sim.Pass(39 * time.Second)
		sim.Expect(t, "before", w.Audited("ann", string(api.KindHeal)), "")
		w.Fake.Behave("ann", enginetest.Behaviour{Check: true, ReadyAfter: time.Minute})
		sim.Pass(3 * time.Second)
		sim.Expect(t, "after", w.Audited("ann", string(api.KindHeal)), "restarted")
	})
}

func TestAFrozenEngineIsReportedWithin45Seconds(t *testing.T) {
	for _, after := range []time.Duration{0, 7 * time.Second, 14 * time.Second, 21 * time.Second, 28 * time.Second} {
		t.Run(after.String(), func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"))
				defer w.Untouched("ann")()
				sim.Pass(after)
				w.Fake.Freeze(true)
				sim.Pass(45 * time.Second)
				sim.Expect(t, "the engine is shown as well", w.Status().Engine.OK, false)
				sim.Expect(t, "the agent", w.Agent("ann").State, api.StateUnknown)
				sim.Pass(25 * time.Second)
				w.Fake.Freeze(false)
				sim.Pass(5 * time.Second)
				sim.Expect(t, "audited", w.Audited("", api.ActionEngine), "unavailable available")
			})
		})
	}
}

func TestAnAgentThatLosesItsNetworkIsNotShownRunning(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI), sim.Service("bob"))
		w.SayBusy("ann") // so that it is not replaced yet
		w.Fake.Disconnect("ann", w.Container("ann").Networks[0])
		sim.Pass(time.Minute + time.Second)
		sim.Expect(t, "state", w.Agent("ann").State, api.StateUnhealthy)
		sim.Expect(t, "what it lacks", strings.HasPrefix(strings.Join(w.Agent("ann").Lacks, ""), "network "), true)
		sim.Expect(t, "the other", w.Agent("bob").State, api.StateRunning)
	})
}

func TestAContainerOnAnotherImageThanItsSpecShowsBoth(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		sim.Expect(t, "while they agree", w.Agent("ann").ContainerImage, "")
		w.Succeed(w.Act(api.KindStop, "ann"))
		w.Fake.Build(sim.Image+":2.0", sim.Good)
		w.Ended(w.Apply(sim.Service("ann", `"image": "`+sim.Image+`:2.0"`)))
		sim.Expect(t, "the spec's", w.Agent("ann").Image, sim.Image+":2.0")
		sim.Expect(t, "the container's", w.Agent("ann").ContainerImage, sim.Image)
	})
}
