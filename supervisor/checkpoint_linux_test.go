package supervisor

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
)

func TestAReleaseThatMigratesAndFailsEndsWithTheOldContainerOnItsOldData(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.keepData()
		old := w.fake.Build(image, release("1", false))
		w.succeed(w.apply(keeper("ann")))
		w.fake.Build(image, release("2", true))

		op := expectFailure(t, api.GateFailed, w.ended(w.upgrade()))
		w.wantRunning("ann", old)
		expect(t, "its data", w.fake.Disk("ann").Read(versionFile), "1")
		restored := op.Result.Agents[0].Restored
		expect(t, "files rewritten", restored.Modified, 1)
		expectText(t, op.Error.Message, "passed its gate", restored.Checkpoint, restored.Displaced)
		kept := must(w.Checkpoints.Diff(t.Context(), "ann", restored.Checkpoint, restored.Displaced))
		expect(t, "what the release wrote", kept.Changes[0].Path, versionFile)
	})
}

func TestAPlainRollbackThatFailsNamesTheRollbackWithData(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.keepData()
		old := w.fake.Build(image, release("1", false))
		w.succeed(w.apply(keeper("ann")))
		newer := w.fake.Build(image, release("2", false))
		w.succeed(w.upgrade())

		expectText(t, expectFailure(t, api.GateFailed, w.ended(w.act(api.KindRollback, "ann"))).Error.Message, "--data")
		w.wantRunning("ann", newer)
		op := w.succeed(w.Agents.Act(admin, api.KindRollback, "ann", api.ActRequest{Data: true}))
		w.wantRunning("ann", old)
		expect(t, "its data", w.fake.Disk("ann").Read(versionFile), "1")
		pass(time.Minute)
		expect(t, "what it displaced", must(w.Checkpoints.List("ann"))[0].ID, op.Result.Restored.Displaced)
	})
}

func TestACheckpointOnRequestRestartsNothingAndBringsBackOneFile(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.keepData()
		w.fake.Build(image, release("1", false))
		w.succeed(w.apply(keeper("ann")))
		disk, undisturbed := w.fake.Disk("ann"), w.untouched("ann")
		disk.Write("/data/config", "sound")
		id := w.succeed(w.Checkpoints.Create(admin, "ann", api.CheckpointRequest{})).Result.Checkpoint
		pass(time.Minute)
		undisturbed()

		disk.Write("/data/config", "wrecked")
		disk.Write("/data/memory", "learned since")
		w.succeed(w.Checkpoints.Restore(admin, "ann", id, api.RestoreRequest{Paths: []string{"/data/config"}}))
		expect(t, "its config", disk.Read("/data/config"), "sound")
		expect(t, "its memory", disk.Read("/data/memory"), "learned since")
	})
}

const versionFile = "/data/version"

// release refuses data of a later version, and migrates that of an earlier one. It may then crash.
func release(version string, crashes bool) enginetest.Behaviour {
	return enginetest.Behaviour{Check: true, Starts: func(disk enginetest.Disk) (exit int) {
		if disk.Read(versionFile) > version {
			return 78
		}
		disk.Write(versionFile, version)
		if crashes {
			return 1
		}
		return 0
	}}
}

// keeper is a service with a volume of its own, and checkpoints of it.
func keeper(name string) string {
	return service(name, `"volumes": [{"type": "volume", "target": "/data"}]`, xDrover(`"checkpoint": true`))
}
