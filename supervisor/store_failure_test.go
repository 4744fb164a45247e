package supervisor

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/storetest"
	"github.com/drover/drover/store"
)

func TestWithoutTheStoreAStartRecreatesAnAgentThatHasItsOwnToken(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		w.succeed(w.act(api.KindStop, "ann"))
		rebuilt := w.fake.Build(image, good)
		defer storetest.Break(t, w.path)()

		op := w.succeed(w.act(api.KindStart, "ann"))
		expect(t, "degraded", op.Degraded, true)
		w.wantRunning("ann", rebuilt)
		w.sayBusy("ann")
		expect(t, "busy", w.agent("ann").Busy, true)
		w.sayIdle("ann")
		expect(t, "busy", w.agent("ann").Busy, false)
	})
}

func TestWithoutTheStoreConcurrentStartsStillMakeOneContainer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.succeed(w.act(api.KindStop, "ann"))
		w.fake.Build(image, good)
		defer storetest.Break(t, w.path)()
		startSixteenTimes(t, w, "ann")
	})
}

func TestWithoutTheStoreHealingHaltAndResumeStillWork(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		defer storetest.Break(t, w.path)()
		w.fake.Remove("ann")
		pass(5 * time.Second)
		expect(t, "healed", w.runs("ann"), true)
		expect(t, "the halt is degraded", w.succeed(w.Halt.Halt(admin)).Degraded, true)
		expect(t, "it runs in the halt", w.runs("ann"), false)
		expect(t, "the resume is degraded", w.succeed(w.Halt.Resume(admin)).Degraded, true)
		expect(t, "it runs again", w.runs("ann"), true)
	})
}

func TestWhatExistsOnlyInTheStoreIsRefusedBeforeAnythingStops(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", xDrover(`"prompt": ["/agent", "cat"]`)))
		defer w.untouched("ann")()
		mend := storetest.Break(t, w.path)
		for _, err := range []error{
			errOf(w.locks.Acquire(context.Background(), operator, api.AcquireRequest{Key: "deploy"})),
			errOf(w.apply(service("ann", environment("new")))),
			errOf(w.Agents.Put(admin, "ann", []byte(`{"image": "other"}`))),
			errOf(w.restartAll(oneByOne)),
			errOf(w.Messages.Send(admin, "ann", "hello", false)),
		} {
			expectRefusal(t, api.StoreUnavailable, err)
		}
		mend()
		pass(5 * time.Second)
		expect(t, "leases", w.locks.Count(), 0)
	})
}

func TestWhenTheStoreIsBackWhatWaitedIsStoredInOrder(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob"))
		head := w.audit.Head()
		mend := storetest.Break(t, w.path)
		w.succeed(w.act(api.KindStop, "ann"))
		w.succeed(w.act(api.KindStart, "ann"))
		last := w.succeed(w.act(api.KindStop, "bob"))
		expect(t, "the store is shown as well", w.Status().Store.OK, false)
		mend()
		pass(2 * time.Second)
		w.crash()

		var history []string
		for _, entry := range w.entries(api.AuditQuery{After: head, Actor: admin.Name}) {
			history = append(history, entry.Agent+" "+entry.Outcome)
			expect(t, "audited as degraded", entry.Details.Degraded, true)
		}
		expect(t, "history", strings.Join(history, ", "), "ann stopped, ann started, bob stopped")
		expect(t, "the outage", w.audited("", api.ActionStore), "unavailable available")
		expect(t, "ann's desired state", w.agent("ann").Desired, api.StateRunning)
		expect(t, "bob's desired state", w.agent("bob").Desired, api.StateStopped)
		expect(t, "the stored operation is degraded", w.current(last).Degraded, true)
	})
}

func TestARestoreFailsTheOperationsThatItsBackupHoldsAsUnfinished(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		defer w.untouched("ann")()
		w.sayBusy("ann")
		unfinished := []api.Operation{must(w.act(api.KindRestart, "ann")), must(w.restartAll(oneByOne))}
		pass(time.Second)
		backup := must(os.Create(filepath.Join(t.TempDir(), "backup.db")))
		if err := w.db.Backup(backup); err != nil || backup.Close() != nil {
			t.Fatal("no backup:", err)
		}
		w.terminate()
		must(store.Restore(backup.Name(), w.path))
		w.boot()

		for _, op := range unfinished {
			expectText(t, expectFailure(t, api.Expired, w.current(op)).Error.Message, "backup")
		}
		w.sayIdle("ann")
		w.crash()
		pass(time.Minute)
		expect(t, "restores audited", w.audited("", api.ActionRestore), "succeeded")
	})
}

func TestAnApplyThatLosesTheStoreStopsNoAgentWhoseSpecItCannotKeep(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob"))
		defer w.untouched("bob")()
		reached := w.before("Start", func() {})
		op := must(w.applyWith(func(r *api.ApplyRequest) { r.Parallel = 1 }, service("ann", environment("new")), service("bob", environment("new"))))
		<-reached
		defer storetest.Break(t, w.path)()
		expect(t, "the run", outcomes(expectFailure(t, api.StoreUnavailable, w.ended(op, nil))), "ann recreated config_drift, bob failed")
	})
}
