package spec

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
)

// This file makes the JSON Schema for editors, which drover itself never needs. The keys and their types come from
// the parser's fields, and the text that an editor shows comes from the tables of the settings page.
const (
	schemaFile   = "../../docs/x-drover.schema.json"
	settingsPage = "../../docs/settings.md"
)

var updateSchema = flag.Bool("update-schema", false, "rewrite docs/x-drover.schema.json")

// schema is the part of JSON Schema, draft 7, that the settings need.
type schema struct {
	Dialect     string   `json:"$schema,omitempty"`
	Title       string   `json:"title,omitempty"`
	Description string   `json:"description,omitempty"`
	Ref         string   `json:"$ref,omitempty"`
	Type        []string `json:"type,omitempty"`
	Pattern     string   `json:"pattern,omitempty"`             // holds for strings only
	Hint        string   `json:"patternErrorMessage,omitempty"` // editors show it in place of the pattern
	Minimum     *int     `json:"minimum,omitempty"`
	Maximum     *int     `json:"maximum,omitempty"`
	Not         *schema  `json:"not,omitempty"`
	Const       *bool    `json:"const,omitempty"`
	Examples    []string `json:"examples,omitempty"`
	Items       *schema  `json:"items,omitempty"`

	Properties  map[string]schema `json:"properties,omitempty"`
	Others      any               `json:"additionalProperties,omitempty"` // false, or a schema
	Definitions map[string]schema `json:"definitions,omitempty"`
}

func ref(definition string) schema { return schema{Ref: "#/definitions/" + definition} }

// value is a setting that is null, of one of the other types, or text that has the given form or holds a variable.
func value(form, hint string, otherTypes ...string) schema {
	return schema{Type: append(otherTypes, "string", "null"), Pattern: `^(` + form + `)$|\$[{A-Za-z_]`, Hint: "Expected " + hint + "."}
}

// anyCase is a pattern for the words in upper or lower case. JSON Schema's patterns have no flag for that.
func anyCase(words ...string) string {
	return regexp.MustCompile(`[a-z]`).ReplaceAllStringFunc(strings.Join(words, "|"), func(letter string) string {
		return "[" + letter + strings.ToUpper(letter) + "]"
	})
}

// valueTypes are the schema's definitions, by the names that the settings page has for them.
func valueTypes() map[string]schema {
	const decimal, unit = `(\d+\.?\d*|\.\d+)`, `(ns|us|µs|μs|ms|s|m|h)`
	const durations = `(` + decimal + unit + `)+`
	yesOrNo := slices.Sorted(maps.Keys(booleans))
	no := slices.DeleteFunc(slices.Clone(yesOrNo), func(word string) bool { return booleans[word] })
	apis := []string{string(gateway.Anthropic), string(gateway.OpenAI), string(gateway.Gemini)}

	duration := value(`\+?(0|`+durations+`)`, "a duration, such as 30s or 10m", "integer")
	duration.Minimum, duration.Maximum = new(0), new(0) // only 0 needs no unit
	timeout := value(`\+?`+durations, "a duration of more than zero, such as 30s or 10m")
	timeout.Not = &schema{Type: []string{"string"}, Pattern: `^[^1-9$]*$`}
	size := value(`0|\+?[1-9]\d{6,}|\+?`+decimal+` ?([bB]|[kmgtpKMGTP]([iI]?[bB])?)`, "a size, such as 500m or 10g", "number")
	size.Minimum, size.Not = new(0), &schema{Type: []string{"number"}, Minimum: new(1), Maximum: new(minBareSize - 1)}
	number := value(`\+?[1-9]\d*`, "a whole number of 1 or more", "integer")
	number.Minimum = new(1)
	step := value("|"+anyCase(slices.Concat(releaseSteps, no)...), "patch, minor, major or false", "boolean")
	step.Not, step.Examples = &schema{Const: new(true)}, releaseSteps
	yes := slices.DeleteFunc(slices.Clone(yesOrNo), func(word string) bool { return !booleans[word] })
	name := schema{Type: []string{"string", "number", "boolean", "null"}}
	name.Not = &schema{Type: []string{"string", "boolean"}, Pattern: `^(` + anyCase(yes...) + `)$`, Not: &schema{Const: new(false)}}
	url := value(`|https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?([/?].*)?|`+anyCase(no...), "a URL such as http://localhost:8080/ready, or false", "boolean")
	url.Not = &schema{Const: new(true)}
	providerAPI := value("|"+anyCase(apis...), "anthropic, openai or gemini")
	providerAPI.Examples = apis
	paths := value(`/.*`, "an absolute path in the container")
	paths.Type = []string{"string"}
	return map[string]schema{
		"boolean": value(anyCase(yesOrNo...), "true or false", "boolean"), "duration": duration, "timeout": timeout, "size": size, "number": number,
		"text": {Type: []string{"string", "number", "boolean", "null"}}, "path": value(`|/.*`, "an absolute path in the container"),
		"list":  {Type: []string{"array", "null"}, Items: &schema{Type: []string{"string", "number", "boolean"}}},
		"paths": {Type: []string{"array", "null"}, Items: &paths}, "step": step,
		"name": name, "url": url, "api": providerAPI,
	}
}

