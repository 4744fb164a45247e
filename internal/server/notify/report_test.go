package notify

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks/cron"
	"github.com/drover/drover/internal/test/storetest"
)

// nightly tells of one failure, and keeps its output from viewers as the supervisor does.
type nightly struct{}

func (nightly) Report(_ context.Context, c api.Caller, q api.ReportQuery) (api.Report, error) {
	ann := api.AgentReport{Agent: "ann", Line: "1 → 2 failed"}
	if c.Role.Includes(api.Operator) {
		ann.Printed = []string{"its secret"}
	}
	summary := "the first"
	if !q.Since.IsZero() {
		summary = "of " + time.Since(q.Since).Round(time.Hour).String()
	}
	return api.Report{Summary: summary, Agents: []api.AgentReport{ann}}, nil
}

func (nightly) Printed(context.Context, api.Entry) (agent, line string) { return "ann", "its secret" }

func TestReportsKeepTheirScheduleAndHoldOutputOnlyIfAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := storetest.OpenAt(t, storetest.PathInMemory(t))
		log, err := audit.Open(db, audit.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer log.Close()
		serve := func(d time.Duration, withOutput bool) (sent string) {
			n, err := New(db, log, zerolog.Nop(), []string{"logger://"}, "")
			if err != nil {
				t.Fatal(err)
			}
			n.Reports = Reports{From: nightly{}, WithOutput: withOutput}
			n.Reports.Schedule, _ = cron.Parse("", "@every 24h")
			n.receivers[0].send = func(_ context.Context, what notice) error {
				kind := "incident"
				if what.report != nil {
					kind = what.report.Summary
				}
				sent += fmt.Sprintf("%s %t; ", kind, strings.Contains(what.text("ntfy", ""), "its secret"))
				return nil
			}
			ctx, cancel := context.WithTimeout(t.Context(), d)
			defer cancel()
			var running sync.WaitGroup
			running.Go(func() { n.Run(ctx) })
			time.Sleep(time.Minute)
			log.Record(api.Entry{Actor: api.System, Action: api.ActionEngine, Outcome: api.Unavailable})
			running.Wait()
			return sent
		}
		expect := func(what, got, want string) {
			if got != want {
				t.Errorf("%s: got %q, want %q", what, got, want)
			}
		}
		expect("two days", serve(49*time.Hour, false), "incident false; the first false; of 24h0m0s false; ")
		expect("a restart in between", serve(time.Hour, false), "incident false; ")
		time.Sleep(70 * time.Hour)
		expect("after three days away", serve(time.Hour, true), "of 72h0m0s true; incident true; ")
		time.Sleep(shutdownGrace)
	})
}

func TestALongReportFitsAndMentionsNobody(t *testing.T) {
	r := api.Report{Summary: "100 agents changed", BackupAge: "3 hours ago"}
	for i := range 100 {
		r.Agents = append(r.Agents, api.AgentReport{Agent: fmt.Sprint("n", i), Line: "1 → @everyone", Printed: []string{"@here\n<b>"}})
	}
	text := reportText(&r, "discord", "https://drover.example")
	if len(text) > 2000 || strings.Contains(text, "@everyone") || strings.Contains(text, "@here") ||
		!strings.Contains(text, "n0 ") || !strings.HasSuffix(text, " more in `drover report`\nlast backup: 3 hours ago\nhttps://drover.example/") {
		t.Errorf("%d bytes:\n%s", len(text), text)
	}
}
