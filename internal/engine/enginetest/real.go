package enginetest

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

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
	cli, ctx := Raw(t), context.Background()
	archive, err := imageArchive(ref, does)
	if err != nil {
		t.Fatal(err)
	}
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

// buildLabel makes every image a new one, and marks its containers, which inherit it.
const buildLabel = "drovertest.build"

// imageArchive is what `docker save` would write. Loading it takes a fraction of a build's time,
// and all images share the one layer.
func imageArchive(ref string, does Behaviour) (io.Reader, error) {
	layer, err := agentLayer()
	if err != nil {
		return nil, err
	}
	var image struct {
		Architecture string           `json:"architecture"`
		OS           string           `json:"os"`
		Created      time.Time        `json:"created"`
		Config       container.Config `json:"config"`
		RootFS       struct {
			Type    string   `json:"type"`
			DiffIDs []string `json:"diff_ids"`
		} `json:"rootfs"`
	}
	image.Architecture, image.OS, image.Created, image.Config = runtime.GOARCH, "linux", time.Now(), imageConfig(does)
	image.RootFS.Type, image.RootFS.DiffIDs = "layers", []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}
	config, err := json.Marshal(image)
	if err != nil {
		return nil, err
	}
	manifest := fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, engine.NormalRef(ref))
	return archiveOf(map[string][]byte{"manifest.json": manifest, "config.json": config, "layer.tar": layer})
}

func imageConfig(does Behaviour) container.Config {
	config := container.Config{
		Entrypoint: []string{Agent},
		Labels:     map[string]string{buildLabel: rand.Text()},
		Volumes:    map[string]struct{}{},
		Env: []string{
			"AGENT_OUTPUT=" + does.Output, "AGENT_READY_AFTER=" + does.ReadyAfter.String(),
			"AGENT_EXIT_AFTER=" + does.ExitAfter.String(), "AGENT_STOP_TAKES=" + does.StopTakes.String(),
		},
	}
	if does.Exits {
		config.Env = append(config.Env, "AGENT_EXIT="+strconv.Itoa(does.ExitCode))
	}
	if does.CannotStart {
		config.Entrypoint = []string{"/missing"}
	}
	if does.Check {
		config.Healthcheck = &container.HealthConfig{Test: []string{"CMD", Agent, "health"}, Interval: does.CheckInterval}
	}
	for name, value := range does.Env {
		config.Env = append(config.Env, name+"="+value)
	}
	for _, target := range does.Volumes {
		config.Volumes[target] = struct{}{}
	}
	return config
}

// agentLayer holds the test agent and nothing else.
var agentLayer = sync.OnceValues(func() ([]byte, error) {
	program, err := AgentProgram()
	if err != nil {
		return nil, err
	}
	layer, err := archiveOf(map[string][]byte{Agent[1:]: program})
	return layer.Bytes(), err
})

// AgentProgram compiles the test agent, once, for a Dockerfile or a mount of a test's own.
var AgentProgram = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "drovertest")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // a temporary folder
	path := filepath.Join(dir, "agent")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "github.com/drover/drover/internal/engine/enginetest/agent")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building the test agent: %w\n%s", err, output)
	}
	return os.ReadFile(path)
})

func archiveOf(entries map[string][]byte) (*bytes.Buffer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for name, content := range entries {
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}); err != nil {
			return &archive, err
		}
		if _, err := w.Write(content); err != nil {
			return &archive, err
		}
	}
	return &archive, w.Close()
}
