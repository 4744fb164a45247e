package change_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/sim"
)

// Slow agents, an engine that refuses a step, and people who tidy up.

func TestASlowStarterThatTheEngineGaveUpOnStillPassesItsGate(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, CheckInterval: 5 * time.Second, ReadyAfter: 22 * time.Second})
		w.Succeed(w.Upgrade())
		check := w.Untouched("ann")
		sim.Pass(time.Minute)
		check()
	})
}

func TestACompletedJobIsNotRunAgainWhenItsContainerIsPruned(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, enginetest.Behaviour{Exits: true, ExitAfter: time.Second})
		w.Succeed(w.Apply(sim.Service("job", sim.IsJob)))
		w.Fake.Remove("job")
		sim.Pass(time.Minute)
		sim.Expect(t, "containers", len(w.Fake.Containers()), 0)
		sim.Expect(t, "state", w.Agent("job").State, api.StateCompleted)
	})
}

func TestARollbackKeepsSettingsThatNeededNoNewContainer(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Succeed(w.Apply(sim.Service("ann", sim.XDrover(`"halt": false`))))
		w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.Upgrade())
		w.Succeed(w.Act(api.KindRollback, "ann"))
		w.Succeed(w.Fleet.Halt(sim.Admin))
		sim.Expect(t, "runs through a halt", w.Runs("ann"), true)
	})
}

func TestAContainerThatCannotBeRemovedIsSetAsideAndTheAgentRuns(t *testing.T) {
	for name, next := range map[string]enginetest.Behaviour{"recreated image_drift": sim.Good, "rolled_back": sim.Broken} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			w.Deploy(sim.Service("ann"))
			w.Fake.Build(sim.Image, next)
			w.Instead("Remove", 1, func(func() error) error { return api.Errorf(api.EngineRefused, "device or resource busy") })
			sim.Expect(t, "outcome", sim.Outcomes(w.Ended(w.Upgrade())), "ann "+name)
			sim.Expect(t, "runs", w.Runs("ann"), true)
			stuck := w.Entries(api.AuditQuery{Action: api.ActionLeftover})[0].Details.Name
			sim.Expect(t, "the leftover", w.Container(stuck).Status, engine.Exited)
			w.Fake.Remove(stuck)
		})
	}
}

func TestOneContainerThatCannotBeInspectedDoesNotStopTheHealingOfOthers(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob"))
		sim.Pass(time.Second)
		refused := w.Instead("Inspect", 1, func(func() error) error { return api.Errorf(api.EngineRefused, "its layer is missing") })
		w.Fake.Crash("ann", 1)
		<-refused
		sim.Pass(sim.Latency)
		sim.Expect(t, "ann", w.Agent("ann").State, api.StateUnknown)
		sim.Expect(t, "the engine", w.Status().Engine.OK, true)
		w.Fake.Crash("bob", 1)
		sim.Pass(time.Second)
		sim.Expect(t, "bob runs", w.Runs("bob"), true)
		w.Until("ann is healed once it can be seen", func() bool { return w.Runs("ann") })
	})
}

func TestARollbackThatCannotStartTheOldContainerSaysSo(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.Build(sim.Image, sim.Broken)
		w.Fake.Behave("ann", enginetest.Behaviour{CannotStart: true})
		sim.ExpectText(t, w.Ended(w.Upgrade()).Error.Message, "ann is DOWN", "does not start")
		w.Fake.Behave("ann", sim.Good)
		w.Until("it is healed", func() bool { return w.Runs("ann") })
	})
}

func TestRebuildingAnOldRevisionProvesNothingOfTheNewImage(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Numbered(5, `"restart": "no"`)...)
		w.Fake.Build(sim.Image, sim.Broken)
		w.Ended(w.Upgrade())
		w.Fake.Remove("n0")
		sim.Expect(t, "failures", w.Ended(w.RestartAll(api.RunOptions{})).Result.Failures, 1)
	})
}

func TestAnImageThatExitsZeroDoesNotRetireAServiceThatIsDown(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Succeed(w.Act(api.KindStop, "ann"))
		w.Fake.Build(sim.Image, enginetest.Behaviour{Exits: true})
		sim.Expect(t, "outcome", sim.Outcomes(w.Ended(w.Act(api.KindStart, "ann"))), "rolled_back")
		sim.Expect(t, "runs", w.Runs("ann"), true)
	})
}

