package e2e

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// awaitNewRun waits until the container of that name runs, having started after since.
func (s *server) awaitNewRun(name, since string) container.InspectResponse {
	s.t.Helper()
	var c container.InspectResponse
	eventually(s.t, name+" runs again", func() bool {
		var err error
		c, err = s.docker.ContainerInspect(context.Background(), name)
		return err == nil && c.State.Status == container.StateRunning && c.State.StartedAt != since
	})
	return c
}

func (s *server) awaitAudited(q api.AuditQuery, outcome string) {
	s.t.Helper()
	eventually(s.t, q.Action+" "+outcome+" is audited", func() bool {
		return slices.ContainsFunc(s.audit(q), func(e api.Entry) bool { return e.Outcome == outcome })
	})
}

func TestAnAgentThatGoesDownIsBroughtBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		keys  string
		harm  func(h *herd, id string) error
		fresh bool
	}{
		"killed": {harm: func(h *herd, id string) error { return h.docker.ContainerKill(context.Background(), id, "KILL") }},
		"killed, which disarms its policy": {
			keys: "restart: always",
			harm: func(h *herd, id string) error { return h.docker.ContainerKill(context.Background(), id, "KILL") },
		},
		"removed": {fresh: true, harm: func(h *herd, id string) error {
			return h.docker.ContainerRemove(context.Background(), id, container.RemoveOptions{Force: true})
		}},
		"unhealthy": {keys: "healthcheck: {test: [CMD, /agent, health], interval: 500ms, retries: 2}", harm: func(h *herd, id string) error {
			h.exec(id, enginetest.Agent, "sicken")
			return nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHerd(t, enginetest.Behaviour{}, "scout,"+c.keys)
			before := h.inspect(h.name("scout"))
			h.image("agent", enginetest.Behaviour{Exits: true, ExitCode: 1}) // healing is no upgrade
			check(t, c.harm(h, before.ID))

			after := h.awaitNewRun(h.name("scout"), before.State.StartedAt)
			if after.Image != h.first || (after.ID != before.ID) != c.fresh {
				t.Errorf("it was %.12s on %s, and came back as %.12s on %s", before.ID, h.first, after.ID, after.Image)
			}
			eventually(t, "the healing is audited", func() bool {
				return len(h.audit(api.AuditQuery{Agent: h.name("scout"), Action: string(api.KindHeal)})) > 0
			})
			eventually(t, "it is shown running", func() bool { return h.agent("scout").State == api.StateRunning })
		})
	}
}

func TestAPersonsStopAndStartAreFollowed(t *testing.T) {
	t.Parallel()
	h := newHerd(t, enginetest.Behaviour{}, "scout")
	name := h.name("scout")
	followed := api.AuditQuery{Agent: name, Action: api.ActionFollow}

	check(t, h.docker.ContainerStop(t.Context(), name, container.StopOptions{}))
	h.awaitAudited(followed, string(api.Stopped))
	h.kill()
	h.boot()
	h.must("restart", "--all")
	if agent := h.agent("scout"); agent.Desired != api.StateStopped || h.overlaps.startCount() != 1 {
		t.Errorf("after docker stop: %+v, started %d times", agent, h.overlaps.startCount())
	}

	check(t, h.docker.ContainerStart(t.Context(), name, container.StartOptions{}))
	h.awaitAudited(followed, string(api.Started))
	if agent := h.agent("scout"); agent.Desired != api.StateRunning {
		t.Errorf("after docker start: %+v", agent)
	}
	h.expectFirstContainers()
}

func TestAHaltHoldsAcrossABootUntilResume(t *testing.T) {
	t.Parallel()
	s := serve(t)
	h := &herd{server: s}
	s.image("agent", enginetest.Behaviour{})
	s.mustApply(`
services:
  scout: {image: "${P}-agent", network_mode: none, restart: always, x-drover: {min_uptime: 100ms}}
  idler: {image: "${P}-agent", network_mode: none, x-drover: {min_uptime: 100ms}}
  db: {image: "${P}-agent", network_mode: none, x-drover: {min_uptime: 100ms, halt: false}}
`)
	s.must("stop", "idler")
	before, db := h.up(), s.inspect(s.name("db"))
	onlyDB := func() bool { return maps.Equal(h.up(), map[string]string{s.name("db"): db.ID}) }

	s.must("halt")
	if !onlyDB() || s.agent("scout").Desired != api.StateRunning {
		t.Errorf("halted: %v run, and scout is %+v", h.up(), s.agent("scout"))
	}
	if r := s.run("start", "scout"); r.code != 1 || !strings.Contains(r.stdout+r.stderr, "resume") {
		t.Errorf("a start during the halt: %s", r)
	}

	s.kill()
	check(t, s.docker.ContainerStart(t.Context(), s.name("scout"), container.StartOptions{})) // as a reboot might
	s.boot()
	eventually(t, "the boot halts it again", onlyDB)

	s.must("resume")
	if !maps.Equal(h.up(), before) || s.inspect(db.ID).State.StartedAt != db.State.StartedAt {
		t.Errorf("resumed: %v run, want %v and the database undisturbed", h.up(), before)
	}
}

