package supervisor

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
)

func TestAStopOfAnAgentThatIsBeingRemovedDoesNotStopItsSuccessor(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		w.sayBusy("ann")
		must(w.Agents.Delete(admin, "ann", api.DeleteRequest{}))
		pass(time.Second)
		must(w.act(api.KindStop, "ann"))
		pass(time.Second)
		apply := must(w.apply(service("ann", withAPI)))
		pass(time.Second)
		w.sayIdle("ann")
		w.succeed(apply, nil)
		pass(time.Minute)
		expect(t, "it runs", w.runs("ann"), true)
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
