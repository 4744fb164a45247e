package supervisor

import (
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
)

const checkedEverySecond = `"healthcheck": {"interval": "1s", "retries": 2}`

func TestAPausedAgentIsShownRunningAndIsLeftAloneAfterwardsToo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		defer w.untouched("ann")()
		for _, paused := range []bool{true, false} {
			w.fake.Pause("ann", paused)
			for range 20 {
				pass(5 * time.Second)
				expect(t, "state", w.agent("ann").State, api.StateRunning)
				expect(t, "paused", w.agent("ann").Paused, paused)
			}
		}
	})
}

func TestAPausedAgentFollowsItsDependencyOnlyOnceItIsUnpaused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob", `"network_mode": "service:ann"`))
		w.fake.Pause("bob", true)
		w.fake.Crash("ann", 1)
		pass(10 * time.Minute)
		expect(t, "its container", w.container("bob").Status, engine.Paused)
		expect(t, "repairs", w.audited("bob", string(api.KindHeal)), "")
		w.fake.Pause("bob", false)
		pass(time.Minute)
		expect(t, "it has followed", w.container("bob").StartedAt.After(w.container("ann").StartedAt), true)
	})
}

func TestProbesThatFailAfterAPauseAreNoticedWithoutAnEvent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(append(numbered(5), service("ann", checkedEverySecond))...)
		w.fake.Pause("ann", true)
		pass(time.Second)
		w.fake.Pause("ann", false)
		pass(500 * time.Millisecond)
		w.fake.SetHealth("ann", engine.Unhealthy)
		pass(35 * time.Second)
		expect(t, "repairs", w.audited("ann", string(api.KindHeal)), "restarted")
	})
}

func TestASlowStarterHasItsReadyTimeoutAfterEveryStart(t *testing.T) {
	for name, start := range map[string]func(*world){
		"docker restart":     func(w *world) { expect(w.t, "error", w.fake.Restart("ann"), nil) },
		"its restart policy": func(w *world) { w.fake.Crash("ann", 1) },
		"healing":            func(w *world) { w.fake.Kill("ann") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", checkedEverySecond, `"restart": "always"`))
				w.fake.Behave("ann", enginetest.Behaviour{Check: true, ReadyAfter: 20 * time.Second})
				start(w)
				pass(time.Second)
				undisturbed := w.untouched("ann")
				pass(15 * time.Second)
				expect(t, "meanwhile", w.agent("ann").State, api.StateStarting)
				pass(10 * time.Second)
				expect(t, "in the end", w.agent("ann").State, api.StateRunning)
				undisturbed()

				w.fake.SetHealth("ann", engine.Unhealthy)
				pass(3 * time.Second)
				expectText(t, w.audited("ann", string(api.KindHeal)), "restarted") // it has been healthy, so it has no more time
			})
		})
	}
}

func TestAnAgentThatNeverGetsReadyIsRestartedAtItsReadyTimeout(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", checkedEverySecond, xDrover(`"ready_timeout": "40s"`)))
		w.fake.Behave("ann", enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever})
		expect(t, "docker restart", w.fake.Restart("ann"), nil)
		pass(39 * time.Second)
		expect(t, "before", w.audited("ann", string(api.KindHeal)), "")
		w.fake.Behave("ann", enginetest.Behaviour{Check: true, ReadyAfter: time.Minute})
		pass(3 * time.Second)
		expect(t, "after", w.audited("ann", string(api.KindHeal)), "restarted")
	})
}

func TestAFrozenEngineIsReportedWithin45Seconds(t *testing.T) {
	for _, after := range []time.Duration{0, 7 * time.Second, 14 * time.Second, 21 * time.Second, 28 * time.Second} {
		t.Run(after.String(), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann"))
				defer w.untouched("ann")()
				pass(after)
				w.fake.Freeze(true)
				pass(45 * time.Second)
				expect(t, "the engine is shown as well", w.Status().Engine.OK, false)
				expect(t, "the agent", w.agent("ann").State, api.StateUnknown)
				pass(25 * time.Second)
				w.fake.Freeze(false)
				pass(5 * time.Second)
				expect(t, "audited", w.audited("", api.ActionEngine), "unavailable available")
			})
		})
	}
}

func TestAnAgentThatLosesItsNetworkIsNotShownRunning(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI), service("bob"))
		w.sayBusy("ann") // so that it is not replaced yet
		w.fake.Disconnect("ann", w.container("ann").Networks[0])
		pass(time.Minute + time.Second)
		expect(t, "state", w.agent("ann").State, api.StateUnhealthy)
		expect(t, "what it lacks", strings.HasPrefix(strings.Join(w.agent("ann").Lacks, ""), "network "), true)
		expect(t, "the other", w.agent("bob").State, api.StateRunning)
	})
}

func TestAContainerOnAnotherImageThanItsSpecShowsBoth(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		expect(t, "while they agree", w.agent("ann").ContainerImage, "")
		w.succeed(w.act(api.KindStop, "ann"))
		w.fake.Build(image+":2.0", good)
		w.ended(w.apply(service("ann", `"image": "`+image+`:2.0"`)))
		expect(t, "the spec's", w.agent("ann").Image, image+":2.0")
		expect(t, "the container's", w.agent("ann").ContainerImage, image)
	})
}
