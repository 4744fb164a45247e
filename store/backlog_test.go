package store_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
)

func TestHeldWritesAreSeenAtOnceAndStoredWhenTheDiskReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := storetest.Path(t)
		db := storetest.OpenAt(t, path)
		must(t, errors.Join(db.Update(put("kept", "0")), db.Update(put("deleted", "0"))))
		mend, broke := storetest.Break(t, path), db.Changed()

		hold(t, db, put("a", "1"))
		hold(t, db, put("a", "2"))
		hold(t, db, func(tx *store.Tx) error { return things.Delete(tx, "deleted") })
		undone := false
		wantRefused(t, db.Update(func(tx *store.Tx) error {
			tx.Undo(func() { undone = true })
			tx.After(func() { t.Error("After ran for a refused write") })
			return things.Put(tx, "refused", "x")
		}))
		<-broke
		time.Sleep(5 * time.Second)
		synctest.Wait()
		if h := db.Health(); h.OK || h.Since == nil || !strings.Contains(h.Error, path) || !undone {
			t.Fatalf("health %+v, undone %v", h, undone)
		}
		want := map[string]string{"kept": "0", "a": "2"}
		wantThings(t, db, want)

		mended := db.Changed()
		mend()
		<-mended // by the store's own timer: nobody writes
		if !db.Health().OK || db.LastOutage().OK {
			t.Fatalf("health %+v, last outage %+v", db.Health(), db.LastOutage())
		}
		storetest.Break(t, path) // so that Close cannot be what stores them
		must(t, db.Close())
		wantThings(t, storetest.OpenAt(t, path), want)
	})
}

func TestARefusedWriteThatReachedTheFileIsErased(t *testing.T) {
	path := storetest.Path(t)
	var lastSyncFails atomic.Bool
	db := open(t, path, store.Options{Commit: func(commit func() error) error {
		if err := commit(); err != nil || !lastSyncFails.Load() {
			return err
		}
		return errMine
	}})
	must(t, db.Update(put("old", "1")))
	lastSyncFails.Store(true)
	wantRefused(t, db.Update(put("old", "2")))
	hold(t, db, put("held", "1"))
	wantRefused(t, db.Update(put("new", "1")))
	wantRefused(t, db.Update(put("held", "2")))
	want := map[string]string{"old": "1", "held": "1"}
	wantThings(t, db, want)

	lastSyncFails.Store(false)
	must(t, db.Close())
	wantThings(t, storetest.OpenAt(t, path), want)
}

func TestTheBacklogIsBounded(t *testing.T) {
	db := open(t, storetest.Path(t), store.Options{Commit: func(func() error) error { return errMine }})
	large := strings.Repeat("x", 4<<20)
	for range 20 { // one key counts once, however often it is written
		hold(t, db, put("0", large))
	}
	for i := 1; i < 15; i++ {
		hold(t, db, put(strconv.Itoa(i), large))
	}
	_, err := db.UpdateOrHold(put("past the limit", large))
	wantRefused(t, err)
	hold(t, db, func(tx *store.Tx) error { return things.Delete(tx, "0") })
	hold(t, db, put("there is room again", large))
}

func TestCloseSaysThatHeldWritesAreLost(t *testing.T) {
	path := storetest.Path(t)
	db := storetest.OpenAt(t, path)
	storetest.Break(t, path)
	hold(t, db, put("a", "1"))
	wantRefused(t, db.Close())
	wantThings(t, storetest.OpenAt(t, path), nil)
}

func TestReadersSeeWholeTransactionsWhileTheDiskComesAndGoes(t *testing.T) {
	var commits int
	db := open(t, storetest.Path(t), store.Options{Commit: func(commit func() error) error {
		if commits++; commits%3 != 0 {
			return errMine
		}
		return commit()
	}})
	const writes = 300
	var written atomic.Int64
	var readers sync.WaitGroup
	counters := store.Bucket[int64]("counters")
	readers.Go(func() {
		for floor := int64(0); floor < writes; floor = written.Load() {
			if err := db.View(func(tx *store.Tx) error {
				n, _, err1 := counters.Get(tx, "n")
				_, found, err2 := counters.Get(tx, fmt.Sprint("at", n))
				_, ahead, err3 := counters.Get(tx, fmt.Sprint("at", n+1))
				if n < floor || n > 0 && !found || ahead {
					return fmt.Errorf("after write %d, a reader saw %d (its mark: %v; the next one's: %v)", floor, n, found, ahead)
				}
				return errors.Join(err1, err2, err3)
			}); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for n := int64(1); n <= writes; n++ {
		if _, err := db.UpdateOrHold(func(tx *store.Tx) error {
			return errors.Join(counters.Put(tx, "n", n), counters.Put(tx, fmt.Sprint("at", n), n))
		}); err != nil {
			t.Error(err)
		}
		written.Store(n)
	}
	readers.Wait()
}
