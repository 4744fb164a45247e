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
	})

	b.step("in a run that fails", func() {
		s.image("app", enginetest.Behaviour{Output: "no such column", Check: true, ReadyAfter: enginetest.Forever, Exits: true, ExitCode: 7})
		state := "The group shop is back on what it ran before, because " + app + " failed"
		r := s.run("upgrade")
		if r.expect(t, 1, state, "no such column"); strings.Count(r.stdout+r.stderr, "rewound to") != 1 {
			t.Errorf("the data should be told of once: %s", r)
		}
		b.visit(lastRun(api.KindFleetRestart))
		b.sees(".timeline", state, "no such column", "Data rewound", db+": 0 brought back")
	})
}
