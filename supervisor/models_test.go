package supervisor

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
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/storetest"
	"github.com/drover/drover/store"
)

func TestAProjectWithoutModelsHasNoGateway(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		calls := w.countCalls()
		w.fake.Build(image, good)
		expect(t, "result", outcomes(w.succeed(w.applyModels(service("ann")))), "ann created")
		expect(t, "calls", calls("ProvideGatewayImage", "Join"), 0)
		expect(t, "usage", w.agent("ann").Usage, nil)
		expectRefusal(t, api.Invalid, errOf(w.Models.Usage(t.Context(), "ann")))
	})
}

func TestTheGatewayServesAnAgentFromItsFirstInstant(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h := w.playGateway(gatewayName)
		w.fake.Build(image, good)
		first := 0
		w.instead("Start", 2, func(do func() error) error {
			defer func() { first = h.call("ann", plainCall).Code }()
			return do()
		})
		op := w.succeed(w.applyModels(modelAgent("ann"), service("bob", dependsOn("ann", "service_started"), xDrover(withModels))))
		expect(t, "first", strings.Fields(finishOrder(op))[0], gatewayName)
		expect(t, "the first call", first, http.StatusOK)
		expect(t, "bob's note", w.agent("bob").Usage.Note, "no model calls yet")
		history := must(w.Models.Usage(t.Context(), "ann"))
		expect(t, "requests", history.Usage.Day.Requests, 1)
		expect(t, "model", history.Hours[0].Model, "m")
		expect(t, "URL", must(w.Models.URLs("ann"))[0].URL, w.fake.Blueprint("ann").Env["ANTHROPIC_BASE_URL"])
	})
}

func TestOnlyAGatewayGetsTheKeys(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployModels(modelAgent("ann", `"api": true`), service("bob", environment(modelKey), xDrover(withModels)))
		for _, caller := range []api.Caller{admin, w.self("ann")} {
			expectRefusal(t, api.Forbidden, w.Models.Link(t.Context(), caller, func() (io.ReadWriteCloser, error) { panic("accepted") }))
		}
		shown := must(json.Marshal([]any{
			w.entries(api.AuditQuery{}), w.Agents.List(), w.Roster().All(), w.logs.String(), w.fake.Blueprint("bob"), w.fake.Blueprint(gatewayName),
			must(w.Operations.List(admin, api.OperationQuery{})),
		}))
		expect(t, "the key is shown", strings.Contains(string(shown), modelKey), false)
		expectRefusal(t, api.Invalid, errOf(w.Agents.Put(admin, gatewayName, []byte(`{"image": "other"}`))))
	})
}

func TestARestartWaitsForAToolCall(t *testing.T) {
	for name, harm := range map[string]func(*world){
		"undisturbed":         func(*world) {},
		"drover is killed":    (*world).crash,
		"the gateway crashes": func(w *world) { w.fake.Crash(gatewayName, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				h := w.deployModels(modelAgent("ann", `"activity": {"tool_timeout": "1h"}`))
				untouched, answer := w.untouched("ann"), h.beginTool("ann")
				op := must(w.act(api.KindRestart, "ann")) // before the gateway has said anything unasked
				pass(time.Second)
				harm(w)
				pass(5 * time.Minute)
				untouched()
				expectText(t, strings.Join(w.agent("ann").BusyWith, ""), "running the tool search")
				answer()
				pass(4 * time.Second)
				untouched()
				expect(t, "result", outcomes(w.succeed(op, nil)), "restarted")
			})
		})
	}
}

func TestADependencyWaitsForModelCallsAndAnExitEndsThem(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h := w.deployModels(service("db", xDrover(`"drain_timeout": "1m"`)), service("ann", dependsOn("db", "service_started"), xDrover(withModels)))
		h.beginTool("ann")
		expectFailure(t, api.Busy, w.ended(w.act(api.KindRestart, "db")))
		w.fake.Crash("ann", 1)
		pass(20 * time.Second)
		expect(t, "runs and is idle", w.runs("ann") && !w.agent("ann").Busy, true)
		w.succeed(w.act(api.KindRestart, "db"))
	})
}

