package supervisor

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/supervisor/internal/tasks"
)

// talker is a service whose prompt command is "think".
func talker(name string, settings ...string) string {
	return service(name, xDrover(append(settings, `"api": true`, `"prompt": ["think"]`)...))
}

// thinkFor has "think" take that long and reply with its input. heard notes each input, followed by a semicolon.
func (w *world) thinkFor(d time.Duration) (heard *syncBuffer) {
	heard = &syncBuffer{}
	w.fake.Command("think", func(ctx context.Context, call enginetest.Exec) int {
		must(fmt.Fprintf(heard, "%s;", call.Stdin))
		if tasks.Sleep(ctx, d) == nil {
			must(call.Stdout.Write(call.Stdin))
		}
		return 0
	})
	return heard
}

func (w *world) tell(name, text string) (api.Operation, error) {
	return w.Messages.Send(admin, name, text, false)
}

func TestMessagesWaitForAnIdleAgentAndRunInOrderAcrossABoot(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		heard := w.thinkFor(time.Minute)
		w.deploy(talker("ann"))
		w.sayBusy("ann")
		var last api.Operation
		for i := range 5 {
			last = must(w.tell("ann", fmt.Sprint(i)))
		}
		w.crash()
		must(w.Operations.Cancel(admin, must(w.tell("ann", "withdrawn")).ID))
		pass(time.Minute)
		expect(t, "heard while busy", heard.String(), "")

		w.sayIdle("ann")
		pass(90 * time.Second)
		expect(t, "heard one at a time", heard.String(), "0;1;")
		expect(t, "the last reply", w.succeed(last, nil).Result.Reply, "4")
		pass(time.Minute)
		expect(t, "heard", heard.String(), "0;1;2;3;4;")
	})
}

func TestAReplyIsKeptByteForByteUpToItsLimit(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.thinkFor(0)
		w.deploy(talker("ann"))
		const plain, binary = "'; $(reboot)\r\n\x00é", "caf\xe9\xff"
		first, second := w.succeed(w.tell("ann", plain)), w.succeed(w.tell("ann", binary))
		w.fake.Command("think", func(_ context.Context, call enginetest.Exec) int {
			must(call.Stdout.Write([]byte(strings.Repeat("x", api.MaxReply+1))))
			return 0
		})
		long := w.succeed(w.tell("ann", "go on"))
		w.crash()

		expect(t, "text", w.current(first).Result.Reply, plain)
		expect(t, "bytes that are not UTF-8", string(w.current(second).Result.ReplyBase64), binary)
		expect(t, "a long reply", len(w.current(long).Result.Reply), api.MaxReply)
		expect(t, "marked as cut", w.current(long).Result.ReplyCut, true)
	})
}

func TestARunningMessageKeepsItsAgentBusyEvenPastItsTimeoutAndABoot(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.thinkFor(5 * time.Minute)
		w.deploy(talker("ann", `"prompt_timeout": "1m"`))
		undisturbed := w.untouched("ann")
		running, queued := must(w.tell("ann", "one")), must(w.tell("ann", "two"))
		pass(time.Minute)
		for _, op := range []api.Operation{running, queued} {
			expectText(t, expectFailure(t, api.Expired, w.current(op)).Error.Message, "prompt_timeout")
		}
		w.crash()
		restart := must(w.act(api.KindRestart, "ann"))
		pass(3 * time.Minute)
		expect(t, "busy with", fmt.Sprint(w.agent("ann").BusyWith), "[message "+running.ID+"]")
		undisturbed()
		w.succeed(restart, nil)
	})
}

func TestAMessageWhoseEndCannotBeLearnedFailsAndIsNotRepeated(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		heard := w.thinkFor(time.Minute)
		w.deploy(talker("ann"))
		op := must(w.tell("ann", "once"))
		pass(time.Second)
		w.kill()
		w.fake.Reboot()
		w.boot()
		expectFailure(t, api.DeliveryUnknown, w.ended(op, nil))
		w.succeed(w.tell("ann", "next"))
		expect(t, "heard", heard.String(), "once;next;")
	})
}

