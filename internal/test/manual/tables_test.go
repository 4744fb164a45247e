package manual

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli"
	"github.com/drover/drover/internal/cli/mcp"
)

var update = flag.Bool("update", false, "rewrite the generated tables in the docs")

func TestTheGeneratedTablesAreCurrent(t *testing.T) {
	for _, c := range []struct {
		page, name string
		generate   func(*testing.T) string
	}{
		{"docs/api.md", "routes", routes},
		{"docs/cli.md", "commands", commands},
		{"docs/operations.md", "metrics", metrics},
		{"docs/mcp.md", "tools", tools},
	} {
		t.Run(c.name, func(t *testing.T) {
			start, end := "<!-- generated: "+c.name+" -->\n", "<!-- end -->\n"
			before, rest, _ := strings.Cut(read(c.page), start)
			has, after, found := strings.Cut(rest, end)
			switch want := "\n" + c.generate(t) + "\n"; {
			case !found:
				t.Errorf("%s needs the lines %q and %q", c.page, start, end)
			case *update:
				ok(t, os.WriteFile(filepath.Join(root, c.page), []byte(before+start+want+end+after), 0o644))
			case has != want:
				t.Errorf("the %s in %s are out of date; run `go test ./internal/test/manual -update`", c.name, c.page)
			}
		})
	}
}

// table makes a Markdown table, whose first row is its head.
func table(rows [][]string) string {
	var text strings.Builder
	for i, row := range rows {
		for _, cell := range row {
			text.WriteString(strings.TrimRight("| "+strings.ReplaceAll(cell, "|", `\|`), " ") + " ")
		}
		text.WriteString("|\n")
		if i == 0 {
			text.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return text.String()
}

func code(text string) string { return "`" + text + "`" }

// routes reads the OpenAPI document that a server gives.
func routes(t *testing.T) string {
	url, token := serve(t)
	req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, url+api.Prefix+"/openapi.json", nil))
	req.Header.Set("Authorization", "Bearer "+token)
	reply := must(http.DefaultClient.Do(req))
	doc := must(openapi3.NewLoader().LoadFromData(must(io.ReadAll(reply.Body))))
	ok(t, reply.Body.Close())

	rows := [][]string{{"Route", "Who", "Does"}}
	for _, path := range slices.Sorted(maps.Keys(doc.Paths.Map())) {
		operations := doc.Paths.Value(path).Operations()
		for _, method := range slices.Sorted(maps.Keys(operations)) {
			op, route := operations[method], code(method+" "+strings.TrimPrefix(path, api.Prefix))
			if method != http.MethodGet && op.Responses.Status(http.StatusAccepted) != nil {
				route += " ★"
			}
			_, who, _ := strings.Cut(strings.TrimSuffix(op.Description, "."), ": ")
			rows = append(rows, []string{route, who, op.Summary})
		}
	}
	return table(rows)
}

// commands has a table for each section of `drover --help`.
func commands(*testing.T) string {
	drover := cli.Command()
	sections := map[string][][]string{}
	var add func(section, parents string, cmd *cobra.Command)
	add = func(section, parents string, cmd *cobra.Command) {
		if cmd.Hidden {
			return
		}
		// A command with no flags or arguments of its own only holds the ones under it.
		if !cmd.HasAvailableSubCommands() || cmd.Use != cmd.Name() || cmd.HasAvailableLocalFlags() {
			sections[section] = append(sections[section], []string{code(parents + cmd.Use), cmd.Short})
		}
		for _, sub := range cmd.Commands() {
			add(section, parents+cmd.Name()+" ", sub)
		}
	}
	groups := drover.Groups()
	for _, cmd := range drover.Commands() {
		add(cmp.Or(cmd.GroupID, groups[len(groups)-1].ID), "", cmd)
	}
	var tables []string
	for _, group := range groups {
		tables = append(tables, table(append([][]string{{group.ID, ""}}, sections[group.ID]...)))
	}
	return strings.Join(tables, "\n")
}

// tools asks an MCP server for its tools, as each kind of caller.
func tools(t *testing.T) string {
	var all []*sdk.Tool
	who := map[string][]string{}
	for _, role := range []api.Role{api.Viewer, api.Operator, api.Admin, api.Self} {
		for _, tool := range toolsOf(t, role) {
			listed := len(who[tool.Name]) > 0
			if !listed {
				all = append(all, tool)
			}
			if role == api.Self {
				who[tool.Name] = append(who[tool.Name], "agent")
			} else if !listed {
				who[tool.Name] = []string{string(role)}
			}
		}
	}
	rows := [][]string{{"Tool", "Who", "Effect", "Does"}}
	for _, tool := range all {
		effect := "adds"
		if tool.Annotations.ReadOnlyHint {
			effect = "reads"
		} else if *tool.Annotations.DestructiveHint {
			effect = "disrupts"
		}
		rows = append(rows, []string{code(tool.Name), strings.Join(who[tool.Name], ", "), effect, tool.Title})
	}
	return table(rows)
}

func toolsOf(t *testing.T, role api.Role) []*sdk.Tool {
	requests, toServer := io.Pipe()
	replies, toClient := io.Pipe()
	served := make(chan error, 1)
	go func() {
		served <- mcp.Serve(t.Context(), mcp.Config{Caller: api.Caller{Role: role}}, requests, toClient)
	}()
	client := sdk.NewClient(&sdk.Implementation{Name: fmt.Sprint("a ", role)}, nil)
	session := must(client.Connect(t.Context(), &sdk.IOTransport{Reader: replies, Writer: toServer}, nil))
	listed := must(session.ListTools(t.Context(), nil))
	ok(t, session.Close())
	ok(t, <-served)
	return listed.Tools
}
