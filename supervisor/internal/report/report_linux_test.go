package report_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

var anyCheckpoint = regexp.MustCompile(`\d{8}-\d{6}-[^.]*`)

// told is the report of the last so long as text, with a line for each agent.
func told(w *sim.World, c api.Caller, window time.Duration) string {
	r := sim.Must(w.Reports.Report(w.T.Context(), c, api.ReportQuery{Since: time.Now().Add(-window)}))
	text := r.Summary
	for _, part := range append([]api.AgentReport{{Agent: "host", Events: r.Host}}, r.Agents...) {
		if len(part.Events) > 0 {
			text += fmt.Sprintf("\n%s (%s)", part.Agent, part.State)
		}
		for _, e := range part.Events {
			text += " | " + strings.Join(strings.Fields(e.Text+" "+e.Printed+" "+e.Source), " ")
		}
	}
	return strings.Join(append([]string{text}, r.Unknown...), "\n? ")
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q should not be in:\n%s", part, text)
		}
	}
}

func TestANightIsToldWorstFirstAndOutputOnlyToOperators(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		const data = `"volumes": [{"type": "volume", "target": "/data"}]`
		w.KeepData()
		w.Fake.Build(sim.Image+":1", sim.Good)
		w.Fake.Build(sim.Image+":2", sim.Good)
		w.Fake.Build(sim.Image+":3", sim.Broken)
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1")), sim.Service("bob", sim.Tagged("1")), sim.Service("cy", sim.Tagged("1")),
			sim.Service("di", sim.Tagged("1")), sim.Service("zed", sim.Tagged("1"), data)))
		sim.Pass(2 * time.Hour)
		sim.Expect(t, "a quiet hour", told(w, sim.Operator, time.Hour), "all quiet: drover saw no change and no failure in 5 agents")

		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("2"))))
		w.Ended(w.Apply(sim.Service("zed", sim.Tagged("3"), data)))
		for range 2 {
			w.Fake.Print("bob", "fatal: out of ideas")
			w.Fake.Crash("bob", 7)
			sim.Pass(time.Minute)
		}
		w.Fake.Print("bob", "fatal: this came after the crash")
		w.Succeed(w.Agents.Delete(sim.Admin, "cy", api.DeleteRequest{}))
		sim.Expect(t, "the report", anyCheckpoint.ReplaceAllString(told(w, sim.Operator, time.Hour), "ID"), `1 agent needs you, 1 had a problem, 2 changed, 1 was quiet
zed (running) | is back on 1, because 3 crashed as it started (exit code 1). Its data was rewound to the checkpoint ID. no such model
bob (running) | went down 2 times; the last time it crashed with exit code 7 fatal: out of ideas
ann (running) | 1 → 2 was installed by admin
cy () | was removed by admin`)
		lacks(t, told(w, sim.Viewer, time.Hour), "no such model", "fatal")
		for _, e := range w.Entries(api.AuditQuery{Agent: "zed", Action: api.ActionAttention}) {
			_, line := w.Reports.Printed(t.Context(), e)
			sim.Expect(t, "the line for its notice", line, "no such model")
			_, line = w.Reports.Printed(t.Context(), api.Entry{Operation: e.Operation})
			sim.Expect(t, "that line again, for its run's notice", line, "")
		}

		sim.Pass(2 * time.Hour)
		sim.ExpectText(t, told(w, sim.Viewer, time.Hour), "1 agent needs you, 3 were quiet\nzed (running) | needs attention (rolled back)")
		w.Fake.Crash("zed", 7)
		sim.Pass(time.Minute)
		sim.ExpectText(t, told(w, sim.Viewer, time.Hour), "crashed with exit code 7", "needs attention (rolled back)")
	})
}

func TestEachAgentHasOneLine(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image+":1", sim.Good)
		w.Fake.Build(sim.Image+":2", sim.Broken)
		w.Fake.Build(sim.Image+":3", sim.Good)
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1"))))
		failed := w.Ended(w.Apply(sim.Service("ann", sim.Tagged("2"))))
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("3"))))
		sim.Pass(time.Hour)
		w.Succeed(w.Act(api.KindRestart, "ann"))
		w.Fake.Print("ann", "fatal: out of ideas")
		w.Fake.Crash("ann", 7)
		sim.Pass(time.Minute)
		of := func(c api.Caller) api.AgentReport {
			return sim.Must(w.Reports.Report(t.Context(), c, api.ReportQuery{})).Agents[0]
		}
		ann := of(sim.Operator)
		sim.Expect(t, "its line", ann.Line, "crashed with exit code 7 · was restarted by admin · 1 → 3 was installed by admin · "+
			"was back on 1, because 2 crashed as it started (exit code 1) · 1 more in `drover audit --agent ann`")
		sim.Expect(t, "what it printed, and where to look", fmt.Sprint(ann.Printed, ann.Operation), "[fatal: out of ideas no such model]"+failed.ID)
		sim.Expect(t, "a viewer's output", len(of(sim.Viewer).Printed), 0)
	})
}

