package fleet_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestABrokenImageDisturbsOnlyTheCanary(t *testing.T) {
	for name, c := range map[string]struct {
		options api.RunOptions
		want    string
		stopped api.StopReason
	}{
		"by default":      {want: "n0 rolled_back", stopped: api.StopAgentFailed},
		"with keep_going": {options: api.RunOptions{KeepGoing: true}, want: "n0 rolled_back, n1 skipped rejected, n2 skipped rejected"},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Numbered(3)...)
				defer w.Untouched("n1", "n2")()
				w.Fake.Build(sim.Image, enginetest.Behaviour{Exits: true, ExitCode: 1, ExitAfter: 4 * time.Second})
				op := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.UpgradeWith(c.options)))
				sim.Expect(t, "the run", sim.Outcomes(op), c.want)
				sim.Expect(t, "stopped_early", sim.StoppedEarly(op.Result.Counts), c.stopped)
				sim.Expect(t, "the next upgrade", w.Ended(w.Upgrade()).Result.Skipped, 3)
			})
		})
	}
}

func TestWhenTheCanaryIsSkippedTheNextTakesItsRole(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(append(sim.Numbered(3), sim.Service("ann", sim.XDrover(`"pinned": true`)), sim.Service("bob"))...)
		w.Succeed(w.Act(api.KindStop, "bob"))
		defer w.Untouched("ann", "n1", "n2")()
		w.Fake.Build(sim.Image, sim.Broken)
		sim.Expect(t, "the run", sim.Outcomes(w.Ended(w.Upgrade())), "ann skipped pinned, bob skipped stopped, n0 rolled_back")
	})
}

func TestKeepGoingCarriesOnPastAFailure(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build("example/other", sim.Good)
		w.Deploy(sim.Service("ann", `"image": "example/other"`), sim.Service("bob"))
		w.Fake.Build("example/other", sim.Broken)
		w.Fake.Build(sim.Image, sim.Good)
		op := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.UpgradeWith(api.RunOptions{Parallel: 1, KeepGoing: true})))
		sim.Expect(t, "the run", sim.Outcomes(op), "ann rolled_back, bob recreated image_drift")
		sim.Expect(t, "counts", op.Result.Counts, api.Counts{Total: 2, Processed: 2, Successes: 1, Failures: 1, Recreated: 1})
	})
}

func TestAnAgentThatComesBackAfterAFailureLetsNoOtherBegin(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build("example/other", sim.Good)
		w.Deploy(sim.Service("ann", `"image": "example/other"`, sim.XDrover(`"min_uptime": "1m"`)), sim.Service("bob"))
		defer w.Untouched("bob")()
		w.Fake.Build("example/other", sim.Broken)
		w.Fake.Build(sim.Image, sim.Good)
		sim.Expect(t, "the run", sim.Outcomes(w.Ended(w.UpgradeWith(api.RunOptions{Parallel: 1}))), "ann rolled_back")
	})
}

func TestAtMostParallelAgentsAreDownAndMinUptimeIsWatchedOffSlot(t *testing.T) {
	for parallel, want := range map[int]int{0: fleet.DefaultParallel, 2: 2} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			w.Deploy(sim.Numbered(9, sim.XDrover(`"min_uptime": "1m"`))...)
			w.Fake.Build(sim.Image, sim.Good)
			var most atomic.Int32
			w.Intercept(func(call string, do func() error) error {
				if call != "Start" {
					return do()
				}
				time.Sleep(time.Second)
				down := int32(9)
				for _, c := range w.Fake.Containers() {
					if c.Up() {
						down--
					}
				}
				for was := most.Load(); down > was && !most.CompareAndSwap(was, down); {
					was = most.Load()
				}
				return do()
			})
			op := w.Succeed(w.UpgradeWith(api.RunOptions{Parallel: parallel}))
			sim.Expect(t, "down at once", int(most.Load()), want)
			sim.Expect(t, "min_uptimes waited for", op.FinishedAt.Sub(op.CreatedAt)/time.Minute, 2)
		})
	}
}

func TestARunTakesIdleAgentsFirstAndBusyOnesDrainTogether(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Numbered(4, sim.WithAPI)...)
		w.SayBusy("n0")
		w.SayBusy("n1")
		op := sim.Must(w.RestartAll(sim.OneByOne))
		sim.Pass(time.Minute)
		sim.Expect(t, "so far", sim.FinishOrder(w.Current(op)), "n2 n3")
		w.SayIdle("n1")
		sim.Pass(time.Minute)
		w.SayIdle("n0")
		sim.Expect(t, "the order", sim.FinishOrder(w.Succeed(op, nil)), "n2 n3 n1 n0")
	})
}

func TestAnAgentThatStaysBusyIsSkippedAndTheRunIsOnlyPartlyDone(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI), sim.Service("bob"), sim.Service("cyd", sim.DependsOn("bob", "service_started")))
		defer w.Untouched("ann")()
		w.SayBusy("ann")
		op := sim.ExpectFailure(t, api.Busy, w.Ended(w.RestartAll(sim.OneByOne)))
		sim.Expect(t, "the run", sim.Outcomes(op), "ann skipped busy, bob restarted, cyd restarted")
		sim.Expect(t, "stopped_early", sim.StoppedEarly(op.Result.Counts), "")
	})
}

