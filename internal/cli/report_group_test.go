package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
)

// failedGroup is the rows of a group whose app has failed: the app's, the worker's and the database's.
func failedGroup() []api.Row {
	rewound := api.Restored{Checkpoint: "c1", Displaced: "c2", Undid: api.Duration(15 * time.Second), FileCounts: api.FileCounts{Modified: 7}}
	app, worker, db := row("app", api.RolledBack, ""), row("worker", api.RolledBack, ""), row("db", api.Restarted, api.Grouped)
	app.Error, app.Logs = api.Errorf(api.GateFailed, "the new container of app exited 7"), "no such column\n"
	worker.Error, worker.Culprit = api.Errorf(api.GateFailed, "the new container of worker went back with its group"), "app"
	db.Restored, worker.Restored = new(rewound), new(rewound)
	worker.Restored.Of = "db"
	rows := []api.Row{app, worker, db}
	for i := range rows {
		rows[i].Group, rows[i].Checkpoint = "shop", "c1"
	}
	return rows
}

// wantOnceInOrder fails the test unless standard output has each phrase once, in that order.
func (r result) wantOnceInOrder(t *testing.T, phrases ...string) {
	t.Helper()
	last := -1
	for _, phrase := range phrases {
		at := strings.Index(r.stdout, phrase)
		if at <= last || strings.Count(r.stdout+r.stderr, phrase) != 1 {
			t.Errorf("%q is missing, repeated or out of order\nstdout: %s\nstderr: %s", phrase, r.stdout, r.stderr)
		}
		last = at
	}
}

func TestAGroupsFailureIsOneIncident(t *testing.T) {
	rows := failedGroup()
	run := fleetRun(api.OpFailed, api.Run{Agents: rows, Counts: api.Counts{Successes: 1}})
	run.Error = rows[0].Error
	one := api.Operation{Kind: api.KindRestart, Agent: "worker", State: api.OpFailed, Error: rows[1].Error,
		Result: api.Result{Change: rows[1].Change, Mates: []api.Row{rows[2], rows[0]}}}
	e, _ := scripted(t, map[string][]any{
		"GET /operations/op_1": {run},
		"GET /operations/op_2": {one},
		"POST /fleet/restart":  {fleetRun(api.OpRunning, api.Run{Agents: rows[:1]})},
	})
	for _, id := range []string{"op_1", "op_2"} {
		r := e.run(t, "ops", id)
		r.wantOnceInOrder(t, "The group shop is back on what it ran before, because app failed", "exited 7", "no such column",
			"worker: rolled back (with its group)", "rewound to the checkpoint c1", "undoing 15s", "7 rewritten", "checkpoint c2")
		r.lacks(t, "went back with its group")
	}
	followed := e.run(t, "upgrade")
	followed.wantOnceInOrder(t, "The group shop", "app: rolled back", "worker: rolled back", "rewound to the checkpoint c1")
	followed.lacks(t, "partly")

	rows[1].NotBack = true
	e.run(t, "ops", "op_1").wantOnceInOrder(t, "NOT UP", "worker did not come up again", "went back with its group")
}

func TestAGroupThatIsHeldBackSaysWhyOnce(t *testing.T) {
	rows := []api.Row{row("app", api.Skipped, api.Grouped), row("worker", api.Skipped, api.Grouped)}
	for i, member := range rows {
		rows[i].Group, rows[i].Error = "shop", api.Errorf(api.Invalid, "%s", member.Agent+api.LeftWithGroup+"cli is pinned")
	}
	e, _ := scripted(t, map[string][]any{"GET /operations/op_1": {fleetRun(api.OpFailed, api.Run{Agents: rows})}})
	e.run(t, "ops", "op_1").wantOnceInOrder(t, "The group shop was left as it is", "cli is pinned", "worker: skipped")
}

func TestARollbacksDryRunNamesTheVersionsAndEveryMembersFiles(t *testing.T) {
	plan := func(note string) *api.Restored {
		return &api.Restored{Checkpoint: "c1", DryRun: true, Notes: []string{note}}
	}
	db := api.Row{Agent: "db", Change: api.Change{Outcome: api.Restarted, Reason: api.Grouped, Group: "shop", Restored: plan("/db/table")}}
	op := api.Operation{Kind: api.KindRollback, Agent: "app", State: api.OpSucceeded,
		Result: api.Result{Change: api.Change{Outcome: api.Planned, From: "2", To: "1", Restored: plan("/app/file")}}}
	grouped := op
	grouped.Result.Group, grouped.Result.Mates = "shop", []api.Row{db}
	e, _ := scripted(t, map[string][]any{"POST /agents/app/rollback": {op, grouped}})
	e.run(t, "rollback", "app", "--data", "--dry-run").wantOnceInOrder(t, "2 → 1", "would be rewound to the checkpoint c1", "/app/file", "Dry run")
	e.run(t, "rollback", "app", "--data", "--dry-run").
		wantOnceInOrder(t, "would change as one", "2 → 1", "db: would be restarted", "would be rewound to the checkpoint c1", "/app/file", "/db/table", "Dry run")
}
