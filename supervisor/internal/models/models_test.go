package models_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestAProjectWithoutModelsHasNoGateway(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		calls := w.CountCalls()
		w.Fake.Build(sim.Image, sim.Good)
		sim.Expect(t, "result", sim.Outcomes(w.Succeed(w.ApplyModels(sim.Service("ann")))), "ann created")
		sim.Expect(t, "calls", calls("ProvideGatewayImage", "Join"), 0)
		sim.Expect(t, "usage", w.Agent("ann").Usage, nil)
		sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(w.Models.Usage(t.Context(), "ann")))
	})
}

func TestTheGatewayServesAnAgentFromItsFirstInstant(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		h := w.PlayGateway(sim.GatewayName)
		w.Fake.Build(sim.Image, sim.Good)
		first := 0
		w.Instead("Start", 2, func(do func() error) error {
			defer func() { first = h.Call("ann", sim.PlainCall).Code }()
			return do()
		})
		op := w.Succeed(w.ApplyModels(sim.ModelAgent("ann"), sim.Service("bob", sim.DependsOn("ann", "service_started"), sim.XDrover(sim.WithModels))))
		sim.Expect(t, "first", strings.Fields(sim.FinishOrder(op))[0], sim.GatewayName)
		sim.Expect(t, "the first call", first, http.StatusOK)
		sim.Expect(t, "bob's note", w.Agent("bob").Usage.Note, "no model calls yet")
		history := sim.Must(w.Models.Usage(t.Context(), "ann"))
		sim.Expect(t, "requests", history.Usage.Day.Requests, 1)
		sim.Expect(t, "model", history.Hours[0].Model, "m")
		sim.Expect(t, "URL", sim.Must(w.Models.URLs("ann"))[0].URL, w.Fake.Blueprint("ann").Env["ANTHROPIC_BASE_URL"])
	})
}

func TestOnlyAGatewayGetsTheKeys(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.DeployModels(sim.ModelAgent("ann", `"api": true`), sim.Service("bob", sim.Environment(sim.ModelKey), sim.XDrover(sim.WithModels)))
		for _, caller := range []api.Caller{sim.Admin, w.Self("ann")} {
			sim.ExpectRefusal(t, api.Forbidden, w.Models.Link(t.Context(), caller, func() (io.ReadWriteCloser, error) { panic("accepted") }))
		}
		shown := sim.Must(json.Marshal([]any{
			w.Entries(api.AuditQuery{}), w.Agents.List(), w.Roster().All(), w.Logs.String(), w.Fake.Blueprint("bob"), w.Fake.Blueprint(sim.GatewayName),
			sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{})),
		}))
		sim.Expect(t, "the key is shown", strings.Contains(string(shown), sim.ModelKey), false)
		sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(w.Agents.Put(sim.Admin, sim.GatewayName, []byte(`{"image": "other"}`))))
	})
}

func TestARestartWaitsForAToolCall(t *testing.T) {
	for name, harm := range map[string]func(*sim.World){
		"undisturbed":         func(*sim.World) {},
		"drover is killed":    (*sim.World).Crash,
		"the gateway crashes": func(w *sim.World) { w.Fake.Crash(sim.GatewayName, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				h := w.DeployModels(sim.ModelAgent("ann", `"activity": {"tool_timeout": "1h"}`))
				untouched, answer := w.Untouched("ann"), h.BeginTool("ann")
				op := sim.Must(w.Act(api.KindRestart, "ann")) // before the gateway has said anything unasked
				sim.Pass(time.Second)
				harm(w)
				sim.Pass(5 * time.Minute)
				untouched()
				sim.ExpectText(t, strings.Join(w.Agent("ann").BusyWith, ""), "running the tool search")
				answer()
				sim.Pass(4 * time.Second)
				untouched()
				sim.Expect(t, "result", sim.Outcomes(w.Succeed(op, nil)), "restarted")
			})
		})
	}
}

func TestADependencyWaitsForModelCallsAndAnExitEndsThem(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		h := w.DeployModels(sim.Service("db", sim.XDrover(`"drain_timeout": "1m"`)), sim.Service("ann", sim.DependsOn("db", "service_started"), sim.XDrover(sim.WithModels)))
		h.BeginTool("ann")
		sim.ExpectFailure(t, api.Busy, w.Ended(w.Act(api.KindRestart, "db")))
		w.Fake.Crash("ann", 1)
		sim.Pass(20 * time.Second)
		sim.Expect(t, "runs and is idle", w.Runs("ann") && !w.Agent("ann").Busy, true)
		w.Succeed(w.Act(api.KindRestart, "db"))
	})
}

