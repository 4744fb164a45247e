package spec

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/internal/gateway"
)

func fromYAML(t *testing.T, text string) (value any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

// leaves returns the dotted keys of the settings that are not groups.
func leaves(prefix string, keys map[string]schema) (found []string) {
	for name, s := range keys {
		if s.Properties == nil {
			found = append(found, prefix+name)
		}
		found = append(found, leaves(prefix+name+".", s.Properties)...)
	}
	return found
}

// nested writes a dotted key with its value as YAML.
func nested(key, value string) string {
	return "{" + strings.ReplaceAll(key, ".", ": {") + ": " + value + strings.Repeat("}", strings.Count(key, ".")+1)
}

func TestTheSchemaAndTheParserAgreeOnEveryKeyAndKindOfValue(t *testing.T) {
	validator := jsonschema.NewCompiler().MustCompile(schemaFile)
	var committed schema
	must(0, json.Unmarshal(must(os.ReadFile(schemaFile)), &committed))
	values := strings.Split(`null|true|false|Yes|"off"|maybe|""|0|1|"7"|"0600"|"500.000"|2000000|"2000000"|-1|1.5|0s|30s|1h30m|1.5h|-5s|3d|500m|10GiB|2 g|10gigs|patch|Minor|/data|data|"http://localhost:80/a?b"|"https://[::1]"|http://db/ready|http://localhost.example|[]|[a, 1]|[/a]|[[a]]|[null]|{a: b}`, "|")
	for _, key := range leaves("", committed.Definitions["settings"].Properties) {
		for _, value := range values {
			settings := fromYAML(t, nested(key, value))
			var p parser
			p.decodeSettings(SettingsKey, settings)
			for _, file := range []map[string]any{
				{"services": map[string]any{"a": map[string]any{SettingsKey: settings}}}, {ProjectKey: map[string]any{"defaults": settings}},
			} {
				if err := validator.Validate(file); (err == nil) != (p.err == nil) {
					t.Errorf("%s: %s\nthe parser says: %v\nthe schema says: %v", key, value, p.err, err)
				}
			}
		}
	}
}

func TestTheSchemaAndTheParserAgreeOnWholeFiles(t *testing.T) {
	validator := jsonschema.NewCompiler().MustCompile(schemaFile)
	fillIn := strings.NewReplacer("${N}", "5", "$N", "5", "${ON:-yes}", "yes", "${DIR}", "/data", "${STEP}", "minor", "${API}", "openai")
	const service, project = "services: {a: {image: a, x-drover: %s}}", "{services: {a: {image: a}}, x-drover-project: %s}"
	for _, c := range []struct {
		form, settings string
		good           bool
	}{
		{service, `null`, true},
		{service, `{checkpoint: true, rollover: false, budget: false, activity: off}`, true},
		{service, `{min_uptime: "${N}s", busy_every: "${N}m", max_memory: "${N}g", pinned: "${ON:-yes}", follow: "${STEP}", busy: [sleep, $N]}`, true},
		{service, `{checkpoint: {paths: ["${DIR}"], keep: $N}, rollover: {handover: "${DIR}/notes.md"}}`, true},
		{service, `{checkpoint: "${ON:-yes}"}`, true},
		{service, `{busy: "${DIR}"}`, false},
		{service, `{pined: true}`, false},
		{service, `{checkpoint: {path: [/data]}}`, false},
		{service, `{checkpoint: daily}`, false},
		{service, `{gateway: true}`, false},
		{service, `[pinned]`, false},
		{project, `{defaults: null, models: {anthropic: null, local: {api: "${API}", url: "http://ollama/v1", key: $N}}}`, true},
		{project, `{pinned: true}`, false},
		{project, `{models: [anthropic]}`, false},
		{project, `{models: {anthropic: {token: a}}}`, false},
		{project, `{models: {local: {api: ollama, url: "http://ollama"}}, defaults: {models: [local]}}`, false},
		{"{services: {a: {image: a, x-other: 1}}, x-drover: %s}", `{anchors: [1]}`, true},
	} {
		text := fmt.Sprintf(c.form, c.settings)
		filled := fromYAML(t, fillIn.Replace(text)).(map[string]any)
		filled["name"] = "lab"
		_, parserErr := ParseProject(must(json.Marshal(filled)), nil)
		if schemaErr := validator.Validate(fromYAML(t, text)); (parserErr == nil) != c.good || (schemaErr == nil) != c.good {
			t.Errorf("%s\nthe parser says: %v\nthe schema says: %v", text, parserErr, schemaErr)
		}
	}
}

func TestTheSchemaAndTheParserAcceptTheSettingsOfTheExamples(t *testing.T) {
	validator := jsonschema.NewCompiler().MustCompile(schemaFile)
	examples := append(must(filepath.Glob("../../examples/*/compose.yaml")), "../../examples/compose.yaml")
	for _, path := range examples {
		file := fromYAML(t, string(must(os.ReadFile(path)))).(map[string]any)
		var p parser
		defaults := p.decodeProjectSettings(file[ProjectKey])
		for _, service := range file["services"].(map[string]any) {
			p.settings(Inherit(defaults, service.(map[string]any)[SettingsKey]))
		}
		if err := validator.Validate(file); err != nil || p.err != nil {
			t.Errorf("%s\nthe parser says: %v\nthe schema says: %v", path, p.err, err)
		}
	}
}

func TestTheSettingsPageHasTheDefaultsOfTheCode(t *testing.T) {
	var s Spec
	rows, zeroUnits := readSettingsPage(), regexp.MustCompile(`([hm])(0[ms])+$`)
	for key, value := range map[string]any{
		"min_uptime": s.MinUptime(false), "ready_timeout": s.ReadyTimeout(0), "busy_every": s.BusyEvery(), "drain_timeout": s.DrainTimeout(),
		"prompt_timeout": s.PromptTimeout(), "halt": s.Halts(), "checkpoint.keep": Checkpoint{}.Kept(), "rollover.max_age": Rollover{}.Age(),
		"activity.settle": time.Duration(gateway.DefaultSettle), "activity.tool_timeout": time.Duration(gateway.DefaultToolTimeout),
	} {
		if want := "`" + zeroUnits.ReplaceAllString(fmt.Sprint(value), "$1") + "`"; !strings.HasPrefix(rows[key].byDefault, want) {
			t.Errorf("docs/settings.md gives %s the default %s, and the code %s", key, rows[key].byDefault, want)
		}
	}
}
