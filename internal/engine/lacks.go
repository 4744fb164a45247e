package engine

import (
	"context"
	"maps"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/client"

	"github.com/drover/drover/internal/spec"
)

// Lacks lists the networks and published ports that a running container is without, as "network NAME" and
// "port 80/tcp". Docker 29 drops them when a start fails, and the next start then succeeds.
//
// The engine keeps a record of the first network only. For the others, s must be the spec that the container
// was made from; pass the zero Spec if that is not known.
func (c *Container) Lacks(s spec.Spec) []string {
	if c.Status != Running {
		return nil
	}
	lacks := slices.Clone(c.Missing)
	for _, e := range s.Networks {
		// A network that the spec gives by its ID is listed under its name.
		if !slices.Contains(c.Networks, e.Network) && !anonymousName.MatchString(e.Network) {
			lacks = append(lacks, "network "+e.Network)
		}
	}
	slices.Sort(lacks)
	return slices.Compact(lacks)
}

// attached returns the networks on which a container has an endpoint now, by name.
func attached(c container.InspectResponse) map[string]*network.EndpointSettings {
	if c.NetworkSettings == nil {
		return nil
	}
	on := maps.Clone(c.NetworkSettings.Networks)
	maps.DeleteFunc(on, func(name string, e *network.EndpointSettings) bool {
		return name == network.NetworkNone || name == network.NetworkHost || e == nil || e.EndpointID == ""
	})
	return on
}

// missing is Container.Missing.
func (d *Docker) missing(ctx context.Context, c container.InspectResponse) (missing []string, err error) {
	mode, on := c.HostConfig.NetworkMode, attached(c)
	if Status(c.State.Status) != Running || c.NetworkSettings == nil || c.Config.NetworkDisabled ||
		mode == network.NetworkHost || mode.IsNone() || mode.IsContainer() {
		return nil, nil
	}
	first := string(mode)
	if mode.IsDefault() || mode == "" {
		first = network.NetworkBridge
	}
	present := first == network.NetworkBridge && len(on) > 0 // a create may name its networks without setting the mode
	for name, e := range on {
		present = present || name == first || strings.HasPrefix(e.NetworkID, first)
	}
	if !present {
		missing = append(missing, "network "+first)
	}

	var ports []string
	for port, bindings := range c.HostConfig.PortBindings {
		if _, exposed := c.Config.ExposedPorts[port]; exposed && len(bindings) > 0 && len(c.NetworkSettings.Ports[port]) == 0 {
			ports = append(ports, "port "+string(port))
		}
	}
	if len(ports) > 0 && len(on) > 0 {
		if can, err := d.canPublish(ctx, on); !can {
			return missing, err
		}
	}
	slices.Sort(ports)
	return append(missing, ports...), nil
}

// canPublish reports whether a container on these networks is sure to get its ports. On an internal network
// or a macvlan the engine ignores them, and a new container would be no better.
func (d *Docker) canPublish(ctx context.Context, on map[string]*network.EndpointSettings) (bool, error) {
	return ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (can bool, _ error) {
		for _, e := range on {
			found, err := cli.NetworkInspect(ctx, e.NetworkID, network.InspectOptions{})
			switch {
			case hidden(err):
				return false, nil
			case err != nil, found.Driver != network.NetworkBridge:
				return false, err
			}
			can = can || !found.Internal
		}
		return can, nil
	})
}

// hidden reports whether something is absent, or withheld by a proxy in front of the engine.
func hidden(err error) bool { return cerrdefs.IsNotFound(err) || cerrdefs.IsPermissionDenied(err) }