func TestAGatewayThatDoesNotAnswerMeansBusyAndIsRestarted(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		h := w.DeployModels(sim.ModelAgent("ann"))
		sim.Pass(time.Minute)
		untouched, started := w.Untouched("ann"), w.Container(sim.GatewayName).StartedAt
		h.Mute.Store(true)
		sim.Pass(time.Second)
		op := sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(10 * time.Second)
		untouched()
		sim.ExpectText(t, strings.Join(w.Agent("ann").BusyWith, ""), "its gateway does not answer")
		sim.Expect(t, "current", w.Agent("ann").Usage.Current, false)
		w.Succeed(op, nil)
		sim.Expect(t, "restarted", w.Container(sim.GatewayName).StartedAt.After(started), true)
	})
}

func TestKeysAndBudgetsChangeAtTheApplyAndRestartNothing(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		h := w.DeployModels(sim.ModelAgent("ann", `"budget": {"requests_per_hour": 1}`))
		defer w.Untouched("ann", sim.GatewayName)()
		h.Call("ann", sim.PlainCall)
		for range 130 { // a loop, which gets one call through each hour
			h.Call("ann", sim.PlainCall)
			sim.Pass(time.Minute)
		}
		w.Crash()
		sim.Pass(time.Second)
		sim.Expect(t, "status", h.Call("ann", sim.PlainCall).Code, http.StatusTooManyRequests)
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionOverBudget)
		sim.Expect(t, "times told", strings.Count(w.Audited("ann", api.ActionAttention), api.Raised), 1)

		rotated := w.Succeed(w.Fleet.Apply(sim.Admin, sim.ModelProject("sk-a-dead-key-0123456789", sim.ModelAgent("ann"))))
		sim.Expect(t, "the notes", fmt.Sprint(rotated.Result.Notes), "[the key of the provider anthropic has changed, which needs no restart]")
		sim.Expect(t, "status", h.Call("ann", sim.PlainCall).Code, http.StatusUnauthorized)
		sim.Pass(time.Second)
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionModelRefused)

		dry := sim.ModelProject(sim.ModelKey, sim.ModelAgent("ann"))
		dry.DryRun = true
		w.Succeed(w.Fleet.Apply(sim.Admin, dry))
		sim.Expect(t, "status after a dry run", h.Call("ann", sim.PlainCall).Code, http.StatusUnauthorized)
		w.Succeed(w.ApplyModels(sim.ModelAgent("ann")))
		sim.Expect(t, "status", h.Call("ann", sim.PlainCall).Code, http.StatusOK)
		sim.Pass(time.Second)
		sim.Expect(t, "attention", w.Attention("ann"), "")
		sim.Expect(t, "notes when nothing has changed", len(w.Succeed(w.ApplyModels(sim.ModelAgent("ann"))).Result.Notes), 0)
	})
}

func TestNotesOnCheckpointsLeaveTheGatewayOut(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("other"))
		req := sim.ModelProject(sim.ModelKey, sim.ModelAgent("ann", `"checkpoint": true`))
		req.DryRun = true
		var notes []string
		for _, row := range w.Succeed(w.Fleet.Apply(sim.Admin, req)).Result.Agents {
			notes = append(notes, row.Notes...)
		}
		notes = slices.DeleteFunc(notes, func(note string) bool { return !strings.Contains(note, "checkpoint") })
		sim.Expect(t, "the notes", fmt.Sprint(notes), "[its checkpoints cover nothing; give it a writable volume or bind of its own]")
	})
}

func TestTheGatewayFollowsItsAgentsNetworksWithoutARestart(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.DeployModels(sim.ModelAgent("ann"))
		networks := func() string { return strings.Join(w.Container(sim.GatewayName).Networks, " ") }
		untouched := w.Untouched(sim.GatewayName)
		req := sim.ModelProject(sim.ModelKey, sim.Service("ann", `"networks": {"inner": {}}`, sim.XDrover(sim.WithModels)))
		req.Project = append([]byte(`{"networks": {"inner": {"internal": true}}, `), req.Project[1:]...)
		w.Succeed(w.Fleet.Apply(sim.Admin, req))
		sim.Pass(time.Second)
		sim.Expect(t, "networks", networks(), "lab_drover-gateway lab_inner")
		w.Fake.Disconnect(sim.GatewayName, "lab_inner")
		sim.Pass(2 * time.Minute)
		sim.Expect(t, "networks after a disconnect", networks(), "lab_drover-gateway lab_inner")
		untouched()
	})
}

