package message_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestMessagesWaitForAnIdleAgentAndRunInOrderAcrossABoot(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		heard := w.ThinkFor(time.Minute)
		w.Deploy(sim.Talker("ann"))
		w.SayBusy("ann")
		var last api.Operation
		for i := range 5 {
			last = sim.Must(w.Tell("ann", fmt.Sprint(i)))
		}
		w.Crash()
		sim.Must(w.Operations.Cancel(sim.Admin, sim.Must(w.Tell("ann", "withdrawn")).ID))
		sim.Pass(time.Minute)
		sim.Expect(t, "heard while busy", heard.String(), "")

		w.SayIdle("ann")
		sim.Pass(90 * time.Second)
		sim.Expect(t, "heard one at a time", heard.String(), "0;1;")
		sim.Expect(t, "the last reply", w.Succeed(last, nil).Result.Reply, "4")
		sim.Pass(time.Minute)
		sim.Expect(t, "heard", heard.String(), "0;1;2;3;4;")
	})
}

func TestAReplyIsKeptByteForByteUpToItsLimit(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.ThinkFor(0)
		w.Deploy(sim.Talker("ann"))
		const plain, binary = "'; $(reboot)\r\n\x00é", "caf\xe9\xff"
		first, second := w.Succeed(w.Tell("ann", plain)), w.Succeed(w.Tell("ann", binary))
		w.Fake.Command("think", func(_ context.Context, call enginetest.Exec) int {
			sim.Must(call.Stdout.Write([]byte(strings.Repeat("x", api.MaxReply+1))))
			return 0
		})
		long := w.Succeed(w.Tell("ann", "go on"))
		w.Crash()

		sim.Expect(t, "text", w.Current(first).Result.Reply, plain)
		sim.Expect(t, "bytes that are not UTF-8", string(w.Current(second).Result.ReplyBase64), binary)
		sim.Expect(t, "a long reply", len(w.Current(long).Result.Reply), api.MaxReply)
		sim.Expect(t, "marked as cut", w.Current(long).Result.ReplyCut, true)
	})
}

func TestARunningMessageKeepsItsAgentBusyEvenPastItsTimeoutAndABoot(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.ThinkFor(5 * time.Minute)
		w.Deploy(sim.Talker("ann", `"prompt_timeout": "1m"`))
		undisturbed := w.Untouched("ann")
		running, queued := sim.Must(w.Tell("ann", "one")), sim.Must(w.Tell("ann", "two"))
		sim.Pass(time.Minute)
		for _, op := range []api.Operation{running, queued} {
			sim.ExpectText(t, sim.ExpectFailure(t, api.Expired, w.Current(op)).Error.Message, "prompt_timeout")
		}
		w.Crash()
		restart := sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(3 * time.Minute)
		sim.Expect(t, "busy with", fmt.Sprint(w.Agent("ann").BusyWith), "[message "+running.ID+"]")
		undisturbed()
		w.Succeed(restart, nil)
	})
}

func TestAMessageWhoseEndCannotBeLearnedFailsAndIsNotRepeated(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		heard := w.ThinkFor(time.Minute)
		w.Deploy(sim.Talker("ann"))
		op := sim.Must(w.Tell("ann", "once"))
		sim.Pass(time.Second)
		w.Kill()
		w.Fake.Reboot()
		w.Boot()
		sim.ExpectFailure(t, api.DeliveryUnknown, w.Ended(op, nil))
		w.Succeed(w.Tell("ann", "next"))
		sim.Expect(t, "heard", heard.String(), "once;next;")
	})
}

func TestAPromptCommandThatIsMissingOrFailsIsReportedAsThat(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Talker("ann"))
		sim.ExpectText(t, sim.ExpectFailure(t, api.CommandFailed, w.Ended(w.Tell("ann", "hello"))).Error.Message, "does not exist")
		w.Fake.Command("think", func(context.Context, enginetest.Exec) int { return 7 })
		sim.Expect(t, "exit code", *sim.ExpectFailure(t, api.CommandFailed, w.Ended(w.Tell("ann", "hello"))).Result.ExitCode, 7)
		sim.Expect(t, "busy", w.Agent("ann").Busy, false)
	})
}