func TestAGatewayThatDoesNotAnswerMeansBusyAndIsRestarted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h := w.deployModels(modelAgent("ann"))
		pass(time.Minute)
		untouched, started := w.untouched("ann"), w.container(gatewayName).StartedAt
		h.mute.Store(true)
		pass(time.Second)
		op := must(w.act(api.KindRestart, "ann"))
		pass(10 * time.Second)
		untouched()
		expectText(t, strings.Join(w.agent("ann").BusyWith, ""), "its gateway does not answer")
		expect(t, "current", w.agent("ann").Usage.Current, false)
		w.succeed(op, nil)
		expect(t, "restarted", w.container(gatewayName).StartedAt.After(started), true)
	})
}

func TestKeysAndBudgetsChangeAtTheApplyAndRestartNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h := w.deployModels(modelAgent("ann", `"budget": {"requests_per_hour": 1}`))
		defer w.untouched("ann", gatewayName)()
		h.call("ann", plainCall)
		for range 130 { // a loop, which gets one call through each hour
			h.call("ann", plainCall)
			pass(time.Minute)
		}
		w.crash()
		pass(time.Second)
		expect(t, "status", h.call("ann", plainCall).Code, http.StatusTooManyRequests)
		expect(t, "attention", w.attention("ann"), api.AttentionOverBudget)
		expect(t, "times told", strings.Count(w.audited("ann", api.ActionAttention), api.Raised), 1)

		rotated := w.succeed(w.Fleet.Apply(admin, modelProject("sk-a-dead-key-0123456789", modelAgent("ann"))))
		expect(t, "the notes", fmt.Sprint(rotated.Result.Notes), "[the key of the provider anthropic has changed, which needs no restart]")
		expect(t, "status", h.call("ann", plainCall).Code, http.StatusUnauthorized)
		pass(time.Second)
		expect(t, "attention", w.attention("ann"), api.AttentionModelRefused)

		dry := modelProject(modelKey, modelAgent("ann"))
		dry.DryRun = true
		w.succeed(w.Fleet.Apply(admin, dry))
		expect(t, "status after a dry run", h.call("ann", plainCall).Code, http.StatusUnauthorized)
		w.succeed(w.applyModels(modelAgent("ann")))
		expect(t, "status", h.call("ann", plainCall).Code, http.StatusOK)
		pass(time.Second)
		expect(t, "attention", w.attention("ann"), "")
		expect(t, "notes when nothing has changed", len(w.succeed(w.applyModels(modelAgent("ann"))).Result.Notes), 0)
	})
}

func TestNotesOnCheckpointsLeaveTheGatewayOut(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("other"))
		req := modelProject(modelKey, modelAgent("ann", `"checkpoint": true`))
		req.DryRun = true
		var notes []string
		for _, row := range w.succeed(w.Fleet.Apply(admin, req)).Result.Agents {
			notes = append(notes, row.Notes...)
		}
		notes = slices.DeleteFunc(notes, func(note string) bool { return !strings.Contains(note, "checkpoint") })
		expect(t, "the notes", fmt.Sprint(notes), "[its checkpoints cover nothing; give it a writable volume or bind of its own]")
	})
}

func TestTheGatewayFollowsItsAgentsNetworksWithoutARestart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployModels(modelAgent("ann"))
		networks := func() string { return strings.Join(w.container(gatewayName).Networks, " ") }
		untouched := w.untouched(gatewayName)
		req := modelProject(modelKey, service("ann", `"networks": {"inner": {}}`, xDrover(withModels)))
		req.Project = append([]byte(`{"networks": {"inner": {"internal": true}}, `), req.Project[1:]...)
		w.succeed(w.Fleet.Apply(admin, req))
		pass(time.Second)
		expect(t, "networks", networks(), "lab_drover-gateway lab_inner")
		w.fake.Disconnect(gatewayName, "lab_inner")
		pass(2 * time.Minute)
		expect(t, "networks after a disconnect", networks(), "lab_drover-gateway lab_inner")
		untouched()
	})
}

