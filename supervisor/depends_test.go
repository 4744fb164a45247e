package supervisor

import (
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
)

// depends_on holds on every path that starts or stops a container.

const (
	dbImage   = "example/db"
	onDBImage = `"image": "` + dbImage + `"`
	dbWarmUp  = 20 * time.Second
)

func restartsWithIt(service string) string {
	return fmt.Sprintf(`"depends_on": {%q: {"condition": "service_started", "restart": true, "required": true}}`, service)
}

func (w *world) upgradeOnly(names ...string) (api.Operation, error) {
	return w.Fleet.Restart(admin, api.FleetRequest{OnlyDrifted: true, Agents: names})
}

// scheduledUpgrade boots drover with a schedule, and returns the first run that the schedule asks for.
func (w *world) scheduledUpgrade() (api.Operation, error) {
	w.t.Helper()
	w.config.UpgradeSchedule = "@every 5m"
	w.crash()
	pass(5*time.Minute + 10*time.Second)
	runs := must(w.Operations.List(admin, api.OperationQuery{Kind: api.KindFleetRestart})).Items
	if len(runs) != 1 || runs[0].Actor != api.System {
		w.t.Fatalf("the schedule's runs: %+v", runs)
	}
	return runs[0], nil
}

func haltThenResume(w *world) {
	w.succeed(w.Halt.Halt(admin))
	w.succeed(w.Halt.Resume(admin))
}

func rebootHost(w *world) {
	w.kill()
	w.fake.Reboot()
	w.boot()
}

func expectHeldBack(t *testing.T, op api.Operation, name, dependency string) {
	t.Helper()
	expect(t, "the run", op.State, api.OpFailed)
	row := rowOf(op, name)
	if row.Outcome != api.Skipped || row.Reason != "dependency" || row.Error == nil {
		t.Fatalf("%s was not skipped for its dependency: %s (%v)", name, outcomes(op), op.Error)
	}
	expectText(t, row.Error.Message, dependency)
}

func (w *world) expectStartedAfter(name, dependency string) {
	w.t.Helper()
	if c, dep := w.container(name), w.container(dependency); c.Status != engine.Running || !c.StartedAt.After(dep.StartedAt) {
		w.t.Errorf("%s is %s since %s, and %s started at %s", name, c.Status, c.StartedAt, dependency, dep.StartedAt)
	}
}

// migration is the job migrate and the app that waits for it. They share a tag.
type migration struct {
	*world
	file []string
}

// deployMigration makes the job fail on any image but the first, if it is to fail.
func deployMigration(w *world, fails bool, jobSettings ...string) migration {
	first := w.fake.Build(image, enginetest.Behaviour{})
	w.intercept(func(call string, do func() error) error {
		if c, found := w.fake.Container("migrate"); found && call == "Start" {
			does := enginetest.Behaviour{Exits: true, ExitAfter: 20 * time.Second}
			if fails && c.ImageID != first {
				does.ExitCode = 1
			}
			w.fake.Behave(c.ID, does)
		}
		return do()
	})
	m := migration{w, []string{
		service("migrate", xDrover(append(jobSettings, `"job": true`)...)),
		service("app", xDrover(`"auto_upgrade": true`), dependsOn("migrate", "service_completed_successfully")),
	}}
	w.succeed(w.apply(m.file...))
	pass(time.Minute)
	return m
}

func (m migration) expectMigratedFirst(imageID string) {
	m.t.Helper()
	m.wantRunning("app", imageID)
	job, app := m.container("migrate"), m.container("app")
	if job.ImageID != imageID || job.Status != engine.Exited || job.ExitCode != 0 || !app.StartedAt.After(job.FinishedAt) {
		m.t.Errorf("the app started at %s, unmigrated: the job is %s since %s, on the app's image: %v", app.StartedAt, job.Status, job.FinishedAt, job.ImageID == imageID)
	}
}

var migratingRuns = map[string]func(migration) (api.Operation, error){
	"apply":           func(m migration) (api.Operation, error) { return m.apply(m.file...) },
	"upgrade":         func(m migration) (api.Operation, error) { return m.upgrade() },
	"upgrade the app": func(m migration) (api.Operation, error) { return m.upgradeOnly("app") },
	"fleet restart":   func(m migration) (api.Operation, error) { return m.restartAll(api.RunOptions{}) },
	"the schedule":    func(m migration) (api.Operation, error) { return m.scheduledUpgrade() },
}

