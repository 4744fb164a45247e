package cli

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
)

func listOf[T any](items ...T) []any { return []any{api.List[T]{Items: items}} }

func TestARollbacksDryRunNamesBothVersions(t *testing.T) {
	change := api.Change{Outcome: api.Planned, From: "1.4.3", To: "1.4.2", Changed: []string{"image"}}
	e, server := scripted(t, map[string][]any{
		"POST /agents/a/rollback": {api.Operation{Agent: "a", State: api.OpSucceeded, Result: api.Result{Change: change}}},
		"GET /agents/a/revisions": listOf(api.Revision{Number: 2, Version: "1.4.2", Ended: api.EndFailedProbation}),
	})
	e.run(t, "history", "a").want(t, 0, "1.4.2", "failed probation")
	e.run(t, "rollback", "a", "--to", "0").want(t, 2, "drover history")
	e.run(t, "rollback", "a", "--to", "2", "--keep-settings", "--dry-run").want(t, 0, "a: would be replaced, 1.4.3 → 1.4.2", "Would change: image", "nothing was changed")
	if got, want := server.changes(), `POST /agents/a/rollback {"to":2,"keep_settings":true,"dry_run":true}`; !slices.Equal(got, []string{want}) {
		t.Errorf("it sent %v, want %s", got, want)
	}
}

func TestHistoryShowsThatATagMoved(t *testing.T) {
	e, _ := scripted(t, map[string][]any{"GET /agents/a/revisions": listOf(
		api.Revision{Number: 5, Image: "a:2", ImageID: "four", Changed: []string{"image"}, Ended: api.EndCurrent},
		api.Revision{Number: 4, Image: "a", ImageID: "two", Changed: []string{"user"}, Ended: api.EndReplaced},
		api.Revision{Number: 3, Image: "a", ImageID: "three", Ended: api.EndFailedGate},
		api.Revision{Number: 2, Image: "a", ImageID: "two", Ended: api.EndReplaced},
		api.Revision{Number: 1, Image: "a", ImageID: "one", Ended: api.EndReplaced},
	)})
	var moved []string
	for line := range strings.Lines(e.run(t, "history", "a").want(t, 0).stdout) {
		if strings.Contains(line, "image (same tag)") {
			moved = append(moved, line[:1])
		}
	}
	if !slices.Equal(moved, []string{"3", "2"}) {
		t.Errorf("it shows a moved tag for the revisions %v, want 3 and 2", moved)
	}
}

func TestTheServerOrdersSeveralAgents(t *testing.T) {
	done := []any{api.Operation{State: api.OpSucceeded}}
	e, server := scripted(t, map[string][]any{"POST /several/start": done, "POST /several/stop": done})
	e.run(t, "start", "app", "db").want(t, 0)
	e.run(t, "stop", "-p", "p").want(t, 0)
	want := []string{`POST /several/start {"agents":["app","db"]}`, `POST /several/stop {"project":"p"}`}
	if got := server.changes(); !slices.Equal(got, want) {
		t.Errorf("it sent %v", got)
	}
}

func TestPsTellsOfTokensReleasesProbationAndWhoIsAwaited(t *testing.T) {
	soon := time.Now().Add(time.Hour)
	waiting := []api.Waiter{{Operation: "op_1", Kind: api.KindFleetRestart, Until: soon}}
	e, _ := scripted(t, map[string][]any{
		"GET /operations/op_1": {api.Operation{Result: api.Result{Run: &api.Run{Upgrade: true}}}},
		"GET /agents": listOf(
			api.Agent{Name: "db", Image: "db:1.1", FileImage: "db:1.0", ProbationUntil: &soon, Waiting: waiting, Usage: &api.Usage{Current: true, Note: "no model calls yet"}},
			api.Agent{Name: "app", Busy: true, BusyWith: []string{"its busy command says so"}, Waiting: waiting,
				Usage: &api.Usage{Current: true, Day: api.Spent{Tokens: 12_300}, Budget: api.Budget{TokensPerDay: 2_000_000}}}),
	})
	e.run(t, "ps").want(t, 0, "12.3k", "no model calls yet", "(file: db:1.0)", "write `image: db:1.1`", "db is on probation",
		"app is busy because its busy command says so", "db: upgrade op_1 waits for the work of its dependents (app)")
	e.run(t, "usage").want(t, 0, "12.3k of 2.00M", "no model calls yet")
}

