package supervisor

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/supervisor/internal/fleet"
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
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(numbered(3)...)
				defer w.untouched("n1", "n2")()
				w.fake.Build(image, enginetest.Behaviour{Exits: true, ExitCode: 1, ExitAfter: 4 * time.Second})
				op := expectFailure(t, api.GateFailed, w.ended(w.upgradeWith(c.options)))
				expect(t, "the run", outcomes(op), c.want)
				expect(t, "stopped_early", stoppedEarly(op.Result.Counts), c.stopped)
				expect(t, "the next upgrade", w.ended(w.upgrade()).Result.Skipped, 3)
			})
		})
	}
}

func TestWhenTheCanaryIsSkippedTheNextTakesItsRole(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(append(numbered(3), service("ann", xDrover(`"pinned": true`)), service("bob"))...)
		w.succeed(w.act(api.KindStop, "bob"))
		defer w.untouched("ann", "n1", "n2")()
		w.fake.Build(image, broken)
		expect(t, "the run", outcomes(w.ended(w.upgrade())), "ann skipped pinned, bob skipped stopped, n0 rolled_back")
	})
}

func TestKeepGoingCarriesOnPastAFailure(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build("example/other", good)
		w.deploy(service("ann", `"image": "example/other"`), service("bob"))
		w.fake.Build("example/other", broken)
		w.fake.Build(image, good)
		op := expectFailure(t, api.GateFailed, w.ended(w.upgradeWith(api.RunOptions{Parallel: 1, KeepGoing: true})))
		expect(t, "the run", outcomes(op), "ann rolled_back, bob recreated image_drift")
		expect(t, "counts", op.Result.Counts, api.Counts{Total: 2, Processed: 2, Successes: 1, Failures: 1, Recreated: 1})
	})
}

func TestAtMostParallelAgentsAreDownAndMinUptimeIsWatchedOffSlot(t *testing.T) {
	for parallel, want := range map[int]int{0: fleet.DefaultParallel, 2: 2} {
		inWorld(t, func(t *testing.T, w *world) {
			w.deploy(numbered(9, xDrover(`"min_uptime": "1m"`))...)
			w.fake.Build(image, good)
			var most atomic.Int32
			w.intercept(func(call string, do func() error) error {
				if call != "Start" {
					return do()
				}
				time.Sleep(time.Second)
				down := int32(9)
				for _, c := range w.fake.Containers() {
					if c.Up() {
						down--
					}
				}
				for was := most.Load(); down > was && !most.CompareAndSwap(was, down); {
					was = most.Load()
				}
				return do()
			})
			op := w.succeed(w.upgradeWith(api.RunOptions{Parallel: parallel}))
			expect(t, "down at once", int(most.Load()), want)
			expect(t, "min_uptimes waited for", op.FinishedAt.Sub(op.CreatedAt)/time.Minute, 2)
		})
	}
}

func TestARunTakesIdleAgentsFirstAndBusyOnesDrainTogether(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(numbered(4, withAPI)...)
		w.sayBusy("n0")
		w.sayBusy("n1")
		op := must(w.restartAll(oneByOne))
		pass(time.Minute)
		expect(t, "so far", finishOrder(w.current(op)), "n2 n3")
		w.sayIdle("n1")
		pass(time.Minute)
		w.sayIdle("n0")
		expect(t, "the order", finishOrder(w.succeed(op, nil)), "n2 n3 n1 n0")
	})
}

func TestAnAgentThatStaysBusyIsSkippedAndTheRunIsOnlyPartlyDone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI), service("bob"), service("cyd", dependsOn("bob", "service_started")))
		defer w.untouched("ann")()
		w.sayBusy("ann")
		op := expectFailure(t, api.Busy, w.ended(w.restartAll(oneByOne)))
		expect(t, "the run", outcomes(op), "ann skipped busy, bob restarted, cyd restarted")
		expect(t, "stopped_early", stoppedEarly(op.Result.Counts), "")
	})
}

