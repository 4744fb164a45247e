package checkpoints_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/sim"
)

const ownVolume = `"volumes": [{"type": "volume", "target": "/data"}]`

var withCheckpoint = sim.XDrover(`"checkpoint": true`)

// copyIn is the copy of /data in a checkpoint.
func copyIn(w *sim.World, id string) enginetest.Disk {
	return enginetest.Disk{"/data": w.Folder("ann") + "/" + id + "/data/data"}
}

// withVolume runs ann, with one volume, on the first release.
func withVolume(t *testing.T, test func(t *testing.T, w *sim.World, disk enginetest.Disk), settings ...string) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Fake.Build(sim.Image, release("1", false))
		w.Succeed(w.Apply(sim.Service("ann", ownVolume, sim.CheckpointWith(strings.Join(settings, ",")))))
		test(t, w, w.Fake.Disk("ann"))
	})
}

func TestWhatAPersonWritesDuringARewindIsKeptThroughLaterFailures(t *testing.T) {
	withVolume(t, func(t *testing.T, w *sim.World, disk enginetest.Disk) {
		w.Fake.Build(sim.Image, release("2", true))
		w.Before(sim.CallRestore, func() { disk.Write("/data/commit", "a person's") })
		r := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade())).Result.Agents[0].Restored
		sim.ExpectText(t, strings.Join(r.Notes, " "), r.AlsoDisplaced[0])
		for i := range 4 {
			w.Fake.Build(sim.Image, release(fmt.Sprint(3+i), true))
			w.Ended(w.Upgrade())
		}
		sim.Pass(time.Minute)
		sim.Expect(t, "the file", disk.Read("/data/commit"), "")
		w.Succeed(w.Restore("ann", r.AlsoDisplaced[0]))
		sim.Expect(t, "the files", disk.Read("/data/commit")+disk.Read(versionFile), "a person's1")
	})
}

func TestADryRunNamesTheFilesThatItWouldDelete(t *testing.T) {
	withVolume(t, func(t *testing.T, w *sim.World, disk enginetest.Disk) {
		w.Fake.Build(sim.Image, release("2", false))
		id := w.Succeed(w.Upgrade()).Result.Agents[0].Checkpoint
		disk.Write("/data/notes/today", "")
		for _, op := range []api.Operation{
			w.Succeed(w.Checkpoints.Restore(sim.Admin, "ann", id, api.RestoreRequest{DryRun: true})),
			w.Succeed(w.Agents.Act(sim.Admin, api.KindRollback, "ann", api.ActRequest{Data: true, DryRun: true})),
		} {
			sim.Expect(t, "the files", fmt.Sprint(op.Result.Restored.WouldDelete), "[/data/notes/today]")
			sim.ExpectText(t, strings.Join(op.Result.Restored.Notes, " "), "would be deleted", "/data/notes/today")
		}
	})
}

func TestARottenCopyFailsARestoreBeforeAnythingStops(t *testing.T) {
	withVolume(t, func(t *testing.T, w *sim.World, disk enginetest.Disk) {
		w.Before(sim.CallSecondPass, func() { disk.Write("/data/late", "sound") })
		id := w.Succeed(w.Checkpoint("ann")).Result.Checkpoint
		sim.Expect(t, "files without a checksum", sim.Must(w.Checkpoints.Verify(t.Context(), "ann", id)).WithoutChecksum, 0)
		copyIn(w, id).Write("/data/late", "s0und")
		undisturbed := w.Untouched("ann")
		sim.ExpectText(t, w.FailureOf(w.Restore("ann", id)), "damaged", "/data/late")
		undisturbed()
		sim.Expect(t, "its problems", sim.Must(w.Checkpoints.Verify(t.Context(), "ann", id)).Damaged, 1)
	})
}

