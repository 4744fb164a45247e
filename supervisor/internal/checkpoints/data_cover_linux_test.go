package checkpoints_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/sim"
)

// allNotes is all that an operation's result remarks, in a line.
func allNotes(op api.Operation) string {
	notes := op.Result.Notes
	if op.Result.Run != nil {
		for _, row := range op.Result.Agents {
			notes = append(notes, row.Notes...)
		}
	}
	return strings.Join(notes, " | ")
}

const bindsAnnsState = `"volumes": [{"type": "bind", "source": "/srv/ann/state", "target": "/theirs"}]`

func TestAMountThatAnotherAgentWritesIsLeftOutAndCannotBeNamed(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Fake.Build(sim.Image, sim.Good)
		bob := sim.Service("bob", bindsAnnsState, sim.XDrover(`"group": false`))
		sim.ExpectText(t, allNotes(w.Succeed(w.Apply(sim.Diarist("ann"), bob))), "cover /data", "leave out /state", "bob")
		undisturbed := w.Untouched("ann")
		sim.ExpectText(t, w.FailureOf(w.Apply(sim.Diarist("ann", sim.Environment("new"), sim.CheckpointWith(`"paths": ["/state"]`)), bob)), "/state", "bob")
		undisturbed()
		w.Succeed(w.Checkpoint("ann"))
		sim.Expect(t, "the mounts saved", len(w.Saved("ann")[0].Sources), 1)
	})
}

func TestAMountThatAnotherContainerWritesIsLeftAloneByARestore(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Deploy(sim.Diarist("ann"))
		disk := w.Fake.Disk("ann")
		id := w.Succeed(w.Checkpoint("ann")).Result.Checkpoint
		w.DockerRun("backup", bindsAnnsState)
		disk.Write("/data/file", "later")
		disk.Write("/state/file", "later")
		r := w.Succeed(w.Restore("ann", id)).Result.Restored
		sim.Expect(t, "the two files", disk.Read("/data/file")+"|"+disk.Read("/state/file"), "|later")
		sim.ExpectText(t, strings.Join(r.Notes, " "), "/state was left alone", "backup")
		sim.ExpectText(t, allNotes(w.Succeed(w.Apply(sim.Diarist("ann", sim.Environment("new"))))), "would leave /state alone")
	})
}

func TestWhatWasOrIsExcludedIsNeverRewound(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		write := func(text string) {
			for _, name := range []string{"/data/auth.json", "/data/keys/session", "/data/config"} {
				w.Disk("ann").Write(name, text)
			}
		}
		write("old")
		id := beginWithCheckpoint(w, sim.CheckpointWith(`"exclude": ["auth.json"]`))
		w.Succeed(w.Apply(sim.Diarist("ann", sim.CheckpointWith(`"exclude": ["keys"]`))))
		write("new")
		w.Succeed(w.Restore("ann", id))
		disk := w.Disk("ann")
		sim.Expect(t, "the files", disk.Read("/data/auth.json")+" "+disk.Read("/data/keys/session")+" "+disk.Read("/data/config"), "new new old")
		sim.Expect(t, "the copy of what is excluded", enginetest.Disk{"/copy": w.Folder("ann")}.Read("/copy/"+id+"/data/data/auth.json"), "")
	})
}

func TestAnApplyRefusesAnExcludePatternThatCouldNeverMatch(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin()
		req := sim.Project(sim.Diarist("ann", sim.CheckpointWith(`"exclude": ["keys/[a"]`)))
		for _, req.DryRun = range []bool{true, false} {
			op, err := w.Fleet.Apply(sim.Admin, req)
			if err != nil || !req.DryRun {
				sim.ExpectText(t, w.FailureOf(op, err), "keys/[a")
			} else {
				sim.ExpectText(t, fmt.Sprint(w.Ended(op, nil).Error, w.Current(op).Result.Agents[0].Error), "keys/[a")
			}
		}
		w.Succeed(w.Checkpoint("ann"))
	})
}

func TestDataOverMaxSizeFailsAChangeBeforeAnythingStops(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin(sim.CheckpointWith(`"max_size": "1m"`))
		w.Disk("ann").Write("/data/large", strings.Repeat("x", 2<<20))
		undisturbed, next := w.Untouched("ann"), w.Ship(sim.Good)
		sim.ExpectText(t, sim.ExpectFailure(t, api.CheckpointFailed, w.Ended(w.Upgrade())).Error.Message, "max_size")
		undisturbed()

		w.Succeed(w.UpgradeWith(api.RunOptions{NoCheckpoint: true}))
		w.WantRunning("ann", next)
		sim.Expect(t, "its checkpoints", w.Reasons("ann"), "change")
		sim.ExpectText(t, w.FailureOf(w.RollBackWithData("ann")), "no checkpoint")
	})
}

