package vitals_test

import (
	"testing"
	"time"

	"github.com/drover/drover/supervisor/internal/sim"
)

func TestABusyCommandThatCannotRunGetsNoAgentRestartedAsStuck(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Switchable("busy", 127)
		w.Deploy(sim.Service("ann", sim.XDrover(limitBusy, `"busy": ["busy"]`)))
		defer w.Untouched("ann")()
		sim.Pass(time.Hour)
	})
}
