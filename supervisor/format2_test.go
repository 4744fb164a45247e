package supervisor_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/sim"
)

// format2.db holds what format 2 added. drover was killed this long after the start of a test's clock.
const format2Age = 28*time.Minute + 31*time.Second

// The operations of format2.db that its tests name.
const (
	cutApply      = "op_wqrr7yneo2seiretlprt" // was gating migrator and heir, with late still to come
	failedUpgrade = "op_rpyfwf7gqyst5kbmzsns"
)

func TestAFormat2StoreOpensWhole(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		sim.Pass(format2Age)
		bootFrom(w, "testdata/format2.db")
		sim.Expect(t, "instance", w.Status().Instance, "glgpangf6cggusk4367dlblnxc")
		record := func(name string) roster.Entry { return sim.Must(w.Roster().Find(name)) }
		settings := func(name string) string { return strings.Join(w.Agent(name).Settings, ", ") }
		clock := func(at time.Time) string { return at.Format("Jan 2 15:04:05") }

		// Settings.
		sim.Expect(t, "scout's", settings("scout"), "rollover.handover: /data/h, rollover.at: 150000, checkpoint.paths: /data, checkpoint.exclude: cache, "+
			"checkpoint.every: 6h0m0s, checkpoint.keep: 5, checkpoint.max_size: 1GiB, probation: 24h0m0s, probe: self-test, probe_every: 5m0s, "+
			"max_busy: 2h0m0s, max_memory: 2GiB, models: anthropic, budget.tokens_per_hour: 1000, budget.tokens_per_day: 9000, "+
			"budget.requests_per_hour: 1, activity.settle: 7s, activity.tool_timeout: 3m0s")
		sim.Expect(t, "worker's", settings("worker"), "drain_timeout: 1h0m0s, api: true, max_busy: 10m0s, drain: suspend, undrain: resume, busy_every: 20s")
		sim.Expect(t, "follower's", settings("follower"), "follow: patch, min_age: 1m0s")
		sim.Expect(t, "the gateway is one", w.Agent(sim.GatewayName).Gateway, true)
		for _, e := range w.Roster().All() {
			sim.Expect(t, "the hash of "+e.Spec.Name+", computed again", e.Spec.Hash(), e.Hash)
		}

		// Revisions, probations and a followed release.
		scout, follower, trial := record("scout"), w.Agent("follower"), record("trial")
		sim.Expect(t, "scout's history", w.History("scout"), "3 1.1 failed_gate [], 2 1.0.1 current [], 1 1.0 replaced []")
		sim.Expect(t, "its last move", api.Versions(scout.Moved.From, scout.Moved.To), "1.0.1 → 1.1")
		sim.Expect(t, "its failure", scout.Failure.Image+" "+scout.Failure.Previous.String(), "example/scout was brought back, and passed its gate")
		sim.Expect(t, "its probation", clock(*w.Agent("scout").ProbationUntil), "Jan 2 00:00:04")
		sim.Expect(t, "trial's failed probation", trial.Probation.Failed.String(), "failed its health checks 0s into its probation")
		sim.Expect(t, "the image that failed it", trial.FailedProbation, trial.Good.Image)
		sim.Expect(t, "follower's history", w.History("follower"), "2 1.4.2 current [image], 1 1.4.1 replaced []")
		sim.Expect(t, "its images", follower.Image+" "+follower.FileImage, "example/agent:1.4.2 example/agent:1.4.1")
		sim.ExpectText(t, sim.Must(w.Agents.Revisions("follower"))[0].Digest, "sha256:6208ef0f7750")

		// Checkpoints.
		restored := sim.Must(w.Operations.Get(sim.Admin, failedUpgrade)).Result.Agents[0].Restored
		sim.Expect(t, "a result's restore", fmt.Sprint(restored.Checkpoint, " ", restored.Displaced, " ", restored.Modified), "20000101-000004-5197 20000101-000004-d872 1")
		sim.Expect(t, "the agent's", scout.Restored.Operation+" "+scout.Restored.Checkpoint, failedUpgrade+" "+restored.Checkpoint)
		sim.Expect(t, "the previous revision's data", scout.Previous.Checkpoint, "20000101-000003-601c")
		unproven := record("migrator").Unproven
		sim.Expect(t, "the data of a cut-off swap", unproven.Operation+" "+unproven.Checkpoint, cutApply+" 20000101-002808-21ef")

		// What was seen of running agents, and what is still to be done to them.
		worker, talker := record("worker"), record("talker")
		sim.Expect(t, "scout's last probe", clock(scout.Vitals.Probes.Began), "Jan 1 00:25:04")
		sim.Expect(t, "its budget", w.Attention("scout")+" "+clock(scout.OverBudgetSince), "over_budget Jan 1 00:23:06")
		sim.Expect(t, "worker", fmt.Sprint(worker.Vitals.Busy.For, " ", worker.UndrainDue), "5m21.36s [resume]")
		sim.Expect(t, "talker's message is overdue", talker.Exec.Overdue && w.Attention("talker") == api.AttentionStuck, true)
		sim.Expect(t, "it is due a new container", talker.Unusable, talker.Container)
		sim.Expect(t, "and a restart, twice over", talker.RestartDue == talker.Exec.Life && talker.Vitals.OverMemory == talker.Exec.Life, true)
		sim.Expect(t, "elder gave way", fmt.Sprint(*record("elder").GaveWay), "{"+cutApply+" [heir] []}")
		text, _, err := w.Rollovers.Bootstrap(t.Context(), api.Caller{Agent: "roller", Container: "a fresh one"})
		sim.Expect(t, "the staged bootstrap", sim.Must(text, err), "Carry on.\n\nhalf of $(the report) is done")

		// Each unfinished operation resumes, and waits for the engine.
		var resumed []string
		for _, op := range sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{})).Items {
			if !op.State.Final() {
				sim.ExpectFailure(t, api.EngineUnavailable, w.Ended(op, nil))
				resumed = append(resumed, strings.TrimSpace(string(op.Kind)+" "+op.Agent))
			}
		}
		sim.Expect(t, "resumed", strings.Join(resumed, ", "), "checkpoint saver, rollover roller, apply, restart worker, checkpoint_restore keeper, probation trial")

		// The alerts that waited to be folded have reached the log meanwhile.
		folded := w.Entries(api.AuditQuery{Agent: "keeper", Action: api.ActionAttention})[1].Details
		sim.Expect(t, "the folded alerts", fmt.Sprint(folded.Message, ", and ", folded.Dropped), "sign me in 2, and 1")
	})
}

