package main

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"
	"golang.org/x/sync/errgroup"
)

const (
	agentPackage    = module + "/internal/test/enginetest/agent"
	defaultInterval = 30 * time.Second // Docker's, between health checks
	projectLabel    = "com.docker.compose.project"
	serviceLabel    = "com.docker.compose.service"
)

var healthCheck = []string{"/agent", "health"}

// agentKind is how a fleet's agents start, and how the engine checks them.
type agentKind struct {
	interval      time.Duration // between health checks
	startInterval time.Duration // the same until a new container first passes, unless 0
	readyAfter    time.Duration
	// With hasData, an agent has no health check. It answers on a published port, and keeps 200 small files in a volume,
	// which it writes anew as it stops.
	hasData  bool
	settings string // its x-drover
}

var dockerDefault = agentKind{interval: defaultInterval}

func (k agentKind) health() *container.HealthConfig {
	health := &container.HealthConfig{Test: append([]string{"CMD"}, healthCheck...), Interval: k.interval}
	if k.startInterval > 0 {
		health.StartInterval, health.StartPeriod = k.startInterval, time.Minute
	}
	return health
}

// fleet is a Compose project of like agents, which exit on SIGTERM.
type fleet struct {
	*bench
	name     string // of the project and of its image
	file     string
	services []string
	kind     agentKind
	images   []string
}

// withFleet calls use with a project's file and image, and then removes all that the project has on the engine.
func (b *bench) withFleet(ctx context.Context, agents int, kind agentKind, use func(*fleet) error) (err error) {
	f := &fleet{bench: b, name: "bench-" + strings.ToLower(rand.Text()[:8]), kind: kind}
	f.file = filepath.Join(b.dir, f.name, "compose.yaml") // the folder names the project
	health := kind.health()
	test, err := json.Marshal(health.Test)
	if err != nil {
		return err
	}
	check := fmt.Sprintf("test: %s, interval: %s", test, health.Interval)
	if health.StartInterval > 0 {
		check += fmt.Sprintf(", start_period: %s, start_interval: %s", health.StartPeriod, health.StartInterval)
	}
	services, volumes := "", ""
	for i := range agents {
		name, keys := fmt.Sprint("agent", i), "healthcheck: {"+check+"}"
		if kind.hasData {
			volumes += name + ": {}, "
			keys = fmt.Sprintf(`volumes: ["%s:/data"], ports: ["127.0.0.1::8080"], environment: {AGENT_RELEASE: 1, AGENT_PORTS: "tcp :8080 0s 200"}`, name)
		}
		if kind.settings != "" {
			keys += ", x-drover: {" + kind.settings + "}"
		}
		f.services = append(f.services, name)
		services += fmt.Sprintf("  %s: {image: %s, pull_policy: never, %s}\n", name, f.name, keys)
	}
	if err := errors.Join(os.Mkdir(filepath.Dir(f.file), 0o700), os.WriteFile(f.file, []byte("volumes: {"+volumes+"}\nservices:\n"+services), 0o600)); err != nil {
		return err
	}
	defer also(&err, f.remove)
	if err := f.release(ctx); err != nil {
		return err
	}
	return use(f)
}

// release moves the fleet's tag to a new image.
func (f *fleet) release(ctx context.Context) (err error) {
	ctx = context.WithoutCancel(ctx) // an image that lands unseen would never be removed
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	if err := errors.Join(archive.AddFS(os.DirFS(f.rootfs())), archive.Close()); err != nil {
		return err
	}
	progress, err := f.docker.ImageImport(ctx, image.ImportSource{Source: &layer, SourceName: "-"}, f.name,
		image.ImportOptions{Changes: []string{
			`ENTRYPOINT ["/agent"]`,
			fmt.Sprint("ENV AGENT_READY_AFTER=", f.kind.readyAfter),
			fmt.Sprintf("LABEL release=%s-%d", f.name, len(f.images)),
		}})
	if err != nil {
		return err
	}
	defer also(&err, progress.Close)
	if _, err := io.Copy(io.Discard, progress); err != nil {
		return err
	}
	released, err := f.docker.ImageInspect(ctx, f.name)
	if err == nil {
		f.images = append(f.images, released.ID)
	}
	return err
}

func (b *bench) rootfs() string { return filepath.Join(b.dir, "rootfs") }

func (f *fleet) filter() filters.Args {
	return filters.NewArgs(filters.Arg("label", projectLabel+"="+f.name))
}

// remove runs to its end after an interrupt too.
func (f *fleet) remove() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	// An interrupted client's last calls may still land, so look until nothing is left.
	for {
		containers, err := f.docker.ContainerList(ctx, container.ListOptions{All: true, Filters: f.filter()})
		if err != nil {
			return err
		}
		if len(containers) == 0 {
			break
		}
		var group errgroup.Group
		group.SetLimit(8)
		for _, c := range containers {
			group.Go(func() error {
				err := f.docker.ContainerRemove(ctx, c.ID, container.RemoveOptions{Force: true})
				if errdefs.IsNotFound(err) || errdefs.IsConflict(err) {
					return nil
				}
				return err
			})
		}
		if err := errors.Join(group.Wait(), pause(ctx, time.Second)); err != nil {
			return err
		}
	}
	networks, err := f.docker.NetworkList(ctx, network.ListOptions{Filters: f.filter()})
	for _, n := range networks {
		// Engine 20.10 can lose count of a network's endpoints, and then keeps it until it restarts. The figures stand.
		if failure := f.docker.NetworkRemove(ctx, n.ID); failure != nil {
			fmt.Printf("left behind: %v\n", failure)
		}
	}
	volumes, failure := f.docker.VolumeList(ctx, volume.ListOptions{Filters: f.filter()})
	err = errors.Join(err, failure)
	for _, v := range volumes.Volumes {
		err = errors.Join(err, f.docker.VolumeRemove(ctx, v.Name, false))
	}
	for _, id := range f.images {
		if _, failure := f.docker.ImageRemove(ctx, id, image.RemoveOptions{Force: true}); !errdefs.IsNotFound(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
