package fleet_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

// depends_on holds on every path that starts or stops a container.

func upgradeOnly(w *sim.World, names ...string) (api.Operation, error) {
	return w.Fleet.Restart(sim.Admin, api.FleetRequest{OnlyDrifted: true, Agents: names})
}

// scheduledUpgrade boots drover with a schedule, and returns the first run that the schedule asks for.
func scheduledUpgrade(w *sim.World) (api.Operation, error) {
	w.T.Helper()
	w.Config.UpgradeSchedule = "@every 5m"
	w.Crash()
	sim.Pass(5*time.Minute + 10*time.Second)
	runs := sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{Kind: api.KindFleetRestart})).Items
	if len(runs) != 1 || runs[0].Actor != api.System {
		w.T.Fatalf("the schedule's runs: %+v", runs)
	}
	return runs[0], nil
}

func expectHeldBack(t *testing.T, op api.Operation, name, dependency string) {
	t.Helper()
	sim.Expect(t, "the run", op.State, api.OpFailed)
	row := sim.RowOf(op, name)
	if row.Outcome != api.Skipped || row.Reason != "dependency" || row.Error == nil {
		t.Fatalf("%s was not skipped for its dependency: %s (%v)", name, sim.Outcomes(op), op.Error)
	}
	sim.ExpectText(t, row.Error.Message, dependency)
}

func expectStartedAfter(w *sim.World, name, dependency string) {
	w.T.Helper()
	if c, dep := w.Container(name), w.Container(dependency); c.Status != engine.Running || !c.StartedAt.After(dep.StartedAt) {
		w.T.Errorf("%s is %s since %s, and %s started at %s", name, c.Status, c.StartedAt, dependency, dep.StartedAt)
	}
}

// migration is the job migrate and the app that waits for it. They share a tag.
type migration struct {
	*sim.World
	file []string
}

// deployMigration makes the job fail on any image but the first, if it is to fail.
func deployMigration(w *sim.World, fails bool, jobSettings ...string) migration {
	first := w.Fake.Build(sim.Image, enginetest.Behaviour{})
	w.Intercept(func(call string, do func() error) error {
		if c, found := w.Fake.Container("migrate"); found && call == "Start" {
			does := enginetest.Behaviour{Exits: true, ExitAfter: 20 * time.Second}
			if fails && c.ImageID != first {
				does.ExitCode = 1
			}
			w.Fake.Behave(c.ID, does)
		}
		return do()
	})
	m := migration{w, []string{
		sim.Service("migrate", sim.XDrover(append(jobSettings, `"job": true`)...)),
		sim.Service("app", sim.XDrover(`"auto_upgrade": true`), sim.DependsOn("migrate", "service_completed_successfully")),
	}}
	w.Succeed(w.Apply(m.file...))
	sim.Pass(time.Minute)
	return m
}

func (m migration) expectMigratedFirst(imageID string) {
	m.T.Helper()
	m.WantRunning("app", imageID)
	job, app := m.Container("migrate"), m.Container("app")
	if job.ImageID != imageID || job.Status != engine.Exited || job.ExitCode != 0 || !app.StartedAt.After(job.FinishedAt) {
		m.T.Errorf("the app started at %s, unmigrated: the job is %s since %s, on the app's image: %v", app.StartedAt, job.Status, job.FinishedAt, job.ImageID == imageID)
	}
}

var migratingRuns = map[string]func(migration) (api.Operation, error){
	"apply":           func(m migration) (api.Operation, error) { return m.Apply(m.file...) },
	"upgrade":         func(m migration) (api.Operation, error) { return m.Upgrade() },
	"upgrade the app": func(m migration) (api.Operation, error) { return upgradeOnly(m.World, "app") },
	"fleet restart":   func(m migration) (api.Operation, error) { return m.RestartAll(api.RunOptions{}) },
	"the schedule":    func(m migration) (api.Operation, error) { return scheduledUpgrade(m.World) },
}

