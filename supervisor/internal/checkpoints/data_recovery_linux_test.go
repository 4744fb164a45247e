package checkpoints_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/sim"
)

// The first five tests each fail if one rule of recovery is dropped.

func TestRecoveryEndsADeadDroversWorkerFirst(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin()
		w.Ship(sim.Good)
		p := w.Process
		reached := w.Instead(sim.CallSecondPass, 1, func(func() error) error {
			p.Die()
			return sim.LateInWorker(time.Second)
		})
		op := sim.Must(w.Upgrade())
		<-reached
		w.Kill()
		sim.Pass(sim.Latency)
		w.Intercept(func(call string, do func() error) error {
			for _, c := range w.Fake.Containers() {
				if call == "Start" && c.Labels[engine.WorkerLabel] != "" && c.Up() && w.Exists("ann"+roster.SuffixParked) && !w.Exists("ann") {
					t.Error("the old container starts beside a worker")
				}
			}
			if call == "RemoveWorker" {
				time.Sleep(500 * time.Millisecond)
			}
			return do()
		})
		w.Boot()
		w.Succeed(op, nil)
	})
}

func TestRecoveryNeedsNoWriteToTheStore(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		old := w.Begin()
		w.Ship(sim.Broken)
		// With no write to the store, the record is the only sign.
		w.Before("Create", func() { w.InterceptCommits(func(func() error) error { return syscall.ENOSPC }) })
		op := sim.Must(w.Upgrade())
		w.Until("the new container has run", func() bool { return strings.Contains(w.Diary("ann"), "v2") })
		w.DieAfter(sim.CallSave, 1, func() (api.Operation, error) { return op, nil })
		w.InterceptCommits(nil)
		w.Fake.Reboot()
		w.Boot()
		w.Ended(op, nil)
		w.WantRunning("ann", old)
		sim.Expect(t, "it has the new release's data", strings.Contains(w.Diary("ann"), "v2"), false)
	})
}

func TestAResumedChangeRestoresTheCheckpointOfItsOwnContainer(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin()
		w.Ship(sim.Broken)
		op := w.DieAfter(sim.CallCommit, 1, w.Upgrade)
		w.Before(sim.CallFirstPass, func() { w.Note("ann", "learned between the tries") })
		w.Boot()
		sim.ExpectFailure(t, api.GateFailed, w.Ended(op, nil))
		sim.ExpectText(t, w.Diary("ann"), "learned between the tries")
	})
}

func TestRecoveryRestoresEvenIfTheNewContainerNeverStarted(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		id := beginWithCheckpoint(w)
		w.InterceptCommits(func(commit func() error) error {
			if w.Exists("ann" + roster.SuffixNew) { // so that the record is the only sign
				return syscall.ENOSPC
			}
			return commit()
		})
		op := w.DieAfter(sim.CallRestore, 1, func() (api.Operation, error) { return w.Restore("ann", id) })
		w.InterceptCommits(nil)
		sim.Expect(t, "what was loaded", w.Diary("ann"), w.DiaryIn("ann", id))
		var found string
		w.Before("Start", func() { found = w.Diary("ann") })
		w.Boot()
		w.Succeed(op, nil)
		sim.ExpectText(t, found, "since the checkpoint")
	})
}

func TestRecoveryStopsTheNewContainerEvenIfItLooksStopped(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin()
		w.Ship(sim.Broken)
		op := w.DieAfter("Rename", 3, w.Upgrade) // the one that takes the name from the failed container
		w.Fake.Behave("ann"+roster.SuffixNew, sim.Good)
		temp, landed := w.Container("ann"+roster.SuffixNew), false
		w.Intercept(func(call string, do func() error) error {
			if (call == "Stop" || call == "StartWorker") && !landed { // recovery has looked by now
				landed = true
				sim.Expect(t, "the late start", w.Fake.Start(temp.ID), nil)
			}
			return do()
		})
		w.Boot()
		sim.ExpectFailure(t, api.GateFailed, w.Ended(op, nil))
		w.CheckNothingLost()
	})
}

// beginWithCheckpoint runs ann, takes a checkpoint, and has her write on.
func beginWithCheckpoint(w *sim.DataWorld, keys ...string) (id string) {
	w.T.Helper()
	w.Begin(keys...)
	id = w.Succeed(w.Checkpoint("ann")).Result.Checkpoint
	w.Note("ann", "since the checkpoint")
	return id
}

func TestAPruneAtAnyStepOfAFailingUpgradeEndsOnTheOldData(t *testing.T) {
	for n, pruned := 0, true; pruned && !t.Failed(); n++ {
		sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
			old := w.Begin(sim.Quick)
			w.Ship(sim.Broken)
			steps := make(chan bool, 1000)
			pruned = false
			w.Intercept(func(call string, do func() error) error {
				if sim.Lateness[call] != nil || strings.HasPrefix(call, sim.InWorker) {
					if steps <- true; len(steps) == n+1 {
						pruned = true
						w.Fake.PruneContainers()
					}
				}
				return do()
			})
			sim.ExpectState(t, w.Ended(w.Upgrade()), api.OpFailed)
			sim.Pass(time.Minute)
			w.WantRunning("ann", old)
			sim.Expect(t, "it has the new release's data", strings.Contains(w.Diary("ann"), "v2"), false)
			w.CheckNothingLost()
		})
	}
}

