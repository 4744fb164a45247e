package supervisor_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/server/auth"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/sim"
)

// Each file in testdata is a store of one format, as a kill left it. They stand for users' files, so they are never
// made again: a change that fails their tests needs a migration. Their secrets were made for them alone.
var fixtures = []string{"testdata/format1.db", "testdata/format2.db", "testdata/pulls.db", "testdata/restoring.db", "testdata/format3.db", "testdata/waiting.db"}

// bootFrom boots drover on a copy of a fixture. The engine is down, so that nothing is healed before it has been looked at.
func bootFrom(w *sim.World, fixture string) {
	w.Kill()
	sim.Must(0, os.WriteFile(w.Path, sim.Must(os.ReadFile(fixture)), 0o600))
	w.Fake.Down()
	w.Boot()
}

// format3.db holds a group whose upgrade was cut in its gate, after one that failed and one that passed.
func TestAFormat3StoreOpensWhole(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		bootFrom(w, "testdata/format3.db")
		app := sim.Must(w.Roster().Find("app"))
		sim.Expect(t, "the group", w.Agent("worker").Group+" "+w.Agent("db").Group, "app app")
		sim.Expect(t, "without its record's folder, it is held back", app.HeldBack(), true)
		sim.Expect(t, "its way back has data", app.Previous.Checkpoint != "" && app.Probation.Back.Checkpoint == app.Previous.Checkpoint, true)
		sim.ExpectText(t, w.History("migrate"), "failed_gate")
		sim.ExpectText(t, strings.Join(w.Agent("caller").Settings, ", "), "compare: false")
		for _, e := range w.Roster().All() {
			sim.Expect(t, "the hash of "+e.Spec.Name+", computed again", e.Spec.Hash(), e.Hash)
		}
	})
}

// pulls.db is of format 3. It holds the tags that drover pulled for an agent that followed a release, and was then removed.
func TestAStoreRemembersWhatARemovedAgentFollowed(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		bootFrom(w, "testdata/pulls.db")
		written := spec.Spec{Project: "lab", Service: "ann", Image: sim.Image + ":1.0"}
		sim.Expect(t, "the release", w.Roster().Followed(written), sim.Image+":1.1")
	})
}

// restoring.db is of format 3, as the restore of a backup with data left it.
func TestAStoreRemembersWhatARestoreHasYetToFill(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		bootFrom(w, "testdata/restoring.db")
		status := w.Status().Backup
		sim.Expect(t, "the status", fmt.Sprint(status.LastWhole.Year(), status.Restore), "2000 [/srv/ann/data is yet to be filled /srv/ann/state is yet to be filled]")
	})
}

// waiting.db is of format 3. It holds a notice that waits for a second try.
func TestAStoreRemembersANoticeThatWaits(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		bootFrom(w, "testdata/waiting.db")
		var unsent []api.Entry
		err := w.DB.View(func(tx *store.Tx) error {
			return store.Bucket[[]api.Entry]("notify.waiting").Scan(tx, store.Range{}, func(_ string, all []api.Entry) bool { unsent = all; return true })
		})
		sim.ExpectText(t, fmt.Sprint(sim.Must(unsent, err)), "ann is DOWN", string(api.SecondTry))
	})
}

