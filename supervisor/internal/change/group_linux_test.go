package change_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/sim"
)

func hasNewData(w *sim.Stack) bool { return strings.Contains(w.Table(), "v2 ") }

// steps notes each stop and start from now on, as "stop app", once for each run of the same.
func steps(w *sim.Stack) func() string {
	var mu sync.Mutex
	var all []string
	up := map[string]bool{"db": true, "app": true, "worker": true}
	w.Intercept(func(call string, do func() error) error {
		err := do()
		mu.Lock()
		defer mu.Unlock()
		for _, name := range []string{"db", "migrate", "app", "worker"} {
			if now := w.Runs(name) || w.Runs(name+roster.SuffixParked); now != up[name] {
				up[name] = now
				all = append(all, map[bool]string{true: "+", false: "-"}[now]+strings.Replace(name, "worker", "app", 1))
			}
		}
		if call == sim.CallCommit {
			all = append(all, "save")
		}
		return err
	})
	return func() string { return strings.Join(slices.Compact(all), " ") }
}

func TestAGroupIsStoppedSavedAndStartedInOrder(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		db, next, order := w.Container("db").ID, w.Ship(sim.Good), steps(w)
		op := w.Succeed(w.Upgrade())
		sim.Expect(t, "the order", order(), "-app -db save +db +migrate -migrate +app")
		sim.Expect(t, "the outcomes", sim.Outcomes(op), "app recreated image_drift, db restarted group, migrate recreated image_drift, worker recreated image_drift")
		w.WantRelease(next)
		sim.Expect(t, "the database's container", w.Container("db").ID, db)
		sim.Expect(t, "the restart policy", w.Container("app").Policy, "unless-stopped")
		sim.Expect(t, "the job", w.Agent("migrate").State, api.StateCompleted)
		sim.Expect(t, "the group", sim.RowOf(op, "db").Group+" "+w.Agent("worker").Group, "app app")
		saved := sim.Must(w.Checkpoints.List("worker"))
		sim.Expect(t, "the worker's checkpoints", fmt.Sprint(len(saved), saved[0].Paths), "1 [db:/data app:/data]")
		sim.Expect(t, "the one in the result", sim.RowOf(op, "worker").Checkpoint, saved[0].ID)
	})
}

func TestIfAnyMemberFailsAllGoBack(t *testing.T) {
	failingJob := enginetest.Behaviour{Exits: true, ExitCode: 3, ExitAfter: 20 * time.Second}
	for culprit, ship := range map[string]func(w *sim.Stack){
		"app":     func(w *sim.Stack) { w.Ship(sim.Broken) },
		"migrate": func(w *sim.Stack) { w.ShipWith(sim.Good, failingJob) },
		"worker": func(w *sim.Stack) { // long after it has passed its own gate
			w.Ship(sim.Good)
			w.Before(sim.CallSync, func() { w.Fake.Crash("worker", 4) })
		},
		"db": func(w *sim.Stack) {
			w.Ship(sim.Good)
			w.Before(sim.CallSync, func() { w.Fake.Crash("db", 5) })
		},
	} {
		t.Run(culprit, func(t *testing.T) {
			sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
				old := w.Container("app")
				ship(w)
				op := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
				w.WantRelease(old.ImageID)
				sim.Expect(t, "the app's container", w.Container("app").ID, old.ID)
				sim.Expect(t, "it has the new release's data", hasNewData(w), false)
				sim.Expect(t, "the app's outcome", sim.RowOf(op, "app").Outcome, api.RolledBack)
				sim.ExpectText(t, w.TableIn(sim.RowOf(op, "db").Restored.Displaced), "v2 migrate")
				if culprit != "app" { // whose worker fails too
					sim.Expect(t, "the attentions", w.Attention("db")+w.Attention("migrate")+w.Attention("app")+w.Attention("worker"), api.AttentionRolledBack)
					sim.ExpectText(t, op.Error.Message, culprit)
					sim.Expect(t, "the culprits", sim.RowOf(op, "app").Culprit+","+sim.RowOf(op, culprit).Culprit, culprit+",")
					sim.Expect(t, "its own", w.Attention(culprit), api.AttentionRolledBack)
				}
				for _, row := range op.Result.Agents {
					sim.Expect(t, row.Agent+" is not back", row.NotBack, false)
				}
				untouched := w.Untouched("db", "app", "worker")
				sim.Expect(t, "the next upgrade", sim.Outcomes(w.Ended(w.Upgrade())), "app skipped rejected, migrate skipped rejected, worker skipped rejected")
				untouched()
			})
		})
	}
}

