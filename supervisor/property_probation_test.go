package supervisor_test

import (
	"bytes"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
)

// One more agent in the random histories, in a project of its own: it has a probation, a probe and drain commands.
// The fleet's runs, halts and faults reach it like any other.

const (
	novice      = "novice"
	noviceImage = "example/novice"
)

var _ = addChaosEvents(chaosEvent{name: "probation", weight: 3, play: func(c *chaos, _ string) {
	if !c.IsAgent(novice) {
		c.addNovice()
		return
	}
	switch c.rand.IntN(4) {
	case 0, 1:
		if c.oneIn(3) {
			c.build(noviceImage, sim.Broken, "broken")
		} else {
			c.build(noviceImage, sim.Good, "good")
		}
		c.asked(c.Act(api.KindRestart, novice))
	case 2:
		c.asked(c.Agents.Act(sim.Admin, api.KindRollback, novice, api.ActRequest{To: c.rand.IntN(3)}))
	case 3:
		c.Fake.Crash(novice, 1)
	}
}})

func (c *chaos) addNovice() {
	if c.novice == nil {
		c.novice = c.Suspendable()
		c.atRest(c.checkNovice)
	}
	c.build(noviceImage, sim.Good, "good")
	req := sim.Project(sim.Service(novice, `"image": "`+noviceImage+`"`,
		sim.XDrover(`"probation": "1m"`, `"probe": ["/agent", "health"]`, `"drain": ["suspend"]`, `"undrain": ["resume"]`, `"drain_timeout": "20s"`, `"ready_timeout": "3s"`)))
	req.Project = bytes.Replace(req.Project, []byte(`"lab"`), []byte(`"side"`), 1)
	c.asked(c.Fleet.Apply(sim.Admin, req))
}

func (c *chaos) checkNovice() {
	e, known := c.Roster().Get(novice)
	if !known || e.Good == nil {
		return
	}
	sim.Pass(2 * time.Minute)
	sim.Expect(c.T, "the novice runs", c.Runs(novice), true)
	sim.Expect(c.T, "the novice is left drained", c.novice.Drained.Load(), false)
	sim.Expect(c.T, "the novice is still on probation", c.Agent(novice).ProbationUntil, nil)
	for _, r := range sim.Must(c.Agents.Revisions(novice)) {
		if r.Ended == api.EndCurrent && c.Runs(novice) {
			sim.Expect(c.T, "the current revision in its history", r.ImageID, c.Container(novice).ImageID)
		}
	}
}
