package compose

import (
	"strings"
	"testing"
)

func TestASettingThatWouldBeMisreadIsRefusedWithItsCause(t *testing.T) {
	const models = "x-drover-project: {models: {openai: null}}\n"
	service := func(keys string) string { return "services:\n  app: {image: app, " + keys + "}\n" }
	settings := func(keys string) string { return service("x-drover: {" + keys + "}") }
	for text, want := range map[string]string{
		settings("models: [openai], budget: {tokens_per_day: 500.000}") + models:   "line 2: services.app.x-drover.budget.tokens_per_day: YAML reads 500.000 as 500; write it with no point",
		settings("models: [openai], budget: {tokens_per_day: 1.500.000}") + models: "between its thousands",
		settings("models: [openai], budget: {requests_per_hour: 0600}") + models:   "YAML reads 0600 as 384; write it without the leading zero",
		settings("checkpoint: {keep: 08}"):                                         "leading zero",
		settings("checkpoint: {keep: 0x10}"):                                       "put it in quotes",
		settings("checkpoint: {keep: '${KEEP}'}"):                                  "leading zero",
		settings("checkpoint: {max_size: 500}"):                                    "no unit",
		settings("max_memory: 2"):                                                  "line 2: services.app.x-drover.max_memory: 2 has no unit, so it would be bytes",
		settings("max_memory: 1.5"):                                                "no unit",
		settings("max_memory: 1.500m"):                                             "between its thousands",
		settings("drain_timeout: 3.600s"):                                          "between its thousands",
		settings("drain: [chmod, 0600, /f]"):                                       "x-drover.drain.1: YAML reads this as a number",
		settings("probe: [has-version, 1.10]"):                                     "put it in quotes",
		settings("checkpoint: {exclude: [2026-01-01]}"):                            "put it in quotes",
		"x-a: &a {checkpoint: {keep: 010}}\n" + settings("<<: *a"):                 "line 1: services.app.x-drover.checkpoint.keep",
		service("") + "x-drover-project: {defaults: {checkpoint: {keep: 0600}}}":   "leading zero",
		service("") + "x-drover-project: {defaults: {max_memory: 2}}":              "no unit",

		service("x-drovr: {pinned: true}"):                          "line 2: services.app.x-drovr: unknown key; did you mean x-drover?",
		service("x-drovr: null"):                                    "did you mean x-drover?",
		service("x-dorver: {pinned: true}, dns: !reset []"):         "did you mean x-drover?",
		service("x-drover\u00a0: {pinned: true}"):                   "has a non-breaking space",
		service("x-Drover: {pinned: true}"):                         "did you mean x-drover?",
		service("x-drover.pinned: true"):                            "write x-drover: {pinned: …}",
		service("healthcheck: {test: a, x-drover: {pinned: true}}"): "indented too far",
		service("x-drover-project: {defaults: {pinned: true}}"):     "line 2: services.app.x-drover-project: it belongs at the top level",
		service("") + "  x-drover: {pinned: true}":                  "this is no service",
		service("") + "x-drover-projct: {defaults: {pinned: true}}": "line 3: x-drover-projct: unknown key; did you mean x-drover-project?",

		settings("max_memory: 1.5g, busy_every: 0.500s, checkpoint: {keep: 1_000, max_size: 1e9}, drain: [chmod, '0600', 5, 0.5]"):  "",
		service("x-driver: {kind: a}, x-docker: {api: 1}, cpus: 0.50") + "x-drover-defaults: &d {models: [a]}\nx-drover: {a: &a 1}": "",
	} {
		enter(t, files{"compose.yaml": text, ".env": "KEEP=010"})
		p, err := Load(t.Context(), Options{})
		if want == "" && (err != nil || len(p.Warnings) > 0) || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
	}
}

func TestWhatComposeWouldMisreadTooIsWarnedOf(t *testing.T) {
	enter(t, files{"compose.yaml": `x-drover: {pinned: true}
services:
  app:
    image: app
    pids_limit: 1.000
    labels: {version: 1.10}
    secrets: [{source: key, mode: 0440}]
secrets: {key: {file: compose.yaml}}`})
	got := mustLoad(t, Options{}).Warnings
	for i, want := range []string{"line 1: x-drover has no effect at the top level", "pids_limit: YAML reads 1.000 as 1;", "labels.version: YAML reads this"} {
		if len(got) != 3 || !strings.Contains(got[i], want) {
			t.Errorf("got %q, want %q among three", got, want)
		}
	}
}
