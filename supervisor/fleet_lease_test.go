package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/internal/storetest"
	"github.com/drover/drover/locks"
)

const claimTTL = 30 * time.Second

var (
	fleetKey   = locks.FleetKey().String()
	oneByOne   = api.RunOptions{Parallel: 1}
	tokenShape = regexp.MustCompile(`\b[A-Z2-7]{26}\b|dra_\w+`) // of a lease, or of an agent
)

// inDriftedFleet runs a test on the agents ann and bob, whose image has just been rebuilt.
// It ends by checking that no token has been written down.
func inDriftedFleet(t *testing.T, test func(t *testing.T, w *world, rebuilt string)) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI), service("bob", withAPI))
		rebuilt := w.fake.Build(image, good)
		pass(time.Second)
		test(t, w, rebuilt)

		written := w.logs.String() + string(must(json.Marshal([]any{
			w.entries(api.AuditQuery{}), w.locks.List("", "", api.MaxPage), must(w.Operations.List(admin, api.OperationQuery{})), w.Agents.List(),
		})))
		expect(t, "a token in a log, an error or a listing", tokenShape.FindString(written), "")
	})
}

// expectLostLease checks a run that met a foreign token, and that the foreign lease is as it was.
func expectLostLease(t *testing.T, w *world, op api.Operation, processed int, foreign api.Lease) {
	t.Helper()
	expectFailure(t, api.LeaseForeign, op)
	for _, counts := range []api.Counts{op.Result.Counts, *w.lastEntry(op).Details.Counts} {
		expect(t, "processed", counts.Processed, processed)
		expect(t, "stopped_early", stoppedEarly(counts), api.StopLeaseLost)
	}
	expect(t, "the run still has its lock", w.locks.Claimed(locks.FleetKey()), false)
	expect(t, "the foreign lease's expiry has moved", !w.leaseOn(fleetKey).ExpiresAt.Equal(foreign.ExpiresAt), false)
	expect(t, "the foreign token works", must(w.locks.Release(admin, api.ReleaseRequest{Key: fleetKey, Token: foreign.Token})), true)
}

func TestAFleetRestartAdoptsTheRebuiltImageAndRefreshesItsLeaseBeforeEachAgent(t *testing.T) {
	inDriftedFleet(t, func(t *testing.T, w *world, rebuilt string) {
		expiries := []time.Time{time.Now().Add(claimTTL)}
		w.intercept(func(call string, do func() error) error {
			if call == "Create" {
				expiries = append(expiries, w.leaseOn(fleetKey).ExpiresAt)
			}
			return do()
		})
		op := w.succeed(w.restartAll(oneByOne))

		expect(t, "counts", op.Result.Counts, api.Counts{Total: 2, Processed: 2, Successes: 2, Recreated: 2})
		expect(t, "audited counts", *w.lastEntry(op).Details.Counts, op.Result.Counts)
		w.wantRunning("ann", rebuilt)
		w.wantRunning("bob", rebuilt)
		if len(expiries) != 3 || !expiries[1].After(expiries[0]) || !expiries[2].After(expiries[1]) {
			t.Errorf("the lease's expiry at admission and at each agent: %v", expiries)
		}
		expect(t, "the lease afterwards", w.leaseOn(fleetKey), api.Lease{})
	})
}

func TestASecondFleetRunIsRefusedNamingTheFirst(t *testing.T) {
	inDriftedFleet(t, func(t *testing.T, w *world, _ string) {
		first := must(w.restartAll(oneByOne))
		fence := w.leaseOn(fleetKey).Fence
		for _, err := range []error{errOf(w.upgrade()), errOf(w.apply(service("ann")))} {
			expectText(t, expectRefusal(t, api.FleetRestartInProgress, err), first.ID)
			refusal, _ := errors.AsType[*api.Error](err)
			expect(t, "the run in the way", refusal.Operation, first.ID)
		}
		expect(t, "the fence", w.leaseOn(fleetKey).Fence, fence)
		expect(t, "the first run", outcomes(w.succeed(first, nil)), "ann recreated image_drift, bob recreated image_drift")
	})
}

func TestAForeignTokenMidRunBeginsNoFurtherAgent(t *testing.T) {
	inDriftedFleet(t, func(t *testing.T, w *world, rebuilt string) {
		defer w.untouched("bob")()
		var foreign api.Lease
		w.before("Start", func() { foreign = w.seize(locks.FleetKey()) })
		op := w.ended(w.restartAll(oneByOne))
		expectLostLease(t, w, op, 1, foreign)
		w.wantRunning("ann", rebuilt)
	})
}

func TestAForeignTokenBeforeTheFirstAgentProcessesNone(t *testing.T) {
	inDriftedFleet(t, func(t *testing.T, w *world, _ string) {
		defer w.untouched("ann", "bob")()
		op := must(w.restartAll(oneByOne))
		foreign := w.seize(locks.FleetKey())
		expectLostLease(t, w, w.ended(op, nil), 0, foreign)
	})
}

