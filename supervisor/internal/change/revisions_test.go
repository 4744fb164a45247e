package change_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func versioned(version string) enginetest.Behaviour {
	return enginetest.Behaviour{Check: true, Output: "this is " + version, Labels: map[string]string{engine.VersionLabel: version}}
}

func rollBack(w *sim.World, name string, req api.ActRequest) (api.Operation, error) {
	return w.Agents.Act(sim.Admin, api.KindRollback, name, req)
}

func TestTheHistorySaysWhatChangedAndHowEachRevisionEnded(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, versioned("1.0"))
		w.Succeed(w.Apply(sim.Service("ann")))
		w.Succeed(w.Apply(sim.Service("ann", sim.Environment("hunter2"))))
		w.Succeed(w.Act(api.KindRestart, "ann"))
		bad := sim.Broken
		bad.Labels = versioned("1.1").Labels
		w.Fake.Build(sim.Image, bad)
		w.Ended(w.Upgrade())
		sim.ExpectText(t, w.Agent("ann").Attention.Message, "back on 1.0, because 1.1 ")
		w.Fake.Build(sim.Image, versioned("1.2"))
		op := w.Succeed(w.Upgrade())
		row, entry := op.Result.Agents[0], w.Entries(api.AuditQuery{Operation: op.ID, Action: api.ActionFleetAgent})[0]
		sim.Expect(t, "the versions", fmt.Sprint(row.From, " ", row.To, " ", entry.Details.From, " ", entry.Details.To), "1.0 1.2 1.0 1.2")
		w.Succeed(w.Act(api.KindRollback, "ann"))
		w.Crash()

		sim.Expect(t, "the history", w.History("ann"),
			"5 1.0 current [], 4 1.2 rolled_back [], 3 1.1 failed_gate [], 2 1.0 replaced [environment.MODEL], 1 1.0 replaced []")
		sim.Expect(t, "who", sim.Must(w.Agents.Revisions("ann"))[0].Actor, sim.Admin.Name)
		w.Succeed(w.Agents.Delete(sim.Admin, "ann", api.DeleteRequest{}))
		w.Succeed(w.Apply(sim.Service("ann")))
		sim.Expect(t, "a new agent's", w.History("ann"), "1 1.2 current []")
	})
}

func TestFailedTriesNeverPushTheRunningRevisionOutOfTheHistory(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		for range 12 {
			w.Fake.Build(sim.Image, sim.Broken)
			w.Ended(w.Upgrade())
		}
		list := sim.Must(w.Agents.Revisions("ann"))
		sim.Expect(t, "kept", len(list), 10)
		sim.Expect(t, "the oldest", list[9].Ended, api.EndCurrent)
	})
}

func TestARollbackGoesToAnyRevisionAndPullsItsImageByDigest(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		first := w.Fake.Publish(sim.Image, versioned("1"))
		w.Succeed(w.Apply(sim.Service("ann")))
		for _, version := range []string{"2", "3", "4"} {
			w.Fake.Publish(sim.Image, versioned(version))
			w.Succeed(w.Fleet.Restart(sim.Admin, api.FleetRequest{Pull: true}))
		}
		sim.Pass(time.Minute)
		undisturbed := w.Untouched("ann")
		planned := w.Succeed(rollBack(w, "ann", api.ActRequest{To: 1, DryRun: true})).Result
		sim.Expect(t, "the plan", fmt.Sprint(planned.Outcome, " ", planned.From, " ", planned.To), "planned 4 1")
		sim.ExpectText(t, fmt.Sprint(planned.Notes), "would be pulled")
		sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(rollBack(w, "ann", api.ActRequest{To: 4})))
		sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(rollBack(w, "ann", api.ActRequest{To: 9})))
		undisturbed()

		w.Succeed(rollBack(w, "ann", api.ActRequest{To: 1}))
		w.Succeed(w.Act(api.KindRestart, "ann"))
		w.WantRunning("ann", first)
	})
}

func TestARollbackThatKeepsTheSettingsBringsBackNoRevokedKey(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		old := w.Fake.Build("example/agent:1", sim.Good)
		w.Fake.Build("example/agent:2", sim.Good)
		w.Succeed(w.Apply(sim.Service("ann", `"image": "example/agent:1"`, sim.Environment("revoked"))))
		w.Succeed(w.Apply(sim.Service("ann", `"image": "example/agent:2"`, sim.Environment("revoked"))))
		w.Succeed(w.Apply(sim.Service("ann", `"image": "example/agent:2"`, sim.Environment("rotated"))))

		result := w.Succeed(rollBack(w, "ann", api.ActRequest{KeepSettings: true})).Result
		w.WantRunning("ann", old)
		sim.Expect(t, "the change", fmt.Sprint(result.From, " ", result.To, " ", result.Changed), "2 1 [image]")
		sim.Expect(t, "its key", *w.Fake.Blueprint("ann").Spec.Environment["MODEL"], "rotated")
	})
}

func TestTheOutputOfTheLastThreeReplacedContainersIsKept(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Config.DataDir = t.TempDir()
		w.Crash()
		for _, version := range []string{"1", "2", "3", "4"} {
			w.Fake.Build(sim.Image, versioned(version))
			w.Succeed(w.Apply(sim.Service("ann")))
		}
		w.Fake.Print("ann", strings.Repeat("x", 2<<20))
		w.Fake.Build(sim.Image, sim.Broken)
		w.Ended(w.Upgrade())
		w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.Upgrade())

		output := func(previous int) string {
			var out sim.SyncBuffer
			sim.Expect(t, "reading", w.Agents.Logs(t.Context(), "ann", api.LogQuery{Tail: -1, Previous: previous}, &out), nil)
			return out.String()
		}
		sim.Expect(t, "the bytes of a long one", len(output(1)), 1<<20)
		sim.Expect(t, "the one that failed its gate", output(2), sim.Broken.Output+"\n")
		sim.Expect(t, "the oldest", output(3), "this is 3\n")
		sim.Expect(t, "kept", len(sim.Must(w.Agents.KeptOutputs("ann"))), 3)
		sim.ExpectRefusal(t, api.NotFound, w.Agents.Logs(t.Context(), "ann", api.LogQuery{Previous: 4}, io.Discard))
	})
}

func TestKeepingTheSettingsNeverGoesForwardToWhatWasRolledBack(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.Upgrade())
		w.Succeed(w.Apply(sim.Service("ann", sim.Environment("new"))))
		w.Succeed(rollBack(w, "ann", api.ActRequest{KeepSettings: true}))
		sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(rollBack(w, "ann", api.ActRequest{KeepSettings: true})))
	})
}

func TestARollbacksDryRunNamesTheRevision(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.Build(sim.Image, sim.Good)
		w.Succeed(w.Upgrade())
		w.Succeed(w.Apply(sim.Service("ann", sim.Environment("new"))))
		for want, req := range map[string]api.ActRequest{
			"back to revision 2":              {DryRun: true},
			"back to revision 1":              {DryRun: true, To: 1},
			"back to the image of revision 1": {DryRun: true, KeepSettings: true},
		} {
			sim.ExpectText(t, fmt.Sprint(w.Succeed(rollBack(w, "ann", req)).Result.Notes), want)
		}
	})
}
