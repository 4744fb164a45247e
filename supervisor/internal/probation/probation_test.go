package probation_test

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/sim"
)

const onProbation = `"probation": "10m"`

// upgradeOnProbation deploys ann and upgrades it to a good image, which is then on probation.
func upgradeOnProbation(w *sim.World, keys ...string) (old, newer string) {
	w.Deploy(sim.Service("ann", append(keys, sim.XDrover(onProbation, `"api": true`))...))
	old = w.Container("ann").ImageID
	newer = w.Fake.Build(sim.Image, sim.Good)
	w.Succeed(w.Upgrade())
	sim.Pass(time.Minute)
	return old, newer
}

func TestARevisionThatFailsOnProbationIsRolledBackAndRejected(t *testing.T) {
	for says, harm := range map[string]func(*sim.World){
		"(exit code 3)":            func(w *sim.World) { w.Fake.Crash("ann", 3) },
		"ran out of memory":        func(w *sim.World) { w.Fake.OOM("ann") },
		"failed its health checks": func(w *sim.World) { w.Fake.SetHealth("ann", engine.Unhealthy) },
		"(exit code 4)": func(w *sim.World) {
			w.Crash()
			sim.Pass(5 * time.Second)
			w.Fake.Crash("ann", 4)
		},
	} {
		for _, policy := range []string{"always", "no"} {
			t.Run(says+" under "+policy, func(t *testing.T) {
				sim.Run(t, func(t *testing.T, w *sim.World) {
					old, _ := upgradeOnProbation(w, `"restart": "`+policy+`"`)
					harm(w)
					sim.Pass(time.Minute)
					w.WantRunning("ann", old)
					ann := w.Agent("ann")
					sim.Expect(t, "attention", ann.Attention.Code, api.AttentionRolledBack)
					sim.ExpectText(t, ann.Attention.Message, says, "ann is back on ", "into its probation")
					sim.Expect(t, "on probation", ann.ProbationUntil, nil)
					sim.Expect(t, "the next upgrade", sim.Outcomes(w.Ended(w.Upgrade())), "ann skipped rejected")
					sim.Expect(t, "how it ended", sim.Must(w.Agents.Revisions("ann"))[1].Ended, api.EndFailedProbation)
				})
			})
		}
	}
}

func TestWhatIsNotTheRevisionsFaultNeverFailsItsProbation(t *testing.T) {
	for name, event := range map[string]func(*sim.World){
		"a stop": func(w *sim.World) {
			w.Succeed(w.Act(api.KindStop, "ann"))
			w.Succeed(w.Act(api.KindStart, "ann"))
		},
		"a restart":   func(w *sim.World) { w.Succeed(w.Act(api.KindRestart, "ann")) },
		"docker kill": func(w *sim.World) { w.Fake.Kill("ann") },
		"a pause": func(w *sim.World) {
			w.Fake.Pause("ann", true)
			sim.Pass(3 * time.Minute)
			w.Fake.Pause("ann", false)
		},
		"a halt":   sim.HaltThenResume,
		"a reboot": sim.RebootHost,
		"an engine outage": func(w *sim.World) {
			w.Fake.Shutdown()
			sim.Pass(time.Second)
			w.Fake.Down()
			sim.Pass(time.Minute)
			w.Fake.Up()
		},
		"a crash after its end": func(w *sim.World) {
			sim.Pass(10 * time.Minute)
			w.Fake.Crash("ann", 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				_, newer := upgradeOnProbation(w)
				sim.Expect(t, "on probation", w.Agent("ann").ProbationUntil != nil, true)
				sim.Expect(t, "leases", w.Locks.Count(), 0)
				event(w)
				sim.Pass(15 * time.Minute)
				w.WantRunning("ann", newer)
				sim.Expect(t, "audited", w.Audited("ann", api.ActionProbation), "ended")
			})
		})
	}
}

func TestACrashWhileADependencyIsDownDoesNotFailAProbation(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.DeployOnDB(sim.Service("ann", sim.XDrover(onProbation), sim.DependsOn("db", "service_started")))
		w.Succeed(w.Act(api.KindStop, "db"))
		w.Fake.Crash("ann", 1)
		sim.Pass(time.Second)
		w.Succeed(w.Act(api.KindStart, "db"))
		sim.Pass(15 * time.Minute)
		sim.Expect(t, "audited", w.Audited("ann", api.ActionProbation), "ended")
	})
}

