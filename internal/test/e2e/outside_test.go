package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"

	"github.com/drover/drover/internal/test/enginetest"
)

func TestFilesOutsideVolumesComeBackAsTheyWere(t *testing.T) {
	t.Parallel()
	s := serve(t)
	const file = "services: {scout: {image: %s, volumes: [%s], x-drover: {min_uptime: 100ms}}}"
	name := s.name("scout")
	agent := func(args ...string) string {
		return s.exec(name, append([]string{enginetest.Agent}, args...)...).stdout
	}
	s.image("agent", enginetest.Behaviour{})
	s.mustApply(fmt.Sprintf(file, s.ref("agent"), "/srv/data"))
	agent("write", "/srv/data/rows", "one")
	agent("write", "/tmp/work", "one")
	agent("write", "/later/rows", "one")
	agent("link", "/srv/data", "/srv/link")

	var planted bytes.Buffer
	archive := tar.NewWriter(&planted)
	for _, h := range []*tar.Header{
		{Name: "home/", Mode: 0o755}, {Name: "home/ann/", Mode: 0o700, Uid: 1234, Gid: 99},
		{Name: "home/ann/log in\n", Mode: 0o640, Uid: 1234, Gid: 99},
		{Name: "home/ann/twin", Typeflag: tar.TypeLink, Linkname: "home/ann/log in\n", Mode: 0o640, Uid: 1234, Gid: 99},
		{Name: "home/ann/pipe", Typeflag: tar.TypeFifo},
	} {
		check(t, archive.WriteHeader(h))
	}
	check(t, archive.Close())
	check(t, s.docker.CopyToContainer(t.Context(), name, "/", &planted, container.CopyToContainerOptions{}))
	home := func() (entries []string) {
		stream, _, err := s.docker.CopyFromContainer(t.Context(), name, "/home/ann")
		check(t, err)
		defer func() { check(t, stream.Close()) }()
		archive := tar.NewReader(stream)
		for h, err := archive.Next(); err != io.EOF; h, err = archive.Next() {
			check(t, err)
			entries = append(entries, fmt.Sprintf("%q %o %d:%d", h.Name, h.Mode&0o7777, h.Uid, h.Gid))
		}
		return entries
	}
	want := slices.DeleteFunc(home(), func(entry string) bool { return strings.Contains(entry, "pipe") })

	s.image("agent", enginetest.Behaviour{Output: "second"})
	if out := s.must("upgrade"); !strings.Contains(out, `"/home/ann/log in\n", /home/ann/twin, /later/rows, /srv/link`) || strings.Contains(out, "/tmp/work") {
		t.Fatalf("the result does not name the files: %s", out)
	}
	id := s.newestCheckpoint("scout", "change")
	agent("write", "/srv/data/rows", "two")
	s.must("rollback", "scout", "--data")
	if got := home(); !slices.Equal(got, want) || !strings.HasPrefix(agent("cat", "/srv/link/rows"), "one") {
		t.Fatalf("after the rollback it has %q, want %q, and a link to its old data", got, want)
	}

	// In this image /alias leads to /later, so the engine mounts a volume over a file that was kept.
	agent("link", "/later", "/alias")
	linked, err := s.docker.ContainerCommit(t.Context(), name, container.CommitOptions{Reference: s.ref("agent")})
	check(t, err)
	s.cleanups = append(s.cleanups, func() {
		_, err := s.docker.ImageRemove(context.Background(), linked.ID, image.RemoveOptions{Force: true})
		check(t, err)
	})
	s.mustApply(fmt.Sprintf(file, s.ref("agent"), "/srv/data, /alias"))
	agent("write", "/later/rows", "live")
	if out := s.run("checkpoint", "restore", "scout", id, "--path", "/later"); !strings.Contains(out.stdout+out.stderr, "now has a mount there") || !strings.HasPrefix(agent("cat", "/later/rows"), "live") {
		t.Fatalf("a file went into a volume: %s", out)
	}
}
