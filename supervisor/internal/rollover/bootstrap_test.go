package rollover_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestARollGoesAheadOfQueuedMessagesWithTheHandoverAsItWasConfirmed(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		heard := w.ThinkFor(time.Minute)
		w.Deploy(sim.Talker("ann", sim.RollsOver()))
		running, queued := sim.Must(w.Tell("ann", "running")), sim.Must(w.Tell("ann", "queued"))
		sim.Pass(time.Second)
		roll := sim.Must(w.RollOver("ann"))
		w.Fake.WriteFile("ann", sim.HandoverFile, "overwritten")

		w.Succeed(running, nil)
		sim.Pass(30 * time.Second)
		sim.Expect(t, "busy with its bootstrap", w.Agent("ann").Busy, true)
		w.Succeed(roll, nil)
		w.Succeed(queued, nil)
		sim.Expect(t, "heard", heard.String(), "running;"+sim.BootstrapText+";queued;")
		sim.Expect(t, "left to collect", w.Collect("ann"), "")
		sim.Expect(t, "the handover is audited", strings.Contains(string(sim.Must(json.Marshal(w.Entries(api.AuditQuery{})))), "report"), false)
	})
}

func TestARollGoesAheadOfAMessageThatStillWaitsForTheAgent(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		heard := w.ThinkFor(time.Second)
		w.Deploy(sim.Talker("ann", sim.RollsOver()))
		w.SayBusy("ann")
		queued := sim.Must(w.Tell("ann", "queued"))
		sim.Pass(time.Second)
		sim.Expect(t, "the message", w.Current(queued).State, api.OpQueued)
		roll := sim.Must(w.RollOver("ann"))
		w.SayIdle("ann")
		w.Succeed(roll, nil)
		w.Succeed(queued, nil)
		sim.Expect(t, "heard", heard.String(), sim.BootstrapText+";queued;")
	})
}

func TestAnOperatorsRollIsSentToTheAgentAsAMessage(t *testing.T) {
	for _, approval := range []string{"false", "true"} {
		t.Run("approval "+approval, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				heard := w.ThinkFor(0)
				w.Deploy(sim.Talker("ann", sim.RolloverSetting(`"request": "Wrap up."`, `"approval": `+approval)))
				op := sim.Must(w.Rollovers.Open(sim.Operator, "ann", ""))
				sim.Must(w.Rollovers.Approve(sim.Operator, op.ID))
				sim.Pass(time.Second)
				sim.ExpectText(t, heard.String(), "Wrap up.", op.ID)
				sim.Expect(t, "requests heard", strings.Count(heard.String(), "Wrap up."), 1)
				sim.Expect(t, "the agent sees it", sim.Must(w.Operations.Get(w.Self("ann"), op.ID)).State, api.OpPending)
			})
		})
	}
}

func TestAResetCommandTakesThePlaceOfARestartAndWaitsForNoDependent(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		heard := w.ThinkFor(time.Second)
		w.Deploy(sim.Talker("ann", sim.RollsOver(`"reset": ["think"]`)), sim.Service("bob", sim.WithAPI, sim.DependsOn("ann", "service_started")))
		defer w.Untouched("ann")()
		w.SayBusy("bob")
		w.Succeed(w.RollOver("ann"))
		sim.Expect(t, "heard: the reset, then the bootstrap", heard.String(), ";"+sim.BootstrapText+";")
	})
}

func TestOnlyTheFreshAgentCollectsTheBootstrapAndOnlyOnce(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.XDrover(sim.RollsOver())), sim.Service("bob", sim.WithAPI))
		w.SayBusy("ann")
		op := sim.Must(w.RollOver("ann"))
		sim.Expect(t, "the old agent collects", w.Collect("ann"), "")
		w.SayIdle("ann")
		sim.Pass(10 * time.Second)
		sim.Expect(t, "another agent collects", w.Collect("bob"), "")
		sim.Expect(t, "the fresh agent collects", w.Collect("ann"), sim.BootstrapText)
		w.Succeed(op, nil)
		sim.Expect(t, "a second time", w.Collect("ann"), "")
	})
}

