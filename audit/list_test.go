package audit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
)

func TestPagesHoldExactlyTheMatchingEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const total, keep = 2200, 1500
		random := rand.New(rand.NewPCG(5, 6))
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		long := strings.Repeat("n", 200) // two names that share a bitmap
		db := storetest.Open(t)
		log := open(t, db, keep)
		var all []api.Entry
		for len(all) < total {
			time.Sleep(time.Minute)
			appendAll(t, db, log, 100, func(int) api.Entry {
				e := api.Entry{
					Seq: uint64(len(all) + 1), Time: time.Now(), Actor: pick("a", "ab"), Action: pick("a", "start", "stop"),
					Agent: pick("", "a", long+"1", long+"2"), Operation: fmt.Sprint("op_", len(all)/300),
				}
				all = append(all, e)
				return e
			})
		}

		is := func(value, want string) bool { return want == "" || value == want }
		for range 100 {
			q := api.AuditQuery{
				Actor: pick("", "a", "ab"), Action: pick("", "", "a", "stop", "never"), Agent: pick("", "a", long+"1"),
				Operation: pick("", "", "op_0", "op_3", "op_7"), Descending: random.IntN(2) == 0, Limit: 1 + random.IntN(200),
				After: uint64(random.IntN(2) * random.IntN(total+100)),
			}
			if random.IntN(3) == 0 {
				q.Since = all[random.IntN(total)].Time
			}
			var got, want []uint64
			for _, e := range all[total-keep:] {
				if is(e.Actor, q.Actor) && is(e.Action, q.Action) && is(e.Agent, q.Agent) && is(e.Operation, q.Operation) &&
					!e.Time.Before(q.Since) && (q.After == 0 || e.Seq != q.After && (e.Seq < q.After) == q.Descending) {
					want = append(want, e.Seq)
				}
			}
			if q.Descending {
				slices.Reverse(want)
			}
			for next := q; ; {
				page, err := log.List(next)
				must(t, err)
				for _, e := range page.Items {
					got = append(got, e.Seq)
				}
				if page.Next == "" {
					break
				}
				next.After, err = strconv.ParseUint(page.Next, 10, 64)
				if err != nil || len(page.Items) != q.Limit || len(got) >= len(want) {
					t.Fatalf("%+v: a page of %d has the cursor %q", q, len(page.Items), page.Next)
				}
			}
			if !slices.Equal(got, want) {
				t.Fatalf("%+v gave %v, want %v", q, got, want)
			}
		}
	})
}