func TestOnlyAnUpgradeReplacesTheGatewayAndOnlyWhenItsAgentsAreIdle(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ann := modelAgent("ann", `"api": true`, `"activity": {"tool_timeout": "1h"}`)
		h := w.deployModels(ann, modelAgent("bob"))
		untouched := w.untouched(gatewayName)
		newDrover := w.fake.Build(spec.GatewayImage(w.Status().Instance), good)
		w.crash()
		w.succeed(w.applyModels(ann, modelAgent("bob")))
		answer := h.beginTool("ann")
		op := must(w.upgrade())
		pass(time.Minute)
		w.sayBusy("ann") // not refused
		w.sayIdle("ann")
		expect(t, "result", outcomes(w.succeed(op, nil)), gatewayName+" skipped busy")
		untouched()

		answer()
		w.fake.Build(image, good)
		op = w.succeed(w.upgrade())
		expect(t, "last", strings.Fields(finishOrder(op))[2], gatewayName)
		w.wantRunning(gatewayName, newDrover)
		expect(t, "status", h.call("bob", plainCall).Code, http.StatusOK)
		expect(t, "requests", must(w.Models.Usage(t.Context(), "ann")).Usage.Day.Requests, 2)
	})
}

func TestTheGatewayStaysUpInAHaltWhileOneOfItsAgentsDoes(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h := w.deployModels(modelAgent("ann"), modelAgent("bob", `"halt": false`))
		w.succeed(w.Halt.Halt(admin))
		expect(t, "status", h.call("bob", plainCall).Code, http.StatusOK)
		w.succeed(w.Agents.Delete(admin, "bob", api.DeleteRequest{}))
		pass(time.Minute)
		expect(t, "it runs", w.runs(gatewayName), false)
		expect(t, "order", finishOrder(w.succeed(w.Halt.Resume(admin))), gatewayName+" ann")
	})
}

func TestTheGatewayErasesItsKeysAndGoesAfterItsLastAgent(t *testing.T) {
	for name, remove := range map[string]func(*world){
		"rm":                    func(w *world) { w.succeed(w.Agents.Delete(admin, "ann", api.DeleteRequest{})) },
		"it needs them no more": func(w *world) { w.succeed(w.apply(service("ann"))) },
		"prune": func(w *world) {
			req := project(service("bob"))
			req.Prune = true
			expect(w.t, "result", outcomes(w.succeed(w.Fleet.Apply(admin, req))), "ann removed, bob created")
		},
		"rm --keep, an apply that takes it back, then prune": func(w *world) {
			w.succeed(w.Agents.Delete(admin, "ann", api.DeleteRequest{Keep: true}))
			w.succeed(w.applyModels(modelAgent("ann")))
			req := project(service("bob"))
			req.Prune = true
			w.succeed(w.Fleet.Apply(admin, req))
		},
		"it is stopped": func(w *world) {
			w.succeed(w.act(api.KindStop, gatewayName))
			w.succeed(w.Agents.Delete(admin, "ann", api.DeleteRequest{}))
		},
		"rm --keep, then rm of the gateway": func(w *world) {
			op := w.succeed(w.Agents.Delete(admin, "ann", api.DeleteRequest{Keep: true}))
			expectText(w.t, strings.Join(op.Result.Notes, ""), "docker compose up --force-recreate")
			w.crash()
			pass(time.Hour)
			expect(w.t, "it runs", w.runs(gatewayName), true)
			w.succeed(w.Agents.Delete(admin, gatewayName, api.DeleteRequest{}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				h := w.deployModels(modelAgent("ann"))
				expect(t, "it has the key", h.hasKey(), true)
				expectRefusal(t, api.Invalid, errOf(w.Agents.Delete(admin, gatewayName, api.DeleteRequest{Force: true})))
				remove(w)
				pass(time.Minute)
				expect(t, "it exists", w.exists(gatewayName), false)
				expect(t, "it has the key", h.hasKey(), false)
				if agent, err := w.Agents.Get("ann"); err == nil && agent.CanRollback {
					expectText(t, expectRefusal(t, api.Invalid, errOf(w.act(api.KindRollback, "ann"))), "provider anthropic")
				}
			})
		})
	}
}

