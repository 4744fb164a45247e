package store_test

import (
	"errors"
	"maps"
	"testing"

	"go.uber.org/goleak"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const things store.Bucket[string] = "things"

var errMine = errors.New("the caller's own error")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, path string, opts store.Options) *store.DB {
	t.Helper()
	db, err := store.Open(path, opts)
	must(t, err)
	t.Cleanup(func() { _ = db.Close() }) // the tests that care close it themselves
	return db
}

func put(key, value string) func(*store.Tx) error {
	return func(tx *store.Tx) error { return things.Put(tx, key, value) }
}

func hold(t testing.TB, db *store.DB, fn func(*store.Tx) error) {
	t.Helper()
	if held, err := db.UpdateOrHold(fn); err != nil || !held {
		t.Fatalf("UpdateOrHold = %v, %v; want the write held", held, err)
	}
}

func wantRefused(t testing.TB, err error) {
	t.Helper()
	if api.CodeOf(err) != api.StoreUnavailable {
		t.Fatalf("got %v, want store_unavailable", err)
	}
}

func wantThings(t testing.TB, db *store.DB, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	must(t, db.View(func(tx *store.Tx) error {
		return things.Scan(tx, store.Range{}, func(key, value string) bool {
			got[key] = value
			return true
		})
	}))
	if !maps.Equal(got, want) {
		t.Fatalf("the store holds %.200v, want %.200v", got, want)
	}
}
