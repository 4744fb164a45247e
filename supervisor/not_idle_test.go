package supervisor

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/store"
)

// Not knowing is not idle.

// stallStore keeps the store's writer, and so every answer to an agent, waiting for d.
func (w *world) stallStore(d time.Duration) {
	w.t.Helper()
	err := w.db.Update(func(*store.Tx) error {
		time.Sleep(d)
		return nil
	})
	expect(w.t, "the stall", err, nil)
}

func TestACommandThatTheEngineForgotKeepsItsAgentBusyUntilItIsGone(t *testing.T) {
	for name, c := range map[string]struct {
		timeout   string
		meanwhile func(*world)
		code      api.Code
	}{
		"its message waits":     {"1h", func(*world) {}, api.DeliveryUnknown},
		"across a boot":         {"1h", (*world).crash, api.DeliveryUnknown},
		"its message timed out": {"1m", (*world).crash, api.Expired},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				heard := w.thinkFor(5 * time.Minute)
				w.deploy(talker("ann", fmt.Sprintf(`"prompt_timeout": %q`, c.timeout)))
				undisturbed, first := w.untouched("ann"), must(w.tell("ann", "one"))
				pass(10 * time.Second)
				w.fake.DownLive()
				pass(5 * time.Second)
				w.fake.Up()
				pass(time.Minute)
				c.meanwhile(w)

				next := must(w.tell("ann", "two"))
				pass(30 * time.Second)
				expect(t, "heard", heard.String(), "one;")
				must(w.Operations.Cancel(admin, next.ID))
				restart := must(w.act(api.KindRestart, "ann"))
				pass(3 * time.Minute)
				undisturbed()
				expect(t, "busy with", fmt.Sprint(w.agent("ann").BusyWith), "[message "+first.ID+"]")
				w.succeed(restart, nil)
				expectFailure(t, c.code, w.current(first))
			})
		})
	}
}

func TestAForgottenCommandThatCannotBeLookedForCountsUntilItsContainerEnds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.thinkFor(time.Minute)
		w.deploy(talker("ann"))
		w.intercept(func(call string, do func() error) error {
			if call == "ProcessRuns" {
				return api.Errorf(api.EngineRefused, "no worker")
			}
			return do()
		})
		op := must(w.tell("ann", "one"))
		pass(time.Second)
		w.fake.DownLive()
		w.fake.Up()
		pass(5 * time.Minute)
		expect(t, "busy", w.agent("ann").Busy, true)
		expectText(t, w.current(op).Progress, "cannot look for it")
		w.forceRestart("ann")
		expectFailure(t, api.DeliveryUnknown, w.ended(op, nil))
		expect(t, "busy", w.agent("ann").Busy, false)
	})
}

func TestABusyCommandThatHangsRunsOneAtATimeWhoeverWaits(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var begun atomic.Int32
		unblocked := make(chan struct{})
		w.fake.Command("working", func(ctx context.Context, _ enginetest.Exec) int {
			begun.Add(1)
			select {
			case <-unblocked:
			case <-ctx.Done():
			}
			return 1
		})
		w.deploy(service("db"), service("ann", asksIfWorking, dependsOn("db", "service_started")))
		ofAnn, ofDB := must(w.act(api.KindRestart, "ann")), must(w.act(api.KindRestart, "db"))
		expectText(t, expectFailure(t, api.Busy, w.ended(ofAnn, nil)).Error.Message, "did not answer")
		pass(time.Minute)
		expect(t, "commands begun", begun.Load(), 1)
		close(unblocked)
		w.succeed(ofDB, nil)
	})
}

func TestADrainsDeadlineDoesNotRunWhileDroverIsFrozen(t *testing.T) {
	for name, begin := range map[string]func(*world){
		"a restart":          func(w *world) { must(w.act(api.KindRestart, "ann")) },
		"an unhealthy agent": func(w *world) { w.fake.SetHealth("ann", engine.Unhealthy) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", xDrover(`"api": true`, `"drain_timeout": "1m"`)))
				w.sayBusy("ann")
				undisturbed := w.untouched("ann")
				begin(w)
				w.until("it drains", func() bool { return len(w.agent("ann").Waiting) > 0 })
				pass(10 * time.Second)
				w.stallStore(5 * time.Minute)
				pass(45 * time.Second)
				undisturbed()
				waiting := w.agent("ann").Waiting
				if len(waiting) != 1 {
					t.Fatalf("what waits for it: %+v", waiting)
				}
				pass(time.Until(waiting[0].Until) + 5*time.Second)
				expect(t, "waiters after the deadline that was shown", len(w.agent("ann").Waiting), 0)
			})
		})
	}
}

func TestAPausedAgentsHoldLosesNoneOfItsTime(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		must(w.Drain.Busy(w.self("ann"), api.BusyRequest{TTL: api.Duration(2 * time.Minute)}))
		w.fake.Pause("ann", true)
		pass(5 * time.Minute)
		op := must(w.act(api.KindRestart, "ann"))
		pass(time.Minute)
		w.fake.Pause("ann", false)
		pass(110 * time.Second)
		expectText(t, w.current(op).Progress, "hold default")
		w.succeed(op, nil)
	})
}

func TestAPausedAgentWithABusyCommandIsNotIdle(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.workingCommand()
		w.deploy(service("ann", asksIfWorking))
		w.fake.Pause("ann", true)
		pass(time.Second)
		expectText(t, expectFailure(t, api.Busy, w.ended(w.act(api.KindRestart, "ann"))).Error.Message, "it is paused")
		w.fake.Pause("ann", false)
		w.succeed(w.act(api.KindRestart, "ann"))
	})
}

func TestADrainDoesNotEndWhileTheEngineIsUnreachable(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		w.sayBusy("ann")
		op := must(w.act(api.KindRestart, "ann"))
		pass(time.Second)
		w.fake.Down()
		pass(time.Second)
		w.sayIdle("ann")
		pass(time.Minute)
		expectText(t, w.current(op).Progress, "not known to be idle")
		w.fake.Up()
		w.succeed(op, nil)
	})
}

func TestAnAgentThatHasNotBeenObservedIsStillBusyWithItsWork(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.thinkFor(time.Minute)
		w.deploy(talker("ann"))
		op := must(w.tell("ann", "one"))
		pass(time.Second)
		w.sayBusy("ann")
		w.fake.Down()
		w.crash()
		expect(t, "busy with", fmt.Sprint(w.agent("ann").BusyWith), "[hold default message "+op.ID+"]")
		w.fake.Up()
	})
}