func TestARunReadsEachAgentAgainAtItsTurn(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(numbered(3)...)
		w.fake.Behave("n0", lingering)
		op := must(w.restartAll(oneByOne))
		pass(time.Second)
		w.succeed(w.act(api.KindStop, "n1"))
		w.succeed(w.Agents.Delete(admin, "n2", api.DeleteRequest{}))
		expect(t, "the run", outcomes(w.succeed(op, nil)), "n0 restarted, n1 skipped stopped, n2 skipped deleted")
		expect(t, "n1 runs", w.runs("n1"), false)
	})
}

func TestACancelledRunFinishesTheAgentThatItHasBegunAndNoOther(t *testing.T) {
	for name, crashes := range map[string]bool{"at once": false, "across a crash": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann"), service("bob"))
				defer w.untouched("bob")()
				rebuilt := w.fake.Build(image, enginetest.Behaviour{Check: true, ReadyAfter: 10 * time.Second})
				op := must(w.upgrade())
				pass(2 * time.Second)
				must(w.Operations.Cancel(operator, op.ID))
				if crashes {
					w.crash()
				}
				op = w.ended(op, nil)
				expect(t, "state", op.State, api.OpCancelled)
				expect(t, "stopped_early", stoppedEarly(op.Result.Counts), api.StopCancelled)
				expect(t, "the run", outcomes(op), "ann recreated image_drift")
				w.wantRunning("ann", rebuilt)
				expectRefusal(t, api.NotCancellable, errOf(w.Operations.Cancel(operator, op.ID)))
			})
		})
	}
}

func TestAPullThatFailsStopsNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Publish("example/remote", good)
		w.deploy(service("ann"), service("bob", `"image": "example/remote"`))
		defer w.untouched("ann", "bob")()
		w.instead("Pull", 1, func(func() error) error { return api.Errorf(api.PullFailed, "a layer is missing") })
		op := expectFailure(t, api.PullFailed, w.ended(w.Fleet.Restart(admin, api.FleetRequest{Pull: true})))
		expect(t, "the run", outcomes(op), "bob failed")
	})
}

func TestAPullUsesTheRequestsLoginAndSparesImagesBuiltHere(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Publish("example/remote", good)
		w.deploy(service("ann"), service("bob", `"image": "example/remote"`), service("cyd", `"image": "example/remote"`))
		login := api.Login{Username: "lab", Password: "hunter2"}
		w.fake.RequireLogin(login)
		w.fake.Publish(image, broken)
		newer := w.fake.Publish("example/remote", good)
		count := w.countCalls()
		op := w.succeed(w.Fleet.Restart(admin, api.FleetRequest{OnlyDrifted: true, Pull: true, RegistryAuth: api.Credentials{"docker.io": login}}))
		expect(t, "the run", outcomes(op), "bob recreated image_drift, cyd recreated image_drift")
		expect(t, "pulls", count("Pull"), 1)
		expect(t, "the run says what it spared", len(op.Result.Notes) == 1 && strings.HasPrefix(op.Result.Notes[0], image+" was not pulled"), true)
		w.wantRunning("bob", newer)
		expect(t, "the password is in the store", w.stored(login.Password), false)
	})
}

func TestAScheduledUpgradeTakesOnlyAutoUpgradeAgentsAndIsOtherwiseSilent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.config.UpgradeSchedule = "*/10 * * * *"
		w.crash()
		w.fake.Publish(image, good)
		w.succeed(w.apply(service("ann", xDrover(`"auto_upgrade": true`)), service("bob")))
		defer w.untouched("bob")()
		quiet := func(when string) {
			head := w.audit.Head()
			pass(30 * time.Minute)
			expect(t, "entries "+when, w.audit.Head()-head, 0)
		}
		quiet("with nothing new")

		newer := w.fake.Publish(image, good)
		pass(10 * time.Minute)
		w.wantRunning("ann", newer)
		expect(t, "the last run's actor", w.Status().LastRun.Actor, api.System)
		quiet("after the upgrade")

		w.fake.Publish(image, broken)
		pass(10 * time.Minute)
		expect(t, "attention", w.attention("ann"), api.AttentionRolledBack)
		quiet("about a rejected image")
	})
}
