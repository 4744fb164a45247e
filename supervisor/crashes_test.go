package supervisor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
)

var markedAsJob = xDrover(`"job": true`)

func exitsAfter(d time.Duration, code int) enginetest.Behaviour {
	return enginetest.Behaviour{Exits: true, ExitCode: code, ExitAfter: d}
}

func TestThreeCrashesInAnHourAreOneCrashLoopUntilItOutlivesThem(t *testing.T) {
	for name, keys := range map[string][]string{"drover restarts it": nil, "the engine restarts it": {`"restart": "always"`}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", keys...))
				for crash := 1; crash <= 6; crash++ {
					w.fake.Crash("ann", 7)
					pass(2 * time.Minute)
					expect(t, "crashes audited", w.audited("ann", api.ActionCrash), strings.TrimSpace(strings.Repeat("crashed ", crash)))
					expect(t, "a crash loop", w.attention("ann") == api.AttentionCrashLoop, crash >= 3)
					expect(t, "state between crashes", w.agent("ann").State, api.StateRunning)
					w.crash() // the count outlasts drover
				}
				expectText(t, w.agent("ann").Attention.Message, "3 times within an hour", "exited 7")
				expect(t, "exit code", *w.entries(api.AuditQuery{Action: api.ActionCrash})[0].Details.ExitCode, 7)
				expect(t, "while it goes on", w.audited("ann", api.ActionAttention), "raised")
				pass(5 * time.Minute)
				expect(t, "once it is over", w.audited("ann", api.ActionAttention), "raised cleared")
			})
		})
	}
}

func TestCrashesThatAreFarApartOrOfAnEarlierAgentAreNoLoop(t *testing.T) {
	for name, between := range map[string]func(*world){
		"far apart": func(*world) { pass(31 * time.Minute) },
		"removed and made again": func(w *world) {
			w.succeed(w.Agents.Delete(admin, "ann", api.DeleteRequest{}))
			w.succeed(w.apply(service("ann")))
		},
		"upgraded": func(w *world) {
			w.fake.Build(image, good)
			w.succeed(w.upgrade())
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann"))
				for range 4 {
					w.fake.Crash("ann", 1)
					pass(time.Minute)
					between(w)
				}
				expect(t, "attentions", w.audited("ann", api.ActionAttention), "")
			})
		})
	}
}

func TestAFastLoopIsAuditedOnceAMinuteAndEveryCrashIsCounted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", `"restart": "always"`))
		for range 25 {
			w.fake.Crash("ann", 1)
			pass(12 * time.Second)
		}
		pass(2 * time.Minute)
		entries, crashes := w.entries(api.AuditQuery{Action: api.ActionCrash}), 0
		for _, e := range entries {
			crashes += 1 + e.Details.Dropped
		}
		expect(t, "crashes", crashes, 25)
		expect(t, "entries: three, the loop's first, and one for each minute", len(entries), 9)
	})
}

func TestOnlyAnExitThatNoStopAskedForIsAuditedAsACrash(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*world)
		want string
	}{
		"drover restart":      {func(w *world) { w.succeed(w.act(api.KindRestart, "ann")) }, ""},
		"docker stop":         {func(w *world) { w.fake.Stop("ann") }, ""},
		"docker restart":      {func(w *world) { expect(w.t, "error", w.fake.Restart("ann"), nil) }, ""},
		"docker kill":         {func(w *world) { w.fake.Kill("ann") }, api.Killed},
		"exit 0":              {func(w *world) { w.fake.Crash("ann", 0) }, api.Exited},
		"out of memory":       {func(w *world) { w.fake.OOM("ann") }, api.Crashed},
		"a crash after a HUP": {func(w *world) { w.fake.Signal("ann", 1); w.fake.Crash("ann", 1) }, api.Crashed},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", `"restart": "always"`))
				c.end(w)
				pass(time.Minute)
				expect(t, "audited", w.audited("ann", api.ActionCrash), c.want)
				for _, e := range w.entries(api.AuditQuery{Action: api.ActionCrash}) {
					expect(t, "for want of memory", e.Details.OOM, name == "out of memory")
					expect(t, "code", e.Details.Code, "")
				}
			})
		})
	}
}

func TestACrashThatNothingMendsSaysSo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", `"restart": "no"`))
		w.fake.Crash("ann", 1)
		pass(time.Second)
		expect(t, "code", w.entries(api.AuditQuery{Action: api.ActionCrash})[0].Details.Code, api.StaysDown)
	})
}

