package vitals_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
)

// restartedFor is the reasons for which the healer restarted an agent, in a line.
func restartedFor(w *sim.World, name string) string {
	var reasons []string
	for _, entry := range w.Entries(api.AuditQuery{Agent: name, Action: string(api.KindHeal)}) {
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
			sim.Run(t, func(t *testing.T, w *sim.World) {
				busy := w.Switchable("busy", 1)
				w.ThinkFor(time.Hour)
				w.Deploy(sim.Service("ann", sim.XDrover(limitBusy, `"busy": ["busy"], "prompt": ["think"]`)))
				undisturbed := w.Untouched("ann")
				switch source {
				case "hold":
					w.SayBusy("ann")
				case "command":
					busy.Exit.Store(0)
				default:
					sim.Must(w.Tell("ann", "go on"))
				}
				sim.Pass(5*time.Minute + 30*time.Second)
				w.Crash() // which loses at most a tenth of the count
				sim.Pass(4 * time.Minute)
				sim.Expect(t, "attention before the limit", w.Attention("ann"), "")
				sim.Pass(2 * time.Minute)
				sim.Expect(t, "attention", w.Attention("ann"), api.AttentionStuck)
				sim.Expect(t, "state", w.Agent("ann").State, api.StateUnhealthy)
				e, _ := w.Roster().Get("ann")
				sim.Expect(t, "its health check counts as failed", e.Unhealthy(), false)
				undisturbed()
				sim.Pass(2 * time.Minute)
				sim.Expect(t, "restarted for", restartedFor(w, "ann"), "max_busy")
				if source == "message" { // which the restart has cut, with nobody waiting for it
					sim.Expect(t, "attention", w.Attention("ann"), api.AttentionMessageFailed)
				} else {
					sim.Expect(t, "attentions", w.Audited("ann", api.ActionAttention), "raised cleared")
				}
				sim.Expect(t, "the busy command is sampled sparingly", busy.Runs.Load() < 400, true)
				busy.Exit.Store(1)
			})
		})
	}
}

func TestTheShortestBreakKeepsAnAgentFromBeingStuck(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.XDrover(limitBusy)))
		for range 10 {
			w.SayBusy("ann")
			sim.Pass(4*time.Minute + 300*time.Millisecond)
			w.SayIdle("ann")
			sim.Pass(time.Nanosecond) // no real clock stands still between two calls
		}
		sim.Expect(t, "attentions", w.Audited("ann", api.ActionAttention), "")
	})
}

func TestTimeThatDroverDidNotSeeIsNotCountedAsBusy(t *testing.T) {
	for name, blind := range map[string]func(w *sim.World){
		"a pause":   func(w *sim.World) { w.Fake.Pause("ann", true); sim.Pass(time.Hour); w.Fake.Pause("ann", false) },
		"an outage": func(w *sim.World) { w.Fake.DownLive(); sim.Pass(time.Hour); w.Fake.Up() },
		"no drover": func(w *sim.World) { w.Kill(); sim.Pass(time.Hour); w.Boot() },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann", sim.XDrover(limitBusy)))
				w.SayBusy("ann")
				sim.Pass(5 * time.Minute)
				blind(w)
				sim.Pass(3 * time.Minute)
				sim.Expect(t, "attentions", w.Audited("ann", api.ActionAttention), "")
				sim.Pass(11 * time.Minute)
				sim.Expect(t, "restarted for", restartedFor(w, "ann"), "max_busy")
			})
		})
	}
}

func TestARestartPolicyThatForbidsHealingLeavesOnlyTheAttention(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		probe := w.Switchable("probe", 0)
		w.Deploy(sim.Service("ann", `"restart": "no"`, sim.XDrover(limitBusy)), sim.Service("bob", `"restart": "no"`, sim.XDrover(probed)))
		defer w.Untouched("ann", "bob")()
		w.SayBusy("ann")
		probe.Exit.Store(1)
		sim.Pass(time.Hour)
		sim.ExpectText(t, w.Agent("ann").Attention.Message, "max_busy", "restart policy")
		sim.ExpectText(t, w.Agent("bob").Attention.Message, "exited 1", "restart policy")
		w.SayIdle("ann")
		sim.Pass(time.Second)
		sim.Expect(t, "attention once idle", w.Attention("ann"), "")
	})
}

func TestAnAgentAboveMaxMemoryIsRestartedOnlyOnceIdle(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", `"restart": "no"`, sim.XDrover(limitMemory)))
		undisturbed := w.Untouched("ann")
		w.Fake.Leak("ann", 1<<30)
		sim.Pass(50 * time.Second)
		w.Fake.Leak("ann", 0)
		sim.Pass(time.Minute)
		undisturbed()

		w.SayBusy("ann")
		w.Fake.Leak("ann", 1<<30)
		sim.Pass(10 * time.Minute)
		w.Crash()
		sim.Pass(10 * time.Minute)
		undisturbed()
		w.SayIdle("ann")
		sim.Pass(10 * time.Minute)
		sim.Expect(t, "restarted for", restartedFor(w, "ann"), "max_memory")
	})
}

func TestARestartForMemoryIsDroppedWhenTheMemoryIsFreed(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.XDrover(limitMemory)))
		defer w.Untouched("ann")()
		w.SayBusy("ann")
		w.Fake.Leak("ann", 1<<30)
		sim.Pass(90 * time.Second)
		sim.Expect(t, "waiting for it", len(w.Agent("ann").Waiting), 1)
		w.Fake.Leak("ann", 0)
		sim.Pass(20 * time.Second)
		w.SayIdle("ann")
		sim.Pass(time.Minute)
	})
}