func TestOneFailingRegistryIsOneRow(t *testing.T) {
	e, _ := scripted(t, map[string][]any{"GET /releases": listOf(
		api.Releases{Agent: "a", Patch: &api.Release{Tag: "1.4.3", Rejected: true}}, api.Releases{Agent: "b", Error: "it answered 429"})})
	e.run(t, "outdated").want(t, 1, "1.4.3 (rejected)", "not known: it answered 429")
}

func TestOutdatedSaysWhatItLeavesOutOrCannotCompare(t *testing.T) {
	e, _ := scripted(t, map[string][]any{"GET /releases": listOf(
		api.Releases{Agent: "a", Notes: []string{"a does not take 2.2.0"}}, api.Releases{Agent: "b", Uncompared: "it names a commit"})})
	if r := e.run(t, "outdated").want(t, 0, "a does not take 2.2.0", "not known: it names a commit"); strings.Contains(r.stdout, "up to date") {
		t.Errorf("it printed %s", r.stdout)
	}
}

func TestStatusSaysHowManyAgentsTheScheduleCovers(t *testing.T) {
	ok, soon := api.Health{OK: true}, time.Now().Add(time.Hour)
	for want, s := range map[string]api.Status{
		"for 0 agents: set `auto_upgrade: true`": {NextUpgrade: &soon},
		"for 2 agents":                           {NextUpgrade: &soon, AutoUpgrade: 2},
		"has no --upgrade-schedule":              {AutoUpgrade: 1},
	} {
		s.Engine.Health, s.Store = ok, ok
		e, _ := scripted(t, map[string][]any{"GET /status": {s}})
		e.run(t, "status").want(t, 0, want)
	}
}

func TestLogsOfSeveralAgentsNameEachLine(t *testing.T) {
	e, _ := scripted(t, map[string][]any{"GET /agents/a/logs": {plain("one\r\n\x1b[31mtwo")}, "GET /agents/bb/logs": {plain("three\n")}})
	if got := e.run(t, "logs", "a", "bb", "--previous").want(t, 0).stdout; got != "a  | one\na  | \\x1b[31mtwo\nbb | three\n" {
		t.Errorf("it printed %q", got)
	}
}

func TestWithJSONAnErrorIsJSON(t *testing.T) {
	e, _ := scripted(t, map[string][]any{"GET /agents/a": {api.Errorf(api.NotFound, "no such agent")}})
	for line, code := range map[string]api.Code{"show a --json": api.NotFound, "show --nope --json": api.Invalid} {
		r := e.run(t, strings.Fields(line)...).want(t, 2)
		var printed struct{ Error api.Error }
		if err := json.Unmarshal([]byte(r.stdout), &printed); err != nil || printed.Error.Code != code || r.stderr != "" {
			t.Errorf("%s gave %+v: %v", line, r, err)
		}
	}
}

func TestRemovingAProjectLeavesItsGatewayToGoByItself(t *testing.T) {
	done, gateway := []any{api.Operation{State: api.OpSucceeded}}, api.Agent{Name: "gateway", Project: "p", Gateway: true}
	for removed, agents := range map[string][]api.Agent{
		"app":     {gateway, {Name: "app", Project: "p", Usage: &api.Usage{}}},
		"gateway": {gateway}, // it was left for containers that went back to Compose
	} {
		e, server := scripted(t, map[string][]any{"GET /agents": listOf(agents...), "DELETE /agents/" + removed: done})
		e.run(t, "rm", "-p", "p").want(t, 0)
		if got := server.changes(); len(got) != 1 {
			t.Errorf("it sent %v, and should remove only %s", got, removed)
		}
	}
}
