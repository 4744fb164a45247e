package web

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// webhook is a receiver on loopback.
func webhook(t *testing.T) (url string, bodies *transcript) {
	bodies = new(transcript)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(bodies, r.Body) }))
	t.Cleanup(server.Close)
	return server.URL, bodies
}

// scrape returns each series' value, by its name with its labels.
func (s *site) scrape() map[string]float64 {
	values := map[string]float64{}
	for line := range strings.Lines(s.call(s.viewer, "GET //metrics", "").want(http.StatusOK).body) {
		if at := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
			values[line[:at]] = must(strconv.ParseFloat(strings.TrimSpace(line[at:]), 64))
		}
	}
	return values
}

func TestMetricsTellTheFleetsState(t *testing.T) {
	hook, _ := webhook(t)
	s := newSite(t, options{notify: []string{hook}})
	scout := s.addAgent("scout")
	s.addAgent("writer")
	s.finish(s.operator, "POST /fleet/restart", "")
	s.finish(s.operator, "POST /agents/writer/stop", "")
	s.call(scout, "POST /agents/scout/busy", "").want(http.StatusOK)
	s.call(scout, "PUT /agents/scout/alert", `{"text": "help"}`).want(http.StatusNoContent)
	s.call(s.viewer, "GET //metrics", "") // a second scrape must count nothing twice
	text := s.call(s.viewer, "GET //metrics", "").want(http.StatusOK).body
	for _, want := range []string{
		`drover_engine_up 1`, `drover_store_up 1`, `drover_halted 0`, `drover_last_run_success 1`,
		`drover_agents{state="running"} 1`, `drover_agents{state="stopped"} 1`, `drover_agents{state="crash_loop"} 0`,
		`drover_agent_up{agent="scout",project="default"} 1`, `drover_agent_busy{agent="scout",project="default"} 1`,
		`drover_agent_wanted{agent="writer",project="default"} 0`, `drover_agent_attention{agent="scout",code="alert",project="default"} 1`,
		`drover_audit_entries_total{action="put",outcome="created"} 2`, `drover_notify_up{receiver="1 (http)"} 1`,
		`drover_http_requests_total{route="PUT /api/v1/agents/:name",status="200"} 2`,
	} {
		if !strings.Contains(text, "\n"+want+"\n") {
			t.Errorf("no line %s", want)
		}
	}
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "drover_") && !strings.HasPrefix(line, "# ") {
			t.Errorf("a name lacks the prefix: %s", line)
		}
	}
	source := string(must(os.ReadFile("metrics.go")))
	for _, file := range []string{"../examples/prometheus/alerts.yml", "../docs/operations.md"} {
		for _, name := range regexp.MustCompile(`drover_\w+[a-z]\b`).FindAllString(string(must(os.ReadFile(file))), -1) {
			// The gauges that this scrape lacks need checkpoints, models or backups.
			optional := strings.HasPrefix(name, "drover_agent_checkpoint_") || strings.HasPrefix(name, "drover_agent_model_") || strings.HasPrefix(name, "drover_backup_")
			declared := optional && strings.Contains(source, `gauge("`+strings.TrimPrefix(name, "drover_")+`"`)
			if !declared && !strings.Contains(text, "# TYPE "+name+" ") {
				t.Errorf("%s names %s, which does not exist", file, name)
			}
		}
	}
}

func TestTheSupervisorsIncidentsAreNotifiedOnce(t *testing.T) {
	hook, bodies := webhook(t)
	s := newSite(t, options{notify: []string{hook}})
	scout := s.addAgent("scout")
	s.finish(s.operator, "POST /fleet/restart", `{"only_drifted": true}`) // nothing to do
	for range 2 {
		s.call(scout, "PUT /agents/scout/alert", `{"text": "sign me in"}`).want(http.StatusNoContent)
	}
	s.engine.Build(image, enginetest.Behaviour{Output: "v2"})
	s.eventually("scout has drifted", func() bool { return read[api.Agent](s, s.viewer, "/agents/scout").Drift != nil })
	s.finish(s.operator, "POST /fleet/restart", `{"only_drifted": true}`)
	s.engine.Build(image, enginetest.Behaviour{CannotStart: true})
	s.call(s.operator, "POST /fleet/restart?wait=100s", "").want(http.StatusOK)
	s.finish(s.operator, "POST /fleet/halt", "")
	s.engine.Down()
	s.eventually("the engine's outage is notified", func() bool { return strings.Contains(bodies.String(), `"action":"engine"`) })

	var got []string
	for decoder := json.NewDecoder(strings.NewReader(bodies.String())); decoder.More(); {
		var e api.Entry
		must(0, decoder.Decode(&e))
		got = append(got, e.Action+" "+e.Outcome)
	}
	want := []string{"attention raised", "fleet_restart succeeded", "attention raised", "halt succeeded", "engine unavailable"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
