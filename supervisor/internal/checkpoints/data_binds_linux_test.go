package checkpoints_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
)

func bindsData(source string) string {
	return fmt.Sprintf(`"volumes": [{"type": "bind", "source": %q, "target": "/data"}]`, source)
}

func TestARestoreThatLeavesASharedMountAloneDoesNotClaimToHaveRestoredIt(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		real, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
		sim.Expect(t, "making the link", os.Symlink(real, link), nil)
		w.Fake.Build(sim.Image, release("1", false))
		w.Succeed(w.Apply(sim.Service("ann", bindsData(link), sim.XDrover(`"checkpoint": true`))))
		w.DockerRun("backup", bindsData(real))
		w.Fake.Build(sim.Image, release("2", true))

		op := w.Ended(w.Upgrade())
		sim.ExpectText(t, op.Error.Message, "could not be rewound")
		sim.Expect(t, "left alone", fmt.Sprint(op.Result.Agents[0].Restored.LeftAlone), "[/data]")
		sim.Expect(t, "the data", string(sim.Must(os.ReadFile(filepath.Join(real, "version")))), "2")
		w.Succeed(w.Act(api.KindStop, "ann"))
	})
}

func TestARestoreIntoABindThatIsGoneFailsAndSaysWhatToDo(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		data := t.TempDir()
		w.Fake.Build(sim.Image, release("1", false))
		w.Succeed(w.Apply(sim.Service("ann", bindsData(data), sim.XDrover(`"checkpoint": true`))))
		id := w.Succeed(w.Checkpoint("ann")).Result.Checkpoint
		w.Succeed(w.Act(api.KindStop, "ann"))
		sim.Expect(t, "removing it", os.RemoveAll(data), nil)

		sim.ExpectText(t, sim.ExpectFailure(t, api.Invalid, w.Ended(w.Restore("ann", id))).Error.Message, data, "make an empty folder")
		sim.Expect(t, "making it", os.Mkdir(data, 0o755), nil)
		w.Succeed(w.Restore("ann", id))
		sim.Expect(t, "the data", string(sim.Must(os.ReadFile(filepath.Join(data, "version")))), "1")
	})
}
