package change_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/heal"
	"github.com/drover/drover/supervisor/internal/sim"
)

// startSixteenTimes starts an agent that is stopped and drifted, and checks that this makes one container.
func startSixteenTimes(t *testing.T, w *sim.World, name string) {
	t.Helper()
	count := w.CountCalls()
	var starts []api.Operation
	for range 16 {
		starts = append(starts, sim.Must(w.Act(api.KindStart, name)))
	}
	results := map[string]int{}
	for _, op := range starts {
		results[sim.Outcomes(w.Succeed(op, nil))]++
	}
	sim.Expect(t, "results", fmt.Sprint(results), "map[recreated image_drift:1 unchanged:15]")
	sim.Expect(t, "containers made", count("Create"), 1)
}

func TestConcurrentStartsOfADriftedAgentMakeOneContainer(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Succeed(w.Act(api.KindStop, "ann"))
		rebuilt := w.Fake.Build(sim.Image, sim.Good)
		startSixteenTimes(t, w, "ann")
		w.WantRunning("ann", rebuilt)
	})
}

func TestStartsOfDifferentAgentsDoNotWaitForEachOther(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob"))
		w.Succeed(w.Act(api.KindStop, "ann"))
		w.Succeed(w.Act(api.KindStop, "bob"))
		w.Before("Start", func() { time.Sleep(time.Minute) })
		slow := sim.Must(w.Act(api.KindStart, "ann"))
		sim.Pass(time.Second)
		w.Succeed(w.Act(api.KindStart, "bob"))
		sim.Expect(t, "the slow start", w.Current(slow).State, api.OpRunning)
		w.Succeed(slow, nil)
	})
}

func TestAContainerThatVanishesBeforeItsRemovalIsNoError(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		rebuilt := w.Fake.Build(sim.Image, sim.Good)
		reached := w.Before("Remove", func() { w.Fake.Remove("ann.drover-parked") })
		sim.Expect(t, "result", sim.Outcomes(w.Succeed(w.Act(api.KindRestart, "ann"))), "recreated image_drift")
		<-reached
		w.WantRunning("ann", rebuilt)
	})
}

func TestANameConflictOnCreateAdoptsTheWantedContainer(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.Build(sim.Image, sim.Good)
		var landed string
		w.Instead("Create", 1, func(do func() error) error {
			first := do()
			landed = w.Container("ann.drover-new").ID
			return errors.Join(first, do())
		})
		w.Succeed(w.Act(api.KindRestart, "ann"))
		sim.Expect(t, "the container", w.Container("ann").ID, landed)
	})
}

func TestADeadDroversKeysBlockNobodyAndTheAgentsHoldsStay(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob", sim.WithAPI))
		defer w.Untouched("bob")()
		w.SayBusy("bob")
		hold := w.LeaseOn("agent:busy:bob:default")
		w.Fake.Build(sim.Image, sim.Good)
		draining := sim.Must(w.Act(api.KindRestart, "bob"))
		reached := w.Before("Create", w.Die)
		sim.Must(w.Act(api.KindRestart, "ann"))
		<-reached
		w.Crash()

		booted := time.Now()
		w.Succeed(w.Act(api.KindRestart, "ann"))
		sim.Expect(t, "it waited for a TTL", time.Since(booted) >= sim.ClaimTTL/2, false)
		sim.Expect(t, "the hold's fence", w.LeaseOn(hold.Key).Fence, hold.Fence)
		sim.Expect(t, "bob is busy", w.Agent("bob").Busy, true)
		sim.Must(w.Operations.Cancel(sim.Admin, draining.ID))
	})
}

func TestEveryKindOfRestartStopsWithTheAgentsTimeoutAndAdoptsTheRebuiltImage(t *testing.T) {
	for name, c := range map[string]struct {
		restart func(*sim.World) (api.Operation, error)
		grace   time.Duration
	}{
		"one agent":  {func(w *sim.World) (api.Operation, error) { return w.Act(api.KindRestart, "ann") }, 7 * time.Second},
		"the fleet":  {func(w *sim.World) (api.Operation, error) { return w.RestartAll(sim.OneByOne) }, 7 * time.Second},
		"a rollover": {func(w *sim.World) (api.Operation, error) { return w.RollOver("ann") }, 7 * time.Second},
		"stop_timeout": {func(w *sim.World) (api.Operation, error) {
			return w.Agents.Act(sim.Admin, api.KindRestart, "ann", api.ActRequest{StopTimeout: new(api.Duration(2 * time.Second))})
		}, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", `"stop_grace_period": "7s"`, sim.XDrover(`"prompt": ["/agent", "cat"]`, sim.RolloverSetting())))
				w.Fake.Behave("ann", enginetest.Behaviour{Check: true, StopTakes: enginetest.Forever})
				rebuilt := w.Fake.Build(sim.Image, sim.Good)
				var took time.Duration
				w.Instead("Stop", 1, func(do func() error) error {
					defer func(began time.Time) { took = time.Since(began) }(time.Now())
					return do()
				})
				w.Succeed(c.restart(w))
				sim.Expect(t, "the stop's grace", took.Round(time.Second), c.grace)
				w.WantRunning("ann", rebuilt)
			})
		})
	}
}