func TestAMessageThatCannotBeDeliveredIsRefusedAtOnce(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Talker("ann"), sim.Talker("bob"), sim.Service("mute"))
		w.Succeed(w.Act(api.KindStop, "bob"))
		sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(w.Tell("ann", "")))
		sim.ExpectText(t, sim.ExpectRefusal(t, api.TooLarge, sim.ErrOf(w.Tell("ann", strings.Repeat("x", api.MaxMessage+1)))), "256 KiB")
		sim.ExpectText(t, sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(w.Tell("mute", "hello"))), "x-drover.prompt")
		sim.ExpectRefusal(t, api.NotRunning, sim.ErrOf(w.Tell("bob", "hello")))
		sim.ExpectRefusal(t, api.NotFound, sim.ErrOf(w.Tell("nobody", "hello")))
	})
}

func TestAFullQueueRefusesAMessageButNeverAStop(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Talker("ann"))
		w.SayBusy("ann")
		var last api.Operation
		for range api.MaxQueued {
			last = sim.Must(w.Tell("ann", "hello"))
		}
		sim.ExpectText(t, sim.ExpectRefusal(t, api.TooMany, sim.ErrOf(w.Tell("ann", "hello"))), "100")
		w.Succeed(w.Agents.Act(sim.Admin, api.KindStop, "ann", api.ActRequest{Force: true}))
		sim.Expect(t, "what was queued", w.Ended(last, nil).State, api.OpCancelled)
	})
}

func TestAnAgentMessagesOnlyThoseItMayAndNeverWaitsInACycle(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.ThinkFor(time.Minute)
		w.Deploy(sim.Talker("ann", `"may_message": ["bob"]`), sim.Talker("bob", `"may_message": ["cyd"]`), sim.Talker("cyd", `"may_message": ["ann"]`))
		sim.ExpectRefusal(t, api.Forbidden, sim.ErrOf(w.Messages.Send(w.Self("ann"), "cyd", "hello", false)))
		sim.ExpectRefusal(t, api.Forbidden, sim.ErrOf(w.Messages.Send(w.Self("ann"), "nobody", "hello", false)))

		first := sim.Must(w.Messages.Send(w.Self("ann"), "bob", "hello", true))
		sim.Must(w.Messages.Send(w.Self("bob"), "cyd", "hello", true))
		sim.ExpectRefusal(t, api.WouldDeadlock, sim.ErrOf(w.Messages.Send(w.Self("cyd"), "ann", "hello", true)))
		w.Succeed(w.Messages.Send(w.Self("cyd"), "ann", "no reply needed", false))
		w.Succeed(first, nil)
		w.Succeed(w.Messages.Send(w.Self("cyd"), "ann", "hello", true))
	})
}

func TestABusyDependentsMessageToItsDependencyRuns(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.ThinkFor(time.Second)
		w.Deploy(sim.Talker("bob"), sim.Service("ann", sim.DependsOn("bob", "service_started"), sim.XDrover(`"api": true`, `"may_message": ["bob"]`)))
		w.SayBusy("ann")
		w.Succeed(w.Messages.Send(w.Self("ann"), "bob", "hello", true))
	})
}

func TestDuringADrainAgentsMessagesAreRefusedAndOthersWait(t *testing.T) {
	for _, drained := range []string{"bob", "db"} {
		t.Run("of "+drained, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				heard := w.ThinkFor(time.Minute)
				w.Deploy(sim.Service("db"), sim.Talker("ann", `"may_message": ["bob"]`),
					sim.Service("bob", sim.DependsOn("db", "service_started"), sim.XDrover(`"prompt": ["think"]`)))
				earlier := sim.Must(w.Tell("bob", "earlier"))
				sim.Pass(time.Second)
				w.Fake.Behave(drained, sim.Lingering)
				restart := sim.Must(w.Act(api.KindRestart, drained))
				w.Until("it is being stopped", func() bool { return strings.HasPrefix(w.Current(restart).Progress, "stopping") })
				sim.Expect(t, "the earlier message", w.Current(earlier).State, api.OpSucceeded)

				sim.ExpectRefusal(t, api.Draining, sim.ErrOf(w.Messages.Send(w.Self("ann"), "bob", "refused", false)))
				later := sim.Must(w.Tell("bob", "later"))
				sim.Pass(5 * time.Second)
				sim.Expect(t, "heard in the drain", heard.String(), "earlier;")
				w.Succeed(restart, nil)
				sim.Expect(t, "the reply", w.Succeed(later, nil).Result.Reply, "later")
			})
		})
	}
}

