package supervisor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
)

const (
	handoverFile = "/data/HANDOVER.md"
	handoverText = "half of $(the report) is done"
)

// rolloverSetting is the x-drover key of that name.
func rolloverSetting(members ...string) string {
	return `"rollover": {` + strings.Join(append(members, fmt.Sprintf(`"handover": %q`, handoverFile)), ", ") + `}`
}

// roller is a service whose bootstrap is delivered by a command.
func roller(name string, members ...string) string {
	return service(name, xDrover(rolloverSetting(append(members, `"prompt": ["/agent", "cat"]`)...)))
}

// openRoll is an agent that opens a request and writes its handover.
func (w *world) openRoll(name string) api.Operation {
	op := must(w.Rollovers.Open(w.self(name), name, "context full"))
	w.fake.WriteFile(name, handoverFile, handoverText)
	return op
}

func (w *world) confirm(op api.Operation) (api.Operation, error) {
	return w.Rollovers.Confirm(context.Background(), w.self(op.Agent), op.ID)
}

func (w *world) rollOver(name string) (api.Operation, error) { return w.confirm(w.openRoll(name)) }

func (w *world) rollClaim(name string) string {
	return w.leaseOn(locks.RolloverKey(name).String()).Owner
}

func TestAConfirmThatAGateRefusesTakesNoClaimAndLeavesTheRequestUsable(t *testing.T) {
	write := func(text string) func(*world) { return func(w *world) { w.fake.WriteFile("ann", handoverFile, text) } }
	for name, c := range map[string]struct {
		beforeOpen, afterOpen func(*world)
		code                  api.Code
		says                  string
	}{
		"missing":                 {code: api.HandoverMissing, says: "tmpfs"},
		"empty":                   {afterOpen: write(" \n"), code: api.HandoverEmpty, says: "empty"},
		"too large":               {afterOpen: write(strings.Repeat("x", api.MaxHandover+1)), code: api.TooLarge, says: "256 KiB"},
		"written before the open": {beforeOpen: write("old"), code: api.HandoverStale, says: "before"},
		"older than max_age": {afterOpen: func(w *world) {
			write("old")(w)
			pass(5*time.Minute + time.Second)
		}, code: api.HandoverStale, says: "max_age"},
		"a directory": {afterOpen: func(w *world) { w.fake.WriteFile("ann", handoverFile+"/notes", "x") }, code: api.HandoverMissing, says: "directory"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(roller("ann", `"max_age": "5m"`))
				if c.beforeOpen != nil {
					c.beforeOpen(w)
					pass(time.Millisecond)
				}
				op := must(w.Rollovers.Open(w.self("ann"), "ann", ""))
				if c.afterOpen != nil {
					c.afterOpen(w)
				}
				expectText(t, expectRefusal(t, c.code, errOf(w.confirm(op))), handoverFile, c.says)
				expect(t, "the claim", w.rollClaim("ann"), "")
				expect(t, "the request", w.current(op).State, api.OpPending)

				write(handoverText)(w)
				expect(t, "once mended", outcomes(w.succeed(w.confirm(op))), "rolled_over")
			})
		})
	}
}

func TestARollThatNeedsApprovalAsksForAPersonAndWaitsForOne(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(roller("ann", `"approval": true`))
		op := w.openRoll("ann")
		expectRefusal(t, api.OperatorNotConfirmed, errOf(w.confirm(op)))
		expect(t, "the claim", w.rollClaim("ann"), "")
		w.crash()
		expect(t, "attention", w.attention("ann"), api.AttentionApproval)

		must(w.Rollovers.Approve(operator, op.ID))
		expect(t, "attention once approved", w.attention("ann"), "")
		expect(t, "approved by", w.succeed(w.confirm(op)).Result.ApprovedBy, operator.Name)
	})
}

func TestASecondConfirmIsRefusedUntilTheFirstRollHasEnded(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(roller("ann"))
		first, second := w.openRoll("ann"), w.openRoll("ann")
		count := w.countCalls()
		w.sayBusy("ann")
		must(w.confirm(first))
		err := errOf(w.confirm(second))
		expectText(t, expectRefusal(t, api.RollAlreadyRunning, err), "ann is", first.ID)
		refusal, _ := errors.AsType[*api.Error](err)
		expect(t, "the roll in the way", refusal.Operation, first.ID)
		expectRefusal(t, api.NotPending, errOf(w.confirm(first)))

		w.sayIdle("ann")
		w.succeed(first, nil)
		expect(t, "resets", count("Start"), 1)
		w.succeed(w.rollOver("ann"))
	})
}

func TestTwoAgentsRollAtOnceAndNeitherConfirmsTheOthers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(roller("ann"), roller("bob"))
		w.sayBusy("ann")
		slow := w.openRoll("ann")
		expectRefusal(t, api.NotFound, errOf(w.Rollovers.Confirm(context.Background(), w.self("bob"), slow.ID)))
		must(w.confirm(slow))
		w.succeed(w.rollOver("bob"))
		expect(t, "the other roll", w.current(slow).State, api.OpRunning)
		w.sayIdle("ann")
		w.succeed(slow, nil)
	})
}

