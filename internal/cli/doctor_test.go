package cli

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/drover/drover/internal/api"
)

func TestReportAndDoctorFitTheTerminalAndOnlyARiskExits1(t *testing.T) {
	long, now := strings.Repeat("w", 63), time.Now()
	unruly := "\x1b[2Jé\nforged " + strings.Repeat(long+long+" word ", 2)
	agent := api.AgentCheckup{Agent: long, ComposeFiles: []string{unruly}, Findings: []api.Finding{
		{Topic: api.TopicBusy, Level: api.LevelGap, Text: unruly, Add: []string{"x-drover:", "  busy: [a]"}},
		{Topic: api.TopicTest, Level: api.LevelGap, Text: "untested", Add: []string{"x-drover:", "  probe: [b]"}},
	}, Add: []string{"x-drover:", "  busy: [a]", "  probe: [b]"}}
	lossy := api.AgentCheckup{Agent: "b", AtRisk: true, Findings: []api.Finding{{Topic: api.TopicNotPutBack, Level: api.LevelRisk, Text: "/data"}}}
	unseen := api.AgentCheckup{Agent: "c", AtRisk: true}
	e, _ := scripted(t, map[string][]any{
		"GET /report": {api.Report{Since: now, Until: now, BackupAge: "3 hours ago", Agents: []api.AgentReport{
			{Agent: long, State: api.StateCrashLoop, At: &now, Line: unruly, Printed: []string{unruly}},
			{Agent: "gone", Line: "2.0 is waiting", Source: "https://example.com/gone"},
		}}},
		"GET /agents/a/doctor": {agent},
		"GET /agents/b/doctor": {lossy},
		"GET /doctor":          {api.Checkup{Agents: []api.AgentCheckup{agent, lossy, unseen}, AtRisk: []string{"b", "c"}}},
	})
	e.run(t, "doctor", "b").want(t, 1, "could lose data of b")
	shown := e.run(t, "report").want(t, 0, "crash loop", "removed", "waiting https://example.com/gone", "Last backup: 3 hours ago").stdout +
		e.run(t, "doctor", "a").want(t, 0, ":\n    x-drover:\n      busy: [a]\n      probe: [b]\n").stdout + e.run(t, "doctor").want(t, 1, "could lose data of b; it is not known what an upgrade would put back of c").stdout
	for line := range strings.Lines(shown) {
		if utf8.RuneCountInString(line) > 121 || strings.Contains(line, "\x1b") || strings.HasPrefix(line, "forged") {
			t.Errorf("it printed %q", line)
		}
	}
}
