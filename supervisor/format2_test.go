package supervisor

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
)

// format2.db holds what format 2 added. drover was killed this long after the start of a test's clock.
const format2Age = 28*time.Minute + 31*time.Second

// The operations of format2.db that its tests name.
const (
	cutApply      = "op_wqrr7yneo2seiretlprt" // was gating migrator and heir, with late still to come
	failedUpgrade = "op_rpyfwf7gqyst5kbmzsns"
)

func TestAFormat2StoreOpensWhole(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		pass(format2Age)
		w.bootFrom("testdata/format2.db")
		expect(t, "instance", w.Status().Instance, "glgpangf6cggusk4367dlblnxc")
		record := func(name string) roster.Entry { return must(w.Roster().Find(name)) }
		settings := func(name string) string { return strings.Join(w.agent(name).Settings, ", ") }
		clock := func(at time.Time) string { return at.Format("Jan 2 15:04:05") }

		// Settings.
		expect(t, "scout's", settings("scout"), "rollover.handover: /data/h, rollover.at: 150000, checkpoint.paths: /data, checkpoint.exclude: cache, "+
			"checkpoint.every: 6h0m0s, checkpoint.keep: 5, checkpoint.max_size: 1GiB, probation: 24h0m0s, probe: self-test, probe_every: 5m0s, "+
			"max_busy: 2h0m0s, max_memory: 2GiB, models: anthropic, budget.tokens_per_hour: 1000, budget.tokens_per_day: 9000, "+
			"budget.requests_per_hour: 1, activity.settle: 7s, activity.tool_timeout: 3m0s")
		expect(t, "worker's", settings("worker"), "drain_timeout: 1h0m0s, api: true, max_busy: 10m0s, drain: suspend, undrain: resume, busy_every: 20s")
		expect(t, "follower's", settings("follower"), "follow: patch, min_age: 1m0s")
		expect(t, "the gateway is one", w.agent(gatewayName).Gateway, true)
		for _, e := range w.Roster().All() {
			expect(t, "the hash of "+e.Spec.Name+", computed again", e.Spec.Hash(), e.Hash)
		}

		// Revisions, probations and a followed release.
		scout, follower, trial := record("scout"), w.agent("follower"), record("trial")
		expect(t, "scout's history", w.history("scout"), "3 1.1 failed_gate [], 2 1.0.1 current [], 1 1.0 replaced []")
		expect(t, "its last move", scout.Moved.String(), "1.0.1 → 1.1")
		expect(t, "its failure", scout.Failure.Image+" "+scout.Failure.Previous, "example/scout was brought back, and passed its gate")
		expect(t, "its probation", clock(*w.agent("scout").ProbationUntil), "Jan 2 00:00:04")
		expect(t, "trial's failed probation", trial.Probation.Failed, "failed its health checks 0s into its probation")
		expect(t, "the image that failed it", trial.FailedProbation, trial.Good.Image)
		expect(t, "follower's history", w.history("follower"), "2 1.4.2 current [image], 1 1.4.1 replaced []")
		expect(t, "its images", follower.Image+" "+follower.FileImage, "example/agent:1.4.2 example/agent:1.4.1")
		expectText(t, must(w.Agents.Revisions("follower"))[0].Digest, "sha256:6208ef0f7750")

		// Checkpoints.
		restored := must(w.Operations.Get(admin, failedUpgrade)).Result.Agents[0].Restored
		expect(t, "a result's restore", fmt.Sprint(restored.Checkpoint, " ", restored.Displaced, " ", restored.Modified), "20000101-000004-5197 20000101-000004-d872 1")
		expect(t, "the agent's", scout.Restored.Operation+" "+scout.Restored.Checkpoint, failedUpgrade+" "+restored.Checkpoint)
		expect(t, "the previous revision's data", scout.Previous.Checkpoint, "20000101-000003-601c")
		unproven := record("migrator").Unproven
		expect(t, "the data of a cut-off swap", unproven.Operation+" "+unproven.Checkpoint, cutApply+" 20000101-002808-21ef")

		// What was seen of running agents, and what is still to be done to them.
		worker, talker := record("worker"), record("talker")
		expect(t, "scout's last probe", clock(scout.Vitals.Probes.Began), "Jan 1 00:25:04")
		expect(t, "its budget", w.attention("scout")+" "+clock(scout.OverBudgetSince), "over_budget Jan 1 00:23:06")
		expect(t, "worker", fmt.Sprint(worker.Vitals.Busy.For, " ", worker.UndrainDue), "5m21.36s [resume]")
		expect(t, "talker's message is overdue", talker.Exec.Overdue && w.attention("talker") == api.AttentionStuck, true)
		expect(t, "it is due a new container", talker.Unusable, talker.Container)
		expect(t, "and a restart, twice over", talker.RestartDue == talker.Exec.Life && talker.Vitals.OverMemory == talker.Exec.Life, true)
		expect(t, "elder gave way", fmt.Sprint(*record("elder").GaveWay), "{"+cutApply+" [heir]}")
		text, _, err := w.Rollovers.Bootstrap(t.Context(), api.Caller{Agent: "roller", Container: "a fresh one"})
		expect(t, "the staged bootstrap", must(text, err), "Carry on.\n\nhalf of $(the report) is done")

		// Each unfinished operation resumes, and waits for the engine.
		var resumed []string
		for _, op := range must(w.Operations.List(admin, api.OperationQuery{})).Items {
			if !op.State.Final() {
				expectFailure(t, api.EngineUnavailable, w.ended(op, nil))
				resumed = append(resumed, strings.TrimSpace(string(op.Kind)+" "+op.Agent))
			}
		}
		expect(t, "resumed", strings.Join(resumed, ", "), "checkpoint saver, rollover roller, apply, restart worker, checkpoint_restore keeper, probation trial")

		// The alerts that waited to be folded have reached the log meanwhile.
		folded := w.entries(api.AuditQuery{Agent: "keeper", Action: api.ActionAttention})[1].Details
		expect(t, "the folded alerts", fmt.Sprint(folded.Message, ", and ", folded.Dropped), "sign me in 2, and 1")
	})
}