func TestADriftedJobRunsBeforeTheAgentThatWaitsForIt(t *testing.T) {
	for name, run := range migratingRuns {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				m := deployMigration(w, false, `"auto_upgrade": true`)
				rebuilt := w.fake.Build(image, enginetest.Behaviour{})
				w.succeed(run(m))
				m.expectMigratedFirst(rebuilt)
			})
		})
	}
}

func TestAJobThatFailsLeavesItsDependentAsItIs(t *testing.T) {
	for name, run := range migratingRuns {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				m := deployMigration(w, true, `"auto_upgrade": true`)
				defer w.untouched("app")()
				w.fake.Build(image, enginetest.Behaviour{})
				expect(t, "the run", w.ended(run(m)).State, api.OpFailed)
				pass(time.Minute)
				expect(t, "another upgrade", w.ended(w.upgrade()).State, api.OpFailed)
			})
		})
	}
}

func TestARunThatKeepsGoingNamesTheJobThatHoldsAnAgentBack(t *testing.T) {
	keepGoing := api.RunOptions{KeepGoing: true}
	for name, run := range map[string]func(migration) (api.Operation, error){
		"apply": func(m migration) (api.Operation, error) {
			return m.applyWith(func(r *api.ApplyRequest) { r.RunOptions = keepGoing }, m.file...)
		},
		"upgrade": func(m migration) (api.Operation, error) { return m.upgradeWith(keepGoing) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				m := deployMigration(w, true)
				defer w.untouched("app")()
				w.fake.Build(image, enginetest.Behaviour{})
				expectHeldBack(t, w.ended(run(m)), "app", "migrate")
			})
		})
	}
}

func TestTheScheduleHoldsAnAgentBackForAJobThatItMayNotRun(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		deployMigration(w, false)
		defer w.untouched("app")()
		job := w.container("migrate")
		w.fake.Build(image, enginetest.Behaviour{})
		expectHeldBack(t, w.ended(w.scheduledUpgrade()), "app", "migrate")
		expect(t, "the job's last start", w.container("migrate").StartedAt, job.StartedAt)
	})
}

func TestARequestForOneAgentNeverStartsItUnmigrated(t *testing.T) {
	for name, ask := range map[string]func(*world) (api.Operation, error){
		"restart": func(w *world) (api.Operation, error) { return w.act(api.KindRestart, "app") },
		"start": func(w *world) (api.Operation, error) {
			w.succeed(w.act(api.KindStop, "app"))
			return w.act(api.KindStart, "app")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				m := deployMigration(w, false)
				rebuilt := w.fake.Build(image, enginetest.Behaviour{})
				op := w.ended(ask(w))
				switch {
				case w.container("app").ImageID == rebuilt:
					m.expectMigratedFirst(rebuilt)
				case op.State == api.OpSucceeded:
					expect(t, "the app runs", w.runs("app"), true)
				default:
					expectText(t, op.Error.Message, "migrate")
				}
			})
		})
	}
}

func TestAJobThatHasNotDriftedIsNotRunAgainForItsDependent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		m := deployMigration(w, false)
		job := w.container("migrate")
		w.succeed(w.act(api.KindRestart, "app"))
		w.succeed(w.restartAll(api.RunOptions{}))
		w.succeed(w.apply(m.file...))
		w.fake.Crash("app", 1)
		pass(time.Minute)
		expect(t, "the app runs", w.runs("app"), true)
		expect(t, "the job's last start", w.container("migrate").StartedAt, job.StartedAt)
	})
}

// restartsOfDB are the ways in which the agent db comes to start again. It must have a revision to roll back to.
var restartsOfDB = map[string]func(*world) (api.Operation, error){
	"restart":  func(w *world) (api.Operation, error) { return w.act(api.KindRestart, "db") },
	"rollback": func(w *world) (api.Operation, error) { return w.act(api.KindRollback, "db") },
	"put":      func(w *world) (api.Operation, error) { return w.putService("db", onDBImage, marked("new")) },
	"an apply without the dependent": func(w *world) (api.Operation, error) {
		return w.apply(service("db", onDBImage, marked("new")))
	},
	"a fleet restart of it alone": func(w *world) (api.Operation, error) {
		return w.Fleet.Restart(admin, api.FleetRequest{Agents: []string{"db"}})
	},
	"an upgrade of it alone": func(w *world) (api.Operation, error) {
		w.fake.Build(dbImage, good)
		return w.upgradeOnly("db")
	},
	"a failed upgrade": func(w *world) (api.Operation, error) {
		w.fake.Build(dbImage, broken)
		return w.upgrade()
	},
	"a failed restart": func(w *world) (api.Operation, error) {
		w.fake.Build(dbImage, broken)
		return w.act(api.KindRestart, "db")
	},
	"the schedule": func(w *world) (api.Operation, error) {
		w.fake.Build(dbImage, good)
		return w.scheduledUpgrade()
	},
	"a rollover": func(w *world) (api.Operation, error) { return w.rollOver("db") },
	"healing": func(w *world) (api.Operation, error) {
		w.fake.SetHealth("db", engine.Unhealthy)
		pass(5 * time.Second)
		return must(w.Operations.List(admin, api.OperationQuery{Kind: api.KindHeal, Agent: "db"})).Items[0], nil
	},
}