// row is a setting as the settings page has it.
type row struct{ kind, byDefault, meaning string }

func readSettingsPage() map[string]row {
	rows := map[string]row{}
	for _, cells := range regexp.MustCompile("(?m)^\\| `(\\S+)` \\| (.+) \\| (.+) \\| (.+) \\|$").FindAllStringSubmatch(string(must(os.ReadFile(settingsPage))), -1) {
		rows[cells[1]] = row{cells[2], cells[3], cells[4]}
	}
	return rows
}

// generator makes the schema, and fails the test where the page and the parser disagree.
type generator struct {
	t    *testing.T
	rows map[string]row // those that no key has used yet
}

func (g generator) mapping(prefix string, keys fields) schema {
	s := schema{Type: []string{"object", "null"}, Properties: map[string]schema{}, Others: false}
	for name, field := range keys {
		key := prefix + name
		property, kinds := g.property(key, field)
		row, listed := g.rows[key]
		if !listed || !slices.Contains(kinds, row.kind) {
			g.t.Errorf("docs/settings.md needs a row for `%s`, with the type %s", key, strings.Join(kinds, " or "))
		}
		delete(g.rows, key)
		property.Description = strings.ReplaceAll(fmt.Sprintf("%s\nDefault: %s", row.meaning, row.byDefault), "`", "")
		s.Properties[name] = property
	}
	return s
}

// property returns the schema of one key, and what the page may call its type.
func (g generator) property(key string, field any) (schema, []string) {
	named := func(definition string) (schema, []string) { return ref(definition), []string{definition} }
	group := func(keys fields) (schema, []string) { // `true` keeps a group of the project's defaults
		s, mapping := valueTypes()["boolean"], g.mapping(key+".", keys)
		s.Type, s.Hint, s.Properties, s.Others = append([]string{"object"}, s.Type...), "Expected a mapping, true or false.", mapping.Properties, false
		return s, []string{"group"}
	}
	switch key {
	case ProjectKey + ".defaults":
		return ref("settings"), []string{"mapping"}
	case providersKey:
		return schema{Type: []string{"object", "null"}, Others: g.mapping(key+".NAME.", new(providerSettings).fields())}, []string{"mapping"}
	case providersKey + ".NAME.api":
		return ref("api"), []string{"`anthropic`, `openai` or `gemini`"}
	}
	switch field := field.(type) {
	case *bool, **bool:
		return named("boolean")
	case *api.Duration, **api.Duration:
		return named("duration")
	case *timeout:
		return named("timeout")
	case *byteSize:
		return named("size")
	case *int:
		return named("number")
	case *string:
		return named("text")
	case *ownURL:
		return ref("url"), []string{"URL or `false`"}
	case *nameOrOff:
		return ref("name"), []string{"name or `false`"}
	case *absolutePath:
		return named("path")
	case *absolutePaths:
		return ref("paths"), []string{"list of paths"}
	case *[]string:
		return named("list")
	case *command:
		return ref("list"), []string{"command"}
	case *releaseStep:
		return ref("step"), []string{"`" + strings.Join(releaseSteps, "`, `") + "` or `false`"}
	case **Checkpoint:
		return group(new(Checkpoint).fields())
	case **Rollover:
		return group(new(Rollover).fields())
	case interface{ fields() fields }:
		return group(field.fields())
	}
	g.t.Fatalf("%s: the schema has no type for %T", key, field)
	return schema{}, nil
}

func TestTheSchemaAndTheSettingsPageHaveTheParsersKeys(t *testing.T) {
	g := generator{t, readSettingsPage()}
	definitions, service, project := valueTypes(), ref("settings"), g.mapping(ProjectKey+".", new(projectSettings).fields())
	definitions["settings"] = g.mapping("", new(Settings).fields())
	service.Description, project.Description = "drover's settings for this service.", "drover's settings for the whole project."
	for key := range g.rows {
		t.Errorf("docs/settings.md has a row for `%s`, which the parser does not take", key)
	}
	made := append(must(json.MarshalIndent(schema{
		Dialect: "http://json-schema.org/draft-07/schema#", Title: "drover's settings in a Compose file", Definitions: definitions,
		Properties: map[string]schema{"services": {Others: schema{Properties: map[string]schema{SettingsKey: service}}}, ProjectKey: project},
	}, "", "  ")), '\n')
	if *updateSchema && !t.Failed() {
		if err := os.WriteFile(schemaFile, made, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if committed, err := os.ReadFile(schemaFile); err != nil || !bytes.Equal(committed, made) {
		t.Errorf("docs/x-drover.schema.json is out of date; run `go test ./internal/spec -run Schema -update-schema`")
	}
}
