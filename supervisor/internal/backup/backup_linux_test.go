package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/archive"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor"
	"github.com/drover/drover/supervisor/internal/sim"
)

// run is sim.RunWithData with a data directory.
func run(t *testing.T, test func(t *testing.T, w *sim.DataWorld)) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Config.DataDir = filepath.Dir(w.Path)
		w.Crash()
		test(t, w)
	})
}

func backUp(w *sim.DataWorld) []byte {
	var archive bytes.Buffer
	sim.Must(0, w.Backups.Send(w.T.Context(), &archive))
	return archive.Bytes()
}

// loseHost leaves neither ann's container, nor her data, nor any image.
func loseHost(w *sim.DataWorld) {
	w.Kill()
	w.Fake.Reboot() // which ends the backup's worker, if that was still on its way out
	w.Fake.Remove("ann")
	w.Fake.PruneContainers()
	w.Fake.Prune()
	w.Forget()
	sim.Must(0, errors.Join(os.Remove(w.Path), os.RemoveAll(w.Config.CheckpointDir), os.RemoveAll(filepath.Dir(w.Disk("ann")["/data"]))))
	_ = os.Remove(filepath.Join(w.Config.DataDir, "checkpoint-folder")) // if there has been one
	sim.Expect(w.T, "images", len(w.Fake.ImageIDs()), 0)
}

func restore(w *sim.DataWorld, archive []byte, moves ...string) {
	staged := sim.Must(supervisor.StageBackup(bytes.NewReader(archive), w.Config.DataDir, moves, false))
	sim.Must(0, staged.Settle())
	sim.Must(store.Restore(staged.Database(), w.Path, staged.Amend))
}

func expectBack(w *sim.DataWorld, image, diary string) {
	w.T.Helper()
	w.Until("ann runs", func() bool { return w.Runs("ann") })
	sim.Expect(w.T, "her image", w.Container("ann").ImageID, image)
	if now := w.Diary("ann"); !strings.HasPrefix(now, diary) {
		w.T.Errorf("her diary was %q, and is %q", diary, now)
	}
}

func TestAnImageIsPulledByDigestAfterItsTagHasMoved(t *testing.T) {
	run(t, func(t *testing.T, w *sim.DataWorld) {
		ran := w.Fake.Publish(sim.Image, sim.Good)
		w.Succeed(w.Apply(sim.Diarist("ann")))
		diary, saved := w.Diary("ann"), backUp(w)
		sim.Expect(t, "images in the backup", len(sim.Must(archive.ReadContents(bytes.NewReader(saved))).Images), 0)
		w.Fake.Publish(sim.Image, sim.Good)
		loseHost(w)
		restore(w, saved)
		w.Boot()
		expectBack(w, ran, diary)
		sim.Expect(t, "an apply", sim.RowOf(w.Succeed(w.Apply(sim.Diarist("ann"))), "ann").Outcome, api.Unchanged)
		w.Succeed(w.Checkpoint("ann")) // a new host has no checkpoint folder yet
	})
}

func TestAnUpgradeDuringABackupLeavesTheReleaseWithItsOwnData(t *testing.T) {
	run(t, func(t *testing.T, w *sim.DataWorld) {
		first := w.Begin()
		diary := w.Diary("ann")
		w.Before(sim.CallCommit, func() { // her data has been copied, and the database has not
			w.Ship(sim.Good)
			w.Succeed(w.Upgrade())
		})
		saved := backUp(w)
		loseHost(w)
		restore(w, saved)
		w.Boot()
		expectBack(w, first, diary)
		sim.Expect(t, "the later release wrote it", strings.Contains(w.Diary("ann"), "stopped"), false)
	})
}

