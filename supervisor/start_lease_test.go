package supervisor

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/heal"
)

// startSixteenTimes starts an agent that is stopped and drifted, and checks that this makes one container.
func startSixteenTimes(t *testing.T, w *world, name string) {
	t.Helper()
	count := w.countCalls()
	var starts []api.Operation
	for range 16 {
		starts = append(starts, must(w.act(api.KindStart, name)))
	}
	results := map[string]int{}
	for _, op := range starts {
		results[outcomes(w.succeed(op, nil))]++
	}
	expect(t, "results", fmt.Sprint(results), "map[recreated image_drift:1 unchanged:15]")
	expect(t, "containers made", count("Create"), 1)
}

func TestConcurrentStartsOfADriftedAgentMakeOneContainer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.succeed(w.act(api.KindStop, "ann"))
		rebuilt := w.fake.Build(image, good)
		startSixteenTimes(t, w, "ann")
		w.wantRunning("ann", rebuilt)
	})
}

func TestStartsOfDifferentAgentsDoNotWaitForEachOther(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob"))
		w.succeed(w.act(api.KindStop, "ann"))
		w.succeed(w.act(api.KindStop, "bob"))
		w.before("Start", func() { time.Sleep(time.Minute) })
		slow := must(w.act(api.KindStart, "ann"))
		pass(time.Second)
		w.succeed(w.act(api.KindStart, "bob"))
		expect(t, "the slow start", w.current(slow).State, api.OpRunning)
		w.succeed(slow, nil)
	})
}

func TestAContainerThatVanishesBeforeItsRemovalIsNoError(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		rebuilt := w.fake.Build(image, good)
		reached := w.before("Remove", func() { w.fake.Remove("ann.drover-parked") })
		expect(t, "result", outcomes(w.succeed(w.act(api.KindRestart, "ann"))), "recreated image_drift")
		<-reached
		w.wantRunning("ann", rebuilt)
	})
}

func TestANameConflictOnCreateAdoptsTheWantedContainer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.fake.Build(image, good)
		var landed string
		w.instead("Create", 1, func(do func() error) error {
			first := do()
			landed = w.container("ann.drover-new").ID
			return errors.Join(first, do())
		})
		w.succeed(w.act(api.KindRestart, "ann"))
		expect(t, "the container", w.container("ann").ID, landed)
	})
}

func TestADeadDroversKeysBlockNobodyAndTheAgentsHoldsStay(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob", withAPI))
		defer w.untouched("bob")()
		w.sayBusy("bob")
		hold := w.leaseOn("agent:busy:bob:default")
		w.fake.Build(image, good)
		draining := must(w.act(api.KindRestart, "bob"))
		reached := w.before("Create", w.die)
		must(w.act(api.KindRestart, "ann"))
		<-reached
		w.crash()

		booted := time.Now()
		w.succeed(w.act(api.KindRestart, "ann"))
		expect(t, "it waited for a TTL", time.Since(booted) >= claimTTL/2, false)
		expect(t, "the hold's fence", w.leaseOn(hold.Key).Fence, hold.Fence)
		expect(t, "bob is busy", w.agent("bob").Busy, true)
		must(w.Operations.Cancel(admin, draining.ID))
	})
}

func TestEveryKindOfRestartStopsWithTheAgentsTimeoutAndAdoptsTheRebuiltImage(t *testing.T) {
	for name, c := range map[string]struct {
		restart func(*world) (api.Operation, error)
		grace   time.Duration
	}{
		"one agent":  {func(w *world) (api.Operation, error) { return w.act(api.KindRestart, "ann") }, 7 * time.Second},
		"the fleet":  {func(w *world) (api.Operation, error) { return w.restartAll(oneByOne) }, 7 * time.Second},
		"a rollover": {func(w *world) (api.Operation, error) { return w.rollOver("ann") }, 7 * time.Second},
		"stop_timeout": {func(w *world) (api.Operation, error) {
			return w.Agents.Act(admin, api.KindRestart, "ann", api.ActRequest{StopTimeout: new(api.Duration(2 * time.Second))})
		}, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", `"stop_grace_period": "7s"`, xDrover(`"prompt": ["/agent", "cat"]`, rolloverSetting())))
				w.fake.Behave("ann", enginetest.Behaviour{Check: true, StopTakes: enginetest.Forever})
				rebuilt := w.fake.Build(image, good)
				var took time.Duration
				w.instead("Stop", 1, func(do func() error) error {
					defer func(began time.Time) { took = time.Since(began) }(time.Now())
					return do()
				})
				w.succeed(c.restart(w))
				expect(t, "the stop's grace", took.Round(time.Second), c.grace)
				w.wantRunning("ann", rebuilt)
			})
		})
	}
}

func TestAKeyThatTheRegistryLacksIsRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for _, key := range []string{"agent:stop:a", "ops:fleet"} {
			expectRefusal(t, api.Invalid, errOf(w.locks.Acquire(context.Background(), admin, api.AcquireRequest{Key: key})))
		}
	})
}

func TestNothingCarriesOverToANewAgentOfTheSameName(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI))
		for range heal.LoopAfter {
			w.fake.Crash("ann", 1)
			pass(5 * time.Second)
		}
		expect(t, "attention", w.attention("ann"), api.AttentionCrashLoop)
		old, token := w.self("ann"), w.fake.Blueprint("ann").Env["DROVER_TOKEN"]
		w.sayBusy("ann")
		must(w.locks.Acquire(context.Background(), old, api.AcquireRequest{Key: "deploy", TTL: api.Duration(time.Hour)}))
		w.seize(locks.RolloverKey("ann"))

		w.succeed(w.Agents.Delete(admin, "ann", api.DeleteRequest{Force: true}))
		expect(t, "leases", w.locks.Count(), 0)
		expect(t, "containers", len(w.fake.Containers()), 0)
		w.succeed(w.apply(service("ann", withAPI)))

		fresh := w.agent("ann")
		if fresh.State != api.StateRunning || fresh.Busy || fresh.Attention != nil || fresh.Restarts != 0 || fresh.CanRollback {
			t.Errorf("the new agent: %+v", fresh)
		}
		_, accepted := w.Agents.Authenticate(token)
		expect(t, "the old token is accepted", accepted, false)
		w.fake.Crash("ann", 1)
		pass(time.Second)
		expect(t, "healed without the old backoff", w.runs("ann"), true)
	})
}

func TestBetweenAStopAndAStartTheLaterRequestWins(t *testing.T) {
	for _, from := range []api.Kind{api.KindStart, api.KindStop} {
		for _, race := range [][]api.Kind{{api.KindStop, api.KindStart}, {api.KindStart, api.KindStop}, {api.KindRestart, api.KindStop}} {
			t.Run(fmt.Sprint("after ", from, race), func(t *testing.T) {
				inWorld(t, func(t *testing.T, w *world) {
					w.deploy(service("ann"))
					w.succeed(w.act(from, "ann"))
					first := must(w.act(race[0], "ann"))
					w.succeed(w.act(race[1], "ann"))
					w.ended(first, nil)
					pass(time.Minute)
					expect(t, "it runs", w.runs("ann"), race[1] == api.KindStart)
					expect(t, "its state", w.agent("ann").State, w.agent("ann").Desired)
				})
			})
		}
	}
}

func TestBehindAMaintenanceHoldAnOperationWaitsThenFails(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		undisturbed := w.untouched("ann")
		w.seize(locks.StartKey("ann"))
		op := expectFailure(t, api.LeaseHeld, w.ended(w.act(api.KindRestart, "ann")))
		expect(t, "the wait", op.FinishedAt.Sub(op.CreatedAt).Round(time.Second), change.HoldWait)
		undisturbed()

		op = must(w.act(api.KindRestart, "ann"))
		pass(change.HoldWait / 2)
		w.breakLease(locks.StartKey("ann"))
		expect(t, "once it is released", outcomes(w.succeed(op, nil)), "restarted")
	})
}

func TestAMaintenanceHoldKeepsRunsAndHealingAwayAcrossABoot(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob"))
		w.seize(locks.StartKey("ann"))
		w.crash()
		op := expectFailure(t, api.LeaseHeld, w.ended(w.restartAll(oneByOne)))
		expect(t, "the run", outcomes(op), "ann skipped held, bob restarted")

		w.fake.Crash("ann", 1)
		pass(2 * time.Minute)
		expect(t, "healed while held", w.runs("ann"), false)
		w.breakLease(locks.StartKey("ann"))
		pass(5 * time.Second)
		expect(t, "healed afterwards", w.runs("ann"), true)

		w.seize(locks.FleetKey())
		expectRefusal(t, api.FleetRestartInProgress, errOf(w.upgrade()))
	})
}

func TestASwapFinishesThoughItsLeaseIsTakenByForce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		rebuilt := w.fake.Build(image, good)
		w.before("Stop", func() { w.seize(locks.StartKey("ann")) })
		w.succeed(w.act(api.KindRestart, "ann"))
		w.wantRunning("ann", rebuilt)
		expect(t, "the lease's owner", w.leaseOn(locks.StartKey("ann").String()).Owner, admin.Name)
	})
}
