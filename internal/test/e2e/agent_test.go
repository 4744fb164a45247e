package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// cooperating applies a Compose file with one service for each name, given the rest of its keys and of its x-drover.
func (s *server) cooperating(services map[string][2]string) {
	s.t.Helper()
	s.image("agent", enginetest.Behaviour{})
	compose := "services:\n"
	for name, keys := range services {
		compose += fmt.Sprintf("  %s: {image: '${P}-agent', network_mode: none, x-drover: {min_uptime: 100ms, %s}, %s}\n", name, keys[1], keys[0])
	}
	s.mustApply(compose)
}

// inside runs the client that drover mounts, in a service's container.
func (s *server) inside(service string, args ...string) result {
	s.t.Helper()
	return s.exec(s.name(service), append([]string{"/run/drover/drover"}, args...)...)
}

// expect fails the test unless the command exited with code, and printed each of the phrases on either stream.
func (r result) expect(t testing.TB, code int, phrases ...string) result {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(r.stdout+r.stderr, phrase) {
			t.Fatalf("want %q in: %s", phrase, r)
		}
	}
	if r.code != code {
		t.Fatalf("want exit code %d, got %s", code, r)
	}
	return r
}

func (s *server) isHeld(key string) bool {
	s.t.Helper()
	leases, err := s.api.Locks(s.t.Context(), key, "", 0)
	check(s.t, err)
	return len(leases.Items) > 0
}

func TestAnAgentsClientWorksForAnyUserAndItsLeasesEndWithItsContainer(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.cooperating(map[string][2]string{"a": {"user: '1000:1000', read_only: true, restart: 'no'", "api: true"}, "b": {"", "api: true"}})

	s.inside("a", "show", s.name("a")).expect(t, 0, "running")
	s.inside("a", "show", s.name("b")).expect(t, 1)
	s.inside("a", "halt").expect(t, 1)
	s.inside("a", "alert", "my login has expired").expect(t, 0)
	s.inside("a", "busy", "--hold", "review").expect(t, 0)
	s.inside("a", "lock", "acquire", "of-a", "--ttl", "1h").expect(t, 0)
	s.inside("b", "lock", "acquire", "of-b", "--ttl", "1h").expect(t, 0)

	s.kill()
	s.boot()
	s.run("ps").expect(t, 0, "my login has expired", "busy")
	s.inside("b", "lock", "acquire", "of-a").expect(t, 3)
	s.inside("a", "alert", "--clear").expect(t, 0)
	s.inside("a", "idle", "--hold", "review").expect(t, 0)
	if a := s.agent("a"); a.Busy || a.Attention != nil {
		t.Errorf("after idle and alert --clear: %+v", a)
	}

	check(t, s.docker.ContainerKill(t.Context(), s.name("a"), "KILL"))
	eventually(t, "a's lease has ended with its container", func() bool { return !s.isHeld("of-a") })
	if !s.isHeld("of-b") {
		t.Fatal("b's lease ended with a's container")
	}

	// The container runs again by the time drover looks, but it is not the holder that it was.
	s.terminate()
	check(t, s.docker.ContainerRestart(t.Context(), s.name("b"), container.StopOptions{}))
	s.boot()
	eventually(t, "b's lease has ended with its container", func() bool { return !s.isHeld("of-b") })
	s.inside("b", "lock", "run", "of-b", "--", enginetest.Agent, "echo", "mine again").expect(t, 0, "mine again")
}

func TestNoTaskIsCutWhileTheFleetRestartsAgainAndAgain(t *testing.T) {
	t.Parallel()
	s := serve(t)
	worker := [2]string{"command: [repeat, /run/drover/drover, work, --, /agent, task, 1s]", "api: true"}
	services := map[string][2]string{"a": worker, "b": worker, "c": worker}
	s.cooperating(services)
	tasks := func(service string) (begun, ended int) {
		logs := s.must("logs", service)
		return strings.Count(logs, "begin\n"), strings.Count(logs, "end\n")
	}
	for range 4 {
		before, _ := tasks("a")
		eventually(t, "work goes on", func() bool { begun, _ := tasks("a"); return begun > before })
		s.run("restart", "--all").expect(t, 0, "3 succeeded")
	}
	s.must("stop", "a", "b", "c")
	for service := range services {
		if begun, ended := tasks(service); begun != ended || begun == 0 {
			t.Errorf("%s began %d tasks and ended %d", service, begun, ended)
		}
	}
}

func TestADrainIsVisibleRefusesNewWorkAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.cooperating(map[string][2]string{"a": {"", "api: true"}, "lost": {"", "busy: [/no/such/busy], drain_timeout: 2s"}})
	s.inside("a", "busy", "--hold", "review").expect(t, 0)
	id := strings.TrimSpace(s.must("restart", "a", "--detach"))
	eventually(t, "the restart waits", func() bool { return len(s.agent("a").Waiting) > 0 })
	s.run("ps").expect(t, 0, "review", id+" waits for it until")
	s.inside("a", "busy", "--hold", "next").expect(t, 3)
	s.inside("a", "busy", "--hold", "review").expect(t, 0)
	s.run("cancel", id).expect(t, 0, "cancelled")
	s.inside("a", "busy", "--hold", "next").expect(t, 0)

	s.run("restart", "lost").expect(t, 1, "skipped (busy)", "does not exist")
	s.run("restart", "a", "--force").expect(t, 0, "restarted")
}