func TestADriftedJobRunsBeforeTheAgentThatWaitsForIt(t *testing.T) {
	for name, run := range migratingRuns {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				m := deployMigration(w, false, `"auto_upgrade": true`)
				rebuilt := w.Fake.Build(sim.Image, enginetest.Behaviour{})
				w.Succeed(run(m))
				m.expectMigratedFirst(rebuilt)
			})
		})
	}
}

func TestAJobThatFailsLeavesItsDependentAsItIs(t *testing.T) {
	for name, run := range migratingRuns {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				m := deployMigration(w, true, `"auto_upgrade": true`)
				defer w.Untouched("app")()
				w.Fake.Build(sim.Image, enginetest.Behaviour{})
				sim.Expect(t, "the run", w.Ended(run(m)).State, api.OpFailed)
				sim.Pass(time.Minute)
				sim.Expect(t, "another upgrade", w.Ended(w.Upgrade()).State, api.OpFailed)
			})
		})
	}
}

func TestARunThatKeepsGoingNamesTheJobThatHoldsAnAgentBack(t *testing.T) {
	keepGoing := api.RunOptions{KeepGoing: true}
	for name, run := range map[string]func(migration) (api.Operation, error){
		"apply": func(m migration) (api.Operation, error) {
			return m.ApplyWith(func(r *api.ApplyRequest) { r.RunOptions = keepGoing }, m.file...)
		},
		"upgrade": func(m migration) (api.Operation, error) { return m.UpgradeWith(keepGoing) },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				m := deployMigration(w, true)
				defer w.Untouched("app")()
				w.Fake.Build(sim.Image, enginetest.Behaviour{})
				expectHeldBack(t, w.Ended(run(m)), "app", "migrate")
			})
		})
	}
}

func TestTheScheduleHoldsAnAgentBackForAJobThatItMayNotRun(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		deployMigration(w, false)
		defer w.Untouched("app")()
		job := w.Container("migrate")
		w.Fake.Build(sim.Image, enginetest.Behaviour{})
		expectHeldBack(t, w.Ended(scheduledUpgrade(w)), "app", "migrate")
		sim.Expect(t, "the job's last start", w.Container("migrate").StartedAt, job.StartedAt)
	})
}

func TestARequestForOneAgentNeverStartsItUnmigrated(t *testing.T) {
	for name, ask := range map[string]func(*sim.World) (api.Operation, error){
		"restart": func(w *sim.World) (api.Operation, error) { return w.Act(api.KindRestart, "app") },
		"start": func(w *sim.World) (api.Operation, error) {
			w.Succeed(w.Act(api.KindStop, "app"))
			return w.Act(api.KindStart, "app")
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				m := deployMigration(w, false)
				rebuilt := w.Fake.Build(sim.Image, enginetest.Behaviour{})
				op := w.Ended(ask(w))
				switch {
				case w.Container("app").ImageID == rebuilt:
					m.expectMigratedFirst(rebuilt)
				case op.State == api.OpSucceeded:
					sim.Expect(t, "the app runs", w.Runs("app"), true)
				default:
					sim.ExpectText(t, op.Error.Message, "migrate")
				}
			})
		})
	}
}

func TestAJobThatHasNotDriftedIsNotRunAgainForItsDependent(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		m := deployMigration(w, false)
		job := w.Container("migrate")
		w.Succeed(w.Act(api.KindRestart, "app"))
		w.Succeed(w.RestartAll(api.RunOptions{}))
		w.Succeed(w.Apply(m.file...))
		w.Fake.Crash("app", 1)
		sim.Pass(time.Minute)
		sim.Expect(t, "the app runs", w.Runs("app"), true)
		sim.Expect(t, "the job's last start", w.Container("migrate").StartedAt, job.StartedAt)
	})
}

