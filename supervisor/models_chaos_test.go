package supervisor_test

import (
	"bytes"
	"net/http"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
)

// The random histories get a second project, with models, once this event is drawn. Their faults and their
// fleet runs then reach its agent and its gateway too.
var _ = addChaosEvents(chaosEvent{name: "an agent with models is applied, or calls", weight: 1, play: (*chaos).useModels})

var chaosHops sync.Map // *chaos to *hop

func (c *chaos) useModels(string) {
	const name, ownImage = "caller", "example/caller"
	req := sim.ModelProject(sim.ModelKey, sim.Service(name, `"image": "`+ownImage+`"`, sim.XDrover(sim.WithModels)))
	req.Project = bytes.Replace(req.Project, []byte(`"name": "lab"`), []byte(`"name": "hop"`), 1)
	if h, playing := chaosHops.Load(c); playing && c.Runs(name) {
		h.(*sim.Gateway).Post(c.Fake.Blueprint(name).Env["ANTHROPIC_BASE_URL"], sim.PlainCall)
		return
	} else if !playing {
		h := c.PlayGateway("hop-drover-gateway")
		chaosHops.Store(c, h)
		c.build(ownImage, sim.Good, "good")
		c.atRest(func() {
			chaosHops.Delete(c)
			if !c.Runs(name) {
				sim.Expect(c.T, "a gateway without an agent has the key", h.HasKey() && !c.Exists(name) && !c.IsAgent(name), false)
				return
			}
			sim.Pass(time.Second)
			sim.Expect(c.T, "the status of a model call", h.Call(name, sim.PlainCall).Code, http.StatusOK)
		})
	}
	if _, err := c.Fleet.Apply(sim.Admin, req); api.CodeOf(err) == api.Internal {
		c.T.Errorf("a refusal has no code: %v", err)
	}
}