func TestARequestForOneMemberMovesThoseThatShareItsImage(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		next := w.Ship(sim.Good)
		op := w.Succeed(w.Act(api.KindRestart, "worker"))
		w.WantRelease(next)
		sim.Expect(t, "its mates", len(op.Result.Mates), 3)
	})
}

func TestAnyOtherChangeConcernsThatMemberAlone(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		untouched := w.Untouched("db", "worker")
		w.Succeed(w.Apply(sim.StackServices(sim.Environment("other"))...))
		w.Succeed(w.Act(api.KindRestart, "app"))
		untouched()
		sim.Expect(t, "checkpoints", len(sim.Must(w.Checkpoints.List("app"))), 0)
	})
}

func TestOneRollbackTakesTheStackBackDaysLater(t *testing.T) {
	for _, name := range []string{"app", "worker"} {
		t.Run(name, func(t *testing.T) {
			sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
				old := w.Container("app").ImageID
				w.Ship(sim.Good)
				w.Succeed(w.Upgrade())
				w.AddRow("a later row")
				w.Succeed(w.Apply(sim.StackServices(sim.Environment("rotated"))...))
				sim.Pass(time.Hour)

				untouched := w.Untouched("db", "app", "worker")
				dry := w.Succeed(w.Agents.Act(sim.Admin, api.KindRollback, name, api.ActRequest{Data: true, DryRun: true}))
				untouched()
				sim.ExpectText(t, strings.Join(dry.Result.Notes, "\n"), "form the group app", "stops worker, app, db")
				sim.Expect(t, "what the database would lose", dry.Result.Mates[0].Agent+fmt.Sprint(dry.Result.Mates[0].Restored.Modified), "db1")

				sim.ExpectText(t, strings.Join(dry.Result.Mates[0].Restored.Notes, "\n"), "would be rewound: /data/table")
				sim.ExpectText(t, w.FailureOf(w.RollBackWithData("db")), "`drover rollback worker --data`")
				op := w.Succeed(w.RollBackWithData(name))
				w.WantRelease(old)
				sim.Expect(t, "it has the new release's data", hasNewData(w), false)
				sim.ExpectText(t, w.TableIn(op.Result.Restored.Displaced), "a later row")
				sim.Expect(t, "the later setting", *w.Fake.Blueprint("app").Spec.Environment["MODEL"], "rotated")
				sim.Expect(t, "the next upgrade", sim.Outcomes(w.Ended(w.Upgrade())), "app skipped rejected, migrate skipped rejected, worker skipped rejected")
			})
		})
	}
}

func TestARollbackOfTheProjectTakesTheStackBack(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		old := w.Container("app").ImageID
		w.Ship(sim.Good)
		w.Succeed(w.Upgrade())
		w.Succeed(w.Agents.ActOnSeveral(sim.Admin, api.KindRollback, api.SeveralRequest{Project: "lab", ActRequest: api.ActRequest{Data: true}}))
		w.WantRelease(old)
		sim.Expect(t, "it has the new release's data", hasNewData(w), false)
	})
}

