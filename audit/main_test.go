package audit_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"go.uber.org/goleak"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, db *store.DB, keep int) *audit.Log {
	t.Helper()
	log, err := audit.Open(db, audit.Options{Keep: keep})
	must(t, err)
	t.Cleanup(log.Close)
	return log
}

func restart(i int) api.Entry {
	return api.Entry{Actor: "admin", Action: "restart", Agent: fmt.Sprint("agent-", i), Outcome: "restarted"}
}

// appendAll adds n entries, a thousand to a transaction.
func appendAll(t testing.TB, db *store.DB, log *audit.Log, n int, entry func(i int) api.Entry) {
	t.Helper()
	for from := 0; from < n; from += 1000 {
		_, err := db.UpdateOrHold(func(tx *store.Tx) (err error) {
			for i := from; i < min(from+1000, n) && err == nil; i++ {
				err = log.Append(tx, entry(i))
			}
			return err
		})
		must(t, err)
	}
}

func list(t testing.TB, log *audit.Log, q api.AuditQuery) []api.Entry {
	t.Helper()
	page, err := log.List(q)
	must(t, err)
	return page.Items
}

func export(t testing.TB, log *audit.Log) []byte {
	t.Helper()
	var out bytes.Buffer
	must(t, log.Export(context.Background(), &out))
	return out.Bytes()
}

// wantWhole checks that the log and its export both verify, from first to last.
func wantWhole(t testing.TB, log *audit.Log, first, last uint64) {
	t.Helper()
	head := list(t, log, api.AuditQuery{Descending: true, Limit: 1})[0].Hash
	want := api.Verification{OK: true, Checked: last - first + 1, FirstSeq: first, LastSeq: last, Head: head}
	if got, err := log.Verify(context.Background()); err != nil || got != want {
		t.Fatalf("Verify = %+v, %v; want %+v", got, err, want)
	}
	if got, err := audit.VerifyExport(bytes.NewReader(export(t, log))); err != nil || got != want {
		t.Fatalf("VerifyExport = %+v, %v; want %+v", got, err, want)
	}
}