func TestAServiceThatExitsZeroNeedsAttentionUnlessItIsAJob(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build("example/once", enginetest.Behaviour{Check: true, Exits: true, ExitAfter: time.Minute})
		w.deploy(service("ann"), service("bob"), service("job", markedAsJob, `"image": "example/once"`))
		w.fake.Crash("ann", 0)
		w.fake.Crash("bob", 0)
		pass(2 * time.Minute)
		expect(t, "state", w.agent("ann").State, api.StateCompleted)
		expect(t, "the service", w.attention("ann"), api.AttentionExited)
		expect(t, "the job", w.audited("job", api.ActionAttention), "")
		expect(t, "crashes", w.audited("", api.ActionCrash), "")

		w.succeed(w.act(api.KindStart, "ann"))
		expect(t, "a dismissal", w.Agents.ClearAlert(operator, "bob"), nil)
		pass(time.Minute)
		expect(t, "once started", w.audited("ann", api.ActionAttention), "raised cleared")
		expect(t, "once dismissed", w.audited("bob", api.ActionAttention), "raised cleared")
	})
}

func TestAJobThatFailsOnALaterRunIsGivenUpUntilAPersonTriesAgain(t *testing.T) {
	for policy, tries := range map[string]int{"": 3, "no": 1, "on-failure:1": 2, "on-failure:4": 5} {
		t.Run("restart "+policy, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				job := service("job", markedAsJob, `"restart": "`+policy+`"`)
				if policy == "" {
					job = service("job", markedAsJob)
				}
				w.fake.Build(image, exitsAfter(time.Second, 0))
				w.succeed(w.apply(job))
				runs, failing := make(chan struct{}, 100), exitsAfter(40*time.Second, 2)
				failing.Starts = func(enginetest.Disk) int { runs <- struct{}{}; return 0 }
				w.fake.Behave("job", failing)

				for i, again := range []func() (api.Operation, error){
					func() (api.Operation, error) { return w.act(api.KindStart, "job") },
					func() (api.Operation, error) { return w.act(api.KindRestart, "job") },
					func() (api.Operation, error) { return w.apply(job) },
				} {
					w.ended(again())
					pass(10 * time.Minute)
					w.crash()
					pass(10 * time.Minute)
					expect(t, "runs", len(runs), (i+1)*tries)
					expect(t, "attention", w.attention("job"), api.AttentionJobFailed)
					expect(t, "state", w.agent("job").State, api.StateFailed)
				}

				w.fake.Behave("job", exitsAfter(time.Second, 0))
				w.succeed(w.act(api.KindStart, "job"))
				pass(time.Minute)
				expect(t, "state once mended", w.agent("job").State, api.StateCompleted)
				expect(t, "audited", w.audited("job", api.ActionAttention), "raised cleared raised cleared raised cleared")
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
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("job", markedAsJob))
				w.fake.Signal("job", c.signal)
				pass(c.then)
				w.fake.Crash("job", 0)
				pass(time.Minute)
				expect(t, "state", w.agent("job").State, c.want)
				expect(t, "recorded", w.audited("job", api.ActionComplete) != "", c.want == api.StateCompleted)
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
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", `"ports": [{"target": 80, "published": "8080"}]`))
				w.fake.Crash("ann", 1)
				c.harm(w.fake)
				pass(10 * time.Minute)
				expect(t, "audited", w.audited("ann", api.ActionAttention), "raised")
				message := w.agent("ann").Attention.Message
				expectText(t, message, c.want...)
				expect(t, "it quotes the engine", strings.Contains(message, "0.0.0.0"), false)
				w.succeed(w.act(api.KindStop, "ann"))
				pass(time.Second)
				expect(t, "once stopped", w.attention("ann"), "")
			})
		})
	}
}

func TestAnExitWhileDroverWasDownIsAuditedOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		never := `"restart": "no"`
		w.deploy(service("healed"), service("left", never), service("seen", never), service("stopped"), service("job", markedAsJob))
		w.succeed(w.act(api.KindStop, "stopped"))
		w.fake.Crash("seen", 1)
		pass(time.Minute)
		w.kill()
		w.fake.Crash("healed", 7)
		w.fake.Crash("left", 8)
		w.fake.Crash("job", 0)
		pass(time.Minute)
		w.boot()
		pass(time.Minute)
		w.crash()
		pass(time.Minute)

		var audited []string
		for _, e := range w.entries(api.AuditQuery{Action: api.ActionCrash}) {
			audited = append(audited, strings.TrimSpace(fmt.Sprint(e.Agent, " ", e.Outcome, " ", *e.Details.ExitCode, " ", e.Details.Code)))
		}
		expect(t, "audited", strings.Join(audited, ", "), "seen crashed 1 stays_down, healed exited 7, left exited 8 stays_down")
		expect(t, "state", w.agent("healed").State, api.StateRunning)
	})
}