func TestAForeignTokenDuringADrainLeavesThatAgentAlone(t *testing.T) {
	inDriftedFleet(t, func(t *testing.T, w *world, _ string) {
		defer w.untouched("ann")()
		w.sayBusy("ann")
		op := must(w.restartAll(oneByOne))
		pass(time.Minute)
		foreign := w.seize(locks.FleetKey())
		w.sayIdle("ann")
		expectLostLease(t, w, w.ended(op, nil), 1, foreign)
		w.sayBusy("ann") // its drain is over
	})
}

func TestALeaseThatIsAbsentOrExpiredIsAcquiredAgain(t *testing.T) {
	for name, lose := range map[string]func(*world){
		"absent": func(w *world) { w.breakLease(locks.FleetKey()) },
		"expired": func(w *world) { // a disk that stalls keeps the refresher from its work
			stall := sync.OnceFunc(func() { time.Sleep(2 * claimTTL) })
			w.interceptCommits(func(commit func() error) error {
				stall()
				return commit()
			})
			pass(3 * claimTTL)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inDriftedFleet(t, func(t *testing.T, w *world, _ string) {
				w.sayBusy("bob")
				op := must(w.restartAll(oneByOne))
				pass(time.Minute)
				lose(w)
				pass(claimTTL)
				w.sayIdle("bob")
				op = w.succeed(op, nil)
				want := api.Counts{Total: 2, Processed: 2, Successes: 2, Recreated: 2, LeaseReacquired: true}
				expect(t, "counts", op.Result.Counts, want)
				expect(t, "audited counts", *w.lastEntry(op).Details.Counts, want)
			})
		})
	}
}

func TestAnAbsentLeaseThatAnotherWinsStopsTheRun(t *testing.T) {
	inDriftedFleet(t, func(t *testing.T, w *world, _ string) {
		defer w.untouched("bob")()
		op := must(w.restartAll(oneByOne))
		<-w.before("Start", func() {})
		w.breakLease(locks.FleetKey())
		foreign := must(w.locks.Acquire(context.Background(), admin, api.AcquireRequest{Key: fleetKey, TTL: api.Duration(time.Hour)}))
		expectLostLease(t, w, w.ended(op, nil), 1, foreign)
	})
}

func TestARunWhoseEveryRefreshFailsCompletesWithOneWarning(t *testing.T) {
	inDriftedFleet(t, func(t *testing.T, w *world, _ string) {
		op := must(w.restartAll(oneByOne))
		mend := storetest.Break(t, w.path)
		op = w.succeed(op, nil)
		mend()
		pass(2 * time.Second)

		expect(t, "recreated", op.Result.Recreated, 2)
		expect(t, "degraded", op.Degraded, true)
		warnings := 0
		for line := range strings.Lines(w.logs.String()) {
			if strings.Contains(line, `"level":"warn"`) && strings.Contains(line, op.ID) {
				warnings++
			}
		}
		expect(t, "warnings", warnings, 1)
		expect(t, "the lease afterwards", w.leaseOn(fleetKey), api.Lease{})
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
			inDriftedFleet(t, func(t *testing.T, w *world, _ string) {
				w.instead(c.call, 1, func(func() error) error { return c.fault() })
				op := expectFailure(t, c.class, w.ended(w.restartAll(oneByOne)))

				entry := w.lastEntry(op)
				expect(t, "stopped_early", stoppedEarly(*entry.Details.Counts), api.StopError)
				expect(t, "error_class", entry.Details.ErrorClass, c.class)
				expect(t, "the text is audited", strings.Contains(string(must(json.Marshal(w.entries(api.AuditQuery{})))), text), false)
				expect(t, "the lease afterwards", w.leaseOn(fleetKey), api.Lease{})
				pass(time.Minute)
				expect(t, "both run", w.runs("ann") && w.runs("bob"), true)
			})
		})
	}
}

func TestAnEmptyFleetsRunIsAuditedAsComplete(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		entry := w.lastEntry(w.succeed(w.restartAll(oneByOne)))
		expect(t, "outcome", entry.Outcome, string(api.OpSucceeded))
		expect(t, "counts", *entry.Details.Counts, api.Counts{})
		expect(t, "error_class", entry.Details.ErrorClass, "")
	})
}

func TestNeitherLeaseLapsesWhileOneAgentTakesManyTimesTheTTL(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", xDrover(`"ready_timeout": "10m"`), `"healthcheck": {"start_period": "10m"}`))
		w.fake.Build(image, enginetest.Behaviour{Check: true, ReadyAfter: 6 * claimTTL})
		op := must(w.upgrade())
		pass(time.Second)
		fleet, start := w.leaseOn(fleetKey), w.leaseOn(locks.StartKey("ann").String())
		for range 5 * claimTTL / time.Second {
			pass(time.Second)
			for _, first := range []api.Lease{fleet, start} {
				if now := w.leaseOn(first.Key); now.Owner != op.ID || now.Fence != first.Fence {
					t.Fatalf("the lease %+v became %+v", first, now)
				}
			}
		}
		expect(t, "lease_reacquired", w.succeed(op, nil).Result.LeaseReacquired, false)
	})
}