func TestAFailedProbationStopsTheRunAndNamesThoseThatHaveTheImage(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Numbered(3, sim.XDrover(onProbation, `"api": true`))...)
		old := w.Container("n0").ImageID
		defer w.Untouched("n2")()
		w.SayBusy("n2")
		newer := w.Fake.Build(sim.Image, sim.Good)
		op := sim.Must(w.Upgrade())
		sim.Pass(time.Minute)
		w.Fake.Crash("n0", 1)
		op = sim.ExpectFailure(t, api.GateFailed, w.Ended(op, nil))
		sim.Expect(t, "stopped_early", sim.StoppedEarly(op.Result.Counts), api.StopAgentFailed)
		w.SayIdle("n2")
		sim.Pass(time.Minute)
		w.WantRunning("n0", old)
		w.WantRunning("n1", newer)
		sim.ExpectText(t, w.Agent("n0").Attention.Message, "still runs on n1")
		sim.Expect(t, "the next upgrade", sim.Outcomes(w.Ended(w.Upgrade())), "n0 skipped rejected, n2 skipped rejected")
	})
}

func TestALaterChangeEndsAProbationThatHasFailed(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		upgradeOnProbation(w, `"restart": "always"`)
		w.Seize(locks.StartKey("ann"))
		w.Fake.Crash("ann", 1)
		sim.Pass(time.Second)
		w.SayBusy("ann")
		undisturbed := w.Untouched("ann")
		w.BreakLease(locks.StartKey("ann"))
		sim.Pass(3 * time.Minute)
		undisturbed()
		sim.Expect(t, "what waits for its task", w.Agent("ann").Waiting[0].Kind, api.KindProbation)
		mended := w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.Agents.Act(sim.Admin, api.KindRestart, "ann", api.ActRequest{Force: true}))
		sim.Pass(5 * time.Minute)
		w.WantRunning("ann", mended)
	})
}

func TestCutAnywhereAFailedProbationEndsOnThePreviousRevision(t *testing.T) {
	sim.CutEverywhere(t, api.KindProbation, func(t *testing.T, w *sim.World, c sim.Cut) (sim.Request, sim.Check) {
		old, newer := upgradeOnProbation(w)
		return func() (api.Operation, error) {
				w.Fake.Crash("ann", 1)
				sim.Pass(5 * time.Second)
				return api.Operation{}, sim.ErrDead
			}, func(api.Operation, bool) {
				if w.Audited("ann", api.ActionProbation) != "failed" { // drover died before it had stored what it saw
					w.WantRunning("ann", newer)
					return
				}
				w.WantRunning("ann", old)
				sim.Expect(t, "attention", w.Attention("ann"), api.AttentionRolledBack)
				sim.Expect(t, "rejected", w.Agent("ann").Rejected, true)
				sim.Expect(t, "on probation", w.Agent("ann").ProbationUntil, nil)
			}
	})
}

func TestAProbeRunsOnceInEachGateAndItsFailureRollsBack(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		var runs atomic.Int32
		var failsOn atomic.Value
		w.Fake.Command("ask", func(_ context.Context, exec enginetest.Exec) int {
			runs.Add(1)
			if exec.Container.ImageID == failsOn.Load() {
				_, _ = io.WriteString(exec.Stderr, "401 from the provider") // the fake's buffer does not fail
				return 2
			}
			return 0
		})
		w.Deploy(sim.Service("ann", sim.XDrover(`"probe": ["ask"]`)))
		w.Succeed(w.Act(api.KindRestart, "ann"))
		sim.Expect(t, "probes", runs.Load(), 1)

		failsOn.Store(w.Fake.Build(sim.Image, sim.Good))
		op := sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
		sim.ExpectText(t, op.Error.Message, "failed its probe, which exited 2", "ann is back on ")
		sim.ExpectText(t, op.Result.Agents[0].Logs, "401 from the provider")
	})
}

func TestAProbeThatHangsFailsTheGateAtItsReadyTimeout(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, sim.Good)
		op := w.Ended(w.Apply(sim.Service("ann", sim.XDrover(`"probe": ["/agent", "sleep", "1h"]`, `"ready_timeout": "20s"`))))
		sim.ExpectText(t, sim.ExpectFailure(t, api.GateFailed, op).Error.Message, "did not finish its probe")
	})
}