func TestAFailedUpgradeKeepsTheOldRevisionsProvider(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h := w.deployModels(modelAgent("ann"))
		w.fake.Build(image, broken)
		expectFailure(t, api.GateFailed, w.ended(w.apply(service("ann"))))
		pass(time.Minute)
		expect(t, "status", h.call("ann", plainCall).Code, http.StatusOK)
	})
}

func TestATakeoverAndAJobGetTheirModels(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h := w.playGateway(gatewayName)
		w.fake.Build(image, good)
		w.fake.Build("example/job", enginetest.Behaviour{Exits: true, ExitAfter: time.Second})
		w.dockerRun("ann")
		req := modelProject(modelKey, modelAgent("ann"), service("job", `"image": "example/job"`, xDrover(withModels, `"job": true`)))
		req.Takeover = true
		w.succeed(w.Fleet.Apply(admin, req))
		expect(t, "status", h.call("ann", plainCall).Code, http.StatusOK)
		expect(t, "job", w.agent("job").State, api.StateCompleted)
	})
}

func TestAProbesModelCallsCountButAreNotWork(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h := w.playGateway(gatewayName)
		w.fake.Command("probe", func(_ context.Context, x enginetest.Exec) int {
			return h.post(x.Env["ANTHROPIC_BASE_URL"], toolAsking).Code - http.StatusOK
		})
		w.fake.Build(image, good)
		w.succeed(w.applyModels(modelAgent("ann", `"probe": ["probe"]`)))
		expect(t, "requests", must(w.Models.Usage(t.Context(), "ann")).Usage.Hour.Requests, 1)
		expect(t, "busy", w.agent("ann").Busy, false)
	})
}

func TestAFullContextRollsTheAgentOverOnce(t *testing.T) {
	for _, approval := range []string{"false", "true"} {
		inWorld(t, func(t *testing.T, w *world) {
			w.fake.Command("prompt", func(_ context.Context, x enginetest.Exec) int {
				if strings.Contains(string(x.Stdin), "Write your handover") {
					w.fake.WriteFile("ann", "/data/HANDOVER.md", "so far")
				}
				return 0
			})
			h := w.deployModels(modelAgent("ann", `"prompt": ["prompt"]`, `"rollover": {"handover": "/data/HANDOVER.md", "at": 100, "approval": `+approval+`}`))
			rolls := func() []api.Operation {
				return must(w.Operations.List(admin, api.OperationQuery{Kind: api.KindRollover})).Items
			}
			h.call("ann", plainCall)
			pass(time.Minute)
			expect(t, "rollovers of a small context", len(rolls()), 0)
			for range 3 {
				h.call("ann", plainCall+strings.Repeat(" ", 400))
				pass(time.Second)
			}
			w.crash()
			pass(10 * time.Minute)
			if approval == "true" {
				expect(t, "attention", w.attention("ann"), api.AttentionApproval)
				must(w.Rollovers.Approve(operator, rolls()[0].ID))
				pass(10 * time.Minute)
			}
			expect(t, "rollovers", len(rolls()), 1)
			expect(t, "state", rolls()[0].State, api.OpSucceeded)
		})
	}
}

func TestModelCallsAreStillSeenOnAFullDisk(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h := w.deployModels(modelAgent("ann"))
		defer storetest.Break(t, w.path)()
		expectRefusal(t, api.StoreUnavailable, errOf(w.Fleet.Apply(admin, modelProject("sk-never-stored-0123456789", modelAgent("ann")))))
		untouched, answer := w.untouched("ann"), h.beginTool("ann")
		op := must(w.act(api.KindRestart, "ann"))
		pass(time.Minute)
		untouched()
		answer()
		w.succeed(op, nil)
		expect(t, "status", h.call("ann", plainCall).Code, http.StatusOK)
	})
}