func TestARestartBetweenConfirmAndBootstrapLosesNothing(t *testing.T) {
	t.Run("before the reset", func(t *testing.T) {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			heard := w.ThinkFor(time.Second)
			w.Deploy(sim.Talker("ann", sim.RollsOver()))
			w.SayBusy("ann")
			op := sim.Must(w.RollOver("ann"))
			w.ForceRestart("ann")
			w.Succeed(op, nil)
			sim.Expect(t, "heard", heard.String(), sim.BootstrapText+";")
		})
	})
	t.Run("after the reset", func(t *testing.T) {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			w.Deploy(sim.Service("ann", sim.XDrover(sim.RollsOver())))
			op := sim.Must(w.RollOver("ann"))
			sim.Pass(10 * time.Second)
			w.ForceRestart("ann")
			w.Crash()
			sim.Pass(time.Second)
			sim.Expect(t, "collected", w.Collect("ann"), sim.BootstrapText)
			w.Succeed(op, nil)
		})
	})
}

func TestARollWhoseBootstrapIsNeverTakenFailsAtItsDeadlineAndKeepsTheText(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.XDrover(sim.RollsOver(), `"ready_timeout": "1m"`)))
		op := sim.Must(w.RollOver("ann"))
		sim.Pass(30 * time.Second)
		sim.ExpectText(t, w.Current(op).Progress, "bootstrap")
		sim.Pass(time.Minute)
		sim.ExpectText(t, sim.ExpectFailure(t, api.Expired, w.Current(op)).Error.Message, "ready_timeout")
		w.Crash()
		sim.Expect(t, "collected late", w.Collect("ann"), sim.BootstrapText)
	})
}

func TestAStopWaitsBehindAConfirmedRollAndAForcedOneFailsIt(t *testing.T) {
	for force, want := range map[bool]api.OpState{false: api.OpSucceeded, true: api.OpFailed} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			w.Deploy(sim.Roller("ann"))
			w.SayBusy("ann")
			roll := sim.Must(w.RollOver("ann"))
			stop := sim.Must(w.Agents.Act(sim.Admin, api.KindStop, "ann", api.ActRequest{Force: force}))
			sim.Pass(time.Minute)
			w.SayIdle("ann")
			sim.Expect(t, "the roll", w.Ended(roll, nil).State, want)
			w.Succeed(stop, nil)
			sim.Pass(time.Minute)
			sim.Expect(t, "it runs", w.Runs("ann"), false)
		})
	}
}

func TestARollOntoABrokenImageStillHandsOver(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		heard := w.ThinkFor(time.Second)
		w.Deploy(sim.Talker("ann", sim.RollsOver()))
		old := w.Container("ann").ImageID
		w.Fake.Build(sim.Image, sim.Broken)
		w.Ended(w.RollOver("ann"))
		w.WantRunning("ann", old)
		sim.Expect(t, "heard", heard.String(), sim.BootstrapText+";")
	})
}

func TestABootstrapThatAContainerTookBeforeFailingItsGateIsOfferedAgain(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.XDrover(sim.RollsOver())))
		old := w.Container("ann").ID
		w.Fake.Build(sim.Image, enginetest.Behaviour{Exits: true, ExitCode: 1, ExitAfter: 3 * time.Second})
		op := sim.Must(w.RollOver("ann"))
		sim.Pass(2 * time.Second)
		sim.Expect(t, "the new container collects", w.Collect("ann"), sim.BootstrapText)
		w.Until("the old one is back", func() bool { return w.Runs(old) })
		sim.Pass(time.Second)
		sim.Expect(t, "the old container collects", w.Collect("ann"), sim.BootstrapText)
		w.Ended(op, nil)
	})
}