func TestAPromptCommandThatIsMissingOrFailsIsReportedAsThat(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(talker("ann"))
		expectText(t, expectFailure(t, api.CommandFailed, w.ended(w.tell("ann", "hello"))).Error.Message, "does not exist")
		w.fake.Command("think", func(context.Context, enginetest.Exec) int { return 7 })
		expect(t, "exit code", *expectFailure(t, api.CommandFailed, w.ended(w.tell("ann", "hello"))).Result.ExitCode, 7)
		expect(t, "busy", w.agent("ann").Busy, false)
	})
}

func TestAMessageThatCannotBeDeliveredIsRefusedAtOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(talker("ann"), talker("bob"), service("mute"))
		w.succeed(w.act(api.KindStop, "bob"))
		expectRefusal(t, api.Invalid, errOf(w.tell("ann", "")))
		expectText(t, expectRefusal(t, api.TooLarge, errOf(w.tell("ann", strings.Repeat("x", api.MaxMessage+1)))), "256 KiB")
		expectText(t, expectRefusal(t, api.Invalid, errOf(w.tell("mute", "hello"))), "x-drover.prompt")
		expectRefusal(t, api.NotRunning, errOf(w.tell("bob", "hello")))
		expectRefusal(t, api.NotFound, errOf(w.tell("nobody", "hello")))
	})
}

func TestAFullQueueRefusesAMessageButNeverAStop(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(talker("ann"))
		w.sayBusy("ann")
		var last api.Operation
		for range api.MaxQueued {
			last = must(w.tell("ann", "hello"))
		}
		expectText(t, expectRefusal(t, api.TooMany, errOf(w.tell("ann", "hello"))), "100")
		w.succeed(w.Agents.Act(admin, api.KindStop, "ann", api.ActRequest{Force: true}))
		expect(t, "what was queued", w.ended(last, nil).State, api.OpCancelled)
	})
}

func TestAnAgentMessagesOnlyThoseItMayAndNeverWaitsInACycle(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.thinkFor(time.Minute)
		w.deploy(talker("ann", `"may_message": ["bob"]`), talker("bob", `"may_message": ["cyd"]`), talker("cyd", `"may_message": ["ann"]`))
		expectRefusal(t, api.Forbidden, errOf(w.Messages.Send(w.self("ann"), "cyd", "hello", false)))
		expectRefusal(t, api.Forbidden, errOf(w.Messages.Send(w.self("ann"), "nobody", "hello", false)))

		first := must(w.Messages.Send(w.self("ann"), "bob", "hello", true))
		must(w.Messages.Send(w.self("bob"), "cyd", "hello", true))
		expectRefusal(t, api.WouldDeadlock, errOf(w.Messages.Send(w.self("cyd"), "ann", "hello", true)))
		w.succeed(w.Messages.Send(w.self("cyd"), "ann", "no reply needed", false))
		w.succeed(first, nil)
		w.succeed(w.Messages.Send(w.self("cyd"), "ann", "hello", true))
	})
}

func TestABusyDependentsMessageToItsDependencyRuns(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.thinkFor(time.Second)
		w.deploy(talker("bob"), service("ann", dependsOn("bob", "service_started"), xDrover(`"api": true`, `"may_message": ["bob"]`)))
		w.sayBusy("ann")
		w.succeed(w.Messages.Send(w.self("ann"), "bob", "hello", true))
	})
}

func TestDuringADrainAgentsMessagesAreRefusedAndOthersWait(t *testing.T) {
	for _, drained := range []string{"bob", "db"} {
		t.Run("of "+drained, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				heard := w.thinkFor(time.Minute)
				w.deploy(service("db"), talker("ann", `"may_message": ["bob"]`),
					service("bob", dependsOn("db", "service_started"), xDrover(`"prompt": ["think"]`)))
				earlier := must(w.tell("bob", "earlier"))
				pass(time.Second)
				w.fake.Behave(drained, lingering)
				restart := must(w.act(api.KindRestart, drained))
				w.until("it is being stopped", func() bool { return strings.HasPrefix(w.current(restart).Progress, "stopping") })
				expect(t, "the earlier message", w.current(earlier).State, api.OpSucceeded)

				expectRefusal(t, api.Draining, errOf(w.Messages.Send(w.self("ann"), "bob", "refused", false)))
				later := must(w.tell("bob", "later"))
				pass(5 * time.Second)
				expect(t, "heard in the drain", heard.String(), "earlier;")
				w.succeed(restart, nil)
				expect(t, "the reply", w.succeed(later, nil).Result.Reply, "later")
			})
		})
	}
}

