package supervisor

import (
	"net/http"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
)

func (w *world) rotate(name string) (api.Operation, error) {
	return w.Models.Rotate(w.t.Context(), operator, name, api.RotateRequest{})
}

func TestARotatedURLIsRefusedAtOnceAndForGood(t *testing.T) {
	for name, meanwhile := range map[string]func(*world, api.Operation){
		"undisturbed": func(w *world, op api.Operation) {
			expect(w.t, "result", outcomes(w.succeed(op, nil)), "recreated rotated")
		},
		"drover is killed": func(w *world, _ api.Operation) { w.crash() },
		"it is cancelled":  func(w *world, op api.Operation) { must(w.Operations.Cancel(admin, op.ID)) },
		"it is removed and applied again": func(w *world, _ api.Operation) {
			w.succeed(w.Agents.Delete(admin, "ann", api.DeleteRequest{}))
			w.succeed(w.applyModels(modelAgent("ann"), modelAgent("bob")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				h := w.deployModels(service("ann", `"restart": "on-failure"`, xDrover(withModels)), modelAgent("bob"))
				defer w.untouched("bob", gatewayName)()
				leaked := w.fake.Blueprint("ann").Env["ANTHROPIC_BASE_URL"]
				h.call("ann", plainCall)
				op := must(w.rotate("ann"))
				expect(t, "the old URL", h.post(leaked, plainCall).Code, http.StatusNotFound)
				meanwhile(w, op)
				pass(10 * time.Minute)
				expect(t, "the old URL later", h.post(leaked, plainCall).Code, http.StatusNotFound)
				expect(t, "the new URL", h.call("ann", plainCall).Code, http.StatusOK)
				expect(t, "requests", must(w.Models.Usage(t.Context(), "ann")).Usage.Day.Requests, 2)
			})
		})
	}
}

func TestARotationStartsNothingAndUpgradesNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h := w.deployModels(modelAgent("ann"), service("bob"))
		expectRefusal(t, api.Invalid, errOf(w.rotate("bob")))
		w.succeed(w.act(api.KindStop, "ann"))
		w.succeed(w.rotate("ann"))
		expect(t, "it runs", w.runs("ann"), false)
		w.succeed(w.act(api.KindStart, "ann"))
		expect(t, "status", h.call("ann", plainCall).Code, http.StatusOK)

		w.succeed(w.Halt.Halt(admin))
		w.ended(w.rotate("ann"))
		expect(t, "it runs in a halt", w.runs("ann"), false)
		w.succeed(w.Halt.Resume(admin))
		expect(t, "status after the halt", h.call("ann", plainCall).Code, http.StatusOK)
		before := w.container("ann").ImageID
		w.fake.Build(image, good)
		w.succeed(w.rotate("ann"))
		w.wantRunning("ann", before)
	})
}

func TestAnAgentWithAProxyGoesStraightToItsGateway(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployModels(service("ann", `"environment": {"HTTP_PROXY": "http://proxy", "NO_PROXY": "db"}`, xDrover(withModels)))
		expect(t, "no_proxy", w.fake.Blueprint("ann").Env["no_proxy"], "db,"+gatewayName)
	})
}

func TestARefusedRemovalLeavesAGatewayItsKeys(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h := w.deployModels(modelAgent("ann"))
		w.succeed(w.Agents.Delete(admin, "ann", api.DeleteRequest{Keep: true}))
		must(w.locks.Acquire(t.Context(), admin, api.AcquireRequest{Key: locks.StartKey(gatewayName).String(), TTL: api.Duration(time.Hour)}))
		expectFailure(t, api.LeaseHeld, w.ended(w.Agents.Delete(admin, gatewayName, api.DeleteRequest{})))
		w.fake.DownLive()
		pass(time.Minute)
		expectRefusal(t, api.EngineUnavailable, errOf(w.Agents.Delete(admin, gatewayName, api.DeleteRequest{})))
		pass(time.Minute)
		expect(t, "status", h.call("ann", plainCall).Code, http.StatusOK)
	})
}
