package supervisor

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/locks"
)

const onProbation = `"probation": "10m"`

// upgradeOnProbation deploys ann and upgrades it to a good image, which is then on probation.
func (w *world) upgradeOnProbation(keys ...string) (old, newer string) {
	w.deploy(service("ann", append(keys, xDrover(onProbation, `"api": true`))...))
	old = w.container("ann").ImageID
	newer = w.fake.Build(image, good)
	w.succeed(w.upgrade())
	pass(time.Minute)
	return old, newer
}

func TestARevisionThatFailsOnProbationIsRolledBackAndRejected(t *testing.T) {
	for says, harm := range map[string]func(*world){
		"exited 3":                 func(w *world) { w.fake.Crash("ann", 3) },
		"ran out of memory":        func(w *world) { w.fake.OOM("ann") },
		"failed its health checks": func(w *world) { w.fake.SetHealth("ann", engine.Unhealthy) },
		"exited 4": func(w *world) {
			w.crash()
			pass(5 * time.Second)
			w.fake.Crash("ann", 4)
		},
	} {
		for _, policy := range []string{"always", "no"} {
			t.Run(says+" under "+policy, func(t *testing.T) {
				inWorld(t, func(t *testing.T, w *world) {
					old, _ := w.upgradeOnProbation(`"restart": "` + policy + `"`)
					harm(w)
					pass(time.Minute)
					w.wantRunning("ann", old)
					ann := w.agent("ann")
					expect(t, "attention", ann.Attention.Code, api.AttentionRolledBack)
					expectText(t, ann.Attention.Message, says, "rolled back", "→")
					expect(t, "on probation", ann.ProbationUntil, nil)
					expect(t, "the next upgrade", outcomes(w.ended(w.upgrade())), "ann skipped rejected")
					expect(t, "how it ended", must(w.Agents.Revisions("ann"))[1].Ended, api.EndFailedProbation)
				})
			})
		}
	}
}

func TestWhatIsNotTheRevisionsFaultNeverFailsItsProbation(t *testing.T) {
	for name, event := range map[string]func(*world){
		"a stop": func(w *world) {
			w.succeed(w.act(api.KindStop, "ann"))
			w.succeed(w.act(api.KindStart, "ann"))
		},
		"a restart":   func(w *world) { w.succeed(w.act(api.KindRestart, "ann")) },
		"docker kill": func(w *world) { w.fake.Kill("ann") },
		"a pause": func(w *world) {
			w.fake.Pause("ann", true)
			pass(3 * time.Minute)
			w.fake.Pause("ann", false)
		},
		"a halt":   haltThenResume,
		"a reboot": rebootHost,
		"an engine outage": func(w *world) {
			w.fake.Shutdown()
			pass(time.Second)
			w.fake.Down()
			pass(time.Minute)
			w.fake.Up()
		},
		"a crash after its end": func(w *world) {
			pass(10 * time.Minute)
			w.fake.Crash("ann", 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				_, newer := w.upgradeOnProbation()
				expect(t, "on probation", w.agent("ann").ProbationUntil != nil, true)
				expect(t, "leases", w.locks.Count(), 0)
				event(w)
				pass(15 * time.Minute)
				w.wantRunning("ann", newer)
				expect(t, "audited", w.audited("ann", api.ActionProbation), "ended")
			})
		})
	}
}

func TestACrashWhileADependencyIsDownDoesNotFailAProbation(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployOnDB(service("ann", xDrover(onProbation), dependsOn("db", "service_started")))
		w.succeed(w.act(api.KindStop, "db"))
		w.fake.Crash("ann", 1)
		pass(time.Second)
		w.succeed(w.act(api.KindStart, "db"))
		pass(15 * time.Minute)
		expect(t, "audited", w.audited("ann", api.ActionProbation), "ended")
	})
}

