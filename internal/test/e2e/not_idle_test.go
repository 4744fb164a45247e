package e2e

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/worker/procs"
)

// What the command finds is tested with the engine's workers. Here it is refused before it looks at anything.
func TestTheBinaryHasTheCommandThatLooksForProcesses(t *testing.T) {
	t.Parallel()
	const malformed = "no-equals-sign"
	newServer(t).run(procs.CountArgs(malformed)...).expect(t, 1, procs.CheckEntry(malformed).Error())
}

func TestAPausedAgentIsNotIdle(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.cooperating(map[string][2]string{"held": {"", "api: true, drain_timeout: 1s"}, "asked": {"", "busy: [/agent, exit, '1'], drain_timeout: 1s"}})
	s.inside("held", "busy", "--ttl", "5s").expect(t, 0)
	lapses := time.Now().Add(5 * time.Second)
	for _, service := range []string{"held", "asked"} {
		check(t, s.docker.ContainerPause(t.Context(), s.name(service)))
	}
	time.Sleep(time.Until(lapses))
	s.run("restart", "held").expect(t, 1, "skipped (busy)", "hold default")
	s.run("restart", "asked").expect(t, 1, "skipped (busy)", "paused")
	for _, service := range []string{"held", "asked"} {
		check(t, s.docker.ContainerUnpause(t.Context(), s.name(service)))
	}
	s.inside("held", "idle").expect(t, 0)
}
