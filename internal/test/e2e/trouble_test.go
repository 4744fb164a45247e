package e2e

import (
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
)

func TestAPauseIsNoFailedHealthCheck(t *testing.T) {
	t.Parallel()
	h := newHerd(t, enginetest.Behaviour{}, "scout, healthcheck: {test: [CMD, /agent, health], interval: 3s}")
	name := h.name("scout")
	before := h.inspect(name)
	check(t, h.docker.ContainerPause(t.Context(), name))
	eventually(t, "it is shown paused", func() bool { return h.agent("scout").Paused })
	if out := h.must("ps"); !strings.Contains(out, "running") || !strings.Contains(out, "paused") {
		t.Errorf("ps says:\n%s", out)
	}
	check(t, h.docker.ContainerUnpause(t.Context(), name))
	eventually(t, "its next probe passes", func() bool { return h.inspect(name).State.Health.Status == string(engine.Healthy) })
	if after := h.inspect(name); after.State.StartedAt != before.State.StartedAt {
		t.Error("it was restarted")
	}
}

func TestPageShowsCrashesAndPauses(t *testing.T) {
	t.Parallel()
	h := newHerd(t, enginetest.Behaviour{}, "scout, restart: always", "writer, healthcheck: {test: [CMD, /agent, health]}", "idler")
	scout, writer := h.name("scout"), h.name("writer")
	b := signedIn(t, h.server, api.Operator)

	b.step("three crashes under a restart policy are a crash loop", func() {
		for range 3 {
			started := h.inspect(scout).State.StartedAt
			h.exec(scout, enginetest.Agent, "crash")
			h.awaitNewRun(scout, started)
		}
		b.sees(".notices", scout+" keeps failing", "crashed 3 times within an hour")
		if out := h.must("audit", "--action", "crash"); strings.Count(out, "crashed, exit code 1") != 3 {
			t.Errorf("the audit log says:\n%s", out)
		}
	})

	b.step("a paused agent is tagged", func() {
		check(t, h.docker.ContainerPause(t.Context(), h.name("idler")))
		b.sees(".agents", "Paused")
		check(t, h.docker.ContainerUnpause(t.Context(), h.name("idler")))
		b.loses(".agents", "Paused")
	})

	b.step("a crash is in the agent's history, and a stop is not", func() {
		h.must("restart", writer)
		b.visit("#/agents/" + scout)
		b.sees("ul.operations", "Crashed", "exit 1")
		if crashes := h.audit(api.AuditQuery{Agent: writer, Action: api.ActionCrash}); len(crashes) > 0 {
			t.Errorf("a restart was audited as %+v", crashes)
		}
	})
}
