package fleet_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/sim"
)

// inDriftedFleet runs a test on the agents ann and bob, whose image has just been rebuilt.
// It ends by checking that no token has been written down.
func inDriftedFleet(t *testing.T, test func(t *testing.T, w *sim.World, rebuilt string)) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI), sim.Service("bob", sim.WithAPI))
		rebuilt := w.Fake.Build(sim.Image, sim.Good)
		sim.Pass(time.Second)
		test(t, w, rebuilt)

		written := w.Logs.String() + string(sim.Must(json.Marshal([]any{
			w.Entries(api.AuditQuery{}), w.Locks.List("", "", api.MaxPage), sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{})), w.Agents.List(),
		})))
		sim.Expect(t, "a token in a log, an error or a listing", sim.TokenShape.FindString(written), "")
	})
}

// expectLostLease checks a run that met a foreign token, and that the foreign lease is as it was.
func expectLostLease(t *testing.T, w *sim.World, op api.Operation, processed int, foreign api.Lease) {
	t.Helper()
	sim.ExpectFailure(t, api.LeaseForeign, op)
	for _, counts := range []api.Counts{op.Result.Counts, *w.LastEntry(op).Details.Counts} {
		sim.Expect(t, "processed", counts.Processed, processed)
		sim.Expect(t, "stopped_early", sim.StoppedEarly(counts), api.StopLeaseLost)
	}
	sim.Expect(t, "the run still has its lock", w.Locks.Claimed(locks.FleetKey()), false)
	sim.Expect(t, "the foreign lease's expiry has moved", !w.LeaseOn(sim.FleetKey).ExpiresAt.Equal(foreign.ExpiresAt), false)
	sim.Expect(t, "the foreign token works", sim.Must(w.Locks.Release(sim.Admin, api.ReleaseRequest{Key: sim.FleetKey, Token: foreign.Token})), true)
}

func TestAFleetRestartAdoptsTheRebuiltImageAndRefreshesItsLeaseBeforeEachAgent(t *testing.T) {
	inDriftedFleet(t, func(t *testing.T, w *sim.World, rebuilt string) {
		expiries := []time.Time{time.Now().Add(sim.ClaimTTL)}
		w.Intercept(func(call string, do func() error) error {
			if call == "Create" {
				expiries = append(expiries, w.LeaseOn(sim.FleetKey).ExpiresAt)
			}
			return do()
		})
		op := w.Succeed(w.RestartAll(sim.OneByOne))

		sim.Expect(t, "counts", op.Result.Counts, api.Counts{Total: 2, Processed: 2, Successes: 2, Recreated: 2})
		sim.Expect(t, "audited counts", *w.LastEntry(op).Details.Counts, op.Result.Counts)
		w.WantRunning("ann", rebuilt)
		w.WantRunning("bob", rebuilt)
		if len(expiries) != 3 || !expiries[1].After(expiries[0]) || !expiries[2].After(expiries[1]) {
			t.Errorf("the lease's expiry at admission and at each agent: %v", expiries)
		}
		sim.Expect(t, "the lease afterwards", w.LeaseOn(sim.FleetKey), api.Lease{})
	})
}

func TestASecondFleetRunIsRefusedNamingTheFirst(t *testing.T) {
	inDriftedFleet(t, func(t *testing.T, w *sim.World, _ string) {
		first := sim.Must(w.RestartAll(sim.OneByOne))
		fence := w.LeaseOn(sim.FleetKey).Fence
		for _, err := range []error{sim.ErrOf(w.Upgrade()), sim.ErrOf(w.Apply(sim.Service("ann")))} {
			sim.ExpectText(t, sim.ExpectRefusal(t, api.FleetRestartInProgress, err), first.ID)
			refusal, _ := errors.AsType[*api.Error](err)
			sim.Expect(t, "the run in the way", refusal.Operation, first.ID)
		}
		sim.Expect(t, "the fence", w.LeaseOn(sim.FleetKey).Fence, fence)
		sim.Expect(t, "the first run", sim.Outcomes(w.Succeed(first, nil)), "ann recreated image_drift, bob recreated image_drift")
	})
}

func TestAForeignTokenMidRunBeginsNoFurtherAgent(t *testing.T) {
	inDriftedFleet(t, func(t *testing.T, w *sim.World, rebuilt string) {
		defer w.Untouched("bob")()
		var foreign api.Lease
		w.Before("Start", func() { foreign = w.Seize(locks.FleetKey()) })
		op := w.Ended(w.RestartAll(sim.OneByOne))
		expectLostLease(t, w, op, 1, foreign)
		w.WantRunning("ann", rebuilt)
	})
}

func TestAForeignTokenBeforeTheFirstAgentProcessesNone(t *testing.T) {
	inDriftedFleet(t, func(t *testing.T, w *sim.World, _ string) {
		defer w.Untouched("ann", "bob")()
		op := sim.Must(w.RestartAll(sim.OneByOne))
		foreign := w.Seize(locks.FleetKey())
		expectLostLease(t, w, w.Ended(op, nil), 0, foreign)
	})
}

func TestAForeignTokenDuringADrainLeavesThatAgentAlone(t *testing.T) {
	inDriftedFleet(t, func(t *testing.T, w *sim.World, _ string) {
		defer w.Untouched("ann")()
		w.SayBusy("ann")
		op := sim.Must(w.RestartAll(sim.OneByOne))
		sim.Pass(time.Minute)
		foreign := w.Seize(locks.FleetKey())
		w.SayIdle("ann")
		expectLostLease(t, w, w.Ended(op, nil), 1, foreign)
		w.SayBusy("ann") // its drain is over
	})
}