func TestALiveCheckpointPausesAllMembersAndRestoresAsOne(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		w.Before(sim.CallSecondPass, func() {
			for _, name := range []string{"db", "app", "worker"} {
				sim.Expect(t, name, w.Container(name).Status, engine.Paused)
			}
		})
		untouched := w.Untouched("db", "app", "worker")
		id := w.Succeed(w.Checkpoint("worker")).Result.Checkpoint
		untouched()
		w.AddRow("wrecked")
		w.Succeed(w.Restore("worker", id))
		sim.Expect(t, "it is wrecked", strings.Contains(w.Table(), "wrecked"), false)
		sim.Expect(t, "damage", sim.Must(w.Checkpoints.Verify(t.Context(), "worker", id)).Damaged, 0)

		sim.Must(0, os.RemoveAll(filepath.Join(w.Folder("db"), id)))
		sim.ExpectText(t, w.FailureOf(w.Restore("app", id)), "is not whole")
		sim.Must(0, w.Checkpoints.Delete(t.Context(), sim.Admin, "worker", id))
		sim.Expect(t, "the app's part is gone", errors.Is(sim.ErrOf(os.Stat(filepath.Join(w.Folder("app"), id))), fs.ErrNotExist), true)
	})
}

func TestAGroupHasOneScheduleHoweverManyMembersAskForIt(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		w.Succeed(w.ApplyWith(func(r *api.ApplyRequest) {
			r.Project = append([]byte(`{"x-drover-project": {"defaults": {"checkpoint": {"every": "10m"}}}, `), r.Project[1:]...)
		}, sim.StackServices()...))
		sim.Pass(25 * time.Minute)
		sim.Expect(t, "the database's checkpoints", w.Reasons("db"), "schedule schedule schedule")
	})
}

func TestAMemberThatWouldNotMoveHoldsItsGroupBack(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		w.Ship(sim.Good)
		untouched := w.Untouched("db", "app", "worker")
		sim.ExpectText(t, sim.NotesOf(w.Succeed(w.UpgradeWith(api.RunOptions{DryRun: true})), "worker"), "app has the same image", "pinned")
		sim.ExpectText(t, w.FailureOf(w.Upgrade()), "app has the same image", "pinned")
		untouched()
	}, sim.XDrover(`"pinned": true`))
}

func TestAStoppedMemberMovesAlongAndStaysStopped(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		w.Succeed(w.Act(api.KindStop, "worker"))
		next := w.Ship(sim.Good)
		w.Succeed(w.Upgrade())
		sim.Pass(time.Minute)
		w.WantRunning("app", next)
		sim.Expect(t, "the worker", fmt.Sprint(w.Runs("worker"), w.Container("worker").ImageID == next), "false true")
	})
}

func TestStoppedMembersThatAreAskedToStartAreStartedOnTheirNewRelease(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		w.Succeed(w.Act(api.KindStop, "app"))
		w.Succeed(w.Act(api.KindStop, "worker"))
		w.Succeed(w.Apply(sim.StackServices(sim.Environment("new"))...))
		next := w.Ship(sim.Good)
		w.Succeed(w.Agents.ActOnSeveral(sim.Admin, api.KindStart, api.SeveralRequest{Project: "lab"}))
		w.WantRelease(next)
	})
}

func TestAStoppedMemberStaysOnItsImageIfNoOtherTriesTheNewOne(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		w.Succeed(w.Act(api.KindStop, "app"))
		old := w.Container("app").ImageID
		w.Ship(sim.Broken)
		w.Before(sim.CallFirstPass, func() { w.Fake.Stop("worker"); sim.Pass(time.Minute) })
		w.Ended(w.Upgrade())
		sim.Expect(t, "the app's image", w.Container("app").ImageID, old)
	})
}

func TestAStoppedDatabaseHoldsItsGroupBack(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		w.Succeed(w.Act(api.KindStop, "db"))
		w.Ship(sim.Good)
		untouched := w.Untouched("app", "worker")
		sim.ExpectText(t, w.FailureOf(w.Upgrade()), "db is not running")
		untouched()
		sim.Expect(t, "the database runs", w.Runs("db"), false)
	})
}

