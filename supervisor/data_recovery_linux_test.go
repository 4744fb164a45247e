package supervisor

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/checkpoint"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/storetest"
	"github.com/drover/drover/supervisor/internal/roster"
)

// The first five tests each fail if one rule of recovery is dropped.

func TestRecoveryEndsADeadDroversWorkerFirst(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		w.begin()
		w.ship(good)
		p := w.process
		reached := w.instead(callSecondPass, 1, func(func() error) error {
			p.die()
			return lateInWorker(time.Second)
		})
		op := must(w.upgrade())
		<-reached
		w.kill()
		pass(latency)
		w.intercept(func(call string, do func() error) error {
			for _, c := range w.fake.Containers() {
				if call == "Start" && c.Labels[engine.WorkerLabel] != "" && c.Up() && w.exists("ann"+roster.SuffixParked) && !w.exists("ann") {
					t.Error("the old container starts beside a worker")
				}
			}
			if call == "RemoveWorker" {
				time.Sleep(500 * time.Millisecond)
			}
			return do()
		})
		w.boot()
		w.succeed(op, nil)
	})
}

func TestRecoveryRemovesTheTemporaryContainerLast(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		old := w.begin()
		w.ship(broken)
		// With no write to the store, the container is the only sign until the marker is set.
		w.before("Create", func() { w.interceptCommits(func(func() error) error { return syscall.ENOSPC }) })
		op := must(w.upgrade())
		w.until("the new container has run", func() bool { return strings.Contains(w.diary("ann"), "v2") })
		w.dieAfter(callSave, 1, func() (api.Operation, error) { return op, nil })
		w.interceptCommits(nil)
		w.fake.Reboot()
		w.boot()
		w.ended(op, nil)
		w.wantRunning("ann", old)
		expect(t, "it has the new release's data", strings.Contains(w.diary("ann"), "v2"), false)
	})
}

func TestAResumedChangeRestoresTheCheckpointOfItsOwnContainer(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		w.begin()
		w.ship(broken)
		op := w.dieAfter(callCommit, 1, w.upgrade)
		w.before(callFirstPass, func() { w.note("ann", "learned between the tries") })
		w.boot()
		expectFailure(t, api.GateFailed, w.ended(op, nil))
		expectText(t, w.diary("ann"), "learned between the tries")
	})
}

func TestRecoveryRestoresEvenIfTheNewContainerNeverStarted(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		id := w.beginWithCheckpoint()
		w.interceptCommits(func(commit func() error) error {
			if w.exists("ann" + roster.SuffixNew) { // so that the container is the only sign
				return syscall.ENOSPC
			}
			return commit()
		})
		op := w.dieAfter(callClearMarker, 1, func() (api.Operation, error) { return w.restore("ann", id) })
		w.interceptCommits(nil)
		expect(t, "what was loaded", w.diary("ann"), w.diaryIn("ann", id))
		var found string
		w.before("Start", func() { found = w.diary("ann") })
		w.boot()
		w.succeed(op, nil)
		expectText(t, found, "since the checkpoint")
	})
}

func TestRecoveryStopsTheNewContainerEvenIfItLooksStopped(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		w.begin()
		w.ship(good)
		op := w.dieAfter(callCommit, 1, w.upgrade)
		temp, landed := w.container("ann"+roster.SuffixNew), false
		w.intercept(func(call string, do func() error) error {
			if (call == "Stop" || call == "StartWorker") && !landed { // recovery has looked by now
				landed = true
				expect(t, "the late start", w.fake.Start(temp.ID), nil)
			}
			return do()
		})
		w.boot()
		w.succeed(op, nil)
		w.checkNothingLost()
	})
}

// beginWithCheckpoint runs ann, takes a checkpoint, and has her write on.
func (w *dataWorld) beginWithCheckpoint(keys ...string) (id string) {
	w.t.Helper()
	w.begin(keys...)
	id = w.succeed(w.checkpoint("ann")).Result.Checkpoint
	w.note("ann", "since the checkpoint")
	return id
}

func TestAPruneAtAnyStepOfAFailingUpgradeEndsOnTheOldData(t *testing.T) {
	for n, pruned := 0, true; pruned && !t.Failed(); n++ {
		inDataWorld(t, func(t *testing.T, w *dataWorld) {
			old := w.begin(quick)
			w.ship(broken)
			steps := make(chan bool, 1000)
			pruned = false
			w.intercept(func(call string, do func() error) error {
				if lateness[call] != nil || strings.HasPrefix(call, inWorker) {
					if steps <- true; len(steps) == n+1 {
						pruned = true
						w.fake.PruneContainers()
					}
				}
				return do()
			})
			expectState(t, w.ended(w.upgrade()), api.OpFailed)
			pass(time.Minute)
			w.wantRunning("ann", old)
			expect(t, "it has the new release's data", strings.Contains(w.diary("ann"), "v2"), false)
			w.checkNothingLost()
		})
	}
}