func TestALineGivesNoAdviceThatHasBeenOvertaken(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		line := func() string {
			return sim.Must(w.Reports.Report(t.Context(), sim.Viewer, api.ReportQuery{})).Agents[0].Line
		}
		ann := func(tag string) string {
			return sim.Service("ann", sim.Tagged(tag), `"volumes": [{"type": "bind", "source": "/srv/ann", "target": "/data", "bind": {"create_host_path": true}}]`)
		}
		w.KeepData()
		migrates := sim.Broken
		migrates.Starts = func(disk enginetest.Disk) int { disk.Write("/data/schema", "2"); return 0 }
		w.Fake.Build(sim.Image+":1", enginetest.Behaviour{Check: true, Starts: func(disk enginetest.Disk) int { return len(disk.Read("/data/schema")) }})
		w.Fake.Build(sim.Image+":2", migrates)
		w.Fake.Build(sim.Image+":3", enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever})
		w.Succeed(w.Apply(ann("1")))
		w.Ended(w.Apply(ann("2")))
		sim.Pass(time.Minute)
		sim.ExpectText(t, line(), "is up again on 1, after drover rewound its data", "was DOWN: 2 crashed")
		lacks(t, line(), "checkpoint restore")

		cut := sim.Must(w.Apply(ann("3")))
		sim.Pass(5 * time.Second)
		w.Succeed(w.Fleet.Halt(sim.Admin))
		w.Ended(cut, nil)
		sim.ExpectText(t, line(), "was cut off by the halt")
		lacks(t, line(), "drover resume")
	})
}

func TestAnUpgradeThatFailedItsProbationIsNoSuccess(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image+":1", sim.Good)
		w.Fake.Build(sim.Image+":2", enginetest.Behaviour{Check: true, Exits: true, ExitCode: 3, ExitAfter: 20 * time.Second, Output: "panic: late"})
		w.Config.DataDir = t.TempDir()
		w.Crash()
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1"))))
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("2"))))
		sim.Pass(5 * time.Minute)
		text := told(w, sim.Operator, time.Hour)
		sim.ExpectText(t, text, "is back on 1, because 2 ")
		sim.Expect(t, "times that its line is told", strings.Count(text, "panic: late"), 1)
		lacks(t, text, "was installed", "passed its gate")
	})
}

func TestAGroupsFailureIsNotBlamedOnItsDatabase(t *testing.T) {
	sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
		w.Ship(sim.Broken)
		w.Ended(w.Upgrade())
		text := told(w.World, sim.Operator, time.Hour)
		sim.ExpectText(t, text, "The group's data was rewound")
		sim.ExpectText(t, text, "crashed as it started (exit code 1)", "no such model")
		for line := range strings.Lines(text) {
			if strings.HasPrefix(line, "db ") {
				lacks(t, line, "no such model", "crashed")
			}
		}
	})
}

func TestAHaltIsToldOnceAndWhatWasNotSeenIsNeverQuiet(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"), sim.Service("bob"))
		sim.Pass(2 * time.Hour)
		sim.HaltThenResume(w)
		sim.Pass(time.Minute)
		text := told(w, sim.Viewer, time.Hour)
		sim.ExpectText(t, text, "halted the fleet", "resumed the fleet")
		lacks(t, text, "ann", "all quiet")

		w.Terminate()
		sim.Pass(23 * time.Hour)
		w.Fake.Crash("ann", 9)
		sim.Pass(time.Hour)
		w.Boot()
		sim.Pass(5 * time.Minute)
		sim.ExpectText(t, told(w, sim.Viewer, time.Hour), "ann (running) | exited 9", "while drover was not running", "? drover started 5 minutes ago")

		w.Fake.Down()
		sim.Pass(time.Minute)
		sim.ExpectText(t, told(w, sim.Viewer, time.Second), "Docker cannot be reached\n? Docker cannot be reached, so")
		w.Fake.Up()
		sim.Pass(2 * time.Minute)

		_, err := w.Reports.Report(t.Context(), sim.Viewer, api.ReportQuery{Since: time.Now().Add(time.Hour)})
		sim.Expect(t, "a time to come", api.CodeOf(err), api.Invalid)
	})
}