func TestABusyMemberIsWaitedForBeforeTheJobRuns(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		w.SayBusy("app")
		next, untouched := w.Ship(sim.Good), w.Untouched("db", "app", "worker")
		op := sim.Must(w.Upgrade())
		sim.Pass(5 * time.Minute)
		untouched()
		sim.Expect(t, "the job has run", hasNewData(w), false)
		sim.Expect(t, "containers, with no worker among them", len(w.Fake.Containers()), 4)
		w.SayIdle("app")
		w.Succeed(op, nil)
		w.WantRelease(next)
	}, sim.WithAPI)
}

func TestAGroupThatStaysBusyOrIsHeldIsLeftAsItIs(t *testing.T) {
	for reason, block := range map[api.Reason]func(*sim.Stack){
		api.SkipBusy: func(w *sim.Stack) { w.SayBusy("app") },
		api.SkipHeld: func(w *sim.Stack) { w.Seize(locks.StartKey("db")) },
	} {
		sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
			block(w)
			w.Ship(sim.Good)
			untouched := w.Untouched("db", "app", "worker")
			op := w.Ended(w.Upgrade())
			untouched()
			sim.Expect(t, "why the worker was skipped", sim.RowOf(op, "worker").Reason, reason)
		}, sim.WithAPI)
	}
}

func TestALaterStopOfOneMemberIsNotUndone(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		next := w.Ship(sim.Good)
		stopped := w.Before(sim.CallFirstPass, func() { w.Succeed(w.Act(api.KindStop, "worker")) })
		w.Succeed(w.Upgrade())
		<-stopped
		w.WantRunning("app", next)
		sim.Expect(t, "the worker runs", w.Runs("worker"), false)
	})
}

func TestDataThatSomethingElseWritesIsSavedAndNotRewound(t *testing.T) {
	for says, intrude := range map[string]func(*sim.Stack){
		"172.18.0.9, outside the group, is connected to db": func(w *sim.Stack) { w.Fake.SetCallers("db", "172.18.0.9") },
		"it is shared with editor": func(w *sim.Stack) {
			w.DockerRun("editor", `"volumes": [{"type": "bind", "source": "/srv/app", "target": "/edit"}]`)
		},
	} {
		sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
			w.Lenient.Store(true)
			intrude(w)
			old := w.Container("app").ImageID
			w.Ship(sim.Broken)
			sim.ExpectText(t, strings.Join(w.Succeed(w.UpgradeWith(api.RunOptions{DryRun: true})).Result.Notes, "\n"), says)
			op := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
			sim.ExpectText(t, strings.Join(op.Result.Notes, "\n"), says, "would rewind none of it")
			sim.Pass(5 * time.Minute)
			w.WantRelease(old)
			sim.Expect(t, "it has the new release's data", hasNewData(w), true)
			sim.Expect(t, "its checkpoint has", strings.Contains(w.TableIn(sim.RowOf(op, "db").Checkpoint), "v2 "), false)
		})
	}
}

func TestAFullDiskLeavesTheGroupOnItsOldRelease(t *testing.T) {
	for _, call := range []string{sim.CallFirstPass, sim.CallSecondPass, sim.CallCommit} {
		sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
			old := w.Container("app").ImageID
			w.Ship(sim.Good)
			w.Instead(call, 2, func(func() error) error { return syscall.ENOSPC })
			sim.ExpectFailure(t, api.CheckpointFailed, w.Ended(w.Upgrade()))
			w.WantRelease(old)
			w.Succeed(w.Upgrade()) // nothing was rejected
		})
	}
}

func TestHalfAGroupIsNeverRewound(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		w.Lenient.Store(true)
		old := w.Container("app").ImageID
		w.Ship(sim.Broken)
		w.Before(sim.CallSave, func() { sim.Must(0, os.RemoveAll(filepath.Join(w.Folder("db"), w.Saved("db")[0].ID, "data"))) })
		sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
		w.WantRelease(old)
		sim.Expect(t, "both copies have the new release's data", hasNewData(w), true)
	})
}

