package supervisor

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
)

var asksIfWorking = xDrover(`"busy": ["working"]`, `"drain_timeout": "1m"`)

// workingCommand puts the busy command "working" into every image.
func (w *world) workingCommand() (working *atomic.Bool, asked *atomic.Int32) {
	working, asked = new(atomic.Bool), new(atomic.Int32)
	w.fake.Command("working", func(context.Context, enginetest.Exec) int {
		if asked.Add(1); working.Load() {
			return 0
		}
		return 1
	})
	return working, asked
}

func (w *world) hold(name, hold string) error {
	return errOf(w.Drain.Busy(w.self(name), api.BusyRequest{Hold: hold}))
}

func TestEverythingThatWouldStopABusyAgentWaitsForIt(t *testing.T) {
	for name, ask := range map[string]func(*world) (api.Operation, error){
		"stop":     func(w *world) (api.Operation, error) { return w.act(api.KindStop, "ann") },
		"restart":  func(w *world) (api.Operation, error) { return w.act(api.KindRestart, "ann") },
		"rollback": func(w *world) (api.Operation, error) { return w.act(api.KindRollback, "ann") },
		"rm":       func(w *world) (api.Operation, error) { return w.Agents.Delete(admin, "ann", api.DeleteRequest{}) },
		"apply":    func(w *world) (api.Operation, error) { return w.apply(service("ann", environment("new"))) },
		"prune":    func(w *world) (api.Operation, error) { return w.applyWith(pruning, service("bob")) },
		"rollover": func(w *world) (api.Operation, error) { return w.rollOver("ann") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(roller("ann"))
				w.deploy(roller("ann"))
				undisturbed, life := w.untouched("ann"), w.container("ann")
				w.sayBusy("ann")
				op := must(ask(w))
				pass(5 * time.Minute)
				undisturbed()
				w.sayIdle("ann")
				w.succeed(op, nil)
				expect(t, "it was stopped in the end", !w.runs(life.ID) || w.container("ann").StartedAt.After(life.StartedAt), true)
			})
		})
	}
}

func TestAWaitForAnAgentThatNeverSaysIdleIsVisibleAndCanBeCancelledOrForced(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		undisturbed, began := w.untouched("ann"), time.Now()
		expect(t, "a hold", w.hold("ann", "report"), nil)
		op := must(w.act(api.KindRestart, "ann"))
		pass(time.Minute)

		agent := w.agent("ann")
		expectText(t, w.current(op).Progress, "hold report")
		expect(t, "busy since", agent.BusySince.Equal(began), true)
		if len(agent.Waiting) != 1 || agent.Waiting[0].Operation != op.ID || agent.Waiting[0].Until.Sub(began).Round(time.Second) != 10*time.Minute {
			t.Errorf("what waits for it: %+v", agent.Waiting)
		}
		must(w.Operations.Cancel(operator, op.ID))
		expect(t, "once cancelled", w.ended(op, nil).State, api.OpCancelled)
		expect(t, "waiters", len(w.agent("ann").Waiting), 0)
		expect(t, "a new hold", w.hold("ann", "next"), nil)

		op = expectFailure(t, api.Busy, w.ended(w.act(api.KindStop, "ann")))
		expect(t, "after drain_timeout", outcomes(op), "skipped busy")
		expect(t, "desired", w.agent("ann").Desired, api.StateRunning)
		undisturbed()

		op = w.succeed(w.Agents.Act(admin, api.KindRestart, "ann", api.ActRequest{Force: true}))
		expect(t, "audited as forced", w.lastEntry(op).Details.Force, true)
	})
}

