package supervisor

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/drover/drover/internal/api"
)

func bindsData(source string) string {
	return fmt.Sprintf(`"volumes": [{"type": "bind", "source": %q, "target": "/data"}]`, source)
}

func TestARestoreThatLeavesASharedMountAloneDoesNotClaimToHaveRestoredIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.keepData()
		real, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
		expect(t, "making the link", os.Symlink(real, link), nil)
		w.fake.Build(image, release("1", false))
		w.succeed(w.apply(service("ann", bindsData(link), xDrover(`"checkpoint": true`))))
		w.dockerRun("backup", bindsData(real))
		w.fake.Build(image, release("2", true))

		op := w.ended(w.upgrade())
		expectText(t, op.Error.Message, "could not be restored")
		expect(t, "left alone", fmt.Sprint(op.Result.Agents[0].Restored.LeftAlone), "[/data]")
		expect(t, "the data", string(must(os.ReadFile(filepath.Join(real, "version")))), "2")
		w.succeed(w.act(api.KindStop, "ann"))
	})
}

func TestARestoreIntoABindThatIsGoneFailsAndSaysWhatToDo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.keepData()
		data := t.TempDir()
		w.fake.Build(image, release("1", false))
		w.succeed(w.apply(service("ann", bindsData(data), xDrover(`"checkpoint": true`))))
		id := w.succeed(w.checkpoint("ann")).Result.Checkpoint
		w.succeed(w.act(api.KindStop, "ann"))
		expect(t, "removing it", os.RemoveAll(data), nil)

		expectText(t, expectFailure(t, api.Invalid, w.ended(w.restore("ann", id))).Error.Message, data, "make an empty folder")
		expect(t, "making it", os.Mkdir(data, 0o755), nil)
		w.succeed(w.restore("ann", id))
		expect(t, "the data", string(must(os.ReadFile(filepath.Join(data, "version")))), "1")
	})
}
