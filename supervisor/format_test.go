package supervisor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/auth"
	"github.com/drover/drover/internal/storetest"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Each file in testdata is a store of one format, as a kill left it. They stand for users' files, so they are never
// made again: a change that fails their tests needs a migration. Their secrets were made for them alone.
var fixtures = []string{"testdata/format1.db", "testdata/format2.db"}

// bootFrom boots drover on a copy of a fixture. The engine is down, so that nothing is healed before it has been looked at.
func (w *world) bootFrom(fixture string) {
	w.kill()
	must(0, os.WriteFile(w.path, must(os.ReadFile(fixture)), 0o600))
	w.fake.Down()
	w.boot()
}

// storedIn returns a bucket's records in all fixtures.
func storedIn(t *testing.T, bucket string) (records []json.RawMessage) {
	for _, fixture := range fixtures {
		path := storetest.Path(t)
		must(0, os.WriteFile(path, must(os.ReadFile(fixture)), 0o600))
		must(0, storetest.OpenAt(t, path).View(func(tx *store.Tx) error {
			return store.Bucket[json.RawMessage](bucket).Scan(tx, store.Range{}, func(_ string, record json.RawMessage) bool {
				records = append(records, record)
				return true
			})
		}))
	}
	return records
}

func TestEveryBucketIsInAFixture(t *testing.T) {
	declared := regexp.MustCompile(`store\.Bucket\[.*\](?:\(| += )"(.+?)"`)
	root, buckets := os.DirFS(".."), map[string]bool{}
	must(0, fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") && !strings.HasPrefix(path, "internal/bench/") {
			for _, match := range declared.FindAllSubmatch(must(fs.ReadFile(root, path)), -1) {
				buckets[string(match[1])] = true
			}
		}
		return err
	}))
	expect(t, "both ways to declare a bucket are found", buckets["roster.agents"] && buckets["audit.chain"], true)
	for bucket := range buckets {
		if len(storedIn(t, bucket)) == 0 {
			t.Errorf("no fixture has a record of %s: add one, as CONTRIBUTING.md says", bucket)
		}
	}
}

func TestNoStoredFieldHasLostItsName(t *testing.T) {
	for bucket, into := range map[string]any{
		"roster.agents": &roster.Agent{}, "ops.records": &ops.Record{}, "ops.results": &api.Result{},
		"history.revisions": &[]history.Entry{}, "audit.entries": &api.Entry{},
	} {
		for _, record := range storedIn(t, bucket) {
			strict := json.NewDecoder(bytes.NewReader(record))
			strict.DisallowUnknownFields()
			if err := strict.Decode(into); err != nil {
				t.Errorf("%s: %v", bucket, err)
			}
		}
	}
}

// format1.db holds every kind of record that the first release wrote.
func TestAFormat1StoreOpensWhole(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.bootFrom("testdata/format1.db")
		expect(t, "the copy from before the migration is there", errOf(os.Stat(w.path+".format1")), nil)
		expect(t, "instance", w.Status().Instance, "jpczkv4uuar4qlcfb6y3r256wj")
		expect(t, "halted", w.Status().Halted, true)

		// Agents.
		scout, _ := w.Roster().Get("scout")
		const hash = "bbc86568346e4f8f4444b3961d6dddd4ae89147cf0e78b01928c16cf1ec16295"
		expect(t, "scout's hash, computed again", scout.Spec.Hash(), hash)
		expect(t, "its revisions", scout.Good.Spec.Hash() == hash && scout.Previous.Image != scout.Good.Image && len(scout.Rejected) == 1, true)
		expect(t, "its settings", fmt.Sprint(scout.Spec.DrainTimeout(), scout.Spec.Halts(), scout.Spec.Settings.Rollover.Handover), "1h0m0s false/h")
		expect(t, "its alert", w.agent("scout").Attention.Message, "the login has expired")
		expect(t, "its token", w.Agents.MintToken("scout", "op_b4dzq3vgornoeixscghb"), "dra_2159b68e490d530188497b9d3258f5978c74ff4e4f0e62bb7a85b7eb7e5d81bc_scout")
		writer, _ := w.Roster().Get("writer")
		expect(t, "writer", fmt.Sprint(writer.Desired, " ", w.attention("writer"), " ", writer.Failure.Cause), "stopped rolled_back exited 1")
		db, _ := w.Roster().Get("db")
		expect(t, "the policy of the container that was taken over", db.Taken.Policy, "always")
		text, _, err := w.Rollovers.Bootstrap(w.t.Context(), api.Caller{Agent: "scout"})
		expectText(t, must(text, err), "the story so far")

		// Operations.
		get := func(id string) api.Operation { return must(w.Operations.Get(admin, id)) }
		expect(t, "how many", len(must(w.Operations.List(admin, api.OperationQuery{})).Items), 11)
		expect(t, "a run", outcomes(get("op_b4dzq3vgornoeixscghb")), "scout recreated image_drift, writer recreated image_drift")
		expect(t, "a message", get("op_chop2uryptq4zhhfdlug").Result.Reply, "done")
		expectText(t, get("op_exv34tbq5xtq5pd64d6k").Result.Logs, "no such model")
		expect(t, "a pending roll", get("op_ipda353fmm6db6qlkhdn").State, api.OpPending)
		expectFailure(t, api.EngineUnavailable, w.ended(get("op_n5rmov2cu4b7epvewimz"), nil)) // it resumed, and waited

		// Leases.
		lease := must(w.locks.Refresh(operator, api.RefreshRequest{Key: "deploy", Token: "W2CTNECM2Y7Q3BC5M55M26C4GU"}))
		expect(t, "fence", lease.Fence, 946684811770001)
		expect(t, "busy holds", len(w.locks.Busy("scout")), 1)
		expect(t, "a maintenance hold", w.leaseOn("agent:start:writer").Owner, "admin")

		// Tokens, the log and the notifier's place in it.
		access := must(auth.Open(w.db, w.audit))
		token, _ := access.Bearer("drv_4M7WTNNCJYUY_VFB6YWDSZHKD5FWJCGSAQMQCOP")
		_, signedIn := access.Browser(auth.SignIn{Cookie: "drs_6W3L56CW6JCI_4O5I3VFQABBGT7HNQAS5TAVLIU"}) // an agent's page may have seen it
		expect(t, "callers", fmt.Sprint(token.Caller.Name, " ", token.Caller.Role, " ", signedIn), "nightly operator false")
		expect(t, "the last entry", w.entries(api.AuditQuery{})[25].Hash, "0c7f9e3efed4b2faf570dc356e72986df51c3c5cf953ffe1bede5043be6c36da")
		cursors := 0
		err = w.db.View(func(tx *store.Tx) error {
			return store.Bucket[uint64]("notify.cursors").Scan(tx, store.Range{}, func(string, uint64) bool { cursors++; return true })
		})
		expect(t, "cursors", must(cursors, err), 1)
	})
}