// onSmallDisk keeps the checkpoints on a disk with a few megabytes beyond the reserve. fill takes those away.
func onSmallDisk(t *testing.T, test func(t *testing.T, w *sim.DataWorld, fill func())) {
	dir := t.TempDir()
	resize := func(flags uintptr, size int) error {
		return syscall.Mount("tmpfs", dir, "tmpfs", flags, fmt.Sprint("size=", size))
	}
	if err := resize(0, tree.DefaultReserve+8<<20); err != nil {
		t.Skipf("cannot mount: %v", err)
	}
	t.Cleanup(func() { sim.Expect(t, "unmounting", syscall.Unmount(dir, syscall.MNT_DETACH), nil) })
	sim.Run(t, func(t *testing.T, plain *sim.World) {
		plain.Config.CheckpointDir = dir
		w := sim.WithDiaries(plain)
		test(t, w, func() {
			sim.Expect(t, "shrinking the disk", resize(syscall.MS_REMOUNT, 1<<20), nil)
			err := os.WriteFile(filepath.Join(dir, "filler"), make([]byte, 1<<20), 0o600)
			sim.Expect(t, "the disk is full", errors.Is(err, syscall.ENOSPC), true)
		})
		w.CheckData()
	})
}

func TestAFullDiskFailsAChangeBeforeAnythingStops(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, w *sim.DataWorld, _ func()) {
		id := beginWithCheckpoint(w)
		w.Disk("ann").Write("/data/large", strings.Repeat("x", 9<<20))
		undisturbed := w.Untouched("ann")
		w.Ship(sim.Good)
		sim.ExpectText(t, sim.ExpectFailure(t, api.CheckpointFailed, w.Ended(w.Upgrade())).Error.Message, "make room")
		sim.ExpectFailure(t, api.CheckpointFailed, w.Ended(w.Checkpoint("ann")))
		undisturbed()
		sim.Expect(t, "its checkpoints", w.Reasons("ann"), "change manual")

		displaced := w.Succeed(w.Restore("ann", id)).Result.Restored.Displaced // what it displaces may use the reserve
		sim.Expect(t, "what it kept", len(enginetest.Disk{"/copy": w.Folder("ann")}.Read("/copy/"+displaced+"/data/data/large")), 9<<20)
	})
}

func TestADiskThatFillsAfterTheStopBringsTheOldContainerBack(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, w *sim.DataWorld, fill func()) {
		beginWithCheckpoint(w)
		old := w.Container("ann").ImageID
		w.Ship(sim.Good)
		w.Before(sim.CallSecondPass, fill)
		sim.ExpectFailure(t, api.CheckpointFailed, w.Ended(w.Upgrade()))
		w.WantRunning("ann", old)
		sim.Expect(t, "its checkpoints", w.Reasons("ann"), "change manual")
	})
}

func TestWithNoRoomForWhatItDisplacesAFailedGateRewindsOnlyAVolume(t *testing.T) {
	for want, mount := range map[string]string{"1": ownVolume, "2": bindsData("/srv/data")} {
		onSmallDisk(t, func(t *testing.T, w *sim.DataWorld, fill func()) {
			old := w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true})
			w.Succeed(w.Apply(sim.Service("ann", mount, withCheckpoint)))
			w.Fake.Disk("ann").Write(versionFile, "1")
			w.Fake.Build(sim.Image, release("2", true))
			w.Before("Start", fill)
			r := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade())).Result.Agents[0].Restored
			w.WantRunning("ann", old)
			sim.Expect(t, "its data", w.Fake.Disk("ann").Read(versionFile), want)
			sim.Expect(t, "what it displaced", r.Displaced, "")
			sim.Expect(t, "the restore failed", r.Failed, want == "2")
			sim.ExpectText(t, strings.Join(r.Notes, " "), "be kept", "room")
		})
	}
}