func TestFailedProbesGetOneRestartAndThenAPerson(t *testing.T) {
	for name, exit := range map[string]int32{"exited 3": 3, "did not end": sim.Hangs} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				probe := w.Switchable("probe", 0)
				w.Deploy(sim.Service("ann", sim.XDrover(probed)))
				for _, code := range []int32{exit, 0, exit} { // never two in a row
					before := probe.Runs.Load()
					probe.Exit.Store(code)
					w.Until("it is probed", func() bool { return probe.Runs.Load() > before })
				}
				sim.Pass(time.Minute)
				sim.Expect(t, "restarted after single failures", restartedFor(w, "ann"), "")
				sim.Pass(10 * time.Minute)
				sim.Expect(t, "attention", w.Attention("ann"), api.AttentionProbeFailed)
				sim.ExpectText(t, w.Agent("ann").Attention.Message, name, "no more")
				w.Crash()
				sim.Pass(time.Hour)
				sim.Expect(t, "restarted for", restartedFor(w, "ann"), "probe_failed")
				sim.Expect(t, "state", w.Agent("ann").State, api.StateUnhealthy)
				sim.Expect(t, "probes pile up", probe.Running.Load() > 1, false)

				probe.Exit.Store(0)
				sim.Pass(6 * time.Minute)
				sim.Expect(t, "attentions", w.Audited("ann", api.ActionAttention), "raised cleared")
				sim.Expect(t, "probes without DROVER_PROBE", probe.Unmarked.Load(), 0)
			})
		})
	}
}

func TestABusyAgentIsNotProbed(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		probe, busy := w.Switchable("probe", 0), w.Switchable("busy", 1)
		w.Deploy(sim.Service("ann", sim.XDrover(probed, `"busy": ["busy"]`)))
		probe.Runs.Store(0)
		w.SayBusy("ann")
		sim.Pass(20 * time.Minute)
		busy.Exit.Store(0)
		w.SayIdle("ann")
		sim.Pass(20 * time.Minute)
		sim.Expect(t, "probes while busy", probe.Runs.Load(), 0)
		busy.Exit.Store(1)
		sim.Pass(time.Minute)
		sim.Expect(t, "probes once idle", probe.Runs.Load(), 1)
	})
}

func TestTakingASettingAwayEndsItsAttention(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		probe := w.Switchable("probe", 0)
		w.Deploy(sim.Service("ann", sim.XDrover(probed)))
		probe.Exit.Store(1)
		sim.Pass(20 * time.Minute)
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionProbeFailed)
		defer w.Untouched("ann")()
		w.Succeed(w.Apply(sim.Service("ann", sim.WithAPI)))
		sim.Pass(time.Second)
		sim.Expect(t, "afterwards", fmt.Sprint(w.Attention("ann"), w.Agent("ann").State), "running")
	})
}

func TestOnlyAnUnpausedAgentWithALimitOrAProbeIsWatched(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Switchable("probe", 0)
		w.Switchable("busy", 1)
		w.Deploy(sim.Service("ann", sim.XDrover(`"busy": ["busy"], "probe": ["probe"]`)),
			sim.Service("bob", sim.XDrover(probed, `"busy": ["busy"], "max_busy": "10m", "max_memory": "100m"`)))
		w.Fake.Leak("bob", 1<<30)
		w.Fake.Pause("bob", true)
		sim.Pass(time.Second)
		calls := w.CountCalls()
		sim.Pass(time.Hour)
		sim.Expect(t, "calls", calls("Usage", "ExecCreate", "EndProcesses", "Stop"), 0)
	})
}

func TestCutAnywhereAnUnwellAgentIsRestarted(t *testing.T) {
	for reason, settings := range map[string]string{
		"max_busy":     `"api": true, "max_busy": "3s", "drain_timeout": "1s"`,
		"max_memory":   limitMemory,
		"probe_failed": `"api": true, "probe": ["probe"], "probe_every": "15s"`,
	} {
		t.Run(reason, func(t *testing.T) {
			sim.CutEverywhere(t, api.KindHeal, func(t *testing.T, w *sim.World, c sim.Cut) (sim.Request, sim.Check) {
				probe := w.Switchable("probe", 0)
				w.Deploy(sim.Service("ann", sim.XDrover(settings)))
				old := w.Container("ann")
				probe.Exit.Store(1)
				w.Fake.Leak("ann", 1<<30)
				switch reason {
				case "max_busy":
					w.SayBusy("ann")
				case "max_memory":
					sim.Pass(55 * time.Second)
				}
				healBegins := func() (api.Operation, error) {
					for ; !w.IsDead(); sim.Pass(10 * sim.Latency) {
						heals := sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{Kind: api.KindHeal})).Items
						if len(heals) > 0 && !heals[0].State.Final() {
							return heals[0], nil
						}
						if restartedFor(w, "ann") != "" {
							break
						}
					}
					return api.Operation{}, sim.ErrDead
				}
				return healBegins, func(api.Operation, bool) {
					w.WantRunning("ann", old.ImageID)
					sim.Expect(t, "restarted", w.Container("ann").StartedAt.After(old.StartedAt), true)
					sim.Expect(t, "restarted more than once", strings.Count(restartedFor(w, "ann"), reason) > 1, false)
					sim.Expect(t, "attention", w.Attention("ann"), map[string]string{"probe_failed": api.AttentionProbeFailed}[reason])
				}
			})
		})
	}
}
