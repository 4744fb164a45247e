package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

func serveWithRegistry(t *testing.T) (*server, *enginetest.Registry) {
	registry, s := enginetest.StartRegistry(t), newServer(t)
	s.env = []string{fmt.Sprintf(`DOCKER_AUTH_CONFIG={"auths": {%q: {"username": %q, "password": %q}}}`,
		registry.Host, registry.Login.Username, registry.Login.Password)}
	s.boot()
	return s, registry
}

// release publishes a new image under that tag, and returns its reference.
func (s *server) release(registry *enginetest.Registry, tag string) string {
	s.t.Helper()
	ref := registry.Publish(s.project, enginetest.Behaviour{Output: tag}) + ":" + tag
	manifest := func(method, tag string, body io.Reader) io.Reader {
		const kind = "application/vnd.docker.distribution.manifest.v2+json"
		request, err := http.NewRequest(method, "http://"+registry.Host+"/v2/"+s.project+"/manifests/"+tag, body)
		check(s.t, err)
		request.Header = http.Header{"Accept": {kind}, "Content-Type": {kind}}
		request.SetBasicAuth(registry.Login.Username, registry.Login.Password)
		reply, err := http.DefaultClient.Do(request)
		check(s.t, err)
		s.t.Cleanup(func() { _ = reply.Body.Close() })
		if reply.StatusCode >= http.StatusMultipleChoices {
			s.t.Fatalf("%s %s: %s", method, request.URL, reply.Status)
		}
		return reply.Body
	}
	manifest(http.MethodPut, tag, manifest(http.MethodGet, "latest", nil))
	s.cleanups = append(s.cleanups, func() { // it may never have been pulled
		_, _ = s.docker.ImageRemove(context.Background(), ref, image.RemoveOptions{Force: true})
	})
	return ref
}

func TestAReleaseIsListedThenFollowedAndAnApplyKeepsIt(t *testing.T) {
	t.Parallel()
	s, registry := serveWithRegistry(t)
	refs := map[string]string{}
	for _, tag := range []string{"1.4.2", "1.4.10", "1.4.11-rc1", "2.0.0"} {
		refs[tag] = s.release(registry, tag)
	}
	compose := fmt.Sprintf("services: {scout: {image: %q, build: ./not-here, network_mode: none, x-drover: {follow: minor, min_uptime: 100ms}}}", refs["1.4.2"])
	s.mustApply(compose)

	list, err := s.api.Releases(context.Background(), api.ReleaseQuery{})
	check(t, err)
	if len(list.Items) != 1 {
		t.Fatalf("the releases: %+v", list.Items)
	}
	row := list.Items[0]
	if row.Version != "1.4.2" || row.Next != "1.4.10" || row.Moved != nil || row.Major == nil || row.Major.Tag != "2.0.0" {
		t.Errorf("the releases: %+v", row)
	}
	if _, err := s.docker.ImageInspect(context.Background(), refs["1.4.10"]); err == nil {
		t.Error("listing the releases pulled one")
	}

	s.must("upgrade", "--pull")
	if logs := s.must("logs", "scout"); !strings.Contains(logs, "1.4.10") {
		t.Errorf("after the upgrade it printed %q", logs)
	}
	followed := s.inspect(s.name("scout")).ID
	s.mustApply(compose)
	if s.inspect(s.name("scout")).ID != followed {
		t.Error("an apply of the same file replaced the container")
	}
}

func TestFollowingLeavesNoOldImageAndSurvivesARemoval(t *testing.T) {
	t.Parallel()
	s, registry := serveWithRegistry(t)
	refs := []string{s.release(registry, "1.0")}
	compose := fmt.Sprintf("services: {scout: {image: %q, network_mode: none, x-drover: {follow: minor, auto_upgrade: true, min_uptime: 100ms}}}", refs[0])
	s.mustApply(compose)
	s.run("status").expect(t, 0, "auto_upgrade is set for 1 agent")
	var ids []string
	for _, tag := range []string{"1.1", "1.2", "1.3"} {
		refs = append(refs, s.release(registry, tag))
		s.must("upgrade", "--pull")
		ids = append(ids, s.inspect(s.name("scout")).Image)
	}
	isHere := func(ref string) bool {
		_, err := s.docker.ImageInspect(context.Background(), ref)
		return err == nil
	}
	eventually(t, "the image of 1.1 is removed", func() bool { return !isHere(ids[0]) })
	if !isHere(refs[0]) || !isHere(refs[2]) {
		t.Error("the tag in the file, or that of a rollback, was removed")
	}
	s.must("rm", "scout")
	s.mustApply(compose)
	if got := s.inspect(s.name("scout")).Image; got != ids[2] {
		t.Errorf("applied again, it runs %s and not %s", got, ids[2])
	}
}

func TestACrashInProbationRollsBackAndRejects(t *testing.T) {
	t.Parallel()
	h := newHerd(t, enginetest.Behaviour{}, "scout")
	h.configure("min_uptime: 100ms, probation: 1h")
	h.image("agent", enginetest.Behaviour{})
	h.must("upgrade")
	h.kill()
	h.boot()
	eventually(t, "drover sees the agent run", func() bool { return h.agent("scout").State == api.StateRunning })

	h.exec(h.name("scout"), enginetest.Agent, "crash")
	eventually(t, "it is rolled back", func() bool {
		attention := h.agent("scout").Attention
		return attention != nil && attention.Code == api.AttentionRolledBack
	})
	h.expectImages(map[string]int{h.first: 1})
	if r := h.run("upgrade"); r.code != 1 || !strings.Contains(r.stdout, string(api.SkipRejected)) {
		t.Errorf("the next upgrade: %s", r)
	}
}

// The containerd image store forgets where an image came from once its tag has moved on.
func TestMinAgeHoldsForAnAgentWhoseTagAnotherHasPulled(t *testing.T) {
	t.Parallel()
	s, registry := serveWithRegistry(t)
	s.mustApply(fmt.Sprintf(`services: {
  eager: {image: %q, network_mode: none, x-drover: {min_uptime: 100ms}},
  careful: {image: %[1]q, network_mode: none, x-drover: {min_uptime: 100ms, min_age: 1h}}}`,
		registry.Publish(s.project, enginetest.Behaviour{Output: "first"})))
	first := s.inspect(s.name("careful")).Image

	for _, output := range []string{"second", "third"} {
		registry.Publish(s.project, enginetest.Behaviour{Output: output})
		s.run("upgrade", "--pull").expect(t, 0, "min_age")
		if eager, careful := s.inspect(s.name("eager")).Image, s.inspect(s.name("careful")).Image; eager == first || careful != first {
			t.Fatalf("after the %s release, they run %s and %s; the first is %s", output, eager, careful, first)
		}
		s.run("restart", "careful").expect(t, 0, "min_age")
		if careful := s.inspect(s.name("careful")).Image; careful != first {
			t.Fatalf("after the %s release, a restart gave it %s", output, careful)
		}
	}
}
