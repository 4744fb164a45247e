package store_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
)

// together makes the callers share one batch, in that order, by keeping the writer busy while they arrive.
func together(t *testing.T, db *store.DB, callers ...func()) {
	var all sync.WaitGroup
	gate := make(chan struct{})
	block := func() {
		if _, err := db.UpdateOrHold(func(*store.Tx) error { <-gate; return nil }); err != nil {
			t.Error(err)
		}
	}
	for _, caller := range append([]func(){block}, callers...) {
		all.Go(caller)
		synctest.Wait()
	}
	close(gate)
	all.Wait()
}

func counting(commits *int) store.Options {
	return store.Options{Commit: func(commit func() error) error { *commits++; return commit() }}
}

func TestOneCallersErrorOrPanicLeavesTheRestOfItsBatchAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var commits int
		db := open(t, storetest.Path(t), counting(&commits))
		var events []string
		write := func(name string, end func() error) error {
			return db.Update(func(tx *store.Tx) error {
				tx.After(func() { events = append(events, "after "+name) })
				tx.Undo(func() { events = append(events, "undo "+name+" 1") })
				tx.Undo(func() { events = append(events, "undo "+name+" 2") })
				return errors.Join(things.Put(tx, name, "x"), things.Put(tx, "last", name), end())
			})
		}
		var first, failed, last error
		var panicked any
		together(t, db,
			func() { first = write("first", func() error { return nil }) },
			func() { failed = write("failed", func() error { return errMine }) },
			func() {
				defer func() { panicked = recover() }()
				t.Error("a panic came back as", write("panicked", func() error { panic("boom") }))
			},
			func() {
				last = db.Update(func(tx *store.Tx) error {
					seen, _, err := things.Get(tx, "last")
					tx.After(func() { events = append(events, "after reader") })
					return errors.Join(err, things.Put(tx, "seen", seen))
				})
			},
		)
		if first != nil || last != nil || !errors.Is(failed, errMine) || panicked != "boom" || commits != 1 {
			t.Fatalf("first %v, failed %v, panicked %v, last %v, in %d commits", first, failed, panicked, last, commits)
		}
		wantThings(t, db, map[string]string{"first": "x", "last": "first", "seen": "first"})
		want := []string{"undo failed 2", "undo failed 1", "undo panicked 2", "undo panicked 1", "after first", "after reader"}
		if !slices.Equal(events, want) {
			t.Fatalf("hooks ran as %q, want %q", events, want)
		}
	})
}

func TestAHeldWriteNeverBuildsOnARefusedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, storetest.Path(t), store.Options{Commit: func(func() error) error { return errMine }})
		add := func(letter string) func(*store.Tx) error {
			return func(tx *store.Tx) error {
				word, _, err := things.Get(tx, "word")
				return errors.Join(err, things.Put(tx, "word", word+letter))
			}
		}
		var refused error
		together(t, db, func() { refused = db.Update(add("a")) }, func() { hold(t, db, add("b")) })
		wantRefused(t, refused)
		wantThings(t, db, map[string]string{"word": "b"})
	})
}

func TestAnErrorNeverRestsOnARefusedWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, storetest.Path(t), store.Options{Commit: func(func() error) error { return errors.New("full") }})
		fail := func(*store.Tx) error { return errMine }
		var before, write, after error
		together(t, db,
			func() { before = db.Update(fail) },
			func() { write = db.Update(put("a", "1")) },
			func() { after = db.Update(fail) })
		if !errors.Is(before, errMine) {
			t.Errorf("the caller that saw no write got %v", before)
		}
		wantRefused(t, write)
		wantRefused(t, after)
	})
}

func TestNothingIsAcknowledgedBeforeItIsSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := make(chan struct{})
		db := open(t, storetest.Path(t), store.Options{Commit: func(commit func() error) error { <-disk; return commit() }})
		acknowledged := make(chan error, 2)
		go func() {
			acknowledged <- db.Update(func(tx *store.Tx) error {
				tx.After(func() { acknowledged <- nil })
				return things.Put(tx, "a", "1")
			})
		}()
		synctest.Wait()
		if len(acknowledged) > 0 {
			t.Error("acknowledged before the commit")
		}
		wantThings(t, db, nil)
		close(disk)
		must(t, errors.Join(<-acknowledged, <-acknowledged))
		wantThings(t, db, map[string]string{"a": "1"})
	})
}

func TestATransactionThatWritesNothingIsNotSynced(t *testing.T) {
	var commits, afters int
	db := open(t, storetest.Path(t), counting(&commits))
	must(t, db.Update(func(tx *store.Tx) error {
		tx.After(func() { afters++ })
		return errors.Join(things.Delete(tx, "absent"), things.Put(tx, "brief", "x"), things.Delete(tx, "brief"))
	}))
	if err := db.Update(func(tx *store.Tx) error { return errors.Join(things.Put(tx, "a", "1"), errMine) }); !errors.Is(err, errMine) {
		t.Fatal(err)
	}
	if commits != 0 || afters != 1 {
		t.Fatalf("%d commits and %d After calls, want 0 and 1", commits, afters)
	}
}

func TestABadWriteFailsItsCallerAndNotTheStore(t *testing.T) {
	db := storetest.Open(t)
	for _, key := range []string{"", string(make([]byte, 40_000))} {
		if err := db.Update(put(key, "x")); err == nil || !db.Health().OK {
			t.Errorf("a key of %d bytes: %v, health %+v", len(key), err, db.Health())
		}
	}
	if db.View(put("a", "1")) == nil || db.View(func(tx *store.Tx) error { return things.Delete(tx, "a") }) == nil {
		t.Error("View accepted a write")
	}
}

func TestARecordThatCannotBeReadIsNotAbsent(t *testing.T) {
	db := storetest.Open(t)
	must(t, db.Update(put("a", "text")))
	numbers := store.Bucket[int](things)
	must(t, db.View(func(tx *store.Tx) error {
		_, _, getErr := numbers.Get(tx, "a")
		scanErr := numbers.Scan(tx, store.Range{}, func(string, int) bool { return true })
		if getErr == nil || scanErr == nil {
			t.Errorf("Get: %v; Scan: %v", getErr, scanErr)
		}
		return nil
	}))
}

func TestAClosedStoreRefusesEverything(t *testing.T) {
	db := storetest.Open(t)
	must(t, db.Close())
	_, err := db.UpdateOrHold(put("a", "1"))
	wantRefused(t, err)
	wantRefused(t, db.Update(put("a", "1")))
	wantRefused(t, db.View(func(*store.Tx) error { return nil }))
}