func (w *world) deployOnDB(dependents ...string) {
	db := service("db", onDBImage, xDrover(`"auto_upgrade": true`, `"rollover": {"prompt": ["/agent", "cat"], "handover": "`+handoverFile+`"}`))
	for range 2 {
		w.fake.Build(dbImage, good)
		w.deploy(append(dependents, db)...)
	}
}

func TestAnAgentWithRestartTrueIsDrainedAndRestartedWithItsDependency(t *testing.T) {
	for name, ask := range restartsOfDB {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deployOnDB(service("proxy", withAPI, restartsWithIt("db")), service("edge", restartsWithIt("proxy")),
					service("plain", dependsOn("db", "service_started")), service("off", restartsWithIt("db")))
				w.succeed(w.act(api.KindStop, "off"))
				defer w.untouched("plain")()
				undisturbed, before := w.untouched("db", "proxy"), w.container("db")
				w.sayBusy("proxy")
				op := must(ask(w))
				pass(time.Minute)
				undisturbed()
				w.sayIdle("proxy")
				w.ended(op, nil)
				pass(time.Minute)

				expect(t, "db started again", w.container("db").StartedAt.After(before.StartedAt), true)
				w.expectStartedAfter("proxy", "db")
				w.expectStartedAfter("edge", "proxy")
				expect(t, "a stopped dependent runs", w.runs("off"), false)
			})
		})
	}
}

func TestAnAgentWithRestartTrueStillFollowsWhenDroverDiesInBetween(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployOnDB(service("proxy", restartsWithIt("db")))
		reached := w.instead("Start", 1, func(do func() error) error {
			defer w.die()
			return do()
		})
		must(w.act(api.KindRestart, "db"))
		<-reached
		w.crash()
		pass(2 * time.Minute)
		w.expectStartedAfter("proxy", "db")
	})
}

func TestATakeoverWaitsForABusyDependent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		file := []string{service("db"), service("app", withAPI, restartsWithIt("db"))}
		w.deploy(file...)
		w.succeed(w.Agents.Delete(admin, "db", api.DeleteRequest{}))
		foreign := w.dockerRun("db")
		undisturbed := w.untouched("db", "app")
		w.sayBusy("app")
		op := must(w.takeOver(file...))
		pass(time.Minute)
		undisturbed()
		w.sayIdle("app")
		expect(t, "db's reason", rowOf(w.succeed(op, nil), "db").Reason, api.Takeover)
		expect(t, "the old container runs", w.runs(foreign), false)
		w.expectStartedAfter("app", "db")
	})
}

func TestEveryStartWaitsUntilADependencyIsHealthy(t *testing.T) {
	// Each leaves db warming up, and the app due to start.
	whileDBWarmsUp := func(ask func(*world) (api.Operation, error)) func(*world) {
		return func(w *world) {
			w.fake.Crash("db", 1)
			pass(2 * time.Second)
			w.succeed(ask(w))
		}
	}
	for name, cause := range map[string]func(*world){
		"restart":  whileDBWarmsUp(func(w *world) (api.Operation, error) { return w.act(api.KindRestart, "app") }),
		"rollback": whileDBWarmsUp(func(w *world) (api.Operation, error) { return w.act(api.KindRollback, "app") }),
		"start": func(w *world) {
			w.succeed(w.act(api.KindStop, "app"))
			whileDBWarmsUp(func(w *world) (api.Operation, error) { return w.act(api.KindStart, "app") })(w)
		},
		"upgrade": whileDBWarmsUp(func(w *world) (api.Operation, error) {
			w.fake.Build(image, good)
			return w.upgrade()
		}),
		"healing": func(w *world) {
			w.fake.Crash("db", 1)
			w.fake.Crash("app", 1)
		},
		"resume": haltThenResume,
		"boot":   rebootHost,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.fake.Build(dbImage, enginetest.Behaviour{Check: true, ReadyAfter: dbWarmUp})
				for range 2 {
					w.deploy(service("db", onDBImage), service("app", dependsOn("db", "service_healthy")))
				}
				cause(w)
				pass(2 * time.Minute)
				expect(t, "both run", w.runs("db") && w.runs("app"), true)
				if waited := w.container("app").StartedAt.Sub(w.container("db").StartedAt); waited < dbWarmUp {
					t.Errorf("the app started %s after db, which is healthy after %s", waited, dbWarmUp)
				}
			})
		})
	}
}