func TestARollThatFailsOrPanicsSaysWhyAndReleasesOnlyItsOwnClaim(t *testing.T) {
	for code, fault := range map[api.Code]func() error{
		api.EngineRefused: func() error { return api.Errorf(api.EngineRefused, "out of inodes") },
		api.Internal:      func() error { panic("out of inodes") },
	} {
		t.Run(string(code), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(roller("ann"), roller("bob"))
				w.sayBusy("bob")
				other := must(w.rollOver("bob"))
				w.instead("Start", 1, func(func() error) error { return fault() })

				op := expectFailure(t, code, w.ended(w.rollOver("ann")))
				expectText(t, op.Error.Message, "out of inodes", "open a new request")
				expect(t, "its claim", w.rollClaim("ann"), "")
				expect(t, "the other's claim", w.rollClaim("bob"), other.ID)
				pass(time.Minute)
				w.sayIdle("bob")
				w.succeed(w.rollOver("ann"))
			})
		})
	}
}

func TestOnlyAPendingRollCanBeCancelled(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(roller("ann"))
		pending := w.openRoll("ann")
		expect(t, "a pending roll", must(w.Operations.Cancel(w.self("ann"), pending.ID)).State, api.OpCancelled)
		expectRefusal(t, api.NotPending, errOf(w.confirm(pending)))

		w.sayBusy("ann")
		op := must(w.rollOver("ann"))
		expectRefusal(t, api.NotCancellable, errOf(w.Operations.Cancel(admin, op.ID)))
		pass(time.Minute)
		expect(t, "the claim", w.rollClaim("ann"), op.ID)
		w.sayIdle("ann")
		w.succeed(op, nil)
	})
}

func TestAPendingRollExpiresAfterAnHourAcrossABoot(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(roller("ann"))
		op := w.openRoll("ann")
		pass(time.Hour - time.Minute)
		w.crash()
		expect(t, "just before", w.current(op).State, api.OpPending)
		pass(time.Minute)
		expectFailure(t, api.Expired, w.current(op))
	})
}

func TestARefusedHandOffFailsTheRollAndReleasesItsClaim(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(roller("ann"), service("bob", withAPI))
		w.LimitRoom(2) // the last of them is not for agents
		w.sayBusy("bob")
		filler := must(w.act(api.KindRestart, "bob"))

		op := expectFailure(t, api.TooMany, must(w.rollOver("ann")))
		expectText(t, op.Error.Message, "open a new request")
		expect(t, "as it is stored", w.current(op).State, api.OpFailed)
		expect(t, "the claim", w.rollClaim("ann"), "")

		w.sayIdle("bob")
		w.succeed(filler, nil)
		w.succeed(w.rollOver("ann"))
	})
}

func TestARollIsFoundThroughoutItsConfirm(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(roller("ann"))
		op := w.openRoll("ann")
		seen, polled := []api.OpState{api.OpPending}, make(chan struct{})
		go func() {
			defer close(polled)
			for !seen[len(seen)-1].Final() {
				changed := w.Operations.Changed()
				now, err := w.Operations.Get(operator, op.ID)
				listed := must(w.Operations.List(operator, api.OperationQuery{Kind: api.KindRollover})).Items
				if err != nil || len(listed) != 1 {
					t.Errorf("after %v it was lost: %v, %+v", seen, err, listed)
					return
				}
				if now.State != seen[len(seen)-1] {
					seen = append(seen, now.State)
				}
				select {
				case <-changed:
				case <-time.After(time.Millisecond):
				}
			}
		}()
		w.interceptCommits(func(commit func() error) error {
			time.Sleep(5 * time.Millisecond)
			return commit()
		})
		w.succeed(w.confirm(op))
		<-polled
		expect(t, "its states", fmt.Sprint(seen), "[pending running succeeded]")
	})
}

func TestHistoryDropsTheOldestFinishedAndNeverARunningRoll(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.config.KeepOperations = 2
		w.crash()
		w.deploy(roller("ann"), roller("bob"))
		w.sayBusy("ann")
		running := must(w.rollOver("ann"))
		var finished []api.Operation
		for range 3 {
			op := must(w.Rollovers.Open(operator, "bob", "")) // an agent's own would have only half of the room
			w.fake.WriteFile("bob", handoverFile, handoverText)
			finished = append(finished, w.succeed(w.confirm(op)))
		}
		w.crash()

		expectRefusal(t, api.NotFound, errOf(w.Operations.Get(admin, finished[0].ID)))
		var kept []string
		for _, op := range must(w.Operations.List(admin, api.OperationQuery{})).Items {
			kept = append(kept, op.ID)
		}
		expect(t, "kept", fmt.Sprint(kept), fmt.Sprint([]string{finished[2].ID, finished[1].ID, running.ID}))
		w.sayIdle("ann")
		w.succeed(running, nil)
	})
}