// restartsOfDB are the ways in which the agent db comes to start again. It must have a revision to roll back to.
var restartsOfDB = map[string]func(*sim.World) (api.Operation, error){
	"restart":  func(w *sim.World) (api.Operation, error) { return w.Act(api.KindRestart, "db") },
	"rollback": func(w *sim.World) (api.Operation, error) { return w.Act(api.KindRollback, "db") },
	"put":      func(w *sim.World) (api.Operation, error) { return w.PutService("db", sim.OnDBImage, sim.Marked("new")) },
	"an apply without the dependent": func(w *sim.World) (api.Operation, error) {
		return w.Apply(sim.Service("db", sim.OnDBImage, sim.Marked("new")))
	},
	"a fleet restart of it alone": func(w *sim.World) (api.Operation, error) {
		return w.Fleet.Restart(sim.Admin, api.FleetRequest{Agents: []string{"db"}})
	},
	"an upgrade of it alone": func(w *sim.World) (api.Operation, error) {
		w.Fake.Build(sim.DBImage, sim.Good)
		return upgradeOnly(w, "db")
	},
	"a failed upgrade": func(w *sim.World) (api.Operation, error) {
		w.Fake.Build(sim.DBImage, sim.Broken)
		return w.Upgrade()
	},
	"a failed restart": func(w *sim.World) (api.Operation, error) {
		w.Fake.Build(sim.DBImage, sim.Broken)
		return w.Act(api.KindRestart, "db")
	},
	"the schedule": func(w *sim.World) (api.Operation, error) {
		w.Fake.Build(sim.DBImage, sim.Good)
		return scheduledUpgrade(w)
	},
	"a rollover": func(w *sim.World) (api.Operation, error) { return w.RollOver("db") },
	"healing": func(w *sim.World) (api.Operation, error) {
		w.Fake.SetHealth("db", engine.Unhealthy)
		sim.Pass(5 * time.Second)
		return sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{Kind: api.KindHeal, Agent: "db"})).Items[0], nil
	},
}

func TestAnAgentWithRestartTrueIsDrainedAndRestartedWithItsDependency(t *testing.T) {
	for name, ask := range restartsOfDB {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.DeployOnDB(sim.Service("proxy", sim.WithAPI, sim.RestartsWithIt("db")), sim.Service("edge", sim.RestartsWithIt("proxy")),
					sim.Service("plain", sim.DependsOn("db", "service_started")), sim.Service("off", sim.RestartsWithIt("db")))
				w.Succeed(w.Act(api.KindStop, "off"))
				defer w.Untouched("plain")()
				undisturbed, before := w.Untouched("db", "proxy"), w.Container("db")
				w.SayBusy("proxy")
				op := sim.Must(ask(w))
				sim.Pass(time.Minute)
				undisturbed()
				w.SayIdle("proxy")
				w.Ended(op, nil)
				sim.Pass(time.Minute)

				sim.Expect(t, "db started again", w.Container("db").StartedAt.After(before.StartedAt), true)
				expectStartedAfter(w, "proxy", "db")
				expectStartedAfter(w, "edge", "proxy")
				sim.Expect(t, "a stopped dependent runs", w.Runs("off"), false)
			})
		})
	}
}

func TestAnAgentWithRestartTrueStillFollowsWhenDroverDiesInBetween(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.DeployOnDB(sim.Service("proxy", sim.RestartsWithIt("db")))
		reached := w.Instead("Start", 1, func(do func() error) error {
			defer w.Die()
			return do()
		})
		sim.Must(w.Act(api.KindRestart, "db"))
		<-reached
		w.Crash()
		sim.Pass(2 * time.Minute)
		expectStartedAfter(w, "proxy", "db")
	})
}

func TestATakeoverWaitsForABusyDependent(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		file := []string{sim.Service("db"), sim.Service("app", sim.WithAPI, sim.RestartsWithIt("db"))}
		w.Deploy(file...)
		w.Succeed(w.Agents.Delete(sim.Admin, "db", api.DeleteRequest{}))
		foreign := w.DockerRun("db")
		undisturbed := w.Untouched("db", "app")
		w.SayBusy("app")
		op := sim.Must(w.TakeOver(file...))
		sim.Pass(time.Minute)
		undisturbed()
		w.SayIdle("app")
		sim.Expect(t, "db's reason", sim.RowOf(w.Succeed(op, nil), "db").Reason, api.Takeover)
		sim.Expect(t, "the old container runs", w.Runs(foreign), false)
		expectStartedAfter(w, "app", "db")
	})
}