func TestAnUpgradeHoldsBackAnAgentWhoseDependencyIsStoppedUnlessItIsOptional(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployOnDB(service("app", dependsOn("db", "service_healthy")), service("free"),
			service("optional", `"depends_on": {"db": {"condition": "service_healthy", "required": false}}`))
		w.succeed(w.act(api.KindStop, "db"))
		defer w.untouched("app")()
		rebuilt := w.fake.Build(image, good)
		expectHeldBack(t, w.ended(w.upgrade()), "app", "db")
		w.wantRunning("free", rebuilt)
		w.wantRunning("optional", rebuilt)
		expect(t, "db runs", w.runs("db"), false)
	})
}

const onDBsNetwork = `"network_mode": "service:db"`

func TestAnAgentIsNotTakenDownWhileTheNetworkThatItSharesIsStopped(t *testing.T) {
	for name, ask := range map[string]func(*world) (api.Operation, error){
		"upgrade":       (*world).upgrade,
		"fleet restart": func(w *world) (api.Operation, error) { return w.restartAll(api.RunOptions{}) },
		"apply": func(w *world) (api.Operation, error) {
			return w.apply(service("db", onDBImage), service("app", onDBsNetwork))
		},
		"restart":  func(w *world) (api.Operation, error) { return w.act(api.KindRestart, "app") },
		"rollback": func(w *world) (api.Operation, error) { return w.act(api.KindRollback, "app") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deployOnDB(service("app", onDBsNetwork))
				w.succeed(w.act(api.KindStop, "db"))
				undisturbed := w.untouched("app")
				rebuilt := w.fake.Build(image, good)
				op := w.ended(ask(w))
				undisturbed()
				if op.Result.Run != nil {
					expectHeldBack(t, op, "app", "db")
				} else if op.State != api.OpFailed {
					t.Errorf("the %s %s, want it to fail", op.Kind, op.State)
				}

				w.succeed(w.act(api.KindStart, "db"))
				pass(time.Minute)
				w.succeed(w.upgrade())
				w.wantRunning("app", rebuilt)
			})
		})
	}
}

func TestAnAgentKeepsItsContainerWhenTheNetworkThatItSharesOnlyRestarts(t *testing.T) {
	for name, cause := range map[string]func(*world){
		"restart":       func(w *world) { w.succeed(w.act(api.KindRestart, "db")) },
		"fleet restart": func(w *world) { w.succeed(w.restartAll(api.RunOptions{})) },
		"crash":         func(w *world) { w.fake.Crash("db", 1) },
		"failed upgrade": func(w *world) {
			w.fake.Build(dbImage, broken)
			w.ended(w.upgrade())
		},
		"stop and start": func(w *world) {
			w.succeed(w.act(api.KindStop, "db"))
			pass(time.Minute)
			w.succeed(w.act(api.KindStart, "db"))
		},
		"halt and resume": haltThenResume,
		"reboot":          rebootHost,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deployOnDB(service("app", onDBsNetwork))
				before := w.container("app").ID
				cause(w)
				pass(2 * time.Minute)
				w.expectStartedAfter("app", "db")
				expect(t, "it is the same container", w.container("app").ID == before, true)
			})
		})
	}
}

const onPort8080 = `"ports": [{"target": 80, "published": "8080", "protocol": "tcp"}]`

func TestARenamedServiceTakesOverThePortOfItsOrphan(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("old", withAPI, onPort8080))
		undisturbed := w.untouched("old")
		w.sayBusy("old")
		op := must(w.applyWith(pruning, service("new", onPort8080)))
		pass(time.Minute)
		undisturbed()
		w.sayIdle("old")
		expect(t, "the run", outcomes(w.succeed(op, nil)), "new created, old removed")
		expect(t, "new runs", w.runs("new"), true)
		expect(t, "containers", len(w.fake.Containers()), 1)
	})
}

