package swap_test

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestAHealthCheckThatHangsInAGateIsEnded(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		check := w.Switchable("check", sim.Hangs)
		w.Fake.Build(sim.Image, sim.Good)
		op := sim.Must(w.Apply(sim.Service("ann", `"healthcheck": {"test": ["CMD", "check"], "timeout": "5s"}`)))
		w.Until("it has hung thrice", func() bool { return check.Runs.Load() == 3 })
		check.Exit.Store(0)
		w.Succeed(op, nil)
		sim.Pass(time.Second)
		sim.Expect(t, "checks that are still there", check.Running.Load(), 0)
	})
}

func TestAProbeThatHangsInTheContainerThatCameBackIsEnded(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		probe := w.Switchable("probe", 0)
		w.Deploy(sim.Service("ann", sim.XDrover(`"probe": ["probe"]`)))
		probe.Exit.Store(sim.Hangs)
		w.Fake.Build(sim.Image, sim.Good)
		sim.ExpectState(t, w.Ended(w.Upgrade()), api.OpFailed)
		sim.Pass(time.Second)
		sim.Expect(t, "probes, with the first gate's", probe.Runs.Load(), 3)
		sim.Expect(t, "probes that are still there", probe.Running.Load(), 0)
		sim.Expect(t, "it runs", w.Runs("ann"), true)
	})
}
