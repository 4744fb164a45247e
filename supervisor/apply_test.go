package supervisor

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
)

// changingCalls are the engine calls that a dry run must not make.
var changingCalls = []string{"Pull", "Tag", "Prepare", "Create", "Start", "Stop", "Rename", "Remove", "SetPolicy", "Forget"}

func (w *world) applyWith(edit func(*api.ApplyRequest), services ...string) (api.Operation, error) {
	req := project(services...)
	edit(&req)
	return w.Fleet.Apply(admin, req)
}

func (w *world) takeOver(services ...string) (api.Operation, error) {
	return w.applyWith(func(r *api.ApplyRequest) { r.Takeover = true }, services...)
}

func pruning(r *api.ApplyRequest) { r.Prune = true }

// stored reports whether the store's file holds that text anywhere.
func (w *world) stored(text string) bool {
	return bytes.Contains(must(os.ReadFile(w.path)), []byte(text))
}

func TestApplyingAnUnchangedProjectChangesNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann", withAPI), service("bob"))
		w.sayBusy("ann")
		count := w.countCalls()
		op := w.succeed(w.apply(service("ann", withAPI), service("bob", xDrover(`"pinned": true`))))
		expect(t, "the run", outcomes(op), "ann unchanged, bob unchanged")
		expect(t, "changes", count(changingCalls...), 0)
		expect(t, "a setting that needs no container is stored", w.agent("bob").Pinned, true)
	})
}

func TestAPinnedAgentIsSkippedByRunsButGetsItsNewSpec(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		pinned := xDrover(`"pinned": true`)
		w.deploy(service("ann", pinned))
		expect(t, "a fleet restart", outcomes(w.succeed(w.restartAll(oneByOne))), "ann skipped pinned")
		expect(t, "an apply", outcomes(w.succeed(w.apply(service("ann", pinned, environment("new"))))), "ann recreated config_drift")
	})
}

func TestADryRunPlansWhatTheRunThenDoesAndChangesNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("bob"), service("old"))
		w.fake.Publish("example/remote", good)
		file := []string{service("ann", environment("secret")), service("bob"), service("new", `"image": "example/remote"`)}
		count := w.countCalls()
		planned := w.succeed(w.applyWith(func(r *api.ApplyRequest) { r.DryRun, r.Prune = true, true }, file...))

		expect(t, "the plan", outcomes(planned), "ann recreated config_drift, bob unchanged, new created, old removed")
		expectText(t, fmt.Sprint(planned.Result.Agents), "environment.MODEL", "example/remote is missing")
		expect(t, "changes", count(changingCalls...), 0)
		expect(t, "drift", w.agent("ann").Drift, nil)
		expectRefusal(t, api.NotFound, errOf(w.Agents.Get("new")))
		expect(t, "the run", outcomes(w.succeed(w.applyWith(pruning, file...))), outcomes(planned))
	})
}

func TestAnApplyPrunesOnlyWhenAskedAndOnlyAfterFullSuccess(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"), service("old"), service("off"))
		w.succeed(w.Agents.Put(admin, "elsewhere", fmt.Appendf(nil, `{"image": %q}`, image)))
		defer w.untouched("off", "elsewhere")()
		undisturbed := w.untouched("old")
		expectText(t, fmt.Sprint(w.succeed(w.apply(service("ann"))).Result.Notes), "old", "--prune")

		w.fake.Build("example/broken", broken)
		w.ended(w.applyWith(func(r *api.ApplyRequest) { r.Prune, r.KeepGoing = true, true }, service("ann", `"image": "example/broken"`)))
		undisturbed()

		op := w.succeed(w.applyWith(func(r *api.ApplyRequest) { r.Prune, r.Inactive = true, []string{"off"} }, service("ann")))
		expect(t, "the run", outcomes(op), "ann unchanged, old removed")
		expect(t, "containers", len(w.fake.Containers()), 3)
	})
}

func TestAnApplyWaitsForEachConditionOfDependsOn(t *testing.T) {
	for condition, does := range map[string]enginetest.Behaviour{
		"service_healthy":                {Check: true, ReadyAfter: time.Minute},
		"service_completed_successfully": {Exits: true, ExitAfter: time.Minute},
	} {
		t.Run(condition, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.fake.Build("example/db", does)
				w.deploy(service("ann", dependsOn("db", condition)), service("db", `"image": "example/db"`))
				expect(t, "it waited", w.container("ann").StartedAt.Sub(w.container("db").StartedAt) >= time.Minute, true)
			})
		})
	}
}

