package engine

import (
	"context"

	"github.com/docker/docker/client"
)

// ImageSize returns the bytes of a local image, with the layers that it shares with others.
func (d *Docker) ImageSize(ctx context.Context, ref string) (int64, error) {
	return ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (int64, error) {
		found, err := cli.ImageInspect(ctx, ref)
		return found.Size, err
	})
}
