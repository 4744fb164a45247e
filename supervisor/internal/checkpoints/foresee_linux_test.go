package checkpoints_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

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

func TestTheDoctorTakesNoWorkerFromAChange(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Deploy(sim.Service("ann", inVolumes))
		for call, says := range map[string]string{sim.CallFirstPass: "its data is being copied", sim.CallSecondPass: "a change is under way"} {
			var told string
			w.Before(call, func() {
				began := time.Now()
				told = fmt.Sprint(w.Doctor.Agent(t.Context(), "ann"))
				sim.Expect(t, "the doctor waits for the change", time.Since(began) > time.Second, false)
			})
			w.Fake.Build(sim.Image, sim.Good)
			w.Succeed(w.Upgrade())
			sim.ExpectText(t, told, says)
		}
	})
}