func TestARecoveryThatKeepsFailingBacksOffAndAsksForAPerson(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.Build(sim.Image, sim.Broken)
		w.Before("Logs", func() {
			w.Intercept(func(call string, do func() error) error {
				if call == "Stop" {
					return api.Errorf(api.EngineRefused, "no")
				}
				return do()
			})
		})
		w.Ended(w.Upgrade())
		sim.Pass(time.Minute)
		sim.Expect(t, "few repairs", len(w.Entries(api.AuditQuery{Action: string(api.KindHeal)})) < 12, true)
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionCrashLoop)
		w.Intercept(nil)
		w.Until("it runs", func() bool { return w.Runs("ann") })
	})
}

func TestACancelledApplyThatIsCutOffLeavesTheOldSpec(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, sim.SlowToStop)
		w.Succeed(w.Apply(sim.Service("ann")))
		op := sim.Must(w.Apply(sim.Service("ann", sim.Environment("new"))))
		sim.Pass(time.Second)
		sim.Must(w.Operations.Cancel(sim.Admin, op.ID))
		w.Crash()
		sim.Expect(t, "state", w.Ended(op, nil).State, api.OpCancelled)
		sim.Expect(t, "drift", w.Agent("ann").Drift, nil)
	})
}

func TestACancelledRunCountsTheAgentThatAShutdownInterrupted(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Numbered(2, sim.XDrover(`"min_uptime": "20s"`))...)
		w.Fake.Build(sim.Image, sim.Good)
		op := sim.Must(w.Upgrade())
		sim.Pass(time.Second)
		sim.Must(w.Operations.Cancel(sim.Admin, op.ID))
		w.Terminate()
		w.Boot()
		sim.Expect(t, "outcomes", sim.Outcomes(w.Ended(op, nil)), "n0 recreated image_drift")
	})
}

func TestAShutdownDoesNotWaitForAStopThatNoStartFollows(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, enginetest.Behaviour{StopTakes: enginetest.Forever})
		w.Succeed(w.Apply(sim.Service("ann", `"stop_grace_period": "5m"`)))
		op := sim.Must(w.Act(api.KindStop, "ann"))
		sim.Pass(time.Second)
		w.Terminate()
		sim.Expect(t, "still stopping", w.Runs("ann"), true)
		w.Boot()
		w.Succeed(op, nil)
	})
}

func TestASpecThatTheEngineCannotRunFailsAnApplyBeforeAnythingChanges(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob"))
		check := w.Untouched("ann", "bob")
		w.Instead("Prepare", 2, func(func() error) error { return api.Errorf(api.Invalid, "the external network is missing") })
		sim.Expect(t, "outcomes", sim.Outcomes(w.Ended(w.Apply(sim.Service("ann", sim.Environment("new")), sim.Service("bob", sim.Environment("new"))))), "bob failed")
		check()
	})
}

func TestAnAgentIsGivenTheAgentURL(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Config.AgentURL = "http://drover:7420"
		w.Crash()
		w.Deploy(sim.Service("ann", sim.WithAPI))
		sim.Expect(t, "DROVER_URL", w.Fake.Blueprint("ann").Env["DROVER_URL"], w.Config.AgentURL)
	})
}

func TestAServiceWithNoReplicasLosesItsAgents(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob"))
		sim.Expect(t, "outcomes", sim.Outcomes(w.Succeed(w.Apply(sim.Service("ann"), sim.Service("bob", `"scale": 0`)))), "ann unchanged, bob removed")
	})
}

func TestAContainerOfAnotherComposeProjectIsNotTakenOverOntoEmptyVolumes(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, sim.Good)
		theirs := spec.Spec{Name: "db", Image: sim.Image}
		theirs.Labels = map[string]string{roster.LabelProject: "shop"}
		sim.Must(w.Fake.Run(theirs))
		check := w.Untouched("db")
		req := sim.Project(sim.Service("db"))
		req.Takeover = true
		sim.ExpectText(t, sim.ExpectFailure(t, api.NameTaken, w.Ended(w.Fleet.Apply(sim.Admin, req))).Error.Message, "-p shop")
		check()
	})
}

func TestAScheduleWithOnlyATimeZoneIsRefused(t *testing.T) {
	sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(fleet.NewSchedule(nil, "CRON_TZ=Europe/Paris")))
}

func TestAnEmptyListOfAgentsIsNotTheWholeFleet(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(w.Fleet.Restart(sim.Admin, api.FleetRequest{Agents: []string{}})))
	})
}

func TestADrainBehindAMessageRefusesNewHoldsSoThatBothEnd(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.ThinkFor(time.Second)
		w.Deploy(sim.Talker("ann"))
		w.SayBusy("ann")
		message, restart := sim.Must(w.Tell("ann", "hello")), sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(time.Second)
		sim.ExpectRefusal(t, api.Draining, sim.ErrOf(w.Drain.Busy(w.Self("ann"), api.BusyRequest{Hold: "overlapping"})))
		w.SayIdle("ann")
		sim.Expect(t, "in order", w.Succeed(message, nil).FinishedAt.Before(*w.Succeed(restart, nil).FinishedAt), true)
	})
}

