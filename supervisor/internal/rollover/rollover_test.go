package rollover_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/sim"
)

func rollClaim(w *sim.World, name string) string {
	return w.LeaseOn(locks.RolloverKey(name).String()).Owner
}

func TestAConfirmThatAGateRefusesTakesNoClaimAndLeavesTheRequestUsable(t *testing.T) {
	write := func(text string) func(*sim.World) {
		return func(w *sim.World) { w.Fake.WriteFile("ann", sim.HandoverFile, text) }
	}
	for name, c := range map[string]struct {
		beforeOpen, afterOpen func(*sim.World)
		code                  api.Code
		says                  string
	}{
		"missing":                 {code: api.HandoverMissing, says: "tmpfs"},
		"empty":                   {afterOpen: write(" \n"), code: api.HandoverEmpty, says: "empty"},
		"too large":               {afterOpen: write(strings.Repeat("x", api.MaxHandover+1)), code: api.TooLarge, says: "256 KiB"},
		"written before the open": {beforeOpen: write("old"), code: api.HandoverStale, says: "before"},
		"older than max_age": {afterOpen: func(w *sim.World) {
			write("old")(w)
			sim.Pass(5*time.Minute + time.Second)
		}, code: api.HandoverStale, says: "max_age"},
		"a directory": {afterOpen: func(w *sim.World) { w.Fake.WriteFile("ann", sim.HandoverFile+"/notes", "x") }, code: api.HandoverMissing, says: "directory"},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Roller("ann", `"max_age": "5m"`))
				if c.beforeOpen != nil {
					c.beforeOpen(w)
					sim.Pass(time.Millisecond)
				}
				op := sim.Must(w.Rollovers.Open(w.Self("ann"), "ann", ""))
				if c.afterOpen != nil {
					c.afterOpen(w)
				}
				sim.ExpectText(t, sim.ExpectRefusal(t, c.code, sim.ErrOf(w.Confirm(op))), sim.HandoverFile, c.says)
				sim.Expect(t, "the claim", rollClaim(w, "ann"), "")
				sim.Expect(t, "the request", w.Current(op).State, api.OpPending)

				write(sim.HandoverText)(w)
				sim.Expect(t, "once mended", sim.Outcomes(w.Succeed(w.Confirm(op))), "rolled_over")
			})
		})
	}
}

func TestARollThatNeedsApprovalAsksForAPersonAndWaitsForOne(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Roller("ann", `"approval": true`))
		op := w.OpenRoll("ann")
		sim.ExpectRefusal(t, api.OperatorNotConfirmed, sim.ErrOf(w.Confirm(op)))
		sim.Expect(t, "the claim", rollClaim(w, "ann"), "")
		w.Crash()
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionApproval)

		sim.Must(w.Rollovers.Approve(sim.Operator, op.ID))
		sim.Expect(t, "attention once approved", w.Attention("ann"), "")
		sim.Expect(t, "approved by", w.Succeed(w.Confirm(op)).Result.ApprovedBy, sim.Operator.Name)
	})
}

func TestASecondConfirmIsRefusedUntilTheFirstRollHasEnded(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Roller("ann"))
		first, second := w.OpenRoll("ann"), w.OpenRoll("ann")
		count := w.CountCalls()
		w.SayBusy("ann")
		sim.Must(w.Confirm(first))
		err := sim.ErrOf(w.Confirm(second))
		sim.ExpectText(t, sim.ExpectRefusal(t, api.RollAlreadyRunning, err), "ann is", first.ID)
		refusal, _ := errors.AsType[*api.Error](err)
		sim.Expect(t, "the roll in the way", refusal.Operation, first.ID)
		sim.ExpectRefusal(t, api.NotPending, sim.ErrOf(w.Confirm(first)))

		w.SayIdle("ann")
		w.Succeed(first, nil)
		sim.Expect(t, "resets", count("Start"), 1)
		w.Succeed(w.RollOver("ann"))
	})
}

func TestTwoAgentsRollAtOnceAndNeitherConfirmsTheOthers(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Roller("ann"), sim.Roller("bob"))
		w.SayBusy("ann")
		slow := w.OpenRoll("ann")
		sim.ExpectRefusal(t, api.NotFound, sim.ErrOf(w.Rollovers.Confirm(context.Background(), w.Self("bob"), slow.ID)))
		sim.Must(w.Confirm(slow))
		w.Succeed(w.RollOver("bob"))
		sim.Expect(t, "the other roll", w.Current(slow).State, api.OpRunning)
		w.SayIdle("ann")
		w.Succeed(slow, nil)
	})
}

