package checkpoints_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/sim"
)

// unmount leaves an empty folder in place of the checkpoint folder, until mount is called.
func unmount(w *sim.World) (mount func()) {
	dir := w.Config.CheckpointDir
	sim.Expect(w.T, "moving it", os.Rename(dir, dir+".away"), nil)
	sim.Expect(w.T, "making the mount point", os.Mkdir(dir, 0o755), nil)
	return func() {
		sim.Expect(w.T, "removing the mount point, which must still be empty", os.Remove(dir), nil)
		sim.Expect(w.T, "moving it back", os.Rename(dir+".away", dir), nil)
	}
}

func idFile(w *sim.World) string { return filepath.Join(w.Config.CheckpointDir, ".drover-id") }

func TestAnAbsentDiskKeepsAnAgentOffItsHalfRestoredData(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		old := w.Begin()
		w.Ship(sim.Broken)
		w.Failing(sim.CallRestore, sim.ErrWorkerDies)
		w.Ended(w.Upgrade())
		w.Kill()
		w.Intercept(nil)
		mount := unmount(w.World)
		w.Boot()
		sim.Pass(5 * time.Second)
		sim.Expect(t, "it runs", w.CountRunning(), 0)
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionRestoreFailed)
		sim.ExpectText(t, sim.ExpectRefusal(t, api.CheckpointFailed, sim.ErrOf(w.Checkpoints.List("ann"))), "not mounted")

		mount()
		sim.Pass(time.Minute)
		w.WantRunning("ann", old)
	})
}

func TestAnAbsentDiskIsNotTakenForANewFolder(t *testing.T) {
	for name, restart := range map[string]bool{"while drover runs": false, "at its start": true} {
		t.Run(name, func(t *testing.T) {
			sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
				w.Config.DataDir = t.TempDir()
				w.Crash()
				id := beginWithCheckpoint(w)
				sim.Pass(2 * time.Minute)
				undisturbed, mount := w.Untouched("ann"), unmount(w.World)
				if restart {
					w.Crash()
				}
				w.Ship(sim.Good)
				for _, failure := range []string{w.FailureOf(w.Upgrade()), w.FailureOf(w.Checkpoint("ann")), w.FailureOf(w.Restore("ann", id))} {
					sim.ExpectText(t, failure, "lacks this drover's ID")
				}
				undisturbed()
				mount()
				w.Succeed(w.Restore("ann", id))
			})
		})
	}
}

func TestAnAbsentDiskIsNeverReadAsNoCheckpoints(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		beginOn(w, sim.Good, sim.XDrover())
		shipV2(w, sim.Good)
		w.Succeed(w.Upgrade())
		w.Kill()
		mount := unmount(w.World)
		w.Boot()
		sim.ExpectText(t, sim.ExpectRefusal(t, api.CheckpointFailed, sim.ErrOf(w.Checkpoints.List("ann"))), "not mounted")
		sim.ExpectText(t, w.FailureOf(w.RollBackWithData("ann")), "not mounted")
		mount()
		w.Succeed(w.RollBackWithData("ann"))
	})
}

func TestAFolderWithoutAnIDIsAdoptedUnlessItIsEmpty(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin()
		w.Ship(sim.Good)
		w.Succeed(w.Upgrade())
		w.Kill()
		sim.Expect(t, "removing the ID", os.Remove(idFile(w.World)), nil)
		mount := unmount(w.World)
		w.Boot()
		sim.ExpectText(t, w.FailureOf(w.Checkpoint("ann")), "lacks this drover's ID")
		mount()
		sim.Pass(time.Minute)
		sim.Expect(t, "its checkpoints", len(sim.Must(w.Checkpoints.List("ann"))), 2)

		id := sim.Must(os.ReadFile(idFile(w.World)))
		sim.Expect(t, "writing another ID", os.WriteFile(idFile(w.World), []byte("other\n"), 0o600), nil)
		sim.ExpectText(t, w.FailureOf(w.Checkpoint("ann")), "another drover", "echo "+strings.TrimSpace(string(id)))
		sim.Expect(t, "doing as it says", os.WriteFile(idFile(w.World), id, 0o600), nil)
		w.Succeed(w.Checkpoint("ann"))
	})
}

func TestOtherThingsInTheCheckpointFolderAreLeftAlone(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		disk := enginetest.Disk{"/d": w.Config.CheckpointDir}
		theirs := []string{"/d/photos/.tmp-123456789/a", "/d/odd/restoring", "/d/ann/.tmp-upload/a"}
		for _, name := range theirs {
			disk.Write(name, "theirs")
		}
		w.Crash()
		beginWithCheckpoint(w)
		w.Crash()
		sim.Pass(time.Hour)
		for _, name := range theirs {
			sim.Expect(t, name, disk.Read(name), "theirs")
		}
	})
}

func TestACheckpointWhoseManifestCannotBeReadIsListedAsDamaged(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		id := beginWithCheckpoint(w)
		sim.Expect(t, "emptying it", os.Truncate(newestManifest(w.World, "ann"), 0), nil)
		last := sim.Must(w.Checkpoints.List("ann"))[1]
		sim.Expect(t, "it is listed as damaged", last.ID == id && last.Damaged, true)
		sim.ExpectText(t, w.FailureOf(w.Restore("ann", id)), "is damaged")
		sim.Expect(t, "its problems", sim.Must(w.Checkpoints.Verify(t.Context(), "ann", id)).Damaged, 1)
		sim.Expect(t, "removing it", w.Checkpoints.Delete(t.Context(), sim.Admin, "ann", id), nil)
	})
}

func TestADryRunThatFailsForeseesNoRewind(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		id := beginWithCheckpoint(w)
		w.Failing(sim.CallDryRestore, tree.ErrDamaged)
		op := w.Ended(w.Checkpoints.Restore(sim.Admin, "ann", id, api.RestoreRequest{DryRun: true}))
		sim.Expect(t, "it failed, and foresaw nothing", op.Error != nil && op.Result.Restored == nil, true)
	})
}
