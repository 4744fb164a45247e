package checkpoints_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/sim"
)

// Each test of this file fails if one rule of the record is dropped. The rules on a dead drover's worker and on a lone
// container that looks stopped are tested with the rest of recovery.

var slowGate = sim.XDrover(`"checkpoint": true`, `"min_uptime": "30s"`)

// killInGate kills drover while ann's new release is on trial, and returns that container.
func killInGate(w *sim.DataWorld) (api.Operation, engine.Container) {
	op := sim.Must(w.Upgrade())
	w.Until("the new release runs", func() bool { return strings.Contains(w.Diary("ann"), "v2") })
	sim.Pass(time.Second)
	w.Kill()
	return op, w.Container("ann")
}

func TestANewContainerHasNoRestartPolicyUntilItIsKept(t *testing.T) {
	for _, checkpoint := range []string{"true", "false"} {
		sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
			w.Begin(sim.XDrover(`"checkpoint": `+checkpoint, `"min_uptime": "30s"`), `"restart": "always"`)
			next := w.Ship(sim.Good)
			op, _ := killInGate(w)
			w.Fake.Reboot()
			sim.Expect(t, "containers that the engine has started", w.CountRunning(), 0)
			if checkpoint == "false" {
				w.Forget()
			}
			w.Boot()
			w.Succeed(op, nil)
			w.WantRunning("ann", next)
			sim.Expect(t, "its policy in the end", w.Container("ann").Policy, "unless-stopped")
		})
	}
}

func TestAMigrationThatWasCutIsRewoundAndNotResumed(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin(slowGate)
		w.Ship(sim.Good)
		op, cut := killInGate(w)
		w.Fake.PowerCut()
		w.Fake.Up()
		w.Boot()
		w.Succeed(op, nil)
		sim.Expect(t, "the data has what the cut one wrote", strings.Contains(w.Diary("ann"), cut.ID[:4]+"; v2"), false)
		sim.Expect(t, "the times that the release has migrated this data", strings.Count(w.Diary("ann"), "v2"), 1)
	})
}

func TestAMigrationIsRewoundEvenIfAPowerCutMadeTheEngineForgetItsStart(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin()
		next := w.Ship(sim.Good)
		op := w.DieAfter("Rename", 2, w.Upgrade) // the start comes next
		looksNew := w.Container("ann")
		sim.Expect(t, "its image", looksNew.ImageID, next)
		w.Fake.Reboot()
		w.Boot()
		w.Succeed(op, nil)
		w.WantRunning("ann", next)
		sim.Expect(t, "it was started on the data as it was found", w.Container("ann").ID == looksNew.ID, false)
	})
}

func TestAReleaseThatStillRunsIsNotRewoundForACrashOfDrover(t *testing.T) {
	for _, away := range []time.Duration{time.Second, 24 * time.Hour} {
		sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
			w.Begin(slowGate)
			w.Ship(sim.Good)
			op, onTrial := killInGate(w)
			w.Note("ann", "real work")
			sim.Pass(away)
			w.Boot()
			w.Succeed(op, nil)
			sim.Expect(t, "its start", w.Container("ann").StartedAt, onTrial.StartedAt)
			sim.ExpectText(t, w.Diary("ann"), "real work")
		})
	}
}

func TestARewindStopsTheDatabaseEvenIfItLooksStopped(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		w.Ship(sim.Broken)
		op := w.DieAfter(sim.CallSave, 1, w.Upgrade)
		var late sync.Once
		w.Intercept(func(call string, do func() error) error {
			if call == "Stop" { // recovery has looked by now
				late.Do(func() { sim.Expect(t, "the late start", w.Fake.Start("db"), nil) })
			}
			return do()
		})
		w.Boot()
		sim.ExpectFailure(t, api.GateFailed, w.Ended(op, nil)) // the world fails a restore beside a running member
	})
}

// phasesAt returns the record's phases at those calls, in a line.
func phasesAt(w *sim.DataWorld, calls ...string) func() string {
	var seen sim.SyncBuffer
	w.Intercept(func(call string, do func() error) error {
		if phase := w.Record("ann").Phase; slices.Contains(calls, call) && phase != "" {
			sim.Must(fmt.Fprintf(&seen, "%s in %s; ", strings.TrimPrefix(call, sim.InWorker), phase))
		}
		return do()
	})
	return seen.String
}

func TestNewComesAfterTheSaveAndRewindBeforeALoadsFirstWrite(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		id := beginWithCheckpoint(w)
		phases := phasesAt(w, sim.CallCommit, sim.CallHalfRestore, "Start")
		w.Succeed(w.Restore("ann", id))
		sim.Expect(t, "the phases", phases(), "commit in old; half restore in restoring; Start in new; ")
	})
}

func TestOldComesBeforeAnOldContainerStarts(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin()
		w.Ship(sim.Broken)
		phases := phasesAt(w, "Start", sim.CallRestore)
		w.Ended(w.Upgrade())
		sim.Expect(t, "the phases", phases(), "Start in new; restore in restoring; Start in old; ")
	})
}

func TestKeptComesAfterTheSyncAndBeforeAnOldContainerIsRemoved(t *testing.T) {
	sim.RunWithData(t, func(t *testing.T, w *sim.DataWorld) {
		w.Begin(`"restart": "always"`)
		w.Ship(sim.Good)
		phases := phasesAt(w, sim.CallSync, "SetPolicy", "Remove")
		w.Succeed(w.Upgrade())
		sim.Expect(t, "the phases", phases(), "sync in new; SetPolicy in kept; Remove in kept; ")
	})
}