func TestOnlyAnUpgradeReplacesTheGatewayAndOnlyWhenItsAgentsAreIdle(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		ann := sim.ModelAgent("ann", `"api": true`, `"activity": {"tool_timeout": "1h"}`)
		h := w.DeployModels(ann, sim.ModelAgent("bob"))
		untouched := w.Untouched(sim.GatewayName)
		newDrover := w.Fake.Build(spec.GatewayImage(w.Status().Instance), sim.Good)
		w.Crash()
		w.Succeed(w.ApplyModels(ann, sim.ModelAgent("bob")))
		answer := h.BeginTool("ann")
		op := sim.Must(w.Upgrade())
		sim.Pass(time.Minute)
		w.SayBusy("ann") // not refused
		w.SayIdle("ann")
		sim.Expect(t, "result", sim.Outcomes(w.Succeed(op, nil)), sim.GatewayName+" skipped busy")
		untouched()

		answer()
		w.Fake.Build(sim.Image, sim.Good)
		op = w.Succeed(w.Upgrade())
		sim.Expect(t, "last", strings.Fields(sim.FinishOrder(op))[2], sim.GatewayName)
		w.WantRunning(sim.GatewayName, newDrover)
		sim.Expect(t, "status", h.Call("bob", sim.PlainCall).Code, http.StatusOK)
		sim.Expect(t, "requests", sim.Must(w.Models.Usage(t.Context(), "ann")).Usage.Day.Requests, 2)
	})
}

func TestTheGatewayStaysUpInAHaltWhileOneOfItsAgentsDoes(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		h := w.DeployModels(sim.ModelAgent("ann"), sim.ModelAgent("bob", `"halt": false`))
		w.Succeed(w.Fleet.Halt(sim.Admin))
		sim.Expect(t, "status", h.Call("bob", sim.PlainCall).Code, http.StatusOK)
		w.Succeed(w.Agents.Delete(sim.Admin, "bob", api.DeleteRequest{}))
		sim.Pass(time.Minute)
		sim.Expect(t, "it runs", w.Runs(sim.GatewayName), false)
		sim.Expect(t, "order", sim.FinishOrder(w.Succeed(w.Fleet.Resume(sim.Admin))), sim.GatewayName+" ann")
	})
}

func TestTheGatewayErasesItsKeysAndGoesAfterItsLastAgent(t *testing.T) {
	for name, remove := range map[string]func(*sim.World){
		"rm":                    func(w *sim.World) { w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{})) },
		"it needs them no more": func(w *sim.World) { w.Succeed(w.Apply(sim.Service("ann"))) },
		"prune": func(w *sim.World) {
			req := sim.Project(sim.Service("bob"))
			req.Prune = true
			sim.Expect(w.T, "result", sim.Outcomes(w.Succeed(w.Fleet.Apply(sim.Admin, req))), "ann removed, bob created")
		},
		"rm --keep, an apply that takes it back, then prune": func(w *sim.World) {
			w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{Keep: true}))
			w.Succeed(w.ApplyModels(sim.ModelAgent("ann")))
			req := sim.Project(sim.Service("bob"))
			req.Prune = true
			w.Succeed(w.Fleet.Apply(sim.Admin, req))
		},
		"it is stopped": func(w *sim.World) {
			w.Succeed(w.Act(api.KindStop, sim.GatewayName))
			w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{}))
		},
		"rm --keep, then rm of the gateway": func(w *sim.World) {
			op := w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{Keep: true}))
			sim.ExpectText(w.T, strings.Join(op.Result.Notes, ""), "docker compose up --force-recreate")
			w.Crash()
			sim.Pass(time.Hour)
			sim.Expect(w.T, "it runs", w.Runs(sim.GatewayName), true)
			w.Succeed(w.Agents.Delete(sim.Admin, sim.GatewayName, api.DeleteRequest{}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				h := w.DeployModels(sim.ModelAgent("ann"))
				sim.Expect(t, "it has the key", h.HasKey(), true)
				sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(w.Agents.Delete(sim.Admin, sim.GatewayName, api.DeleteRequest{Force: true})))
				remove(w)
				sim.Pass(time.Minute)
				sim.Expect(t, "it exists", w.Exists(sim.GatewayName), false)
				sim.Expect(t, "it has the key", h.HasKey(), false)
				if agent, err := w.Agents.Get("ann"); err == nil && agent.CanRollback {
					sim.ExpectText(t, sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(w.Act(api.KindRollback, "ann"))), "provider anthropic")
				}
			})
		})
	}
}

