package supervisor

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
)

// One agent's trouble stays its own.

var mayMessageHub = `"may_message": ["hub"]`

// inFlood is inWorld for a test whose audit entries are folded, so that not every operation has its own.
func inFlood(t *testing.T, test func(t *testing.T, w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, enginetest.NewFake())
		defer w.close()
		w.thinkFor(0)
		w.deploy(talker("hub"), talker("ann", mayMessageHub, rolloverSetting()), talker("bob", mayMessageHub))
		test(t, w)
	})
}

func (w *world) tellHub(from string) (api.Operation, error) {
	return w.Messages.Send(w.self(from), "hub", "hello", false)
}

// fillHub has an agent send messages until one is refused, and returns how many were accepted.
func (w *world) fillHub(from string) (accepted int) {
	for ; ; accepted++ {
		op, err := w.tellHub(from)
		if err == nil && op.Error != nil {
			err = op.Error
		}
		if err != nil {
			expectText(w.t, expectRefusal(w.t, api.TooMany, err), "half")
			return accepted
		}
	}
}

func (w *world) isKept(op api.Operation) bool { return errOf(w.Operations.Get(admin, op.ID)) == nil }

func TestAgentsGetOnlyTheirShareOfAPeersQueue(t *testing.T) {
	inFlood(t, func(t *testing.T, w *world) {
		w.sayBusy("hub")
		expect(t, "one agent's", w.fillHub("ann"), 50)
		w.crash()
		expect(t, "after a boot", w.fillHub("ann"), 0)
		expect(t, "the next one's", w.fillHub("bob"), 40)
		for range 10 {
			must(w.tell("hub", "from a person"))
		}
		expectRefusal(t, api.TooMany, errOf(w.act(api.KindRestart, "hub")))
		w.forceRestart("hub")
	})
}

func TestAgentsGetOnlyTheirShareOfTheRunnersRoom(t *testing.T) {
	inFlood(t, func(t *testing.T, w *world) {
		w.LimitRoom(10)
		w.sayBusy("hub")
		expect(t, "one agent's", w.fillHub("ann"), 5)
		expect(t, "the next one's", w.fillHub("bob"), 4)
		expect(t, "a person's", must(w.tell("hub", "hello")).State, api.OpQueued)
		expectFailure(t, api.TooMany, w.ended(w.act(api.KindRestart, "bob")))
		w.forceRestart("bob")
	})
}

func TestAnAgentsFloodPushesOutNeitherOthersOperationsNorTheAuditLog(t *testing.T) {
	for name, once := range map[string]func(*world){
		"messages": func(w *world) { w.succeed(w.tellHub("ann")) },
		"rollover requests": func(w *world) {
			must(w.Operations.Cancel(w.self("ann"), must(w.Rollovers.Open(w.self("ann"), "ann", "")).ID))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFlood(t, func(t *testing.T, w *world) {
				w.config.KeepOperations = 20
				w.crash()
				persons, bobs := w.succeed(w.tell("hub", "hello")), w.succeed(w.tellHub("bob"))
				before := len(w.entries(api.AuditQuery{}))
				for range 100 {
					once(w)
				}
				pass(2 * time.Minute)
				expect(t, "others' operations are kept", w.isKept(persons) && w.isKept(bobs), true)
				expect(t, "kept: those, the apply, and half for ann", len(must(w.Operations.List(admin, api.OperationQuery{})).Items), 13)
				entries, counted := w.entries(api.AuditQuery{})[before:], 0
				for _, e := range entries {
					counted += 1 + e.Details.Dropped
				}
				if len(entries) > 30 || counted < 100 {
					t.Errorf("%d entries stand for %d", len(entries), counted)
				}
			})
		})
	}
}

func TestAgentsTogetherLeaveATenthOfTheKeptOperations(t *testing.T) {
	inFlood(t, func(t *testing.T, w *world) {
		w.config.KeepOperations = 20
		w.crash()
		persons := w.succeed(w.tell("hub", "hello"))
		for range 15 {
			w.succeed(w.tellHub("ann"))
			w.succeed(w.tellHub("bob"))
		}
		expect(t, "a person's operation is kept", w.isKept(persons), true)
	})
}

func (w *world) replyAtLength() {
	w.fake.Command("think", func(_ context.Context, call enginetest.Exec) int {
		must(call.Stdout.Write([]byte(strings.Repeat("x", api.MaxReply))))
		return 0
	})
}

func TestTheOldestRepliesAreDroppedPastTheCapAndAPersonsMessagesAreAuditedSingly(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.replyAtLength()
		w.deploy(talker("ann"))
		var sent []api.Operation
		for i := range 40 {
			if sent = append(sent, w.succeed(w.tell("ann", fmt.Sprint(i)))); i == 20 {
				w.crash()
			}
		}
		last := w.current(sent[8])
		expect(t, "the last to be dropped", last.State == api.OpSucceeded && last.Result.Exchange == nil, true)
		expectText(t, fmt.Sprint(last.Result.Notes), "reply were dropped", "32 MiB")
		expect(t, "the first to be kept", len(w.current(sent[9]).Result.Reply), api.MaxReply)
	})
}

func TestAnAgentsRepliesPushOutOnlyItsOwn(t *testing.T) {
	inFlood(t, func(t *testing.T, w *world) {
		w.replyAtLength()
		persons, first := w.succeed(w.tell("hub", "hello")), w.succeed(w.tellHub("ann"))
		for range 16 {
			w.succeed(w.tellHub("ann"))
		}
		expect(t, "its own is dropped", w.current(first).Result.Exchange == nil, true)
		expect(t, "a person's", len(w.current(persons).Result.Reply), api.MaxReply)
	})
}

func TestTheCapSparesAFormat1StoresRepliesAndUncollectedHandovers(t *testing.T) {
	inFlood(t, func(t *testing.T, w *world) {
		w.kill()
		expect(t, "the copy", os.WriteFile(w.path, must(os.ReadFile("testdata/format1.db")), 0o600), nil)
		w.boot()
		w.replyAtLength()
		w.ended(w.Halt.Resume(admin))
		w.deploy(talker("cyd"))
		for range 33 {
			w.succeed(w.tell("cyd", "hello"))
		}
		expect(t, "the old reply", w.current(api.Operation{ID: "op_chop2uryptq4zhhfdlug"}).Result.Reply, "done")
		text, _, err := w.Rollovers.Bootstrap(t.Context(), api.Caller{Agent: "scout"})
		expectText(t, must(text, err), "the story so far")
	})
}
