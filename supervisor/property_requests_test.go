package supervisor_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

// The fleet of the random histories, and what its users and agents do.

const (
	chaosJob      = "migrate"
	chaosJobImage = "example/migrate"
)

var fleetNames = []string{"scout", "writer", "critic", chaosJob}

// chaosFleet is each service's keys, but for its mark.
type chaosFleet struct {
	keys  map[string][]string
	marks int
}

// chaosTask is an agent's word that it works.
type chaosTask struct {
	agent        string
	began, until time.Time
	message      bool // it ends by itself, while a hold lasts longer if drover freezes
}

// chaosRequests change agents. They are events, and are also what meets in a drain.
var chaosRequests = []chaosEvent{
	{name: "start", weight: 2, play: func(c *chaos, name string) { c.askToAct(api.KindStart, name) }},
	{name: "stop", weight: 1, play: func(c *chaos, name string) { c.askToAct(api.KindStop, name) }},
	{name: "restart", weight: 1, play: func(c *chaos, name string) { c.askToAct(api.KindRestart, name) }},
	{name: "rollback", weight: 1, play: func(c *chaos, name string) { c.askToAct(api.KindRollback, name) }},
	{name: "act on the project", weight: 1, play: (*chaos).askOfProject},
	{name: "put", weight: 2, play: (*chaos).askToPut},
	{name: "delete", weight: 1, play: (*chaos).askToDelete},
	{name: "apply", weight: 3, play: (*chaos).askToApply},
	{name: "fleet run", weight: 1, play: (*chaos).askForRun},
}

var _ = addChaosEvents(chaosRequests...)

var _ = addChaosEvents(
	chaosEvent{name: "release", weight: 4, play: func(c *chaos, name string) { c.moveTag(name); c.askForRun(name) }},
	chaosEvent{name: "move a tag", weight: 1, play: (*chaos).moveTag},
	chaosEvent{name: "requests meet in a drain", weight: 4, play: (*chaos).meetInDrain},
	chaosEvent{name: "task", weight: 4, play: func(c *chaos, name string) { c.beginTask(name, 5*time.Second) }},
	chaosEvent{name: "message", weight: 2, play: (*chaos).sendMessage},
	chaosEvent{name: "rollover", weight: 2, play: (*chaos).askToRoll},
	chaosEvent{name: "cancel", weight: 2, play: (*chaos).cancelLatest},
)

// setUp deploys the fleet. The seed decides on the schedule, and on what follows what.
func (c *chaos) setUp() {
	settings := func(more ...string) string {
		return sim.XDrover(append(more, `"drain_timeout": "20s", "ready_timeout": "3s", "prompt": ["prompt"], "prompt_timeout": "1m", "rollover": {"handover": "/h"}`)...)
	}
	c.fleet.keys = map[string][]string{
		"scout":  {settings(`"auto_upgrade": true`), `"restart": "always"`, `"networks": {"default": null}`},
		"writer": {settings(`"auto_upgrade": true`), sim.DependsOn(chaosJob, "service_completed_successfully"), `"networks": {"default": null}`},
		"critic": {settings(), oneOf(c, sim.DependsOn("scout", "service_started"), sim.RestartsWithIt("scout"))},
		chaosJob: {sim.XDrover(`"job": true, "ready_timeout": "3s"`, fmt.Sprintf(`"auto_upgrade": %v`, c.oneIn(2))), fmt.Sprintf(`"image": %q`, chaosJobImage)},
	}
	c.note("critic has %s", c.fleet.keys["critic"][1])
	if c.oneIn(3) {
		c.note("upgrades are scheduled")
		c.Config.UpgradeSchedule = "@every 11s"
		c.Crash()
	}
	if c.published = c.oneIn(2); c.published {
		c.note("images come from a registry")
	}
	c.build(sim.Image, sim.SlowToStop, "slow to stop")
	c.build(chaosJobImage, chaosJobImages["good"], "good")
	c.Succeed(c.applyMarks(map[string]string{"scout": "0", "writer": "0", "critic": "0", chaosJob: "0"}, api.ApplyRequest{}), nil)
}

