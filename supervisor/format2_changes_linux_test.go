package supervisor_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

// Each folder of this archive is a host on which a drover of format 2 was killed in a change of the agent ann: its store,
// its checkpoints, ann's data and, in world.json, what the engine had. Like the other fixtures, it is never made again.
//
// ann keeps a diary, with one copy in a bound folder and one in an anonymous volume. Each start adds its version to it.
// A checkpoint was taken by hand between the early and the late work. The change is an upgrade to v2, or a restore of that checkpoint.
const halfDoneChanges = "testdata/format2-changes.tar.gz"

const (
	earlyDiary = "v1; early work; "
	lateDiary  = earlyDiary + "late work; "
)

func TestAChangeThatFormat2LeftHalfDoneIsFinished(t *testing.T) {
	const upgraded, rewound, loaded = lateDiary + "v2; ", lateDiary + "(v1; )+", earlyDiary + "(v1; )+"
	crash := func(w *sim.World) { sim.Pass(time.Second); w.Fake.Crash("ann", 1) }
	for _, c := range []struct {
		name, host string
		badRelease bool
		then       func(*sim.World) // just after the boot
		diary      string           // in the end, as a regular expression
		kept       string           // the diary that was overwritten
	}{
		{name: "the data is saved", host: "saved", diary: lateDiary + "(v1; )*v2; "},
		{name: "the new container runs", host: "gating", diary: upgraded},
		{name: "it runs, and then fails", host: "gating", badRelease: true, then: crash, diary: rewound, kept: upgraded},
		{name: "it has passed, and the old one is gone", host: "passed", diary: upgraded},
		{name: "it has exited", host: "exited", badRelease: true, diary: rewound, kept: upgraded},
		{name: "it has exited, and the store's disk was full", host: "exited-unrecorded", badRelease: true, diary: rewound, kept: upgraded},
		{name: "both containers were pruned", host: "pruned", badRelease: true, diary: rewound, kept: upgraded},
		{name: "its gate has failed", host: "failed", badRelease: true, diary: rewound, kept: upgraded},
		{name: "what it wrote is kept", host: "displaced", badRelease: true, diary: rewound, kept: upgraded},
		{name: "the data is half restored", host: "restoring", badRelease: true, diary: rewound, kept: upgraded},
		{name: "the data is restored", host: "restored", badRelease: true, diary: rewound, kept: upgraded},
		{name: "a restore by hand is half done", host: "loading", diary: loaded, kept: lateDiary},
		{name: "a restore by hand is at its gate", host: "loaded", diary: loaded, kept: lateDiary},
	} {
		t.Run(c.name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				old := bootOnOldHost(w, c.host, c.badRelease)
				if c.then != nil {
					c.then(w)
				}
				op := w.Ended(w.Operations.Get(sim.Admin, old.Operation))
				sim.Pass(time.Minute)
				if c.badRelease {
					sim.ExpectFailure(t, api.GateFailed, op)
					w.WantStaysUp("ann", old.Images[0].ID)
				} else {
					w.Succeed(op, nil)
					w.WantStaysUp("ann", old.Images[len(old.Images)-1].ID)
				}
				if got := diaryOf(t, w.Fake.Disk("ann")); !regexp.MustCompile("^" + c.diary + "$").MatchString(got) {
					t.Errorf("the diary is %q, want %q", got, c.diary)
				}
				sim.Expect(t, "containers", len(w.Fake.Containers()), 1)

				// Each checkpoint restores, the old ones to what they held.
				found := false
				for _, saved := range sim.Must(w.Checkpoints.List("ann")) {
					if saved.Files == 0 { // from before the first start
						continue
					}
					w.Succeed(w.Restore("ann", saved.ID))
					diary := diaryOf(t, w.Fake.Disk("ann"))
					held := diary[:len(diary)-len("v1; ")]
					if want, isOld := old.Checkpoints[saved.ID]; isOld {
						sim.Expect(t, "the checkpoint "+saved.ID, held, want)
						delete(old.Checkpoints, saved.ID)
					}
					found = found || strings.HasPrefix(held, c.kept)
				}
				sim.Expect(t, "a checkpoint has what was overwritten", found, true)
				for id, held := range old.Checkpoints {
					sim.Expect(t, "what was lost with the checkpoint "+id, held, "")
				}
			})
		})
	}
}

// oldHost is a world.json.
type oldHost struct {
	Now       time.Time
	Operation string
	Images    []struct { // v1, then v2
		ID   string
		Tags []string
	}
	Containers []struct {
		ID, Name, Image, Policy string
		Status                  engine.Status
		Labels, Volumes         map[string]string
		Started, Finished       time.Time
		ExitCode                int `json:"exit_code"`
		Spec                    spec.Spec
	}
	Checkpoints map[string]string // the diary in each
}

// bootOnOldHost boots drover on a folder of halfDoneChanges. A bad v2 exits two seconds after each start.
func bootOnOldHost(w *sim.World, name string, badRelease bool) (old oldHost) {
	root := w.KeepData()
	w.Kill()
	sim.Must(0, os.RemoveAll(w.Config.CheckpointDir))
	if out, err := exec.Command("tar", "-xzf", halfDoneChanges, "-C", root, "--strip-components=1", name).CombinedOutput(); err != nil {
		w.T.Fatalf("tar: %v: %s", err, out)
	}
	sim.Must(0, os.WriteFile(w.Path, sim.Must(os.ReadFile(filepath.Join(root, "drover.db"))), 0o600))
	sim.Must(0, json.Unmarshal(sim.Must(os.ReadFile(filepath.Join(root, "world.json"))), &old))
	sim.Pass(time.Until(old.Now))

	for i, image := range old.Images {
		version := []string{"v1; ", "v2; "}[i]
		does := enginetest.Behaviour{Exits: badRelease && i == 1, ExitCode: 1, ExitAfter: 2 * time.Second}
		does.Starts = func(disk enginetest.Disk) int {
			diary := diaryOf(w.T, disk) + version
			for _, file := range []string{"/data/diary", "/state/diary"} {
				disk.Write(file, diary)
				sim.Must(0, os.Chtimes(disk.Path(file), time.Now(), time.Now())) // the world's time, not the host's
			}
			return 0
		}
		w.Fake.ImportImage(image.ID, image.Tags, does)
	}
	for _, volume := range sim.Must(os.ReadDir(filepath.Join(root, "var/lib/docker/volumes"))) {
		w.Fake.ImportVolume(volume.Name())
	}
	for _, c := range old.Containers {
		w.Fake.ImportContainer(engine.Container{
			Summary:   engine.Summary{ID: c.ID, Name: c.Name, ImageID: c.Image, Labels: c.Labels, Status: c.Status},
			StartedAt: c.Started, FinishedAt: c.Finished, ExitCode: c.ExitCode, Policy: c.Policy, Volumes: c.Volumes,
		}, c.Spec)
	}
	w.Boot()
	return old
}

// diaryOf reads ann's diary, whose two copies must agree.
func diaryOf(t *testing.T, disk enginetest.Disk) string {
	diary := disk.Read("/data/diary")
	if other := disk.Read("/state/diary"); other != diary {
		t.Errorf("the data is half %q and half %q", diary, other)
	}
	return diary
}
