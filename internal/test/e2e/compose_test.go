package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// composeBase is what the services below share: the test's image, and a short gate.
const composeBase = `
x-base: &base
  image: ${P}-app
  x-drover: {min_uptime: 100ms}
x-alone: &alone
  <<: *base
  network_mode: none
`

// applied runs an apply that must succeed, and returns what it did or would do: "service outcome [keys]" in order.
func (s *server) applied(compose string, flags ...string) (rows, notes string) {
	s.t.Helper()
	r := s.apply(compose, append(flags, "--json")...)
	var op api.Operation
	if r.code != 0 || json.Unmarshal([]byte(r.stdout), &op) != nil {
		s.t.Fatalf("drover apply: %s", r)
	}
	var lines []string
	for _, row := range op.Result.Agents {
		service := strings.TrimSuffix(strings.TrimPrefix(row.Agent, s.project+"-"), "-1")
		lines = append(lines, strings.Join(append([]string{service, string(row.Outcome)}, row.Changed...), " "))
		op.Result.Notes = append(op.Result.Notes, row.Notes...)
	}
	slices.Sort(lines)
	return strings.Join(lines, ", "), strings.Join(op.Result.Notes, "\n")
}

func (s *server) expectApplied(want, compose string, flags ...string) (notes string) {
	s.t.Helper()
	got, notes := s.applied(compose, flags...)
	if got != want {
		s.t.Fatalf("drover apply %s: got %q, want %q\n%s", flags, got, want, notes)
	}
	return notes
}

// expectInside runs one of the test agent's tools in a service's container.
func (s *server) expectInside(service, want string, cmd ...string) {
	s.t.Helper()
	if r := s.exec(s.name(service), append([]string{enginetest.Agent}, cmd...)...); r.code != 0 || strings.TrimSpace(r.stdout) != want {
		s.t.Fatalf("%s in %s: want %q, got %s", cmd, service, want, r)
	}
}

