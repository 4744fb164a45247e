package e2e

import (
	"slices"
	"strings"
	"testing"
)

// The test agent's image has no shell, and no program that could signal a process.
func TestABusyCommandThatHangsIsEnded(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.cooperating(map[string][2]string{"a": {"", "busy: [/agent, sleep, 1000h], busy_every: 1h, drain_timeout: 1s"}})
	name := s.name("a")
	started := s.inspect(name).State.StartedAt
	s.run("restart", "a").expect(t, 1, "its busy command did not answer in time")
	eventually(t, "the command has ended", func() bool {
		top, err := s.docker.ContainerTop(t.Context(), name, nil)
		check(t, err)
		return !slices.ContainsFunc(top.Processes, func(row []string) bool { return strings.Contains(row[len(row)-1], "sleep") })
	})
	if now := s.inspect(name).State; !now.Running || now.StartedAt != started {
		t.Errorf("the agent is %+v", now)
	}
}