// stuckInRestore leaves ann half restored, by a worker that goes on failing.
func stuckInRestore(w *sim.DataWorld) (old string) {
	w.T.Helper()
	old = w.Begin()
	w.Ship(sim.Broken)
	w.Failing(sim.CallRestore, syscall.EIO)
	op := sim.ExpectFailure(w.T, api.RestoreFailed, w.Ended(w.Upgrade()))
	sim.ExpectText(w.T, op.Error.Message, "--accept-data", "input/output error")
	return old
}

func TestARestoreThatCannotFinishKeepsTheAgentDownUntilItWorks(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		old := stuckInRestore(w)
		sim.ExpectFailure(t, api.RestoreFailed, w.Ended(w.Act(api.KindStart, "ann")))
		sim.ExpectFailure(t, api.CheckpointFailed, w.Ended(w.Checkpoint("ann")))
		sim.ExpectRefusal(t, api.LeaseHeld, w.Checkpoints.Delete(t.Context(), sim.Admin, "ann", w.Restoring("ann")))
		w.Kill()
		w.Fake.Reboot()
		w.Fake.PruneContainers()
		w.Boot()
		sim.Pass(20 * time.Minute)
		sim.Expect(t, "running", w.CountRunning(), 0)
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionRestoreFailed)

		w.Intercept(nil)
		sim.Pass(20 * time.Minute)
		w.WantRunning("ann", old)
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionRolledBack)
		w.CheckNothingLost()
	})
}

func TestAnAgentThatIsHalfRestoredCanBeStopped(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		old := stuckInRestore(w)
		w.Succeed(w.Act(api.KindStop, "ann"))
		w.Intercept(nil)
		sim.Pass(20 * time.Minute)
		sim.Expect(t, "running", w.CountRunning(), 0)
		sim.Expect(t, "the restore that is unfinished", w.Restoring("ann"), "")
		w.Succeed(w.Act(api.KindStart, "ann"))
		w.WantRunning("ann", old)
	})
}

func TestARestoreOfARemovedAgentIsFinishedBeforeItsNameIsUsedAgain(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		stuckInRestore(w)
		sim.ExpectFailure(t, api.RestoreFailed, w.Ended(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{Keep: true}))) // nothing would guard its container
		w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{}))
		sim.Pass(time.Minute)
		sim.Expect(t, "a temporary container is left", w.Exists("ann"+roster.SuffixNew), false)
		w.Intercept(nil)
		next := w.Ship(sim.Good)
		w.Succeed(w.Apply(sim.Diarist("ann")))
		w.WantRunning("ann", next)
		sim.Expect(t, "it has the failed release's data", strings.Contains(w.Diary("ann"), "v2"), false)
	})
}

func TestAcceptDataStartsTheAgentOnWhatIsThere(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		old := stuckInRestore(w)
		for _, mount := range sim.DiaryMounts {
			w.Disk("ann").Write("/"+mount+"/diary", "mended by hand; ")
		}
		w.Failing("StartWorker", api.Errorf(api.EngineRefused, "no worker starts"))
		w.Forget()
		w.Succeed(w.Agents.Act(sim.Operator, api.KindStart, "ann", api.ActRequest{AcceptData: true}))
		w.WantRunning("ann", old)
		w.Intercept(nil)
		sim.Pass(time.Hour)
		sim.ExpectText(t, w.Diary("ann"), "mended by hand")
		sim.ExpectText(t, w.Audited("ann", api.ActionData), api.DataAccepted)
		sim.Expect(t, "it still calls the restore failed", w.Attention("ann") == api.AttentionRestoreFailed, false)
	})
}

func TestIfARestoreCannotBeginTheOldContainerStartsAndTheResultSaysSo(t *testing.T) {
	for name, harm := range map[string]func(w *sim.DataWorld){
		"no worker starts": func(w *sim.DataWorld) { w.Failing("StartWorker", api.Errorf(api.EngineRefused, "no worker starts")) },
		"the manifest is damaged": func(w *sim.DataWorld) {
			sim.Expect(w.T, "emptying it", os.Truncate(newestManifest(w.World, "ann"), 0), nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, plain *sim.World) {
				w := sim.WithDiaries(plain)
				old := w.Begin()
				w.Ship(sim.Broken)
				w.Before("Logs", func() { harm(w); w.Forget() })
				op := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
				w.WantRunning("ann", old)
				sim.ExpectText(t, op.Error.Message, "could not be rewound")
			})
		})
	}
}

func newestManifest(w *sim.World, agent string) string {
	return filepath.Join(w.Folder(agent), w.Saved(agent)[0].ID, "manifest.json")
}

