package change_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

const sharedHome = `"volumes": [{"type": "bind", "source": "/srv/app", "target": "/data"}]`

// The stack itself fails the test if the old worker runs beside the new release, or starts on its data.
func TestAMemberThatIsPrunedStopsBeforeItsGroupMovesAndComesBackWithIt(t *testing.T) {
	for name, worker := range map[string]string{
		"it uses the database": sim.Service("worker", sim.DependsOn("db", "service_healthy"), `"command": ["work"]`),
		"it shares a folder":   sim.Service("worker", sharedHome, `"command": ["work"]`),
	} {
		t.Run(name, func(t *testing.T) {
			sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
				rest, old := sim.StackServices()[:3:3], w.Container("app").ImageID
				w.Succeed(w.Apply(append(rest, worker)...))
				w.Ship(sim.Broken)
				dry := w.Succeed(w.ApplyWith(func(r *api.ApplyRequest) { r.Prune, r.DryRun = true, true }, rest...))
				sim.ExpectText(t, sim.NotesOf(dry, "app"), "worker", "would be stopped first")
				sim.Expect(t, "the dry run fears a writer", strings.Contains(fmt.Sprint(dry.Result.Notes), "rewind none"), false)

				sim.ExpectFailure(t, api.GateFailed, w.Ended(w.ApplyWith(sim.Pruning, rest...)))
				sim.Pass(time.Minute)
				w.WantRelease(old)
				sim.Expect(t, "it has the new release's data", hasNewData(w), false)

				next := w.Ship(sim.Good)
				w.Succeed(w.ApplyWith(sim.Pruning, rest...))
				w.WantRunning("app", next)
				sim.Expect(t, "the worker runs", w.Runs("worker"), false)
			})
		})
	}
}

func TestAHomeIsRewoundAlthoughItsOtherWriterIsBeingPruned(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		home := enginetest.Disk{"/data": filepath.Join(w.KeepData(), "srv/app")}
		agent, old := sim.Service("agent", sharedHome, sim.CheckpointWith(`"exclude": ["login"]`)), w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.Apply(agent, sim.Service("dash", sharedHome, `"command": ["dash"]`)))
		home.Write("/data/version", "1")
		w.Fake.Build(sim.Image, enginetest.Behaviour{Starts: func(disk enginetest.Disk) int {
			disk.Write("/data/version", "2")
			return 1
		}})
		sim.ExpectFailure(t, api.GateFailed, w.Ended(w.ApplyWith(sim.Pruning, agent)))
		sim.Expect(t, "the data's version", home.Read("/data/version"), "1")
		w.WantRunning("dash", old)
	})
}

func TestAMemberThatHasNeverWorkedTakesNoGoodReleaseDown(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		ship := func() { w.Fake.Build("example/cli", enginetest.Behaviour{Exits: true, ExitCode: 1}) }
		services := append(sim.StackServices(), sim.Service("cli", `"image": "example/cli"`, sharedHome))
		ship()
		sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Apply(services...)))

		for _, change := range []func() (api.Operation, error){w.Upgrade, func() (api.Operation, error) { return w.Apply(services...) }} {
			ship()
			next := w.Ship(sim.Good)
			sim.ExpectText(t, sim.Outcomes(w.Ended(change())), "app recreated", "cli skipped rejected")
			w.WantRelease(next)
		}
		mended := w.Fake.Build("example/cli", sim.Good)
		w.Succeed(w.Apply(services...))
		w.WantRunning("cli", mended)
	})
}

func TestARunningMemberWhoseProfileIsOffIsNamedWithTheWayOut(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		next, services := w.Fake.Build("example/next", sim.Good), sim.StackServices(`"image": "example/next"`)[:3]
		apply := func() (api.Operation, error) {
			return w.ApplyWith(func(r *api.ApplyRequest) { r.Inactive = []string{"worker"} }, services...)
		}
		sim.ExpectText(t, w.FailureOf(apply()), "worker has the same image", "turn its profile on, or stop it")
		w.Succeed(w.Act(api.KindStop, "worker"))
		w.Succeed(apply())
		w.WantRunning("app", next)
	})
}

func TestTheDryRunOfATakeoverTakesNoMateForAStranger(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Fake.Build(sim.Image, sim.Good)
		w.DockerRun("agent", sharedHome)
		w.DockerRun("dash", sharedHome)
		dry := w.Succeed(w.ApplyWith(func(r *api.ApplyRequest) { r.Takeover, r.DryRun = true, true },
			sim.Service("agent", sharedHome), sim.Service("dash", sharedHome)))
		notes := sim.NotesOf(dry, "agent")
		sim.ExpectText(t, notes, "its checkpoints cover /data")
		sim.Expect(t, "it warns of its mate", strings.Contains(notes, "shared with"), false)
	})
}

func TestAMemberWithNoPartOfACheckpointTellsWhatItsGroupRestored(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		w.Ship(sim.Good)
		w.Succeed(w.Upgrade())
		services := sim.StackServices()
		services[3] = strings.Replace(services[3], `"command"`, strings.Replace(sharedHome, "app", "worker", 1)+`, "command"`, 1)
		w.Succeed(w.Apply(services...))
		restored := w.Succeed(w.RollBackWithData("worker")).Result.Restored
		sim.Expect(t, "it knows when the checkpoint was taken", restored.TakenAt.IsZero(), false)
		sim.Expect(t, "it speaks of a crash", strings.Contains(fmt.Sprint(restored.Notes), "crash"), false)
	})
}
