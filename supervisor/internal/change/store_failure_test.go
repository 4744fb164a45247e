package change_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestWithoutTheStoreAStartRecreatesAnAgentThatHasItsOwnToken(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		w.Succeed(w.Act(api.KindStop, "ann"))
		rebuilt := w.Fake.Build(sim.Image, sim.Good)
		defer storetest.Break(t, w.Path)()

		op := w.Succeed(w.Act(api.KindStart, "ann"))
		sim.Expect(t, "degraded", op.Degraded, true)
		w.WantRunning("ann", rebuilt)
		w.SayBusy("ann")
		sim.Expect(t, "busy", w.Agent("ann").Busy, true)
		w.SayIdle("ann")
		sim.Expect(t, "busy", w.Agent("ann").Busy, false)
	})
}

func TestWithoutTheStoreConcurrentStartsStillMakeOneContainer(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Succeed(w.Act(api.KindStop, "ann"))
		w.Fake.Build(sim.Image, sim.Good)
		defer storetest.Break(t, w.Path)()
		startSixteenTimes(t, w, "ann")
	})
}

func TestWithoutTheStoreHealingHaltAndResumeStillWork(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		defer storetest.Break(t, w.Path)()
		w.Fake.Remove("ann")
		sim.Pass(5 * time.Second)
		sim.Expect(t, "healed", w.Runs("ann"), true)
		sim.Expect(t, "the halt is degraded", w.Succeed(w.Fleet.Halt(sim.Admin)).Degraded, true)
		sim.Expect(t, "it runs in the halt", w.Runs("ann"), false)
		sim.Expect(t, "the resume is degraded", w.Succeed(w.Fleet.Resume(sim.Admin)).Degraded, true)
		sim.Expect(t, "it runs again", w.Runs("ann"), true)
	})
}

func TestAHaltThatCannotBeStoredOutlastsACrashUntilItsResume(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Config.DataDir = filepath.Dir(w.Path)
		w.Crash()
		w.Deploy(sim.Service("ann"))
		mend := storetest.Break(t, w.Path)
		w.Succeed(w.Fleet.Halt(sim.Admin))
		w.Kill()
		mend()
		w.Boot()
		sim.Pass(time.Minute)
		sim.Expect(t, "it runs in the halt", w.Runs("ann"), false)
		w.Succeed(w.Fleet.Resume(sim.Admin))
		w.Crash()
		sim.Pass(time.Minute)
		sim.Expect(t, "it runs after the resume", w.Runs("ann"), true)
	})
}

func TestWhatExistsOnlyInTheStoreIsRefusedBeforeAnythingStops(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.XDrover(`"prompt": ["/agent", "cat"]`)))
		defer w.Untouched("ann")()
		mend := storetest.Break(t, w.Path)
		for _, err := range []error{
			sim.ErrOf(w.Locks.Acquire(context.Background(), sim.Operator, api.AcquireRequest{Key: "deploy"})),
			sim.ErrOf(w.Apply(sim.Service("ann", sim.Environment("new")))),
			sim.ErrOf(w.Agents.Put(sim.Admin, "ann", []byte(`{"image": "other"}`))),
			sim.ErrOf(w.RestartAll(sim.OneByOne)),
			sim.ErrOf(w.Messages.Send(sim.Admin, "ann", "hello", false)),
		} {
			sim.ExpectRefusal(t, api.StoreUnavailable, err)
		}
		mend()
		sim.Pass(5 * time.Second)
		sim.Expect(t, "leases", w.Locks.Count(), 0)
	})
}

