package swap_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func withVolume(does enginetest.Behaviour, path string) enginetest.Behaviour {
	does.Volumes = []string{path}
	return does
}

// beginWithVolume runs ann on an image with the VOLUME /data, and returns that volume's name.
func beginWithVolume(w *sim.World, keys ...string) string {
	w.Fake.Build(sim.Image, withVolume(sim.Good, "/data"))
	sim.Expect(w.T, "notes on a first volume", strings.Contains(sim.NotesOf(w.Succeed(w.Apply(sim.Service("ann", keys...))), "ann"), "anonymous"), false)
	return w.Container("ann").Volumes["/data"]
}

func remove(w *sim.World) { w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{})) }

func TestARollbackGetsTheAnonymousVolumeThatAnUpgradeLeftBehind(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		first := beginWithVolume(w)
		w.Fake.Build(sim.Image, withVolume(sim.Good, "/var/data"))
		op := w.DieAfter("Start", 1, w.Upgrade)
		w.Boot()
		sim.ExpectText(t, sim.NotesOf(w.Succeed(op, nil), "ann"), "at /data stays behind in the anonymous volume "+first)
		second := w.Container("ann").Volumes["/var/data"]

		notes := strings.Join(w.Succeed(w.Act(api.KindRollback, "ann")).Result.Notes, "\n")
		sim.Expect(t, "the volume at /data", w.Container("ann").Volumes["/data"], first)
		sim.ExpectText(t, notes, "gets back the anonymous volume "+first, "stays behind in the anonymous volume "+second)

		w.Fake.Build(sim.Image, withVolume(sim.Good, "/var/data"))
		w.Succeed(w.Upgrade())
		sim.Expect(t, "the volume at /var/data", w.Container("ann").Volumes["/var/data"], second)
		w.Fake.Build(sim.Image, withVolume(sim.Good, "/var/data"))
		sim.Expect(t, "notes on a volume that only carries over", sim.NotesOf(w.Succeed(w.Upgrade()), "ann"), "")
	})
}

func TestAFailedUpgradeLeavesNoVolumeBehind(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		first := beginWithVolume(w)
		w.Fake.Build(sim.Image, withVolume(sim.Broken, "/var/data"))
		sim.Expect(t, "notes", sim.NotesOf(sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade())), "ann"), "")
		sim.Expect(t, "the volume at /data", w.Container("ann").Volumes["/data"], first)
	})
}

func TestABindOverAnAnonymousVolumeLeavesItBehind(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		first := beginWithVolume(w)
		op := w.Succeed(w.Apply(sim.Service("ann", `"volumes": [{"type": "bind", "source": "/srv/ann", "target": "/data"}]`)))
		sim.ExpectText(t, sim.NotesOf(op, "ann"), "stays behind in the anonymous volume "+first)
		w.Succeed(w.Act(api.KindRollback, "ann"))
		sim.Expect(t, "the volume at /data", w.Container("ann").Volumes["/data"], first)
	})
}

func TestAnAgentThatIsAppliedAgainGetsItsAnonymousVolumesBack(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		first := beginWithVolume(w)
		remove(w)
		w.Crash()

		stranger := sim.Project(sim.Service("ann"))
		stranger.Project = bytes.Replace(stranger.Project, []byte(`"lab"`), []byte(`"other"`), 1)
		w.Succeed(w.Fleet.Apply(sim.Admin, stranger))
		sim.Expect(t, "another project's ann has the volume", w.Container("ann").Volumes["/data"] == first, false)
		remove(w)

		w.Fake.Build(sim.Image, withVolume(sim.Broken, "/data")) // the old data may be why it fails
		sim.ExpectText(t, sim.NotesOf(w.Ended(w.Apply(sim.Service("ann"))), "ann"), "gets back the anonymous volume "+first)
		remove(w)

		w.Fake.Build(sim.Image, withVolume(sim.Good, "/data"))
		sim.ExpectText(t, sim.NotesOf(w.Succeed(w.Apply(sim.Service("ann"))), "ann"), "gets back the anonymous volume "+first)
		sim.Expect(t, "the volume at /data", w.Container("ann").Volumes["/data"], first)
	})
}

func TestAnAnonymousVolumeThatWasPrunedIsNotSaidToBeBack(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		first := beginWithVolume(w)
		remove(w)
		w.Fake.RemoveVolume(first)
		sim.Expect(t, "notes", sim.NotesOf(w.Succeed(w.Apply(sim.Service("ann"))), "ann"),
			"its anonymous volume "+first+" has been removed from this host, so /data starts empty")
	})
}
