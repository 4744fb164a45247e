package engine

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/drover/drover/internal/spec"
)

// Create makes a container, with its networks and its files, and does not start it. ErrConflict means that the
// name is taken. If the container was made but not finished, its ID comes back beside the error.
func (d *Docker) Create(ctx context.Context, b Blueprint) (string, error) {
	cli, err := d.conn(ctx)
	if err != nil {
		return "", err
	}
	s, version := b.Spec, cli.ClientVersion()
	if err := checkAPIVersion(s, version); err != nil {
		return "", err
	}
	if b.ImageID, err = d.composeImage(ctx, b); err != nil {
		return "", err
	}
	config, host := containerConfig(b, version), hostConfig(s)
	if b.NoRestart {
		host.RestartPolicy = parsePolicy("")
	}
	if host.LogConfig, err = d.logConfig(ctx, s.Logging); err != nil {
		return "", err
	}
	mounts, err := d.allMounts(ctx, b)
	if err != nil {
		return "", err
	}
	host.Binds, host.Mounts = engineMounts(mounts)

	endpoints := endpointsOf(s, version)
	atOnce := len(endpoints)
	if versions.LessThan(version, "1.44") {
		atOnce = min(atOnce, 1)
	}
	networking := &network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{}}
	for _, e := range endpoints[:atOnce] {
		networking.EndpointsConfig[e.network] = e.settings
	}
	created, err := ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (container.CreateResponse, error) {
		return cli.ContainerCreate(ctx, config, host, networking, platformOf(s.Platform), b.Name)
	})
	if err != nil {
		return "", err
	}
	for _, warning := range created.Warnings {
		d.log.Warn().Str("agent", s.Name).Msg("the Docker engine warns: " + warning)
	}
	return created.ID, d.finishCreate(ctx, created.ID, s, endpoints[atOnce:])
}

// Connect finishes a container whose Create may have been cut off. It can be repeated.
func (d *Docker) Connect(ctx context.Context, id string, s spec.Spec) error {
	cli, err := d.conn(ctx)
	if err != nil {
		return err
	}
	missing := endpointsOf(s, cli.ClientVersion())
	if len(missing) > 0 {
		missing = missing[1:] // it joined the first as it was made
	}
	if len(missing) > 0 {
		c, err := d.inspect(ctx, id)
		if err != nil {
			return err
		}
		missing = slices.DeleteFunc(missing, func(e attachment) bool { return c.NetworkSettings.Networks[e.network] != nil })
	}
	return d.finishCreate(ctx, id, s, missing)
}

// finishCreate does what the create call cannot: it joins further networks, and copies configs and secrets in.
func (d *Docker) finishCreate(ctx context.Context, id string, s spec.Spec, endpoints []attachment) error {
	archive, err := archiveOf(s)
	if err != nil {
		return err
	}
	err = tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		for _, e := range endpoints {
			if err := cli.NetworkConnect(ctx, e.network, id, e.settings); err != nil {
				return err
			}
		}
		if archive == nil {
			return nil
		}
		return cli.CopyToContainer(ctx, id, "/", bytes.NewReader(archive), container.CopyToContainerOptions{})
	})
	if errors.Is(err, ErrConflict) { // it is not about the container's name
		return refusal(err)
	}
	return d.confirm(ctx, id, err)
}

// archiveOf packs the configs and secrets that are copied rather than mounted. It is nil without any.
func archiveOf(s spec.Spec) ([]byte, error) {
	files := slices.DeleteFunc(slices.Concat(s.Secrets, s.Configs), func(f spec.File) bool { return f.Source != "" })
	if len(files) == 0 {
		return nil, nil
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, f := range files {
		header := &tar.Header{Name: f.Target, Size: int64(len(f.Content)), Mode: 0o444, Uid: f.UID, Gid: f.GID, ModTime: time.Now()}
		if f.Mode != nil {
			header.Mode = *f.Mode
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write([]byte(f.Content)); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}

// logConfig caps the log, unless the spec sizes it or the driver is one that would refuse the options.
func (d *Docker) logConfig(ctx context.Context, logging spec.Logging) (container.LogConfig, error) {
	given, driver := container.LogConfig{Type: logging.Driver, Config: logging.Options}, logging.Driver
	if _, sized := logging.Options["max-size"]; sized {
		return given, nil
	}
	var err error
	if driver == "" {
		driver, err = d.logDriver(ctx)
	}
	if driver != "json-file" {
		return given, err
	}
	options := map[string]string{"max-size": "10m", "max-file": "3"}
	maps.Copy(options, logging.Options)
	return container.LogConfig{Type: driver, Config: options}, nil
}

// allMounts is the spec's mounts, with the predecessor's anonymous volumes in place of new, empty ones.
func (d *Docker) allMounts(ctx context.Context, b Blueprint) ([]spec.Mount, error) {
	mounts := hostMounts(b.Spec)
	if b.APIDir != "" {
		dir, err := d.hostPath(ctx, b.APIDir)
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, spec.Mount{Type: "bind", Source: dir, Target: APIMount, ReadOnly: true})
	}
	left := maps.Clone(b.Carry)
	for i, m := range mounts {
		if m.Type == "volume" && m.Source == "" {
			mounts[i].Source = left[m.Target]
		}
		delete(left, m.Target)
	}
	for target := range tmpfsOf(b.Spec) {
		delete(left, path.Clean(target))
	}
	if len(left) == 0 {
		return mounts, nil
	}
	err := tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		for _, from := range b.Spec.VolumesFrom { // a carried volume would override these, and their `:ro`
			name, _, _ := strings.Cut(from, ":")
			lender, err := cli.ContainerInspect(ctx, name)
			if err != nil {
				return err
			}
			for _, m := range lender.Mounts {
				delete(left, m.Destination)
			}
		}
		image, err := cli.ImageInspect(ctx, b.Image)
		if err != nil || image.Config == nil {
			return err
		}
		for _, target := range slices.Sorted(maps.Keys(image.Config.Volumes)) {
			if target = path.Clean(target); left[target] != "" {
				mounts = append(mounts, spec.Mount{Type: "volume", Source: left[target], Target: target})
				delete(left, target)
			}
		}
		return nil
	})
	return mounts, err
}

func platformOf(platform string) *ocispec.Platform {
	if platform == "" {
		return nil
	}
	system, rest, _ := strings.Cut(platform, "/")
	architecture, variant, _ := strings.Cut(rest, "/")
	return &ocispec.Platform{OS: system, Architecture: architecture, Variant: variant}
}