func TestEachInstanceResolvesItsOwnTicketsAndNoOthers(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		other := sim.NewWorld(t, enginetest.NewFake())
		defer other.Close()
		tickets := map[*sim.World]string{}
		for _, instance := range []*sim.World{w, other} {
			instance.ThinkFor(0)
			instance.Deploy(sim.Talker("ann"))
			tickets[instance] = instance.Succeed(instance.Tell("ann", "first")).ID
		}
		sim.ExpectRefusal(t, api.NotFound, sim.ErrOf(w.Operations.Get(sim.Admin, tickets[other])))
		sim.ExpectRefusal(t, api.NotFound, sim.ErrOf(other.Operations.Get(sim.Admin, tickets[w])))
	})
}

func TestATicketThatWasNeverMintedIsNotFound(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		for _, id := range []string{"op_1", "", strings.Repeat("x", 40_000)} {
			sim.ExpectRefusal(t, api.NotFound, sim.ErrOf(w.Operations.Get(sim.Admin, id)))
			sim.ExpectRefusal(t, api.NotFound, sim.ErrOf(w.Operations.Wait(t.Context(), sim.Admin, id)))
			sim.ExpectRefusal(t, api.NotFound, sim.ErrOf(w.Operations.Cancel(sim.Admin, id)))
			sim.ExpectRefusal(t, api.NotFound, sim.ErrOf(w.Rollovers.Confirm(t.Context(), sim.Admin, id)))
		}
	})
}

func TestOnlyItsCreatorAndAdminsReadAMessage(t *testing.T) {
	const secret = "the plan for tuesday"
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.ThinkFor(time.Minute)
		w.Deploy(sim.Talker("ann"))
		creator := api.Caller{Name: "writer", Role: api.Operator, ID: "first"}
		namesake := api.Caller{Name: "writer", Role: api.Operator, ID: "second"}
		tells := func(reply any) bool { return strings.Contains(string(sim.Must(json.Marshal(reply))), secret) }
		op := sim.Must(w.Messages.Send(creator, "ann", secret, false))

		queued := sim.Must(w.Messages.Send(creator, "ann", secret, false))
		sim.Expect(t, "another's cancel tells", tells(sim.Must(w.Operations.Cancel(sim.Operator, queued.ID))), false)
		for range 2 { // while it runs, and when it has ended
			for caller, may := range map[api.Caller]bool{creator: true, sim.Admin: true, sim.Operator: false, sim.Viewer: false, namesake: false} {
				sim.Expect(t, caller.Name+" reads it", tells(sim.Must(w.Operations.Get(caller, op.ID))), may)
				sim.Expect(t, caller.Name+" lists it", tells(sim.Must(w.Operations.List(caller, api.OperationQuery{}))), false)
			}
			sim.ExpectRefusal(t, api.NotFound, sim.ErrOf(w.Operations.Get(w.Self("ann"), op.ID)))
			sim.Expect(t, "operations that an agent lists", len(sim.Must(w.Operations.List(w.Self("ann"), api.OperationQuery{})).Items), 0)
			sim.Expect(t, "another's wait tells", tells(sim.Must(w.Operations.Wait(t.Context(), sim.Operator, op.ID))), false)
		}
		sim.Expect(t, "its creator's reply", sim.Must(w.Operations.Get(creator, op.ID)).Result.Reply, secret)
		sim.Expect(t, "a log tells", tells([]any{w.Entries(api.AuditQuery{}), w.Logs.String()}), false)
	})
}

func TestAMessageThatWaitsForACrashLoopingAgentDoesNotHoldUpItsUpgrade(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.ThinkFor(time.Second)
		w.Deploy(sim.Service("ann", `"restart": "always"`, sim.XDrover(`"prompt": ["think"]`)))
		w.Fake.Behave("ann", sim.Broken)
		w.Fake.Crash("ann", 1)
		sim.Pass(5 * time.Minute)
		message := sim.Must(w.Tell("ann", "hello"))
		mended := w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.Upgrade())
		w.WantRunning("ann", mended)
		w.Succeed(message, nil)
	})
}

func TestAMessageEndsWithItsAgentsCrash(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		heard := w.ThinkFor(time.Hour)
		w.Deploy(sim.Talker("ann"))
		op := sim.Must(w.Tell("ann", "once"))
		sim.Pass(time.Second)
		w.Fake.Crash("ann", 1)
		sim.Pass(10 * time.Second)
		sim.Expect(t, "the message", w.Current(op).State, api.OpFailed)
		sim.Expect(t, "healed and idle", w.Runs("ann") && !w.Agent("ann").Busy, true)
		sim.Expect(t, "heard", heard.String(), "once;")
	})
}
