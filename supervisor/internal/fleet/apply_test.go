package fleet_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/sim"
)

// changingCalls are the engine calls that a dry run must not make.
var changingCalls = []string{"Pull", "Tag", "Prepare", "Create", "Start", "Stop", "Rename", "Remove", "SetPolicy", "Forget"}

func TestApplyingAnUnchangedProjectChangesNothing(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann", sim.WithAPI), sim.Service("bob"))
		w.SayBusy("ann")
		count := w.CountCalls()
		op := w.Succeed(w.Apply(sim.Service("ann", sim.WithAPI), sim.Service("bob", sim.XDrover(`"pinned": true`))))
		sim.Expect(t, "the run", sim.Outcomes(op), "ann unchanged, bob unchanged")
		sim.Expect(t, "changes", count(changingCalls...), 0)
		sim.Expect(t, "a setting that needs no container is stored", w.Agent("bob").Pinned, true)
	})
}

func TestAPinnedAgentIsSkippedByRunsButGetsItsNewSpec(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		pinned := sim.XDrover(`"pinned": true`)
		w.Deploy(sim.Service("ann", pinned))
		sim.Expect(t, "a fleet restart", sim.Outcomes(w.Succeed(w.RestartAll(sim.OneByOne))), "ann skipped pinned")
		sim.Expect(t, "an apply", sim.Outcomes(w.Succeed(w.Apply(sim.Service("ann", pinned, sim.Environment("new"))))), "ann recreated config_drift")
	})
}

func TestADryRunPlansWhatTheRunThenDoesAndChangesNothing(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob"), sim.Service("old"))
		w.Fake.Publish("example/remote", sim.Good)
		file := []string{sim.Service("ann", sim.Environment("secret")), sim.Service("bob"), sim.Service("new", `"image": "example/remote"`)}
		count := w.CountCalls()
		planned := w.Succeed(w.ApplyWith(func(r *api.ApplyRequest) { r.DryRun, r.Prune = true, true }, file...))

		sim.Expect(t, "the plan", sim.Outcomes(planned), "ann recreated config_drift, bob unchanged, new created, old removed")
		sim.ExpectText(t, fmt.Sprint(planned.Result.Agents), "environment.MODEL", "example/remote is missing")
		sim.Expect(t, "changes", count(changingCalls...), 0)
		sim.Expect(t, "drift", w.Agent("ann").Drift, nil)
		sim.ExpectRefusal(t, api.NotFound, sim.ErrOf(w.Agents.Get("new")))
		sim.Expect(t, "the run", sim.Outcomes(w.Succeed(w.ApplyWith(sim.Pruning, file...))), sim.Outcomes(planned))
	})
}

func TestAnApplyPrunesOnlyWhenAskedAndOnlyAfterFullSuccess(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("old"), sim.Service("off"))
		w.Succeed(w.Agents.Put(sim.Admin, "elsewhere", fmt.Appendf(nil, `{"image": %q}`, sim.Image)))
		defer w.Untouched("off", "elsewhere")()
		undisturbed := w.Untouched("old")
		sim.ExpectText(t, fmt.Sprint(w.Succeed(w.Apply(sim.Service("ann"))).Result.Notes), "old", "--prune")

		w.Fake.Build("example/broken", sim.Broken)
		w.Ended(w.ApplyWith(func(r *api.ApplyRequest) { r.Prune, r.KeepGoing = true, true }, sim.Service("ann", `"image": "example/broken"`)))
		undisturbed()

		op := w.Succeed(w.ApplyWith(func(r *api.ApplyRequest) { r.Prune, r.Inactive = true, []string{"off"} }, sim.Service("ann")))
		sim.Expect(t, "the run", sim.Outcomes(op), "ann unchanged, old removed")
		sim.Expect(t, "containers", len(w.Fake.Containers()), 3)
	})
}

func TestAnApplyWaitsForEachConditionOfDependsOn(t *testing.T) {
	for condition, does := range map[string]enginetest.Behaviour{
		"service_healthy":                {Check: true, ReadyAfter: time.Minute},
		"service_completed_successfully": {Exits: true, ExitAfter: time.Minute},
	} {
		t.Run(condition, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Fake.Build("example/db", does)
				w.Deploy(sim.Service("ann", sim.DependsOn("db", condition)), sim.Service("db", `"image": "example/db"`))
				sim.Expect(t, "it waited", w.Container("ann").StartedAt.Sub(w.Container("db").StartedAt) >= time.Minute, true)
			})
		})
	}
}

func TestADependentIsNotCreatedWhenItsDependencyFails(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, sim.Good)
		w.Fake.Build("example/db", sim.Broken)
		op := w.Ended(w.ApplyWith(func(r *api.ApplyRequest) { r.KeepGoing = true },
			sim.Service("ann", sim.DependsOn("db", "service_healthy")), sim.Service("db", `"image": "example/db"`)))
		sim.Expect(t, "the run", sim.Outcomes(op), "ann failed, db failed")
		sim.Expect(t, "ann runs", w.Runs("ann"), false)
	})
}

