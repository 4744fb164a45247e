package supervisor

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
	"github.com/drover/drover/internal/checkpoint"
	"github.com/drover/drover/internal/engine/enginetest"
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

// failureOf is why a request was refused or failed.
func (w *world) failureOf(op api.Operation, err error) string {
	w.t.Helper()
	if err != nil {
		return err.Error()
	}
	if op = w.ended(op, nil); op.Error == nil {
		w.t.Fatalf("the %s is %s", op.Kind, op.State)
	}
	return op.Error.Message
}

const bindsAnnsState = `"volumes": [{"type": "bind", "source": "/srv/ann/state", "target": "/theirs"}]`

func TestAMountThatAnotherAgentWritesIsLeftOutAndCannotBeNamed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.keepData()
		w.fake.Build(image, good)
		bob := service("bob", bindsAnnsState)
		expectText(t, allNotes(w.succeed(w.apply(diarist("ann"), bob))), "cover /data", "leave out /state", "bob")
		undisturbed := w.untouched("ann")
		expectText(t, w.failureOf(w.apply(diarist("ann", environment("new"), checkpointWith(`"paths": ["/state"]`)), bob)), "/state", "bob")
		undisturbed()
		w.succeed(w.checkpoint("ann"))
		expect(t, "the mounts saved", len(w.saved("ann")[0].Sources), 1)
	})
}

func TestAMountThatAnotherContainerWritesIsLeftAloneByARestore(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.keepData()
		w.deploy(diarist("ann"))
		disk := w.fake.Disk("ann")
		id := w.succeed(w.checkpoint("ann")).Result.Checkpoint
		w.dockerRun("backup", bindsAnnsState)
		disk.Write("/data/file", "later")
		disk.Write("/state/file", "later")
		r := w.succeed(w.restore("ann", id)).Result.Restored
		expect(t, "the two files", disk.Read("/data/file")+"|"+disk.Read("/state/file"), "|later")
		expectText(t, strings.Join(r.Notes, " "), "/state was left alone", "backup")
		expectText(t, allNotes(w.succeed(w.apply(diarist("ann", environment("new"))))), "would leave /state alone")
	})
}

func TestWhatWasOrIsExcludedIsNeverRewound(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		write := func(text string) {
			for _, name := range []string{"/data/auth.json", "/data/keys/session", "/data/config"} {
				w.disk("ann").Write(name, text)
			}
		}
		write("old")
		id := w.beginWithCheckpoint(checkpointWith(`"exclude": ["auth.json"]`))
		w.succeed(w.apply(diarist("ann", checkpointWith(`"exclude": ["keys"]`))))
		write("new")
		w.succeed(w.restore("ann", id))
		disk := w.disk("ann")
		expect(t, "the files", disk.Read("/data/auth.json")+" "+disk.Read("/data/keys/session")+" "+disk.Read("/data/config"), "new new old")
		expect(t, "the copy of what is excluded", enginetest.Disk{"/copy": w.folder("ann")}.Read("/copy/"+id+"/data/data/auth.json"), "")
	})
}

func TestAnApplyRefusesAnExcludePatternThatCouldNeverMatch(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		w.begin()
		req := project(diarist("ann", checkpointWith(`"exclude": ["keys/[a"]`)))
		for _, req.DryRun = range []bool{true, false} {
			op, err := w.Fleet.Apply(admin, req)
			if err != nil || !req.DryRun {
				expectText(t, w.failureOf(op, err), "keys/[a")
			} else {
				expectText(t, fmt.Sprint(w.ended(op, nil).Error, w.current(op).Result.Agents[0].Error), "keys/[a")
			}
		}
		w.succeed(w.checkpoint("ann"))
	})
}

