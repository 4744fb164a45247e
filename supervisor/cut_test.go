package supervisor_test

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestCutAnywhereAGoodUpgradeCompletes(t *testing.T) {
	sim.CutEverywhere(t, api.KindFleetRestart, func(t *testing.T, w *sim.World, c sim.Cut) (sim.Request, sim.Check) {
		want := w.Fake.Build(sim.Image, sim.SlowToStop)
		w.Succeed(w.Fleet.Apply(sim.Admin, sim.Project(sim.Service("scout", `"restart": "always"`), sim.Service("writer", `"restart": "no"`))))
		next := w.Fake.Build(sim.Image, sim.Good)
		return w.Upgrade, func(op api.Operation, accepted bool) {
			if accepted {
				want = next
				if op.State != api.OpSucceeded || op.Result.Counts != (api.Counts{Total: 2, Processed: 2, Successes: 2, Recreated: 2}) {
					t.Errorf("the run is %s with %+v: %v", op.State, op.Result.Run, op.Error)
				}
			}
			w.WantRunning("scout", want)
			if !c.Reboot || w.Container("writer").Status == engine.Running { // its policy is to stay down after a reboot
				w.WantRunning("writer", want)
			}
		}
	})
}

func TestCutAnywhereABrokenUpgradeDisturbsOneAgentAndLeavesNoneDown(t *testing.T) {
	for name, bad := range map[string]enginetest.Behaviour{
		"exits":        {Exits: true, ExitCode: 1, ExitAfter: 200 * time.Millisecond},
		"never ready":  {Check: true, ReadyAfter: enginetest.Forever, StopTakes: 2 * time.Second},
		"cannot start": {CannotStart: true},
	} {
		t.Run(name, func(t *testing.T) {
			sim.CutEverywhere(t, api.KindFleetRestart, func(t *testing.T, w *sim.World, c sim.Cut) (sim.Request, sim.Check) {
				old := w.Fake.Build(sim.Image, sim.SlowToStop)
				w.Succeed(w.Fleet.Apply(sim.Admin, sim.Project(sim.Service("scout", `"restart": "always", "x-drover": {"ready_timeout": "200ms"}`), sim.Service("writer"))))
				b := w.Container("writer")
				w.Fake.Build(sim.Image, bad)
				return w.Upgrade, func(op api.Operation, accepted bool) {
					w.WantRunning("scout", old)
					w.WantRunning("writer", old)
					if w.Container("writer").ID != b.ID || w.Agent("scout").Desired != api.StateRunning {
						t.Errorf("b is %+v and a is %+v", w.Container("writer"), w.Agent("scout"))
					}
					if accepted && (op.State != api.OpFailed || op.Result.Processed != 1 || op.Result.Agents[0].Outcome != api.RolledBack) {
						t.Errorf("the run is %s with %+v: %v", op.State, op.Result.Run, op.Error)
					}
				}
			})
		})
	}
}

func TestCutAnywhereAFailedApplyPutsTheOldSpecBack(t *testing.T) {
	sim.CutEverywhere(t, api.KindApply, func(t *testing.T, w *sim.World, c sim.Cut) (sim.Request, sim.Check) {
		w.Deploy(sim.Service("scout"))
		old := w.Container("scout").ImageID
		w.Fake.Build("example/next", sim.Broken)
		return func() (api.Operation, error) {
				return w.Fleet.Apply(sim.Admin, sim.Project(sim.Service("scout", `"image": "example/next"`)))
			},
			func(api.Operation, bool) {
				w.WantRunning("scout", old)
				if a := w.Agent("scout"); a.Image != sim.Image || a.Drift != nil {
					t.Errorf("a is %+v", a)
				}
			}
	})
}

func TestCutAnywhereAFirstApplyCreatesItsAgent(t *testing.T) {
	sim.CutEverywhere(t, api.KindApply, func(t *testing.T, w *sim.World, c sim.Cut) (sim.Request, sim.Check) {
		id := w.Fake.Build(sim.Image, sim.Good)
		return func() (api.Operation, error) { return w.Fleet.Apply(sim.Admin, sim.Project(sim.Service("scout"))) }, func(op api.Operation, accepted bool) {
			if !accepted {
				return
			}
			w.WantRunning("scout", id)
			if op.State != api.OpSucceeded || op.Result.Agents[0].Outcome != api.Created {
				t.Errorf("the run is %s with %+v: %v", op.State, op.Result.Run, op.Error)
			}
		}
	})
}

func TestCutAnywhereARestartLeavesTheAgentRunning(t *testing.T) {
	sim.CutEverywhere(t, api.KindRestart, func(t *testing.T, w *sim.World, c sim.Cut) (sim.Request, sim.Check) {
		id := w.Fake.Build(sim.Image, sim.SlowToStop)
		w.Succeed(w.Fleet.Apply(sim.Admin, sim.Project(sim.Service("scout"))))
		return func() (api.Operation, error) { return w.Act(api.KindRestart, "scout") }, func(op api.Operation, accepted bool) {
			w.WantRunning("scout", id)
			if accepted && op.State != api.OpSucceeded {
				t.Errorf("the restart is %s: %v", op.State, op.Error)
			}
		}
	})
}

