package supervisor

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/enginetest"
)

func versioned(version string) enginetest.Behaviour {
	return enginetest.Behaviour{Check: true, Output: "this is " + version, Labels: map[string]string{engine.VersionLabel: version}}
}

func (w *world) history(name string) string {
	var lines []string
	for _, r := range must(w.Agents.Revisions(name)) {
		lines = append(lines, fmt.Sprint(r.Number, " ", r.Version, " ", r.Ended, " ", r.Changed))
	}
	return strings.Join(lines, ", ")
}

func (w *world) rollBack(name string, req api.ActRequest) (api.Operation, error) {
	return w.Agents.Act(admin, api.KindRollback, name, req)
}

func TestTheHistorySaysWhatChangedAndHowEachRevisionEnded(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fake.Build(image, versioned("1.0"))
		w.succeed(w.apply(service("ann")))
		w.succeed(w.apply(service("ann", environment("hunter2"))))
		w.succeed(w.act(api.KindRestart, "ann"))
		bad := broken
		bad.Labels = versioned("1.1").Labels
		w.fake.Build(image, bad)
		w.ended(w.upgrade())
		expectText(t, w.agent("ann").Attention.Message, "1.0 → 1.1")
		w.fake.Build(image, versioned("1.2"))
		op := w.succeed(w.upgrade())
		row, entry := op.Result.Agents[0], w.entries(api.AuditQuery{Operation: op.ID, Action: api.ActionFleetAgent})[0]
		expect(t, "the versions", fmt.Sprint(row.From, " ", row.To, " ", entry.Details.From, " ", entry.Details.To), "1.0 1.2 1.0 1.2")
		w.succeed(w.act(api.KindRollback, "ann"))
		w.crash()

		expect(t, "the history", w.history("ann"),
			"5 1.0 current [], 4 1.2 rolled_back [], 3 1.1 failed_gate [], 2 1.0 replaced [environment.MODEL], 1 1.0 replaced []")
		expect(t, "who", must(w.Agents.Revisions("ann"))[0].Actor, admin.Name)
		w.succeed(w.Agents.Delete(admin, "ann", api.DeleteRequest{}))
		w.succeed(w.apply(service("ann")))
		expect(t, "a new agent's", w.history("ann"), "1 1.2 current []")
	})
}

func TestFailedTriesNeverPushTheRunningRevisionOutOfTheHistory(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		for range 12 {
			w.fake.Build(image, broken)
			w.ended(w.upgrade())
		}
		list := must(w.Agents.Revisions("ann"))
		expect(t, "kept", len(list), 10)
		expect(t, "the oldest", list[9].Ended, api.EndCurrent)
	})
}

func TestARollbackGoesToAnyRevisionAndPullsItsImageByDigest(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		first := w.fake.Publish(image, versioned("1"))
		w.succeed(w.apply(service("ann")))
		for _, version := range []string{"2", "3", "4"} {
			w.fake.Publish(image, versioned(version))
			w.succeed(w.Fleet.Restart(admin, api.FleetRequest{Pull: true}))
		}
		pass(time.Minute)
		undisturbed := w.untouched("ann")
		planned := w.succeed(w.rollBack("ann", api.ActRequest{To: 1, DryRun: true})).Result
		expect(t, "the plan", fmt.Sprint(planned.Outcome, " ", planned.From, " ", planned.To), "planned 4 1")
		expectText(t, fmt.Sprint(planned.Notes), "would be pulled")
		expectRefusal(t, api.Invalid, errOf(w.rollBack("ann", api.ActRequest{To: 4})))
		expectRefusal(t, api.Invalid, errOf(w.rollBack("ann", api.ActRequest{To: 9})))
		undisturbed()

		w.succeed(w.rollBack("ann", api.ActRequest{To: 1}))
		w.succeed(w.act(api.KindRestart, "ann"))
		w.wantRunning("ann", first)
	})
}

func TestARollbackThatKeepsTheSettingsBringsBackNoRevokedKey(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		old := w.fake.Build("example/agent:1", good)
		w.fake.Build("example/agent:2", good)
		w.succeed(w.apply(service("ann", `"image": "example/agent:1"`, environment("revoked"))))
		w.succeed(w.apply(service("ann", `"image": "example/agent:2"`, environment("revoked"))))
		w.succeed(w.apply(service("ann", `"image": "example/agent:2"`, environment("rotated"))))

		result := w.succeed(w.rollBack("ann", api.ActRequest{KeepSettings: true})).Result
		w.wantRunning("ann", old)
		expect(t, "the change", fmt.Sprint(result.From, " ", result.To, " ", result.Changed), "2 1 [image]")
		expect(t, "its key", *w.fake.Blueprint("ann").Spec.Environment["MODEL"], "rotated")
	})
}

func TestTheOutputOfTheLastThreeReplacedContainersIsKept(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.config.DataDir = t.TempDir()
		w.crash()
		for _, version := range []string{"1", "2", "3", "4"} {
			w.fake.Build(image, versioned(version))
			w.succeed(w.apply(service("ann")))
		}
		w.fake.Print("ann", strings.Repeat("x", 2<<20))
		w.fake.Build(image, broken)
		w.ended(w.upgrade())
		w.fake.Build(image, good)
		w.succeed(w.upgrade())

		output := func(previous int) string {
			var out syncBuffer
			expect(t, "reading", w.Agents.Logs(t.Context(), "ann", api.LogQuery{Tail: -1, Previous: previous}, &out), nil)
			return out.String()
		}
		expect(t, "the bytes of a long one", len(output(1)), 1<<20)
		expect(t, "the one that failed its gate", output(2), broken.Output+"\n")
		expect(t, "the oldest", output(3), "this is 3\n")
		expect(t, "kept", len(must(w.Agents.KeptOutputs("ann"))), 3)
		expectRefusal(t, api.NotFound, w.Agents.Logs(t.Context(), "ann", api.LogQuery{Previous: 4}, io.Discard))
	})
}

func TestKeepingTheSettingsNeverGoesForwardToWhatWasRolledBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.fake.Build(image, good)
		w.succeed(w.upgrade())
		w.succeed(w.apply(service("ann", environment("new"))))
		w.succeed(w.rollBack("ann", api.ActRequest{KeepSettings: true}))
		expectRefusal(t, api.Invalid, errOf(w.rollBack("ann", api.ActRequest{KeepSettings: true})))
	})
}

func TestARollbacksDryRunNamesTheRevision(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deploy(service("ann"))
		w.fake.Build(image, good)
		w.succeed(w.upgrade())
		w.succeed(w.apply(service("ann", environment("new"))))
		for want, req := range map[string]api.ActRequest{
			"back to revision 2":              {DryRun: true},
			"back to revision 1":              {DryRun: true, To: 1},
			"back to the image of revision 1": {DryRun: true, KeepSettings: true},
		} {
			expectText(t, fmt.Sprint(w.succeed(w.rollBack("ann", req)).Result.Notes), want)
		}
	})
}
