package supervisor

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Slow agents, an engine that refuses a step, and people who tidy up.

func TestASlowStarterThatTheEngineGaveUpOnStillPassesItsGate(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.fake.Build(image, enginetest.Behaviour{Check: true, CheckInterval: 5 * time.Second, ReadyAfter: 22 * time.Second})
		w.succeed(w.upgrade())
		check := w.untouched("ann")
		pass(time.Minute)
		check()
	})
}

func TestACompletedJobIsNotRunAgainWhenItsContainerIsPruned(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, enginetest.Behaviour{Exits: true, ExitAfter: time.Second})
		w.succeed(w.apply(service("job", isJob)))
		w.fake.Remove("job")
		pass(time.Minute)
		expect(t, "containers", len(w.fake.Containers()), 0)
		expect(t, "state", w.agent("job").State, api.StateCompleted)
	})
}

func TestARollbackKeepsSettingsThatNeededNoNewContainer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.succeed(w.apply(service("ann", xDrover(`"halt": false`))))
		w.fake.Build(image, good)
		w.succeed(w.upgrade())
		w.succeed(w.act(api.KindRollback, "ann"))
		w.succeed(w.Halt.Halt(admin))
		expect(t, "runs through a halt", w.runs("ann"), true)
	})
}

func TestAContainerThatCannotBeRemovedIsSetAsideAndTheAgentRuns(t *testing.T) {
	for name, next := range map[string]enginetest.Behaviour{"recreated image_drift": good, "rolled_back": broken} {
		inWorld(t, func(t *testing.T, w *world) {
			w.deploy(service("ann"))
			w.fake.Build(image, next)
			w.instead("Remove", 1, func(func() error) error { return api.Errorf(api.EngineRefused, "device or resource busy") })
			expect(t, "outcome", outcomes(w.ended(w.upgrade())), "ann "+name)
			expect(t, "runs", w.runs("ann"), true)
			stuck := w.entries(api.AuditQuery{Action: api.ActionLeftover})[0].Details.Name
			expect(t, "the leftover", w.container(stuck).Status, engine.Exited)
			w.fake.Remove(stuck)
		})
	}
}

func TestOneContainerThatCannotBeInspectedDoesNotStopTheHealingOfOthers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob"))
		pass(time.Second)
		refused := w.instead("Inspect", 1, func(func() error) error { return api.Errorf(api.EngineRefused, "its layer is missing") })
		w.fake.Crash("ann", 1)
		<-refused
		pass(latency)
		expect(t, "ann", w.agent("ann").State, api.StateUnknown)
		expect(t, "the engine", w.Status().Engine.OK, true)
		w.fake.Crash("bob", 1)
		pass(time.Second)
		expect(t, "bob runs", w.runs("bob"), true)
		w.until("ann is healed once it can be seen", func() bool { return w.runs("ann") })
	})
}

func TestARollbackThatCannotStartTheOldContainerSaysSo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.fake.Build(image, broken)
		w.fake.Behave("ann", enginetest.Behaviour{CannotStart: true})
		expectText(t, w.ended(w.upgrade()).Error.Message, "not running either")
		w.fake.Behave("ann", good)
		w.until("it is healed", func() bool { return w.runs("ann") })
	})
}

func TestRebuildingAnOldRevisionProvesNothingOfTheNewImage(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(numbered(5, `"restart": "no"`)...)
		w.fake.Build(image, broken)
		w.ended(w.upgrade())
		w.fake.Remove("n0")
		expect(t, "failures", w.ended(w.restartAll(api.RunOptions{})).Result.Failures, 1)
	})
}

func TestAnImageThatExitsZeroDoesNotRetireAServiceThatIsDown(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.succeed(w.act(api.KindStop, "ann"))
		w.fake.Build(image, enginetest.Behaviour{Exits: true})
		expect(t, "outcome", outcomes(w.ended(w.act(api.KindStart, "ann"))), "rolled_back")
		expect(t, "runs", w.runs("ann"), true)
	})
}