func TestCutAnywhereATakeoverLeavesOneContainerRunning(t *testing.T) {
	for name, next := range map[string]enginetest.Behaviour{"good": sim.Good, "broken": sim.Broken} {
		t.Run(name, func(t *testing.T) {
			sim.CutEverywhere(t, api.KindApply, func(t *testing.T, w *sim.World, c sim.Cut) (sim.Request, sim.Check) {
				old := w.Fake.Build(sim.Image, sim.SlowToStop)
				theirs := sim.Must(w.Fake.Run(spec.Spec{Name: "db", Image: sim.Image, Restart: "always"}))
				id := w.Fake.Build(sim.Image, next)
				req := sim.Project(sim.Service("db", `"restart": "always"`))
				req.Takeover = true
				return func() (api.Operation, error) { return w.Fleet.Apply(sim.Admin, req) }, func(op api.Operation, accepted bool) {
					if accepted && name == "good" {
						w.WantRunning("db", id)
						return
					}
					w.WantRunning("db", old)
					if db := w.Container("db"); db.ID != theirs || db.Policy != "always" {
						t.Errorf("db is %+v", db)
					}
				}
			})
		})
	}
}

func TestCutAnywhereAMessageIsDeliveredOnce(t *testing.T) {
	sim.CutEverywhere(t, api.KindMessage, func(t *testing.T, w *sim.World, c sim.Cut) (sim.Request, sim.Check) {
		k := sim.RecordPrompts(w)
		w.Deploy(sim.Service("scout", `"x-drover": {"prompt": ["prompt"]}`))
		return func() (api.Operation, error) { return w.Messages.Send(sim.Admin, "scout", "hello", true) }, func(op api.Operation, accepted bool) {
			if got := k.Count("hello"); accepted != (got == 1) || got > 1 || accepted && op.State != api.OpSucceeded || w.Agent("scout").Busy {
				t.Errorf("delivered %d times; the message is %s: %v; a is %+v", got, op.State, op.Error, w.Agent("scout"))
			}
		}
	})
}

func TestCutAnywhereADrainStillWaitsForTheTask(t *testing.T) {
	sim.CutEverywhere(t, api.KindFleetRestart, func(t *testing.T, w *sim.World, c sim.Cut) (sim.Request, sim.Check) {
		w.Deploy(sim.Service("scout", `"x-drover": {"api": true}`))
		old, next := w.Container("scout"), w.Fake.Build(sim.Image, sim.Good)
		task := sim.Must(w.Drain.Busy(w.Self("scout"), api.BusyRequest{TTL: api.Duration(time.Minute)}))
		return w.Upgrade, func(op api.Operation, accepted bool) {
			if !accepted {
				return
			}
			w.WantRunning("scout", next)
			if a := w.Container("scout"); a.ID == old.ID || a.StartedAt.Before(task.ExpiresAt) && !c.Reboot {
				t.Errorf("a started at %v, and its task ended at %v", a.StartedAt, task.ExpiresAt)
			}
		}
	})
}

func TestCutAnywhereARolloverDeliversItsHandoverOnce(t *testing.T) {
	for name, reset := range map[string]string{"restart": "", "reset command": `, "reset": ["/agent", "echo"]`} {
		t.Run(name, func(t *testing.T) {
			sim.CutEverywhere(t, api.KindRollover, func(t *testing.T, w *sim.World, c sim.Cut) (sim.Request, sim.Check) {
				k := sim.RecordPrompts(w)
				w.Deploy(sim.Service("scout", `"x-drover": {"prompt": ["prompt"], "rollover": {"handover": "/HANDOVER.md"`+reset+`}}`))
				old := w.Container("scout")
				roll := sim.Must(w.Rollovers.Open(w.Self("scout"), "scout", ""))
				w.Fake.WriteFile("scout", "/HANDOVER.md", "the story so far")
				return func() (api.Operation, error) { return w.Rollovers.Confirm(t.Context(), sim.Admin, roll.ID) }, func(api.Operation, bool) {
					if roll = sim.Must(w.Operations.Get(sim.Admin, roll.ID)); roll.State == api.OpPending {
						roll = w.Ended(w.Rollovers.Confirm(t.Context(), sim.Admin, roll.ID))
					}
					now := w.Container("scout")
					got := k.Count("the story so far")
					if c.Late > 0 && roll.State == api.OpFailed {
						// A dead drover's stop can end the fresh agent under its prompt. The roll says so, and keeps the text.
						sim.ExpectText(t, w.Collect("scout"), "the story so far")
						sim.Expect(t, "delivered at most once", got <= 1, true)
					} else if got != 1 || k.Cut.Load() > 0 || roll.State != api.OpSucceeded {
						t.Errorf("delivered %d times, cut %d times; the roll is %s: %v", got, k.Cut.Load(), roll.State, roll.Error)
					}
					if now.Status != engine.Running || now.StartedAt.Equal(old.StartedAt) != (reset != "") {
						t.Errorf("a was %+v and is %+v", old, now)
					}
				}
			})
		})
	}
}
