package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

const (
	readsConfig = `scout, volumes: ["./data:/data"], command: [cat, /data/config]`
	lacksConfig = "open /data/config: no such file"
)

// herdWithConfig runs an agent that stays up while it can open its config, a pipe that nobody writes to.
func herdWithConfig(t *testing.T) (h *herd, config string) {
	t.Helper()
	s := serve(t)
	config = filepath.Join(s.work, "data", "config")
	check(t, os.MkdirAll(filepath.Dir(config), 0o755))
	check(t, syscall.Mkfifo(config, 0o644))
	h = s.herd(enginetest.Behaviour{}, readsConfig)
	h.configure("min_uptime: 2m") // so that no delay lets it slip through
	return h, config
}

func TestARestartOrStartOnABadConfigFailsAndRejectsNothing(t *testing.T) {
	t.Parallel()
	h, config := herdWithConfig(t)
	check(t, os.Remove(config))

	for _, verb := range []string{"restart", "start"} {
		h.run(verb, "scout").expect(t, 1, "is DOWN", "(exit code 1)", lacksConfig)
		h.must("stop", "scout")
	}

	check(t, syscall.Mkfifo(config, 0o644))
	h.configure("min_uptime: 100ms")
	h.run("start", "scout").expect(t, 0, "started")
	h.expectFirstContainers()
}

func TestAnOldContainerThatOnlyCrashesIsNotSaidToBeBack(t *testing.T) {
	t.Parallel()
	h, _ := herdWithConfig(t)

	r := h.apply(`services: {scout: {image: "${P}-agent", network_mode: none, x-drover: {min_uptime: 2m},
  volumes: ["./data:/data"], command: [rm, /data/config]}}`)
	r.expect(t, 1, "is DOWN", ", and its previous container (", ") crashed", "(exit code 1).")
	if agent := h.agent("scout"); agent.Attention == nil {
		t.Errorf("it needs no attention: %+v", agent)
	}
	h.must("stop", "scout")
}

func TestAStoppedAgentWhoseNetworkWasRemovedGetsItBack(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("agent", enginetest.Behaviour{})
	s.mustApply(`services: {scout: {image: "${P}-agent", x-drover: {min_uptime: 100ms}}}`)
	network := s.project + "_default"

	for _, verb := range []string{"start", "restart"} {
		s.must("stop", "scout")
		check(t, s.docker.NetworkRemove(t.Context(), network))
		s.must(verb, "scout")
		joined := s.inspect(s.name("scout")).NetworkSettings.Networks[network]
		if state := s.agent("scout").State; state != api.StateRunning || joined == nil || joined.IPAddress == "" {
			t.Fatalf("after a %s it is %s, and on its network as %+v", verb, state, joined)
		}
	}
}

func TestAnOldContainerGetsItsOwnGrace(t *testing.T) {
	t.Parallel()
	h := newHerd(t, enginetest.Behaviour{StopTakes: 3 * time.Second}, "scout, stop_grace_period: 5m")
	exited, failed := h.docker.ContainerWait(t.Context(), h.name("scout"), "next-exit")

	h.services = []string{"scout, stop_grace_period: 1s"}
	h.configure("min_uptime: 100ms")
	select {
	case exit := <-exited:
		if exit.StatusCode != 0 {
			t.Errorf("the old container exited %d, so it was killed", exit.StatusCode)
		}
	case err := <-failed:
		t.Fatal(err)
	}
}
