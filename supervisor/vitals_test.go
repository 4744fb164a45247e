package supervisor

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
)

// switchable is a command whose exit code a test sets. While that is hangs, it runs until it is ended.
type switchable struct{ exit, runs, running, unmarked atomic.Int32 }

const hangs = -1

func (w *world) switchable(name string, exit int32) *switchable {
	s := &switchable{}
	s.exit.Store(exit)
	w.fake.Command(name, func(ctx context.Context, call enginetest.Exec) int {
		s.runs.Add(1)
		s.running.Add(1)
		defer s.running.Add(-1)
		if call.Env["DROVER_PROBE"] != "1" {
			s.unmarked.Add(1)
		}
		if s.exit.Load() == hangs {
			<-ctx.Done()
		}
		return int(s.exit.Load())
	})
	return s
}

// restartedFor is the reasons for which the healer restarted an agent, in a line.
func (w *world) restartedFor(name string) string {
	var reasons []string
	for _, entry := range w.entries(api.AuditQuery{Agent: name, Action: string(api.KindHeal)}) {
		if entry.Outcome == string(api.Restarted) {
			reasons = append(reasons, string(entry.Details.Reason))
		}
	}
	return strings.Join(reasons, " ")
}

const (
	limitBusy   = `"api": true, "max_busy": "10m", "drain_timeout": "2m"`
	limitMemory = `"api": true, "max_memory": "100m", "drain_timeout": "2m"`
	probed      = `"api": true, "probe": ["probe"], "probe_every": "5m", "ready_timeout": "30s"`
)

func TestAnAgentPastMaxBusyIsStuckAndIsRestartedAfterItsDrain(t *testing.T) {
	for _, source := range []string{"hold", "command", "message"} {
		t.Run(source, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				busy := w.switchable("busy", 1)
				w.thinkFor(time.Hour)
				w.deploy(service("ann", xDrover(limitBusy, `"busy": ["busy"], "prompt": ["think"]`)))
				undisturbed := w.untouched("ann")
				switch source {
				case "hold":
					w.sayBusy("ann")
				case "command":
					busy.exit.Store(0)
				default:
					must(w.tell("ann", "go on"))
				}
				pass(5*time.Minute + 30*time.Second)
				w.crash() // which loses at most a tenth of the count
				pass(4 * time.Minute)
				expect(t, "attention before the limit", w.attention("ann"), "")
				pass(2 * time.Minute)
				expect(t, "attention", w.attention("ann"), api.AttentionStuck)
				expect(t, "state", w.agent("ann").State, api.StateUnhealthy)
				e, _ := w.Roster().Get("ann")
				expect(t, "its health check counts as failed", e.Unhealthy(), false)
				undisturbed()
				pass(2 * time.Minute)
				expect(t, "restarted for", w.restartedFor("ann"), "max_busy")
				expect(t, "attentions", w.audited("ann", api.ActionAttention), "raised cleared")
				expect(t, "the busy command is sampled sparingly", busy.runs.Load() < 400, true)
				busy.exit.Store(1)
			})
		})
	}
}

func TestTheShortestBreakKeepsAnAgentFromBeingStuck(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", xDrover(limitBusy)))
		for range 10 {
			w.sayBusy("ann")
			pass(4*time.Minute + 300*time.Millisecond)
			w.sayIdle("ann")
			pass(time.Nanosecond) // no real clock stands still between two calls
		}
		expect(t, "attentions", w.audited("ann", api.ActionAttention), "")
	})
}

func TestTimeThatDroverDidNotSeeIsNotCountedAsBusy(t *testing.T) {
	for name, blind := range map[string]func(w *world){
		"a pause":   func(w *world) { w.fake.Pause("ann", true); pass(time.Hour); w.fake.Pause("ann", false) },
		"an outage": func(w *world) { w.fake.DownLive(); pass(time.Hour); w.fake.Up() },
		"no drover": func(w *world) { w.kill(); pass(time.Hour); w.boot() },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann", xDrover(limitBusy)))
				w.sayBusy("ann")
				pass(5 * time.Minute)
				blind(w)
				pass(3 * time.Minute)
				expect(t, "attentions", w.audited("ann", api.ActionAttention), "")
				pass(11 * time.Minute)
				expect(t, "restarted for", w.restartedFor("ann"), "max_busy")
			})
		})
	}
}

func TestARestartPolicyThatForbidsHealingLeavesOnlyTheAttention(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		probe := w.switchable("probe", 0)
		w.deploy(service("ann", `"restart": "no"`, xDrover(limitBusy)), service("bob", `"restart": "no"`, xDrover(probed)))
		defer w.untouched("ann", "bob")()
		w.sayBusy("ann")
		probe.exit.Store(1)
		pass(time.Hour)
		expectText(t, w.agent("ann").Attention.Message, "max_busy", "restart policy")
		expectText(t, w.agent("bob").Attention.Message, "exited 1", "restart policy")
		w.sayIdle("ann")
		pass(time.Second)
		expect(t, "attention once idle", w.attention("ann"), "")
	})
}

func TestAnAgentAboveMaxMemoryIsRestartedOnlyOnceIdle(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", `"restart": "no"`, xDrover(limitMemory)))
		undisturbed := w.untouched("ann")
		w.fake.Leak("ann", 1<<30)
		pass(50 * time.Second)
		w.fake.Leak("ann", 0)
		pass(time.Minute)
		undisturbed()

		w.sayBusy("ann")
		w.fake.Leak("ann", 1<<30)
		pass(10 * time.Minute)
		w.crash()
		pass(10 * time.Minute)
		undisturbed()
		w.sayIdle("ann")
		pass(10 * time.Minute)
		expect(t, "restarted for", w.restartedFor("ann"), "max_memory")
	})
}