func TestAKillAnywhereInABackupLeavesNoPauseAndNoCopy(t *testing.T) {
	for _, call := range []string{"StartWorker", sim.CallFirstPass, "Pause", sim.CallSecondPass, "Unpause", sim.CallCommit, sim.InWorker + "pack", "SaveImage"} {
		t.Run(call, func(t *testing.T) {
			run(t, func(t *testing.T, w *sim.DataWorld) {
				w.Begin()
				sim.Pass(time.Minute)
				undisturbed := w.Untouched("ann")
				var out bytes.Buffer
				w.DieAfter(call, 1, func() (api.Operation, error) {
					sim.Expect(t, "it fails", w.Backups.Send(t.Context(), &out) != nil, true)
					return api.Operation{}, nil
				})
				w.Boot()
				sim.Pass(5 * time.Minute)
				undisturbed()
				sim.Expect(t, "ann", w.Container("ann").Status, engine.Running)
				sim.Expect(t, "copies", len(sim.Must(os.ReadDir(w.Folder(".backup")))), 0)
				sim.Expect(t, "what was sent is refused", sim.ErrOf(supervisor.StageBackup(&out, t.TempDir(), nil, true)) != nil, true)
			})
		})
	}
}

func TestAKillAnywhereInARestoreStartsNoAgentOnPartOfItsData(t *testing.T) {
	for nth, killed := 1, true; killed; nth++ {
		run(t, func(t *testing.T, w *sim.DataWorld) {
			image := w.Begin()
			diary, saved := w.Diary("ann"), backUp(w)
			loseHost(w)
			restore(w, saved)
			var calls atomic.Int64
			var process atomic.Pointer[sim.Process]
			w.Intercept(func(call string, do func() error) error {
				if p := process.Load(); p != nil && !slices.Contains([]string{"List", "Inspect", "Ping"}, call) && calls.Add(1) == int64(nth) {
					defer p.Die()
				}
				return do()
			})
			w.Boot()
			process.Store(w.Process)
			w.Until("it dies or is done", func() bool { return w.IsDead() || w.Runs("ann") })
			killed = w.IsDead()
			w.Intercept(nil)
			w.Crash()
			expectBack(w, image, diary)
		})
	}
}

func TestAMountThatCannotBeFilledHoldsItsAgentUntilAPersonGivesItUp(t *testing.T) {
	run(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin(`"restart": "no"`)
		saved := backUp(w)
		loseHost(w)
		restore(w, saved)
		for _, staged := range sim.Must(filepath.Glob(filepath.Join(w.Config.DataDir, "restoring-*", "path-*"))) {
			sim.Must(0, os.Truncate(staged, 1024)) // between two entries
		}
		w.Boot()
		sim.Pass(time.Hour)
		sim.Expect(t, "it has a container", w.Exists("ann"), false)
		sim.ExpectText(t, strings.Join(w.Status().Backup.Restore, "\n"), "/srv/ann/data cannot be filled", "has changed since")
		sim.Expect(t, "the audit", w.Audited("", api.ActionRestore), "succeeded failed failed")
		w.Succeed(w.Agents.Act(sim.Admin, api.KindStart, "ann", api.ActRequest{AcceptData: true}))
	})
}

func TestTheScheduleMakesUpForAMissedTimeAndTellsOfTwo(t *testing.T) {
	run(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin()
		var fails atomic.Bool
		w.Config.BackupSchedule, w.Config.BackupTo = "@every 1h", func(_ context.Context, write func(io.Writer) error) error {
			if err := write(io.Discard); err != nil || !fails.Load() {
				return err
			}
			return errors.New("the repository is locked")
		}
		away := func(d time.Duration) {
			w.Terminate()
			sim.Pass(d)
			w.Boot()
			sim.Pass(time.Minute)
		}
		expect := func(outcomes string) {
			t.Helper()
			sim.Expect(t, "the audit", w.Audited("", api.ActionBackup), outcomes)
		}
		away(0)
		expect("")
		sim.Pass(time.Hour)
		expect("succeeded")
		away(90 * time.Minute)
		expect("succeeded succeeded")
		last := *w.Status().Backup.LastWhole
		fails.Store(true)
		away(24 * time.Hour)
		expect("succeeded succeeded missed failed")
		away(0)
		status := w.Status().Backup
		sim.Expect(t, "the status", fmt.Sprint(status.LastWhole.Equal(last), " ", status.Error), "true the repository is locked")
		fails.Store(false)
		sim.Pass(time.Hour)
		sim.Expect(t, "its error", w.Status().Backup.Error, "")
		sim.ExpectRefusal(t, api.Invalid, w.Backups.Stored("admin", time.Now()))
	})
}

