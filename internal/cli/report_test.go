package cli

import (
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
)

func failedApply(dryRun bool) api.Operation {
	broken := row("d", api.RolledBack, "")
	broken.Error = api.Errorf(api.GateFailed, "the new container of d exited 7")
	broken.Changed = []string{"image"}
	op := fleetRun(api.OpFailed, api.Run{
		DryRun: dryRun, Counts: api.Counts{Total: 4, Processed: 4, Successes: 3, Failures: 1},
		Agents: []api.Row{row("a", api.Unchanged, ""), row("b", api.Unchanged, ""), row("c", api.Unchanged, ""), broken},
	})
	op.Kind, op.Error = api.KindApply, broken.Error
	return op
}

// lacks fails the test if the command printed any of the phrases.
func (r result) lacks(t *testing.T, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(r.stdout+r.stderr, phrase) {
			t.Errorf("the output has %q\nstdout: %s\nstderr: %s", phrase, r.stdout, r.stderr)
		}
	}
}

func TestAnUntouchedAgentIsNeverSaidToHaveSucceeded(t *testing.T) {
	op := failedApply(false)
	brief := op
	brief.Result.Run = &api.Run{Counts: op.Result.Counts}
	e, _ := scripted(t, map[string][]any{
		"GET /operations/op_1": {op},
		"GET /operations/op_2": {failedApply(true)},
		"GET /operations":      {api.List[api.Operation]{Items: []api.Operation{brief}}},
		"GET /status":          {api.Status{LastRun: &brief}},
		"GET /audit":           {api.List[api.Entry]{Items: []api.Entry{{Details: api.Details{Counts: &op.Result.Counts}}}}},
	})
	e.run(t, "ops", "-f", "op_1").want(t, 1, "apply failed: 4 of 4 agents processed (3 unchanged, 1 failed)", "Tried to change: image").
		lacks(t, "succeeded", "partly")
	e.run(t, "ops", "-f", "op_1", "--json").want(t, 1, `"successes": 3`)
	e.run(t, "ops", "-f", "op_2").want(t, 1, "apply would fail", "changed nothing").lacks(t, "succeeded", "partly")
	for command, code := range map[string]int{"ops": 0, "audit": 0, "status": 1} {
		e.run(t, command).want(t, code, "3 changed or already as asked").lacks(t, "succeeded")
	}

	op.Result.Agents[0].Outcome = api.Recreated
	e.run(t, "ops", "-f", "op_1").want(t, 1, "only partly done", "(1 succeeded, 2 unchanged, 1 failed)")
}

func TestAFailureIsPrintedOnce(t *testing.T) {
	busy := api.Operation{Agent: "a", Kind: api.KindRestart, State: api.OpFailed, Error: api.Errorf(api.Busy, "try again later, or use --force"),
		Result: api.Result{Change: api.Change{Outcome: api.Skipped, Reason: api.SkipBusy}}}
	e, _ := scripted(t, map[string][]any{
		"POST /fleet/restart":    {failedApply(false)},
		"GET /operations/op_1":   {failedApply(false)},
		"GET /operations/op_2":   {failedApply(true)},
		"POST /agents/a/restart": {busy},
		"GET /status":            {api.Status{Engine: api.EngineStatus{Health: api.Health{Error: "no socket"}}}},
	})
	for line, want := range map[string]struct {
		cause          string
		stdout, stderr int
	}{
		"upgrade":          {"exited 7", 0, 1},
		"upgrade --detach": {"exited 7", 0, 1},
		"ops op_1":         {"exited 7", 1, 0},
		"ops -f op_2":      {"exited 7", 1, 0},
		"restart a":        {"--force", 0, 1},
		"status":           {"no socket", 1, 0},
	} {
		r := e.run(t, strings.Fields(line)...)
		if strings.Count(r.stdout, want.cause) != want.stdout || strings.Count(r.stderr, want.cause) != want.stderr {
			t.Errorf("drover %s: want %+v\nstdout: %s\nstderr: %s", line, want, r.stdout, r.stderr)
		}
	}
}
