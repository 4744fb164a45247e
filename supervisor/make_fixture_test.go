package supervisor_test

import (
	"os"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestMakeFixture(t *testing.T) {
	sim.Run(t, func(t *testing.T, plain *sim.World) {
		w := sim.WithStack(plain)
		w.PlayGateway(sim.GatewayName)
		w.Fake.Build("example/other", enginetest.Behaviour{Check: true, Volumes: []string{"/memory"}})
		busy := w.Suspendable()
		const other = `"image": "example/other"`
		services := append(sim.StackServices(), sim.Service("caller", other, sim.XDrover(sim.WithModels, `"compare": false`)),
			sim.Service("leaver", other, sim.XDrover(`"drain": ["suspend"]`, `"undrain": ["resume"]`)))
		w.Succeed(w.ApplyModels(services...))
		w.Succeed(w.Models.Rotate(t.Context(), sim.Admin, "caller", api.RotateRequest{}))
		w.Succeed(w.Agents.Delete(sim.Admin, "leaver", api.DeleteRequest{}))
		_ = busy
		w.Ship(sim.Broken)
		w.Ended(w.Upgrade())
		w.Ship(sim.Good)
		w.Succeed(w.Upgrade())
		w.Ship(sim.Good)
		op := w.DieAfter("Start", 3, w.Upgrade)
		sim.Must(0, os.WriteFile("testdata/format3.db", sim.Must(os.ReadFile(w.Path)), 0o644))
		w.Boot()
		w.Ended(op, nil)
	})
}
