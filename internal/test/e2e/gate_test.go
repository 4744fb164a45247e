package e2e

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

func TestABrokenImageDisturbsOneAgentAndLeavesNoneDown(t *testing.T) {
	t.Parallel()
	const words = "its last words"
	for name, c := range map[string]struct {
		does     enginetest.Behaviour
		keys     string
		settings string
	}{
		"exits 1":             {does: enginetest.Behaviour{Exits: true, ExitCode: 1}},
		"exits 0":             {does: enginetest.Behaviour{Exits: true}},
		"loops by its policy": {does: enginetest.Behaviour{Exits: true, ExitCode: 1}, keys: "restart: always"},
		"cannot start":        {does: enginetest.Behaviour{CannotStart: true}},
		"never gets ready":    {does: enginetest.Behaviour{Check: true, ReadyAfter: enginetest.Forever}, settings: "ready_timeout: 1s"},
		"dies once ready":     {does: enginetest.Behaviour{Check: true, Exits: true, ExitCode: 7, ExitAfter: time.Second}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHerd(t, enginetest.Behaviour{}, "scout,"+c.keys, "writer,"+c.keys)
			h.configure("min_uptime: 10s, " + c.settings) // so that no delay lets it slip through; the old container is held to it too
			before := h.startTimes()
			c.does.Output = words
			h.image("agent", c.does)

			op := h.wait(h.upgrade(api.RunOptions{}))
			h.expectRun(op, api.OpFailed, api.Counts{Total: 2, Processed: 1, Failures: 1}, api.StopAgentFailed)
			h.expectFirstContainers()
			row := op.Result.Agents[0]
			if row.Outcome != api.RolledBack || row.Error == nil || row.Error.Code != api.GateFailed {
				t.Errorf("its row: %+v", row)
			}
			if c.does.Exits && (row.ExitCode == nil || *row.ExitCode != c.does.ExitCode || !strings.Contains(row.Logs, words)) {
				t.Errorf("its row lacks the exit code or the last lines: %+v", row)
			}
			for name, started := range h.startTimes() {
				if disturbed := started != before[name]; disturbed != (name == row.Agent) {
					t.Errorf("%s was tried, and %s was disturbed: %v", row.Agent, name, disturbed)
				}
			}
			if agent := h.agent(row.Agent); agent.Desired != api.StateRunning || agent.Attention == nil || agent.Attention.Code != api.AttentionRolledBack {
				t.Errorf("afterwards: %+v", agent)
			}
			if strings.Contains(h.must("audit", "export"), words) {
				t.Error("the agent's output is in the audit log")
			}
			h.expectRun(h.wait(h.upgrade(api.RunOptions{})), api.OpFailed, api.Counts{Total: 2, Processed: 2, Skipped: 2}, "")
		})
	}
}

func TestTheOldContainerIsBackWhenTheNewOnesPortIsTaken(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = taken.Close() })
	h := newHerd(t, enginetest.Behaviour{}, "scout")
	hash := h.agent("scout").Spec.Hash

	r := h.apply(fmt.Sprintf(`services: {scout: {image: "${P}-agent", network_mode: bridge, ports: ["%s:80"]}}`, taken.Addr()))
	if r.code != 1 || !strings.Contains(r.stdout+r.stderr, taken.Addr().String()) {
		t.Errorf("apply: %s", r)
	}
	h.expectFirstContainers()
	if agent := h.agent("scout"); agent.Spec.Hash != hash || agent.Drift != nil {
		t.Errorf("the old spec is not back: %+v", agent)
	}
}

func TestAFailedPullStopsNothing(t *testing.T) {
	t.Parallel()
	registry := enginetest.StartRegistry(t)
	h := newHerd(t, enginetest.Behaviour{}, "scout")
	before := h.startTimes()
	h.env = []string{fmt.Sprintf(`DOCKER_AUTH_CONFIG={"auths": {%q: {"username": %q, "password": %q}}}`,
		registry.Host, registry.Login.Username, registry.Login.Password)}

	r := h.apply(fmt.Sprintf("services: {scout: {image: %q, network_mode: none}}", registry.PublishDamaged(h.project)), "--json")
	if r.code != 1 || !strings.Contains(r.stdout, string(api.PullFailed)) {
		t.Errorf("apply: %s", r)
	}
	if name := h.name("scout"); h.startTimes()[name] != before[name] {
		t.Error("the agent was restarted")
	}
	h.expectFirstContainers()
}

