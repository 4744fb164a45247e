package enginetest

import (
	"context"
	"maps"
	"os"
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

// HasVolume is as engine.Docker's.
func (c *Client) HasVolume(ctx context.Context, name string) (bool, error) {
	return read(ctx, c, "HasVolume", func() (bool, error) { return c.f.volumes[name] != nil, nil })
}

// RemoveVolume is a person's `docker volume rm`, of one that no container has.
func (f *Fake) RemoveVolume(name string) {
	f.locked(func() {
		if delete(f.volumes, name); f.disk != "" {
			must(os.RemoveAll(f.realPath(volumePath(name))))
		}
	})
}