func TestADependentIsNotCreatedWhenItsDependencyFails(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, good)
		w.fake.Build("example/db", broken)
		op := w.ended(w.applyWith(func(r *api.ApplyRequest) { r.KeepGoing = true },
			service("ann", dependsOn("db", "service_healthy")), service("db", `"image": "example/db"`)))
		expect(t, "the run", outcomes(op), "ann failed, db failed")
		expect(t, "ann runs", w.runs("ann"), false)
	})
}

func TestARunTakesDependenciesFirstAndRestartsThoseWhoAskToFollow(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build("example/db", good)
		w.deploy(service("db", `"image": "example/db"`), service("ann", dependsOn("bob", "service_started")),
			service("bob", `"depends_on": {"db": {"condition": "service_healthy", "restart": true, "required": true}}`))
		expect(t, "the order", finishOrder(w.succeed(w.restartAll(api.RunOptions{}))), "db bob ann")
		w.fake.Build("example/db", good)
		expect(t, "an upgrade", outcomes(w.succeed(w.upgrade())), "bob restarted, db recreated image_drift")
	})
}

func TestDroversOwnContainerIsLeftOutWithANote(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, good)
		w.fake.SetSelf(w.dockerRun("drover"))
		defer w.untouched("drover")()
		w.crash()
		op := w.succeed(w.takeOver(service("drover"), service("ann", dependsOn("drover", "service_started"))))
		expect(t, "the run", outcomes(op), "ann created")
		expectText(t, fmt.Sprint(op.Result.Notes), "own container")
	})
}

func TestAUsersContainerThatHasASwapsNameIsNeverTouched(t *testing.T) {
	for _, name := range []string{"ann.drover-parked", "ann.drover-new"} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.deploy(service("ann"))
				w.fake.OnStart(nil) // it would take the two for one agent
				w.dockerRun(name)
				defer w.untouched(name)()
				w.fake.Build(image, good)
				undisturbed := w.untouched("ann")
				expectText(t, expectFailure(t, api.NameTaken, w.ended(w.upgrade())).Error.Message, name)
				undisturbed()
				w.crash()
				w.succeed(w.Halt.Halt(admin))
				w.succeed(w.Agents.Delete(admin, "ann", api.DeleteRequest{}))
			})
		})
	}
}

func TestATakeoverIsAskedForPlannedAndKeepsTheDataThereAndBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, enginetest.Behaviour{Check: true, Volumes: []string{"/data"}})
		volume := w.container(w.dockerRun("db", `"restart": "always"`)).Volumes["/data"]
		w.fake.WriteFile("db", "/data/rows", "kept")
		w.fake.WriteFile("db", "/root/.login", "lost")
		undisturbed := w.untouched("db")
		expectText(t, expectFailure(t, api.NameTaken, w.ended(w.apply(service("db")))).Error.Message, "--takeover")
		planned := w.succeed(w.applyWith(func(r *api.ApplyRequest) { r.Takeover, r.DryRun = true, true }, service("db")))
		expectText(t, fmt.Sprint(planned.Result.Agents[0].Notes), "lost: /root/.login]")
		expect(t, "agents", len(w.Agents.List()), 0)
		undisturbed()

		expect(t, "the run", outcomes(w.succeed(w.takeOver(service("db")))), "db recreated takeover")
		expect(t, "its volume", w.container("db").Volumes["/data"], volume)

		defer w.untouched("db")()
		w.succeed(w.Agents.Delete(admin, "db", api.DeleteRequest{Keep: true}))
		w.succeed(w.Halt.Halt(admin))
		w.crash()
		pass(time.Minute)
		expect(t, "agents", len(w.Agents.List()), 0)
		expect(t, "its image stays", slices.Contains(w.fake.ImageIDs(), w.container("db").ImageID), true)
	})
}

func TestAContainerThatWasLetGoIsAdoptedAgainAsItIs(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		defer w.untouched("ann")()
		w.succeed(w.Agents.Delete(admin, "ann", api.DeleteRequest{Keep: true}))
		expect(t, "the run", outcomes(w.succeed(w.apply(service("ann")))), "ann unchanged")
	})
}

func TestWhenComposeReplacesAnAgentDroverSaysSoAndDoesNotFight(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.fake.Remove("ann")
		w.dockerRun("ann")
		undisturbed := w.untouched("ann")
		pass(5 * time.Minute)
		expect(t, "attention", w.attention("ann"), api.AttentionNameTaken)
		expectFailure(t, api.NameTaken, w.ended(w.act(api.KindRestart, "ann")))
		undisturbed()

		w.fake.Remove("ann")
		pass(time.Minute)
		expect(t, "once the name is free", w.agent("ann").State, api.StateRunning)
		expect(t, "audited", w.audited("ann", api.ActionAttention), "raised cleared")
	})
}
