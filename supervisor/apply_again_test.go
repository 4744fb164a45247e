package supervisor

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/fleet"
)

// What an apply makes of what has happened since the last one.

func asDryRun(r *api.ApplyRequest) { r.DryRun = true }

func notesOf(op api.Operation, name string) string { return strings.Join(rowOf(op, name).Notes, "\n") }

// failOnN1 leaves a bad release that has failed on the second of three agents.
func failOnN1(w *world) {
	w.deploy(numbered(3)...)
	w.fake.Build(image, broken)
	expect(w.t, "the release", outcomes(w.ended(w.upgradeOnly("n1"))), "n1 rolled_back")
}

func TestAnApplyRetriesABadReleaseOnTheAgentThatItFailedOn(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		failOnN1(w)
		undisturbed := w.untouched("n0", "n2")
		planned := w.succeed(w.applyWith(asDryRun, numbered(3)...))
		expect(t, "the plan's order", finishOrder(planned), "n1 n0 n2")
		expectText(t, notesOf(planned, "n1"), "failed its gate before")
		expectText(t, notesOf(planned, "n0"), "failed", "n1")
		expect(t, "the apply", outcomes(w.ended(w.apply(numbered(3)...))), "n1 rolled_back")
		expect(t, "with keep_going", outcomes(w.ended(w.applyWith(func(r *api.ApplyRequest) { r.KeepGoing = true }, numbered(3)...))),
			"n0 skipped rejected, n1 rolled_back, n2 skipped rejected")
		undisturbed()

		w.intercept(func(call string, do func() error) error { // the cause lay outside the image, and is mended
			for _, c := range w.fake.Containers() {
				if call == "Start" && c.Status == engine.Created {
					w.fake.Behave(c.ID, good)
				}
			}
			return do()
		})
		op := w.succeed(w.apply(numbered(3)...))
		expect(t, "the canary", op.Result.Agents[0].Agent, "n1")
		expect(t, "recreated", op.Result.Recreated, 3)
	})
}

func TestWhileTheAgentThatFailedIsStoppedTheOthersNeedRetry(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		failOnN1(w)
		w.succeed(w.act(api.KindStop, "n1"))
		undisturbed := w.untouched("n0", "n2")
		const want = "n0 skipped rejected, n1 skipped stopped, n2 skipped rejected"
		expect(t, "the plan", outcomes(w.ended(w.applyWith(asDryRun, numbered(3)...))), want)
		op := expectFailure(t, api.GateFailed, w.ended(w.apply(numbered(3)...)))
		expect(t, "the apply", outcomes(op), want)
		expectText(t, op.Error.Message, "n1", "--retry")
		undisturbed()
		expectText(t, outcomes(w.ended(w.applyWith(func(r *api.ApplyRequest) { r.Retry = true }, numbered(3)...))), "n0 rolled_back")
	})
}

func TestADryRunMentionsARollbackThatItWouldUndoOrKeep(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.deploy(service("ann"))
		w.succeed(w.act(api.KindRollback, "ann"))
		expectText(t, notesOf(w.succeed(w.applyWith(asDryRun, service("ann"))), "ann"), "undo that rollback")
		expectText(t, notesOf(w.succeed(w.restartAll(api.RunOptions{DryRun: true})), "ann"), "would keep", "--retry")
	})
}

func TestATakeoversDryRunWarnsOfAnUnhealthyContainer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, good)
		w.dockerRun("ann")
		w.dockerRun("bob")
		w.fake.SetHealth("ann", engine.Unhealthy)
		output := w.container("ann").Probe.Output
		expect(t, "the check says something", output != "", true)
		planned := w.succeed(w.applyWith(func(r *api.ApplyRequest) { r.Takeover, r.DryRun = true, true }, service("ann"), service("bob")))
		expectText(t, notesOf(planned, "ann"), "unhealthy")
		expect(t, "the output", rowOf(planned, "ann").Logs, output)
		expect(t, "of the other", notesOf(planned, "bob"), "")
		row := rowOf(must(w.Operations.Get(viewer, planned.ID)), "ann")
		expect(t, "a viewer reads the output", strings.Contains(fmt.Sprint(row), output), false)
	})
}

func TestAnApplyOfOnlyASettingNamesItOnceAndKeepsTheContainer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		defer w.untouched("ann")()
		file := service("ann", xDrover(`"min_uptime": "9s"`))
		expectText(t, fmt.Sprint(rowOf(w.succeed(w.applyWith(asDryRun, file)), "ann").Changed), "min_uptime")
		expectText(t, fmt.Sprint(rowOf(w.succeed(w.apply(file)), "ann").Changed), "min_uptime")
		expect(t, "changed by the next", len(rowOf(w.succeed(w.apply(file)), "ann").Changed), 0)
	})
}

// keyed is a project in which ann has a host's file as a secret, bob as a read-only bind, and cyd as a writable one.
type keyed struct {
	*world
	path string
}