// Some records are never shown, so this test looks at what drover does with them. Its host has none of the containers.
func TestDroverActsOnWhatAFormat2StoreRemembers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		flakyImage := w.fake.Build("example/flaky", good) // the fake numbers its images, so these two get their old IDs
		w.fake.Publish("example/lost", good)
		for _, name := range []string{"migrator", "heir", "scout"} {
			w.fake.Build("example/"+name, good)
		}
		host := t.TempDir()
		w.fake.OnDisk(host)
		key := filepath.Join(host, "srv", "key")
		must(0, os.Mkdir(filepath.Dir(key), 0o755))
		must(0, os.WriteFile(key, []byte("rotated"), 0o600))
		must(0, os.Chtimes(key, time.Now(), time.Now()))
		w.succeed(w.apply(service("puller", `"image": "example/lost"`)))
		w.succeed(w.Agents.Delete(admin, "puller", api.DeleteRequest{}))
		w.fake.Unpublish("example/lost")
		r := w.withRegistry("*/10 * * * *")
		r.digests["1.4.2"] = "sha256:6208ef0f7750c111548cf90b6ea1d0d0a66f6bff40dbef07cb45ec436263c7d6"
		r.digests["1.4.3"] = "sha256:81b8a03f97e8787c53fe1a86bda042b6f0de9b0ec9c09357e107c99ba4d6948a"
		pass(format2Age)
		h := w.playGateway(gatewayName)
		w.bootFrom("testdata/format2.db")
		w.fake.Up()

		// Two crashes are remembered, so a third makes a loop.
		w.until("flaky runs", func() bool { return w.agent("flaky").State == api.StateRunning })
		w.wantRunning("flaky", flakyImage)
		pass(time.Minute)
		w.fake.Crash("flaky", 3)
		pass(time.Minute)
		expect(t, "flaky's attention", w.attention("flaky"), api.AttentionCrashLoop)

		// The gateway gets the stored key, and still serves the container that `rm --keep` left.
		expect(t, "scout's model call", h.post(must(w.Models.URLs("scout"))[0].URL, plainCall).Code, http.StatusOK)
		expectText(t, string(must(os.ReadFile(filepath.Join(h.dir, "config.json")))), modelKey, `"kept"`)

		// The resumed apply does not undo the put that came after it.
		late := rowOf(w.ended(must(w.Operations.Get(admin, cutApply)), nil), "late")
		expect(t, "late", fmt.Sprint(late.Outcome, " ", late.Reason), "skipped superseded")

		// The schedule has run since. It knows the release's age, and repeats neither its notice nor the failed pull.
		for _, row := range must(w.Releases.List(t.Context(), api.ReleaseQuery{})) {
			if row.Agent == "follower" {
				expect(t, "1.4.3 was first seen", row.Patch.Since.Format(time.TimeOnly), "00:10:00")
			}
		}
		pass(20 * time.Minute)
		expect(t, "notices of it", w.audited("follower", api.ActionRelease), api.Available)
		expect(t, "runs that lost was in", w.audited("lost", api.ActionFleetAgent), "created failed")

		// What flaky's mounted file held is remembered.
		op := w.succeed(w.apply(service("flaky", `"image": "example/flaky"`,
			`"volumes": [{"type": "bind", "source": "/srv/key", "target": "/key", "read_only": true}]`)))
		expectText(t, notesOf(op, "flaky"), "/key has changed")
	})
}