func TestARecoveryThatKeepsFailingBacksOffAndAsksForAPerson(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.fake.Build(image, broken)
		w.before("Logs", func() {
			w.intercept(func(call string, do func() error) error {
				if call == "Stop" {
					return api.Errorf(api.EngineRefused, "no")
				}
				return do()
			})
		})
		w.ended(w.upgrade())
		pass(time.Minute)
		expect(t, "few repairs", len(w.entries(api.AuditQuery{Action: string(api.KindHeal)})) < 12, true)
		expect(t, "attention", w.attention("ann"), api.AttentionCrashLoop)
		w.intercept(nil)
		w.until("it runs", func() bool { return w.runs("ann") })
	})
}

func TestACancelledApplyThatIsCutOffLeavesTheOldSpec(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, slowToStop)
		w.succeed(w.apply(service("ann")))
		op := must(w.apply(service("ann", environment("new"))))
		pass(time.Second)
		must(w.Operations.Cancel(admin, op.ID))
		w.crash()
		expect(t, "state", w.ended(op, nil).State, api.OpCancelled)
		expect(t, "drift", w.agent("ann").Drift, nil)
	})
}

func TestACancelledRunCountsTheAgentThatAShutdownInterrupted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(numbered(2, xDrover(`"min_uptime": "20s"`))...)
		w.fake.Build(image, good)
		op := must(w.upgrade())
		pass(time.Second)
		must(w.Operations.Cancel(admin, op.ID))
		w.terminate()
		w.boot()
		expect(t, "outcomes", outcomes(w.ended(op, nil)), "n0 recreated image_drift")
	})
}

func TestAShutdownDoesNotWaitForAStopThatNoStartFollows(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, enginetest.Behaviour{StopTakes: enginetest.Forever})
		w.succeed(w.apply(service("ann", `"stop_grace_period": "5m"`)))
		op := must(w.act(api.KindStop, "ann"))
		pass(time.Second)
		w.terminate()
		expect(t, "still stopping", w.runs("ann"), true)
		w.boot()
		w.succeed(op, nil)
	})
}

func TestASpecThatTheEngineCannotRunFailsAnApplyBeforeAnythingChanges(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob"))
		check := w.untouched("ann", "bob")
		w.instead("Prepare", 2, func(func() error) error { return api.Errorf(api.Invalid, "the external network is missing") })
		expect(t, "outcomes", outcomes(w.ended(w.apply(service("ann", environment("new")), service("bob", environment("new"))))), "bob failed")
		check()
	})
}

func TestAnAgentIsGivenTheAgentURL(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.config.AgentURL = "http://drover:7420"
		w.crash()
		w.deploy(service("ann", withAPI))
		expect(t, "DROVER_URL", w.fake.Blueprint("ann").Env["DROVER_URL"], w.config.AgentURL)
	})
}

func TestAServiceWithNoReplicasLosesItsAgents(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob"))
		expect(t, "outcomes", outcomes(w.succeed(w.apply(service("ann"), service("bob", `"scale": 0`)))), "ann unchanged, bob removed")
	})
}

func TestAContainerOfAnotherComposeProjectIsNotTakenOverOntoEmptyVolumes(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, good)
		theirs := spec.Spec{Name: "db", Image: image}
		theirs.Labels = map[string]string{roster.LabelProject: "shop"}
		must(w.fake.Run(theirs))
		check := w.untouched("db")
		req := project(service("db"))
		req.Takeover = true
		expectText(t, expectFailure(t, api.NameTaken, w.ended(w.Fleet.Apply(admin, req))).Error.Message, "-p shop")
		check()
	})
}

func TestAScheduleWithOnlyATimeZoneIsRefused(t *testing.T) {
	expectRefusal(t, api.Invalid, errOf(fleet.NewSchedule(nil, "CRON_TZ=Europe/Paris")))
}

func TestAnEmptyListOfAgentsIsNotTheWholeFleet(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		expectRefusal(t, api.Invalid, errOf(w.Fleet.Restart(admin, api.FleetRequest{Agents: []string{}})))
	})
}

func TestADrainBehindAMessageRefusesNewHoldsSoThatBothEnd(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.thinkFor(time.Second)
		w.deploy(talker("ann"))
		w.sayBusy("ann")
		message, restart := must(w.tell("ann", "hello")), must(w.act(api.KindRestart, "ann"))
		pass(time.Second)
		expectRefusal(t, api.Draining, errOf(w.Drain.Busy(w.self("ann"), api.BusyRequest{Hold: "overlapping"})))
		w.sayIdle("ann")
		expect(t, "in order", w.succeed(message, nil).FinishedAt.Before(*w.succeed(restart, nil).FinishedAt), true)
	})
}

