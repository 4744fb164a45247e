package drain_test

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestABusyCommandThatAShellOrASignalEndedIsNotIdle(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		busy := w.Switchable("working", 1)
		w.Deploy(sim.Service("ann", sim.AsksIfWorking))
		undisturbed := w.Untouched("ann")
		for exit, cause := range map[int32]string{126: "not executable", 127: "not in the image", 137: "signal 9", 255: "exited 255"} {
			busy.Exit.Store(exit)
			sim.ExpectText(t, sim.ExpectFailure(t, api.Busy, w.Ended(w.Act(api.KindRestart, "ann"))).Error.Message, cause)
		}
		undisturbed()
		busy.Exit.Store(125)
		w.Succeed(w.Act(api.KindRestart, "ann"))
	})
}

func TestACommandThatHangsIsEndedAndAskedAgain(t *testing.T) {
	for _, setting := range []string{"busy", "drain", "undrain"} {
		t.Run(setting, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				commands := map[string]*sim.Switchable{
					"busy": w.Switchable("busy", 1), "drain": w.Switchable("drain", 0), "undrain": w.Switchable("undrain", 0),
				}
				w.Deploy(sim.Service("bob", sim.DependsOn("ann", "service_started"), sim.XDrover(`"busy": ["busy"], "drain": ["drain"], "undrain": ["undrain"]`)),
					sim.Service("ann"))
				hangs := commands[setting]
				answer := hangs.Exit.Swap(sim.Hangs)
				op := sim.Must(w.Act(api.KindRestart, "ann"))
				w.Until("it hangs", func() bool { return hangs.Running.Load() == 1 })
				hangs.Exit.Store(answer)
				w.Succeed(op, nil)
				sim.Pass(3 * time.Minute)
				sim.Expect(t, "it is still there", hangs.Running.Load(), 0)
				sim.Expect(t, "it was run again", hangs.Runs.Load() > 1, true)
			})
		})
	}
}