func TestAKeyThatTheRegistryLacksIsRefused(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		for _, key := range []string{"agent:stop:a", "ops:fleet"} {
			sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(w.Locks.Acquire(context.Background(), sim.Admin, api.AcquireRequest{Key: key})))
		}
	})
}

func TestNothingCarriesOverToANewAgentOfTheSameName(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI))
		for range heal.LoopAfter {
			w.Fake.Crash("ann", 1)
			sim.Pass(5 * time.Second)
		}
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionCrashLoop)
		old, token := w.Self("ann"), w.Fake.Blueprint("ann").Env["DROVER_TOKEN"]
		w.SayBusy("ann")
		sim.Must(w.Locks.Acquire(context.Background(), old, api.AcquireRequest{Key: "deploy", TTL: api.Duration(time.Hour)}))
		w.Seize(locks.RolloverKey("ann"))

		w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{Force: true}))
		sim.Expect(t, "leases", w.Locks.Count(), 0)
		sim.Expect(t, "containers", len(w.Fake.Containers()), 0)
		w.Succeed(w.Apply(sim.Service("ann", sim.WithAPI)))

		fresh := w.Agent("ann")
		if fresh.State != api.StateRunning || fresh.Busy || fresh.Attention != nil || fresh.Restarts != 0 || fresh.CanRollback {
			t.Errorf("the new agent: %+v", fresh)
		}
		_, accepted := w.Agents.Authenticate(token)
		sim.Expect(t, "the old token is accepted", accepted, false)
		w.Fake.Crash("ann", 1)
		sim.Pass(time.Second)
		sim.Expect(t, "healed without the old backoff", w.Runs("ann"), true)
	})
}

func TestBetweenAStopAndAStartTheLaterRequestWins(t *testing.T) {
	for _, from := range []api.Kind{api.KindStart, api.KindStop} {
		for _, race := range [][]api.Kind{{api.KindStop, api.KindStart}, {api.KindStart, api.KindStop}, {api.KindRestart, api.KindStop}} {
			t.Run(fmt.Sprint("after ", from, race), func(t *testing.T) {
				sim.Run(t, func(t *testing.T, w *sim.World) {
					w.Deploy(sim.Service("ann"))
					w.Succeed(w.Act(from, "ann"))
					first := sim.Must(w.Act(race[0], "ann"))
					w.Succeed(w.Act(race[1], "ann"))
					w.Ended(first, nil)
					sim.Pass(time.Minute)
					sim.Expect(t, "it runs", w.Runs("ann"), race[1] == api.KindStart)
					sim.Expect(t, "its state", w.Agent("ann").State, w.Agent("ann").Desired)
				})
			})
		}
	}
}

func TestBehindAMaintenanceHoldAnOperationWaitsThenFails(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		undisturbed := w.Untouched("ann")
		w.Seize(locks.StartKey("ann"))
		op := sim.ExpectFailure(t, api.LeaseHeld, w.Ended(w.Act(api.KindRestart, "ann")))
		sim.Expect(t, "the wait", op.FinishedAt.Sub(op.CreatedAt).Round(time.Second), change.HoldWait)
		undisturbed()

		op = sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(change.HoldWait / 2)
		w.BreakLease(locks.StartKey("ann"))
		sim.Expect(t, "once it is released", sim.Outcomes(w.Succeed(op, nil)), "restarted")
	})
}

func TestAMaintenanceHoldKeepsRunsAndHealingAwayAcrossABoot(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob"))
		w.Seize(locks.StartKey("ann"))
		w.Crash()
		op := sim.ExpectFailure(t, api.LeaseHeld, w.Ended(w.RestartAll(sim.OneByOne)))
		sim.Expect(t, "the run", sim.Outcomes(op), "ann skipped held, bob restarted")

		w.Fake.Crash("ann", 1)
		sim.Pass(2 * time.Minute)
		sim.Expect(t, "healed while held", w.Runs("ann"), false)
		w.BreakLease(locks.StartKey("ann"))
		sim.Pass(5 * time.Second)
		sim.Expect(t, "healed afterwards", w.Runs("ann"), true)

		w.Seize(locks.FleetKey())
		sim.ExpectRefusal(t, api.FleetRestartInProgress, sim.ErrOf(w.Upgrade()))
	})
}

func TestASwapFinishesThoughItsLeaseIsTakenByForce(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		rebuilt := w.Fake.Build(sim.Image, sim.Good)
		w.Before("Stop", func() { w.Seize(locks.StartKey("ann")) })
		w.Succeed(w.Act(api.KindRestart, "ann"))
		w.WantRunning("ann", rebuilt)
		sim.Expect(t, "the lease's owner", w.LeaseOn(locks.StartKey("ann").String()).Owner, sim.Admin.Name)
	})
}