func TestAHaltMidUpgradeStopsBothContainersAndResumeStartsOne(t *testing.T) {
	t.Parallel()
	run := newHerd(t, enginetest.Behaviour{}, "scout").holdUpgrade()
	run.must("halt")
	if op := run.wait(run.op, nil); op.State != api.OpCancelled || len(run.up()) != 0 {
		t.Errorf("the run is %s, and %v run", op.State, run.up())
	}
	run.must("resume")
	run.settle()
	run.expectFirstContainers()
}

func TestDroverWaitsForAnEngineThatComesAndGoes(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	proxy := enginetest.NewProxy(afterServer{t, s})
	s.env = []string{"DOCKER_HOST=" + proxy.Host()}
	s.boot()
	engine := func() api.EngineStatus {
		status, err := s.api.Status(t.Context())
		check(t, err)
		return status.Engine
	}
	if status := engine(); status.OK || !strings.Contains(status.Error, proxy.Host()) || !strings.Contains(s.log(), "Start Docker") {
		t.Errorf("with no engine: %+v", status)
	}

	proxy.Up()
	eventually(t, "the engine is found", func() bool { return engine().OK })
	h := s.herd(enginetest.Behaviour{}, "scout")
	before := s.inspect(s.name("scout"))

	proxy.Down()
	eventually(t, "the engine is missed", func() bool { return !engine().OK })
	check(t, s.docker.ContainerStop(t.Context(), before.ID, container.StopOptions{})) // as its shutdown does
	if agent := s.agent("scout"); agent.State != api.StateUnknown || agent.Desired != api.StateRunning {
		t.Errorf("without the engine: %+v", agent)
	}

	proxy.Up()
	s.awaitNewRun(before.ID, before.State.StartedAt)
	h.expectFirstContainers()
	s.awaitAudited(api.AuditQuery{Action: api.ActionEngine}, api.Unavailable)
	s.awaitAudited(api.AuditQuery{Action: api.ActionEngine}, api.Available)
}

// BenchmarkHealAKilledAgent measures from the kill to the next start. The aim is 2 s, the first backoff included.
func BenchmarkHealAKilledAgent(b *testing.B) {
	h := newHerd(b, enginetest.Behaviour{}, "scout")
	var worst time.Duration
	for b.Loop() {
		before, killed := h.inspect(h.name("scout")), time.Now()
		check(b, h.docker.ContainerKill(b.Context(), before.ID, "KILL"))
		h.awaitNewRun(before.ID, before.State.StartedAt)
		worst = max(worst, time.Since(killed))

		b.StopTimer()
		h.must("rm", "scout") // a new agent has no backoff
		h.configure("min_uptime: 100ms")
		b.StartTimer()
	}
	if b.ReportMetric(worst.Seconds(), "worst-s"); worst > 2*time.Second {
		b.Errorf("a killed agent was down for %s, want at most 2s", worst)
	}
}

// BenchmarkIdleEngineCalls counts drover's calls in a minute with nothing to do. The aim is six.
func BenchmarkIdleEngineCalls(b *testing.B) {
	s := newServer(b)
	proxy := enginetest.NewProxy(afterServer{b, s})
	proxy.Up()
	s.env = []string{"DOCKER_HOST=" + proxy.Host()}
	s.boot()
	s.herd(enginetest.Behaviour{Check: true, CheckInterval: 2 * time.Second}, "scout, scale: 10")
	time.Sleep(15 * time.Second) // the apply's last events, and the first verdicts on health
	proxy.Calls()
	for b.Loop() {
		time.Sleep(time.Minute)
	}
	calls := proxy.Calls()
	rate := float64(len(calls)) / float64(b.N)
	if b.ReportMetric(rate, "calls/min"); rate > 6 {
		b.Errorf("want at most six calls a minute, got %q", calls)
	}
}
