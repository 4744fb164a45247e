package models_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestAFailedApplyKeepsANewKeyOnlyIfItHasWorked(t *testing.T) {
	const other = "sk-another-key-0123456789"
	for name, keys := range map[string][2]string{"it is mistyped": {sim.ModelKey, other}, "the earlier is revoked": {other, sim.ModelKey}} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				h := w.PlayGateway(sim.GatewayName)
				w.Fake.Command("probe", func(_ context.Context, x enginetest.Exec) int {
					h.Post(x.Env["ANTHROPIC_BASE_URL"], sim.PlainCall)
					return 1
				})
				w.Fake.Build(sim.Image, sim.Good)
				w.Succeed(w.Fleet.Apply(sim.Admin, sim.ModelProject(keys[0], sim.ModelAgent("ann"))))
				w.Fake.Build(sim.Image, sim.Good)
				op := sim.Must(w.Fleet.Apply(sim.Admin, sim.ModelProject(keys[1], sim.ModelAgent("ann", `"probe": ["probe"]`))))
				w.Crash()
				op = w.Ended(op, nil)
				sim.ExpectFailure(t, api.GateFailed, op)
				sim.Expect(t, "it says that the key is back", strings.Contains(strings.Join(op.Result.Notes, ""), "earlier key"), keys[0] == sim.ModelKey)
				sim.Expect(t, "the gateway has the good key", h.HasKey(), true)
				sim.Pass(time.Minute)
				sim.Expect(t, "refused", strings.Contains(w.Attention("ann"), api.AttentionModelRefused), false)
				sim.Expect(t, "status", h.Call("ann", sim.PlainCall).Code, http.StatusOK)
			})
		})
	}
}

func TestACallWithAnUnknownSecretNeedsAttention(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		h := w.DeployModels(sim.ModelAgent("ann"))
		for range 30 {
			h.Post("http://"+sim.GatewayName+"/a-secret-of-another-host/anthropic", sim.PlainCall)
			sim.Pass(time.Minute)
		}
		sim.Expect(t, "attention", w.Attention(sim.GatewayName), api.AttentionUnknownCaller)
		sim.Pass(time.Hour)
		sim.Expect(t, "audited", w.Audited(sim.GatewayName, api.ActionAttention), "raised cleared")
	})
}
