package supervisor

import (
	"bytes"
	"net/http"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
)

// The random histories get a second project, with models, once this event is drawn. Their faults and their
// fleet runs then reach its agent and its gateway too.
var _ = addChaosEvents(chaosEvent{name: "an agent with models is applied, or calls", weight: 1, play: (*chaos).useModels})

var chaosHops sync.Map // *chaos to *hop

func (c *chaos) useModels(string) {
	const name, ownImage = "caller", "example/caller"
	req := modelProject(modelKey, service(name, `"image": "`+ownImage+`"`, xDrover(withModels)))
	req.Project = bytes.Replace(req.Project, []byte(`"name": "lab"`), []byte(`"name": "hop"`), 1)
	if h, playing := chaosHops.Load(c); playing && c.runs(name) {
		h.(*hop).post(c.fake.Blueprint(name).Env["ANTHROPIC_BASE_URL"], plainCall)
		return
	} else if !playing {
		h := c.playGateway("hop-drover-gateway")
		chaosHops.Store(c, h)
		c.build(ownImage, good, "good")
		c.atRest(func() {
			chaosHops.Delete(c)
			if !c.runs(name) {
				expect(c.t, "a gateway without an agent has the key", h.hasKey() && !c.exists(name) && !c.isAgent(name), false)
				return
			}
			pass(time.Second)
			expect(c.t, "the status of a model call", h.call(name, plainCall).Code, http.StatusOK)
		})
	}
	if _, err := c.Fleet.Apply(admin, req); api.CodeOf(err) == api.Internal {
		c.t.Errorf("a refusal has no code: %v", err)
	}
}
