package drain_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func hold(w *sim.World, name, hold string) error {
	return sim.ErrOf(w.Drain.Busy(w.Self(name), api.BusyRequest{Hold: hold}))
}

func TestEverythingThatWouldStopABusyAgentWaitsForIt(t *testing.T) {
	for name, ask := range map[string]func(*sim.World) (api.Operation, error){
		"stop":     func(w *sim.World) (api.Operation, error) { return w.Act(api.KindStop, "ann") },
		"restart":  func(w *sim.World) (api.Operation, error) { return w.Act(api.KindRestart, "ann") },
		"rollback": func(w *sim.World) (api.Operation, error) { return w.Act(api.KindRollback, "ann") },
		"rm": func(w *sim.World) (api.Operation, error) {
			return w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{})
		},
		"apply":    func(w *sim.World) (api.Operation, error) { return w.Apply(sim.Service("ann", sim.Environment("new"))) },
		"prune":    func(w *sim.World) (api.Operation, error) { return w.ApplyWith(sim.Pruning, sim.Service("bob")) },
		"rollover": func(w *sim.World) (api.Operation, error) { return w.RollOver("ann") },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Roller("ann"))
				w.Deploy(sim.Roller("ann"))
				undisturbed, life := w.Untouched("ann"), w.Container("ann")
				w.SayBusy("ann")
				op := sim.Must(ask(w))
				sim.Pass(5 * time.Minute)
				undisturbed()
				w.SayIdle("ann")
				w.Succeed(op, nil)
				sim.Expect(t, "it was stopped in the end", !w.Runs(life.ID) || w.Container("ann").StartedAt.After(life.StartedAt), true)
			})
		})
	}
}

func TestAWaitForAnAgentThatNeverSaysIdleIsVisibleAndCanBeCancelledOrForced(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		undisturbed, began := w.Untouched("ann"), time.Now()
		sim.Expect(t, "a hold", hold(w, "ann", "report"), nil)
		op := sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(time.Minute)

		agent := w.Agent("ann")
		sim.ExpectText(t, w.Current(op).Progress, "hold report")
		sim.Expect(t, "busy since", agent.BusySince.Equal(began), true)
		if len(agent.Waiting) != 1 || agent.Waiting[0].Operation != op.ID || agent.Waiting[0].Until.Sub(began).Round(time.Second) != 10*time.Minute {
			t.Errorf("what waits for it: %+v", agent.Waiting)
		}
		sim.Must(w.Operations.Cancel(sim.Operator, op.ID))
		sim.Expect(t, "once cancelled", w.Ended(op, nil).State, api.OpCancelled)
		sim.Expect(t, "waiters", len(w.Agent("ann").Waiting), 0)
		sim.Expect(t, "a new hold", hold(w, "ann", "next"), nil)

		op = sim.ExpectFailure(t, api.Busy, w.Ended(w.Act(api.KindStop, "ann")))
		sim.Expect(t, "after drain_timeout", sim.Outcomes(op), "skipped busy")
		sim.Expect(t, "desired", w.Agent("ann").Desired, api.StateRunning)
		undisturbed()

		op = w.Succeed(w.Agents.Act(sim.Admin, api.KindRestart, "ann", api.ActRequest{Force: true}))
		sim.Expect(t, "audited as forced", w.LastEntry(op).Details.Force, true)
	})
}

func TestADrainEndsThoughTasksAlwaysOverlap(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		w.SayBusy("ann")
		sim.Expect(t, "a second task", hold(w, "ann", "second"), nil)
		w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, ReadyAfter: time.Minute})
		op := sim.Must(w.Upgrade())
		sim.Pass(time.Second)
		sim.ExpectRefusal(t, api.Draining, hold(w, "ann", "third"))
		sim.Expect(t, "extending a live hold", hold(w, "ann", "second"), nil)
		w.SayIdle("ann")
		sim.ExpectRefusal(t, api.Draining, hold(w, "ann", "default"))
		sim.Must(w.Drain.Idle(w.Self("ann"), api.BusyRequest{Hold: "second"}))

		sim.Pass(10 * time.Second)
		sim.Expect(t, "the fresh agent's hold, during its gate", hold(w, "ann", "fresh"), nil)
		w.Succeed(op, nil)
		sim.Expect(t, "busy with", fmt.Sprint(w.Agent("ann").BusyWith), "[hold fresh]")
	})
}

