package heal_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

var markedAsJob = sim.XDrover(`"job": true`)

func exitsAfter(d time.Duration, code int) enginetest.Behaviour {
	return enginetest.Behaviour{Exits: true, ExitCode: code, ExitAfter: d}
}

func TestThreeCrashesInAnHourAreOneCrashLoopUntilItOutlivesThem(t *testing.T) {
	for name, keys := range map[string][]string{"drover restarts it": nil, "the engine restarts it": {`"restart": "always"`}} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", keys...))
				for crash := 1; crash <= 6; crash++ {
					w.Fake.Crash("ann", 7)
					sim.Pass(2 * time.Minute)
					sim.Expect(t, "crashes audited", w.Audited("ann", api.ActionCrash), strings.TrimSpace(strings.Repeat("crashed ", crash)))
					sim.Expect(t, "a crash loop", w.Attention("ann") == api.AttentionCrashLoop, crash >= 3)
					sim.Expect(t, "state between crashes", w.Agent("ann").State, api.StateRunning)
					w.Crash() // the count outlasts drover
				}
				sim.ExpectText(t, w.Agent("ann").Attention.Message, "3 times within an hour", "crashed (exit code 7)")
				sim.Expect(t, "exit code", *w.Entries(api.AuditQuery{Action: api.ActionCrash})[0].Details.ExitCode, 7)
				sim.Expect(t, "while it goes on", w.Audited("ann", api.ActionAttention), "raised")
				sim.Pass(5 * time.Minute)
				sim.Expect(t, "once it is over", w.Audited("ann", api.ActionAttention), "raised cleared")
			})
		})
	}
}

func TestCrashesThatAreFarApartOrOfAnEarlierAgentAreNoLoop(t *testing.T) {
	for name, between := range map[string]func(*sim.World){
		"far apart": func(*sim.World) { sim.Pass(31 * time.Minute) },
		"removed and made again": func(w *sim.World) {
			w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{}))
			w.Succeed(w.Apply(sim.Service("ann")))
		},
		"upgraded": func(w *sim.World) {
			w.Fake.Build(sim.Image, sim.Good)
			w.Succeed(w.Upgrade())
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"))
				for range 4 {
					w.Fake.Crash("ann", 1)
					sim.Pass(time.Minute)
					between(w)
				}
				sim.Expect(t, "attentions", w.Audited("ann", api.ActionAttention), "")
			})
		})
	}
}

func TestCrashesThatAChangeHasEndedAreNoLoop(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", `"restart": "always"`))
		crashes := 3
		w.Intercept(func(call string, do func() error) error {
			for ; call == "Stop" && crashes > 0; crashes-- { // the healer leaves it alone meanwhile
				w.Fake.Crash("ann", 1)
				time.Sleep(time.Second)
			}
			return do()
		})
		w.Succeed(w.Act(api.KindRestart, "ann"))
		sim.Pass(time.Minute)
		sim.Expect(t, "crashes audited", w.Audited("ann", api.ActionCrash), "crashed crashed crashed")
		sim.Expect(t, "attentions", w.Audited("ann", api.ActionAttention), "")
	})
}

func TestAFastLoopIsAuditedOnceAMinuteAndEveryCrashIsCounted(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", `"restart": "always"`))
		for range 25 {
			w.Fake.Crash("ann", 1)
			sim.Pass(12 * time.Second)
		}
		sim.Pass(2 * time.Minute)
		entries, crashes := w.Entries(api.AuditQuery{Action: api.ActionCrash}), 0
		for _, e := range entries {
			crashes += 1 + e.Details.Dropped
		}
		sim.Expect(t, "crashes", crashes, 25)
		sim.Expect(t, "entries: three, the loop's first, and one for each minute", len(entries), 9)
	})
}

