package fleet_test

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
	"github.com/drover/drover/supervisor/internal/sim"
)

// What an apply makes of what has happened since the last one.

func asDryRun(r *api.ApplyRequest) { r.DryRun = true }

// failOnN1 leaves a bad release that has failed on the second of three agents.
func failOnN1(w *sim.World) {
	w.Deploy(sim.Numbered(3)...)
	w.Fake.Build(sim.Image, sim.Broken)
	sim.Expect(w.T, "the release", sim.Outcomes(w.Ended(upgradeOnly(w, "n1"))), "n1 rolled_back")
}

func TestAnApplyRetriesABadReleaseOnTheAgentThatItFailedOn(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		failOnN1(w)
		undisturbed := w.Untouched("n0", "n2")
		planned := w.Succeed(w.ApplyWith(asDryRun, sim.Numbered(3)...))
		sim.Expect(t, "the plan's order", sim.FinishOrder(planned), "n1 n0 n2")
		sim.ExpectText(t, sim.NotesOf(planned, "n1"), "failed its gate before")
		sim.ExpectText(t, sim.NotesOf(planned, "n0"), "failed", "n1")
		sim.Expect(t, "the apply", sim.Outcomes(w.Ended(w.Apply(sim.Numbered(3)...))), "n1 rolled_back")
		sim.Expect(t, "with keep_going", sim.Outcomes(w.Ended(w.ApplyWith(func(r *api.ApplyRequest) { r.KeepGoing = true }, sim.Numbered(3)...))),
			"n0 skipped rejected, n1 rolled_back, n2 skipped rejected")
		undisturbed()

		w.Intercept(func(call string, do func() error) error { // the cause lay outside the image, and is mended
			for _, c := range w.Fake.Containers() {
				if call == "Start" && c.Status == engine.Created {
					w.Fake.Behave(c.ID, sim.Good)
				}
			}
			return do()
		})
		op := w.Succeed(w.Apply(sim.Numbered(3)...))
		sim.Expect(t, "the canary", op.Result.Agents[0].Agent, "n1")
		sim.Expect(t, "recreated", op.Result.Recreated, 3)
	})
}

func TestWhileTheAgentThatFailedIsStoppedTheOthersNeedRetry(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		failOnN1(w)
		w.Succeed(w.Act(api.KindStop, "n1"))
		undisturbed := w.Untouched("n0", "n2")
		const want = "n0 skipped rejected, n1 skipped stopped, n2 skipped rejected"
		sim.Expect(t, "the plan", sim.Outcomes(w.Ended(w.ApplyWith(asDryRun, sim.Numbered(3)...))), want)
		op := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Apply(sim.Numbered(3)...)))
		sim.Expect(t, "the apply", sim.Outcomes(op), want)
		sim.ExpectText(t, op.Error.Message, "n1", "--retry")
		undisturbed()
		sim.ExpectText(t, sim.Outcomes(w.Ended(w.ApplyWith(func(r *api.ApplyRequest) { r.Retry = true }, sim.Numbered(3)...))), "n0 rolled_back")
	})
}

func TestADryRunMentionsARollbackThatItWouldUndoOrKeep(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Deploy(sim.Service("ann"))
		w.Succeed(w.Act(api.KindRollback, "ann"))
		sim.ExpectText(t, sim.NotesOf(w.Succeed(w.ApplyWith(asDryRun, sim.Service("ann"))), "ann"), "does not take", "--retry")
		withRetry := func(r *api.ApplyRequest) { r.DryRun, r.Retry = true, true }
		sim.ExpectText(t, sim.NotesOf(w.Succeed(w.ApplyWith(withRetry, sim.Service("ann"))), "ann"), "undo that rollback")
		sim.ExpectText(t, sim.NotesOf(w.Succeed(w.RestartAll(api.RunOptions{DryRun: true})), "ann"), "would keep", "--retry")
	})
}