func TestEveryStartWaitsUntilADependencyIsHealthy(t *testing.T) {
	// Each leaves db warming up, and the app due to start.
	whileDBWarmsUp := func(ask func(*sim.World) (api.Operation, error)) func(*sim.World) {
		return func(w *sim.World) {
			w.Fake.Crash("db", 1)
			sim.Pass(2 * time.Second)
			w.Succeed(ask(w))
		}
	}
	for name, cause := range map[string]func(*sim.World){
		"restart":  whileDBWarmsUp(func(w *sim.World) (api.Operation, error) { return w.Act(api.KindRestart, "app") }),
		"rollback": whileDBWarmsUp(func(w *sim.World) (api.Operation, error) { return w.Act(api.KindRollback, "app") }),
		"start": func(w *sim.World) {
			w.Succeed(w.Act(api.KindStop, "app"))
			whileDBWarmsUp(func(w *sim.World) (api.Operation, error) { return w.Act(api.KindStart, "app") })(w)
		},
		"upgrade": whileDBWarmsUp(func(w *sim.World) (api.Operation, error) {
			w.Fake.Build(sim.Image, sim.Good)
			return w.Upgrade()
		}),
		"healing": func(w *sim.World) {
			w.Fake.Crash("db", 1)
			w.Fake.Crash("app", 1)
		},
		"resume": sim.HaltThenResume,
		"boot":   sim.RebootHost,
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Fake.Build(sim.DBImage, enginetest.Behaviour{Check: true, ReadyAfter: sim.DBWarmUp})
				for range 2 {
					w.Deploy(sim.Service("db", sim.OnDBImage), sim.Service("app", sim.DependsOn("db", "service_healthy")))
				}
				cause(w)
				sim.Pass(2 * time.Minute)
				sim.Expect(t, "both run", w.Runs("db") && w.Runs("app"), true)
				if waited := w.Container("app").StartedAt.Sub(w.Container("db").StartedAt); waited < sim.DBWarmUp {
					t.Errorf("the app started %s after db, which is healthy after %s", waited, sim.DBWarmUp)
				}
			})
		})
	}
}

func TestAnUpgradeHoldsBackAnAgentWhoseDependencyIsStoppedUnlessItIsOptional(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.DeployOnDB(sim.Service("app", sim.DependsOn("db", "service_healthy")), sim.Service("free"),
			sim.Service("optional", `"depends_on": {"db": {"condition": "service_healthy", "required": false}}`))
		w.Succeed(w.Act(api.KindStop, "db"))
		defer w.Untouched("app")()
		rebuilt := w.Fake.Build(sim.Image, sim.Good)
		expectHeldBack(t, w.Ended(w.Upgrade()), "app", "db")
		w.WantRunning("free", rebuilt)
		w.WantRunning("optional", rebuilt)
		sim.Expect(t, "db runs", w.Runs("db"), false)
	})
}

const onDBsNetwork = `"network_mode": "service:db"`

func TestAnAgentIsNotTakenDownWhileTheNetworkThatItSharesIsStopped(t *testing.T) {
	for name, ask := range map[string]func(*sim.World) (api.Operation, error){
		"upgrade":       (*sim.World).Upgrade,
		"fleet restart": func(w *sim.World) (api.Operation, error) { return w.RestartAll(api.RunOptions{}) },
		"apply": func(w *sim.World) (api.Operation, error) {
			return w.Apply(sim.Service("db", sim.OnDBImage), sim.Service("app", onDBsNetwork))
		},
		"restart":  func(w *sim.World) (api.Operation, error) { return w.Act(api.KindRestart, "app") },
		"rollback": func(w *sim.World) (api.Operation, error) { return w.Act(api.KindRollback, "app") },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.DeployOnDB(sim.Service("app", onDBsNetwork))
				w.Succeed(w.Act(api.KindStop, "db"))
				undisturbed := w.Untouched("app")
				rebuilt := w.Fake.Build(sim.Image, sim.Good)
				op := w.Ended(ask(w))
				undisturbed()
				if op.Result.Run != nil {
					expectHeldBack(t, op, "app", "db")
				} else if op.State != api.OpFailed {
					t.Errorf("the %s %s, want it to fail", op.Kind, op.State)
				}

				w.Succeed(w.Act(api.KindStart, "db"))
				sim.Pass(time.Minute)
				w.Succeed(w.Upgrade())
				w.WantRunning("app", rebuilt)
			})
		})
	}
}

