package engine

import (
	"cmp"
	"context"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
)

// unpackTimeout bounds the copying of an archive into a container.
const unpackTimeout = 10 * time.Minute

// Archive returns a tar stream of a path in a container and of all that is under it, mounts included. Its names begin
// with the path's last one. The engine can do little else with the container until the stream is closed.
func (d *Docker) Archive(ctx context.Context, id, path string) (io.ReadCloser, error) {
	cli, err := d.conn(ctx)
	if err != nil {
		return nil, err
	}
	archive, _, err := cli.CopyFromContainer(ctx, id, path)
	return archive, classifyFor(ctx, err)
}

// Unpack writes a tar stream over a container's root, with its owners. It also writes into the container's mounts, and
// a file replaces a folder with all that is in it.
func (d *Docker) Unpack(ctx context.Context, id string, archive io.Reader) error {
	return tell(ctx, d, unpackTimeout, func(ctx context.Context, cli *client.Client) error {
		return cli.CopyToContainer(ctx, id, "/", archive, container.CopyToContainerOptions{AllowOverwriteDirWithFile: true})
	})
}

// MountPoints returns the paths of a container that are not its own layer's, both as they were given and where its
// symbolic links lead them.
func (d *Docker) MountPoints(ctx context.Context, id string) ([]string, error) {
	c, err := d.inspect(ctx, id)
	if err != nil {
		return nil, err
	}
	return ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) ([]string, error) {
		points := slices.AppendSeq(slices.Clone(enginePaths), maps.Keys(c.HostConfig.Tmpfs))
		for _, m := range c.Mounts {
			real := "/"
			for name := range strings.SplitSeq(strings.Trim(m.Destination, "/"), "/") {
				stat, err := cli.ContainerStatPath(ctx, id, path.Join(real, name))
				if err != nil && !cerrdefs.IsNotFound(err) {
					return nil, err
				}
				real = cmp.Or(stat.LinkTarget, path.Join(real, name))
			}
			points = append(points, path.Clean(m.Destination), real)
		}
		return points, nil
	})
}