func TestAHoldThatExpiresEndsTheDrainAndIsAudited(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		sim.Must(w.Drain.Busy(w.Self("ann"), api.BusyRequest{TTL: api.Duration(time.Minute)}))
		op := w.Succeed(w.Act(api.KindRestart, "ann"))
		sim.Expect(t, "the wait", w.Container("ann").StartedAt.Sub(op.CreatedAt).Round(time.Second), time.Minute)
		sim.Expect(t, "audited", w.Audited("", api.ActionLock), "expired")
	})
}

func TestAnAgentThatSaysBusyAndThenEndsIsNotBusy(t *testing.T) {
	for _, restart := range []string{"no", "always"} {
		t.Run("restart "+restart, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", sim.WithAPI, fmt.Sprintf(`"restart": %q`, restart)))
				w.SayBusy("ann")
				rebuilt := w.Fake.Build(sim.Image, sim.Good)
				op := sim.Must(w.Upgrade())
				sim.Pass(time.Second)
				w.Fake.Crash("ann", 1)
				w.Succeed(op, nil)
				w.WantRunning("ann", rebuilt)
				sim.Expect(t, "busy", w.Agent("ann").Busy, false)
			})
		})
	}
}

func TestABusyCommandRunsOnceASecondAndOnlyWhileSomethingWaits(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		working, asked := w.WorkingCommand()
		working.Store(true)
		w.Deploy(sim.Service("ann", sim.AsksIfWorking))
		undisturbed := w.Untouched("ann")
		sim.Pass(time.Minute)
		sim.Expect(t, "asked while nothing waits", asked.Load(), 0)

		op := sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(10 * time.Second)
		sim.Expect(t, "asked in ten seconds", asked.Load(), 10)
		sim.Expect(t, "busy", w.Agent("ann").Busy, true)
		undisturbed()
		working.Store(false)
		w.Succeed(op, nil)
		sim.Expect(t, "busy", w.Agent("ann").Busy, false)
	})
}

func TestABusyCommandThatCannotAnswerCountsAsBusyAndIsShown(t *testing.T) {
	for command, says := range map[string]string{`["absent"]`: "does not exist", `["/agent", "sleep", "1h"]`: "did not answer"} {
		t.Run(says, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", sim.XDrover(`"drain_timeout": "1m"`, `"busy": `+command)))
				defer w.Untouched("ann")()
				op := sim.Must(w.Act(api.KindRestart, "ann"))
				sim.Pass(30 * time.Second)
				sim.ExpectText(t, fmt.Sprint(w.Agent("ann").BusyWith), says)
				sim.ExpectText(t, sim.ExpectFailure(t, api.Busy, w.Ended(op, nil)).Error.Message, says)
			})
		})
	}
}

func TestTheBusyCommandOfAStoppedAgentIsNotRun(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		working, asked := w.WorkingCommand()
		working.Store(true)
		w.Deploy(sim.Service("ann", sim.AsksIfWorking, `"restart": "always"`))
		w.Fake.Stop("ann")
		sim.Pass(3 * time.Minute)
		mended := w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.Act(api.KindRestart, "ann"))
		w.WantRunning("ann", mended)
		sim.Expect(t, "asked", asked.Load(), 0)
	})
}

func TestACrashLoopingAgentIsWaitedForWhileItIsUpAndMendedOnceItIsDown(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		working, _ := w.WorkingCommand()
		working.Store(true)
		w.Deploy(sim.Service("ann", sim.AsksIfWorking, `"restart": "always"`))
		w.Fake.Behave("ann", enginetest.Behaviour{Exits: true, ExitCode: 1, ExitAfter: 20 * time.Second})
		w.Fake.Crash("ann", 1)
		sim.Pass(3 * time.Minute)
		w.Until("it has been up for 10 s", func() bool { return time.Since(w.Container("ann").StartedAt).Round(time.Second) == 10*time.Second })
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionCrashLoop)

		undisturbed, mended := w.Untouched("ann"), w.Fake.Build(sim.Image, sim.Good)
		op := sim.Must(w.Upgrade())
		sim.Pass(9 * time.Second)
		undisturbed()
		sim.Expect(t, "busy", w.Agent("ann").Busy, true)
		w.Succeed(op, nil)
		w.WantRunning("ann", mended)
	})
}