func TestDataOverMaxSizeFailsAChangeBeforeAnythingStops(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		w.begin(checkpointWith(`"max_size": "1m"`))
		w.disk("ann").Write("/data/large", strings.Repeat("x", 2<<20))
		undisturbed, next := w.untouched("ann"), w.ship(good)
		expectText(t, expectFailure(t, api.CheckpointFailed, w.ended(w.upgrade())).Error.Message, "max_size")
		undisturbed()

		w.succeed(w.upgradeWith(api.RunOptions{NoCheckpoint: true}))
		w.wantRunning("ann", next)
		expect(t, "its checkpoints", w.reasons("ann"), "change")
		expectText(t, w.failureOf(w.rollBackWithData("ann")), "no checkpoint")
	})
}

// onSmallDisk keeps the checkpoints on a disk with a few megabytes beyond the reserve. fill takes those away.
func onSmallDisk(t *testing.T, test func(t *testing.T, w *dataWorld, fill func())) {
	dir := t.TempDir()
	resize := func(flags uintptr, size int) error {
		return syscall.Mount("tmpfs", dir, "tmpfs", flags, fmt.Sprint("size=", size))
	}
	if err := resize(0, checkpoint.DefaultReserve+8<<20); err != nil {
		t.Skipf("cannot mount: %v", err)
	}
	t.Cleanup(func() { expect(t, "unmounting", syscall.Unmount(dir, syscall.MNT_DETACH), nil) })
	inWorld(t, func(t *testing.T, plain *world) {
		plain.config.CheckpointDir = dir
		w := withDiaries(plain)
		test(t, w, func() {
			expect(t, "shrinking the disk", resize(syscall.MS_REMOUNT, 1<<20), nil)
			err := os.WriteFile(filepath.Join(dir, "filler"), make([]byte, 1<<20), 0o600)
			expect(t, "the disk is full", errors.Is(err, syscall.ENOSPC), true)
		})
		w.checkData()
	})
}

func TestAFullDiskFailsAChangeBeforeAnythingStops(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, w *dataWorld, _ func()) {
		id := w.beginWithCheckpoint()
		w.disk("ann").Write("/data/large", strings.Repeat("x", 9<<20))
		undisturbed := w.untouched("ann")
		w.ship(good)
		expectText(t, expectFailure(t, api.CheckpointFailed, w.ended(w.upgrade())).Error.Message, "make room")
		expectFailure(t, api.CheckpointFailed, w.ended(w.restore("ann", id))) // there is no room for what it would displace
		expectFailure(t, api.CheckpointFailed, w.ended(w.checkpoint("ann")))
		undisturbed()
		expect(t, "its checkpoints", w.reasons("ann"), "change manual")
	})
}

func TestADiskThatFillsAfterTheStopBringsTheOldContainerBack(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, w *dataWorld, fill func()) {
		w.beginWithCheckpoint()
		old := w.container("ann").ImageID
		w.ship(good)
		w.before(callSecondPass, fill)
		expectFailure(t, api.CheckpointFailed, w.ended(w.upgrade()))
		w.wantRunning("ann", old)
		expect(t, "its checkpoints", w.reasons("ann"), "change manual")
	})
}

func TestWithNoRoomForWhatItDisplacesAFailedGatesRestoreGoesOn(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, w *dataWorld, fill func()) {
		old := w.begin()
		w.ship(broken)
		w.before("Start", fill)
		r := expectFailure(t, api.GateFailed, w.ended(w.upgrade())).Result.Agents[0].Restored
		w.wantRunning("ann", old)
		expect(t, "what it displaced", r.Displaced, "")
		expectText(t, strings.Join(r.Notes, " "), "could not be kept", "room")
	})
}

func TestAddingCheckpointRestartsNothingAndHealingTakesNone(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		old := w.begin(xDrover())
		undisturbed := w.untouched("ann")
		expectText(t, allNotes(w.succeed(w.apply(diarist("ann")))), "cover /data, /state")
		undisturbed()
		w.succeed(w.act(api.KindRestart, "ann"))
		w.fake.Remove("ann")
		pass(time.Minute)
		w.wantRunning("ann", old)
		expect(t, "its checkpoints", w.reasons("ann"), "")

		w.ship(broken)
		expectFailure(t, api.GateFailed, w.ended(w.upgrade()))
		expect(t, "its checkpoints", w.reasons("ann"), "change displaced")
	})
}

