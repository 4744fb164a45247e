package e2e

import (
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

const pageKeeper = `
services:
  keeper:
    image: ${P}-keeper
    network_mode: none
    volumes: [data:/data]
    x-drover: {min_uptime: 100ms, checkpoint: true}
volumes: {data: {}}
`

func TestPageSavesComparesAndRestoresAnAgentsData(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("keeper", enginetest.Behaviour{})
	s.mustApply(pageKeeper)
	keeper := s.name("keeper")
	write := func(path, text string) { s.exec(keeper, enginetest.Agent, "write", path, text).expect(t, 0) }
	holds := func(path string) bool { return s.exec(keeper, enginetest.Agent, "test", path).code == 0 }
	const oddName = "/data/<b>two\nlines"
	b := signedIn(t, s, api.Operator)
	b.excuse("404") // a container may be removed just as its output is asked for

	b.step("a checkpoint is taken, compared and restored", func() {
		write("/data/config", "sound")
		b.visit("#/agents/" + keeper)
		b.press("Take a checkpoint")
		b.fill("Note (optional)", "<i>before</i>")
		b.press("Save data")
		b.sees(".checkpoints", "On request", "<i>before</i>", s.ref("keeper"), "5 B")
		list, err := s.api.Checkpoints(t.Context(), keeper)
		check(t, err)
		id := list.Items[0].ID

		write("/data/config", "wrecked")
		write(oddName, "new")
		write("/scratch", "outside")
		b.press("Diff " + id)
		b.sees("dialog", `Added /data/<b>two\nlines`, "Modified /data/config 5 B → 7 B")
		b.press("Close")
		b.press("Restore " + id)
		b.sees("dialog", "0 brought back, 1 deleted, 1 rewritten", "kept in a checkpoint (up to 1GiB): /scratch")
		b.press("Restore data")
		b.sees("main", "Succeeded", "Data rewound to "+id, "The data from before the restore")
		if holds(oddName) {
			t.Error("the new file outlived the restore")
		}
	})

	lastRun := func(kind api.Kind) string {
		ops, err := s.api.Operations(t.Context(), api.OperationQuery{Kind: kind, Limit: 1})
		check(t, err)
		return "#/runs/" + ops.Items[0].ID
	}
	b.step("a run says only what happened to each agent", func() {
		changed := strings.Replace(pageKeeper, "100ms", "200ms", 1)
		s.mustApply(changed)
		b.visit(lastRun(api.KindApply))
		b.sees(".timeline", "Settings updated")
		s.mustApply(changed)
		b.visit(lastRun(api.KindApply))
		b.sees(".verdict", "1 of 1 processed · 1 unchanged")
	})

	b.step("a rollback offers the data", func() {
		s.image("keeper", enginetest.Behaviour{Output: "v2"})
		s.must("upgrade")
		write("/data/migrated", "yes")
		b.visit("#/agents/" + keeper)
		b.press("Roll back " + keeper)
		b.focus("Roll back")
		if !inPage[bool](b, `async (option) => {
			[...document.querySelectorAll('dialog label')].find((e) => e.innerText.trim() === option).click();
			await null; // no key or click can come this soon
			return document.querySelector('dialog .primary').ariaDisabled === 'true';
		}`, "Also rewind its data to what that revision last had") {
			t.Error("the old plan can still be confirmed after an option has changed")
		}
		b.sees("dialog", "Data would be rewound")
		b.press("Roll back")
		b.sees(".toasts", "Succeeded")
		if holds("/data/migrated") {
			t.Error("the newer release's data outlived the rollback")
		}
	})

	b.step("an agent whose container is kept is not called removed", func() {
		s.must("rm", "--keep", keeper)
		b.visit(lastRun(api.KindDelete))
		b.sees(".facts", "Forgotten")
	})
}