func TestATaskThatBeginsWhileARunWaitsForASlotIsNotCut(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		working, _ := w.WorkingCommand()
		w.Deploy(sim.Service("ann", sim.AsksIfWorking), sim.Service("bob"))
		w.Fake.Behave("bob", enginetest.Behaviour{Check: true, StopTakes: 20 * time.Second})
		defer w.Untouched("ann")()
		working.Store(true)
		op := sim.Must(w.RestartAll(sim.OneByOne))
		sim.Pass(5 * time.Second)
		working.Store(false)
		sim.Pass(5 * time.Second)
		working.Store(true)
		sim.Expect(t, "the run", sim.Outcomes(w.Ended(op, nil)), "ann skipped busy, bob restarted")
	})
}

func TestAStopWaitsForDependentsAndRefusesThemNewWorkUntilItEnds(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("db"), sim.Service("ann", sim.WithAPI, sim.DependsOn("db", "service_started")),
			sim.Service("bob", sim.WithAPI, sim.DependsOn("ann", "service_started")), sim.Service("cyd", sim.WithAPI))
		undisturbed := w.Untouched("db")
		w.SayBusy("bob")
		w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, ReadyAfter: time.Minute})
		op := sim.Must(w.Act(api.KindRestart, "db"))
		sim.Pass(time.Minute)
		undisturbed()
		sim.ExpectText(t, w.Current(op).Progress, "bob")
		sim.ExpectRefusal(t, api.Draining, hold(w, "ann", "new"))
		sim.Expect(t, "a stranger's hold", hold(w, "cyd", "new"), nil)

		w.SayIdle("bob")
		sim.Pass(10 * time.Second)
		sim.ExpectRefusal(t, api.Draining, hold(w, "bob", "new"))
		w.Succeed(op, nil)
		sim.Expect(t, "afterwards", hold(w, "bob", "new"), nil)
	})
}

func TestAStopCancelsEarlierOperationsThatHaveNotTouchedTheAgent(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		w.SayBusy("ann")
		restart := sim.Must(w.Act(api.KindRestart, "ann"))
		stop := sim.Must(w.Act(api.KindStop, "ann"))
		sim.Expect(t, "the restart", w.Ended(restart, nil).State, api.OpCancelled)
		w.SayIdle("ann")
		sim.Expect(t, "the stop", sim.Outcomes(w.Succeed(stop, nil)), "stopped")
	})
}

func TestAnIdleAgentIsNotCalledBusyBecauseItWaitedForASlot(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		working, _ := w.WorkingCommand()
		w.Deploy(sim.Service("ann", sim.AsksIfWorking), sim.Service("bob", `"stop_grace_period": "2m"`))
		w.Fake.Behave("bob", enginetest.Behaviour{Check: true, StopTakes: enginetest.Forever})
		working.Store(true)
		op := sim.Must(w.RestartAll(sim.OneByOne))
		sim.Pass(5 * time.Second)
		working.Store(false)
		sim.Expect(t, "the run", sim.Outcomes(w.Ended(op, nil)), "ann restarted, bob restarted")
	})
}

func TestAnAgentThatAPersonStopsDuringARunsDrainStaysStopped(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		w.SayBusy("ann")
		op := sim.Must(w.RestartAll(sim.OneByOne))
		sim.Pass(time.Minute)
		w.Fake.Stop("ann")
		sim.Expect(t, "the run", sim.Outcomes(w.Ended(op, nil)), "ann skipped stopped")
		sim.Pass(10 * time.Second)
		sim.Expect(t, "state", w.Agent("ann").State, api.StateStopped)
	})
}

func TestADrainTimeoutOfZeroWaitsForNoIdleAgent(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.XDrover(`"api": true`, `"drain_timeout": "0s"`)))
		sim.Expect(t, "idle", sim.Outcomes(w.Ended(w.Act(api.KindRestart, "ann"))), "restarted")
		w.SayBusy("ann")
		sim.Expect(t, "busy", sim.Outcomes(w.Ended(w.Act(api.KindRestart, "ann"))), "skipped busy")
	})
}

func TestAnAgentThatTheLastDroverWasStoppingIsRefusedNewWork(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, sim.SlowToStop)
		w.Succeed(w.Apply(sim.Service("ann", sim.WithAPI)))
		op := sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(time.Second)
		w.Crash()
		sim.ExpectRefusal(t, api.Draining, hold(w, "ann", "task"))
		w.Succeed(op, nil)
		sim.Expect(t, "a hold in its next life", hold(w, "ann", "task"), nil)
	})
}
