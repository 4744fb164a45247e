package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
)

func TestARestoreFirstSaysWhatItWillRewindAndLose(t *testing.T) {
	ended := func(change api.Change) api.Operation {
		return api.Operation{Kind: api.KindRestore, Agent: "ann", State: api.OpSucceeded, Result: api.Result{Change: change}}
	}
	const route = "POST /agents/ann/checkpoints/c1/restore"
	e, server := scripted(t, map[string][]any{route: {
		ended(api.Change{Notes: []string{"would be lost: /a\nann: fine"}, Restored: &api.Restored{Checkpoint: "c1", DryRun: true}}),
		ended(api.Change{Outcome: api.Recreated, Checkpoint: "c2", Restored: &api.Restored{Checkpoint: "c1", Displaced: "c2"}}),
	}})
	e.run(t, "checkpoint", "restore", "ann", "c1", "--path", "/data/x").
		want(t, 0, "will be rewound to the checkpoint c1", `would be lost: /a\nann: fine`, "data was rewound to the checkpoint c1", "that replaced is kept in the checkpoint c2")
	if want := []string{route + ` {"paths":["/data/x"],"dry_run":true}`, route + ` {"paths":["/data/x"]}`}; !slices.Equal(server.changes(), want) {
		t.Errorf("it asked for %q", server.changes())
	}
}

func TestARestoreWhoseDryRunFailsIsNotBegun(t *testing.T) {
	e, server := scripted(t, map[string][]any{"POST /agents/ann/checkpoints/c1/restore": {
		api.Operation{Kind: api.KindRestore, Agent: "ann", State: api.OpFailed, Error: api.Errorf(api.CheckpointFailed, "no room")},
	}})
	e.run(t, "checkpoint", "restore", "ann", "c1").want(t, 1, "no room")
	if len(server.changes()) != 1 {
		t.Errorf("it asked for %q", server.changes())
	}
}

func TestAFilesNameCannotForgeALineOfADiff(t *testing.T) {
	e, _ := scripted(t, map[string][]any{"GET /agents/ann/checkpoints/c1/diff": {api.Diff{
		From: "c1", FileCounts: api.FileCounts{Added: 3}, Changes: []api.FileChange{{Path: "/a\nremoved\x1b[2J", Action: "added", Kind: "file"}},
	}}})
	e.run(t, "checkpoint", "diff", "ann", "c1").want(t, 0, `/a\nremoved\x1b[2J`, "and 2 more")
}

func TestACutExportLeavesTheFileThatWasThere(t *testing.T) {
	e, _ := scripted(t, map[string][]any{"GET /agents/ann/checkpoints/c1/export": {plain("the start of an archive")}})
	path := writeFile(t, filepath.Join(t.TempDir(), "ann.tar"), "older")
	e.run(t, "checkpoint", "export", "ann", "c1", "-o", path).want(t, 1)
	if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 1 || awaitFile(t, path) != "older" {
		t.Errorf("it left %v, with %q", files, awaitFile(t, path))
	}
}

func TestTheFlagsAboutDataReachTheServer(t *testing.T) {
	for command, want := range map[string]string{
		"rollback ann --data":           `"data":true`,
		"start ann --accept-data":       `"accept_data":true`,
		"start ann --no-checkpoint":     `"no_checkpoint":true`,
		"restart ann --no-checkpoint":   `"no_checkpoint":true`,
		"restart --all --no-checkpoint": `"no_checkpoint":true`,
		"rollback ann --no-checkpoint":  `"no_checkpoint":true`,
		"upgrade --no-checkpoint":       `"no_checkpoint":true`,
	} {
		e, server := scripted(t, nil)
		e.run(t, append(strings.Fields(command), "--detach")...).want(t, 0)
		if asked := server.changes(); len(asked) != 1 || !strings.Contains(asked[0], want) {
			t.Errorf("%s asked for %q", command, asked)
		}
	}
}

func TestARollbacksDryRunNamesBothVersionsAndWhatItWouldDelete(t *testing.T) {
	e, _ := scripted(t, map[string][]any{"POST /agents/ann/rollback": {api.Operation{
		Kind: api.KindRollback, Agent: "ann", State: api.OpSucceeded, Result: api.Result{Change: api.Change{
			Outcome: api.Planned, From: "v2", To: "v1", Restored: &api.Restored{Checkpoint: "c1", DryRun: true, Notes: []string{"would be deleted: /a"}},
		}},
	}}})
	e.run(t, "rollback", "ann", "--data", "--dry-run").want(t, 0, "v2 → v1", "would be rewound to the checkpoint c1", "would be deleted: /a")
}

func TestAPersonWhoNamesNoAgentIsAskedForOne(t *testing.T) {
	startServer(t).drover(t.Context(), "", "checkpoint", "ls").want(t, 2, "name an agent")
}
