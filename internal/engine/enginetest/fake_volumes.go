package enginetest

import (
	"context"
	"maps"
)

// VolumeOptions is as engine.Docker's, for the volumes that the spec of some container defines.
func (c *Client) VolumeOptions(ctx context.Context) (map[string]map[string]string, error) {
	return read(ctx, c, "VolumeOptions", func() (map[string]map[string]string, error) {
		options := map[string]map[string]string{}
		for _, b := range c.f.containers {
			for _, volume := range b.blueprint.Spec.Definitions.Volumes {
				if len(volume.DriverOpts) > 0 {
					options[volume.Name] = maps.Clone(volume.DriverOpts)
				}
			}
		}
		return options, nil
	})
}