func TestOnlyAnExitThatNoStopAskedForIsAuditedAsACrash(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*sim.World)
		want string
	}{
		"drover restart":      {func(w *sim.World) { w.Succeed(w.Act(api.KindRestart, "ann")) }, ""},
		"docker stop":         {func(w *sim.World) { w.Fake.Stop("ann") }, ""},
		"docker restart":      {func(w *sim.World) { sim.Expect(w.T, "error", w.Fake.Restart("ann"), nil) }, ""},
		"docker kill":         {func(w *sim.World) { w.Fake.Kill("ann") }, api.Killed},
		"exit 0":              {func(w *sim.World) { w.Fake.Crash("ann", 0) }, api.Exited},
		"out of memory":       {func(w *sim.World) { w.Fake.OOM("ann") }, api.Crashed},
		"a crash after a HUP": {func(w *sim.World) { w.Fake.Signal("ann", 1); w.Fake.Crash("ann", 1) }, api.Crashed},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", `"restart": "always"`))
				c.end(w)
				sim.Pass(time.Minute)
				sim.Expect(t, "audited", w.Audited("ann", api.ActionCrash), c.want)
				for _, e := range w.Entries(api.AuditQuery{Action: api.ActionCrash}) {
					sim.Expect(t, "for want of memory", e.Details.OOM, name == "out of memory")
					sim.Expect(t, "code", e.Details.Code, "")
				}
			})
		})
	}
}

func TestACrashThatNothingMendsSaysSo(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", `"restart": "no"`))
		w.Fake.Crash("ann", 1)
		sim.Pass(time.Second)
		sim.Expect(t, "code", w.Entries(api.AuditQuery{Action: api.ActionCrash})[0].Details.Code, api.StaysDown)
	})
}

func TestAServiceThatExitsZeroNeedsAttentionUnlessItIsAJob(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build("example/once", enginetest.Behaviour{Check: true, Exits: true, ExitAfter: time.Minute})
		w.Deploy(sim.Service("ann"), sim.Service("bob"), sim.Service("job", markedAsJob, `"image": "example/once"`))
		w.Fake.Crash("ann", 0)
		w.Fake.Crash("bob", 0)
		sim.Pass(2 * time.Minute)
		sim.Expect(t, "state", w.Agent("ann").State, api.StateCompleted)
		sim.Expect(t, "the service", w.Attention("ann"), api.AttentionExited)
		sim.Expect(t, "the job", w.Audited("job", api.ActionAttention), "")
		sim.Expect(t, "crashes", w.Audited("", api.ActionCrash), "")

		w.Succeed(w.Act(api.KindStart, "ann"))
		sim.Expect(t, "a dismissal", w.Agents.ClearAlert(sim.Operator, "bob"), nil)
		sim.Pass(time.Minute)
		sim.Expect(t, "once started", w.Audited("ann", api.ActionAttention), "raised cleared")
		sim.Expect(t, "once dismissed", w.Audited("bob", api.ActionAttention), "raised cleared")
	})
}

func TestAJobThatFailsOnALaterRunIsGivenUpUntilAPersonTriesAgain(t *testing.T) {
	for policy, tries := range map[string]int{"": 3, "no": 1, "on-failure:1": 2, "on-failure:4": 5} {
		t.Run("restart "+policy, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				job := sim.Service("job", markedAsJob, `"restart": "`+policy+`"`)
				if policy == "" {
					job = sim.Service("job", markedAsJob)
				}
				w.Fake.Build(sim.Image, exitsAfter(time.Second, 0))
				w.Succeed(w.Apply(job))
				runs, failing := make(chan struct{}, 100), exitsAfter(40*time.Second, 2)
				failing.Starts = func(enginetest.Disk) int { runs <- struct{}{}; return 0 }
				w.Fake.Behave("job", failing)

				for i, again := range []func() (api.Operation, error){
					func() (api.Operation, error) { return w.Act(api.KindStart, "job") },
					func() (api.Operation, error) { return w.Act(api.KindRestart, "job") },
					func() (api.Operation, error) { return w.Apply(job) },
				} {
					w.Ended(again())
					sim.Pass(10 * time.Minute)
					w.Crash()
					sim.Pass(10 * time.Minute)
					sim.Expect(t, "runs", len(runs), (i+1)*tries)
					sim.Expect(t, "attention", w.Attention("job"), api.AttentionJobFailed)
					sim.Expect(t, "state", w.Agent("job").State, api.StateFailed)
				}

				w.Fake.Behave("job", exitsAfter(time.Second, 0))
				w.Succeed(w.Act(api.KindStart, "job"))
				sim.Pass(time.Minute)
				sim.Expect(t, "state once mended", w.Agent("job").State, api.StateCompleted)
				sim.Expect(t, "audited", w.Audited("job", api.ActionAttention), "raised cleared raised cleared raised cleared")
			})
		})
	}
}

