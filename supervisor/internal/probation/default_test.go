package probation_test

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func crashing(times int) func(*sim.World) {
	return func(w *sim.World) {
		for range times {
			w.Fake.Crash("ann", 1)
			sim.Pass(40 * time.Second)
		}
	}
}

func TestWithNoSettingOnlyALastingFailureRollsANewImageBack(t *testing.T) {
	const always = `"restart": "always"`
	plain, ends := enginetest.Behaviour{}, enginetest.Behaviour{Exits: true, ExitAfter: 12 * time.Second}
	for name, c := range map[string]struct {
		old, next     enginetest.Behaviour
		keys          []string
		before, after func(*sim.World)
		says          string // if it is rolled back
	}{
		"two crashes":             {keys: []string{always}, after: crashing(2)},
		"a crash loop":            {keys: []string{always}, after: crashing(3), says: "into its probation (last with exit code 1)"},
		"one that drover heals":   {after: crashing(3), says: "kept crashing"},
		"a lasting exit":          {keys: []string{`"restart": "no"`}, after: crashing(1), says: "into its probation (exit code 1)"},
		"exits 0 after 12 s":      {old: plain, next: ends, says: "into its probation (exit code 0)"},
		"failing health":          {next: sim.Good, after: func(w *sim.World) { w.Fake.SetHealth("ann", engine.Unhealthy) }, says: "health"},
		"after ten minutes":       {after: func(w *sim.World) { sim.Pass(10 * time.Minute); crashing(3)(w) }},
		"it is turned off":        {keys: []string{sim.XDrover(`"probation": "0s"`)}, after: crashing(3)},
		"the old one looped too":  {keys: []string{always}, before: crashing(3), after: crashing(3)},
		"a job":                   {old: plain, next: ends, keys: []string{sim.IsJob}},
		"a job that does not say": {old: ends, next: ends},
		"a job that had failed":   {old: plain, next: ends, keys: []string{`"restart": "no"`}, before: crashing(1)},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				want := w.Fake.Build(sim.Image, c.old)
				w.Succeed(w.Apply(sim.Service("ann", c.keys...)))
				if sim.Pass(time.Minute); c.before != nil {
					c.before(w)
				}
				next := w.Fake.Build(sim.Image, c.next)
				if w.Succeed(w.Apply(sim.Service("ann", c.keys...))); c.after != nil {
					c.after(w)
				}
				sim.Pass(3 * time.Minute)
				if c.says == "" {
					sim.Expect(t, "its image", w.Container("ann").ImageID, next)
					return
				}
				w.WantRunning("ann", want)
				sim.ExpectText(t, w.Agent("ann").Attention.Message, c.says, "ann is back on ")
			})
		})
	}
}

func TestWithNoSettingANewConfigurationIsNotWatched(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Succeed(w.Apply(sim.Service("ann", `"command": ["new"]`)))
		id := w.Container("ann").ID
		crashing(3)(w)
		sim.Expect(t, "its container", w.Container("ann").ID, id)
	})
}

func TestWithNoSettingCrashesInAProvidersOutageDoNotCount(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		gateway := w.DeployModels(sim.ModelAgent("ann"))
		next := w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.Upgrade())
		gateway.Outage.Store(true)
		for range 4 {
			gateway.Call("ann", sim.PlainCall)
			crashing(1)(w)
		}
		gateway.Outage.Store(false)
		gateway.Call("ann", sim.PlainCall)
		w.WantStaysUp("ann", next)
	})
}

func TestACrashThatFailsAProbationIsLeftToTheRollbackToTell(t *testing.T) {
	for range 10 { // the healer and the watcher hear of it at once
		sim.Run(t, func(t *testing.T, w *sim.World) {
			w.DeployModels(sim.Service("ann", `"restart": "no"`, sim.XDrover(sim.WithModels)))
			w.Fake.Build(sim.Image, sim.Good)
			upgrade := w.Succeed(w.Upgrade())
			crashing(1)(w)
			for _, crash := range w.Entries(api.AuditQuery{Action: api.ActionCrash}) {
				sim.Expect(t, "the operation that the crash names", crash.Operation, upgrade.ID)
			}
			sim.Expect(t, "ends of the probation", len(w.Entries(api.AuditQuery{Action: api.ActionProbation, Agent: "ann"})), 1)
		})
	}
}

func TestTheReleaseThatComesBackIsHeldToWhatItDidItself(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		web := enginetest.Behaviour{Exposes: []int{80}, Ports: []enginetest.Port{{Number: 80}}}
		ann := sim.Service("ann", `"restart": "no"`)
		w.Fake.Build(sim.Image, web)
		w.Succeed(w.Apply(ann))
		w.Fake.Build(sim.Image, web)
		w.Succeed(w.Upgrade())
		crashing(1)(w) // so it listens on nothing when it is replaced
		back := sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{Kind: api.KindProbation})).Items[0]
		sim.ExpectText(t, back.Result.Tested, "listened on port 80")
	})
}

func TestAStopThatEndsBeforeTheNextDroversFirstLookFailsNoProbation(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		next := w.Fake.Build(sim.Image, sim.SlowToStop)
		w.Succeed(w.Upgrade())
		restart := sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(500 * time.Millisecond)
		w.Kill()
		w.Before("List", func() { time.Sleep(3 * time.Second) }) // a busy engine
		w.Boot()
		w.Succeed(restart, nil)
		sim.Pass(time.Minute)
		sim.Expect(t, "its image", w.Container("ann").ImageID, next)
		sim.Expect(t, "crashes", w.Audited("ann", api.ActionCrash), "")
	})
}

func TestAStopWhoseSignalDroverDidNotHearFailsNoProbation(t *testing.T) {
	for name, stop := range map[string]func(*sim.World){
		"a halt's": func(w *sim.World) {
			w.Instead("Stop", 1, func(func() error) error { w.Fake.Stop("ann"); return engine.ErrUnknown })
			w.Ended(w.Fleet.Halt(sim.Admin))
		},
		"a person's": func(w *sim.World) { w.Fake.Stop("ann") },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"))
				next := w.Fake.Build(sim.Image, sim.SlowToStop)
				w.Succeed(w.Upgrade())
				stop(w)
				sim.Pass(time.Second)
				w.Crash()
				sim.Pass(time.Minute)
				w.Succeed(w.Fleet.Resume(sim.Admin))
				sim.Pass(time.Minute)
				sim.Expect(t, "its image", w.Container("ann").ImageID, next)
				sim.Expect(t, "crashes", w.Audited("ann", api.ActionCrash), "")
			})
		})
	}
}
