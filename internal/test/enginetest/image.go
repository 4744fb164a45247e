package enginetest

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"

	"github.com/drover/drover/internal/engine"
)

// buildLabel makes every image a new one, and marks its containers, which inherit it.
const buildLabel = "drovertest.build"

// imageArchive is what `docker save` would write. Loading it takes a fraction of a build's time,
// and all images share the one layer.
func imageArchive(ref string, does Behaviour) (io.Reader, error) {
	layer, err := agentLayer()
	if err != nil {
		return nil, err
	}
	return archiveWith(ref, imageConfig(does), does.Platform, layer)
}

func archiveWith(ref string, settings container.Config, platform string, layer []byte) (io.Reader, error) {
	config, err := configJSON(settings, platform, layer)
	if err != nil {
		return nil, err
	}
	manifest := fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, engine.NormalRef(ref))
	return archiveOf(map[string][]byte{"manifest.json": manifest, "config.json": config, "layer.tar": layer})
}

func imageJSON(does Behaviour, layer []byte) ([]byte, error) {
	return configJSON(imageConfig(does), does.Platform, layer)
}

func configJSON(config container.Config, platform string, layer []byte) ([]byte, error) {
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
	image.Architecture, image.OS, image.Created, image.Config = runtime.GOARCH, "linux", time.Now(), config
	if platform != "" {
		image.OS, image.Architecture, _ = strings.Cut(platform, "/")
	}
	image.RootFS.Type, image.RootFS.DiffIDs = "layers", []string{digestOf(layer)}
	return json.Marshal(image)
}

func imageConfig(does Behaviour) container.Config {
	config := container.Config{
		Entrypoint: []string{Agent},
		Labels:     merge(does.Labels, map[string]string{buildLabel: rand.Text()}),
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
	config.ExposedPorts = nat.PortSet{}
	for _, port := range does.Exposes {
		config.ExposedPorts[nat.Port(fmt.Sprint(port, "/tcp"))] = struct{}{}
	}
	if does.Ports != nil {
		config.Env = append(config.Env, "AGENT_PORTS="+portsVariable(does.Ports))
	}
	for _, target := range does.Volumes {
		config.Volumes[target] = struct{}{}
	}
	return config
}

func portsVariable(ports []Port) (text string) {
	for _, p := range ports {
		network := "tcp"
		if p.UDP {
			network = "udp"
		}
		text += fmt.Sprintf("%s %s:%d %s %d", network, p.Address, p.Number, p.After, p.Status)
		for path, status := range p.Paths {
			text += fmt.Sprintf(" %s=%d", path, status)
		}
		text += ";"
	}
	return text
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
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "github.com/drover/drover/internal/test/enginetest/agent")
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
