package ops_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

// One agent's trouble stays its own.

var mayMessageHub = `"may_message": ["hub"]`

// inFlood is sim.Run for a test whose audit entries are folded, so that not every operation has its own.
func inFlood(t *testing.T, test func(t *testing.T, w *sim.World)) {
	synctest.Test(t, func(t *testing.T) {
		w := sim.NewWorld(t, enginetest.NewFake())
		defer w.Close()
		w.ThinkFor(0)
		w.Deploy(sim.Talker("hub"), sim.Talker("ann", mayMessageHub, sim.RolloverSetting()), sim.Talker("bob", mayMessageHub))
		test(t, w)
	})
}

func tellHub(w *sim.World, from string) (api.Operation, error) {
	return w.Messages.Send(w.Self(from), "hub", "hello", false)
}

// fillHub has an agent send messages until one is refused, and returns how many were accepted.
func fillHub(w *sim.World, from string) (accepted int) {
	for ; ; accepted++ {
		op, err := tellHub(w, from)
		if err == nil && op.Error != nil {
			err = op.Error
		}
		if err != nil {
			sim.ExpectText(w.T, sim.ExpectRefusal(w.T, api.TooMany, err), "half")
			return accepted
		}
	}
}

func isKept(w *sim.World, op api.Operation) bool {
	return sim.ErrOf(w.Operations.Get(sim.Admin, op.ID)) == nil
}

func TestAgentsGetOnlyTheirShareOfAPeersQueue(t *testing.T) {
	inFlood(t, func(t *testing.T, w *sim.World) {
		w.SayBusy("hub")
		sim.Expect(t, "one agent's", fillHub(w, "ann"), 50)
		w.Crash()
		sim.Expect(t, "after a boot", fillHub(w, "ann"), 0)
		sim.Expect(t, "the next one's", fillHub(w, "bob"), 40)
		for range 10 {
			sim.Must(w.Tell("hub", "from a person"))
		}
		sim.ExpectRefusal(t, api.TooMany, sim.ErrOf(w.Act(api.KindRestart, "hub")))
		w.ForceRestart("hub")
	})
}

func TestAgentsGetOnlyTheirShareOfTheRunnersRoom(t *testing.T) {
	inFlood(t, func(t *testing.T, w *sim.World) {
		w.LimitRoom(10)
		w.SayBusy("hub")
		sim.Expect(t, "one agent's", fillHub(w, "ann"), 5)
		sim.Expect(t, "the next one's", fillHub(w, "bob"), 4)
		sim.Expect(t, "a person's", sim.Must(w.Tell("hub", "hello")).State, api.OpQueued)
		sim.ExpectFailure(t, api.TooMany, w.Ended(w.Act(api.KindRestart, "bob")))
		w.ForceRestart("bob")
	})
}

func TestAnAgentsFloodPushesOutNeitherOthersOperationsNorTheAuditLog(t *testing.T) {
	for name, once := range map[string]func(*sim.World){
		"messages": func(w *sim.World) { w.Succeed(tellHub(w, "ann")) },
		"rollover requests": func(w *sim.World) {
			sim.Must(w.Operations.Cancel(w.Self("ann"), sim.Must(w.Rollovers.Open(w.Self("ann"), "ann", "")).ID))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFlood(t, func(t *testing.T, w *sim.World) {
				w.Config.KeepOperations = 20
				w.Crash()
				persons, bobs := w.Succeed(w.Tell("hub", "hello")), w.Succeed(tellHub(w, "bob"))
				before := len(w.Entries(api.AuditQuery{}))
				for range 100 {
					once(w)
				}
				sim.Pass(2 * time.Minute)
				sim.Expect(t, "others' operations are kept", isKept(w, persons) && isKept(w, bobs), true)
				sim.Expect(t, "kept: those, the apply, and half for ann", len(sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{})).Items), 13)
				entries, counted := w.Entries(api.AuditQuery{})[before:], 0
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
	inFlood(t, func(t *testing.T, w *sim.World) {
		w.Config.KeepOperations = 20
		w.Crash()
		persons := w.Succeed(w.Tell("hub", "hello"))
		for range 15 {
			w.Succeed(tellHub(w, "ann"))
			w.Succeed(tellHub(w, "bob"))
		}
		sim.Expect(t, "a person's operation is kept", isKept(w, persons), true)
	})
}

func replyAtLength(w *sim.World) {
	w.Fake.Command("think", func(_ context.Context, call enginetest.Exec) int {
		sim.Must(call.Stdout.Write([]byte(strings.Repeat("x", api.MaxReply))))
		return 0
	})
}

func TestTheOldestRepliesAreDroppedPastTheCapAndAPersonsMessagesAreAuditedSingly(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		replyAtLength(w)
		w.Deploy(sim.Talker("ann"))
		var sent []api.Operation
		for i := range 40 {
			if sent = append(sent, w.Succeed(w.Tell("ann", fmt.Sprint(i)))); i == 20 {
				w.Crash()
			}
		}
		last := w.Current(sent[8])
		sim.Expect(t, "the last to be dropped", last.State == api.OpSucceeded && last.Result.Exchange == nil, true)
		sim.ExpectText(t, fmt.Sprint(last.Result.Notes), "reply were dropped", "32 MiB")
		sim.Expect(t, "the first to be kept", len(w.Current(sent[9]).Result.Reply), api.MaxReply)
	})
}

func TestAnAgentsRepliesPushOutOnlyItsOwn(t *testing.T) {
	inFlood(t, func(t *testing.T, w *sim.World) {
		replyAtLength(w)
		persons, first := w.Succeed(w.Tell("hub", "hello")), w.Succeed(tellHub(w, "ann"))
		for range 16 {
			w.Succeed(tellHub(w, "ann"))
		}
		sim.Expect(t, "its own is dropped", w.Current(first).Result.Exchange == nil, true)
		sim.Expect(t, "a person's", len(w.Current(persons).Result.Reply), api.MaxReply)
	})
}

func TestTheCapSparesAFormat1StoresRepliesAndUncollectedHandovers(t *testing.T) {
	inFlood(t, func(t *testing.T, w *sim.World) {
		w.Kill()
		sim.Expect(t, "the copy", os.WriteFile(w.Path, sim.Must(os.ReadFile("../../testdata/format1.db")), 0o600), nil)
		w.Boot()
		replyAtLength(w)
		w.Ended(w.Fleet.Resume(sim.Admin))
		w.Deploy(sim.Talker("cyd"))
		for range 33 {
			w.Succeed(w.Tell("cyd", "hello"))
		}
		sim.Expect(t, "the old reply", w.Current(api.Operation{ID: "op_chop2uryptq4zhhfdlug"}).Result.Reply, "done")
		text, _, err := w.Rollovers.Bootstrap(t.Context(), api.Caller{Agent: "scout"})
		sim.ExpectText(t, sim.Must(text, err), "the story so far")
	})
}