func TestTokensAreThoseOfTheTimeThatWasAskedFor(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		gateway := w.DeployModels(sim.ModelAgent("ann"))
		gateway.Call("ann", sim.PlainCall)
		sim.Pass(3 * time.Hour)
		gateway.Call("ann", sim.PlainCall)
		sim.Pass(time.Minute)
		sim.ExpectText(t, told(w, sim.Viewer, time.Hour), "tokens in 1 model call")
		sim.ExpectText(t, told(w, sim.Viewer, 24*time.Hour), "tokens in 2 model calls")
		w.Succeed(w.Act(api.KindStop, sim.GatewayName))
		sim.Pass(time.Minute)
		sim.ExpectText(t, told(w, sim.Viewer, time.Hour), "? the tokens of ann are not known")
	})
}

func TestWaitingReleasesAreLinkedAndThePageAsksNoRegistry(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		registry := w.WithRegistry("")
		registry.Publish("1.0.0", enginetest.Behaviour{Check: true, Labels: map[string]string{"org.opencontainers.image.source": "https://example.com/ann"}})
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.0.0"))))
		registry.Publish("1.1.0", sim.Good)
		cached := func() api.Report {
			return sim.Must(w.Reports.Report(t.Context(), sim.Viewer, api.ReportQuery{Cached: true}))
		}
		asked := registry.Asked
		sim.ExpectText(t, fmt.Sprint(cached().Unknown), "not known whether there is a newer release for ann")
		sim.Expect(t, "questions to the registry", registry.Asked, asked)

		sim.ExpectText(t, told(w, sim.Viewer, time.Hour), "a newer release is waiting: 1.1.0 https://example.com/ann")
		sim.Pass(time.Hour)
		sim.ExpectText(t, fmt.Sprint(cached().Agents), "waiting: 1.1.0")
		registry.Refuses = errors.New("no")
		sim.ExpectText(t, told(w, sim.Viewer, time.Hour), "? it is not known whether there is a newer release for ann")
	})
}

func TestDataThatWasSparedIsNotCalledPutBackAndADryRunIsNoEvent(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Deploy(sim.Service("ann", `"volumes": [{"type": "bind", "source": "/srv/ann", "target": "/data", "bind": {"create_host_path": true}}]`))
		broken := sim.Broken
		broken.Starts = func(disk enginetest.Disk) int { disk.Write("/data/schema", "2"); return 0 }
		w.Fake.Build(sim.Image, broken)
		failed := w.Ended(w.Upgrade())
		sim.ExpectText(t, told(w, sim.Viewer, time.Hour), strings.TrimPrefix(failed.Result.Agents[0].Account.State, "ann "), "was not rewound")

		sim.Pass(2 * time.Hour)
		before := told(w, sim.Viewer, time.Hour)
		w.Failing(sim.CallDryRestore, errors.New("unreadable"))
		dry := w.Ended(w.Checkpoints.Restore(sim.Admin, "ann", failed.Result.Agents[0].Checkpoint, api.RestoreRequest{DryRun: true}))
		w.Intercept(nil)
		sim.Expect(t, "the dry run", dry.State, api.OpFailed)
		sim.Expect(t, "the report after it", told(w, sim.Viewer, time.Hour), before)
	})
}

func TestWhatAnUpgradeLeftIsToldWithItsCauseAndItsWayOn(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Deploy(sim.Service("ann", `"volumes": [{"type": "volume", "target": "/data"}]`, sim.XDrover(`"group": "shop"`)),
			sim.Service("bob", sim.XDrover(`"group": "shop"`, `"pinned": true`)), sim.Service("cy"))
		w.Succeed(w.Act(api.KindStop, "cy"))
		w.Fake.Build(sim.Image, sim.Good)
		w.Ended(w.Upgrade())
		sim.ExpectText(t, told(w, sim.Viewer, time.Hour), "with the rest of its group: bob has the same image as ann", "waiting for its next start")
	})
}