func TestARestartForMemoryIsDroppedWhenTheMemoryIsFreed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", xDrover(limitMemory)))
		defer w.untouched("ann")()
		w.sayBusy("ann")
		w.fake.Leak("ann", 1<<30)
		pass(90 * time.Second)
		expect(t, "waiting for it", len(w.agent("ann").Waiting), 1)
		w.fake.Leak("ann", 0)
		pass(20 * time.Second)
		w.sayIdle("ann")
		pass(time.Minute)
	})
}

func TestFailedProbesGetOneRestartAndThenAPerson(t *testing.T) {
	for name, exit := range map[string]int32{"exited 3": 3, "did not end": hangs} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				probe := w.switchable("probe", 0)
				w.deploy(service("ann", xDrover(probed)))
				for _, code := range []int32{exit, 0, exit} { // never two in a row
					before := probe.runs.Load()
					probe.exit.Store(code)
					w.until("it is probed", func() bool { return probe.runs.Load() > before })
				}
				pass(time.Minute)
				expect(t, "restarted after single failures", w.restartedFor("ann"), "")
				pass(10 * time.Minute)
				expect(t, "attention", w.attention("ann"), api.AttentionProbeFailed)
				expectText(t, w.agent("ann").Attention.Message, name, "no more")
				w.crash()
				pass(time.Hour)
				expect(t, "restarted for", w.restartedFor("ann"), "probe_failed")
				expect(t, "state", w.agent("ann").State, api.StateUnhealthy)
				expect(t, "probes pile up", probe.running.Load() > 1, false)

				probe.exit.Store(0)
				pass(6 * time.Minute)
				expect(t, "attentions", w.audited("ann", api.ActionAttention), "raised cleared")
				expect(t, "probes without DROVER_PROBE", probe.unmarked.Load(), 0)
			})
		})
	}
}

func TestABusyAgentIsNotProbed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		probe, busy := w.switchable("probe", 0), w.switchable("busy", 1)
		w.deploy(service("ann", xDrover(probed, `"busy": ["busy"]`)))
		probe.runs.Store(0)
		w.sayBusy("ann")
		pass(20 * time.Minute)
		busy.exit.Store(0)
		w.sayIdle("ann")
		pass(20 * time.Minute)
		expect(t, "probes while busy", probe.runs.Load(), 0)
		busy.exit.Store(1)
		pass(time.Minute)
		expect(t, "probes once idle", probe.runs.Load(), 1)
	})
}

func TestTakingASettingAwayEndsItsAttention(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		probe := w.switchable("probe", 0)
		w.deploy(service("ann", xDrover(probed)))
		probe.exit.Store(1)
		pass(20 * time.Minute)
		expect(t, "attention", w.attention("ann"), api.AttentionProbeFailed)
		defer w.untouched("ann")()
		w.succeed(w.apply(service("ann", withAPI)))
		pass(time.Second)
		expect(t, "afterwards", fmt.Sprint(w.attention("ann"), w.agent("ann").State), "running")
	})
}

func TestOnlyAnUnpausedAgentWithALimitOrAProbeIsWatched(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.switchable("probe", 0)
		w.switchable("busy", 1)
		w.deploy(service("ann", xDrover(`"busy": ["busy"], "probe": ["probe"]`)),
			service("bob", xDrover(probed, `"busy": ["busy"], "max_busy": "10m", "max_memory": "100m"`)))
		w.fake.Leak("bob", 1<<30)
		w.fake.Pause("bob", true)
		pass(time.Second)
		calls := w.countCalls()
		pass(time.Hour)
		expect(t, "calls", calls("Usage", "ExecCreate", "EndProcesses", "Stop"), 0)
	})
}

func TestCutAnywhereAnUnwellAgentIsRestarted(t *testing.T) {
	for reason, settings := range map[string]string{
		"max_busy":     `"api": true, "max_busy": "3s", "drain_timeout": "1s"`,
		"max_memory":   limitMemory,
		"probe_failed": `"api": true, "probe": ["probe"], "probe_every": "15s"`,
	} {
		t.Run(reason, func(t *testing.T) {
			cutEverywhere(t, api.KindHeal, func(t *testing.T, w *world, c cut) (request, check) {
				probe := w.switchable("probe", 0)
				w.deploy(service("ann", xDrover(settings)))
				old := w.container("ann")
				probe.exit.Store(1)
				w.fake.Leak("ann", 1<<30)
				switch reason {
				case "max_busy":
					w.sayBusy("ann")
				case "max_memory":
					pass(55 * time.Second)
				}
				healBegins := func() (api.Operation, error) {
					for ; !w.isDead(); pass(10 * latency) {
						heals := must(w.Operations.List(admin, api.OperationQuery{Kind: api.KindHeal})).Items
						if len(heals) > 0 && !heals[0].State.Final() {
							return heals[0], nil
						}
						if w.restartedFor("ann") != "" {
							break
						}
					}
					return api.Operation{}, errDead
				}
				return healBegins, func(api.Operation, bool) {
					w.wantRunning("ann", old.ImageID)
					expect(t, "restarted", w.container("ann").StartedAt.After(old.StartedAt), true)
					expect(t, "restarted more than once", strings.Count(w.restartedFor("ann"), reason) > 1, false)
					expect(t, "attention", w.attention("ann"), map[string]string{"probe_failed": api.AttentionProbeFailed}[reason])
				}
			})
		})
	}
}
