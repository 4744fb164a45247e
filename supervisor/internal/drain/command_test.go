package drain_test

import (
	"context"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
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

func TestAnAgentThatIsRemovedDuringADrainIsUndrained(t *testing.T) {
	for name, c := range map[string]struct {
		request api.DeleteRequest
		working bool // so that a restart is still draining it
	}{
		"rm":         {},
		"rm --force": {api.DeleteRequest{Force: true}, true},
		"rm --keep":  {api.DeleteRequest{Keep: true}, true},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				s, ann := w.Suspendable(), sim.Service("ann", suspends)
				w.Fake.Command("resume", func(context.Context, enginetest.Exec) int {
					time.Sleep(time.Second)
					s.Drained.Store(false)
					return 0
				})
				w.Deploy(ann)
				if s.Working.Store(c.working); c.working {
					sim.Must(w.Act(api.KindRestart, "ann"))
					w.Until("it drains", s.Drained.Load)
				}
				w.Succeed(w.Agents.Delete(sim.Admin, "ann", c.request))
				sim.Expect(t, "its data holds the drain", s.Drained.Load(), !c.request.Keep)
				w.Crash()
				w.Succeed(w.Apply(ann))
				sim.Pass(5 * time.Second)
				sim.Expect(t, "it refuses work", s.Drained.Load(), false)

				w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{Force: true}))
				s.Drained.Store(true) // by a person
				w.Succeed(w.Apply(ann))
				sim.Pass(5 * time.Second)
				sim.Expect(t, "a drain that is not drover's stays", s.Drained.Load(), true)
			})
		})
	}
}
