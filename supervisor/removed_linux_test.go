package supervisor_test

import (
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestARemovedAgentsCheckpointsCanBeListedAndRemoved(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		id := w.Succeed(w.Checkpoint("app")).Result.Checkpoint
		for _, name := range []string{"worker", "app", "migrate", "db"} {
			w.Succeed(w.Agents.Delete(sim.Admin, name, api.DeleteRequest{}))
		}
		sim.Expect(t, "the newest", sim.Must(w.Checkpoints.List("db"))[0].ID, id)
		for _, name := range []string{"typo", ".."} {
			sim.ExpectText(t, sim.ErrOf(w.Checkpoints.List(name)).Error(), "have left checkpoints: app, db")
		}
		sim.Must(0, w.Checkpoints.Delete(t.Context(), sim.Admin, "db", id))
		err := sim.ErrOf(w.Checkpoints.List("app"))
		sim.Expect(t, "the other part is gone too", api.CodeOf(err) == api.NotFound && !strings.Contains(err.Error(), "have left"), true)
	})
}