func TestAnImageThatThisEngineKnowsByAnotherIDIsStillTheAgentsRelease(t *testing.T) {
	run(t, func(t *testing.T, w *sim.DataWorld) {
		w.Ship(sim.Good)
		w.Succeed(w.Apply(sim.Service("ann")))
		saved := backUp(w)
		loseHost(w)
		restore(w, saved)
		here := w.Fake.LoadUnderNewID()
		w.Boot()
		expectBack(w, here, "")
		sim.Expect(t, "an apply", sim.RowOf(w.Succeed(w.Apply(sim.Service("ann"))), "ann").Outcome, api.Unchanged)
	})
}

func TestAGroupIsPausedAsOneAndAStrangerApart(t *testing.T) {
	run(t, func(t *testing.T, w *sim.DataWorld) {
		w.Ship(sim.Good)
		together := sim.XDrover(`"group": "stack"`)
		w.Succeed(w.Apply(sim.Diarist("ann", together), sim.Diarist("bob", together), sim.Diarist("eve")))
		var pauses []string
		w.Intercept(func(call string, do func() error) error {
			if call == sim.CallSecondPass {
				paused := slices.DeleteFunc([]string{"ann", "bob", "eve"}, func(name string) bool { return w.Container(name).Status != engine.Paused })
				pauses = append(pauses, strings.Join(paused, " and "))
			}
			return do()
		})
		backUp(w)
		sim.Expect(t, "the pauses", strings.Join(pauses, ", "), "ann and bob, eve")
	})
}

func TestABindThatLedIntoAnotherComesBackAsALinkUnlessAFolderIsInTheWay(t *testing.T) {
	for _, inTheWay := range []bool{false, true} {
		run(t, func(t *testing.T, w *sim.DataWorld) {
			w.Begin()
			data, saved := w.Disk("ann")["/data"], backUp(w)
			target := t.TempDir() // the world's paths are not the machine's, so no backup here finds a link by itself
			sim.Must(0, os.CopyFS(target, os.DirFS(data)))
			loseHost(w)
			if inTheWay {
				sim.Must(0, errors.Join(os.MkdirAll(data, 0o755), os.WriteFile(filepath.Join(data, ".gitkeep"), nil, 0o600)))
			}
			staged := sim.Must(supervisor.StageBackup(bytes.NewReader(saved), w.Config.DataDir, nil, false))
			staged.Mounts[slices.IndexFunc(staged.Mounts, func(m archive.Mount) bool { return m.Name == "/srv/ann/data" })].LinkTo = target
			sim.Must(0, staged.Settle())
			sim.Must(store.Restore(staged.Database(), w.Path, staged.Amend))
			w.Boot()
			w.Until("ann runs", func() bool { return w.Runs("ann") })
			to, _ := os.Readlink(data)
			sim.Expect(t, "it is a link", to == target, !inTheWay)
			sim.Expect(t, "what is left undone", strings.Join(w.Status().Backup.Restore, "\n"), "")
		})
	}
}

func TestAnImageThatMayHaveBeenBuiltHereIsSavedUnlessItsRegistryHasIt(t *testing.T) {
	run(t, func(t *testing.T, w *sim.DataWorld) {
		r, built := w.WithRegistry(""), w.Fake.BuildUntold(sim.Image, sim.Good)
		w.Succeed(w.Apply(sim.Service("ann")))
		images := func() int { return len(sim.Must(archive.ReadContents(bytes.NewReader(backUp(w)))).Images) }
		sim.Expect(t, "images, while the registry has it", images(), 0)
		r.Dropped = built
		sim.Expect(t, "images", images(), 1)
	})
}