func TestRemovingAnAgentKeepsItsCheckpointsAndSaysWhere(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		id := w.beginWithCheckpoint()
		expectText(t, allNotes(w.succeed(w.Agents.Delete(admin, "ann", api.DeleteRequest{}))), w.folder("ann"))
		w.crash()
		pass(time.Hour)
		expect(t, "its checkpoints", w.reasons("ann"), "change manual")
		w.succeed(w.apply(diarist("ann")))
		w.succeed(w.restore("ann", id))
	})
}

func TestAnAgentWithDataAndNoCheckpointIsToldOfTheSettingAndCostsNoMoreCalls(t *testing.T) {
	calls := func(ann string) (n int) {
		inWorld(t, func(t *testing.T, w *world) {
			w.keepData()
			w.fake.Build(image, good)
			first := w.succeed(w.apply(ann))
			pass(time.Second)
			w.fake.Build(image, broken)
			count := w.countCalls()
			failed := expectFailure(t, api.GateFailed, w.ended(w.upgrade()))
			expect(t, "calls about workers", count("Workers", "StartWorker", "RemoveWorker", "Pause", "Diff"), 0)
			n = count("Prepare", "Create", "Rename", "Stop", "Start", "Remove")
			for _, text := range []string{allNotes(first), failed.Error.Message} {
				expect(t, text+" names the setting", strings.Contains(text, "x-drover.checkpoint"), strings.Contains(ann, "volumes"))
			}
		})
		return n
	}
	expect(t, "its calls", calls(diarist("ann", xDrover())), calls(service("ann")))
}

func TestAJobThatFailsItsMigrationGetsItsDataBack(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		job := diarist("ann", xDrover(`"job": true`, `"checkpoint": true`))
		w.ship(enginetest.Behaviour{Exits: true})
		w.succeed(w.apply(job))
		before := w.diary("ann")
		w.ship(enginetest.Behaviour{Exits: true, ExitCode: 1})
		expectFailure(t, api.GateFailed, w.ended(w.apply(job)))
		pass(time.Minute)
		expect(t, "its data", w.diary("ann"), before)
		w.checkNothingLost()
	})
}

func TestADependentIsWarnedAndFollowsARestoreWithoutACheckpointOfItsOwn(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		w.ship(good)
		follows := `"depends_on": {"ann": {"condition": "service_healthy", "required": true, "restart": true}}`
		expectText(t, allNotes(w.succeed(w.apply(diarist("ann"), diarist("bob", follows)))), "cannot undo")
		id := w.succeed(w.checkpoint("ann")).Result.Checkpoint
		w.succeed(w.restore("ann", id))
		pass(time.Minute)
		expect(t, "bob started after ann", w.container("bob").StartedAt.After(w.container("ann").StartedAt), true)
		expect(t, "bob's checkpoints", w.reasons("bob"), "change")
	})
}

func TestARolloverOntoAFailingReleaseHandsOverToTheOldOneOnItsData(t *testing.T) {
	inDataWorld(t, func(t *testing.T, w *dataWorld) {
		prompts := newWorker(w.world)
		old := w.begin(xDrover(`"checkpoint": true`, `"prompt": ["prompt"]`, `"rollover": {"handover": "/data/HANDOVER.md"}`))
		w.ship(broken)
		roll := must(w.Rollovers.Open(w.self("ann"), "ann", ""))
		pass(time.Second)
		w.fake.WriteFile("ann", "/data/HANDOVER.md", "the story so far")
		w.ended(w.Rollovers.Confirm(t.Context(), admin, roll.ID))
		pass(time.Minute)
		w.wantRunning("ann", old)
		expect(t, "handovers", prompts.count("the story so far"), 1)
		expect(t, "its checkpoints", w.reasons("ann"), "change change displaced")
	})
}