func TestALeaseThatIsAbsentOrExpiredIsAcquiredAgain(t *testing.T) {
	for name, lose := range map[string]func(*sim.World){
		"absent": func(w *sim.World) { w.BreakLease(locks.FleetKey()) },
		"expired": func(w *sim.World) { // a disk that stalls keeps the refresher from its work
			stall := sync.OnceFunc(func() { time.Sleep(2 * sim.ClaimTTL) })
			w.InterceptCommits(func(commit func() error) error {
				stall()
				return commit()
			})
			sim.Pass(3 * sim.ClaimTTL)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inDriftedFleet(t, func(t *testing.T, w *sim.World, _ string) {
				w.SayBusy("bob")
				op := sim.Must(w.RestartAll(sim.OneByOne))
				sim.Pass(time.Minute)
				lose(w)
				sim.Pass(sim.ClaimTTL)
				w.SayIdle("bob")
				op = w.Succeed(op, nil)
				want := api.Counts{Total: 2, Processed: 2, Successes: 2, Recreated: 2, LeaseReacquired: true}
				sim.Expect(t, "counts", op.Result.Counts, want)
				sim.Expect(t, "audited counts", *w.LastEntry(op).Details.Counts, want)
			})
		})
	}
}

func TestAnAbsentLeaseThatAnotherWinsStopsTheRun(t *testing.T) {
	inDriftedFleet(t, func(t *testing.T, w *sim.World, _ string) {
		defer w.Untouched("bob")()
		op := sim.Must(w.RestartAll(sim.OneByOne))
		<-w.Before("Start", func() {})
		w.BreakLease(locks.FleetKey())
		foreign := sim.Must(w.Locks.Acquire(context.Background(), sim.Admin, api.AcquireRequest{Key: sim.FleetKey, TTL: api.Duration(time.Hour)}))
		expectLostLease(t, w, w.Ended(op, nil), 1, foreign)
	})
}

func TestARunWhoseEveryRefreshFailsCompletesWithOneWarning(t *testing.T) {
	inDriftedFleet(t, func(t *testing.T, w *sim.World, _ string) {
		op := sim.Must(w.RestartAll(sim.OneByOne))
		mend := storetest.Break(t, w.Path)
		op = w.Succeed(op, nil)
		mend()
		sim.Pass(2 * time.Second)

		sim.Expect(t, "recreated", op.Result.Recreated, 2)
		sim.Expect(t, "degraded", op.Degraded, true)
		warnings := 0
		for line := range strings.Lines(w.Logs.String()) {
			if strings.Contains(line, `"level":"warn"`) && strings.Contains(line, op.ID) {
				warnings++
			}
		}
		sim.Expect(t, "warnings", warnings, 1)
		sim.Expect(t, "the lease afterwards", w.LeaseOn(sim.FleetKey), api.Lease{})
	})
}

func TestARunThatBreaksIsAuditedByClassAndReleasesItsLease(t *testing.T) {
	const text = "words that may quote a spec"
	for name, c := range map[string]struct {
		call  string
		fault func() error
		class api.Code
	}{
		"the listing fails":  {"List", func() error { return api.Errorf(api.EngineRefused, text) }, api.EngineRefused},
		"the listing panics": {"List", func() error { panic(text) }, api.Internal},
		"a swap panics":      {"Start", func() error { panic(text) }, api.Internal},
	} {
		t.Run(name, func(t *testing.T) {
			inDriftedFleet(t, func(t *testing.T, w *sim.World, _ string) {
				w.Instead(c.call, 1, func(func() error) error { return c.fault() })
				op := sim.ExpectFailure(t, c.class, w.Ended(w.RestartAll(sim.OneByOne)))

				entry := w.LastEntry(op)
				sim.Expect(t, "stopped_early", sim.StoppedEarly(*entry.Details.Counts), api.StopError)
				sim.Expect(t, "error_class", entry.Details.ErrorClass, c.class)
				sim.Expect(t, "the text is audited", strings.Contains(string(sim.Must(json.Marshal(w.Entries(api.AuditQuery{})))), text), false)
				sim.Expect(t, "the lease afterwards", w.LeaseOn(sim.FleetKey), api.Lease{})
				sim.Pass(time.Minute)
				sim.Expect(t, "both run", w.Runs("ann") && w.Runs("bob"), true)
			})
		})
	}
}

func TestAnEmptyFleetsRunIsAuditedAsComplete(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		entry := w.LastEntry(w.Succeed(w.RestartAll(sim.OneByOne)))
		sim.Expect(t, "outcome", entry.Outcome, string(api.OpSucceeded))
		sim.Expect(t, "counts", *entry.Details.Counts, api.Counts{})
		sim.Expect(t, "error_class", entry.Details.ErrorClass, "")
	})
}

func TestNeitherLeaseLapsesWhileOneAgentTakesManyTimesTheTTL(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.XDrover(`"ready_timeout": "10m"`), `"healthcheck": {"start_period": "10m"}`))
		w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, ReadyAfter: 6 * sim.ClaimTTL})
		op := sim.Must(w.Upgrade())
		sim.Pass(time.Second)
		fleet, start := w.LeaseOn(sim.FleetKey), w.LeaseOn(locks.StartKey("ann").String())
		for range 5 * sim.ClaimTTL / time.Second {
			sim.Pass(time.Second)
			for _, first := range []api.Lease{fleet, start} {
				if now := w.LeaseOn(first.Key); now.Owner != op.ID || now.Fence != first.Fence {
					t.Fatalf("the lease %+v became %+v", first, now)
				}
			}
		}
		sim.Expect(t, "lease_reacquired", w.Succeed(op, nil).Result.LeaseReacquired, false)
	})
}