func TestARollThatFailsOrPanicsSaysWhyAndReleasesOnlyItsOwnClaim(t *testing.T) {
	for code, fault := range map[api.Code]func() error{
		api.EngineRefused: func() error { return api.Errorf(api.EngineRefused, "out of inodes") },
		api.Internal:      func() error { panic("out of inodes") },
	} {
		t.Run(string(code), func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Roller("ann"), sim.Roller("bob"))
				w.SayBusy("bob")
				other := sim.Must(w.RollOver("bob"))
				w.Instead("Start", 1, func(func() error) error { return fault() })

				op := sim.ExpectFailure(t, code, w.Ended(w.RollOver("ann")))
				sim.ExpectText(t, op.Error.Message, "out of inodes", "open a new request")
				sim.Expect(t, "its claim", rollClaim(w, "ann"), "")
				sim.Expect(t, "the other's claim", rollClaim(w, "bob"), other.ID)
				sim.Pass(time.Minute)
				w.SayIdle("bob")
				w.Succeed(w.RollOver("ann"))
			})
		})
	}
}

func TestOnlyAPendingRollCanBeCancelled(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Roller("ann"))
		pending := w.OpenRoll("ann")
		sim.Expect(t, "a pending roll", sim.Must(w.Operations.Cancel(w.Self("ann"), pending.ID)).State, api.OpCancelled)
		sim.ExpectRefusal(t, api.NotPending, sim.ErrOf(w.Confirm(pending)))

		w.SayBusy("ann")
		op := sim.Must(w.RollOver("ann"))
		sim.ExpectRefusal(t, api.NotCancellable, sim.ErrOf(w.Operations.Cancel(sim.Admin, op.ID)))
		sim.Pass(time.Minute)
		sim.Expect(t, "the claim", rollClaim(w, "ann"), op.ID)
		w.SayIdle("ann")
		w.Succeed(op, nil)
	})
}

func TestAPendingRollExpiresAfterAnHourAcrossABoot(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Roller("ann"))
		op := w.OpenRoll("ann")
		sim.Pass(time.Hour - time.Minute)
		w.Crash()
		sim.Expect(t, "just before", w.Current(op).State, api.OpPending)
		sim.Pass(time.Minute)
		sim.ExpectFailure(t, api.Expired, w.Current(op))
	})
}

func TestARefusedHandOffFailsTheRollAndReleasesItsClaim(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Roller("ann"), sim.Service("bob", sim.WithAPI))
		w.LimitRoom(2) // the last of them is not for agents
		w.SayBusy("bob")
		filler := sim.Must(w.Act(api.KindRestart, "bob"))

		op := sim.ExpectFailure(t, api.TooMany, sim.Must(w.RollOver("ann")))
		sim.ExpectText(t, op.Error.Message, "open a new request")
		sim.Expect(t, "as it is stored", w.Current(op).State, api.OpFailed)
		sim.Expect(t, "the claim", rollClaim(w, "ann"), "")

		w.SayIdle("bob")
		w.Succeed(filler, nil)
		w.Succeed(w.RollOver("ann"))
	})
}

func TestARollIsFoundThroughoutItsConfirm(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Roller("ann"))
		op := w.OpenRoll("ann")
		seen, polled := []api.OpState{api.OpPending}, make(chan struct{})
		go func() {
			defer close(polled)
			for !seen[len(seen)-1].Final() {
				changed := w.Operations.Changed()
				now, err := w.Operations.Get(sim.Operator, op.ID)
				listed := sim.Must(w.Operations.List(sim.Operator, api.OperationQuery{Kind: api.KindRollover})).Items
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
		w.InterceptCommits(func(commit func() error) error {
			time.Sleep(5 * time.Millisecond)
			return commit()
		})
		w.Succeed(w.Confirm(op))
		<-polled
		sim.Expect(t, "its states", fmt.Sprint(seen), "[pending running succeeded]")
	})
}

func TestHistoryDropsTheOldestFinishedAndNeverARunningRoll(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Config.KeepOperations = 2
		w.Crash()
		w.Deploy(sim.Roller("ann"), sim.Roller("bob"))
		w.SayBusy("ann")
		running := sim.Must(w.RollOver("ann"))
		var finished []api.Operation
		for range 3 {
			op := sim.Must(w.Rollovers.Open(sim.Operator, "bob", "")) // an agent's own would have only half of the room
			w.Fake.WriteFile("bob", sim.HandoverFile, sim.HandoverText)
			finished = append(finished, w.Succeed(w.Confirm(op)))
		}
		w.Crash()

		sim.ExpectRefusal(t, api.NotFound, sim.ErrOf(w.Operations.Get(sim.Admin, finished[0].ID)))
		var kept []string
		for _, op := range sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{})).Items {
			kept = append(kept, op.ID)
		}
		sim.Expect(t, "kept", fmt.Sprint(kept), fmt.Sprint([]string{finished[2].ID, finished[1].ID, running.ID}))
		w.SayIdle("ann")
		w.Succeed(running, nil)
	})
}