func TestARollbackRestoresTheImageAndItsSuccessorStaysRejected(t *testing.T) {
	t.Parallel()
	h := newHerd(t, enginetest.Behaviour{}, "scout")
	second := h.image("agent", enginetest.Behaviour{})
	h.must("upgrade")
	h.must("rollback", "scout")
	h.expectImages(map[string]int{h.first: 1})

	h.must("restart", "scout")
	if r := h.run("upgrade"); r.code != 1 || !strings.Contains(r.stdout, string(api.SkipRejected)) {
		t.Errorf("an upgrade after it: %s", r)
	}
	h.expectImages(map[string]int{h.first: 1})
	h.must("upgrade", "--retry")
	h.expectImages(map[string]int{second: 1})
}

func TestOldImagesAreRemovedUnlessSomeoneNeedsThem(t *testing.T) {
	t.Parallel()
	h := newHerd(t, enginetest.Behaviour{}, "scout")
	check(t, h.docker.ImageTag(t.Context(), h.first, h.ref("the-users-own")))
	images := []string{h.first}
	for range 3 {
		images = append(images, h.image("agent", enginetest.Behaviour{}))
		h.must("upgrade")
	}
	exists := func(id string) bool {
		_, err := h.docker.ImageInspect(t.Context(), id)
		return err == nil
	}
	eventually(t, "the second image is removed", func() bool { return !exists(images[1]) })
	eventually(t, "that is audited", func() bool { return len(h.audit(api.AuditQuery{Action: api.ActionImageRemove})) > 0 })
	if !exists(h.ref("the-users-own")) || !exists(images[2]) {
		t.Error("the image with the user's tag, or the previous one, was removed")
	}
}

func TestAReplacementKeepsItsVolumeAndTakesTheNewImagesDefaults(t *testing.T) {
	t.Parallel()
	version := func(model string) enginetest.Behaviour {
		return enginetest.Behaviour{Volumes: []string{"/data"}, Env: map[string]string{"MODEL": model, "TONE": model}}
	}
	h := newHerd(t, version("old"), "scout, environment: {TONE: chosen}")
	name := h.name("scout")
	h.exec(name, enginetest.Agent, "write", "/data/memory", "kept")
	for _, model := range []string{"new", "newer"} { // the second time, the volume is already a carried one
		h.image("agent", version(model))
		h.must("upgrade")
		env, memory := h.inspect(name).Config.Env, h.exec(name, enginetest.Agent, "cat", "/data/memory")
		if !slices.Contains(env, "MODEL="+model) || !slices.Contains(env, "TONE=chosen") || memory.stdout != "kept" {
			t.Errorf("on the %s image: %q, and its memory: %s", model, env, memory)
		}
	}
}

func TestAUsersOwnParkedContainerIsNeverTouched(t *testing.T) {
	t.Parallel()
	h := newHerd(t, enginetest.Behaviour{}, "scout")
	parked := h.name("scout") + ".drover-parked"
	own, err := h.docker.ContainerCreate(t.Context(), &container.Config{Image: h.first}, &container.HostConfig{NetworkMode: "none"}, nil, nil, parked)
	check(t, err)
	check(t, h.docker.ContainerStart(context.Background(), own.ID, container.StartOptions{}))
	before := h.inspect(parked)

	h.image("agent", enginetest.Behaviour{})
	if r := h.run("upgrade"); r.code != 1 || !strings.Contains(r.stdout+r.stderr, parked) {
		t.Errorf("an upgrade that needs the name: %s", r)
	}
	h.kill()
	h.boot()
	h.settle()
	h.expectFirstContainers()
	h.must("rm", "scout")
	if after := h.inspect(parked); after.ID != own.ID || !after.State.Running || after.State.StartedAt != before.State.StartedAt {
		t.Errorf("the user's container is now %+v", after.State)
	}
}
