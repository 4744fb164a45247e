package notify

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
)

// scripted is a shoutrrr receiver in a bubble. It keeps each text that it is sent, and answers with err.
type scripted struct {
	*audit.Log
	mu          sync.Mutex
	err         error
	sent        []string
	stop, start func() // the notifier
}

func withScripted(t *testing.T, keep int, test func(*testing.T, *scripted)) {
	synctest.Test(t, func(t *testing.T) {
		db := storetest.Open(t)
		log, err := audit.Open(db, audit.Options{Keep: keep})
		if err != nil {
			t.Fatal(err)
		}
		defer log.Close()
		s := &scripted{Log: log}
		s.start = func() {
			n, err := New(db, log, zerolog.Nop(), []string{"logger://"}, "")
			if err != nil {
				t.Fatal(err)
			}
			n.receivers[0].send = func(_ context.Context, n notice) error {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.sent = append(s.sent, n.text("", ""))
				return s.err
			}
			ctx, cancel := context.WithCancel(t.Context())
			s.stop = func() { cancel(); synctest.Wait() }
			go n.Run(ctx)
		}
		s.start()
		test(t, s)
	})
}

// answer waits an hour, then sets the next answers and returns what was sent so far.
func (s *scripted) answer(err error) (sent []string) {
	time.Sleep(time.Hour)
	s.mu.Lock()
	defer s.mu.Unlock()
	sent, s.sent, s.err = s.sent, nil, err
	return sent
}

func (s *scripted) wantReported(t *testing.T, want ...string) {
	t.Helper()
	page, err := s.List(api.AuditQuery{Action: api.ActionNotify})
	var got []string
	for _, e := range page.Items {
		got = append(got, fmt.Sprintf("%s %s %s %d", e.Details.Name, e.Outcome, e.Agent, e.Details.Dropped))
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("the log reports %q (%v), want %q", got, err, want)
	}
}

func wantSent(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, strings.HasSuffix) {
		t.Errorf("sent %q, want texts that end in %q", got, want)
	}
}

func TestAPartlyDeliveredNotificationIsRepeatedAFewTimesAndThenReported(t *testing.T) {
	withScripted(t, 0, func(t *testing.T, s *scripted) {
		s.answer(errors.New("one of two rooms is gone"))
		s.Record(alert("ann", "a"))
		s.Record(alert("bob", "b"))
		wantSent(t, s.answer(nil), "a", "a", "a", "a", "a", "b"+givenUpNote(1), "b"+givenUpNote(1))
		s.Record(alert("cid", "c"))
		s.Record(alert("dot", "d"))
		wantSent(t, s.answer(nil), "c\n2 before this one may not have arrived: see drover audit --action notify", "d")
		s.wantReported(t, "1 (logger) gave_up ann 0", "1 (logger) gave_up bob 0")
	})
}

func TestAnUnreachableServiceIsWaitedForAndToldWhatRetentionDropped(t *testing.T) {
	withScripted(t, 5, func(t *testing.T, s *scripted) {
		s.answer(&net.OpError{Op: "dial", Err: errors.New("refused")})
		s.Record(alert("ann", "first"))
		synctest.Wait()
		for i := range 12 {
			s.Record(alert("bob", fmt.Sprint(i)))
		}
		s.answer(nil)
		wantSent(t, s.answer(nil), "first", "dropped 7 of the audit log's entries before they were sent; see --keep-audit", "7", "8", "9", "10", "11")
		s.wantReported(t, "1 (logger) lost  7")
	})
}

func TestOneAgentsFloodIsSentOnceAMinuteAndDelaysNoOther(t *testing.T) {
	withScripted(t, 10, func(t *testing.T, s *scripted) {
		for i := range 50 {
			e := alert("ann", fmt.Sprint(i))
			e.Actor = "agent:ann"
			s.Record(e)
		}
		s.Record(alert("bob", "help"))
		wantSent(t, s.answer(nil), ": 0", "help", "49 (and 48 more like it)")
	})
}

func TestOnlyAFailureThatDoesNoHarmIsRepeatedWithoutEnd(t *testing.T) {
	in, gone := newInbox(t), newInbox(t)
	gone.Close()
	for _, c := range []struct {
		address string
		status  int32
		want    bool
	}{
		{gone.ntfy(), 0, true},
		{gone.hook(), 0, true},
		{in.ntfy(), http.StatusNotFound, false},
		{in.hook(), http.StatusBadGateway, true},
		{in.hook(), http.StatusUnauthorized, true},
		{in.hook(), http.StatusRequestEntityTooLarge, false},
	} {
		in.status.Store(c.status)
		r, err := newReceiver(1, c.address, "")
		if err != nil {
			t.Fatal(err)
		}
		if err := r.send(t.Context(), notice{Entry: alert("ann", "")}); err == nil || r.safeToRepeat(err) != c.want {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestASecondTryHoldsTheNewsBackOnlyForAWhile(t *testing.T) {
	withScripted(t, 0, func(t *testing.T, s *scripted) {
		raise := func(code, message string, reason api.Reason, then time.Duration) {
			s.Record(api.Entry{Actor: api.System, Action: api.ActionAttention, Agent: "ann", Outcome: api.Raised, Details: api.Details{Code: code, Message: message, Reason: reason}})
			time.Sleep(then)
		}
		for wait, want := range map[time.Duration]string{
			time.Second:       "[drover: ann is up.\nBefore that, 2 failed.]",
			2 * secondTryWait: "[drover: ann is DOWN: 2 failed. drover: ann is up.]",
		} {
			raise(api.AttentionRolledBack, "ann is DOWN: 2 failed.", api.SecondTry, 0)
			raise(api.AttentionCrashLoop, "it loops", "", wait)
			raise(api.AttentionRolledBack, "ann is up.", "", 0)
			if got := fmt.Sprint(s.answer(nil)); got != want {
				t.Errorf("a second try of %s: got %s, want %s", wait, got, want)
			}
		}
		raise(api.AttentionRolledBack, "ann is DOWN: 2 failed.", "", 2*loopAfter)
		raise(api.AttentionCrashLoop, "it loops", "", 0)
		if got := s.answer(nil); len(got) != 2 {
			t.Errorf("a later crash loop is news: got %q", got)
		}
	})
}

func TestNewsThatWaitsForASecondTryDelaysNoOtherAndOutlastsARestart(t *testing.T) {
	withScripted(t, 0, func(t *testing.T, s *scripted) {
		record := func(agent, outcome, message string, reason api.Reason) {
			details := api.Details{Code: api.AttentionRolledBack, Message: agent + message, Reason: reason}
			s.Record(api.Entry{Actor: api.System, Action: api.ActionAttention, Agent: agent, Outcome: outcome, Details: details})
		}
		for _, agent := range []string{"late", "mate", "ann", "dismissed", "twice"} {
			record(agent, api.Raised, " is DOWN: 2 failed.", api.SecondTry)
		}
		s.Record(alert("bob", "help"))
		time.Sleep(time.Second)
		s.stop()
		wantSent(t, s.sent, "help")
		s.start()
		record("mate", api.Raised, " is up.", api.Grouped)
		record("ann", api.Raised, " is up.", "")
		record("dismissed", api.Cleared, "", "")
		record("twice", api.Raised, " is DOWN: 3 failed.", api.SecondTry)
		wantSent(t, s.answer(nil), "help", "ann is up.\nBefore that, 2 failed.", "dismissed is DOWN: 2 failed.", "twice is DOWN: 2 failed.",
			"late is DOWN: 2 failed.", "twice is DOWN: 3 failed.")
		s.stop()
		s.start()
		wantSent(t, s.answer(nil))
	})
}
