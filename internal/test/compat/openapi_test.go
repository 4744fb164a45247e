package compat

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli"
)

func TestEveryReleasedRouteStillTakesAndGivesTheSame(t *testing.T) {
	current := servedDocument(t)
	againstEachRelease(t, "openapi.json", current, func(released string) []string {
		return compareDocuments(load(t, released), load(t, current))
	})
}

func load(t *testing.T, text string) *openapi3.T {
	t.Helper()
	doc, err := openapi3.NewLoader().LoadFromData([]byte(text))
	ok(t, err)
	return doc
}

// servedDocument asks a real server, which has no engine to find.
func servedDocument(t *testing.T) string {
	dir := t.TempDir()
	t.Setenv("DOCKER_HOST", "unix://"+filepath.Join(dir, "none"))
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() {
		defer stop()
		served <- cli.Run(ctx, []string{"serve", "--data-dir", dir, "--listen", "127.0.0.1:0", "--log-level", "error"})
	}()
	defer func() {
		stop()
		ok(t, <-served)
	}()
	read := func(name string) string {
		raw, _ := os.ReadFile(filepath.Join(dir, name)) // absent until the server is up
		return strings.TrimSpace(string(raw))
	}
	for read("url") == "" && ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, read("url")+api.Prefix+"/openapi.json", nil)
	ok(t, err)
	req.Header.Set("Authorization", "Bearer "+read("admin.token"))
	resp, err := http.DefaultClient.Do(req)
	ok(t, err)
	raw, err := io.ReadAll(resp.Body)
	ok(t, err)
	ok(t, resp.Body.Close())
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s", resp.Status, raw)
	}
	var indented bytes.Buffer
	ok(t, json.Indent(&indented, raw, "", " "))
	return indented.String()
}

func TestTheRouteCheckTellsABreakFromAnAddition(t *testing.T) {
	const released = `{"openapi": "3.0.3", "paths": {"/agents": {"post": {
		"parameters": [{"name": "wait", "in": "query", "schema": {"type": "boolean"}}],
		"requestBody": {"content": {"application/json": {"schema": {"type": "object", "properties": {"text": {"type": "string"}}}}}},
		"responses": {"202": {"content": {"text/json": {"schema": {"$ref": "#/components/schemas/Op"}}}}}}}},
		"components": {"schemas": {"Op": {"type": "object", "required": ["state"], "properties": {
			"state": {"type": "string", "enum": ["queued", "failed"]},
			"rows": {"type": "array", "items": {"type": "object", "additionalProperties": {"type": "integer"}}},
			"last": {"type": "object", "nullable": true, "allOf": [{"$ref": "#/components/schemas/Op"}]}}}}}}`
	for name, c := range map[string]struct{ old, new, problem string }{
		"a renamed schema":             {`Op"`, `Operation"`, ""},
		"a new field":                  {`"text":`, `"to": {"type": "string"}, "text":`, ""},
		"a new enum value":             {`"failed"`, `"failed", "lost"`, ""},
		"a lost route":                 {`"/agents"`, `"/bots"`, "POST /agents is gone"},
		"a lost method":                {`"post"`, `"put"`, "POST /agents is gone"},
		"a lost parameter":             {`"wait"`, `"block"`, "wait is gone"},
		"a required parameter":         {`"in": "query"`, `"in": "query", "required": true`, "wait is now required"},
		"a parameter of another type":  {`"boolean"`, `"integer"`, "wait has another type"},
		"a required body":              {`"requestBody": {`, `"requestBody": {"required": true, `, "request is now required"},
		"a lost request field":         {`"text":`, `"body":`, "request.text is gone"},
		"a required request field":     {`"properties": {"text"`, `"required": ["text"], "properties": {"text"`, "text is now required"},
		"a request field that narrows": {`{"type": "string"}`, `{"type": "string", "enum": ["a"]}`, "text now takes only"},
		"a lost status":                {`"202"`, `"200"`, "202 is gone"},
		"a lost media type":            {`"text/json"`, `"text/xml"`, "text/json is gone"},
		"a lost response field":        {`"rows"`, `"items"`, "202.rows is gone"},
		"a field that may be absent":   {`"required": ["state"],`, ``, "state may now be absent"},
		"a field that may be null":     {`"type": "array"`, `"type": "array", "nullable": true`, "rows may now be null"},
		"a lost enum value":            {`"queued", `, ``, "lost the value queued"},
		"another type, deep inside":    {`"integer"`, `"number"`, "rows[]{} has another type"},
	} {
		t.Run(name, func(t *testing.T) {
			wantProblem(t, compareDocuments(load(t, released), load(t, strings.ReplaceAll(released, c.old, c.new))), c.problem)
		})
	}
}