func TestAFailedUpgradeKeepsTheOldRevisionsProvider(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		h := w.DeployModels(sim.ModelAgent("ann"))
		w.Fake.Build(sim.Image, sim.Broken)
		sim.ExpectFailure(t, api.GateFailed, w.Ended(w.Apply(sim.Service("ann"))))
		sim.Pass(time.Minute)
		sim.Expect(t, "status", h.Call("ann", sim.PlainCall).Code, http.StatusOK)
	})
}

func TestATakeoverAndAJobGetTheirModels(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		h := w.PlayGateway(sim.GatewayName)
		w.Fake.Build(sim.Image, sim.Good)
		w.Fake.Build("example/job", enginetest.Behaviour{Exits: true, ExitAfter: time.Second})
		w.DockerRun("ann")
		req := sim.ModelProject(sim.ModelKey, sim.ModelAgent("ann"), sim.Service("job", `"image": "example/job"`, sim.XDrover(sim.WithModels, `"job": true`)))
		req.Takeover = true
		w.Succeed(w.Fleet.Apply(sim.Admin, req))
		sim.Expect(t, "status", h.Call("ann", sim.PlainCall).Code, http.StatusOK)
		sim.Expect(t, "job", w.Agent("job").State, api.StateCompleted)
	})
}

func TestAProbesModelCallsCountButAreNotWork(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		h := w.PlayGateway(sim.GatewayName)
		w.Fake.Command("probe", func(_ context.Context, x enginetest.Exec) int {
			return h.Post(x.Env["ANTHROPIC_BASE_URL"], sim.ToolAsking).Code - http.StatusOK
		})
		w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.ApplyModels(sim.ModelAgent("ann", `"probe": ["probe"]`)))
		sim.Expect(t, "requests", sim.Must(w.Models.Usage(t.Context(), "ann")).Usage.Hour.Requests, 1)
		sim.Expect(t, "busy", w.Agent("ann").Busy, false)
	})
}

func TestAFullContextRollsTheAgentOverOnce(t *testing.T) {
	for _, approval := range []string{"false", "true"} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			w.Fake.Command("prompt", func(_ context.Context, x enginetest.Exec) int {
				if strings.Contains(string(x.Stdin), "Write your handover") {
					w.Fake.WriteFile("ann", "/data/HANDOVER.md", "so far")
				}
				return 0
			})
			h := w.DeployModels(sim.ModelAgent("ann", `"prompt": ["prompt"]`, `"rollover": {"handover": "/data/HANDOVER.md", "at": 100, "approval": `+approval+`}`))
			rolls := func() []api.Operation {
				return sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{Kind: api.KindRollover})).Items
			}
			h.Call("ann", sim.PlainCall)
			sim.Pass(time.Minute)
			sim.Expect(t, "rollovers of a small context", len(rolls()), 0)
			for range 3 {
				h.Call("ann", sim.PlainCall+strings.Repeat(" ", 400))
				sim.Pass(time.Second)
			}
			w.Crash()
			sim.Pass(10 * time.Minute)
			if approval == "true" {
				sim.Expect(t, "attention", w.Attention("ann"), api.AttentionApproval)
				sim.Must(w.Rollovers.Approve(sim.Operator, rolls()[0].ID))
				sim.Pass(10 * time.Minute)
			}
			sim.Expect(t, "rollovers", len(rolls()), 1)
			sim.Expect(t, "state", rolls()[0].State, api.OpSucceeded)
		})
	}
}

func TestModelCallsAreStillSeenOnAFullDisk(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		h := w.DeployModels(sim.ModelAgent("ann"))
		defer storetest.Break(t, w.Path)()
		sim.ExpectRefusal(t, api.StoreUnavailable, sim.ErrOf(w.Fleet.Apply(sim.Admin, sim.ModelProject("sk-never-stored-0123456789", sim.ModelAgent("ann")))))
		untouched, answer := w.Untouched("ann"), h.BeginTool("ann")
		op := sim.Must(w.Act(api.KindRestart, "ann"))
		sim.Pass(time.Minute)
		untouched()
		answer()
		w.Succeed(op, nil)
		sim.Expect(t, "status", h.Call("ann", sim.PlainCall).Code, http.StatusOK)
	})
}

