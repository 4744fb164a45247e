package checkpoints_test

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestAReleaseThatMigratesAndFailsEndsWithTheOldContainerOnItsOldData(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		old := w.Fake.Build(sim.Image, release("1", false))
		w.Succeed(w.Apply(keeper("ann")))
		w.Fake.Build(sim.Image, release("2", true))

		op := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
		w.WantRunning("ann", old)
		sim.Expect(t, "its data", w.Fake.Disk("ann").Read(versionFile), "1")
		restored := op.Result.Agents[0].Restored
		sim.Expect(t, "files rewritten", restored.Modified, 1)
		sim.ExpectText(t, op.Error.Message, "ann is back on ", restored.Checkpoint, restored.Displaced)
		kept := sim.Must(w.Checkpoints.Diff(t.Context(), "ann", restored.Checkpoint, restored.Displaced))
		sim.Expect(t, "what the release wrote", kept.Changes[0].Path, versionFile)
	})
}

func TestAPlainRollbackThatFailsNamesTheRollbackWithData(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		old := w.Fake.Build(sim.Image, release("1", false))
		w.Succeed(w.Apply(keeper("ann")))
		newer := w.Fake.Build(sim.Image, release("2", false))
		w.Succeed(w.Upgrade())

		sim.ExpectText(t, sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Act(api.KindRollback, "ann"))).Error.Message, "--data")
		w.WantRunning("ann", newer)
		op := w.Succeed(w.Agents.Act(sim.Admin, api.KindRollback, "ann", api.ActRequest{Data: true}))
		w.WantRunning("ann", old)
		sim.Expect(t, "its data", w.Fake.Disk("ann").Read(versionFile), "1")
		sim.Pass(time.Minute)
		sim.Expect(t, "what it displaced", sim.Must(w.Checkpoints.List("ann"))[0].ID, op.Result.Restored.Displaced)
	})
}

func TestACheckpointOnRequestRestartsNothingAndBringsBackOneFile(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Fake.Build(sim.Image, release("1", false))
		w.Succeed(w.Apply(keeper("ann")))
		disk, undisturbed := w.Fake.Disk("ann"), w.Untouched("ann")
		disk.Write("/data/config", "sound")
		id := w.Succeed(w.Checkpoints.Create(sim.Admin, "ann", api.CheckpointRequest{})).Result.Checkpoint
		sim.Pass(time.Minute)
		undisturbed()

		disk.Write("/data/config", "wrecked")
		disk.Write("/data/memory", "learned since")
		w.Succeed(w.Checkpoints.Restore(sim.Admin, "ann", id, api.RestoreRequest{Paths: []string{"/data/config"}}))
		sim.Expect(t, "its config", disk.Read("/data/config"), "sound")
		sim.Expect(t, "its memory", disk.Read("/data/memory"), "learned since")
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
	return sim.Service(name, `"volumes": [{"type": "volume", "target": "/data"}]`, sim.XDrover(`"checkpoint": true`))
}