func TestAnAgentKeepsItsContainerWhenTheNetworkThatItSharesOnlyRestarts(t *testing.T) {
	for name, cause := range map[string]func(*sim.World){
		"restart":       func(w *sim.World) { w.Succeed(w.Act(api.KindRestart, "db")) },
		"fleet restart": func(w *sim.World) { w.Succeed(w.RestartAll(api.RunOptions{})) },
		"crash":         func(w *sim.World) { w.Fake.Crash("db", 1) },
		"failed upgrade": func(w *sim.World) {
			w.Fake.Build(sim.DBImage, sim.Broken)
			w.Ended(w.Upgrade())
		},
		"stop and start": func(w *sim.World) {
			w.Succeed(w.Act(api.KindStop, "db"))
			sim.Pass(time.Minute)
			w.Succeed(w.Act(api.KindStart, "db"))
		},
		"halt and resume": sim.HaltThenResume,
		"reboot":          sim.RebootHost,
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.DeployOnDB(sim.Service("app", onDBsNetwork))
				before := w.Container("app").ID
				cause(w)
				sim.Pass(2 * time.Minute)
				expectStartedAfter(w, "app", "db")
				sim.Expect(t, "it is the same container", w.Container("app").ID == before, true)
			})
		})
	}
}

func TestARenamedServiceTakesOverThePortOfItsOrphan(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("old", sim.WithAPI, sim.OnPort8080))
		undisturbed := w.Untouched("old")
		w.SayBusy("old")
		op := sim.Must(w.ApplyWith(sim.Pruning, sim.Service("new", sim.OnPort8080)))
		sim.Pass(time.Minute)
		undisturbed()
		w.SayIdle("old")
		sim.Expect(t, "the run", sim.Outcomes(w.Succeed(op, nil)), "new created, old removed")
		sim.Expect(t, "new runs", w.Runs("new"), true)
		sim.Expect(t, "containers", len(w.Fake.Containers()), 1)
	})
}

func TestAnOrphanComesBackWhenTheServiceThatTookItsPortFails(t *testing.T) {
	for name, crashes := range map[string]bool{"at once": false, "across a crash": true} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("old", sim.OnPort8080))
				old := w.Container("old")
				w.Fake.Build("example/new", enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever})
				op := sim.Must(w.ApplyWith(sim.Pruning, sim.Service("new", `"image": "example/new"`, sim.OnPort8080)))
				w.Until("new has the port", func() bool { return w.Runs("new") })
				if crashes {
					w.Crash()
				}
				sim.Expect(t, "the run", w.Ended(op, nil).State, api.OpFailed)
				sim.Pass(time.Minute)
				sim.Expect(t, "the orphan's container runs", w.Runs(old.ID), true)
				sim.Expect(t, "its desired state", w.Agent("old").Desired, api.StateRunning)
				sim.Expect(t, "new runs", w.Runs("new"), false)
			})
		})
	}
}

func TestADependencyThatWasRemovedHoldsBackWhatCannotDoWithoutIt(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.DeployOnDB(sim.Service("side", onDBsNetwork), sim.Service("app", sim.DependsOn("db", "service_started")))
		w.Succeed(w.Agents.Delete(sim.Admin, "db", api.DeleteRequest{}))
		defer w.Untouched("side", "app")()
		sim.ExpectText(t, sim.ExpectFailure(t, api.NotRunning, w.Ended(w.Act(api.KindRestart, "side"))).Error.Message, "db does not exist")
		w.Fake.Build(sim.Image, sim.Good)
		expectHeldBack(t, w.Ended(upgradeOnly(w, "app")), "app", "db")
	})
}

