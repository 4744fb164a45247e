package audit_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
)

func TestRetentionKeepsTheNewestEntriesVerifiableAndLetsTheIndexGo(t *testing.T) {
	db := storetest.Open(t)
	log := open(t, db, 10)
	appendAll(t, db, log, 16_400, restart) // just past the index's first shelf
	wantWhole(t, log, 16_391, 16_400)
	if found := list(t, log, api.AuditQuery{Actor: "admin"}); len(found) != 10 {
		t.Errorf("the index finds %d entries", len(found))
	}
	for bucket, most := range map[store.Bucket[json.RawMessage]]int{"audit.entries": 10, "audit.index": 100, "audit.latest": 1} {
		n := 0
		must(t, db.View(func(tx *store.Tx) error {
			return bucket.Scan(tx, store.Range{}, func(string, json.RawMessage) bool { n++; return true })
		}))
		if n == 0 || n > most {
			t.Errorf("%s holds %d records, want 1 to %d", bucket, n, most)
		}
	}
}

func TestLoweringRetentionTakesEffectAtTheNextBoot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := storetest.Open(t)
		log := open(t, db, 0)
		appendAll(t, db, log, 1200, restart)
		log.Close()
		log = open(t, db, 3)
		synctest.Wait()
		wantWhole(t, log, 1198, 1200)
	})
}

// writerFunc lets a test act in the middle of an export.
type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestASlowExportHoldsUpNoWriterAndNeverLeavesAGap(t *testing.T) {
	db := storetest.Open(t)
	log := open(t, db, 600)
	appendAll(t, db, log, 600, restart)
	overtaken := false
	err := log.Export(t.Context(), writerFunc(func() {
		if !overtaken { // these grow the file, which would wait for ever behind an open snapshot
			overtaken = true
			appendAll(t, db, log, 550, restart)
		}
	}))
	if api.CodeOf(err) != api.Expired {
		t.Fatalf("an export that retention overtook ended with %v", err)
	}
}

func TestExportAndVerifyEndWithTheirContext(t *testing.T) {
	log := open(t, storetest.Open(t), 0)
	log.Record(restart(0))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, verifyErr := log.Verify(ctx)
	if exportErr := log.Export(ctx, io.Discard); !errors.Is(exportErr, context.Canceled) || !errors.Is(verifyErr, context.Canceled) {
		t.Fatalf("Export: %v; Verify: %v", exportErr, verifyErr)
	}
}