func TestAHaltAtAnyStepLeavesAGroupWhole(t *testing.T) {
	for n, halted := 0, true; halted && !t.Failed(); n += 3 {
		sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
			w.Ship(sim.Good)
			var calls atomic.Int32
			w.Intercept(func(call string, do func() error) error {
				if (sim.Lateness[call] != nil || strings.HasPrefix(call, sim.InWorker)) && int(calls.Add(1)) == n+1 {
					sim.Must(w.Fleet.Halt(sim.Admin))
				}
				return do()
			})
			w.Ended(w.Upgrade())
			sim.Pass(time.Minute)
			if w.Intercept(nil); w.Status().Halted {
				sim.Expect(t, "containers that run in a halt", w.CountRunning(), 0)
				w.Succeed(w.Fleet.Resume(sim.Admin))
			} else {
				halted = false
			}
			sim.Pass(time.Minute)
			w.WantRelease(w.Container("app").ImageID)
		})
	}
}

func TestANetworkPruneWhileAllAreStoppedLeavesNoneDown(t *testing.T) {
	sim.Run(t, func(t *testing.T, plain *sim.World) {
		w := sim.WithStack(plain)
		services := sim.StackServices()
		for i, s := range services {
			services[i] = strings.Replace(s, `"container_name"`, `"networks": {"default": null}, "container_name"`, 1)
		}
		w.Succeed(w.Apply(services...))
		w.Ship(sim.Good)
		w.Before(sim.CallCommit, w.Fake.PruneNetworks)
		w.Ended(w.Upgrade())
		sim.Pass(5 * time.Minute)
		w.WantRelease(w.Container("app").ImageID)
	})
}

func TestAFailedProbationTakesTheGroupBackAndRewindsOnlyIfItMust(t *testing.T) {
	for _, refuses := range []bool{false, true} {
		sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
			w.Lenient.Store(true)
			old := w.Ship(enginetest.Behaviour{Check: true, Starts: func(disk enginetest.Disk) int {
				if refuses && disk["/data"] != "" && strings.Contains(disk.Read("/data/table"), "v3 ") {
					return 1
				}
				return 0
			}})
			w.Succeed(w.Upgrade())
			sim.Pass(time.Hour)
			w.Ship(sim.Good)
			w.Succeed(w.Upgrade())
			w.AddRow("a later row")
			w.Fake.Crash("app", 1)
			sim.Pass(5 * time.Minute)
			w.WantRelease(old)
			sim.Expect(t, "the later row is gone", !strings.Contains(w.Table(), "a later row"), refuses)
		}, sim.XDrover(`"probation": "10m"`))
	}
}

func TestATakeoverThatBringsABadReleaseGivesTheStackBack(t *testing.T) {
	sim.Run(t, func(t *testing.T, plain *sim.World) {
		w := sim.WithStack(plain)
		w.DockerRun("app", `"volumes": [{"type": "bind", "source": "/srv/app", "target": "/data"}]`)
		db, _, err := spec.ParseService("db", "lab", "db", []byte(`{"image": "`+sim.PostgresImage+`", "volumes": [{"type": "bind", "source": "/srv/db", "target": "/data"}]}`))
		theirs := []string{sim.Must(w.Fake.Run(sim.Must(db, err))), w.Container("app").ID}
		w.Ship(sim.Broken)
		sim.ExpectFailure(t, api.GateFailed, w.Ended(w.TakeOver(sim.StackServices()...)))
		sim.Expect(t, "their containers run", w.Runs("db") && w.Runs("app") && slices.Equal(theirs, []string{w.Container("db").ID, w.Container("app").ID}), true)
		sim.Expect(t, "it has the new release's data", hasNewData(w), false)
	})
}