func TestARunTakesDependenciesFirstAndRestartsThoseWhoAskToFollow(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build("example/db", sim.Good)
		w.Deploy(sim.Service("db", `"image": "example/db"`), sim.Service("ann", sim.DependsOn("bob", "service_started")),
			sim.Service("bob", `"depends_on": {"db": {"condition": "service_healthy", "restart": true, "required": true}}`))
		sim.Expect(t, "the order", sim.FinishOrder(w.Succeed(w.RestartAll(api.RunOptions{}))), "db bob ann")
		w.Fake.Build("example/db", sim.Good)
		sim.Expect(t, "an upgrade", sim.Outcomes(w.Succeed(w.Upgrade())), "bob restarted, db recreated image_drift")
	})
}

func TestDroversOwnContainerIsLeftOutWithANote(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, sim.Good)
		w.Fake.SetSelf(w.DockerRun("drover"))
		defer w.Untouched("drover")()
		w.Crash()
		op := w.Succeed(w.TakeOver(sim.Service("drover"), sim.Service("ann", sim.DependsOn("drover", "service_started"))))
		sim.Expect(t, "the run", sim.Outcomes(op), "ann created")
		sim.ExpectText(t, fmt.Sprint(op.Result.Notes), "own container")
	})
}

func TestAUsersContainerThatHasASwapsNameIsNeverTouched(t *testing.T) {
	for _, name := range []string{"ann.drover-parked", "ann.drover-new"} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"))
				w.Fake.OnStart(nil) // it would take the two for one agent
				w.DockerRun(name)
				defer w.Untouched(name)()
				w.Fake.Build(sim.Image, sim.Good)
				undisturbed := w.Untouched("ann")
				sim.ExpectText(t, sim.ExpectFailure(t, api.NameTaken, w.Ended(w.Upgrade())).Error.Message, name)
				undisturbed()
				w.Crash()
				w.Succeed(w.Fleet.Halt(sim.Admin))
				w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{}))
			})
		})
	}
}

func TestATakeoverIsAskedForPlannedAndKeepsTheDataThereAndBack(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, enginetest.Behaviour{Check: true, Volumes: []string{"/data"}})
		volume := w.Container(w.DockerRun("db", `"restart": "always"`)).Volumes["/data"]
		w.Fake.WriteFile("db", "/data/rows", "kept")
		w.Fake.WriteFile("db", "/root/.login", "lost")
		undisturbed := w.Untouched("db")
		sim.ExpectText(t, sim.ExpectFailure(t, api.NameTaken, w.Ended(w.Apply(sim.Service("db")))).Error.Message, "--takeover")
		planned := w.Succeed(w.ApplyWith(func(r *api.ApplyRequest) { r.Takeover, r.DryRun = true, true }, sim.Service("db")))
		sim.ExpectText(t, fmt.Sprint(planned.Result.Agents[0].Notes), "would be kept in a checkpoint (up to 1GiB): /root/.login]")
		sim.Expect(t, "agents", len(w.Agents.List()), 0)
		undisturbed()

		sim.Expect(t, "the run", sim.Outcomes(w.Succeed(w.TakeOver(sim.Service("db")))), "db recreated takeover")
		sim.Expect(t, "its volume", w.Container("db").Volumes["/data"], volume)

		defer w.Untouched("db")()
		w.Succeed(w.Agents.Delete(sim.Admin, "db", api.DeleteRequest{Keep: true}))
		w.Succeed(w.Fleet.Halt(sim.Admin))
		w.Crash()
		sim.Pass(time.Minute)
		sim.Expect(t, "agents", len(w.Agents.List()), 0)
		sim.Expect(t, "its image stays", slices.Contains(w.Fake.ImageIDs(), w.Container("db").ImageID), true)
	})
}

func TestAContainerThatWasLetGoIsAdoptedAgainAsItIs(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		defer w.Untouched("ann")()
		w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{Keep: true}))
		sim.Expect(t, "the run", sim.Outcomes(w.Succeed(w.Apply(sim.Service("ann")))), "ann unchanged")
	})
}

func TestWhenComposeReplacesAnAgentDroverSaysSoAndDoesNotFight(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.Remove("ann")
		w.DockerRun("ann")
		undisturbed := w.Untouched("ann")
		sim.Pass(5 * time.Minute)
		sim.Expect(t, "attention", w.Attention("ann"), api.AttentionNameTaken)
		sim.ExpectFailure(t, api.NameTaken, w.Ended(w.Act(api.KindRestart, "ann")))
		undisturbed()

		w.Fake.Remove("ann")
		sim.Pass(time.Minute)
		sim.Expect(t, "once the name is free", w.Agent("ann").State, api.StateRunning)
		sim.Expect(t, "audited", w.Audited("ann", api.ActionAttention), "raised cleared")
	})
}

func TestAServiceThatRunsUnderCompose1sNameIsNotRunTwice(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, sim.Good)
		s, _, err := spec.ParseService("lab_db_1", "lab", "db", []byte(`{"image": "`+sim.Image+`"}`))
		s.Labels = map[string]string{roster.LabelProject: "lab", roster.LabelService: "db", roster.LabelOneOff: "False"}
		sim.Must(w.Fake.Run(sim.Must(s, err)))
		_, err = w.TakeOver(sim.Service("db"))
		sim.ExpectRefusal(t, api.NameTaken, err)
		sim.ExpectText(t, err.Error(), "COMPOSE_COMPATIBILITY=true", "`docker rename lab_db_1 db`")
	})
}