func TestAFailedProbationStopsTheRunAndNamesThoseThatHaveTheImage(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(numbered(3, xDrover(onProbation, `"api": true`))...)
		old := w.container("n0").ImageID
		defer w.untouched("n2")()
		w.sayBusy("n2")
		newer := w.fake.Build(image, good)
		op := must(w.upgrade())
		pass(time.Minute)
		w.fake.Crash("n0", 1)
		op = expectFailure(t, api.GateFailed, w.ended(op, nil))
		expect(t, "stopped_early", stoppedEarly(op.Result.Counts), api.StopAgentFailed)
		w.sayIdle("n2")
		pass(time.Minute)
		w.wantRunning("n0", old)
		w.wantRunning("n1", newer)
		expectText(t, w.agent("n0").Attention.Message, "left running on n1")
		expect(t, "the next upgrade", outcomes(w.ended(w.upgrade())), "n0 skipped rejected, n2 skipped rejected")
	})
}

func TestALaterChangeEndsAProbationThatHasFailed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.upgradeOnProbation(`"restart": "always"`)
		w.seize(locks.StartKey("ann"))
		w.fake.Crash("ann", 1)
		pass(time.Second)
		w.sayBusy("ann")
		undisturbed := w.untouched("ann")
		w.breakLease(locks.StartKey("ann"))
		pass(3 * time.Minute)
		undisturbed()
		expect(t, "what waits for its task", w.agent("ann").Waiting[0].Kind, api.KindProbation)
		mended := w.fake.Build(image, good)
		w.succeed(w.Agents.Act(admin, api.KindRestart, "ann", api.ActRequest{Force: true}))
		pass(5 * time.Minute)
		w.wantRunning("ann", mended)
	})
}

func TestCutAnywhereAFailedProbationEndsOnThePreviousRevision(t *testing.T) {
	cutEverywhere(t, api.KindProbation, func(t *testing.T, w *world, c cut) (request, check) {
		old, newer := w.upgradeOnProbation()
		return func() (api.Operation, error) {
				w.fake.Crash("ann", 1)
				pass(5 * time.Second)
				return api.Operation{}, errDead
			}, func(api.Operation, bool) {
				if w.audited("ann", api.ActionProbation) != "failed" { // drover died before it had stored what it saw
					w.wantRunning("ann", newer)
					return
				}
				w.wantRunning("ann", old)
				expect(t, "attention", w.attention("ann"), api.AttentionRolledBack)
				expect(t, "rejected", w.agent("ann").Rejected, true)
				expect(t, "on probation", w.agent("ann").ProbationUntil, nil)
			}
	})
}

func TestAProbeRunsOnceInEachGateAndItsFailureRollsBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var runs atomic.Int32
		var failsOn atomic.Value
		w.fake.Command("ask", func(_ context.Context, exec enginetest.Exec) int {
			runs.Add(1)
			if exec.Container.ImageID == failsOn.Load() {
				_, _ = io.WriteString(exec.Stderr, "401 from the provider") // the fake's buffer does not fail
				return 2
			}
			return 0
		})
		w.deploy(service("ann", xDrover(`"probe": ["ask"]`)))
		w.succeed(w.act(api.KindRestart, "ann"))
		expect(t, "probes", runs.Load(), 1)

		failsOn.Store(w.fake.Build(image, good))
		op := expectFailure(t, api.GateFailed, w.ended(w.upgrade()))
		expectText(t, op.Error.Message, "failed its probe, which exited 2", "passed its gate")
		expectText(t, op.Result.Agents[0].Logs, "401 from the provider")
	})
}

func TestAProbeThatHangsFailsTheGateAtItsReadyTimeout(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, good)
		op := w.ended(w.apply(service("ann", xDrover(`"probe": ["/agent", "sleep", "1h"]`, `"ready_timeout": "20s"`))))
		expectText(t, expectFailure(t, api.GateFailed, op).Error.Message, "did not finish its probe")
	})
}
