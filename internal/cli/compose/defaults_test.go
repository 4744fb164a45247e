package compose

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// settingsOf has a line for each agent: its service and its settings.
func settingsOf(t *testing.T, p *Project) string {
	t.Helper()
	var lines []string
	for _, s := range p.Specs {
		settings, err := json.Marshal(s.Settings)
		check(t, err)
		lines = append(lines, s.Service+" "+string(settings))
	}
	return strings.Join(lines, "\n")
}

func defaults(settings string) string { return "x-drover-project:\n  defaults: " + settings + "\n" }

func TestDefaultsReachServicesAcrossFiles(t *testing.T) {
	const override = "compose.override.yaml"
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"variables and anchors": {files{"compose.yaml": "x-drover: &all {job: true, pinned: false}\n" + defaults("{<<: *all, pinned: $PIN, busy: [echo, $$1, $COMPOSE_PROJECT_NAME]}") + oneService, ".env": "PIN=yes"},
			`app {"pinned":true,"job":true,"busy":["echo","$1","lab"]}`},
		"a top-level x-drover": {files{"compose.yaml": "x-drover: &unused {pinned: true}\n" + oneService}, `app {}`},
		"only in an override":  {files{"compose.yaml": oneService, override: defaults("{pinned: true}")}, `app {"pinned":true}`},
		"a later file wins": {files{"compose.yaml": defaults("{job: true, busy: [a], rollover: {handover: /h}}") + oneService, override: defaults("{busy: [b], rollover: false}")},
			`app {"job":true,"busy":["b"]}`},
		"checkpoint, through every layer": {files{
			"compose.yaml": "include: [db.yaml]\n" + defaults("{checkpoint: {exclude: [a]}}") + oneService + "    x-drover: {checkpoint: true}",
			override:       defaults("{checkpoint: {exclude: [b]}}"),
			"db.yaml":      defaults("{checkpoint: false}") + "services: {db: {image: db}, own: {image: own, x-drover: {checkpoint: {exclude: [c]}}}}",
		}, `app {"checkpoint":{"exclude":["a","b"]}}
db {"off":["checkpoint"]}
own {"checkpoint":{"exclude":["a","b","c"]}}`},
		"!reset and !override": {files{"compose.yaml": defaults("{job: true, rollover: {handover: /h, approval: true}}") + oneService, override: defaults("{job: !reset null, rollover: !override {handover: /o}}")},
			`app {"rollover":{"handover":"/o"}}`},
		"a service over a later file": {files{"compose.yaml": oneService + "    x-drover: {pinned: false}", override: defaults("{pinned: true}")}, `app {}`},
		"includes, the nearest first": {files{
			"compose.yaml": "include: [db/c.yaml]\n" + defaults("{pinned: true, busy: [top]}") + oneService,
			"db/c.yaml":    "include: [log.yaml]\n" + defaults("{job: true, busy: [$WHO]}") + "services: {db: {image: db}, own: {image: own, x-drover: {job: false}}}",
			"db/.env":      "WHO=db",
			"db/log.yaml":  defaults("{busy: [log]}") + "services: {log: {image: log}, off: {image: a, profiles: [a]}}",
		}, `app {"pinned":true,"busy":["top"]}
db {"pinned":true,"job":true,"busy":["db"]}
log {"pinned":true,"job":true,"busy":["log"]}
own {"pinned":true,"busy":["db"]}`},
		"not from an extended file": {files{"compose.yaml": "services: {a: {extends: {file: b.yaml, service: app}}}", "b.yaml": defaults("{job: true}") + oneService}, `a {}`},
	} {
		t.Run(name, func(t *testing.T) {
			enter(t, c.files)
			if p := mustLoad(t, Options{}); settingsOf(t, p) != c.want || p.Warnings != nil {
				t.Errorf("got %s with warnings %q, want %s", settingsOf(t, p), p.Warnings, c.want)
			}
		})
	}
}

func TestAMistakeInTheDefaultsNamesItsFileAndLine(t *testing.T) {
	good, bad := defaults("{job: true}"), defaults("{job: maybe}")
	for want, content := range map[string]files{
		"compose.yaml, line 2: x-drover-project.defaults.job":   {"compose.yaml": bad + "include: [db.yaml]", "db.yaml": good + oneService},
		"db.yaml, line 2: x-drover-project.defaults.job":        {"compose.yaml": good + "include: [db.yaml]", "db.yaml": bad + oneService},
		"override.yaml, line 1: x-drover-project.default: unkn": {"compose.yaml": good + oneService, "compose.override.yaml": "x-drover-project: {default: {}}"},
		"override.yaml, line 2: x-drover-project.defaults.job":  {"compose.yaml": good + oneService, "compose.override.yaml": defaults("{job: '${NO_JOB:?}'}")},
		"override.yaml, line 1: services.app.x-drover.rollover: Compose cannot merge this with the list or mapping that it overrides; write !override": {
			"compose.yaml": oneService + "    x-drover: {rollover: {handover: /h}}", "compose.override.yaml": "services: {app: {x-drover: {rollover: false}}}"},
	} {
		enter(t, content)
		if _, err := Load(t.Context(), Options{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	write(t, files{"compose.yaml": oneService + "    x-drover: {rollover: {handover: /h}}", "compose.override.yaml": "services: {app: {x-drover: {rollover: !override false}}}"})
	if got := settingsOf(t, mustLoad(t, Options{})); got != "app {}" {
		t.Errorf("with !override: got %s", got)
	}
}