var (
	chaosImages = map[string]enginetest.Behaviour{
		"good": sim.Good, "slow to stop": sim.SlowToStop, "broken": sim.Broken,
		"unable to start": {CannotStart: true}, "never ready": {Check: true, ReadyAfter: enginetest.Forever},
	}
	chaosJobImages = map[string]enginetest.Behaviour{
		"good":   {Exits: true, ExitAfter: 300 * time.Millisecond},
		"broken": {Exits: true, ExitAfter: 300 * time.Millisecond, ExitCode: 1},
	}
)

func (c *chaos) moveTag(name string) {
	if name == chaosJob {
		called := oneOf(c, "good", "good", "broken")
		c.build(chaosJobImage, chaosJobImages[called], called)
		return
	}
	called := oneOf(c, slices.Sorted(maps.Keys(chaosImages))...)
	c.build(sim.Image, chaosImages[called], called)
}

// meetInDrain has several requests for one agent arrive while it works, with good releases in between.
func (c *chaos) meetInDrain(name string) {
	c.beginTask(name, oneOf(c, 4*time.Second, 12*time.Second))
	for range 2 + c.rand.IntN(2) {
		if c.oneIn(2) {
			c.build(sim.Image, sim.Good, "good")
		}
		c.play(oneOf(c, chaosRequests...), name)
		c.wait(500 * time.Millisecond)
	}
}

// maybeForce makes a request, now and then by force, which excuses the tasks that it may cut.
func (c *chaos) maybeForce(ask func(force bool) api.Operation) {
	force := c.oneIn(4)
	if op := ask(force); force && op.ID != "" {
		c.note("    by force")
		c.forgetTasks()
		c.forced = append(c.forced, op.ID)
	}
}

func (c *chaos) askToAct(kind api.Kind, name string) {
	c.maybeForce(func(force bool) api.Operation {
		return c.asked(c.Agents.Act(sim.Admin, kind, name, api.ActRequest{Force: force && kind != api.KindStart}))
	})
}

func (c *chaos) askOfProject(string) {
	c.asked(c.Agents.ActOnSeveral(sim.Admin, oneOf(c, api.KindStart, api.KindStart, api.KindStop, api.KindRollback), api.SeveralRequest{Project: "default"}))
}

func (c *chaos) askToDelete(name string) {
	c.maybeForce(func(force bool) api.Operation {
		return c.asked(c.Agents.Delete(sim.Admin, name, api.DeleteRequest{Force: force}))
	})
}

func (c *chaos) askForRun(name string) {
	req := api.FleetRequest{OnlyDrifted: c.oneIn(2), RunOptions: api.RunOptions{KeepGoing: c.oneIn(2)}}
	if c.oneIn(5) {
		req.Agents = []string{name}
	}
	c.note("    only drifted: %v, keep going: %v, agents: %v", req.OnlyDrifted, req.KeepGoing, req.Agents)
	c.asked(c.Fleet.Restart(sim.Admin, req))
}

// nextMark is that of a new spec or, as when a user takes a change back, of the one that the agent has.
func (c *chaos) nextMark(name string) string {
	if c.oneIn(2) && c.IsAgent(name) {
		return c.StoredMark(name)
	}
	c.fleet.marks++
	return fmt.Sprint(c.fleet.marks)
}

func (c *chaos) keysOf(name, mark string) []string {
	return append(slices.Clone(c.fleet.keys[name]), sim.Marked(mark))
}

func (c *chaos) askToPut(name string) {
	mark := c.nextMark(name)
	c.note("    spec %s", mark)
	op := c.asked(c.PutService(name, c.keysOf(name, mark)...))
	c.specs[op.ID] = map[string]string{name: mark}
}