func TestAfterARestoreTheGatewayKeepsItsConfigurationUntilTheNextApply(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h := w.playGateway(gatewayName)
		w.fake.Build(image, good)
		oldKey := modelProject("sk-a-revoked-key-0123456789", modelAgent("ann"))
		w.succeed(w.Fleet.Apply(admin, oldKey))
		backup := must(os.Create(filepath.Join(t.TempDir(), "backup.db")))
		if err := w.db.Backup(backup); err != nil || backup.Close() != nil {
			t.Fatal("no backup:", err)
		}
		w.succeed(w.applyModels(modelAgent("ann")))
		w.terminate()
		must(store.Restore(backup.Name(), w.path))
		w.boot()
		w.crash()
		pass(time.Minute)
		expect(t, "status", h.call("ann", plainCall).Code, http.StatusOK)
		w.succeed(w.Fleet.Apply(admin, oldKey))
		expect(t, "status", h.call("ann", plainCall).Code, http.StatusUnauthorized)
	})
}

func TestCutAnywhereAFirstApplyLeavesItsAgentWithAModel(t *testing.T) {
	cutEverywhere(t, api.KindApply, func(t *testing.T, w *world, _ cut) (request, check) {
		h := w.playGateway(gatewayName)
		w.fake.Build(image, good)
		return func() (api.Operation, error) { return w.applyModels(modelAgent("ann")) }, func(op api.Operation, accepted bool) {
			if expect(t, "there is a gateway", w.exists(gatewayName), accepted); accepted {
				expect(t, "state", op.State, api.OpSucceeded)
				expect(t, "status", h.call("ann", plainCall).Code, http.StatusOK)
			}
		}
	})
}

func TestCutAnywhereAGatewaysUpgradeKeepsItsCounts(t *testing.T) {
	cutEverywhere(t, api.KindFleetRestart, func(t *testing.T, w *world, _ cut) (request, check) {
		h := w.deployModels(modelAgent("ann"))
		h.call("ann", plainCall)
		w.fake.Build(spec.GatewayImage(w.Status().Instance), good)
		return w.upgrade, func(api.Operation, bool) {
			expect(t, "status", h.call("ann", plainCall).Code, http.StatusOK)
			expect(t, "requests", must(w.Models.Usage(t.Context(), "ann")).Usage.Day.Requests, 2)
		}
	})
}

func TestAGatewayComesBackAfterItsImageIsPruned(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployModels(modelAgent("ann"))
		w.succeed(w.Halt.Halt(admin))
		w.fake.Prune()
		w.ended(w.Halt.Resume(admin))
		expect(t, "the gateway runs", w.runs(gatewayName), true)
	})
}

func TestAGatewayThatIsStoppedUnderItsAgentsNeedsAttention(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployModels(modelAgent("ann"))
		w.succeed(w.act(api.KindStop, gatewayName))
		pass(time.Minute)
		expect(t, "stopped", w.attention(gatewayName), api.AttentionGateway)
		w.succeed(w.act(api.KindStart, gatewayName))
		pass(time.Minute)
		expect(t, "started", w.attention(gatewayName), "")
	})
}

func TestAPausedGatewayNeedsAttentionUntilItIsUnpaused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployModels(modelAgent("ann"))
		w.fake.Pause(gatewayName, true)
		pass(time.Minute)
		expect(t, "paused", w.attention(gatewayName), api.AttentionGateway)
		expectText(t, fmt.Sprint(w.agent(gatewayName).Attention), "docker unpause "+gatewayName)
		w.fake.Pause(gatewayName, false)
		pass(time.Minute)
		expect(t, "audited", w.audited(gatewayName, api.ActionAttention), "raised cleared")
	})
}
