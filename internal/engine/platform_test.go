package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/test/enginetest"
)

func TestOnlyItsOwnPlatformDecidesWhatAContainerRuns(t *testing.T) {
	d, raw, registry := enginetest.Real(t), enginetest.Raw(t), enginetest.StartRegistry(t)
	own, other, name := "linux/"+runtime.GOARCH, "linux/s390x", enginetest.Name()
	ref, digests := registry.PublishPlatforms("scout", own, other)
	pull := func(platform string) engine.Image {
		succeed(t, d.Pull(t.Context(), spec.Spec{Image: ref, Platform: platform}, api.Credentials{registry.Host: registry.Login}, nil))
		pulled, err := d.ImageFor(t.Context(), ref, platform)
		succeed(t, err)
		t.Cleanup(func() {
			enginetest.RemoveContainers(t, raw, filters.Arg("name", name))
			_, _ = raw.ImageRemove(context.Background(), pulled.ID, image.RemoveOptions{Force: true})
		})
		return pulled
	}
	pull(other)
	_, err := d.ImageFor(t.Context(), ref, own)
	failWith(t, err, api.NotFound, "another platform")

	first := pull(own)
	id, err := d.Create(t.Context(), engine.Blueprint{Name: name, Image: ref, ImageID: first.ID, Spec: spec.Spec{Name: name}})
	succeed(t, err)
	c, err := d.Inspect(t.Context(), id)
	succeed(t, err)
	want := first.ID
	if found, err := raw.ImageInspect(t.Context(), ref); err == nil && found.Descriptor != nil {
		want = digests[own]
	}
	if label := c.Labels["com.docker.compose.image"]; label != want {
		t.Errorf("Compose's label is %s, want %s", label, want)
	}

	for _, rebuilt := range []string{other, own} {
		registry.PublishPlatforms("scout", rebuilt)
		now := pull("")
		listed, err := d.Images(t.Context(), []string{ref}, "")
		succeed(t, err)
		if (now.Content == c.Content) != (rebuilt == other) || listed.Content(now.ID, "") != now.Content {
			t.Errorf("with %s rebuilt: it runs %s, the tag has %s, and is listed with %s", rebuilt, c.Content, now.Content, listed.Content(now.ID, ""))
		}
	}
}

func TestOnTheContainerdStoreAnImageIsItsPlatformsManifest(t *testing.T) {
	for _, c := range []struct{ local, absent, platform, want string }{
		{"arm64 386 amd64", "", "", "amd64"},
		{"arm64 amd64", "", "linux/arm64", "arm64"},
		{"arm64", "amd64", "linux/amd64", ""},
		{"arm64", "amd64", "", ""},
		{"arm64", "s390x", "", "arm64"}, // emulated, as no pull can bring the host's
		{"arm64", "", "linux/amd64", ""},
		{"386", "amd64", "linux/amd64", ""},
	} {
		manifests := []string{`{"ID": "attestation", "Kind": "attestation", "Available": true}`}
		for _, arch := range strings.Fields(c.local + " " + c.absent) {
			manifests = append(manifests, fmt.Sprintf(`{"ID": %q, "Kind": "image", "Available": %t, "ImageData": {"Platform": {"os": "linux", "architecture": %[1]q}}}`,
				arch, arch != c.absent))
		}
		m := newMockEngine(t, "1.44", "1.51")
		m.answer("GET /version", http.StatusOK, `{"Os": "linux", "Arch": "amd64"}`)
		m.answer("/images/scout/json", http.StatusOK, `{"Id": "index", "Os": "linux", "Architecture": "arm64", "Manifests": [`+strings.Join(manifests, ",")+`]}`)
		found, err := m.connect(t).ImageFor(t.Context(), "scout", c.platform)
		if found.Content != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, found.Content, err)
		}
	}
}

func TestAnImageWhoseLayersWereUnpackedAlreadyIsHere(t *testing.T) {
	m := newMockEngine(t, "1.44", "1.51")
	m.answer("/images/scout/json", http.StatusOK, `{"Id": "index", "Manifests": [
		{"ID": "s390x", "Kind": "image", "ImageData": {"Platform": {"os": "linux", "architecture": "s390x"}}},
		{"ID": "amd64", "Kind": "image", "ImageData": {"Platform": {"os": "linux", "architecture": "amd64"}, "Size": {"Unpacked": 1}}}]}`)
	if found, err := m.connect(t).ImageFor(t.Context(), "scout", "linux/amd64"); found.Content != "amd64" {
		t.Errorf("got %+v, %v", found, err)
	}
}