func (s *server) expectMentions(text string, wants ...string) {
	s.t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			s.t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

func TestAReplacementHasItsNetworksVolumesAndFilesAsDeclared(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.ownCompose()
	s.image("app", enginetest.Behaviour{Volumes: []string{"/declared"}})
	subnet := fmt.Sprintf("10.%d.%d", 200+rand.IntN(50), rand.IntN(256))
	s.write("key", "from a file")
	s.write(".env", "TOKEN='from a $variable'\nSUBNET="+subnet)
	file := func(version string) string {
		return composeBase + `
services:
  db:
    <<: *base
    command: listen 80 ` + version + `
    networks: {front: {aliases: [store]}, back: {ipv4_address: $SUBNET.10}}
    volumes: [data:/named, /anonymous, ./made:/bound]
    secrets: [key, token]
    configs: [motd]
  app: {<<: *base, networks: [front, back], links: ["db:linked"]}
networks: {front: , back: {ipam: {config: [subnet: $SUBNET.0/24]}}}
volumes: {data: }
secrets: {key: {file: key}, token: {environment: TOKEN}}
configs: {motd: {content: from the project}}
`
	}
	s.expectApplied("app created, db created", file("one"))
	folders := []string{"/named", "/anonymous", "/declared", "/bound"}
	for _, folder := range folders {
		s.expectInside("db", "", "write", folder+"/kept", "data")
	}
	old := s.inspect(s.name("db"))

	s.expectApplied("app restarted, db recreated command", file("two")) // a link restarts with its target
	for _, folder := range folders {
		s.expectInside("db", "data", "cat", folder+"/kept")
	}
	for path, want := range map[string]string{"/run/secrets/key": "from a file", "/run/secrets/token": "from a $variable", "/motd": "from the project"} {
		s.expectInside("db", want, "cat", path)
	}
	for _, host := range []string{"db", "store", "linked", s.name("db"), subnet + ".10"} {
		s.expectInside("app", "two", "dial", host+":80")
	}
	next := s.inspect(s.name("db"))
	if made := string(marshalled(t, next.NetworkSettings.Networks)); len(next.NetworkSettings.Networks) != 2 || strings.Contains(made+next.Config.Hostname, old.ID[:12]) {
		t.Errorf("want two networks, and nothing that the engine made up for the old container: %s, %s", next.Config.Hostname, made)
	}
	s.expectApplied("app unchanged, db unchanged", "\uFEFFversion: '3'"+strings.ReplaceAll(file("two"), "\n", "\r\n"))
}

func marshalled(t testing.TB, value any) []byte {
	t.Helper()
	raw, err := json.Marshal(value)
	check(t, err)
	return raw
}

func TestAMissingNamedVolumeIsMadeOnEveryPath(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("app", enginetest.Behaviour{})
	s.mustApply(composeBase + "services: {app: {<<: *alone, volumes: [data:/data]}}\nvolumes: {data: {labels: {own: label}}}")
	for _, path := range [][]string{{"start", "app"}, {"restart", "app"}} {
		s.must("stop", "app")
		enginetest.RemoveContainers(t, s.docker, filters.Arg("name", s.name("app")))
		check(t, s.docker.VolumeRemove(t.Context(), s.project+"_data", false))
		s.must(path...)
		if made, err := s.docker.VolumeInspect(t.Context(), s.project+"_data"); err != nil || made.Labels["own"] != "label" {
			t.Fatalf("after %s the volume is not as it is defined: %v, %+v", path[0], err, made)
		}
	}
}

func TestAnAgentFollowsTheOneWhoseNetworkItShares(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("app", enginetest.Behaviour{})
	file := func(command string) string {
		return composeBase + `services: {vpn: {<<: *alone, command: ` + command + `}, app: {<<: *base, network_mode: "service:vpn"}}`
	}
	reaches := func(after, want string) {
		t.Helper()
		eventually(t, "app is on vpn's network after "+after, func() bool {
			app, err := s.docker.ContainerInspect(t.Context(), s.name("app"))
			if err != nil || !app.State.Running || s.unsettled() != nil {
				return false
			}
			return strings.TrimSpace(runCommand(t, exec.Command("docker", "exec", app.ID, enginetest.Agent, "dial", "127.0.0.1:80")).stdout) == want
		})
	}
	needDockerCommand(t)
	s.mustApply(file("listen 80 one"))
	reaches("the first apply", "one")
	s.expectApplied("app recreated, vpn recreated command", file("listen 80 two"))
	s.expectInside("app", "two", "dial", "127.0.0.1:80")
	s.must("restart", "vpn")
	reaches("a restart", "two")
	if r := s.apply(file("exit 1")); r.code != 1 {
		t.Fatalf("a version that exits: %s", r)
	}
	reaches("a failed gate", "two")
	s.must("rollback", "vpn")
	reaches("a rollback", "one")
}

func needDockerCommand(t testing.TB) {
	t.Helper()
	if _, err := exec.LookPath("docker"); err != nil {
		enginetest.Missing(t, "the docker command")
	}
}

func TestAServiceWaitsForTheConditionsOfItsDependencies(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("app", enginetest.Behaviour{})
	file := func(migration string) string {
		return composeBase + `
services:
  cache: {<<: *alone}
  db: {<<: *alone, environment: [AGENT_READY_AFTER=1s], healthcheck: {test: [CMD, /agent, health], interval: 200ms, retries: 1000}}
  migrate: {<<: *alone, command: ` + migration + `, depends_on: {db: {condition: service_healthy}}}
  app:
    <<: *alone
    labels: {migration: ` + migration + `}
    depends_on: {cache: {condition: service_started}, migrate: {condition: service_completed_successfully}}
`
	}
	s.expectApplied("app created, cache created, db created, migrate created", file("sleep 500ms"))
	cache, db, migrate, app := s.inspect(s.name("cache")), s.inspect(s.name("db")), s.inspect(s.name("migrate")), s.inspect(s.name("app"))
	if ready := instant(t, db.State.StartedAt) + 0.5; instant(t, migrate.State.StartedAt) < ready {
		t.Errorf("migrate started at %s, before db, started at %s, was healthy", migrate.State.StartedAt, db.State.StartedAt)
	}
	if migrate.State.Running || instant(t, app.State.StartedAt) < max(instant(t, migrate.State.FinishedAt), instant(t, cache.State.StartedAt)) {
		t.Errorf("app started too soon: %+v; migrate: %+v; cache: %+v", app.State, migrate.State, cache.State)
	}
	if r := s.apply(file("exit 3")); r.code != 1 || s.inspect(s.name("app")).ID != app.ID {
		t.Errorf("after a failed migration app must stay as it was: %s", r)
	}
}

// instant reads one of the engine's times, in seconds.
func instant(t testing.TB, text string) float64 {
	t.Helper()
	at, err := time.Parse(time.RFC3339Nano, text)
	check(t, err)
	return float64(at.UnixMicro()) / 1e6
}

func TestPruneRemovesOnlyWhatLeftTheFileAndNoVolume(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("app", enginetest.Behaviour{})
	const tool = "tool: {<<: *alone, profiles: [debug]}"
	s.expectApplied("app created, app-2 created, old created, tool created",
		composeBase+"services: {app: {<<: *alone, scale: 2}, old: {<<: *alone, volumes: [data:/data]}, "+tool+"}\nvolumes: {data: }", "--profile", "debug")
	less := composeBase + "services: {app: {<<: *alone}, " + tool + "}"
	s.expectMentions(s.expectApplied("app unchanged, app-2 removed", less), s.name("old"), "--prune")
	s.expectApplied("app unchanged, old removed", less, "--prune", "--dry-run")
	s.expectApplied("app unchanged, old removed", less, "--prune")
	if _, err := s.docker.VolumeInspect(t.Context(), s.project+"_data"); err != nil || len(s.containers()) != 2 || s.agent("tool").State != api.StateRunning {
		t.Errorf("want the volume, app and tool: %v, %+v", err, s.containers())
	}
}

// world describes all that the engine has of this test.
func (s *server) world() string {
	s.t.Helper()
	named, all := filters.NewArgs(filters.Arg("name", s.project)), map[string]bool{}
	networks, err := s.docker.NetworkList(s.t.Context(), network.ListOptions{Filters: named})
	check(s.t, err)
	volumes, err := s.docker.VolumeList(s.t.Context(), volume.ListOptions{Filters: named})
	check(s.t, err)
	for _, c := range s.containers() {
		all[c.ID+s.inspect(c.ID).State.StartedAt] = true
	}
	return fmt.Sprint(slices.Sorted(maps.Keys(all)), len(networks), len(volumes.Volumes))
}

func TestADryRunTellsEverythingAndBadInputIsRefusedAndNeitherChangesAnything(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("app", enginetest.Behaviour{})
	s.mustApply(composeBase + "services: {app: {<<: *alone, environment: [TOKEN=old-secret]}}")
	before := s.world()
	file := composeBase + `
services:
  app: {<<: *alone, environment: [TOKEN=new-secret], develop: {watch: [{path: ., action: rebuild}]}}
  built: {build: ./no-context}
  pulled: {image: 127.0.0.1:1/absent, volumes: [data:/data, ./no-source:/src], networks: [outside], user: $NO_SUCH_USER}
volumes: {data: }
networks: {outside: {external: true, name: ${P}-outside}}
`
	s.expectApplied("app recreated environment.TOKEN, built created, pulled created", file, "--dry-run")
	plan := s.apply(file, "--dry-run")
	s.expectMentions(plan.stdout, "would be replaced", "environment.TOKEN", "services.app.develop", "no-context does not exist", "127.0.0.1:1/absent",
		s.project+"_data will be created", "no-source does not exist", s.project+"-outside does not exist")
	s.expectMentions(plan.stderr, "NO_SUCH_USER")
	if plan.code != 0 || strings.Contains(plan.String(), "-secret") {
		t.Errorf("the plan must succeed, and show no value: %s", plan)
	}
	for bad, want := range map[string]string{
		file: "services.built.build", strings.Replace(file, "user:", "usr:", 1): "compose.yaml, line 12: services.pulled.usr",
	} {
		if r := s.apply(bad); r.code != 2 || !strings.Contains(r.stderr, want) {
			t.Errorf("want exit code 2 and %q: %s", want, r)
		}
	}
	if _, err := os.Stat(filepath.Join(s.work, "no-source")); err == nil || s.world() != before {
		t.Errorf("something has changed: %s, was %s", s.world(), before)
	}
}

func TestAnImageIsBuiltWhenItIsMissingOrAskedFor(t *testing.T) {
	t.Parallel()
	needDockerCommand(t)
	s := serve(t)
	program, err := enginetest.AgentProgram()
	check(t, err)
	check(t, os.WriteFile(filepath.Join(s.work, "agent"), program, 0o755))
	dockerfile := func(last string) {
		s.write("Dockerfile", "FROM scratch\nENTRYPOINT [\"/agent\", \"listen\", \"80\", \"${P}\"]\nCOPY agent /\n"+last)
	}
	const file = "services: {app: {build: {context: ., args: [WORD=built]}, network_mode: none, x-drover: {min_uptime: 100ms}}}"
	dockerfile("ARG WORD\nENV SAID=$WORD")
	s.expectMentions(s.expectApplied("app created", file, "--dry-run"), s.ref("app")+" would be built")
	s.expectApplied("app created", file)
	s.expectInside("app", "built", "env", "SAID")

	dockerfile("ENV SAID=again")
	s.expectApplied("app unchanged", file)
	s.expectApplied("app recreated", file, "--build")
	s.expectInside("app", "again", "env", "SAID")

	dockerfile("NONSENSE")
	before := s.world()
	if r := s.apply(file, "--build"); r.code != 1 || !strings.Contains(r.stderr, "nothing was applied") || s.world() != before {
		t.Errorf("a failed build: %s", r)
	}
}
