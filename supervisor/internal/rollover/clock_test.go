package rollover_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestAFullContextRollsOverAfterTheClockWasSetBack(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Command("prompt", func(_ context.Context, x enginetest.Exec) int {
			if strings.Contains(string(x.Stdin), "Write your handover") {
				w.Fake.WriteFile("ann", "/data/HANDOVER.md", "so far")
			}
			return 0
		})
		h := w.DeployModels(sim.ModelAgent("ann", `"prompt": ["prompt"]`, `"rollover": {"handover": "/data/HANDOVER.md", "at": 100}`))
		fill := func() []api.Operation {
			h.Call("ann", sim.PlainCall+strings.Repeat(" ", 400))
			sim.Pass(10 * time.Minute)
			return sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{Kind: api.KindRollover})).Items
		}
		first := fill()[0].ID

		// A test's clock only goes forward, so the record moves instead.
		const records = store.Bucket[map[string]json.RawMessage]("ops.records")
		sim.Must(0, w.DB.Update(func(tx *store.Tx) error {
			record, _, err := records.Get(tx, first)
			sim.Must(record, err)["finished_at"] = sim.Must(json.Marshal(time.Now().Add(24 * time.Hour)))
			return records.Put(tx, first, record)
		}))
		w.Crash()
		sim.Expect(t, "rollovers", len(fill()), 2)
	})
}
