package audit_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
)

func alert(agent, outcome string, text any) api.Entry {
	return api.Entry{
		Actor: "agent:" + agent, Action: api.ActionAttention, Agent: agent, Outcome: outcome,
		Details: api.Details{Code: api.AttentionAlert, Message: fmt.Sprint(text)},
	}
}

// wantLog checks every entry, written as its minute and second, agent, outcome, text and count.
func wantLog(t *testing.T, log *audit.Log, want ...string) {
	t.Helper()
	var got []string
	for _, e := range list(t, log, api.AuditQuery{}) {
		got = append(got, fmt.Sprintf("%s %s %s %s +%d", e.Time.Format("04:05"), e.Agent, e.Outcome, e.Details.Message+e.Details.Key, e.Details.Dropped))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the log holds\n%q, want\n%q", got, want)
	}
}

func TestAFloodOfAlertsIsAuditedOnceAMinuteWithItsCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := storetest.Open(t)
		log := open(t, db, 10)
		appendAll(t, db, log, 25_600, func(i int) api.Entry { return alert("ann", api.Raised, i) })
		log.Record(alert("bob", api.Raised, "help"))
		time.Sleep(90 * time.Second)
		log.Record(alert("ann", api.Raised, "again"))
		time.Sleep(210 * time.Second)
		log.Record(alert("ann", api.Raised, "later"))
		wantLog(t, log, "00:00 ann raised 0 +0", "00:00 bob raised help +0", "01:00 ann raised 25599 +25598",
			"02:00 ann raised again +0", "05:00 ann raised later +0")
		wantWhole(t, log, 1, 5)
	})
}

func TestFoldedAlertsEndOnTheAgentsTrueState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := open(t, storetest.Open(t), 0)
		for i, outcome := range []string{api.Raised, api.Raised, api.Cleared, api.Raised} {
			log.Record(alert("ann", outcome, i))
		}
		time.Sleep(70 * time.Second)
		log.Record(alert("ann", api.Raised, 4))
		dismissal := alert("ann", api.Cleared, "dismissed")
		dismissal.Actor = "admin"
		log.Record(dismissal)
		log.Record(alert("ann", api.Raised, 5))
		time.Sleep(time.Hour)
		wantLog(t, log, "00:00 ann raised 0 +0", "01:00 ann cleared 2 +0", "01:00 ann raised 3 +1",
			"01:10 ann raised 4 +0", "01:10 ann cleared dismissed +0", "01:10 ann raised 5 +0")
	})
}

func TestTheExpiriesOfAnAgentsHoldsAreFoldedButNotAMaintenanceHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := open(t, storetest.Open(t), 0)
		for i, owner := range []string{"ann", "ann", "ann", "admin", "admin"} {
			details := api.Details{Key: fmt.Sprint(i), Owner: owner}
			log.Record(api.Entry{Actor: api.System, Action: api.ActionLock, Agent: "ann", Outcome: "expired", Details: details})
		}
		time.Sleep(time.Hour)
		wantLog(t, log, "00:00 ann expired 0 +0", "00:00 ann expired 3 +0", "00:00 ann expired 4 +0", "01:00 ann expired 2 +1")
	})
}

func TestFoldedRepeatsOutlastARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := storetest.Open(t)
		log := open(t, db, 0)
		for range 4 {
			must(t, db.Update(func(tx *store.Tx) error {
				return log.AppendRepeating(tx, api.Entry{Actor: api.System, Action: "crash", Agent: "ann", Outcome: "crashed"})
			}))
		}
		log.Close()
		time.Sleep(5 * time.Minute)
		log = open(t, db, 0)
		synctest.Wait()
		wantLog(t, log, "00:00 ann crashed  +0", "05:00 ann crashed  +2")
	})
}

func TestAnAgentThatVariesItsRefusalsCannotFloodTheLogAndAllAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := open(t, storetest.Open(t), 0)
		for i := range 60 {
			log.Refusal(api.Entry{Actor: "agent:ann", Action: "stop", Agent: fmt.Sprint(i), Outcome: api.Refused})
		}
		log.Refusal(api.Entry{Actor: "agent:bob", Action: "stop", Outcome: api.Refused})
		log.Record(alert("ann", api.Raised, "help"))
		wantWhole(t, log, 1, 23)
		time.Sleep(time.Hour)
		counted := 0
		for _, e := range list(t, log, api.AuditQuery{Actor: "agent:ann", Action: "stop"}) {
			counted += 1 + e.Details.Dropped
		}
		if counted != 60 {
			t.Fatalf("%d refusals are counted", counted)
		}
		wantWhole(t, log, 1, 24)
	})
}

func TestDuringAnOutageAgentsGetOnlyTheirShareOfTheEntriesThatWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := storetest.Path(t)
		db := storetest.OpenAt(t, path)
		log := open(t, db, 0)
		mend := storetest.Break(t, path)
		log.Record(restart(0))
		synctest.Wait()
		actors := []string{"agent:ann", "agent:bob", "ci"}
		for _, actor := range actors {
			appendAll(t, db, log, 1100, func(int) api.Entry { return api.Entry{Actor: actor, Action: "message"} })
		}
		mend()
		time.Sleep(time.Minute)
		for i, want := range []int{1000, 798, 200} { // the first restart and the outage have two places
			page, err := log.List(api.AuditQuery{Actor: actors[i], Limit: 1000})
			if err != nil || len(page.Items) != want || page.Next != "" {
				t.Errorf("%s kept %d entries (next %q, %v), want %d", actors[i], len(page.Items), page.Next, err, want)
			}
		}
	})
}