func TestAfterARestoreTheGatewayKeepsItsConfigurationUntilTheNextApply(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		h := w.PlayGateway(sim.GatewayName)
		w.Fake.Build(sim.Image, sim.Good)
		oldKey := sim.ModelProject("sk-a-revoked-key-0123456789", sim.ModelAgent("ann"))
		w.Succeed(w.Fleet.Apply(sim.Admin, oldKey))
		backup := sim.Must(os.Create(filepath.Join(t.TempDir(), "backup.db")))
		if err := w.DB.Backup(backup); err != nil || backup.Close() != nil {
			t.Fatal("no backup:", err)
		}
		w.Succeed(w.ApplyModels(sim.ModelAgent("ann")))
		w.Terminate()
		sim.Must(store.Restore(backup.Name(), w.Path))
		w.Boot()
		w.Crash()
		sim.Pass(time.Minute)
		sim.Expect(t, "status", h.Call("ann", sim.PlainCall).Code, http.StatusOK)
		w.Succeed(w.Fleet.Apply(sim.Admin, oldKey))
		sim.Expect(t, "status", h.Call("ann", sim.PlainCall).Code, http.StatusUnauthorized)
	})
}

func TestCutAnywhereAFirstApplyLeavesItsAgentWithAModel(t *testing.T) {
	sim.CutEverywhere(t, api.KindApply, func(t *testing.T, w *sim.World, _ sim.Cut) (sim.Request, sim.Check) {
		h := w.PlayGateway(sim.GatewayName)
		w.Fake.Build(sim.Image, sim.Good)
		return func() (api.Operation, error) { return w.ApplyModels(sim.ModelAgent("ann")) }, func(op api.Operation, accepted bool) {
			if sim.Expect(t, "there is a gateway", w.Exists(sim.GatewayName), accepted); accepted {
				sim.Expect(t, "state", op.State, api.OpSucceeded)
				sim.Expect(t, "status", h.Call("ann", sim.PlainCall).Code, http.StatusOK)
			}
		}
	})
}

func TestCutAnywhereAGatewaysUpgradeKeepsItsCounts(t *testing.T) {
	sim.CutEverywhere(t, api.KindFleetRestart, func(t *testing.T, w *sim.World, _ sim.Cut) (sim.Request, sim.Check) {
		h := w.DeployModels(sim.ModelAgent("ann"))
		h.Call("ann", sim.PlainCall)
		w.Fake.Build(spec.GatewayImage(w.Status().Instance), sim.Good)
		return w.Upgrade, func(api.Operation, bool) {
			sim.Expect(t, "status", h.Call("ann", sim.PlainCall).Code, http.StatusOK)
			sim.Expect(t, "requests", sim.Must(w.Models.Usage(t.Context(), "ann")).Usage.Day.Requests, 2)
		}
	})
}

func TestAGatewayComesBackAfterItsImageIsPruned(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.DeployModels(sim.ModelAgent("ann"))
		w.Succeed(w.Fleet.Halt(sim.Admin))
		w.Fake.Prune()
		w.Ended(w.Fleet.Resume(sim.Admin))
		sim.Expect(t, "the gateway runs", w.Runs(sim.GatewayName), true)
	})
}

func TestAGatewayThatIsStoppedUnderItsAgentsNeedsAttention(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.DeployModels(sim.ModelAgent("ann"))
		w.Succeed(w.Act(api.KindStop, sim.GatewayName))
		sim.Pass(time.Minute)
		sim.Expect(t, "stopped", w.Attention(sim.GatewayName), api.AttentionGateway)
		w.Succeed(w.Act(api.KindStart, sim.GatewayName))
		sim.Pass(time.Minute)
		sim.Expect(t, "started", w.Attention(sim.GatewayName), "")
	})
}

func TestAPausedGatewayNeedsAttentionUntilItIsUnpaused(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.DeployModels(sim.ModelAgent("ann"))
		w.Fake.Pause(sim.GatewayName, true)
		sim.Pass(time.Minute)
		sim.Expect(t, "paused", w.Attention(sim.GatewayName), api.AttentionGateway)
		sim.ExpectText(t, fmt.Sprint(w.Agent(sim.GatewayName).Attention), "docker unpause "+sim.GatewayName)
		w.Fake.Pause(sim.GatewayName, false)
		sim.Pass(time.Minute)
		sim.Expect(t, "audited", w.Audited(sim.GatewayName, api.ActionAttention), "raised cleared")
	})
}