func TestAMessageIsBytesOnStandardInput(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.cooperating(map[string][2]string{
		"echo":   {"", "prompt: [/agent, cat]"},
		"sender": {"", "api: true, may_message: [echo], prompt: [/no/such/prompt]"},
	})
	text := "'\"; $(reboot) `id` \x00\x1b[2J <é>\r\n" + strings.Repeat("<", 150<<10)
	send := s.command("send", "echo", "-")
	send.Stdin = strings.NewReader(text)
	if r := runCommand(t, send); r.code != 0 || r.stdout != text {
		t.Errorf("%d bytes came back as %d, with exit code %d: %s", len(text), len(r.stdout), r.code, r.stderr)
	}
	s.inside("sender", "send", "echo", "from an agent").expect(t, 0, "from an agent")
	s.run("send", "sender", "hello").expect(t, 1, "/no/such/prompt", "does not exist")
}

func TestARolloverNeedsAGoodHandoverAndDeliversIt(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.cooperating(map[string][2]string{
		"self":     {"", "rollover: {handover: /data/H.md, bootstrap: Carry on.}"},
		"on-tmpfs": {"tmpfs: [/data]", "rollover: {handover: /data/H.md}"},
		"prompted": {"", "prompt: [/agent, write, /data/H.md], rollover: {handover: /data/H.md, approval: true, request: Notes please., prompt: [/agent, write, /bootstrap]}"},
	})
	tool := func(service string, args ...string) {
		t.Helper()
		s.exec(s.name(service), append([]string{enginetest.Agent}, args...)...).expect(t, 0)
	}
	open := func(service string) string {
		t.Helper()
		return strings.TrimSpace(s.inside(service, "rollover", "open").expect(t, 0).stdout)
	}
	refused := func(service, id string, code api.Code, phrase string) {
		t.Helper()
		_, err := s.api.Confirm(t.Context(), id)
		if api.CodeOf(err) != code || !strings.Contains(err.Error(), phrase) || s.isHeld("agent:rollover:"+s.name(service)) {
			t.Errorf("want %s, with %q and no claim; got %s: %v", code, phrase, api.CodeOf(err), err)
		}
	}

	tool("self", "write", "/data/H.md", "from before the request")
	id := open("self")
	refused("self", id, api.HandoverStale, "before")
	tool("self", "rm", "/data/H.md")
	refused("self", id, api.HandoverMissing, "/data/H.md")
	tool("self", "write", "/data/H.md/file", "x")
	refused("self", id, api.HandoverMissing, "directory")
	tool("self", "rm", "/data/H.md")
	tool("self", "write", "/data/H.md", "")
	refused("self", id, api.HandoverEmpty, "empty")
	tool("self", "write", "/data/H.md", strings.Repeat("x", 100<<10), strings.Repeat("x", 100<<10), strings.Repeat("x", 100<<10))
	refused("self", id, api.TooLarge, "256 KiB")

	started := s.inspect(s.name("self")).State.StartedAt
	tool("self", "write", "/data/H.md", "$(step) 7 is next")
	s.inside("self", "rollover", "confirm", id).expect(t, 0, id)
	eventually(t, "the agent has been restarted", func() bool {
		state := s.inspect(s.name("self")).State
		return state.Running && state.StartedAt != started
	})
	var bootstrap result
	eventually(t, "the fresh agent has its bootstrap", func() bool {
		bootstrap = s.inside("self", "bootstrap").expect(t, 0)
		return bootstrap.stdout != ""
	})
	bootstrap.expect(t, 0, "Carry on.", "$(step) 7 is next")
	s.run("ops", "--follow", id).expect(t, 0, "rolled over")

	id = open("on-tmpfs")
	tool("on-tmpfs", "write", "/data/H.md", "out of the engine's sight")
	refused("on-tmpfs", id, api.HandoverMissing, "tmpfs")
	s.must("cancel", id)

	// This agent's prompt command writes the request itself down as its handover.
	s.run("rollover", "prompted").expect(t, 0, "rolled over")
	s.exec(s.name("prompted"), enginetest.Agent, "cat", "/bootstrap").expect(t, 0, "Notes please.")
}

func TestTheClaudeHookRollsAFullContextOver(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.cooperating(map[string][2]string{"a": {"", "rollover: {handover: /H.md, reset: [/agent, echo]}"}})
	transcript := s.write("transcript.jsonl", `{"type":"assistant","message":{"usage":{"input_tokens":2000}}}`)
	hook := func(event string, goneOn bool) result {
		t.Helper()
		input, err := json.Marshal(map[string]any{"hook_event_name": event, "session_id": "5f0c1d52-7c1e-4f0b-9d55-0a6f3c2b9e11",
			"transcript_path": transcript, "source": "startup", "stop_hook_active": goneOn})
		check(t, err)
		cmd := s.command("hook", "claude", "--roll-at", "1000")
		for _, pair := range s.inspect(s.name("a")).Config.Env {
			if strings.HasPrefix(pair, "DROVER_TOKEN=") {
				cmd.Env = append(cmd.Env, pair)
			}
		}
		cmd.Stdin = strings.NewReader(string(input))
		return runCommand(t, cmd)
	}
	hook("UserPromptSubmit", false).expect(t, 0)
	hook("Stop", false).expect(t, 2, "/H.md")
	if !s.agent("a").Busy {
		t.Error("the agent is not busy while it writes its handover")
	}
	s.exec(s.name("a"), enginetest.Agent, "write", "/H.md", "where I was").expect(t, 0)
	hook("Stop", true).expect(t, 0)
	eventually(t, "a new session is given the handover", func() bool {
		return strings.Contains(hook("SessionStart", false).expect(t, 0).stdout, "where I was")
	})
}