func TestAddingCheckpointRestartsNothingAndHealingTakesNone(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		old := w.Begin(sim.XDrover())
		undisturbed := w.Untouched("ann")
		sim.ExpectText(t, allNotes(w.Succeed(w.Apply(sim.Diarist("ann")))), "cover /data, /state")
		undisturbed()
		w.Succeed(w.Act(api.KindRestart, "ann"))
		w.Fake.Remove("ann")
		sim.Pass(time.Minute)
		w.WantRunning("ann", old)
		sim.Expect(t, "its checkpoints", w.Reasons("ann"), "")

		w.Ship(sim.Broken)
		sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
		sim.Expect(t, "its checkpoints", w.Reasons("ann"), "change displaced")
	})
}

func TestRemovingAnAgentKeepsItsCheckpointsAndSaysWhere(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		id := beginWithCheckpoint(w)
		sim.ExpectText(t, allNotes(w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{}))), w.Folder("ann"))
		w.Crash()
		sim.Pass(time.Hour)
		sim.Expect(t, "its checkpoints", w.Reasons("ann"), "change manual")
		w.Succeed(w.Apply(sim.Diarist("ann")))
		w.Succeed(w.Restore("ann", id))
	})
}

func TestAnAgentWithCheckpointsTurnedOffIsToldSoAndCostsNoMoreCalls(t *testing.T) {
	calls := func(ann string) (n int) {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			w.KeepData()
			w.Fake.Build(sim.Image, sim.Good)
			w.Succeed(w.Apply(ann))
			sim.Pass(time.Second)
			w.Fake.Build(sim.Image, sim.Broken)
			count := w.CountCalls()
			failed := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
			sim.Expect(t, "calls about workers", count("Workers", "StartWorker", "RemoveWorker", "Pause", "Diff"), 0)
			n = count("Prepare", "Create", "Rename", "Stop", "Start", "Remove")
			sim.Expect(t, "it is told", strings.Contains(failed.Error.Message, "was not saved"), strings.Contains(ann, "volumes"))
		})
		return n
	}
	sim.Expect(t, "its calls", calls(sim.Diarist("ann", sim.XDrover(`"checkpoint": false`))), calls(sim.Service("ann", sim.XDrover(`"checkpoint": false`))))
}

func TestAJobThatFailsItsMigrationGetsItsDataBack(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		job := sim.Diarist("ann", sim.XDrover(`"job": true`, `"checkpoint": true`))
		w.Ship(enginetest.Behaviour{Exits: true})
		w.Succeed(w.Apply(job))
		before := w.Diary("ann")
		w.Ship(enginetest.Behaviour{Exits: true, ExitCode: 1})
		sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Apply(job)))
		sim.Pass(time.Minute)
		sim.Expect(t, "its data", w.Diary("ann"), before)
		w.CheckNothingLost()
	})
}

func TestADependentIsWarnedAndFollowsARestoreWithoutACheckpointOfItsOwn(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Ship(sim.Good)
		follows := `"depends_on": {"ann": {"condition": "service_healthy", "required": true, "restart": true}}`
		sim.ExpectText(t, allNotes(w.Succeed(w.Apply(sim.Diarist("ann"), sim.Diarist("bob", follows)))), "cannot undo")
		id := w.Succeed(w.Checkpoint("ann")).Result.Checkpoint
		w.Succeed(w.Restore("ann", id))
		sim.Pass(time.Minute)
		sim.Expect(t, "bob started after ann", w.Container("bob").StartedAt.After(w.Container("ann").StartedAt), true)
		sim.Expect(t, "bob's checkpoints", w.Reasons("bob"), "change")
	})
}

func TestARolloverOntoAFailingReleaseHandsOverToTheOldOneOnItsData(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		prompts := sim.RecordPrompts(w.World)
		old := w.Begin(sim.XDrover(`"checkpoint": true`, `"prompt": ["prompt"]`, `"rollover": {"handover": "/data/HANDOVER.md"}`))
		w.Ship(sim.Broken)
		roll := sim.Must(w.Rollovers.Open(w.Self("ann"), "ann", ""))
		sim.Pass(time.Second)
		w.Fake.WriteFile("ann", "/data/HANDOVER.md", "the story so far")
		w.Ended(w.Rollovers.Confirm(t.Context(), sim.Admin, roll.ID))
		sim.Pass(time.Minute)
		w.WantRunning("ann", old)
		sim.Expect(t, "handovers", prompts.Count("the story so far"), 1)
		sim.Expect(t, "its checkpoints", w.Reasons("ann"), "change change displaced")
	})
}
