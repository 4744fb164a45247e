package audit_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
)

func TestAnEntrysHashIsSHA256OverItsCanonicalJSON(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := open(t, storetest.Open(t), 0)
		log.Record(api.Entry{Actor: "admin", Action: "lock", Outcome: "forced", Details: api.Details{Key: "<é\n>", Force: true}})
		const canonical = `{"action":"lock","actor":"admin","agent":"","details":{"force":true,"key":"<é\n>"},` +
			`"operation":"","outcome":"forced","prev":"","seq":1,"time":"2000-01-01T00:00:00Z"}`
		if got, want := list(t, log, api.AuditQuery{})[0].Hash, fmt.Sprintf("%x", sha256.Sum256([]byte(canonical))); got != want {
			t.Fatalf("hash %s, want %s", got, want)
		}
	})
}

func TestAnEmptyLogVerifiesAndSaysThatItCheckedNothing(t *testing.T) {
	log := open(t, storetest.Open(t), 0)
	if got, err := log.Verify(t.Context()); err != nil || got != (api.Verification{OK: true}) {
		t.Fatalf("Verify = %+v, %v", got, err)
	}
	if items := list(t, log, api.AuditQuery{Descending: true}); items == nil || len(items) > 0 || len(export(t, log)) > 0 {
		t.Fatalf("it lists %#v", items)
	}
}

func TestTheChainContinuesAcrossARestart(t *testing.T) {
	path := storetest.Path(t)
	for boot := range uint64(3) {
		db := storetest.OpenAt(t, path)
		log := open(t, db, 0)
		appendAll(t, db, log, 2, restart)
		wantWhole(t, log, 1, 2*boot+2)
		log.Close()
		must(t, db.Close())
	}
}

func TestAnEntryStandsOrFallsWithItsTransaction(t *testing.T) {
	db := storetest.Open(t)
	log := open(t, db, 0)
	changed, errMine := log.Changed(), errors.New("mine")
	var callers sync.WaitGroup
	for i := range 100 {
		callers.Go(func() {
			e, end := restart(i), error(nil)
			if i%2 == 1 {
				e.Action, end = "undone", errMine
			}
			if err := db.Update(func(tx *store.Tx) error { return errors.Join(log.Append(tx, e), end) }); !errors.Is(err, end) {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	<-changed
	wantWhole(t, log, 1, 50)
	if undone := list(t, log, api.AuditQuery{Action: "undone"}); len(undone) > 0 {
		t.Fatalf("it lists %+v", undone)
	}
}

func TestARepeatedRefusalIsRecordedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := open(t, storetest.Open(t), 0)
		for range 90 {
			for _, e := range []api.Entry{
				{Actor: "a", Action: "stop", Agent: "x", Details: api.Details{Code: "forbidden"}},
				{Actor: "b", Action: "stop", Agent: "x", Details: api.Details{Code: "forbidden"}},
				{Actor: "a", Action: "start", Agent: "x", Details: api.Details{Code: "forbidden"}},
				{Actor: "a", Action: "stop", Agent: "x", Details: api.Details{Code: "halted"}},
				{Actor: "a", Action: "stop", Agent: strings.Repeat("€", 100_000), Details: api.Details{Code: "forbidden"}},
			} {
				log.Refusal(e)
			}
			time.Sleep(time.Second)
		}
		wantWhole(t, log, 1, 10)
		if size := len(export(t, log)); size > 10_000 {
			t.Fatalf("a refused request put %d bytes in the log", size)
		}
	})
}

func TestEntriesHeldThroughAnOutageAreStoredInOrderAndTheDroppedAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := storetest.Path(t)
		db := storetest.OpenAt(t, path)
		log := open(t, db, 0)
		log.Record(restart(0))
		mend := storetest.Break(t, path)
		log.Record(restart(1))
		synctest.Wait()
		const offered, room = 2500, 1998 // two of the 2,000 places are taken: by agent-1 and by the outage's own entry
		appendAll(t, db, log, offered, func(i int) api.Entry { return restart(i + 2) })
		wantWhole(t, log, 1, 1) // readers see nothing that is not synced

		synced := log.Changed()
		mend()
		<-synced
		wantWhole(t, log, 1, 3+room+1)
		outage := list(t, log, api.AuditQuery{Action: api.ActionStore})
		if len(outage) != 2 || outage[0].Outcome != api.Unavailable || !strings.Contains(outage[0].Details.Message, path) ||
			outage[1].Outcome != api.Available || outage[1].Details.Dropped != offered-room {
			t.Fatalf("the outage is recorded as %+v", outage)
		}
		for i, e := range list(t, log, api.AuditQuery{Action: "restart", Limit: 1000}) {
			if e.Agent != restart(i).Agent {
				t.Fatalf("restart %d is of %s", i, e.Agent)
			}
		}
	})
}

func TestDroppedEntriesAreReportedByTheNextBootIfNeedBe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := storetest.Path(t)
		db := storetest.OpenAt(t, path)
		log := open(t, db, 0)
		mend := storetest.Break(t, path)
		log.Record(restart(0))
		synctest.Wait()
		appendAll(t, db, log, 2005, restart)
		log.Close()
		mend()
		must(t, db.Close())

		log = open(t, storetest.OpenAt(t, path), 0)
		if last := list(t, log, api.AuditQuery{Descending: true})[0]; last.Outcome != api.Available || last.Details.Dropped != 7 {
			t.Fatalf("the last entry is %+v", last)
		}
	})
}
