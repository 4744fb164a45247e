package models_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/supervisor/internal/sim"
)

func rotate(w *sim.World, name string) (api.Operation, error) {
	return w.Models.Rotate(w.T.Context(), sim.Operator, name, api.RotateRequest{})
}

func TestARotatedURLIsRefusedAtOnceAndForGood(t *testing.T) {
	for name, meanwhile := range map[string]func(*sim.World, api.Operation){
		"undisturbed": func(w *sim.World, op api.Operation) {
			sim.Expect(w.T, "result", sim.Outcomes(w.Succeed(op, nil)), "recreated rotated")
		},
		"drover is killed": func(w *sim.World, _ api.Operation) { w.Crash() },
		"it is cancelled":  func(w *sim.World, op api.Operation) { sim.Must(w.Operations.Cancel(sim.Admin, op.ID)) },
		"it is removed and applied again": func(w *sim.World, _ api.Operation) {
			w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{}))
			w.Succeed(w.ApplyModels(sim.ModelAgent("ann"), sim.ModelAgent("bob")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				h := w.DeployModels(sim.Service("ann", `"restart": "on-failure"`, sim.XDrover(sim.WithModels)), sim.ModelAgent("bob"))
				defer w.Untouched("bob", sim.GatewayName)()
				leaked := w.Fake.Blueprint("ann").Env["ANTHROPIC_BASE_URL"]
				h.Call("ann", sim.PlainCall)
				op := sim.Must(rotate(w, "ann"))
				sim.Expect(t, "the old URL", h.Post(leaked, sim.PlainCall).Code, http.StatusNotFound)
				meanwhile(w, op)
				sim.Pass(10 * time.Minute)
				sim.Expect(t, "the old URL later", h.Post(leaked, sim.PlainCall).Code, http.StatusNotFound)
				sim.Expect(t, "the new URL", h.Call("ann", sim.PlainCall).Code, http.StatusOK)
				sim.Expect(t, "requests", sim.Must(w.Models.Usage(t.Context(), "ann")).Usage.Day.Requests, 2)
			})
		})
	}
}

func TestARotationStartsNothingAndUpgradesNothing(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		h := w.DeployModels(sim.ModelAgent("ann"), sim.Service("bob"))
		sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(rotate(w, "bob")))
		w.Succeed(w.Act(api.KindStop, "ann"))
		w.Succeed(rotate(w, "ann"))
		sim.Expect(t, "it runs", w.Runs("ann"), false)
		w.Succeed(w.Act(api.KindStart, "ann"))
		sim.Expect(t, "status", h.Call("ann", sim.PlainCall).Code, http.StatusOK)

		w.Succeed(w.Fleet.Halt(sim.Admin))
		w.Ended(rotate(w, "ann"))
		sim.Expect(t, "it runs in a halt", w.Runs("ann"), false)
		w.Succeed(w.Fleet.Resume(sim.Admin))
		sim.Expect(t, "status after the halt", h.Call("ann", sim.PlainCall).Code, http.StatusOK)
		before := w.Container("ann").ImageID
		w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(rotate(w, "ann"))
		w.WantRunning("ann", before)
	})
}

func TestAnAgentWithAProxyGoesStraightToItsGateway(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.DeployModels(sim.Service("ann", `"environment": {"HTTP_PROXY": "http://proxy", "NO_PROXY": "db"}`, sim.XDrover(sim.WithModels)))
		sim.Expect(t, "no_proxy", w.Fake.Blueprint("ann").Env["no_proxy"], "db,"+sim.GatewayName)
	})
}

func TestAnAgentWithAProxySendsItsTokenStraightToDrover(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Config.AgentURL = "http://drover:7420"
		w.Crash()
		w.Deploy(sim.Service("ann", `"environment": {"HTTP_PROXY": "http://proxy"}`, sim.WithAPI))
		sim.Expect(t, "NO_PROXY", w.Fake.Blueprint("ann").Env["NO_PROXY"], "drover")
	})
}

func TestARefusedRemovalLeavesAGatewayItsKeys(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		h := w.DeployModels(sim.ModelAgent("ann"))
		w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{Keep: true}))
		sim.Must(w.Locks.Acquire(t.Context(), sim.Admin, api.AcquireRequest{Key: locks.StartKey(sim.GatewayName).String(), TTL: api.Duration(time.Hour)}))
		sim.ExpectFailure(t, api.LeaseHeld, w.Ended(w.Agents.Delete(sim.Admin, sim.GatewayName, api.DeleteRequest{})))
		w.Fake.DownLive()
		sim.Pass(time.Minute)
		sim.ExpectRefusal(t, api.EngineUnavailable, sim.ErrOf(w.Agents.Delete(sim.Admin, sim.GatewayName, api.DeleteRequest{})))
		sim.Pass(time.Minute)
		sim.Expect(t, "status", h.Call("ann", sim.PlainCall).Code, http.StatusOK)
	})
}
