package fleet_test

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func onProject(w *sim.World, kind api.Kind, act api.ActRequest) (api.Operation, error) {
	return w.Agents.ActOnSeveral(sim.Admin, kind, api.SeveralRequest{Project: "lab", ActRequest: act})
}

// appOnDB leaves db on its second revision, and app on its second too.
func appOnDB(w *sim.World) {
	w.DeployOnDB(sim.Service("app", sim.WithAPI, sim.DependsOn("db", "service_started")))
}

func TestAProjectsRollbackTakesBackOnlyItsLastChange(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		appOnDB(w)
		before := w.Container("app").ImageID
		w.Fake.Build(sim.Image, sim.Good)
		upgrade := w.Succeed(w.Upgrade())
		w.Fake.Remove("db") // so that the healer makes its container anew, which is no change of revision
		sim.Pass(time.Minute)
		untouched := w.Untouched("db")

		dry := w.Succeed(onProject(w, api.KindRollback, api.ActRequest{DryRun: true}))
		op := w.Succeed(onProject(w, api.KindRollback, api.ActRequest{}))
		sim.Expect(t, "the dry run", sim.Outcomes(dry), "app recreated rollback")
		sim.Expect(t, "the rollback", sim.Outcomes(op), "app recreated rollback")
		sim.ExpectText(t, op.Result.Notes[0], upgrade.ID)
		w.WantRunning("app", before)

		again := sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(onProject(w, api.KindRollback, api.ActRequest{})))
		sim.ExpectText(t, again, upgrade.ID, "undone already")
		untouched()
	})
}

func TestAProjectsRollbackDoesNotReachPastAChangeThatFailedOrOnlyAdded(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		appOnDB(w)
		w.Fake.Build(sim.Image, sim.Broken)
		sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Upgrade()))
		sim.ExpectText(t, sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(onProject(w, api.KindRollback, api.ActRequest{}))), "undone already")

		w.Succeed(w.Apply(sim.Service("cache", sim.OnDBImage)))
		sim.ExpectText(t, sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(onProject(w, api.KindRollback, api.ActRequest{}))), "only added cache")
	})
}

func TestAProjectStopsAndStartsInOrderAsOneOperationThroughACrash(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		appOnDB(w)
		w.SayBusy("app")
		stop := sim.Must(onProject(w, api.KindStop, api.ActRequest{}))
		sim.Pass(time.Minute)
		w.Crash()
		sim.Pass(time.Minute)
		sim.Expect(t, "db runs while app works", w.Runs("db"), true)
		w.SayIdle("app")
		sim.Expect(t, "the order of the stop", sim.FinishOrder(w.Succeed(stop, nil)), "app db")

		defer storetest.Break(t, w.Path)()
		start := w.Succeed(onProject(w, api.KindStart, api.ActRequest{}))
		sim.Expect(t, "the order of the start, with a failing store", sim.FinishOrder(start), "db app")
	})
}

func TestALaterStartOfOneAgentComesAfterItsProjectsStop(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		appOnDB(w)
		w.SayBusy("app")
		stop, start := sim.Must(onProject(w, api.KindStop, api.ActRequest{})), sim.Must(w.Act(api.KindStart, "db"))
		sim.Pass(time.Minute)
		w.SayIdle("app")
		w.Succeed(stop, nil)
		sim.Expect(t, "the start", sim.Outcomes(w.Succeed(start, nil)), "started")
		sim.Expect(t, "app and db run", [2]bool{w.Runs("app"), w.Runs("db")}, [2]bool{false, true})
	})
}

func TestAHaltRefusesAProjectsStartAndNotItsStop(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		appOnDB(w)
		w.Succeed(w.Fleet.Halt(sim.Admin))
		sim.ExpectRefusal(t, api.Halted, sim.ErrOf(onProject(w, api.KindStart, api.ActRequest{})))
		w.Succeed(onProject(w, api.KindStop, api.ActRequest{}))
		w.Succeed(w.Fleet.Resume(sim.Admin))
		sim.Expect(t, "containers that run", w.CountRunning(), 0)
	})
}

func TestOneRefusalAmongSeveralNamesLeavesTheOthersDone(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		appOnDB(w)
		stop := func(names ...string) (api.Operation, error) {
			return w.Agents.ActOnSeveral(sim.Admin, api.KindStop, api.SeveralRequest{Agents: names})
		}
		op := sim.ExpectFailure(t, api.NotFound, w.Ended(stop("db", "nobody", "app", "db")))
		sim.Expect(t, "the rows", sim.Outcomes(op), "app stopped, db stopped, nobody failed")
		sim.ExpectRefusal(t, api.NotFound, sim.ErrOf(stop("nobody", "no one")))
	})
}
