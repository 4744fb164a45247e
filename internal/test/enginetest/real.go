package enginetest

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	imagetypes "github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/jsonmessage"
	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/engine"
)

// Missing skips a test for want of something, which should say what to install. With CI=true it fails instead.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// Real connects to the engine, or skips the test.
func Real(t testing.TB) *engine.Docker {
	t.Helper()
	d := engine.New(zerolog.Nop())
	t.Cleanup(func() { _ = d.Close() })
	if _, err := d.Ping(context.Background()); err != nil {
		Missing(t, "Docker installed and running: "+err.Error())
	}
	return d
}

// Raw is Docker's own client of the real engine, for playing a person and for checking on drover.
func Raw(t testing.TB) *client.Client {
	t.Helper()
	cli, err := client.NewClientWithOpts(client.FromEnv, client.WithHost(Real(t).Endpoint()), client.WithAPIVersionNegotiation())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cli.Close() })
	cli.NegotiateAPIVersion(context.Background())
	return cli
}

// Name returns a name that nothing on the engine has, fit for a container, a project or an image.
func Name() string { return "drovertest-" + strings.ToLower(rand.Text()[:10]) }

// Build makes a new image of the test agent on the real engine and moves the tag to it, as `docker build -t`
// does. It returns the ID. When the test ends, the image is removed with its tags and its containers.
func Build(t testing.TB, ref string, does Behaviour) string {
	t.Helper()
	archive, err := imageArchive(ref, does)
	if err != nil {
		t.Fatal(err)
	}
	return load(t, ref, archive)
}

func load(t testing.TB, ref string, archive io.Reader) string {
	t.Helper()
	cli, ctx := Raw(t), context.Background()
	loaded, err := cli.ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	if err == nil {
		err = errors.Join(jsonmessage.DisplayJSONMessagesStream(loaded.Body, io.Discard, 0, false, nil), loaded.Body.Close())
	}
	if err != nil {
		t.Fatalf("loading %s: %v", ref, err)
	}
	found, err := cli.ImageInspect(ctx, ref)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		RemoveContainers(t, cli, filters.Arg("label", buildLabel+"="+found.Config.Labels[buildLabel]))
		if _, err := cli.ImageRemove(ctx, found.ID, imagetypes.RemoveOptions{Force: true}); err != nil && !cerrdefs.IsNotFound(err) {
			t.Errorf("removing %s: %v", ref, err)
		}
	})
	return found.ID
}

// RemoveContainers removes the containers that match, with their anonymous volumes, carried ones too.
func RemoveContainers(t testing.TB, cli *client.Client, match filters.KeyValuePair) {
	t.Helper()
	ctx := context.Background()
	found, err := cli.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(match)})
	if err != nil {
		t.Errorf("listing containers to remove: %v", err)
	}
	var removals sync.WaitGroup
	for _, c := range found {
		removals.Go(func() {
			err := cli.ContainerRemove(ctx, c.ID, container.RemoveOptions{Force: true, RemoveVolumes: true})
			if err != nil && !cerrdefs.IsNotFound(err) && !cerrdefs.IsConflict(err) {
				t.Errorf("removing %v: %v", c.Names, err)
			}
			for _, m := range c.Mounts {
				if len(m.Name) == 64 {
					_ = cli.VolumeRemove(ctx, m.Name, false) // gone already, or left to its last user
				}
			}
		})
	}
	removals.Wait()
}

// RemoveWorkerImage removes the image that workers made of this test binary, if there is one. Call it from
// TestMain, after the tests.
func RemoveWorkerImage() {
	d := engine.New(zerolog.Nop())
	defer d.Close() //nolint:errcheck // it never fails
	if ref, err := engine.WorkerImage(); err == nil {
		_, _ = d.Forget(context.Background(), ref) // there may be no engine
	}
}