func deployKeyed(w *world) keyed {
	dir := w.t.TempDir()
	k := keyed{w, filepath.Join(dir, "key")}
	w.fake.OnDisk(dir)
	w.fake.Build(image, good)
	k.replace("old", time.Hour)
	w.succeed(k.apply(false))
	return k
}

func (k keyed) apply(dryRun bool) (api.Operation, error) {
	bind := `"volumes": [{"type": "bind", "source": %q, "target": "/key", "read_only": %v}]`
	services := strings.Join([]string{
		service("ann", withAPI, `"secrets": [{"source": "key"}]`), service("bob", fmt.Sprintf(bind, k.path, true)), service("cyd", fmt.Sprintf(bind, k.path, false)),
	}, ", ")
	file := fmt.Appendf(nil, `{"name": "lab", "services": {%s}, "secrets": {"key": {"file": %q}}}`, services, k.path)
	return k.Fleet.Apply(admin, api.ApplyRequest{Project: file, RunOptions: api.RunOptions{DryRun: dryRun}})
}

// replace moves a file of that age into the key's place.
func (k keyed) replace(text string, age time.Duration) {
	pass(time.Second)
	next, date := k.path+".new", time.Now().Add(-age)
	must(0, os.WriteFile(next, []byte(text), 0o600))
	must(0, os.Chtimes(next, date, date))
	must(0, os.Rename(next, k.path))
	pass(time.Second)
}

const (
	allUnchanged = "ann unchanged, bob unchanged, cyd unchanged"
	keyRestarts  = "ann restarted, bob restarted, cyd unchanged"
)

func TestAnApplyRestartsTheAgentsOfAReplacedFileAfterTheirDrain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		k := deployKeyed(w)
		k.replace("old", 0)
		expect(t, "the same content", outcomes(w.succeed(k.apply(false))), allUnchanged)

		k.replace("new", time.Hour)
		w.crash()
		w.sayBusy("ann")
		undisturbed, id := w.untouched("ann"), w.container("ann").ID
		planned := w.succeed(k.apply(true))
		expect(t, "the plan", outcomes(planned), keyRestarts)
		expectText(t, notesOf(planned, "ann"), "/run/secrets/key", "busy")
		op := must(k.apply(false))
		pass(time.Minute)
		undisturbed()
		w.sayIdle("ann")
		op = w.succeed(op, nil)
		expect(t, "the apply", outcomes(op), keyRestarts)
		expect(t, "its container", w.container("ann").ID, id)
		expect(t, "a digest is shown", strings.Contains(fmt.Sprint(op.Result.Agents), fmt.Sprintf("%.4x", sha256.Sum256([]byte("new")))), false)
		expect(t, "the next", outcomes(w.succeed(k.apply(false))), allUnchanged)
	})
}

func TestACancelledApplyLeavesTheRestartForAFileToTheNext(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		k := deployKeyed(w)
		k.replace("new", 0)
		w.sayBusy("ann")
		undisturbed := w.untouched("ann")
		op := must(k.apply(false))
		pass(time.Minute)
		must(w.Operations.Cancel(admin, op.ID))
		expect(t, "the apply", w.ended(op, nil).State, api.OpCancelled)
		w.sayIdle("ann")
		pass(time.Minute)
		undisturbed()
		expect(t, "the next", outcomes(w.succeed(k.apply(false))), "ann restarted, bob unchanged, cyd unchanged")
	})
}

func TestAnAgentThatStartedAfterItsFileWasReplacedIsNotRestartedAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		k := deployKeyed(w)
		w.succeed(w.act(api.KindRestart, "bob"))
		k.replace("new", 0)
		w.succeed(w.act(api.KindRestart, "ann"))
		expect(t, "the apply", outcomes(w.succeed(k.apply(false))), "ann unchanged, bob restarted, cyd unchanged")
	})
}

func TestWithoutARecordOnlyAFileWrittenSinceTheStartIsACause(t *testing.T) {
	for age, want := range map[time.Duration]string{time.Hour: allUnchanged, -time.Hour: allUnchanged, 0: keyRestarts} {
		inWorld(t, func(t *testing.T, w *world) {
			k := deployKeyed(w)
			for _, name := range []string{"ann", "bob"} {
				must(0, w.db.Update(func(tx *store.Tx) error { return fleet.Forget(tx, name) }))
			}
			k.replace("old", age)
			expect(t, fmt.Sprint("at the age of ", age), outcomes(w.succeed(k.apply(false))), want)
		})
	}
}

func TestAFileThatIsGoneRestartsNothingAndIsMentioned(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		k := deployKeyed(w)
		must(0, os.Remove(k.path))
		op := w.succeed(k.apply(false))
		expect(t, "the apply", outcomes(op), allUnchanged)
		expectText(t, notesOf(op, "ann"), "cannot be read")
	})
}