func TestAHoldThatRanOutWhileDroverWasDownCanStillBeExtended(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Talker("ann"))
		task := api.BusyRequest{TTL: api.Duration(time.Minute)}
		sim.Must(w.Drain.Busy(w.Self("ann"), task))
		check := w.Untouched("ann")
		op := sim.Must(w.Act(api.KindRestart, "ann"))
		w.Terminate()
		sim.Pass(10 * time.Minute)
		w.Boot()
		sim.Pass(5 * time.Second)
		sim.Must(w.Drain.Busy(w.Self("ann"), task))
		sim.Pass(50 * time.Second)
		check()
		w.Succeed(op, nil)
	})
}

func TestAMessageBetweenTwoDependentsDoesNotHoldUpTheirDrain(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.ThinkFor(time.Second)
		needsDB := sim.DependsOn("db", "service_started")
		w.Deploy(sim.Service("db"), sim.Service("ann", sim.XDrover(`"api": true`, `"may_message": ["bob"]`), needsDB),
			sim.Service("bob", sim.XDrover(`"api": true`, `"prompt": ["think"]`), needsDB))
		w.SayBusy("ann")
		w.SayBusy("bob")
		message := sim.Must(w.Messages.Send(w.Self("ann"), "bob", "?", true))
		sim.Pass(time.Second)
		restart := sim.Must(w.Act(api.KindRestart, "db"))
		sim.ExpectFailure(t, api.Draining, w.Ended(message, nil))
		w.SayIdle("ann")
		w.SayIdle("bob")
		w.Succeed(restart, nil)
	})
}

func TestABootstrapOutwaitsTheDrainOfADependency(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		heard := w.ThinkFor(time.Second)
		needsDB := sim.DependsOn("db", "service_started")
		w.Deploy(sim.Service("db"), sim.Service("ann", sim.XDrover(sim.RollsOver(), `"prompt": ["think"]`), needsDB), sim.Service("bob", sim.WithAPI, needsDB))
		w.SayBusy("bob")
		sim.Must(w.Act(api.KindRestart, "db"))
		sim.Pass(time.Second)
		roll := sim.Must(w.RollOver("ann"))
		sim.Pass(5 * time.Minute)
		w.SayIdle("bob")
		w.Succeed(roll, nil)
		sim.Expect(t, "heard", heard.String(), sim.BootstrapText+";")
	})
}

func TestTheRequestForAHandoverNeverReachesTheFreshAgent(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		heard := w.ThinkFor(time.Second)
		w.Deploy(sim.Talker("ann", sim.RollsOver()))
		w.SayBusy("ann")
		roll := sim.Must(w.Rollovers.Open(sim.Operator, "ann", ""))
		w.Fake.WriteFile("ann", sim.HandoverFile, sim.HandoverText)
		sim.Must(w.Confirm(roll))
		w.SayIdle("ann")
		sim.Pass(time.Minute)
		sim.Expect(t, "heard", heard.String(), sim.BootstrapText+";")
	})
}

func TestAResetCommandThatIsDisturbedLosesNoHandover(t *testing.T) {
	for name, disturb := range map[string]func(*sim.World){
		"it outlasts its time": func(*sim.World) {},
		"a forced restart":     func(w *sim.World) { w.ForceRestart("ann") },
		"a crash of drover": func(w *sim.World) {
			w.Crash()
			sim.Pass(time.Second)
			sim.ExpectRefusal(w.T, api.Draining, sim.ErrOf(w.Drain.Busy(w.Self("ann"), api.BusyRequest{})))
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.ThinkFor(3 * time.Minute)
				w.Deploy(sim.Service("ann", sim.XDrover(sim.RollsOver(`"reset": ["think"]`))))
				roll := sim.Must(w.RollOver("ann"))
				sim.Pass(5 * time.Second)
				disturb(w)
				w.Ended(roll, nil)
				sim.Expect(t, "collected", w.Collect("ann"), sim.BootstrapText)
			})
		})
	}
}

func TestARollKeepsClearOfAnImageThatAnotherAgentRejected(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.ThinkFor(time.Second)
		w.Deploy(sim.Service("ann"), sim.Talker("bob", sim.RollsOver()))
		w.Fake.Build(sim.Image, sim.Broken)
		sim.Expect(t, "the upgrade", sim.Outcomes(w.Ended(w.Upgrade())), "ann rolled_back")
		w.Succeed(w.RollOver("bob"))
		sim.Expect(t, "bob tried it", slices.Contains(strings.Fields(w.Audited("bob", api.ActionAttention)), api.Raised), false)
	})
}
