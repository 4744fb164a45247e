package engine

import (
	"context"
	"errors"

	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"
)

// VolumeOptions returns the driver options of each volume that has any, by the volume's name. Nothing else tells that a
// volume stands for a folder of the host, or is a tmpfs.
func (d *Docker) VolumeOptions(ctx context.Context) (map[string]map[string]string, error) {
	return ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (map[string]map[string]string, error) {
		listed, err := cli.VolumeList(ctx, volume.ListOptions{})
		options := map[string]map[string]string{}
		for _, v := range listed.Volumes {
			if len(v.Options) > 0 {
				options[v.Name] = v.Options
			}
		}
		return options, err
	})
}

// HasVolume reports whether a volume exists. A container that names one which does not gets it made, empty.
func (d *Docker) HasVolume(ctx context.Context, name string) (bool, error) {
	err := tell(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) error {
		_, err := cli.VolumeInspect(ctx, name)
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