func TestARunReadsEachAgentAgainAtItsTurn(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Numbered(3)...)
		w.Fake.Behave("n0", sim.Lingering)
		op := sim.Must(w.RestartAll(sim.OneByOne))
		sim.Pass(time.Second)
		w.Succeed(w.Act(api.KindStop, "n1"))
		w.Succeed(w.Agents.Delete(sim.Admin, "n2", api.DeleteRequest{}))
		sim.Expect(t, "the run", sim.Outcomes(w.Succeed(op, nil)), "n0 restarted, n1 skipped stopped, n2 skipped deleted")
		sim.Expect(t, "n1 runs", w.Runs("n1"), false)
	})
}

func TestACancelledRunFinishesTheAgentThatItHasBegunAndNoOther(t *testing.T) {
	for name, crashes := range map[string]bool{"at once": false, "across a crash": true} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"), sim.Service("bob"))
				defer w.Untouched("bob")()
				rebuilt := w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, ReadyAfter: 10 * time.Second})
				op := sim.Must(w.Upgrade())
				sim.Pass(2 * time.Second)
				sim.Must(w.Operations.Cancel(sim.Operator, op.ID))
				if crashes {
					w.Crash()
				}
				op = w.Ended(op, nil)
				sim.Expect(t, "state", op.State, api.OpCancelled)
				sim.Expect(t, "stopped_early", sim.StoppedEarly(op.Result.Counts), api.StopCancelled)
				sim.Expect(t, "the run", sim.Outcomes(op), "ann recreated image_drift")
				w.WantRunning("ann", rebuilt)
				sim.ExpectRefusal(t, api.NotCancellable, sim.ErrOf(w.Operations.Cancel(sim.Operator, op.ID)))
			})
		})
	}
}

func TestAPullThatFailsStopsNothing(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Publish("example/remote", sim.Good)
		w.Deploy(sim.Service("ann"), sim.Service("bob", `"image": "example/remote"`))
		defer w.Untouched("ann", "bob")()
		w.Instead("Pull", 1, func(func() error) error { return api.Errorf(api.PullFailed, "a layer is missing") })
		op := sim.ExpectFailure(t, api.PullFailed, w.Ended(w.Fleet.Restart(sim.Admin, api.FleetRequest{Pull: true})))
		sim.Expect(t, "the run", sim.Outcomes(op), "bob failed")
	})
}

func TestAPullUsesTheRequestsLoginAndSparesImagesBuiltHere(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Publish("example/remote", sim.Good)
		w.Deploy(sim.Service("ann"), sim.Service("bob", `"image": "example/remote"`), sim.Service("cyd", `"image": "example/remote"`))
		login := api.Login{Username: "lab", Password: "hunter2"}
		w.Fake.RequireLogin(login)
		w.Fake.Publish(sim.Image, sim.Broken)
		newer := w.Fake.Publish("example/remote", sim.Good)
		count := w.CountCalls()
		op := w.Succeed(w.Fleet.Restart(sim.Admin, api.FleetRequest{OnlyDrifted: true, Pull: true, RegistryAuth: api.Credentials{"docker.io": login}}))
		sim.Expect(t, "the run", sim.Outcomes(op), "bob recreated image_drift, cyd recreated image_drift")
		sim.Expect(t, "pulls", count("Pull"), 1)
		sim.Expect(t, "the run says what it spared", len(op.Result.Notes) == 1 && strings.HasPrefix(op.Result.Notes[0], sim.Image+" was not pulled"), true)
		w.WantRunning("bob", newer)
		sim.Expect(t, "the password is in the store", w.Stored(login.Password), false)
	})
}

func TestAScheduledUpgradeTakesOnlyAutoUpgradeAgentsAndIsOtherwiseSilent(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Config.UpgradeSchedule = "*/10 * * * *"
		w.Crash()
		w.Fake.Publish(sim.Image, sim.Good)
		w.Succeed(w.Apply(sim.Service("ann", sim.XDrover(`"auto_upgrade": true`)), sim.Service("bob")))
		defer w.Untouched("bob")()
		quiet := func(when string) {
			head := w.Audit.Head()
			sim.Pass(30 * time.Minute)
			sim.Expect(t, "entries "+when, w.Audit.Head()-head, 0)
		}
		quiet("with nothing new")

		newer := w.Fake.Publish(sim.Image, sim.Good)
		sim.Pass(10 * time.Minute)
		w.WantRunning("ann", newer)
		sim.Expect(t, "the last run's actor", w.Status().LastRun.Actor, api.System)
		quiet("after the upgrade")

		w.Fake.Publish(sim.Image, sim.Broken)
		sim.Pass(10 * time.Minute)
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionRolledBack)
		quiet("about a rejected image")
	})
}
