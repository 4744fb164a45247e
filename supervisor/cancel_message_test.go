package supervisor

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
)

// runaway starts a message to ann whose command never ends by itself.
func (w *world) runaway(settings ...string) (api.Operation, *switchable) {
	think := w.switchable("think", hangs)
	w.deploy(talker("ann", settings...))
	op := must(w.tell("ann", "loop"))
	pass(time.Second)
	return op, think
}

func TestACancelEndsARunningMessageAndNothingElse(t *testing.T) {
	for _, booted := range []bool{false, true} {
		inWorld(t, func(t *testing.T, w *world) {
			op, think := w.runaway()
			defer w.untouched("ann")()
			if booted {
				w.crash()
			}
			w.sayBusy("ann")
			op = w.ended(w.Operations.Cancel(operator, op.ID))
			expect(t, "the message", string(op.State)+": "+op.Error.Message, "cancelled: cancelled by operator")
			expect(t, "its processes", think.running.Load(), 0)
			expect(t, "busy with", strings.Join(w.agent("ann").BusyWith, ", "), "hold default")
			expect(t, "audited", w.audited("ann", api.ActionCancel), "requested")
			expect(t, "attentions", w.audited("ann", api.ActionAttention), "")
			expectRefusal(t, api.NotCancellable, errOf(w.Operations.Cancel(operator, op.ID)))
		})
	}
}

func TestAMessagePastItsTimeoutIsStuckUntilItIsCancelled(t *testing.T) {
	for name, meanwhile := range map[string]func(*world){
		"at once":                        func(*world) {},
		"after a boot":                   (*world).crash,
		"after the engine has forgotten": func(w *world) { w.fake.DownLive(); w.fake.Up() },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				op, think := w.runaway(`"prompt_timeout": "1m"`)
				defer w.untouched("ann")()
				pass(2 * time.Minute)
				meanwhile(w)
				pass(time.Minute)
				expect(t, "attention", w.attention("ann"), api.AttentionStuck)
				expectText(t, w.agent("ann").Attention.Message, "drover cancel "+op.ID)
				expectFailure(t, api.Expired, must(w.Operations.Cancel(operator, op.ID)))
				expect(t, "its processes", think.running.Load(), 0)
				pass(time.Second)
				expect(t, "attentions", w.audited("ann", api.ActionAttention), "raised cleared")
				expect(t, "busy", w.agent("ann").Busy, false)
			})
		})
	}
}

func TestStuckClearsWhenTheLateCommandEnds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.thinkFor(2 * time.Minute)
		w.deploy(talker("ann", `"prompt_timeout": "1m"`))
		must(w.tell("ann", "slowly"))
		pass(3 * time.Minute)
		expect(t, "attentions", w.audited("ann", api.ActionAttention), "raised cleared")
	})
}

func TestACancelThatCannotEndTheProcessesSaysSoAndKeepsTrying(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		op, think := w.runaway()
		w.intercept(func(call string, do func() error) error {
			if call == "EndProcesses" {
				return engine.ErrUnknown
			}
			return do()
		})
		expectText(t, w.ended(w.Operations.Cancel(admin, op.ID)).Error.Message, "have not ended")
		expect(t, "attention", w.attention("ann"), api.AttentionStuck)
		expect(t, "busy", w.agent("ann").Busy, true)
		w.crash()
		w.intercept(nil)
		pass(time.Minute)
		expect(t, "its processes", think.running.Load(), 0)
		expect(t, "attention afterwards", w.attention("ann"), "")
	})
}

func TestCutAnywhereACancelEndsTheCommandOrWasNeverAccepted(t *testing.T) {
	for _, limit := range []string{"1h", "500ms"} {
		t.Run("prompt_timeout "+limit, func(t *testing.T) {
			cutEverywhere(t, api.KindMessage, func(t *testing.T, w *world, c cut) (request, check) {
				op, think := w.runaway(`"prompt_timeout": "` + limit + `"`)
				pass(2 * time.Second)
				cancel := func() (api.Operation, error) {
					defer pass(3 * time.Second)
					return w.Operations.Cancel(admin, op.ID)
				}
				return cancel, func(api.Operation, bool) {
					if w.audited("ann", api.ActionCancel) == "" && think.running.Load() > 0 {
						w.ended(w.Operations.Cancel(admin, op.ID))
						pass(time.Second)
					}
					expect(t, "started, running", [2]int32{think.runs.Load(), think.running.Load()}, [2]int32{1, 0})
					expect(t, "ended", w.current(op).State.Final(), true)
					expect(t, "busy or stuck", w.agent("ann").Busy || w.attention("ann") != "", false)
				}
			})
		})
	}
}

func TestAReplyIsFollowedFromAnyByteByThoseWhoMayReadIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		const text = "caf\xe9 au lait"
		w.thinkFor(time.Minute)
		w.deploy(talker("ann"))
		op := must(w.Messages.Send(operator, "ann", text, false))
		expectRefusal(t, api.Forbidden, errOf(w.Messages.Reply(viewer, op.ID, 0)))
		expectRefusal(t, api.NotFound, errOf(w.Messages.Reply(w.self("ann"), op.ID, 0)))
		for _, offset := range []int{2, 0, 4, 99} { // the first waits for it
			var got strings.Builder
			expect(t, "error", must(w.Messages.Reply(operator, op.ID, offset))(t.Context(), &got), nil)
			expect(t, "reply", got.String(), text[min(offset, len(text)):])
		}
	})
}

func TestOnlyAMessageWithSomethingAheadWaitsForItsTurn(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Command("think", func(context.Context, enginetest.Exec) int { return 0 })
		w.deploy(talker("ann"))
		w.before("ExecCreate", func() { time.Sleep(time.Minute) })
		first, second := must(w.tell("ann", "one")), must(w.tell("ann", "two"))
		pass(time.Second)
		expect(t, "the first", w.current(first).Progress, "")
		expect(t, "the second", w.current(second).Progress, "waiting for its turn")
	})
}