func TestWithoutTheStoreAFailedGateStillRestoresTheData(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		old := w.Begin()
		w.Ship(sim.Broken)
		var mend func()
		w.Before("Create", func() { mend = storetest.Break(t, w.Path) })
		op := sim.Must(w.Upgrade())
		sim.Pass(time.Minute)
		w.WantRunning("ann", old)
		sim.Expect(t, "it has the new release's data", strings.Contains(w.Diary("ann"), "v2"), false)
		mend()
		sim.ExpectFailure(t, api.GateFailed, w.Ended(op, nil))
		w.CheckNothingLost()
	})
}

func TestIfTheSecondPassFailsTheOldContainerStartsAndNothingIsRejected(t *testing.T) {
	for _, err := range []error{tree.ErrNoRoom, sim.ErrWorkerDies} {
		sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
			old := w.Begin()
			next := w.Ship(sim.Good)
			w.Failing(sim.CallSecondPass, err)
			sim.ExpectFailure(t, api.CheckpointFailed, w.Ended(w.Upgrade()))
			w.WantRunning("ann", old)
			w.Intercept(nil)
			w.Succeed(w.Upgrade())
			w.WantRunning("ann", next)
		})
	}
}

func TestABindThatWasReplacedGetsANewWorker(t *testing.T) {
	replacedAt := func(w *sim.DataWorld, call string) {
		w.Instead(call, 1, func(func() error) error { return tree.ErrReplaced })
	}
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		id := beginWithCheckpoint(w)
		for _, call := range []string{sim.CallFirstPass, sim.CallSecondPass} {
			replacedAt(w, call)
			w.Succeed(w.Checkpoint("ann"))
		}
		for _, call := range []string{sim.CallDryRestore, sim.CallSecondPass, sim.CallHalfRestore} {
			replacedAt(w, call)
			w.Succeed(w.Restore("ann", id))
		}
		for _, call := range []string{sim.CallSave, sim.CallHalfRestore} {
			w.Ship(sim.Broken)
			replacedAt(w, call)
			r := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade())).Result.Agents[0].Restored
			sim.Expect(t, "restored, and what that displaced kept", !r.Failed && r.Displaced != "", true)
		}
	})
}

func TestAWorkerThatDiesAtAnyCallOfAFailingUpgradeLosesNothing(t *testing.T) {
	for _, call := range []string{sim.CallFirstPass, sim.CallSecondPass, sim.CallCommit, sim.CallSave, sim.CallHalfRestore, sim.CallRestore} {
		for _, lands := range []bool{false, true} {
			sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
				old := w.Begin()
				w.Ship(sim.Broken)
				w.Instead(call, 1, func(do func() error) error {
					if lands {
						return errors.Join(do(), sim.ErrWorkerDies)
					}
					return sim.ErrWorkerDies
				})
				sim.ExpectState(t, w.Ended(w.Upgrade()), api.OpFailed)
				w.WantRunning("ann", old)
				w.CheckNothingLost()
			})
		}
	}
}

func TestAHaltAtAnyStepLeavesTheOldContainerItsData(t *testing.T) {
	for _, call := range []string{sim.CallFirstPass, "Create", "Stop", sim.CallSecondPass, sim.CallHalfRestore, sim.CallRestore, "Start", "ExecCreate"} {
		t.Run(call, func(t *testing.T) {
			sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
				id := beginWithCheckpoint(w)
				old := w.Container("ann")
				w.Before(call, func() { sim.Must(w.Fleet.Halt(sim.Admin)) })
				w.Ended(w.Restore("ann", id))
				sim.Pass(time.Minute)
				sim.Expect(t, "running", w.CountRunning(), 0)
				w.Succeed(w.Fleet.Resume(sim.Admin))
				sim.Expect(t, "its container runs", w.Runs("ann") && w.Container("ann").ID == old.ID, true)
				w.CheckNothingLost()
			})
		})
	}
}

func TestAnAgentWithNoOldContainerGetsItsDataBackToo(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		old := w.Begin()
		w.Succeed(w.Act(api.KindStop, "ann"))
		w.Fake.PruneContainers()
		w.Ship(sim.Broken)
		sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Act(api.KindStart, "ann")))
		sim.Pass(time.Minute)
		w.WantRunning("ann", old)
		sim.Expect(t, "its checkpoints", w.Reasons("ann"), "change change displaced")
		w.CheckNothingLost()
	})
}

func TestARestoreThatDoesNotComeUpIsUndoneAndRejectsNothing(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		id := beginWithCheckpoint(w)
		old := w.Container("ann")
		w.Before("Start", func() { w.Fake.Behave("ann", sim.Broken) })
		sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Restore("ann", id)))
		sim.Expect(t, "its container", w.Container("ann").ID, old.ID)
		sim.ExpectText(t, w.Diary("ann"), "since the checkpoint")
		w.Succeed(w.Restore("ann", id))
	})
}