func TestAHoldThatRanOutWhileDroverWasDownCanStillBeExtended(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(talker("ann"))
		task := api.BusyRequest{TTL: api.Duration(time.Minute)}
		must(w.Drain.Busy(w.self("ann"), task))
		check := w.untouched("ann")
		op := must(w.act(api.KindRestart, "ann"))
		w.terminate()
		pass(10 * time.Minute)
		w.boot()
		pass(5 * time.Second)
		must(w.Drain.Busy(w.self("ann"), task))
		pass(50 * time.Second)
		check()
		w.succeed(op, nil)
	})
}

func TestAMessageBetweenTwoDependentsDoesNotHoldUpTheirDrain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.thinkFor(time.Second)
		needsDB := dependsOn("db", "service_started")
		w.deploy(service("db"), service("ann", xDrover(`"api": true`, `"may_message": ["bob"]`), needsDB),
			service("bob", xDrover(`"api": true`, `"prompt": ["think"]`), needsDB))
		w.sayBusy("ann")
		w.sayBusy("bob")
		message := must(w.Messages.Send(w.self("ann"), "bob", "?", true))
		pass(time.Second)
		restart := must(w.act(api.KindRestart, "db"))
		expectFailure(t, api.Draining, w.ended(message, nil))
		w.sayIdle("ann")
		w.sayIdle("bob")
		w.succeed(restart, nil)
	})
}

func TestABootstrapOutwaitsTheDrainOfADependency(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		heard := w.thinkFor(time.Second)
		needsDB := dependsOn("db", "service_started")
		w.deploy(service("db"), service("ann", xDrover(rollsOver(), `"prompt": ["think"]`), needsDB), service("bob", withAPI, needsDB))
		w.sayBusy("bob")
		must(w.act(api.KindRestart, "db"))
		pass(time.Second)
		roll := must(w.rollOver("ann"))
		pass(5 * time.Minute)
		w.sayIdle("bob")
		w.succeed(roll, nil)
		expect(t, "heard", heard.String(), bootstrapText+";")
	})
}

func TestTheRequestForAHandoverNeverReachesTheFreshAgent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		heard := w.thinkFor(time.Second)
		w.deploy(talker("ann", rollsOver()))
		w.sayBusy("ann")
		roll := must(w.Rollovers.Open(operator, "ann", ""))
		w.fake.WriteFile("ann", handoverFile, handoverText)
		must(w.confirm(roll))
		w.sayIdle("ann")
		pass(time.Minute)
		expect(t, "heard", heard.String(), bootstrapText+";")
	})
}

func TestAResetCommandThatIsDisturbedLosesNoHandover(t *testing.T) {
	for name, disturb := range map[string]func(*world){
		"it outlasts its time": func(*world) {},
		"a forced restart":     func(w *world) { w.forceRestart("ann") },
		"a crash of drover": func(w *world) {
			w.crash()
			pass(time.Second)
			expectRefusal(w.t, api.Draining, errOf(w.Drain.Busy(w.self("ann"), api.BusyRequest{})))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.thinkFor(3 * time.Minute)
				w.deploy(service("ann", xDrover(rollsOver(`"reset": ["think"]`))))
				roll := must(w.rollOver("ann"))
				pass(5 * time.Second)
				disturb(w)
				w.ended(roll, nil)
				expect(t, "collected", w.collect("ann"), bootstrapText)
			})
		})
	}
}

func TestARollKeepsClearOfAnImageThatAnotherAgentRejected(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.thinkFor(time.Second)
		w.deploy(service("ann"), talker("bob", rollsOver()))
		w.fake.Build(image, broken)
		expect(t, "the upgrade", outcomes(w.ended(w.upgrade())), "ann rolled_back")
		w.succeed(w.rollOver("bob"))
		expect(t, "bob tried it", slices.Contains(strings.Fields(w.audited("bob", api.ActionAttention)), api.Raised), false)
	})
}
