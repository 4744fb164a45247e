package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/drover/drover/internal/api"
)

func TestAPlanSaysThatAPullMayStillReplaceAnAgent(t *testing.T) {
	file := filepath.Join(t.TempDir(), "compose.yaml")
	if err := os.WriteFile(file, []byte("services: {a: {image: example/a, pull_policy: always}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	op := fleetRun(api.OpSucceeded, api.Run{DryRun: true, Agents: []api.Row{row("lab-a-1", api.Unchanged, "")}})
	e, _ := scripted(t, map[string][]any{"POST /apply": {op}})
	e.run(t, "apply", "-p", "lab", "-f", file, "--dry-run").want(t, 0, "lab-a-1: unchanged", "image example/a would be pulled first")
}