func TestATakeoverThatBringsANewReleaseCanBeRolledBackWithItsData(t *testing.T) {
	sim.Run(t, func(t *testing.T, plain *sim.World) {
		w := sim.WithStack(plain)
		w.DockerRun("app", `"volumes": [{"type": "bind", "source": "/srv/app", "target": "/data"}]`)
		w.DockerRun("worker")
		db, _, err := spec.ParseService("db", "lab", "db", []byte(`{"image": "`+sim.PostgresImage+`", "volumes": [{"type": "bind", "source": "/srv/db", "target": "/data"}]}`))
		sim.Must(w.Fake.Run(sim.Must(db, err)))
		old := w.Container("app").ImageID
		w.OneImage = true
		w.Ship(sim.Good)
		w.Succeed(w.TakeOver(sim.StackServices()...))
		sim.Expect(t, "it has the new release's data", hasNewData(w), true)
		sim.Pass(time.Hour)
		w.Succeed(w.RollBackWithData("app"))
		w.WantRelease(old)
		sim.Expect(t, "it still has", hasNewData(w), false)
	})
}

// An agent, its replicas and its command line, which joins its network, share one folder.
func TestServicesThatShareAHomeAreSavedOnceAndGoBackTogether(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		host := w.KeepData()
		const home = `"volumes": [{"type": "bind", "source": "/srv/home", "target": "/data"}]`
		ship := func(does enginetest.Behaviour, version string) string {
			does.Starts = func(disk enginetest.Disk) int {
				disk.Write("/data/version", version)
				disk.Write("/data/login", version)
				return 0
			}
			return w.Fake.Build(sim.Image, does)
		}
		services := []string{
			sim.Service("agent", home), sim.Service("cli", home, `"network_mode": "service:agent"`, `"command": ["cli"]`, sim.CheckpointWith(`"exclude": ["login"]`)),
			`"dash": {"image": "` + sim.Image + `", "scale": 2, "command": ["dash"], ` + home + `}`,
		}
		ship(sim.Good, "1")
		w.Succeed(w.Apply(services...))
		next := ship(sim.Good, "2")
		w.Succeed(w.ApplyWith(func(r *api.ApplyRequest) { r.Inactive = []string{"dash"} }, services[:2]...)) // its profile is off
		w.WantRunning("lab-dash-2", next)
		sim.Expect(t, "the network that it joins", w.Container("cli").Joins[0], w.Container("agent").ID)

		ship(sim.Broken, "3")
		saved := ""
		w.Before(sim.CallRestore, func() {
			saved = fmt.Sprint(sim.Must(w.Checkpoints.List("cli"))[0].Paths)
			w.Before("Start", func() {
				disk := enginetest.Disk{"/data": filepath.Join(host, "srv/home")}
				sim.Expect(t, "the version, and what one member excludes", disk.Read("/data/version")+disk.Read("/data/login"), "23")
			})
		})
		sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
		sim.Expect(t, "what is saved", saved, "[agent:/data]")
		w.WantRunning("cli", next)
	})
}

func TestARolloverNeverMovesOneMemberAlone(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		old := w.Container("app").ImageID
		w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.RollOver("app"))
		w.WantRelease(old)
	}, sim.XDrover(sim.RolloverSetting(`"prompt": ["/agent", "cat"]`)))
}

func TestAMemberThatHasStoppedIsNoLongerSaidToBeStopping(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		w.Ship(sim.Broken)
		var looked atomic.Bool
		w.Intercept(func(call string, do func() error) error {
			if call == sim.CallCommit || call == sim.CallRestore {
				run := sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{Kind: api.KindFleetRestart})).Items[0]
				for _, row := range w.Current(run).Result.Remaining {
					sim.Expect(t, row.Agent+" is "+row.Progress, strings.HasPrefix(row.Progress, "stopping"), false)
				}
				looked.Store(true)
			}
			return do()
		})
		op := w.Ended(w.Upgrade())
		sim.Expect(t, "the progress was looked at", looked.Load(), true)
		sim.Expect(t, "the successes, with the database only restarted", op.Result.Successes, 0)
	})
}
