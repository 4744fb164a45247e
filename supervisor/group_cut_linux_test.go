package supervisor_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
)

func cutWithStack(t *testing.T, kind api.Kind, play func(t *testing.T, w *sim.Stack, c sim.Cut) (sim.Request, sim.Check)) {
	cutWithWorkers(t, kind, 4, func(t *testing.T, plain *sim.World, c sim.Cut) (sim.Request, sim.Check) {
		w := sim.WithStack(plain)
		w.Succeed(w.Apply(sim.StackServices()...))
		w.AddRow("an acknowledged row")
		ask, check := play(t, w, c)
		return ask, func(op api.Operation, accepted bool) {
			if accepted {
				check(op, accepted)
			}
			w.CheckStack()
		}
	})
}

func TestCutAnywhereAFailingGroupEndsOnItsOldData(t *testing.T) {
	cutWithStack(t, api.KindFleetRestart, func(t *testing.T, w *sim.Stack, _ sim.Cut) (sim.Request, sim.Check) {
		old := w.Container("app").ImageID
		w.Ship(sim.Broken)
		return w.Upgrade, func(op api.Operation, _ bool) {
			w.WantRelease(old)
			sim.ExpectState(t, op, api.OpFailed)
			sim.Expect(t, "it has the new release's data", strings.Contains(w.Table(), "v2 "), false)
		}
	})
}

func TestCutAnywhereAPassingGroupCanBeRolledBackWithItsData(t *testing.T) {
	cutWithStack(t, api.KindFleetRestart, func(t *testing.T, w *sim.Stack, _ sim.Cut) (sim.Request, sim.Check) {
		old, next := w.Container("app").ImageID, w.Ship(sim.Good)
		return w.Upgrade, func(op api.Operation, _ bool) {
			w.WantRelease(next)
			sim.ExpectState(t, op, api.OpSucceeded)
			w.Succeed(w.RollBackWithData("worker"))
			w.WantRelease(old)
		}
	})
}

func TestCutAnywhereAGroupsRollbackEndsOnItsPreviousData(t *testing.T) {
	cutWithStack(t, api.KindRollback, func(t *testing.T, w *sim.Stack, _ sim.Cut) (sim.Request, sim.Check) {
		old := w.Container("app").ImageID
		w.Ship(sim.Good)
		w.Succeed(w.Upgrade())
		return func() (api.Operation, error) { return w.RollBackWithData("app") }, func(op api.Operation, _ bool) {
			w.WantRelease(old)
			sim.ExpectState(t, op, api.OpSucceeded)
		}
	})
}

func TestCutAnywhereAGroupsLiveCheckpointIsWholeAndLeavesNoPause(t *testing.T) {
	cutWithStack(t, api.KindCheckpoint, func(t *testing.T, w *sim.Stack, _ sim.Cut) (sim.Request, sim.Check) {
		return func() (api.Operation, error) { return w.Checkpoint("worker") }, func(op api.Operation, _ bool) {
			sim.ExpectState(t, op, api.OpSucceeded)
			sim.ExpectText(t, w.TableIn(op.Result.Checkpoint), "an acknowledged row")
		}
	})
}

// The stack judges every start.
func TestAGroupStaysWholeUnderRandomRequestsAndFaults(t *testing.T) {
	sim.EachSeed(t, 2, []uint64{6, 3282499940, 3282500014, 3282500079, 7100154}, func(t *testing.T, seed uint64) {
		sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
			h := newDataHistory(w.World, seed)
			w.OneImage = true
			member := func() string { return []string{"db", "app", "worker"}[h.rand.IntN(3)] }
			h.play([]dataEvent{
				{"a good release", func() { w.Ship(sim.Good); h.ask(w.Upgrade()) }},
				{"a broken release", func() { w.Ship(sim.Broken); h.ask(w.Upgrade()) }},
				{"a broken release, by name", func() { w.Ship(sim.Broken); h.ask(w.Act(api.KindRestart, "worker")) }},
				{"apply", func() { h.ask(w.Apply(sim.StackServices(sim.Environment(fmt.Sprint(h.rand.IntN(2))))...)) }},
				{"rollback --data", func() { h.ask(w.RollBackWithData(member())) }},
				{"checkpoint", func() { h.ask(w.Checkpoint(member())) }},
				{"restore", func() {
					for _, saved := range sim.Must(w.Checkpoints.List("worker")) {
						if saved.Reason == "manual" && !saved.Parts[0].Missing && !saved.Parts[1].Missing {
							w.Allow(saved.ID)
							h.ask(w.Restore(member(), saved.ID))
							return
						}
					}
				}},
				{"stop", func() { h.ask(w.Act(api.KindStop, member())) }},
				{"start", func() { h.ask(w.Agents.ActOnSeveral(sim.Admin, api.KindStart, api.SeveralRequest{Project: "lab"})) }},
			})
			w.Succeed(w.Act(api.KindStart, "db"))
			next := w.Ship(sim.Good)
			w.Succeed(w.Agents.ActOnSeveral(sim.Admin, api.KindStart, api.SeveralRequest{Project: "lab"}))
			w.Succeed(w.Upgrade())
			w.WantRelease(next)
		})
	})
}
