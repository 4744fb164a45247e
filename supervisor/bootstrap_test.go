package supervisor

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
)

const bootstrapText = "Carry on.\n\n" + handoverText

func rollsOver(members ...string) string {
	return rolloverSetting(append(members, `"bootstrap": "Carry on."`)...)
}

// collect is `drover bootstrap`.
func (w *world) collect(name string) string {
	w.t.Helper()
	text, _, err := w.Rollovers.Bootstrap(w.t.Context(), w.self(name))
	if err != nil {
		w.t.Fatal(err)
	}
	return text
}

func (w *world) forceRestart(name string) {
	w.t.Helper()
	w.succeed(w.Agents.Act(admin, api.KindRestart, name, api.ActRequest{Force: true}))
}

func TestARollGoesAheadOfQueuedMessagesWithTheHandoverAsItWasConfirmed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		heard := w.thinkFor(time.Minute)
		w.deploy(talker("ann", rollsOver()))
		running, queued := must(w.tell("ann", "running")), must(w.tell("ann", "queued"))
		pass(time.Second)
		roll := must(w.rollOver("ann"))
		w.fake.WriteFile("ann", handoverFile, "overwritten")

		w.succeed(running, nil)
		pass(30 * time.Second)
		expect(t, "busy with its bootstrap", w.agent("ann").Busy, true)
		w.succeed(roll, nil)
		w.succeed(queued, nil)
		expect(t, "heard", heard.String(), "running;"+bootstrapText+";queued;")
		expect(t, "left to collect", w.collect("ann"), "")
		expect(t, "the handover is audited", strings.Contains(string(must(json.Marshal(w.entries(api.AuditQuery{})))), "report"), false)
	})
}

func TestARollGoesAheadOfAMessageThatStillWaitsForTheAgent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		heard := w.thinkFor(time.Second)
		w.deploy(talker("ann", rollsOver()))
		w.sayBusy("ann")
		queued := must(w.tell("ann", "queued"))
		pass(time.Second)
		expect(t, "the message", w.current(queued).State, api.OpQueued)
		roll := must(w.rollOver("ann"))
		w.sayIdle("ann")
		w.succeed(roll, nil)
		w.succeed(queued, nil)
		expect(t, "heard", heard.String(), bootstrapText+";queued;")
	})
}

func TestAnOperatorsRollIsSentToTheAgentAsAMessage(t *testing.T) {
	for _, approval := range []string{"false", "true"} {
		t.Run("approval "+approval, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				heard := w.thinkFor(0)
				w.deploy(talker("ann", rolloverSetting(`"request": "Wrap up."`, `"approval": `+approval)))
				op := must(w.Rollovers.Open(operator, "ann", ""))
				must(w.Rollovers.Approve(operator, op.ID))
				pass(time.Second)
				expectText(t, heard.String(), "Wrap up.", op.ID)
				expect(t, "requests heard", strings.Count(heard.String(), "Wrap up."), 1)
				expect(t, "the agent sees it", must(w.Operations.Get(w.self("ann"), op.ID)).State, api.OpPending)
			})
		})
	}
}

func TestAResetCommandTakesThePlaceOfARestartAndWaitsForNoDependent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		heard := w.thinkFor(time.Second)
		w.deploy(talker("ann", rollsOver(`"reset": ["think"]`)), service("bob", withAPI, dependsOn("ann", "service_started")))
		defer w.untouched("ann")()
		w.sayBusy("bob")
		w.succeed(w.rollOver("ann"))
		expect(t, "heard: the reset, then the bootstrap", heard.String(), ";"+bootstrapText+";")
	})
}

func TestOnlyTheFreshAgentCollectsTheBootstrapAndOnlyOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", xDrover(rollsOver())), service("bob", withAPI))
		w.sayBusy("ann")
		op := must(w.rollOver("ann"))
		expect(t, "the old agent collects", w.collect("ann"), "")
		w.sayIdle("ann")
		pass(10 * time.Second)
		expect(t, "another agent collects", w.collect("bob"), "")
		expect(t, "the fresh agent collects", w.collect("ann"), bootstrapText)
		w.succeed(op, nil)
		expect(t, "a second time", w.collect("ann"), "")
	})
}

func TestARestartBetweenConfirmAndBootstrapLosesNothing(t *testing.T) {
	t.Run("before the reset", func(t *testing.T) {
		inWorld(t, func(t *testing.T, w *world) {
			heard := w.thinkFor(time.Second)
			w.deploy(talker("ann", rollsOver()))
			w.sayBusy("ann")
			op := must(w.rollOver("ann"))
			w.forceRestart("ann")
			w.succeed(op, nil)
			expect(t, "heard", heard.String(), bootstrapText+";")
		})
	})
	t.Run("after the reset", func(t *testing.T) {
		inWorld(t, func(t *testing.T, w *world) {
			w.deploy(service("ann", xDrover(rollsOver())))
			op := must(w.rollOver("ann"))
			pass(10 * time.Second)
			w.forceRestart("ann")
			w.crash()
			pass(time.Second)
			expect(t, "collected", w.collect("ann"), bootstrapText)
			w.succeed(op, nil)
		})
	})
}

func TestARollWhoseBootstrapIsNeverTakenFailsAtItsDeadlineAndKeepsTheText(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", xDrover(rollsOver(), `"ready_timeout": "1m"`)))
		op := must(w.rollOver("ann"))
		pass(30 * time.Second)
		expectText(t, w.current(op).Progress, "bootstrap")
		pass(time.Minute)
		expectText(t, expectFailure(t, api.Expired, w.current(op)).Error.Message, "ready_timeout")
		w.crash()
		expect(t, "collected late", w.collect("ann"), bootstrapText)
	})
}

func TestAStopWaitsBehindAConfirmedRollAndAForcedOneFailsIt(t *testing.T) {
	for force, want := range map[bool]api.OpState{false: api.OpSucceeded, true: api.OpFailed} {
		inWorld(t, func(t *testing.T, w *world) {
			w.deploy(roller("ann"))
			w.sayBusy("ann")
			roll := must(w.rollOver("ann"))
			stop := must(w.Agents.Act(admin, api.KindStop, "ann", api.ActRequest{Force: force}))
			pass(time.Minute)
			w.sayIdle("ann")
			expect(t, "the roll", w.ended(roll, nil).State, want)
			w.succeed(stop, nil)
			pass(time.Minute)
			expect(t, "it runs", w.runs("ann"), false)
		})
	}
}

func TestARollOntoABrokenImageStillHandsOver(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		heard := w.thinkFor(time.Second)
		w.deploy(talker("ann", rollsOver()))
		old := w.container("ann").ImageID
		w.fake.Build(image, broken)
		w.ended(w.rollOver("ann"))
		w.wantRunning("ann", old)
		expect(t, "heard", heard.String(), bootstrapText+";")
	})
}

func TestABootstrapThatAContainerTookBeforeFailingItsGateIsOfferedAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", xDrover(rollsOver())))
		old := w.container("ann").ID
		w.fake.Build(image, enginetest.Behaviour{Exits: true, ExitCode: 1, ExitAfter: 3 * time.Second})
		op := must(w.rollOver("ann"))
		pass(2 * time.Second)
		expect(t, "the new container collects", w.collect("ann"), bootstrapText)
		w.until("the old one is back", func() bool { return w.runs(old) })
		pass(time.Second)
		expect(t, "the old container collects", w.collect("ann"), bootstrapText)
		w.ended(op, nil)
	})
}
