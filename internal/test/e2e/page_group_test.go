package e2e

import (
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

const pageGroup = `
x-member: &member
  network_mode: none
  x-drover: {min_uptime: 100ms, group: shop}
services:
  db: {<<: *member, image: "${P}-db", volumes: [db:/data]}
  app: {<<: *member, image: "${P}-app", volumes: [app:/data], depends_on: [db]}
  worker: {<<: *member, image: "${P}-app", depends_on: [app]}
volumes: {db: {}, app: {}}
`

func TestAGroupIsShownAsOne(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("db", enginetest.Behaviour{})
	s.image("app", enginetest.Behaviour{})
	s.mustApply(pageGroup)
	app, db := s.name("app"), s.name("db")
	s.exec(db, enginetest.Agent, "write", "/data/table", "rows").expect(t, 0)
	b := signedIn(t, s, api.Operator)
	b.excuse("404") // a container may be removed just as its output is asked for
	lastRun := func(kind api.Kind) string {
		ops, err := s.api.Operations(t.Context(), api.OperationQuery{Kind: kind, Limit: 1})
		check(t, err)
		return "#/runs/" + ops.Items[0].ID
	}

	b.step("in the fleet", func() {
		s.run("ps").expect(t, 0, "GROUP", "shop")
		b.sees(".agents", "Group shop")
		showShot(b, "fleet") //TMP
	})

	b.step("in a run that fails", func() {
		s.image("app", enginetest.Behaviour{Output: "no such column", Check: true, ReadyAfter: enginetest.Forever, Exits: true, ExitCode: 7})
		state := "The group shop is back on what it ran before, because " + app + " failed"
		r := s.run("upgrade")
		t.Log(r) //TMP
		if r.expect(t, 1, state, "no such column"); strings.Count(r.stdout+r.stderr, "rewound to") != 1 {
			t.Errorf("the data should be told of once: %s", r)
		}
		b.visit(lastRun(api.KindFleetRestart))
		b.sees(".timeline", state, "no such column", "Data rewound", db+": 0 brought back")
		showShot(b, "run") //TMP
	})

	b.step("among checkpoints, and in a rollback's plan", func() {
		s.image("app", enginetest.Behaviour{Output: "mended"})
		s.must("upgrade")
		s.exec(db, enginetest.Agent, "write", "/data/table", "more rows").expect(t, 0)
		t.Log(s.run("rollback", "app", "--data", "--dry-run")) //TMP
		t.Log(s.run("checkpoint", "ls", "app")) //TMP
		s.run("rollback", "db", "--data").expect(t, 2, "drover rollback "+s.name("worker")+" --data")
		b.visit("#/agents/" + app)
		b.sees(".checkpoints", "Group", db)
		showShot(b, "agent") //TMP
		b.press("Roll back " + app)
		b.sees("dialog", db+": Stopped and started")
		showShot(b, "rollback") //TMP
	})

	b.step("a stop of several agents is a run", func() {
		s.must("stop", "app", "worker")
		b.visit(lastRun(api.KindStop))
		b.sees("main", "Stop of 2 agents", "2 of 2 processed")
	})

	b.step("its checkpoints outlive it", func() {
		s.must("rm", "worker", "app", "db")
		s.run("checkpoint", "ls", "db").expect(t, 1, "have left checkpoints", db)
		s.run("checkpoint", "ls", db).expect(t, 0, app, "Together they take")
		list, err := s.api.Checkpoints(t.Context(), db)
		check(t, err)
		for _, saved := range list.Items {
			s.must("checkpoint", "rm", db, saved.ID)
		}
		if r := s.run("checkpoint", "ls", app); r.code == 0 {
			t.Errorf("the other member's parts should have gone too: %s", r)
		}
	})
}