func TestADrainEndsThoughTasksAlwaysOverlap(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		w.sayBusy("ann")
		expect(t, "a second task", w.hold("ann", "second"), nil)
		w.fake.Build(image, enginetest.Behaviour{Check: true, ReadyAfter: time.Minute})
		op := must(w.upgrade())
		pass(time.Second)
		expectRefusal(t, api.Draining, w.hold("ann", "third"))
		expect(t, "extending a live hold", w.hold("ann", "second"), nil)
		w.sayIdle("ann")
		expectRefusal(t, api.Draining, w.hold("ann", "default"))
		must(w.Drain.Idle(w.self("ann"), api.BusyRequest{Hold: "second"}))

		pass(10 * time.Second)
		expect(t, "the fresh agent's hold, during its gate", w.hold("ann", "fresh"), nil)
		w.succeed(op, nil)
		expect(t, "busy with", fmt.Sprint(w.agent("ann").BusyWith), "[hold fresh]")
	})
}

func TestAHoldThatExpiresEndsTheDrainAndIsAudited(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		must(w.Drain.Busy(w.self("ann"), api.BusyRequest{TTL: api.Duration(time.Minute)}))
		op := w.succeed(w.act(api.KindRestart, "ann"))
		expect(t, "the wait", w.container("ann").StartedAt.Sub(op.CreatedAt).Round(time.Second), time.Minute)
		expect(t, "audited", w.audited("", api.ActionLock), "expired")
	})
}

func TestAnAgentThatSaysBusyAndThenEndsIsNotBusy(t *testing.T) {
	for _, restart := range []string{"no", "always"} {
		t.Run("restart "+restart, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", withAPI, fmt.Sprintf(`"restart": %q`, restart)))
				w.sayBusy("ann")
				rebuilt := w.fake.Build(image, good)
				op := must(w.upgrade())
				pass(time.Second)
				w.fake.Crash("ann", 1)
				w.succeed(op, nil)
				w.wantRunning("ann", rebuilt)
				expect(t, "busy", w.agent("ann").Busy, false)
			})
		})
	}
}

func TestABusyCommandRunsOnceASecondAndOnlyWhileSomethingWaits(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		working, asked := w.workingCommand()
		working.Store(true)
		w.deploy(service("ann", asksIfWorking))
		undisturbed := w.untouched("ann")
		pass(time.Minute)
		expect(t, "asked while nothing waits", asked.Load(), 0)

		op := must(w.act(api.KindRestart, "ann"))
		pass(10 * time.Second)
		expect(t, "asked in ten seconds", asked.Load(), 10)
		expect(t, "busy", w.agent("ann").Busy, true)
		undisturbed()
		working.Store(false)
		w.succeed(op, nil)
		expect(t, "busy", w.agent("ann").Busy, false)
	})
}

func TestABusyCommandThatCannotAnswerCountsAsBusyAndIsShown(t *testing.T) {
	for command, says := range map[string]string{`["absent"]`: "does not exist", `["/agent", "sleep", "1h"]`: "did not answer"} {
		t.Run(says, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", xDrover(`"drain_timeout": "1m"`, `"busy": `+command)))
				defer w.untouched("ann")()
				op := must(w.act(api.KindRestart, "ann"))
				pass(30 * time.Second)
				expectText(t, fmt.Sprint(w.agent("ann").BusyWith), says)
				expectText(t, expectFailure(t, api.Busy, w.ended(op, nil)).Error.Message, says)
			})
		})
	}
}

func TestTheBusyCommandOfAStoppedAgentIsNotRun(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		working, asked := w.workingCommand()
		working.Store(true)
		w.deploy(service("ann", asksIfWorking, `"restart": "always"`))
		w.fake.Stop("ann")
		pass(3 * time.Minute)
		mended := w.fake.Build(image, good)
		w.succeed(w.act(api.KindRestart, "ann"))
		w.wantRunning("ann", mended)
		expect(t, "asked", asked.Load(), 0)
	})
}

func TestACrashLoopingAgentIsWaitedForWhileItIsUpAndMendedOnceItIsDown(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		working, _ := w.workingCommand()
		working.Store(true)
		w.deploy(service("ann", asksIfWorking, `"restart": "always"`))
		w.fake.Behave("ann", enginetest.Behaviour{Exits: true, ExitCode: 1, ExitAfter: 20 * time.Second})
		w.fake.Crash("ann", 1)
		pass(3 * time.Minute)
		w.until("it has been up for 10 s", func() bool { return time.Since(w.container("ann").StartedAt).Round(time.Second) == 10*time.Second })
		expect(t, "attention", w.attention("ann"), api.AttentionCrashLoop)

		undisturbed, mended := w.untouched("ann"), w.fake.Build(image, good)
		op := must(w.upgrade())
		pass(9 * time.Second)
		undisturbed()
		expect(t, "busy", w.agent("ann").Busy, true)
		w.succeed(op, nil)
		w.wantRunning("ann", mended)
	})
}

