package checkpoints_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestTheDoctorNamesAMountThatIsTooLargeToBeSaved(t *testing.T) {
	checkpoints.LargeFrom(t, 100_000)
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Deploy(sim.Service("ann", inVolumes))
		w.Fake.Disk("ann").Write("/cache/huge", strings.Repeat("x", 200_000))
		sim.ExpectText(t, fmt.Sprint(sim.Must(w.Doctor.Agent(t.Context(), "ann"))), "the data in /data [", "risk /cache: too large")
		sim.Expect(t, "its checkpoints", w.Reasons("ann"), "")
	})
}
