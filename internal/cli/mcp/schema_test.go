package mcp

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/drover/drover/internal/api"
)

// connect serves a role's tools with no server behind them.
func connect(t *testing.T, role api.Role) *sdk.ClientSession {
	t.Helper()
	requests, toServer := io.Pipe()
	replies, toClient := io.Pipe()
	go func() {
		_ = toClient.CloseWithError(Serve(t.Context(), Config{Caller: api.Caller{Role: role}}, requests, toClient))
	}()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.IOTransport{Reader: replies, Writer: toServer}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return session
}

func TestEverySchemaUsesSingleTypes(t *testing.T) {
	for _, role := range []api.Role{api.Admin, api.Self} {
		list, err := connect(t, role).ListTools(t.Context(), nil)
		if err != nil || len(list.Tools) == 0 {
			t.Fatal("no tools:", err)
		}
		for _, tool := range list.Tools {
			raw, err := json.Marshal([]any{tool.InputSchema, tool.OutputSchema})
			for _, union := range []string{`"type":[`, `"null"`, `"anyOf"`, `"oneOf"`, `"$ref"`} {
				if err != nil || strings.Contains(string(raw), union) {
					t.Errorf("%s has %s: %s (%v)", tool.Name, union, raw, err)
				}
			}
		}
	}
}

func TestAnEmptyListOfAgentsIsNotTheWholeFleet(t *testing.T) {
	reply, err := connect(t, api.Operator).CallTool(t.Context(), &sdk.CallToolParams{Name: "upgrade_agents", Arguments: json.RawMessage(`{"agents": []}`)})
	if err != nil || !reply.IsError || !strings.Contains(reply.Content[0].(*sdk.TextContent).Text, "list is empty") {
		t.Errorf("got %+v (%v)", reply, err)
	}
}