// askToApply sometimes leaves the agent out of the file, with those that depend on it.
func (c *chaos) askToApply(name string) {
	marks := map[string]string{}
	for _, name := range fleetNames {
		marks[name] = c.nextMark(name)
	}
	if c.oneIn(3) {
		delete(marks, name)
		delete(marks, map[string]string{"scout": "critic", chaosJob: "writer"}[name])
	}
	req := api.ApplyRequest{Prune: !c.oneIn(3), RunOptions: api.RunOptions{KeepGoing: c.oneIn(2)}}
	c.maybeForce(func(force bool) api.Operation {
		req.Force = force
		return c.applyMarks(marks, req)
	})
}

func (c *chaos) applyMarks(marks map[string]string, req api.ApplyRequest) api.Operation {
	var services []string
	for _, name := range slices.Sorted(maps.Keys(marks)) {
		services = append(services, sim.Service(name, c.keysOf(name, marks[name])...))
	}
	// A put makes a new agent in the project "default", and the file must be able to take it back.
	req.Project = bytes.Replace(sim.Project(services...).Project, []byte(`"lab"`), []byte(`"default"`), 1)
	c.note("    specs %v, prune: %v, keep going: %v", marks, req.Prune, req.KeepGoing)
	op := c.asked(c.Fleet.Apply(sim.Admin, req))
	c.specs[op.ID] = marks
	return op
}

func (c *chaos) askToRoll(name string) {
	container, exists := c.Fake.Container(name)
	if roll, err := c.Rollovers.Open(sim.Admin, name, ""); err == nil && exists {
		c.Fake.WriteFile(container.ID, "/h", "<"+roll.ID+">")
		c.asked(c.Rollovers.Confirm(context.Background(), sim.Admin, roll.ID))
	}
}

func (c *chaos) cancelLatest(string) {
	for _, op := range sim.Must(c.Operations.List(sim.Admin, api.OperationQuery{Limit: 2})).Items {
		if c.asked(c.Operations.Cancel(sim.Admin, op.ID)).Kind == api.KindMessage { // which ends its command
			maps.DeleteFunc(c.tasks, func(_ string, t chaosTask) bool { return t.message && t.agent == op.Agent })
		}
	}
}

// atWork returns the container of an agent that runs and is past its gate.
func (c *chaos) atWork(name string) (engine.Container, bool) {
	container, exists := c.Fake.Container(name)
	agent, err := c.Agents.Get(name)
	return container, err == nil && name != chaosJob && exists && container.Status == engine.Running && agent.State == api.StateRunning && !c.Status().Halted
}

// beginTask has an agent say that it works for a while.
func (c *chaos) beginTask(name string, lasts time.Duration) {
	container, ready := c.atWork(name)
	if !ready {
		return
	}
	self, ok := c.Agents.Authenticate(c.Fake.Blueprint(container.ID).Env["DROVER_TOKEN"])
	if !ok {
		c.T.Fatalf("the token of the running %s is refused", name)
	}
	hold, err := c.Drain.Busy(self, api.BusyRequest{TTL: api.Duration(lasts), Hold: fmt.Sprint(c.rand.Int())})
	if err != nil {
		return
	}
	c.note("    %s works for %s", name, lasts)
	c.expectUncut(container.ID, chaosTask{agent: name, began: time.Now(), until: hold.ExpiresAt})
}

// expectUncut has checkAlways watch a task, unless drover has a right to cut it.
func (c *chaos) expectUncut(container string, task chaosTask) {
	c.forced = slices.DeleteFunc(c.forced, func(id string) bool { return c.Current(api.Operation{ID: id}).State.Final() })
	if len(c.forced) == 0 && !c.unhealthy[container] && task.until.After(c.tasks[container].until) {
		c.tasks[container] = task
	}
}

// forgetTasks excuses the tasks that a crash, a halt or force is about to cut.
func (c *chaos) forgetTasks() { clear(c.tasks) }
