package e2e

import (
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

func TestAnAgentStaysStoppedAfterWhatComposeDownDoes(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("a", enginetest.Behaviour{})
	s.mustApply("services: {a: {image: '${P}-a', restart: unless-stopped, x-drover: {min_uptime: 2s}}}")
	name := s.name("a")
	check(t, s.docker.ContainerStop(t.Context(), name, container.StopOptions{}))
	check(t, s.docker.ContainerRemove(t.Context(), name, container.RemoveOptions{Force: true}))
	check(t, s.docker.NetworkRemove(t.Context(), s.project+"_default"))
	eventually(t, "it counts as stopped", func() bool { return s.agent(name).State == api.StateStopped })
	if left := s.containers(); len(left) > 0 {
		t.Errorf("it was made again: %+v", left)
	}
	s.run("start", "a").expect(t, 0)
}

func TestAJobUnderOnFailureStopsAfterThreeTries(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("a", enginetest.Behaviour{Exits: true, ExitCode: 2, ExitAfter: 5 * time.Second})
	s.mustApply("services: {a: {image: '${P}-a', restart: on-failure, x-drover: {job: true, min_uptime: 100ms}}}")
	name := s.name("a")
	eventually(t, "it is given up", func() bool { return s.agent(name).State == api.StateFailed })
	if c := s.inspect(name); c.State.Running || c.RestartCount != 2 {
		t.Errorf("it was restarted %d times, and is %s", c.RestartCount, c.State.Status)
	}
}