// stuckInRestore leaves ann half restored, by a worker that goes on failing.
func (w *dataWorld) stuckInRestore() (old string) {
	w.t.Helper()
	old = w.begin()
	w.ship(broken)
	w.failing(callRestore, syscall.EIO)
	op := expectFailure(w.t, api.RestoreFailed, w.ended(w.upgrade()))
	expectText(w.t, op.Error.Message, "--accept-data", "input/output error")
	return old
}

func TestARestoreThatCannotFinishKeepsTheAgentDownUntilItWorks(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		old := w.stuckInRestore()
		expectFailure(t, api.RestoreFailed, w.ended(w.act(api.KindStart, "ann")))
		expectFailure(t, api.CheckpointFailed, w.ended(w.checkpoint("ann")))
		expectRefusal(t, api.LeaseHeld, w.Checkpoints.Delete(t.Context(), admin, "ann", w.marker("ann")))
		w.kill()
		w.fake.Reboot()
		w.fake.PruneContainers()
		w.boot()
		pass(20 * time.Minute)
		expect(t, "running", w.countRunning(), 0)
		expect(t, "attention", w.attention("ann"), api.AttentionRestoreFailed)

		w.intercept(nil)
		pass(20 * time.Minute)
		w.wantRunning("ann", old)
		expect(t, "attention", w.attention("ann"), api.AttentionRolledBack)
		w.checkNothingLost()
	})
}

func TestAnAgentThatIsHalfRestoredCanBeStopped(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		old := w.stuckInRestore()
		w.succeed(w.act(api.KindStop, "ann"))
		w.intercept(nil)
		pass(20 * time.Minute)
		expect(t, "running", w.countRunning(), 0)
		expect(t, "the marker", w.marker("ann"), "")
		w.succeed(w.act(api.KindStart, "ann"))
		w.wantRunning("ann", old)
	})
}

func TestARestoreOfARemovedAgentIsFinishedBeforeItsNameIsUsedAgain(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		w.stuckInRestore()
		expectFailure(t, api.RestoreFailed, w.ended(w.Agents.Delete(admin, "ann", api.DeleteRequest{Keep: true}))) // nothing would guard its container
		w.succeed(w.Agents.Delete(admin, "ann", api.DeleteRequest{}))
		pass(time.Minute)
		expect(t, "a temporary container is left", w.exists("ann"+roster.SuffixNew), false)
		w.intercept(nil)
		next := w.ship(good)
		w.succeed(w.apply(diarist("ann")))
		w.wantRunning("ann", next)
		expect(t, "it has the failed release's data", strings.Contains(w.diary("ann"), "v2"), false)
	})
}

func TestAcceptDataStartsTheAgentOnWhatIsThere(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		old := w.stuckInRestore()
		for _, mount := range diaryMounts {
			w.disk("ann").Write("/"+mount+"/diary", "mended by hand; ")
		}
		w.failing("StartWorker", api.Errorf(api.EngineRefused, "no worker starts"))
		w.forget()
		w.succeed(w.Agents.Act(operator, api.KindStart, "ann", api.ActRequest{AcceptData: true}))
		w.wantRunning("ann", old)
		w.intercept(nil)
		pass(time.Hour)
		expectText(t, w.diary("ann"), "mended by hand")
		expectText(t, w.audited("ann", api.ActionData), api.DataAccepted)
		expect(t, "it still calls the restore failed", w.attention("ann") == api.AttentionRestoreFailed, false)
	})
}

func TestIfARestoreCannotBeginTheOldContainerStartsAndTheResultSaysSo(t *testing.T) {
	for name, harm := range map[string]func(w *dataWorld){
		"no worker starts":        func(w *dataWorld) { w.failing("StartWorker", api.Errorf(api.EngineRefused, "no worker starts")) },
		"the manifest is damaged": func(w *dataWorld) { expect(w.t, "emptying it", os.Truncate(w.newestManifest("ann"), 0), nil) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, plain *world) {
				w := withDiaries(plain)
				old := w.begin()
				w.ship(broken)
				w.before("Logs", func() { harm(w); w.forget() })
				op := expectFailure(t, api.GateFailed, w.ended(w.upgrade()))
				w.wantRunning("ann", old)
				expectText(t, op.Error.Message, "could not be restored")
			})
		})
	}
}

func (w *world) newestManifest(agent string) string {
	return filepath.Join(w.folder(agent), w.saved(agent)[0].ID, "manifest.json")
}