func TestAnOrphanComesBackWhenTheServiceThatTookItsPortFails(t *testing.T) {
	for name, crashes := range map[string]bool{"at once": false, "across a crash": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("old", onPort8080))
				old := w.container("old")
				w.fake.Build("example/new", enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever})
				op := must(w.applyWith(pruning, service("new", `"image": "example/new"`, onPort8080)))
				w.until("new has the port", func() bool { return w.runs("new") })
				if crashes {
					w.crash()
				}
				expect(t, "the run", w.ended(op, nil).State, api.OpFailed)
				pass(time.Minute)
				expect(t, "the orphan's container runs", w.runs(old.ID), true)
				expect(t, "its desired state", w.agent("old").Desired, api.StateRunning)
				expect(t, "new runs", w.runs("new"), false)
			})
		})
	}
}

func TestADependencyThatWasRemovedHoldsBackWhatCannotDoWithoutIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployOnDB(service("side", onDBsNetwork), service("app", dependsOn("db", "service_started")))
		w.succeed(w.Agents.Delete(admin, "db", api.DeleteRequest{}))
		defer w.untouched("side", "app")()
		expectText(t, expectFailure(t, api.NotRunning, w.ended(w.act(api.KindRestart, "side"))).Error.Message, "db does not exist")
		w.fake.Build(image, good)
		expectHeldBack(t, w.ended(w.upgradeOnly("app")), "app", "db")
	})
}

func TestAfterAFailedMigrationAStoppedAppStartsOnTheRevisionThatItHas(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		deployMigration(w, true)
		old := w.container("app").ImageID
		w.fake.Build(image, enginetest.Behaviour{})
		w.ended(w.upgrade())
		w.succeed(w.act(api.KindStop, "app"))
		expectText(t, fmt.Sprint(w.succeed(w.act(api.KindStart, "app")).Result.Notes), "keeps its revision", "migrate")
		w.wantRunning("app", old)
	})
}

func TestAMigrationWaitsForTheTaskOfItsApp(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		m := deployMigration(w, false)
		w.succeed(w.apply(m.file[0], service("app", withAPI, dependsOn("migrate", "service_completed_successfully"))))
		job := w.container("migrate").ID
		w.sayBusy("app")
		rebuilt := w.fake.Build(image, enginetest.Behaviour{})
		op := must(w.upgrade())
		pass(time.Minute)
		expect(t, "the job is still the old one", w.container("migrate").ID, job)
		w.sayIdle("app")
		w.succeed(op, nil)
		m.expectMigratedFirst(rebuilt)
	})
}

func TestAnAgentIsNotStoppedForAPortThatAnotherStillHolds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob", withAPI, onPort8080))
		defer w.untouched("ann", "bob")()
		w.sayBusy("bob")
		op := w.ended(w.apply(service("ann", onPort8080), service("bob", withAPI)))
		expect(t, "the run", outcomes(op), "ann skipped held, bob skipped busy")
		expectText(t, rowOf(op, "ann").Error.Message, "port 8080", "bob")
	})
}

func TestAnAgentThatGaveWayIsNotStartedBesideItsSuccessor(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("old", onPort8080))
		op := must(w.applyWith(pruning, service("new", onPort8080, xDrover(`"min_uptime": "1m"`))))
		pass(10 * time.Second)
		expectText(t, expectFailure(t, api.NameTaken, w.ended(w.act(api.KindStart, "old"))).Error.Message, "new", op.ID)
		expect(t, "the run", outcomes(w.succeed(op, nil)), "new created, old removed")
	})
}

func TestAResumeReportsAFirstGateThatItFinishes(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, enginetest.Behaviour{Exits: true, ExitCode: 1, ExitAfter: 4 * time.Second})
		must(w.apply(service("ann")))
		pass(time.Second)
		w.succeed(w.Halt.Halt(admin))
		expect(t, "the resume", outcomes(expectFailure(t, api.GateFailed, w.ended(w.Halt.Resume(admin)))), "ann failed")
	})
}

func TestAForcedRestartDoesNotWaitBehindAStopThatDrains(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		w.sayBusy("ann")
		stop := must(w.act(api.KindStop, "ann"))
		pass(time.Second)
		w.succeed(w.Agents.Act(admin, api.KindRestart, "ann", api.ActRequest{Force: true}))
		expect(t, "the stop", w.ended(stop, nil).State, api.OpCancelled)
		expect(t, "it runs", w.runs("ann"), true)
	})
}
