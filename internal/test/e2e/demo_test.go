package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"

	"github.com/drover/drover/internal/test/enginetest"
)

func TestTheDemoDoesWhatItPrintsAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("the demo runs on Linux alone")
	}
	docker := enginetest.Raw(t)
	cmd := exec.Command(binary(t), "demo", "--listen", "127.0.0.1:0")
	demo := background(t, cmd)
	project := regexp.MustCompile(`demo-\w+`).FindString(demo.line(": created"))
	demo.line("/#signin=")
	good, broken, stuck, migrating, send := demo.line("ship good"), demo.line("ship broken"), demo.line("ship stuck"), demo.line("ship migrating"), demo.line("send scout")
	drover := strings.Fields(good)[0]
	paste := func(line string) result {
		shell := exec.Command("sh", "-c", line)
		shell.Env = append(os.Environ(), "DROVER_URL=unix://"+filepath.Join(t.TempDir(), "another-server"))
		return runCommand(t, shell)
	}

	eventually(t, "the agents' calls of the stand-in are counted", func() bool {
		return strings.Contains(paste(drover+" usage scout").stdout, "stand-in")
	})
	paste(good).expect(t, 0, "3 succeeded", "Tested: it listened on port 8080")
	paste(broken).expect(t, 1, " is back on ", "broken on purpose", "1 of 3 agents processed")
	paste(stuck).expect(t, 1, " is back on ", "stuck on purpose", "did not listen on port 8080")
	paste(migrating).expect(t, 1, " is back on ", "migrating my memory", "Its data was rewound to", "1 brought back, 1 deleted, 1 rewritten")
	paste(send).expect(t, 0, "I am the scout")
	paste(drover+" rollover writer").expect(t, 0, "rolled over")
	eventually(t, "the fresh agent has read its handover and used the shared lock", func() bool {
		_, since, found := strings.Cut(paste(drover+" logs writer").stdout, "read the handover")
		return found && strings.Contains(since, "fence")
	})

	gateway, err := docker.ContainerInspect(t.Context(), project+"-drover-gateway")
	check(t, err)
	check(t, cmd.Process.Signal(os.Interrupt))
	ended := demo.end()
	ended.expect(t, 0)
	if left, err := docker.ImageInspect(t.Context(), gateway.Image); err == nil {
		t.Errorf("it left its gateway's image, as %v", left.RepoTags)
	}
	labelled := filters.NewArgs(filters.Arg("label", "drover.demo="+project))
	containers, err := docker.ContainerList(t.Context(), container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("name", project))})
	check(t, err)
	images, err := docker.ImageList(t.Context(), image.ListOptions{Filters: labelled})
	check(t, err)
	volumes, err := docker.VolumeList(t.Context(), volume.ListOptions{Filters: filters.NewArgs(filters.Arg("name", project))})
	check(t, err)
	networks, err := docker.NetworkList(t.Context(), network.ListOptions{Filters: filters.NewArgs(filters.Arg("name", project))})
	if miscounted := strings.Count(ended.stderr, "has active endpoints"); err != nil || len(networks) > miscounted {
		t.Errorf("it left %d networks: %v", len(networks), err)
	}
	if _, err := os.Stat(filepath.Dir(drover)); err == nil || len(containers)+len(images)+len(volumes.Volumes) > 0 {
		t.Errorf("it left %d containers, %d volumes and %d images, and its directory: %v", len(containers), len(volumes.Volumes), len(images), err == nil)
	}
}