func TestUpkeepFillsInTheChecksumsOfADisplacedCopy(t *testing.T) {
	withVolume(t, func(t *testing.T, w *sim.World, _ enginetest.Disk) {
		w.Fake.Build(sim.Image, release("2", true))
		w.Ended(w.Upgrade())
		sim.Pass(time.Minute)
		for _, m := range w.Saved("ann") {
			sim.Expect(t, "checksums are missing", tree.NeedsSums(w.Folder("ann"), m.ID), false)
		}
	})
}

func TestAnExportIsImportedForAnotherAgent(t *testing.T) {
	withVolume(t, func(t *testing.T, w *sim.World, disk enginetest.Disk) {
		disk.Write("/data/memory", "ann's")
		id := w.Succeed(w.Checkpoint("ann")).Result.Checkpoint
		var archive bytes.Buffer
		sim.Expect(t, "exporting", w.Checkpoints.Export(t.Context(), sim.Admin, "ann", id, &archive), nil)
		w.Succeed(w.PutService("bob", ownVolume))
		sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(w.Checkpoints.Import(t.Context(), sim.Admin, "bob", bytes.NewReader(archive.Bytes()[:3000]))))
		sim.Expect(t, "its ID", sim.Must(w.Checkpoints.Import(t.Context(), sim.Admin, "bob", &archive)).ID, id)
		w.Succeed(w.Restore("bob", id))
		sim.Expect(t, "bob's memory", w.Fake.Disk("bob").Read("/data/memory"), "ann's")
		sim.ExpectText(t, w.Audited("bob", api.ActionData), api.DataImported)
	})
}

func TestDataThatHasBecomeEmptyAsksForAttentionAndItsLastCopyStays(t *testing.T) {
	withVolume(t, func(t *testing.T, w *sim.World, disk enginetest.Disk) {
		sim.Pass(time.Minute)
		id := w.Saved("ann")[0].ID
		sim.Expect(t, "emptying it", os.Remove(disk.Path(versionFile)), nil)
		sim.Pass(4 * time.Hour)
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionDataEmptied)
		sim.ExpectText(t, w.Agent("ann").Attention.Message, "/data", id)
		sim.Expect(t, "the last copy", copyIn(w, id).Read(versionFile), "1")
		w.Succeed(w.Restore("ann", id))
		sim.Pass(time.Minute)
		sim.Expect(t, "attention", w.Attention("ann"), "")
	}, `"every": "1h"`, `"keep": 1`)
}

func TestTheCopyFromBeforeAMigrationOutlastsLaterChanges(t *testing.T) {
	withVolume(t, func(t *testing.T, w *sim.World, _ enginetest.Disk) {
		w.Fake.Build(sim.Image, release("2", false))
		id := w.Succeed(w.Upgrade()).Result.Agents[0].Checkpoint
		for i := range 4 {
			w.Succeed(w.Apply(sim.Service("ann", ownVolume, withCheckpoint, sim.Environment(fmt.Sprint(i)))))
		}
		sim.Pass(time.Minute)
		sim.Expect(t, "the copy", copyIn(w, id).Read(versionFile), "1")
	})
}

func TestARestoreLeavesWhatIsNoLongerCovered(t *testing.T) {
	readOnly := strings.Replace(sim.DiaryVolumes("ann"), `"target": "/state"`, `"target": "/state", "read_only": true`, 1)
	for reason, today := range map[string][]string{
		"read-only":       {readOnly, withCheckpoint},
		"not in `paths`":  {sim.DiaryVolumes("ann"), sim.CheckpointWith(`"paths": ["/data"]`)},
		"`exclude` names": {sim.DiaryVolumes("ann"), sim.CheckpointWith(`"exclude": ["state"]`)},
	} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			w.KeepData()
			w.Deploy(sim.Diarist("ann"))
			id := w.Succeed(w.Checkpoint("ann")).Result.Checkpoint
			w.Succeed(w.Apply(sim.Service("ann", today...)))
			disk := w.Fake.Disk("ann")
			disk.Write("/data/file", "later")
			disk.Write("/state/file", "later")
			r := w.Succeed(w.Restore("ann", id)).Result.Restored
			sim.Expect(t, "the two files", disk.Read("/data/file")+"|"+disk.Read("/state/file"), "|later")
			sim.ExpectText(t, strings.Join(r.Notes, " "), "/state was left alone", reason)
		})
	}
}