func TestATaskThatBeginsWhileARunWaitsForASlotIsNotCut(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		working, _ := w.workingCommand()
		w.deploy(service("ann", asksIfWorking), service("bob"))
		w.fake.Behave("bob", enginetest.Behaviour{Check: true, StopTakes: 20 * time.Second})
		defer w.untouched("ann")()
		working.Store(true)
		op := must(w.restartAll(oneByOne))
		pass(5 * time.Second)
		working.Store(false)
		pass(5 * time.Second)
		working.Store(true)
		expect(t, "the run", outcomes(w.ended(op, nil)), "ann skipped busy, bob restarted")
	})
}

func TestAStopWaitsForDependentsAndRefusesThemNewWorkUntilItEnds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("db"), service("ann", withAPI, dependsOn("db", "service_started")),
			service("bob", withAPI, dependsOn("ann", "service_started")), service("cyd", withAPI))
		undisturbed := w.untouched("db")
		w.sayBusy("bob")
		w.fake.Build(image, enginetest.Behaviour{Check: true, ReadyAfter: time.Minute})
		op := must(w.act(api.KindRestart, "db"))
		pass(time.Minute)
		undisturbed()
		expectText(t, w.current(op).Progress, "bob")
		expectRefusal(t, api.Draining, w.hold("ann", "new"))
		expect(t, "a stranger's hold", w.hold("cyd", "new"), nil)

		w.sayIdle("bob")
		pass(10 * time.Second)
		expectRefusal(t, api.Draining, w.hold("bob", "new"))
		w.succeed(op, nil)
		expect(t, "afterwards", w.hold("bob", "new"), nil)
	})
}

func TestAStopCancelsEarlierOperationsThatHaveNotTouchedTheAgent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		w.sayBusy("ann")
		restart := must(w.act(api.KindRestart, "ann"))
		stop := must(w.act(api.KindStop, "ann"))
		expect(t, "the restart", w.ended(restart, nil).State, api.OpCancelled)
		w.sayIdle("ann")
		expect(t, "the stop", outcomes(w.succeed(stop, nil)), "stopped")
	})
}

func TestAnIdleAgentIsNotCalledBusyBecauseItWaitedForASlot(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		working, _ := w.workingCommand()
		w.deploy(service("ann", asksIfWorking), service("bob", `"stop_grace_period": "2m"`))
		w.fake.Behave("bob", enginetest.Behaviour{Check: true, StopTakes: enginetest.Forever})
		working.Store(true)
		op := must(w.restartAll(oneByOne))
		pass(5 * time.Second)
		working.Store(false)
		expect(t, "the run", outcomes(w.ended(op, nil)), "ann restarted, bob restarted")
	})
}

func TestAnAgentThatAPersonStopsDuringARunsDrainStaysStopped(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		w.sayBusy("ann")
		op := must(w.restartAll(oneByOne))
		pass(time.Minute)
		w.fake.Stop("ann")
		expect(t, "the run", outcomes(w.ended(op, nil)), "ann skipped stopped")
		pass(10 * time.Second)
		expect(t, "state", w.agent("ann").State, api.StateStopped)
	})
}

func TestADrainTimeoutOfZeroWaitsForNoIdleAgent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", xDrover(`"api": true`, `"drain_timeout": "0s"`)))
		expect(t, "idle", outcomes(w.ended(w.act(api.KindRestart, "ann"))), "restarted")
		w.sayBusy("ann")
		expect(t, "busy", outcomes(w.ended(w.act(api.KindRestart, "ann"))), "skipped busy")
	})
}