func TestATakeoversDryRunWarnsOfAnUnhealthyContainer(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, sim.Good)
		w.DockerRun("ann")
		w.DockerRun("bob")
		w.Fake.SetHealth("ann", engine.Unhealthy)
		output := w.Container("ann").Probe.Output
		sim.Expect(t, "the check says something", output != "", true)
		planned := w.Succeed(w.ApplyWith(func(r *api.ApplyRequest) { r.Takeover, r.DryRun = true, true }, sim.Service("ann"), sim.Service("bob")))
		sim.ExpectText(t, sim.NotesOf(planned, "ann"), "unhealthy")
		sim.Expect(t, "the output", sim.RowOf(planned, "ann").Logs, output)
		sim.Expect(t, "of the other", sim.NotesOf(planned, "bob"), "")
		row := sim.RowOf(sim.Must(w.Operations.Get(sim.Viewer, planned.ID)), "ann")
		sim.Expect(t, "a viewer reads the output", strings.Contains(fmt.Sprint(row), output), false)
	})
}

func TestAnApplyOfOnlyASettingNamesItOnceAndKeepsTheContainer(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		defer w.Untouched("ann")()
		file := sim.Service("ann", sim.XDrover(`"min_uptime": "9s"`))
		sim.ExpectText(t, fmt.Sprint(sim.RowOf(w.Succeed(w.ApplyWith(asDryRun, file)), "ann").Changed), "min_uptime")
		sim.ExpectText(t, fmt.Sprint(sim.RowOf(w.Succeed(w.Apply(file)), "ann").Changed), "min_uptime")
		sim.Expect(t, "changed by the next", len(sim.RowOf(w.Succeed(w.Apply(file)), "ann").Changed), 0)
	})
}

// keyed is a project in which ann has a host's file as a secret, bob as a read-only bind, and cyd as a writable one.
type keyed struct {
	*sim.World
	path string
}

func deployKeyed(w *sim.World) keyed {
	dir := w.T.TempDir()
	k := keyed{w, filepath.Join(dir, "key")}
	w.Fake.OnDisk(dir)
	w.Fake.Build(sim.Image, sim.Good)
	k.replace("old", time.Hour)
	w.Succeed(k.apply(false))
	return k
}

func (k keyed) apply(dryRun bool) (api.Operation, error) {
	bind := `"volumes": [{"type": "bind", "source": %q, "target": "/key", "read_only": %v}]`
	services := strings.Join([]string{
		sim.Service("ann", sim.WithAPI, `"secrets": [{"source": "key"}]`), sim.Service("bob", fmt.Sprintf(bind, k.path, true)), sim.Service("cyd", fmt.Sprintf(bind, k.path, false)),
	}, ", ")
	file := fmt.Appendf(nil, `{"name": "lab", "services": {%s}, "secrets": {"key": {"file": %q}}}`, services, k.path)
	return k.Fleet.Apply(sim.Admin, api.ApplyRequest{Project: file, RunOptions: api.RunOptions{DryRun: dryRun}})
}

// replace moves a file of that age into the key's place.
func (k keyed) replace(text string, age time.Duration) {
	sim.Pass(time.Second)
	next, date := k.path+".new", time.Now().Add(-age)
	sim.Must(0, os.WriteFile(next, []byte(text), 0o600))
	sim.Must(0, os.Chtimes(next, date, date))
	sim.Must(0, os.Rename(next, k.path))
	sim.Pass(time.Second)
}

const (
	allUnchanged = "ann unchanged, bob unchanged, cyd unchanged"
	keyRestarts  = "ann restarted, bob restarted, cyd unchanged"
)

func TestAnApplyRestartsTheAgentsOfAReplacedFileAfterTheirDrain(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		k := deployKeyed(w)
		k.replace("old", 0)
		sim.Expect(t, "the same content", sim.Outcomes(w.Succeed(k.apply(false))), allUnchanged)

		k.replace("new", time.Hour)
		w.Crash()
		w.SayBusy("ann")
		undisturbed, id := w.Untouched("ann"), w.Container("ann").ID
		planned := w.Succeed(k.apply(true))
		sim.Expect(t, "the plan", sim.Outcomes(planned), keyRestarts)
		sim.ExpectText(t, sim.NotesOf(planned, "ann"), "/run/secrets/key", "busy")
		op := sim.Must(k.apply(false))
		sim.Pass(time.Minute)
		undisturbed()
		w.SayIdle("ann")
		op = w.Succeed(op, nil)
		sim.Expect(t, "the apply", sim.Outcomes(op), keyRestarts)
		sim.Expect(t, "its container", w.Container("ann").ID, id)
		sim.Expect(t, "a digest is shown", strings.Contains(fmt.Sprint(op.Result.Agents), fmt.Sprintf("%.4x", sha256.Sum256([]byte("new")))), false)
		sim.Expect(t, "the next", sim.Outcomes(w.Succeed(k.apply(false))), allUnchanged)
	})
}

