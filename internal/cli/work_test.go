package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
)

func TestWorkWaitsADrainOutAndKeepsItsHoldFresh(t *testing.T) {
	draining := api.Errorf(api.Draining, "a restart waits")
	e, server := scripted(t, map[string][]any{"POST /agents/a/busy": {draining, hangUp{}, api.Lease{}, hangUp{}, api.Lease{}}})
	e["DROVER_AGENT"] = "a"
	dir := t.TempDir()
	wait := e.start(t.Context(), "work", "--ttl", "100ms", "--", "sh", "-c", `echo "$DROVER_HOLD" > $0/began; until [ -e $0/end ]; do sleep 0.02; done; exit 7`, dir)
	name := awaitFile(t, filepath.Join(dir, "began"))
	if calls := server.changes(); len(calls) < 3 {
		t.Errorf("the task began after only %q", calls)
	}
	eventually(t, "the hold has been extended", func() bool { return len(server.changes()) >= 6 })
	writeFile(t, filepath.Join(dir, "end"), "")
	wait().want(t, 7, "a restart waits", "the task goes on")
	calls := server.changes()
	if last := calls[len(calls)-1]; !strings.HasPrefix(last, "POST /agents/a/idle") || !strings.Contains(last, name) {
		t.Errorf("its last request was %s, want the release of %s", last, name)
	}
}

func TestWorkThatIsStoppedDuringADrainNeverBegins(t *testing.T) {
	e, server := scripted(t, map[string][]any{
		"POST /agents/a/busy": {api.Errorf(api.Draining, "a restart waits")},
		"GET /agents/a":       {api.Agent{BusyWith: []string{"message op_1"}}},
	})
	e["DROVER_AGENT"], e["DROVER_MESSAGE"] = "a", "op_0" // left behind by a message that has ended
	mark := filepath.Join(t.TempDir(), "began")
	ctx, stop := context.WithCancel(t.Context())
	wait := e.start(ctx, "work", "touch", mark)
	eventually(t, "it has asked twice", func() bool { return len(server.changes()) >= 2 })
	stop()
	wait().want(t, 1)
	if _, err := os.Stat(mark); err == nil {
		t.Fatal("the task began")
	}

	e["DROVER_MESSAGE"] = "op_1" // the drain waits for this very message
	e.run(t, "work", "echo", "-n", "ran").want(t, 0, "ran")
}
