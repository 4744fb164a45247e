package supervisor

import (
	"bytes"
	"time"

	"github.com/drover/drover/internal/api"
)

// One more agent in the random histories, in a project of its own: it has a probation, a probe and drain commands.
// The fleet's runs, halts and faults reach it like any other.

const (
	novice      = "novice"
	noviceImage = "example/novice"
)

var _ = addChaosEvents(chaosEvent{name: "probation", weight: 3, play: func(c *chaos, _ string) {
	if !c.isAgent(novice) {
		c.addNovice()
		return
	}
	switch c.rand.IntN(4) {
	case 0, 1:
		if c.oneIn(3) {
			c.build(noviceImage, broken, "broken")
		} else {
			c.build(noviceImage, good, "good")
		}
		c.asked(c.act(api.KindRestart, novice))
	case 2:
		c.asked(c.Agents.Act(admin, api.KindRollback, novice, api.ActRequest{To: c.rand.IntN(3)}))
	case 3:
		c.fake.Crash(novice, 1)
	}
}})

func (c *chaos) addNovice() {
	if c.novice == nil {
		c.novice = c.suspendable()
		c.atRest(c.checkNovice)
	}
	c.build(noviceImage, good, "good")
	req := project(service(novice, `"image": "`+noviceImage+`"`,
		xDrover(`"probation": "1m"`, `"probe": ["/agent", "health"]`, `"drain": ["suspend"]`, `"undrain": ["resume"]`, `"drain_timeout": "20s"`, `"ready_timeout": "3s"`)))
	req.Project = bytes.Replace(req.Project, []byte(`"lab"`), []byte(`"side"`), 1)
	c.asked(c.Fleet.Apply(admin, req))
}

func (c *chaos) checkNovice() {
	e, known := c.Roster().Get(novice)
	if !known || e.Good == nil {
		return
	}
	pass(2 * time.Minute)
	expect(c.t, "the novice runs", c.runs(novice), true)
	expect(c.t, "the novice is left drained", c.novice.drained.Load(), false)
	expect(c.t, "the novice is still on probation", c.agent(novice).ProbationUntil, nil)
	for _, r := range must(c.Agents.Revisions(novice)) {
		if r.Ended == api.EndCurrent && c.runs(novice) {
			expect(c.t, "the current revision in its history", r.ImageID, c.container(novice).ImageID)
		}
	}
}
