package engine

import (
	"context"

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