func TestWhenTheStoreIsBackWhatWaitedIsStoredInOrder(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob"))
		head := w.Audit.Head()
		mend := storetest.Break(t, w.Path)
		w.Succeed(w.Act(api.KindStop, "ann"))
		w.Succeed(w.Act(api.KindStart, "ann"))
		last := w.Succeed(w.Act(api.KindStop, "bob"))
		sim.Expect(t, "the store is shown as well", w.Status().Store.OK, false)
		mend()
		sim.Pass(2 * time.Second)
		w.Crash()

		var history []string
		for _, entry := range w.Entries(api.AuditQuery{After: head, Actor: sim.Admin.Name}) {
			history = append(history, entry.Agent+" "+entry.Outcome)
			sim.Expect(t, "audited as degraded", entry.Details.Degraded, true)
		}
		sim.Expect(t, "history", strings.Join(history, ", "), "ann stopped, ann started, bob stopped")
		sim.Expect(t, "the outage", w.Audited("", api.ActionStore), "unavailable available")
		sim.Expect(t, "ann's desired state", w.Agent("ann").Desired, api.StateRunning)
		sim.Expect(t, "bob's desired state", w.Agent("bob").Desired, api.StateStopped)
		sim.Expect(t, "the stored operation is degraded", w.Current(last).Degraded, true)
	})
}

func TestARestoreFailsTheOperationsThatItsBackupHoldsAsUnfinished(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		defer w.Untouched("ann")()
		w.SayBusy("ann")
		unfinished := []api.Operation{sim.Must(w.Act(api.KindRestart, "ann")), sim.Must(w.RestartAll(sim.OneByOne))}
		sim.Pass(time.Second)
		backup := sim.Must(os.Create(filepath.Join(t.TempDir(), "backup.db")))
		if err := w.DB.Backup(backup); err != nil || backup.Close() != nil {
			t.Fatal("no backup:", err)
		}
		w.Terminate()
		sim.Must(store.Restore(backup.Name(), w.Path))
		w.Boot()

		for _, op := range unfinished {
			sim.ExpectText(t, sim.ExpectFailure(t, api.Expired, w.Current(op)).Error.Message, "backup")
		}
		w.SayIdle("ann")
		w.Crash()
		sim.Pass(time.Minute)
		sim.Expect(t, "restores audited", w.Audited("", api.ActionRestore), "succeeded")
	})
}

func TestARestoreTakesNoAgentBackToAnOlderImage(t *testing.T) {
	for _, more := range [][]string{nil, {sim.Environment("new")}} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			w.Fake.Build(sim.Image+":1", sim.Good)
			newer, first := w.Fake.Build(sim.Image+":2", sim.Good), sim.Service("ann", sim.Tagged("1"))
			w.Succeed(w.Apply(first))
			backup := sim.Must(os.Create(filepath.Join(t.TempDir(), "backup.db")))
			sim.Must(0, errors.Join(w.DB.Backup(backup), backup.Close()))
			second := sim.Service("ann", append(more, sim.Tagged("2"))...)
			w.Succeed(w.Apply(second))
			w.Terminate()
			sim.Must(store.Restore(backup.Name(), w.Path))
			w.Boot()
			sim.Pass(time.Minute)
			sim.Expect(t, "a probation would lead back", w.Agent("ann").ProbationUntil != nil, false)

			w.Fake.Remove("ann")
			sim.Pass(time.Minute)
			w.WantRunning("ann", newer)
			w.Succeed(w.Act(api.KindRestart, "ann"))
			w.WantRunning("ann", newer)
			for _, file := range []string{first, second} { // with the first, it had followed a release
				w.Succeed(w.Apply(file))
				w.WantRunning("ann", newer)
			}
		})
	}
}

func TestAnApplyThatLosesTheStoreStopsNoAgentWhoseSpecItCannotKeep(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob"))
		defer w.Untouched("bob")()
		reached := w.Before("Start", func() {})
		op := sim.Must(w.ApplyWith(func(r *api.ApplyRequest) { r.Parallel = 1 }, sim.Service("ann", sim.Environment("new")), sim.Service("bob", sim.Environment("new"))))
		<-reached
		defer storetest.Break(t, w.Path)()
		sim.Expect(t, "the run", sim.Outcomes(sim.ExpectFailure(t, api.StoreUnavailable, w.Ended(op, nil))), "ann recreated config_drift, bob failed")
	})
}
