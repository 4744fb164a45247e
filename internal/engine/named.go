package engine

import (
	"context"
	"errors"
	"regexp"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"
)

// Named names a container, a volume and an image by one of its tags, each exactly.
type Named struct{ Container, Volume, Tag string }

// RemoveNamed removes those of them that exist. It is for things that have no label, so that Sweep cannot find them.
func (d *Docker) RemoveNamed(ctx context.Context, n Named) error {
	return tell(ctx, d, 2*callTimeout, func(ctx context.Context, cli *client.Client) (all error) {
		note := func(err error) {
			if !cerrdefs.IsNotFound(err) {
				all = errors.Join(all, err)
			}
		}
		found, err := cli.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("name", "^/?"+regexp.QuoteMeta(n.Container)+`($|\.drover-)`))})
		note(err)
		for _, c := range found { // with those of a swap that was cut off
			note(cli.ContainerRemove(ctx, c.ID, container.RemoveOptions{Force: true}))
		}
		note(cli.VolumeRemove(ctx, n.Volume, true))
		if n.Tag != "" {
			tagged, err := cli.ImageInspect(ctx, n.Tag)
			if err == nil { // by ID, so that its other tags go too
				_, err = cli.ImageRemove(ctx, tagged.ID, image.RemoveOptions{Force: true})
			}
			note(err)
		}
		return all
	})
}

// RemoveNetwork removes a network, if it exists.
func (d *Docker) RemoveNetwork(ctx context.Context, name string) error {
	return tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		if err := cli.NetworkRemove(ctx, name); !cerrdefs.IsNotFound(err) {
			return err
		}
		return nil
	})
}