func TestWithoutTheStoreAFailedGateStillRestoresTheData(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		old := w.begin()
		w.ship(broken)
		var mend func()
		w.before("Create", func() { mend = storetest.Break(t, w.path) })
		op := must(w.upgrade())
		pass(time.Minute)
		w.wantRunning("ann", old)
		expect(t, "it has the new release's data", strings.Contains(w.diary("ann"), "v2"), false)
		mend()
		expectFailure(t, api.GateFailed, w.ended(op, nil))
		w.checkNothingLost()
	})
}

func TestIfTheSecondPassFailsTheOldContainerStartsAndNothingIsRejected(t *testing.T) {
	for _, err := range []error{checkpoint.ErrNoRoom, errWorkerDies} {
		inDataWorld(t, func(t *testing.T, w *dataWorld) {
			old := w.begin()
			next := w.ship(good)
			w.failing(callSecondPass, err)
			expectFailure(t, api.CheckpointFailed, w.ended(w.upgrade()))
			w.wantRunning("ann", old)
			w.intercept(nil)
			w.succeed(w.upgrade())
			w.wantRunning("ann", next)
		})
	}
}

func TestABindThatWasReplacedGetsANewWorker(t *testing.T) {
	replacedAt := func(w *dataWorld, call string) {
		w.instead(call, 1, func(func() error) error { return checkpoint.ErrReplaced })
	}
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		id := w.beginWithCheckpoint()
		for _, call := range []string{callFirstPass, callSecondPass} {
			replacedAt(w, call)
			w.succeed(w.checkpoint("ann"))
		}
		for _, call := range []string{callDryRestore, callSecondPass, callHalfRestore} {
			replacedAt(w, call)
			w.succeed(w.restore("ann", id))
		}
		for _, call := range []string{callSave, callHalfRestore} {
			w.ship(broken)
			replacedAt(w, call)
			r := expectFailure(t, api.GateFailed, w.ended(w.upgrade())).Result.Agents[0].Restored
			expect(t, "restored, and what that displaced kept", !r.Failed && r.Displaced != "", true)
		}
	})
}

func TestAWorkerThatDiesAtAnyCallOfAFailingUpgradeLosesNothing(t *testing.T) {
	for _, call := range []string{callFirstPass, callSecondPass, callCommit, callSave, callHalfRestore, callRestore, callClearMarker} {
		for _, lands := range []bool{false, true} {
			inDataWorld(t, func(t *testing.T, w *dataWorld) {
				old := w.begin()
				w.ship(broken)
				w.instead(call, 1, func(do func() error) error {
					if lands {
						return errors.Join(do(), errWorkerDies)
					}
					return errWorkerDies
				})
				expectState(t, w.ended(w.upgrade()), api.OpFailed)
				w.wantRunning("ann", old)
				w.checkNothingLost()
			})
		}
	}
}

func TestAHaltAtAnyStepLeavesTheOldContainerItsData(t *testing.T) {
	for _, call := range []string{callFirstPass, "Create", "Stop", callSecondPass, callHalfRestore, callClearMarker, "Start", "ExecCreate"} {
		t.Run(call, func(t *testing.T) {
			inDataWorld(t, func(t *testing.T, w *dataWorld) {
				id := w.beginWithCheckpoint()
				old := w.container("ann")
				w.before(call, func() { must(w.Halt.Halt(admin)) })
				w.ended(w.restore("ann", id))
				pass(time.Minute)
				expect(t, "running", w.countRunning(), 0)
				w.succeed(w.Halt.Resume(admin))
				expect(t, "its container runs", w.runs("ann") && w.container("ann").ID == old.ID, true)
				w.checkNothingLost()
			})
		})
	}
}

func TestAnAgentWithNoOldContainerGetsItsDataBackToo(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		old := w.begin()
		w.succeed(w.act(api.KindStop, "ann"))
		w.fake.PruneContainers()
		w.ship(broken)
		expectFailure(t, api.GateFailed, w.ended(w.act(api.KindStart, "ann")))
		pass(time.Minute)
		w.wantRunning("ann", old)
		expect(t, "its checkpoints", w.reasons("ann"), "change change displaced")
		w.checkNothingLost()
	})
}

func TestARestoreThatDoesNotComeUpIsUndoneAndRejectsNothing(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		id := w.beginWithCheckpoint()
		old := w.container("ann")
		w.before("Start", func() { w.fake.Behave("ann", broken) })
		expectFailure(t, api.GateFailed, w.ended(w.restore("ann", id)))
		expect(t, "its container", w.container("ann").ID, old.ID)
		expectText(t, w.diary("ann"), "since the checkpoint")
		w.succeed(w.restore("ann", id))
	})
}