func TestACheckpointFromTheFutureDoesNotStopTheSchedule(t *testing.T) {
	withVolume(t, func(t *testing.T, w *sim.World, _ enginetest.Disk) {
		sim.Pass(time.Minute)
		w.Kill()
		manifest := newestManifest(w, "ann")
		text := bytes.Replace(sim.Must(os.ReadFile(manifest)), []byte(`"created_at": "2000`), []byte(`"created_at": "2099`), 1)
		sim.Expect(t, "dating it", os.WriteFile(manifest, text, 0o644), nil)
		w.Boot()
		sim.Pass(90 * time.Minute)
		sim.Expect(t, "its checkpoints", w.Reasons("ann"), "schedule schedule schedule")
	}, `"every": "1h"`)
}

func TestABusyWorkerHoldsUpNoOtherAgentsSchedule(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Deploy(sim.Service("ann", ownVolume, sim.CheckpointWith(`"every": "1h", "keep": 1`)), sim.Service("bob", ownVolume, sim.CheckpointWith(`"every": "2m", "keep": 99`)))
		slow := w.Instead(sim.InWorker+"remove", 1, func(func() error) error { return sim.LateInWorker(10 * time.Minute) })
		<-slow
		before := len(w.Saved("bob"))
		sim.Pass(9 * time.Minute)
		sim.Expect(t, "bob has had one every two minutes", len(w.Saved("bob"))-before >= 4, true)
		sim.Pass(2 * time.Minute)
	})
}

func TestAChangeThatLosesItsFirstPassTwiceCutsNoTask(t *testing.T) {
	withVolume(t, func(t *testing.T, w *sim.World, _ enginetest.Disk) {
		id := w.Succeed(w.Checkpoint("ann")).Result.Checkpoint
		working, _ := w.WorkingCommand()
		w.Succeed(w.Apply(sim.Service("ann", ownVolume, sim.XDrover(`"checkpoint": true`, `"busy": ["working"]`))))
		next := w.Fake.Build(sim.Image, release("2", false))
		passes, ranDuring := 0, make(chan bool, 3)
		w.Intercept(func(call string, do func() error) error {
			if call == sim.CallFirstPass {
				ranDuring <- w.CountRunning() > 0 && w.Exists("ann")
				if passes++; passes < 3 {
					working.Store(true)
				}
			}
			return do()
		})
		op := sim.Must(w.Upgrade())
		for range 2 {
			sim.Expect(t, "it runs during the first pass", <-ranDuring, true)
			sim.Pass(time.Second)
			sim.Must(w.Checkpoints.Diff(t.Context(), "ann", id, ""))
			working.Store(false)
		}
		sim.Expect(t, "it can take up a task between its drain and its stop", <-ranDuring, false)
		w.Succeed(op, nil)
		w.WantRunning("ann", next)
		sim.Expect(t, "the copy", copyIn(w, w.Saved("ann")[0].ID).Read(versionFile), "1")
	})
}

func TestOnlyAnAgentThatCanSetTrustedAttributesHasAWorkerThatSeesThem(t *testing.T) {
	for keys, want := range map[string]bool{`"privileged": true`: true, `"cap_add": ["CAP_SYS_ADMIN"]`: true, `"cap_add": ["NET_ADMIN"]`: false} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			w.KeepData()
			w.Deploy(sim.Service("ann", ownVolume, keys))
			var sees atomic.Bool
			w.Fake.Program(tree.Command, func(_ context.Context, call enginetest.WorkerCall) int {
				sees.Store(slices.Contains(call.Capabilities, tree.CapForTrusted))
				return 1
			})
			w.Ended(w.Checkpoint("ann"))
			sim.Expect(t, keys, sees.Load(), want)
		})
	}
}