func TestAJobCompletesAfterASignalUnlessThatEndedIt(t *testing.T) {
	for name, c := range map[string]struct {
		signal int
		then   time.Duration
		want   api.State
	}{
		"HUP":                  {1, time.Minute, api.StateCompleted},
		"HUP, just before":     {1, time.Millisecond, api.StateCompleted},
		"a TERM that it bears": {15, time.Minute, api.StateCompleted},
		"a TERM that ends it":  {15, time.Second, api.StateRunning},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("job", markedAsJob))
				w.Fake.Signal("job", c.signal)
				sim.Pass(c.then)
				w.Fake.Crash("job", 0)
				sim.Pass(time.Minute)
				sim.Expect(t, "state", w.Agent("job").State, c.want)
				sim.Expect(t, "recorded", w.Audited("job", api.ActionComplete) != "", c.want == api.StateCompleted)
			})
		})
	}
}

func TestTheAttentionNamesTheCauseOfARepairThatKeepsFailing(t *testing.T) {
	for name, c := range map[string]struct {
		harm func(*enginetest.Fake)
		want []string
	}{
		"its port is taken": {func(f *enginetest.Fake) { f.TakePort("8080", true) }, []string{"cannot be started", "port or address is in use"}},
		"it was pruned":     {(*enginetest.Fake).Prune, []string{"removed or pruned", "image"}},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", `"ports": [{"target": 80, "published": "8080"}]`))
				w.Fake.Crash("ann", 1)
				c.harm(w.Fake)
				sim.Pass(10 * time.Minute)
				sim.Expect(t, "audited", w.Audited("ann", api.ActionAttention), "raised")
				message := w.Agent("ann").Attention.Message
				sim.ExpectText(t, message, c.want...)
				sim.Expect(t, "it quotes the engine", strings.Contains(message, "0.0.0.0"), false)
				w.Succeed(w.Act(api.KindStop, "ann"))
				sim.Pass(time.Second)
				sim.Expect(t, "once stopped", w.Attention("ann"), "")
			})
		})
	}
}

func TestAnExitWhileDroverWasDownIsAuditedOnce(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		never := `"restart": "no"`
		w.Deploy(sim.Service("healed"), sim.Service("left", never), sim.Service("seen", never), sim.Service("stopped"), sim.Service("job", markedAsJob))
		w.Succeed(w.Act(api.KindStop, "stopped"))
		w.Fake.Crash("seen", 1)
		sim.Pass(time.Minute)
		w.Kill()
		w.Fake.Crash("healed", 7)
		w.Fake.Crash("left", 8)
		w.Fake.Crash("job", 0)
		sim.Pass(time.Minute)
		w.Boot()
		sim.Pass(time.Minute)
		w.Crash()
		sim.Pass(time.Minute)

		var audited []string
		for _, e := range w.Entries(api.AuditQuery{Action: api.ActionCrash}) {
			audited = append(audited, strings.TrimSpace(fmt.Sprint(e.Agent, " ", e.Outcome, " ", *e.Details.ExitCode, " ", e.Details.Code)))
		}
		sim.Expect(t, "audited", strings.Join(audited, ", "), "seen crashed 1 stays_down, healed exited 7, left exited 8 stays_down")
		sim.Expect(t, "state", w.Agent("healed").State, api.StateRunning)
	})
}