func TestAfterAFailedMigrationAStoppedAppStartsOnTheRevisionThatItHas(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		deployMigration(w, true)
		old := w.Container("app").ImageID
		w.Fake.Build(sim.Image, enginetest.Behaviour{})
		w.Ended(w.Upgrade())
		w.Succeed(w.Act(api.KindStop, "app"))
		sim.ExpectText(t, fmt.Sprint(w.Succeed(w.Act(api.KindStart, "app")).Result.Notes), "keeps its revision", "migrate")
		w.WantRunning("app", old)
	})
}

func TestAMigrationWaitsForTheTaskOfItsApp(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		m := deployMigration(w, false)
		w.Succeed(w.Apply(m.file[0], sim.Service("app", sim.WithAPI, sim.DependsOn("migrate", "service_completed_successfully"))))
		job := w.Container("migrate").ID
		w.SayBusy("app")
		rebuilt := w.Fake.Build(sim.Image, enginetest.Behaviour{})
		op := sim.Must(w.Upgrade())
		sim.Pass(time.Minute)
		sim.Expect(t, "the job is still the old one", w.Container("migrate").ID, job)
		w.SayIdle("app")
		w.Succeed(op, nil)
		m.expectMigratedFirst(rebuilt)
	})
}

func TestAnAgentIsNotStoppedForAPortThatAnotherStillHolds(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob", sim.WithAPI, sim.OnPort8080))
		defer w.Untouched("ann", "bob")()
		w.SayBusy("bob")
		op := w.Ended(w.Apply(sim.Service("ann", sim.OnPort8080), sim.Service("bob", sim.WithAPI)))
		sim.Expect(t, "the run", sim.Outcomes(op), "ann skipped held, bob skipped busy")
		sim.ExpectText(t, sim.RowOf(op, "ann").Error.Message, "port 8080", "bob")
	})
}

func TestAnAgentThatGaveWayIsNotStartedBesideItsSuccessor(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("old", sim.OnPort8080))
		op := sim.Must(w.ApplyWith(sim.Pruning, sim.Service("new", sim.OnPort8080, sim.XDrover(`"min_uptime": "1m"`))))
		sim.Pass(10 * time.Second)
		sim.ExpectText(t, sim.ExpectFailure(t, api.NameTaken, w.Ended(w.Act(api.KindStart, "old"))).Error.Message, "new", op.ID)
		sim.Expect(t, "the run", sim.Outcomes(w.Succeed(op, nil)), "new created, old removed")
	})
}

func TestAResumeReportsAFirstGateThatItFinishes(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, enginetest.Behaviour{Exits: true, ExitCode: 1, ExitAfter: 4 * time.Second})
		sim.Must(w.Apply(sim.Service("ann")))
		sim.Pass(time.Second)
		w.Succeed(w.Fleet.Halt(sim.Admin))
		sim.Expect(t, "the resume", sim.Outcomes(sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Fleet.Resume(sim.Admin)))), "ann failed")
	})
}

func TestAForcedRestartDoesNotWaitBehindAStopThatDrains(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		w.SayBusy("ann")
		stop := sim.Must(w.Act(api.KindStop, "ann"))
		sim.Pass(time.Second)
		w.Succeed(w.Agents.Act(sim.Admin, api.KindRestart, "ann", api.ActRequest{Force: true}))
		sim.Expect(t, "the stop", w.Ended(stop, nil).State, api.OpCancelled)
		sim.Expect(t, "it runs", w.Runs("ann"), true)
	})
}

func TestAStartWithoutItsDependencyGoesOnIfTheContainerHasToBeMadeAgain(t *testing.T) {
	for name, lose := range map[string]func(*sim.World){
		"its start fails":         func(w *sim.World) { w.Fake.PruneNetworks() },
		"it starts on no network": func(w *sim.World) { w.Fake.Disconnect("ann", "lab_default") },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("db"), sim.Service("ann", sim.DependsOn("db", "service_started"), `"networks": {"default": null}`))
				w.Succeed(w.Act(api.KindStop, "ann"))
				w.Succeed(w.Act(api.KindStop, "db"))
				lose(w)
				sim.Expect(t, "the start", sim.Outcomes(w.Ended(w.Act(api.KindStart, "ann"))), "recreated lost_network")
			})
		})
	}
}
