package engine

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"
)

// Import makes an image of one layer from a tar stream. Changes are Dockerfile instructions, such as ENV.
func (d *Docker) Import(ctx context.Context, ref string, layer io.Reader, changes ...string) error {
	return tell(ctx, d, 5*callTimeout, func(ctx context.Context, cli *client.Client) error {
		reply, err := cli.ImageImport(ctx, image.ImportSource{Source: layer, SourceName: "-"}, ref, image.ImportOptions{Changes: changes})
		if err != nil {
			return err
		}
		defer reply.Close() //nolint:errcheck // read-only
		for messages := json.NewDecoder(reply); messages.More(); {
			var message struct{ ErrorDetail struct{ Message string } }
			if err := messages.Decode(&message); err != nil {
				return err
			} else if message.ErrorDetail.Message != "" {
				return errors.New(message.ErrorDetail.Message)
			}
		}
		return nil
	})
}

// Sweep removes by force every container, volume and image with a label, given as key=value. It is for the
// demo to clear up after itself: the supervisor never forces a removal.
func (d *Docker) Sweep(ctx context.Context, label string) error {
	labelled := filters.NewArgs(filters.Arg("label", label))
	return tell(ctx, d, 2*callTimeout, func(ctx context.Context, cli *client.Client) error {
		err := poll(ctx, func() (bool, error) { // until a removal that was under way has ended too
			containers, err := cli.ContainerList(ctx, container.ListOptions{All: true, Filters: labelled})
			for _, c := range containers {
				if err := cli.ContainerRemove(ctx, c.ID, container.RemoveOptions{Force: true}); err != nil && !cerrdefs.IsNotFound(err) && !cerrdefs.IsConflict(err) {
					return false, err
				}
			}
			return len(containers) == 0, err
		})
		if err != nil {
			return err
		}
		volumes, err := cli.VolumeList(ctx, volume.ListOptions{Filters: labelled})
		for _, found := range volumes.Volumes {
			err = errors.Join(err, cli.VolumeRemove(ctx, found.Name, true))
		}
		images, failed := cli.ImageList(ctx, image.ListOptions{Filters: labelled})
		err = errors.Join(err, failed)
		for _, found := range images {
			if _, failed := cli.ImageRemove(ctx, found.ID, image.RemoveOptions{Force: true}); !cerrdefs.IsNotFound(failed) {
				err = errors.Join(err, failed)
			}
		}
		return err
	})
}
