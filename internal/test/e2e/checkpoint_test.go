package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// refusedData is the test agent's exit code when its data is newer than itself, half restored or outdated.
const refusedData = "42"

// release is an agent that keeps data in a volume, and migrates that of a lower number when it starts.
func release(number int, does enginetest.Behaviour) enginetest.Behaviour {
	does.Env, does.Volumes = map[string]string{"AGENT_RELEASE": strconv.Itoa(number)}, []string{"/data"}
	return does
}

// newHerdWithData is a herd on release 1, with checkpoints.
func newHerdWithData(t testing.TB, does enginetest.Behaviour, services ...string) *herd {
	t.Helper()
	h := newHerd(t, release(1, does), services...)
	h.configure("min_uptime: 100ms, checkpoint: {exclude: [witness]}")
	return h
}

func (s *server) refusals() []string {
	s.overlaps.mu.Lock()
	defer s.overlaps.mu.Unlock()
	return s.overlaps.refusals
}

func (s *server) expectNoRefusal() {
	s.t.Helper()
	if refusals := s.refusals(); len(refusals) > 0 {
		s.t.Fatalf("these found data that was newer than they are, half restored or outdated: %v", refusals)
	}
}

func (s *server) expectDataOf(service string, release int) {
	s.t.Helper()
	if got := s.exec(s.name(service), enginetest.Agent, "cat", "/data/memory/0"); !strings.HasPrefix(got.stdout, fmt.Sprint(release, " ")) {
		s.t.Fatalf("the data is not that of release %d: %s", release, got)
	}
}

func (s *server) newestCheckpoint(service, reason string) (id string) {
	s.t.Helper()
	list, err := s.api.Checkpoints(context.Background(), service)
	check(s.t, err)
	if len(list.Items) == 0 || list.Items[0].Reason != reason {
		s.t.Fatalf("the newest checkpoint's reason should be %s: %+v", reason, list.Items)
	}
	return list.Items[0].ID
}

func TestAReleaseThatMigratesAndCrashesLeavesTheOldContainerOnItsOldData(t *testing.T) {
	t.Parallel()
	h := newHerdWithData(t, enginetest.Behaviour{Check: true}, "scout")
	h.image("agent", release(2, killedUpgrades[false]))

	if r := h.run("upgrade"); r.code != 1 {
		t.Fatalf("the upgrade should fail: %s", r)
	}
	h.expectFirstContainers()
	h.expectDataOf("scout", 1)
	h.expectNoRefusal()
	if kept := h.must("checkpoint", "export", "scout", h.newestCheckpoint("scout", "displaced")); !strings.Contains(kept, "memory/1-of-2") {
		t.Error("what the failed release wrote was not kept")
	}
}

func TestARollbackThatFailsOnMigratedDataWorksWithData(t *testing.T) {
	t.Parallel()
	h := newHerdWithData(t, enginetest.Behaviour{Check: true}, "scout")
	second := h.image("agent", release(2, enginetest.Behaviour{Check: true}))
	h.must("upgrade")

	if r := h.run("rollback", "scout"); r.code != 1 || !strings.Contains(r.stdout+r.stderr, "--data") {
		t.Fatalf("the plain rollback should fail, and name --data: %s", r)
	}
	eventually(t, "the harness sees the old release refuse the data", func() bool { return len(h.refusals()) > 0 })
	h.expectImages(map[string]int{second: 1})
	h.expectDataOf("scout", 2)

	h.must("rollback", "scout", "--data")
	h.expectImages(map[string]int{h.first: 1})
	h.expectDataOf("scout", 1)
}

func TestDiffNamesAChangedFileAndRestorePathBringsBackOnlyThatOne(t *testing.T) {
	t.Parallel()
	h := newHerd(t, enginetest.Behaviour{Volumes: []string{"/data"}}, "scout")
	scout := h.name("scout")
	h.exec(scout, enginetest.Agent, "write", "/data/config", "good")
	started := h.startTimes()[scout]
	h.must("checkpoint", "create", "scout")
	if state := h.inspect(scout).State; state.StartedAt != started || state.Status != "running" {
		t.Fatalf("the checkpoint left the agent %s, since %s", state.Status, state.StartedAt)
	}
	id := h.newestCheckpoint("scout", "manual")
	h.exec(scout, enginetest.Agent, "write", "/data/config", "evil")
	h.exec(scout, enginetest.Agent, "write", "/data/notes", "later")

	diff, err := h.api.DiffCheckpoint(context.Background(), "scout", id, "")
	check(t, err)
	want := []api.FileChange{
		{Path: "/data/config", Action: "modified", Kind: "file", OldSize: 4, NewSize: 4},
		{Path: "/data/notes", Action: "added", Kind: "file", NewSize: 5},
	}
	slices.SortFunc(diff.Changes, func(a, b api.FileChange) int { return strings.Compare(a.Path, b.Path) })
	if !slices.Equal(diff.Changes, want) {
		t.Errorf("the diff: got %+v, want %+v", diff.Changes, want)
	}

	h.must("checkpoint", "restore", "scout", id, "--path", "/data/config")
	for path, want := range map[string]string{"/data/config": "good", "/data/notes": "later"} {
		if got := h.exec(scout, enginetest.Agent, "cat", path); got.stdout != want {
			t.Errorf("%s should hold %q: %s", path, want, got)
		}
	}
}