// format1.db holds every kind of record that the first release wrote.
func TestAFormat1StoreOpensWhole(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		bootFrom(w, "testdata/format1.db")
		sim.Expect(t, "the copy from before the migration is there", sim.ErrOf(os.Stat(w.Path+".format1")), nil)
		sim.Expect(t, "instance", w.Status().Instance, "jpczkv4uuar4qlcfb6y3r256wj")
		sim.Expect(t, "halted", w.Status().Halted, true)

		// Agents.
		scout, _ := w.Roster().Get("scout")
		const hash = "bbc86568346e4f8f4444b3961d6dddd4ae89147cf0e78b01928c16cf1ec16295"
		sim.Expect(t, "scout's hash, computed again", scout.Spec.Hash(), hash)
		sim.Expect(t, "its revisions", scout.Good.Spec.Hash() == hash && scout.Previous.Image != scout.Good.Image && len(scout.Rejected) == 1, true)
		sim.Expect(t, "its settings", fmt.Sprint(scout.Spec.DrainTimeout(), scout.Spec.Halts(), scout.Spec.Settings.Rollover.Handover), "1h0m0s false/h")
		sim.Expect(t, "its alert", w.Agent("scout").Attention.Message, "the login has expired")
		sim.Expect(t, "its token", w.Agents.MintToken("scout", "op_b4dzq3vgornoeixscghb"), "dra_2159b68e490d530188497b9d3258f5978c74ff4e4f0e62bb7a85b7eb7e5d81bc_scout")
		writer, _ := w.Roster().Get("writer")
		sim.Expect(t, "writer", fmt.Sprint(writer.Desired, " ", w.Attention("writer"), " ", writer.Failure.Cause), "stopped rolled_back exited 1")
		db, _ := w.Roster().Get("db")
		sim.Expect(t, "the policy of the container that was taken over", db.Taken.Policy, "always")
		text, _, err := w.Rollovers.Bootstrap(w.T.Context(), api.Caller{Agent: "scout"})
		sim.ExpectText(t, sim.Must(text, err), "the story so far")

		// Operations.
		get := func(id string) api.Operation { return sim.Must(w.Operations.Get(sim.Admin, id)) }
		sim.Expect(t, "how many", len(sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{})).Items), 11)
		sim.Expect(t, "a run", sim.Outcomes(get("op_b4dzq3vgornoeixscghb")), "scout recreated image_drift, writer recreated image_drift")
		sim.Expect(t, "a message", get("op_chop2uryptq4zhhfdlug").Result.Reply, "done")
		sim.ExpectText(t, get("op_exv34tbq5xtq5pd64d6k").Result.Logs, "no such model")
		sim.Expect(t, "a pending roll", get("op_ipda353fmm6db6qlkhdn").State, api.OpPending)
		sim.ExpectFailure(t, api.EngineUnavailable, w.Ended(get("op_n5rmov2cu4b7epvewimz"), nil)) // it resumed, and waited

		// Leases.
		lease := sim.Must(w.Locks.Refresh(sim.Operator, api.RefreshRequest{Key: "deploy", Token: "W2CTNECM2Y7Q3BC5M55M26C4GU"}))
		sim.Expect(t, "fence", lease.Fence, 946684811770001)
		sim.Expect(t, "busy holds", len(w.Locks.Busy("scout")), 1)
		sim.Expect(t, "a maintenance hold", w.LeaseOn("agent:start:writer").Owner, "admin")

		// Tokens, the log and the notifier's place in it.
		access := sim.Must(auth.Open(w.DB, w.Audit))
		token, _ := access.Bearer("drv_4M7WTNNCJYUY_VFB6YWDSZHKD5FWJCGSAQMQCOP")
		_, signedIn := access.Browser(auth.SignIn{Cookie: "drs_6W3L56CW6JCI_4O5I3VFQABBGT7HNQAS5TAVLIU"}) // an agent's page may have seen it
		sim.Expect(t, "callers", fmt.Sprint(token.Caller.Name, " ", token.Caller.Role, " ", signedIn), "nightly operator false")
		sim.Expect(t, "the last entry", w.Entries(api.AuditQuery{})[25].Hash, "0c7f9e3efed4b2faf570dc356e72986df51c3c5cf953ffe1bede5043be6c36da")
		cursors := 0
		err = w.DB.View(func(tx *store.Tx) error {
			return store.Bucket[uint64]("notify.cursors").Scan(tx, store.Range{}, func(string, uint64) bool { cursors++; return true })
		})
		sim.Expect(t, "cursors", sim.Must(cursors, err), 1)
	})
}