func TestEachInstanceResolvesItsOwnTicketsAndNoOthers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		other := newWorld(t, enginetest.NewFake())
		defer other.close()
		tickets := map[*world]string{}
		for _, instance := range []*world{w, other} {
			instance.thinkFor(0)
			instance.deploy(talker("ann"))
			tickets[instance] = instance.succeed(instance.tell("ann", "first")).ID
		}
		expectRefusal(t, api.NotFound, errOf(w.Operations.Get(admin, tickets[other])))
		expectRefusal(t, api.NotFound, errOf(other.Operations.Get(admin, tickets[w])))
	})
}

func TestATicketThatWasNeverMintedIsNotFound(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for _, id := range []string{"op_1", "", strings.Repeat("x", 40_000)} {
			expectRefusal(t, api.NotFound, errOf(w.Operations.Get(admin, id)))
			expectRefusal(t, api.NotFound, errOf(w.Operations.Wait(t.Context(), admin, id)))
			expectRefusal(t, api.NotFound, errOf(w.Operations.Cancel(admin, id)))
			expectRefusal(t, api.NotFound, errOf(w.Rollovers.Confirm(t.Context(), admin, id)))
		}
	})
}

func TestOnlyItsCreatorAndAdminsReadAMessage(t *testing.T) {
	const secret = "the plan for tuesday"
	inWorld(t, func(t *testing.T, w *world) {
		w.thinkFor(time.Minute)
		w.deploy(talker("ann"))
		creator := api.Caller{Name: "writer", Role: api.Operator, ID: "first"}
		namesake := api.Caller{Name: "writer", Role: api.Operator, ID: "second"}
		tells := func(reply any) bool { return strings.Contains(string(must(json.Marshal(reply))), secret) }
		op := must(w.Messages.Send(creator, "ann", secret, false))

		queued := must(w.Messages.Send(creator, "ann", secret, false))
		expect(t, "another's cancel tells", tells(must(w.Operations.Cancel(operator, queued.ID))), false)
		for range 2 { // while it runs, and when it has ended
			for caller, may := range map[api.Caller]bool{creator: true, admin: true, operator: false, viewer: false, namesake: false} {
				expect(t, caller.Name+" reads it", tells(must(w.Operations.Get(caller, op.ID))), may)
				expect(t, caller.Name+" lists it", tells(must(w.Operations.List(caller, api.OperationQuery{}))), false)
			}
			expectRefusal(t, api.NotFound, errOf(w.Operations.Get(w.self("ann"), op.ID)))
			expect(t, "operations that an agent lists", len(must(w.Operations.List(w.self("ann"), api.OperationQuery{})).Items), 0)
			expect(t, "another's wait tells", tells(must(w.Operations.Wait(t.Context(), operator, op.ID))), false)
		}
		expect(t, "its creator's reply", must(w.Operations.Get(creator, op.ID)).Result.Reply, secret)
		expect(t, "a log tells", tells([]any{w.entries(api.AuditQuery{}), w.logs.String()}), false)
	})
}

func TestAMessageThatWaitsForACrashLoopingAgentDoesNotHoldUpItsUpgrade(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.thinkFor(time.Second)
		w.deploy(service("ann", `"restart": "always"`, xDrover(`"prompt": ["think"]`)))
		w.fake.Behave("ann", broken)
		w.fake.Crash("ann", 1)
		pass(5 * time.Minute)
		message := must(w.tell("ann", "hello"))
		mended := w.fake.Build(image, good)
		w.succeed(w.upgrade())
		w.wantRunning("ann", mended)
		w.succeed(message, nil)
	})
}

func TestAMessageEndsWithItsAgentsCrash(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		heard := w.thinkFor(time.Hour)
		w.deploy(talker("ann"))
		op := must(w.tell("ann", "once"))
		pass(time.Second)
		w.fake.Crash("ann", 1)
		pass(10 * time.Second)
		expect(t, "the message", w.current(op).State, api.OpFailed)
		expect(t, "healed and idle", w.runs("ann") && !w.agent("ann").Busy, true)
		expect(t, "heard", heard.String(), "once;")
	})
}
