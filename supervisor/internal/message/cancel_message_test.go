package message_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

// runaway starts a message to ann whose command never ends by itself.
func runaway(w *sim.World, settings ...string) (api.Operation, *sim.Switchable) {
	think := w.Switchable("think", sim.Hangs)
	w.Deploy(sim.Talker("ann", settings...))
	op := sim.Must(w.Tell("ann", "loop"))
	sim.Pass(time.Second)
	return op, think
}

func TestACancelEndsARunningMessageAndNothingElse(t *testing.T) {
	for _, booted := range []bool{false, true} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			op, think := runaway(w)
			defer w.Untouched("ann")()
			if booted {
				w.Crash()
			}
			w.SayBusy("ann")
			op = w.Ended(w.Operations.Cancel(sim.Operator, op.ID))
			sim.Expect(t, "the message", string(op.State)+": "+op.Error.Message, "cancelled: cancelled by operator")
			sim.Expect(t, "its processes", think.Running.Load(), 0)
			sim.Expect(t, "busy with", strings.Join(w.Agent("ann").BusyWith, ", "), "hold default")
			sim.Expect(t, "audited", w.Audited("ann", api.ActionCancel), "requested")
			sim.Expect(t, "attentions", w.Audited("ann", api.ActionAttention), "")
			sim.ExpectRefusal(t, api.NotCancellable, sim.ErrOf(w.Operations.Cancel(sim.Operator, op.ID)))
		})
	}
}

func TestAMessagePastItsTimeoutIsStuckUntilItIsCancelled(t *testing.T) {
	for name, meanwhile := range map[string]func(*sim.World){
		"at once":                        func(*sim.World) {},
		"after a boot":                   (*sim.World).Crash,
		"after the engine has forgotten": func(w *sim.World) { w.Fake.DownLive(); w.Fake.Up() },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				op, think := runaway(w, `"prompt_timeout": "1m"`)
				defer w.Untouched("ann")()
				sim.Pass(2 * time.Minute)
				meanwhile(w)
				sim.Pass(time.Minute)
				sim.Expect(t, "attention", w.Attention("ann"), api.AttentionStuck)
				sim.ExpectText(t, w.Agent("ann").Attention.Message, "drover cancel "+op.ID)
				sim.ExpectFailure(t, api.Expired, sim.Must(w.Operations.Cancel(sim.Operator, op.ID)))
				sim.Expect(t, "its processes", think.Running.Load(), 0)
				sim.Pass(time.Second)
				sim.Expect(t, "attentions", w.Audited("ann", api.ActionAttention), "raised cleared")
				sim.Expect(t, "busy", w.Agent("ann").Busy, false)
			})
		})
	}
}

func TestStuckClearsWhenTheLateCommandEnds(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.ThinkFor(2 * time.Minute)
		w.Deploy(sim.Talker("ann", `"prompt_timeout": "1m"`))
		sim.Must(w.Tell("ann", "slowly"))
		sim.Pass(3 * time.Minute)
		sim.Expect(t, "attentions", w.Audited("ann", api.ActionAttention), "raised cleared")
	})
}

func TestACancelThatCannotEndTheProcessesSaysSoAndKeepsTrying(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		op, think := runaway(w)
		w.Intercept(func(call string, do func() error) error {
			if call == "EndProcesses" {
				return engine.ErrUnknown
			}
			return do()
		})
		sim.ExpectText(t, w.Ended(w.Operations.Cancel(sim.Admin, op.ID)).Error.Message, "have not ended")
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionStuck)
		sim.Expect(t, "busy", w.Agent("ann").Busy, true)
		w.Crash()
		w.Intercept(nil)
		sim.Pass(time.Minute)
		sim.Expect(t, "its processes", think.Running.Load(), 0)
		sim.Expect(t, "attention afterwards", w.Attention("ann"), "")
	})
}

func TestCutAnywhereACancelEndsTheCommandOrWasNeverAccepted(t *testing.T) {
	for _, limit := range []string{"1h", "500ms"} {
		t.Run("prompt_timeout "+limit, func(t *testing.T) {
			sim.CutEverywhere(t, api.KindMessage, func(t *testing.T, w *sim.World, c sim.Cut) (sim.Request, sim.Check) {
				op, think := runaway(w, `"prompt_timeout": "`+limit+`"`)
				sim.Pass(2 * time.Second)
				cancel := func() (api.Operation, error) {
					defer sim.Pass(3 * time.Second)
					return w.Operations.Cancel(sim.Admin, op.ID)
				}
				return cancel, func(api.Operation, bool) {
					if w.Audited("ann", api.ActionCancel) == "" && think.Running.Load() > 0 {
						w.Ended(w.Operations.Cancel(sim.Admin, op.ID))
						sim.Pass(time.Second)
					}
					sim.Expect(t, "started, running", [2]int32{think.Runs.Load(), think.Running.Load()}, [2]int32{1, 0})
					sim.Expect(t, "ended", w.Current(op).State.Final(), true)
					sim.Expect(t, "busy or stuck", w.Agent("ann").Busy || w.Attention("ann") != "", false)
				}
			})
		})
	}
}

func TestAReplyIsFollowedFromAnyByteByThoseWhoMayReadIt(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		const text = "caf\xe9 au lait"
		w.ThinkFor(time.Minute)
		w.Deploy(sim.Talker("ann"))
		op := sim.Must(w.Messages.Send(sim.Operator, "ann", text, false))
		sim.ExpectRefusal(t, api.Forbidden, sim.ErrOf(w.Messages.Reply(sim.Viewer, op.ID, 0)))
		sim.ExpectRefusal(t, api.NotFound, sim.ErrOf(w.Messages.Reply(w.Self("ann"), op.ID, 0)))
		for _, offset := range []int{2, 0, 4, 99} { // the first waits for it
			var got strings.Builder
			sim.Expect(t, "error", sim.Must(w.Messages.Reply(sim.Operator, op.ID, offset))(t.Context(), &got), nil)
			sim.Expect(t, "reply", got.String(), text[min(offset, len(text)):])
		}
	})
}

func TestOnlyAMessageWithSomethingAheadWaitsForItsTurn(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Command("think", func(context.Context, enginetest.Exec) int { return 0 })
		w.Deploy(sim.Talker("ann"))
		w.Before("ExecCreate", func() { time.Sleep(time.Minute) })
		first, second := sim.Must(w.Tell("ann", "one")), sim.Must(w.Tell("ann", "two"))
		sim.Pass(time.Second)
		sim.Expect(t, "the first", w.Current(first).Progress, "")
		sim.Expect(t, "the second", w.Current(second).Progress, "waiting for its turn")
	})
}
