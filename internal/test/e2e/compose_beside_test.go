package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// currentCompose returns a way to run Compose in the test's folder. Debian packages none, so it skips even in CI.
func (s *server) currentCompose() func(args ...string) result {
	s.t.Helper()
	s.ownCompose()
	for _, program := range [][]string{{"docker", "compose"}, {"docker-compose"}} {
		command := func(args ...string) *exec.Cmd {
			cmd, like := exec.Command(program[0], slices.Concat(program[1:], args)...), s.command()
			cmd.Dir, cmd.Env = like.Dir, like.Env
			return cmd
		}
		if version, _ := command("version", "--short").Output(); regexp.MustCompile(`^v?([2-9]|\d\d+)\.`).Match(version) {
			return func(args ...string) result {
				s.t.Helper()
				r := runCommand(s.t, command(args...))
				if r.code != 0 {
					s.t.Fatalf("docker compose %s: %s", strings.Join(args, " "), r)
				}
				return r
			}
		}
	}
	s.t.Skip("this test needs Docker Compose 2 or later")
	return nil
}

func TestATakeoverKeepsTheDataAndGivesTheContainerBackIfItFails(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("app", enginetest.Behaviour{Volumes: []string{"/data"}})
	theirs, err := s.docker.ContainerCreate(t.Context(), &container.Config{Image: s.ref("app")},
		&container.HostConfig{NetworkMode: "none", RestartPolicy: container.RestartPolicy{Name: "always"}}, nil, nil, s.name("db"))
	check(t, err)
	check(t, s.docker.ContainerStart(t.Context(), theirs.ID, container.StartOptions{}))
	s.expectInside("db", "", "write", "/data/rows", "kept")
	s.expectInside("db", "", "write", "/root/login", "lost")
	good, broken := composeBase+"services: {db: {<<: *alone}}", composeBase+"services: {db: {<<: *alone, command: exit 1, x-drover: {min_uptime: 1m}}}"

	s.expectMentions(s.expectApplied("db recreated", good, "--takeover", "--dry-run"), "/root/login")
	for _, attempt := range []struct {
		file, says string
		flags      []string
	}{{good, "--takeover", nil}, {broken, " is back on ", []string{"--takeover"}}} {
		r := s.apply(attempt.file, attempt.flags...)
		if c := s.inspect(s.name("db")); r.code != 1 || c.ID != theirs.ID || !c.State.Running || c.HostConfig.RestartPolicy.Name != "always" {
			t.Fatalf("their container must run as it did: %+v, %v after %s", c.State, c.HostConfig.RestartPolicy, r)
		}
		s.expectMentions(r.String(), attempt.says)
	}
	s.mustApply(good, "--takeover")
	s.expectInside("db", "kept", "cat", "/data/rows")

	ours := s.inspect(s.name("db"))
	s.must("rm", "--keep", "db")
	if c := s.inspect(s.name("db")); c.ID == theirs.ID || c.State.StartedAt != ours.State.StartedAt || !c.State.Running {
		t.Errorf("after rm --keep the container must run on: %+v", c.State)
	}
}

func TestComposeAndDroverCanTakeTurnsWithAProject(t *testing.T) {
	t.Parallel()
	s := serve(t)
	compose := s.currentCompose()
	s.image("app", enginetest.Behaviour{Volumes: []string{"/data"}, Output: "hello"})
	s.write("vars", "FROM=a file")
	file := composeBase + `
services:
  db: {<<: *base, command: listen 80 answer, restart: always, env_file: vars, ulimits: {core: {soft: 0, hard: 0}}}
  app: {<<: *base, depends_on: [db], volumes: [named:/named], environment: [PRICE=$$5]}
volumes: {named: }
`
	s.write("compose.yaml", file)
	compose("up", "-d")
	s.expectInside("db", "", "write", "/data/rows", "kept")
	s.expectInside("app", "", "write", "/named/rows", "kept")
	dataIsThere := func() {
		t.Helper()
		s.expectInside("db", "kept", "cat", "/data/rows")
		s.expectInside("app", "kept", "cat", "/named/rows")
	}

	s.expectApplied("app recreated, db recreated", file, "--takeover")
	dataIsThere()
	before := s.world()
	s.expectMentions(compose("ps").stdout, s.name("db"), s.name("app"))
	s.expectMentions(compose("logs", "db").stdout, "hello")
	s.expectMentions(compose("exec", "-T", "app", enginetest.Agent, "env", "PRICE").stdout, "$5")
	s.expectMentions(compose("run", "--rm", "-T", "app", "dial", "db:80").stdout, "answer")
	compose("up", "-d")
	if s.world() != before {
		t.Fatalf("Compose replaced something: %s, was %s", s.world(), before)
	}

	printed := s.wait(s.api.Apply(t.Context(), api.ApplyRequest{Project: []byte(compose("config", "--format", "json").stdout), RunOptions: api.RunOptions{DryRun: true}}))
	if run := printed.Result.Run; run.Successes != 2 || run.Recreated != 0 {
		t.Errorf("what Compose prints must be the same project: %+v", run)
	}

	s.must("rm", "--keep", "--project", s.project)
	compose("up", "-d")
	if s.world() != before {
		t.Errorf("the way back replaced something: %s, was %s", s.world(), before)
	}
	compose("up", "-d", "--force-recreate")
	dataIsThere()
}

func TestComposeKeepsWhatDroverMadeFirst(t *testing.T) {
	t.Parallel()
	s := serve(t)
	compose := s.currentCompose()
	s.image("app", enginetest.Behaviour{})
	s.mustApply(composeBase + "services: {app: {<<: *base, volumes: [named:/named, /anonymous]}}\nvolumes: {named: }")
	before := s.world()
	if r := compose("up", "-d"); s.world() != before || strings.Contains(r.stderr, "warning") {
		t.Errorf("Compose must take the network, the volume and the container for its own: %s", r)
	}
}

func manyServices(count int) string {
	file := composeBase + "services:\n"
	for i := range count {
		file += fmt.Sprintf("  s%d: {<<: *base, environment: [N=%[1]d], depends_on: [%s]}\n", i, []string{"", "s0"}[min(i, 1)])
	}
	return file
}

func BenchmarkPlan(b *testing.B) {
	s := serve(b)
	s.image("app", enginetest.Behaviour{})
	for _, count := range []int{20, 200} {
		s.write("compose.yaml", manyServices(count))
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				s.must("apply", "--dry-run")
			}
		})
	}
}

func BenchmarkUnchangedApply(b *testing.B) {
	s := serve(b)
	compose := s.currentCompose()
	s.image("app", enginetest.Behaviour{})
	s.mustApply(manyServices(20))
	before := s.world()
	for name, apply := range map[string]func(){"drover": func() { s.must("apply") }, "compose": func() { compose("up", "-d") }} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				apply()
			}
		})
	}
	if s.world() != before {
		b.Error("something was replaced")
	}
}