func TestAnAgentWithCheckpointsStartsAfterItsAnonymousVolumeIsPruned(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.image("app", enginetest.Behaviour{Volumes: []string{"/data"}})
	s.mustApply(composeBase + "services: {app: {<<: *alone, x-drover: {min_uptime: 100ms, checkpoint: true}}}")
	s.must("stop", "app")
	enginetest.RemoveContainers(t, s.docker, filters.Arg("name", s.name("app"))) // with its anonymous volume
	rebuilt := s.image("app", enginetest.Behaviour{Volumes: []string{"/data"}})

	s.must("start", "app")
	if c := s.inspect(s.name("app")); !c.State.Running || c.Image != rebuilt || len(c.Mounts) != 1 {
		t.Fatalf("it is %s on %s, with the mounts %v", c.State.Status, c.Image, c.Mounts)
	}
}

func TestADamagedCheckpointIsRefusedAndComesBackFromItsExport(t *testing.T) {
	t.Parallel()
	h := newHerd(t, enginetest.Behaviour{Volumes: []string{"/data"}}, "scout")
	scout, archive := h.name("scout"), filepath.Join(t.TempDir(), "scout.tar")
	h.exec(scout, enginetest.Agent, "write", "/data/config", "a sound config")
	h.must("checkpoint", "create", "scout")
	id := h.newestCheckpoint("scout", "manual")
	whole := h.must("checkpoint", "export", "scout", id)
	h.must("checkpoint", "rm", "scout", id)
	h.exec(scout, enginetest.Agent, "write", "/data/config", "evil")

	check(t, os.WriteFile(archive, []byte(strings.Replace(whole, "a sound config", "a s0und config", 1)), 0o600))
	if r := h.run("checkpoint", "import", "scout", archive); r.code == 0 || !strings.Contains(r.stderr, "/data/config") {
		t.Fatalf("the import should fail, and name the file: %s", r)
	}
	check(t, os.WriteFile(archive, []byte(whole), 0o600))
	h.must("checkpoint", "import", "scout", archive)
	if got := h.must("checkpoint", "verify", "scout"); !strings.Contains(got, id+": whole") {
		t.Errorf("verify printed %q", got)
	}
	h.must("checkpoint", "restore", "scout", id)
	if got := h.exec(scout, enginetest.Agent, "cat", "/data/config"); got.stdout != "a sound config" {
		t.Errorf("its config is not back: %s", got)
	}
}

func TestTheEngineTellsOfATmpfsAndOfAnotherWriterBehindAVolume(t *testing.T) {
	t.Parallel()
	s, shared := serve(t), t.TempDir()
	s.image("app", enginetest.Behaviour{})
	volumeWith := func(key string, options map[string]string) string {
		made, err := s.docker.VolumeCreate(context.Background(), volume.CreateOptions{Name: s.name(key), DriverOpts: options})
		check(t, err)
		t.Cleanup(func() {
			enginetest.RemoveContainers(t, s.docker, filters.Arg("volume", made.Name))
			check(t, s.docker.VolumeRemove(context.Background(), made.Name, true))
		})
		return fmt.Sprintf("%s: {external: true, name: %s}", key, made.Name)
	}
	s.mustApply(composeBase + fmt.Sprintf(`services:
  app: {<<: *alone, volumes: ["memory:/memory", "%s:/shared", /data], x-drover: {min_uptime: 100ms}}
  other: {<<: *alone, volumes: ["backed:/theirs"], x-drover: {min_uptime: 100ms}}
volumes: {%s, %s}`, shared, volumeWith("memory", map[string]string{"type": "tmpfs", "device": "tmpfs"}),
		volumeWith("backed", map[string]string{"type": "none", "o": "bind", "device": shared})))

	s.must("checkpoint", "create", "app")
	list, err := s.api.Checkpoints(context.Background(), "app")
	if check(t, err); !slices.Equal(list.Items[0].Paths, []string{"/data"}) {
		t.Errorf("the checkpoint covers %v", list.Items[0].Paths)
	}
}
