package notify

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/nicholas-fedor/shoutrrr/pkg/format"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/email/smtp"

	"github.com/drover/drover/internal/api"
)

func TestOnlyIncidentsHaveAHeadline(t *testing.T) {
	done := &api.Counts{Total: 2, Processed: 2, Successes: 2, Recreated: 2}
	for _, c := range []struct {
		action, outcome string
		details         api.Details
		want            string
	}{
		{"attention", "raised", api.Details{Code: "crash_loop"}, "needs attention (crash loop)"},
		{"attention", "cleared", api.Details{Code: "crash_loop"}, ""},
		{"attention", "raised", api.Details{Code: "job_failed"}, "needs attention (job failed)"},
		{"attention", "raised", api.Details{Code: "exited"}, "needs attention (exited)"},
		{"attention", "raised", api.Details{Code: "restore_failed"}, "needs attention (restore failed)"},
		{"attention", "raised", api.Details{Code: "checkpoint_failed"}, "needs attention (checkpoint failed)"},
		{"data", "failed", api.Details{Name: "c1"}, ""}, // the attention says so
		{"data", "accepted", api.Details{Name: "c1"}, "stays half restored"},
		{"data", "restored", api.Details{Name: "c1"}, ""}, // the rollback's attention says so
		{"crash", "crashed", api.Details{ExitCode: new(3)}, ""},
		{"crash", "crashed", api.Details{Code: "stays_down", ExitCode: new(3)}, "crashed with exit code 3, and its restart policy does not start it again"},
		{"crash", "exited", api.Details{Code: "stays_down", ExitCode: new(0)}, "exited with code 0, and its restart policy does not start it again"},
		{"crash", "crashed", api.Details{Code: "stays_down", ExitCode: new(137), OOM: true}, "ran out of memory"},
		{"dependency", "rolled_back", api.Details{Code: "gate_failed"}, ""},
		{"probation", "failed", api.Details{Code: "gate_failed"}, ""},
		{"apply", "failed", api.Details{Code: "gate_failed", Counts: &api.Counts{Total: 2, Processed: 1, Failures: 1}}, ""},
		{"apply", "failed", api.Details{Code: "gate_failed", Counts: &api.Counts{Total: 2, Processed: 2, Failures: 1, Successes: 1, Recreated: 1}}, ""},
		{"dependency", "restarted", api.Details{}, ""},
		{"dependency", "failed", api.Details{Code: "gate_failed"}, "failed (gate failed) when ann's operation on another agent"},
		{"backup", "failed", api.Details{}, "the scheduled backup failed"},
		{"backup", "missed", api.Details{}, "missed twice"},
		{"backup", "succeeded", api.Details{}, ""},
		{"restore", "failed", api.Details{}, "the restore is unfinished"},
		{"restore", "kept", api.Details{}, "overwrote nothing"},
		{"restore", "filled", api.Details{}, ""},
		{"engine", "unavailable", api.Details{}, "engine cannot be reached"},
		{"engine", "available", api.Details{}, ""},
		{"store", "unavailable", api.Details{}, "store cannot be written"},
		{"halt", "succeeded", api.Details{Counts: done}, "ann halted the fleet"},
		{"halt", "refused", api.Details{}, ""},
		{"resume", "succeeded", api.Details{Counts: done}, ""},
		{"resume", "failed", api.Details{}, "the resume by ann failed"},
		{"apply", "failed", api.Details{Code: "pull_failed", Counts: &api.Counts{Total: 1, Processed: 1, Failures: 1}}, "failed (pull failed): 1 of 1 agent processed"},
		{"apply", "failed", api.Details{ErrorClass: api.EngineUnavailable}, "failed (engine unavailable)"},
		{"restart", "failed", api.Details{}, ""},
		{"apply", "succeeded", api.Details{Counts: done}, ""},
		{"apply", "failed", api.Details{DryRun: true}, ""},
		{"apply", "cancelled", api.Details{Counts: &api.Counts{Total: 2}}, "was cancelled: 0 of 2"},
		{"fleet_restart", "succeeded", api.Details{Counts: done}, ""},
		{"fleet_restart", "succeeded", api.Details{Counts: done, Upgrade: true}, "the upgrade by ann finished: 2 of 2"},
		{"fleet_restart", "succeeded", api.Details{Counts: &api.Counts{}, Upgrade: true}, ""},
		{"fleet_restart", "failed", api.Details{Counts: &api.Counts{Total: 2, Processed: 1, Failures: 1}}, "the fleet restart by ann failed"},
		{
			"fleet_restart", "failed",
			api.Details{Counts: &api.Counts{Total: 4, Processed: 1, Successes: 1, StoppedEarly: new(api.StopLeaseLost)}},
			"only partly done: 1 of 4 agents processed, 1 succeeded; it stopped early (lease lost foreign)",
		},
		{
			"fleet_restart", "failed",
			api.Details{Upgrade: true, Counts: &api.Counts{Total: 3, Processed: 3, Successes: 1, Skipped: 2}},
			"the upgrade by ann replaced no agent: 3 of 3 agents processed, 1 not replaced, 2 skipped",
		},
	} {
		got := headline(api.Entry{Actor: "ann", Action: c.action, Outcome: c.outcome, Details: c.details})
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s %s: got %q, want %q", c.action, c.outcome, got, c.want)
		}
	}
}

func TestARollbackThatAnOlderDroverWordedStillNamesItsAgent(t *testing.T) {
	const said = "the new container exited 1, and the previous one did not come up either"
	e := api.Entry{Action: api.ActionAttention, Agent: "scout", Outcome: api.Raised, Details: api.Details{Code: api.AttentionRolledBack, Message: said}}
	if got, want := sentence(e, "ntfy", ""), "drover: scout needs attention (rolled back): "+said; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMarkupAndMentionsStayText(t *testing.T) {
	const text = "<!channel> & @everyone `[x](y)`"
	for service, want := range map[string]string{
		"ntfy":    text,
		"slack":   "&lt;!channel&gt; &amp; @\u200beveryone `[x](y)`",
		"discord": "`<!channel> & @\u200beveryone '[x](y)'`",
	} {
		if got := quote(text, service); got != want {
			t.Errorf("%s: got %q, want %q", service, got, want)
		}
	}
}

func TestAMailURLCannotTurnMarkupOn(t *testing.T) {
	mail := &smtp.Config{UseHTML: true}
	mailKeys := format.NewPropKeyResolver(mail)
	if err := mailKeys.UpdateConfigFromParams(mail, plainMode("smtp")); err != nil || mail.UseHTML {
		t.Errorf("smtp: %v, %v", mail.UseHTML, err)
	}
}

func FuzzASentenceIsOneBoundedLineOfText(f *testing.F) {
	for _, seed := range []string{"", "\x1b]0;title\a\x9b", "\xff\u2028", strings.Repeat("@", 5000), strings.Repeat("&", 5000), strings.Repeat("\x00", 5000)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, service := range []string{"ntfy", "slack", "discord"} {
			got := sentence(alert("scout", text), service, "")
			if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || len(got) > 4096 ||
				service == "discord" && (utf8.RuneCountInString(got) > 2000 || text != "" && strings.Count(got, "`") != 2) {
				t.Errorf("%s: %q", service, got)
			}
		}
	})
}
