package checkpoints_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/sim"
)

const inVolumes = `"volumes": [{"type": "volume", "target": "/data"}, {"type": "volume", "target": "/cache"}]`

// writes is a release that writes that text to each of those files as it starts.
func writes(does enginetest.Behaviour, text string, files ...string) enginetest.Behaviour {
	does.Starts = func(disk enginetest.Disk) int {
		for _, file := range files {
			disk.Write(file, text)
		}
		return 0
	}
	return does
}

func TestWithNoSettingOnlyANewImageIsSavedAndOnlyTheWayBackIsKept(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Deploy(sim.Service("ann", inVolumes))
		w.Succeed(w.Apply(sim.Service("ann", inVolumes, sim.Environment("other"))))
		sim.Expect(t, "checkpoints after a change of settings", w.Reasons("ann"), "")
		for version := range 4 {
			w.Fake.Disk("ann").Write("/data/memory", fmt.Sprint("before ", version))
			w.Fake.Build(sim.Image, sim.Good)
			w.Succeed(w.Upgrade())
		}
		w.Succeed(w.Apply(sim.Service("ann", inVolumes, sim.Environment("third"))))
		w.Fake.Disk("ann").Write("/data/memory", "since")
		sim.Pass(time.Hour)
		sim.Expect(t, "checkpoints", w.Reasons("ann"), "change")
		w.Succeed(w.RollBackWithData("ann"))
		sim.Expect(t, "its memory", w.Fake.Disk("ann").Read("/data/memory"), "before 3")
	})
}

func TestWithNoSettingAFailedMigrationIsUndoneButForALargeMount(t *testing.T) {
	checkpoints.LargeFrom(t, 100_000)
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Deploy(sim.Service("ann", inVolumes))
		disk := w.Fake.Disk("ann")
		disk.Write("/data/memory", "old")
		disk.Write("/cache/huge", strings.Repeat("x", 200_000))
		w.Fake.Build(sim.Image, writes(sim.Broken, "new", "/data/memory", "/cache/index"))
		op := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
		sim.Expect(t, "its data and its cache", disk.Read("/data/memory")+" "+disk.Read("/cache/index"), "old new")
		sim.ExpectText(t, sim.NotesOf(op, "ann"), "/cache is not saved")
	})
}

func TestWithNoSettingADryRunSaysWhatWouldNotBeSaved(t *testing.T) {
	for mounts, want := range map[string]string{
		inVolumes: "cover /cache, /data (up to 5GiB a mount)",
		`"volumes": [{"type": "bind", "source": "/home/ann", "target": "/data"}]`: "leave out /data: ",
	} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			w.Fake.Build(sim.Image, sim.Good)
			op := w.Succeed(w.ApplyWith(func(r *api.ApplyRequest) { r.DryRun = true }, sim.Service("ann", mounts)))
			sim.ExpectText(t, sim.NotesOf(op, "ann"), want)
		})
	}
}

func TestAKnownAgentsLoginAndWhatComposeReadsAreNeverRewound(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		const home, image = "/root/.picoclaw", "sipeed/picoclaw"
		files := []string{home + "/auth.json", home + "/keys.env", home + "/config.json"}
		w.Fake.Build(image, sim.Good)
		w.Succeed(w.ApplyWith(func(r *api.ApplyRequest) {
			r.Project = append([]byte(`{"x-drover-origin": {"service_env_files": "/srv/pico/keys.env"}, `), r.Project[1:]...)
		}, sim.Service("ann", `"image": "`+image+`"`, `"volumes": [{"type": "bind", "source": "/srv/pico", "target": "`+home+`", "bind": {"create_host_path": true}}]`)))
		disk := w.Fake.Disk("ann")
		writes(sim.Good, "old", files...).Starts(disk)
		w.Fake.Build(image, writes(sim.Broken, "new", files...))
		sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
		sim.Expect(t, "the files", disk.Read(files[0])+" "+disk.Read(files[1])+" "+disk.Read(files[2]), "new new old")
	})
}

func TestWithNoRoomAnUpgradeIsHeldBackAndWithNoWorkerItGoesAheadUnprotected(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Deploy(sim.Service("ann", inVolumes))
		next, untouched := w.Fake.Build(sim.Image, sim.Good), w.Untouched("ann")
		w.Failing(sim.CallFirstPass, syscall.ENOSPC)
		sim.ExpectText(t, w.FailureOf(w.Upgrade()), "--no-checkpoint", "checkpoint: false")
		untouched()
		w.Failing("StartWorker", engine.Refused("exec format error"))
		sim.ExpectText(t, strings.Join(w.Succeed(w.Upgrade()).Result.Notes, ""), "ann is unprotected")
		w.WantRunning("ann", next)
	})
}

func TestOnlyAFewCopiesRunAtOnce(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Deploy(sim.Numbered(10, inVolumes)...)
		w.Fake.Build(sim.Image, sim.Good)
		var copying, most atomic.Int32
		w.Intercept(func(call string, do func() error) error {
			if call == sim.CallFirstPass {
				most.Store(max(most.Load(), copying.Add(1)))
				defer copying.Add(-1)
				time.Sleep(time.Second)
			}
			return do()
		})
		w.Succeed(w.UpgradeWith(api.RunOptions{Parallel: 10}))
		sim.Expect(t, "the most at once", most.Load(), 4)
	})
}

func TestTheNextFewAgentsAreCopiedDuringTheCanarysGate(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Deploy(sim.Numbered(18, inVolumes)...)
		var copies atomic.Int32
		w.Intercept(func(call string, do func() error) error {
			if call == sim.CallFirstPass {
				copies.Add(1)
			}
			return do()
		})
		w.Fake.Build(sim.Image, sim.Broken)
		sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
		sim.Expect(t, "copies for a canary that failed", copies.Swap(0), 17)
		sim.Expect(t, "workers left", len(sim.Must(w.Fake.Client(nil).Workers(t.Context(), nil))), 0)

		w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.Upgrade())
		sim.Expect(t, "copies for all upgrades", copies.Load(), 18)
	})
}

func TestTheFirstApplyOfASpecFromTheLastReleaseRestartsNothing(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		for _, e := range w.Roster().All() {
			w.Roster().Update(e.Spec.Name, func(_ *store.Tx, a *roster.Agent) error {
				a.Spec.SafeDefaults, a.Good.Spec.SafeDefaults = false, false
				return nil
			})
		}
		sim.Expect(t, "its group before", w.Agent("app").Group, "")
		untouched := w.Untouched("db", "app", "worker")
		sim.Expect(t, "the apply", sim.Outcomes(w.Succeed(w.Apply(sim.StackServices()...))), "app unchanged, db unchanged, migrate unchanged, worker unchanged")
		untouched()
		sim.Expect(t, "its group after", w.Agent("app").Group, "app")
	})
}