func TestACancelledApplyLeavesTheRestartForAFileToTheNext(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		k := deployKeyed(w)
		k.replace("new", 0)
		w.SayBusy("ann")
		undisturbed := w.Untouched("ann")
		op := sim.Must(k.apply(false))
		sim.Pass(time.Minute)
		sim.Must(w.Operations.Cancel(sim.Admin, op.ID))
		sim.Expect(t, "the apply", w.Ended(op, nil).State, api.OpCancelled)
		w.SayIdle("ann")
		sim.Pass(time.Minute)
		undisturbed()
		sim.Expect(t, "the next", sim.Outcomes(w.Succeed(k.apply(false))), "ann restarted, bob unchanged, cyd unchanged")
	})
}

func TestAnAgentThatStartedAfterItsFileWasReplacedIsNotRestartedAgain(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		k := deployKeyed(w)
		w.Succeed(w.Act(api.KindRestart, "bob"))
		k.replace("new", 0)
		w.Succeed(w.Act(api.KindRestart, "ann"))
		sim.Expect(t, "the apply", sim.Outcomes(w.Succeed(k.apply(false))), "ann unchanged, bob restarted, cyd unchanged")
	})
}

func TestWithoutARecordOnlyAFileWrittenSinceTheStartIsACause(t *testing.T) {
	for age, want := range map[time.Duration]string{time.Hour: allUnchanged, -time.Hour: allUnchanged, 0: keyRestarts} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			k := deployKeyed(w)
			for _, name := range []string{"ann", "bob"} {
				sim.Must(0, w.DB.Update(func(tx *store.Tx) error { return fleet.Forget(tx, name) }))
			}
			k.replace("old", age)
			sim.Expect(t, fmt.Sprint("at the age of ", age), sim.Outcomes(w.Succeed(k.apply(false))), want)
		})
	}
}

func TestAFileThatIsGoneRestartsNothingAndIsMentioned(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		k := deployKeyed(w)
		sim.Must(0, os.Remove(k.path))
		op := w.Succeed(k.apply(false))
		sim.Expect(t, "the apply", sim.Outcomes(op), allUnchanged)
		sim.ExpectText(t, sim.NotesOf(op, "ann"), "cannot be read")
	})
}

func TestADryRunGivesTheRunsReasonForAnAgentThatTwoThingsHoldBack(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		services := []string{sim.Service("n1"), sim.Service("n2", sim.DependsOn("n1", "service_started"))}
		w.Deploy(services...)
		w.Fake.Build(sim.Image, sim.Broken)
		w.Ended(upgradeOnly(w, "n1"))
		w.Succeed(w.Act(api.KindStop, "n1"))
		planned := w.Ended(w.ApplyWith(asDryRun, services...))
		sim.Expect(t, "the plan", sim.Outcomes(planned), sim.Outcomes(w.Ended(w.Apply(services...))))
	})
}

func TestANewAgentTriesAnImageThatFailedElsewhereEvenAfterACrash(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		failOnN1(w)
		w.Before("Create", w.Die) // its record is stored by then
		op := sim.Must(w.Apply(sim.Service("ann")))
		sim.Pass(time.Second)
		w.Crash()
		sim.Expect(t, "the apply", sim.Outcomes(w.Ended(op, nil)), "ann failed")
	})
}

func TestATagThatMovesJustBeforeACreateBringsNoImageThatNobodyChose(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		chosen := w.Container("ann").ImageID
		w.Before("Create", func() { w.Fake.Build(sim.Image, sim.Good) })
		w.Succeed(w.Apply(sim.Service("ann", sim.Environment("new"))))
		w.WantRunning("ann", chosen)
	})
}