// Some records are never shown, so this test looks at what drover does with them. Its host has none of the containers.
func TestDroverActsOnWhatAFormat2StoreRemembers(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		flakyImage := w.Fake.Build("example/flaky", sim.Good) // the fake numbers its images, so these two get their old IDs
		w.Fake.Publish("example/lost", sim.Good)
		for _, name := range []string{"migrator", "heir", "scout"} {
			w.Fake.Build("example/"+name, sim.Good)
		}
		host := t.TempDir()
		w.Fake.OnDisk(host)
		key := filepath.Join(host, "srv", "key")
		sim.Must(0, os.Mkdir(filepath.Dir(key), 0o755))
		sim.Must(0, os.WriteFile(key, []byte("rotated"), 0o600))
		sim.Must(0, os.Chtimes(key, time.Now(), time.Now()))
		w.Succeed(w.Apply(sim.Service("puller", `"image": "example/lost"`)))
		w.Succeed(w.Agents.Delete(sim.Admin, "puller", api.DeleteRequest{}))
		w.Fake.Unpublish("example/lost")
		r := w.WithRegistry("*/10 * * * *")
		r.Digests["1.4.2"] = "sha256:6208ef0f7750c111548cf90b6ea1d0d0a66f6bff40dbef07cb45ec436263c7d6"
		r.Digests["1.4.3"] = "sha256:81b8a03f97e8787c53fe1a86bda042b6f0de9b0ec9c09357e107c99ba4d6948a"
		sim.Pass(format2Age)
		h := w.PlayGateway(sim.GatewayName)
		bootFrom(w, "testdata/format2.db")
		w.Fake.Up()

		// Two crashes are remembered, so a third makes a loop.
		w.Until("flaky runs", func() bool { return w.Agent("flaky").State == api.StateRunning })
		w.WantRunning("flaky", flakyImage)
		sim.Pass(time.Minute)
		w.Fake.Crash("flaky", 3)
		sim.Pass(time.Minute)
		sim.Expect(t, "flaky's attention", w.Attention("flaky"), api.AttentionCrashLoop)

		// The gateway gets the stored key, and still serves the container that `rm --keep` left.
		sim.Expect(t, "scout's model call", h.Post(sim.Must(w.Models.URLs("scout"))[0].URL, sim.PlainCall).Code, http.StatusOK)
		sim.ExpectText(t, string(sim.Must(os.ReadFile(filepath.Join(h.Dir, "config.json")))), sim.ModelKey, `"kept"`)

		// The resumed apply does not undo the put that came after it.
		late := sim.RowOf(w.Ended(sim.Must(w.Operations.Get(sim.Admin, cutApply)), nil), "late")
		sim.Expect(t, "late", fmt.Sprint(late.Outcome, " ", late.Reason), "skipped superseded")

		// The schedule has run since. It knows the release's age, and repeats neither its notice nor the failed pull.
		for _, row := range sim.Must(w.Releases.List(t.Context(), api.ReleaseQuery{})) {
			if row.Agent == "follower" {
				sim.Expect(t, "1.4.3 was first seen", row.Patch.Since.Format(time.TimeOnly), "00:10:00")
			}
		}
		sim.Pass(20 * time.Minute)
		sim.Expect(t, "notices of it", w.Audited("follower", api.ActionRelease), api.Available)
		sim.Expect(t, "runs that lost was in", w.Audited("lost", api.ActionFleetAgent), "created failed")

		// What flaky's mounted file held is remembered.
		op := w.Succeed(w.Apply(sim.Service("flaky", `"image": "example/flaky"`,
			`"volumes": [{"type": "bind", "source": "/srv/key", "target": "/key", "read_only": true}]`)))
		sim.ExpectText(t, sim.NotesOf(op, "flaky"), "/key has changed")
	})
}
