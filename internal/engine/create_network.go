package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/go-connections/nat"

	"github.com/drover/drover/internal/spec"
)

// attachment is a container's place on one network.
type attachment struct {
	network  string
	settings *network.EndpointSettings
}

// endpointsOf returns the networks to join, the first of them at create.
func endpointsOf(s spec.Spec, version string) []attachment {
	var all []attachment
	for _, key := range s.NetworkKeys() {
		all = append(all, attachment{s.Networks[key].Network, endpointSettings(s, s.Networks[key])})
	}
	if len(all) == 0 && s.MacAddress != "" {
		all = []attachment{{networkMode(s), &network.EndpointSettings{}}}
	}
	if len(all) > 0 {
		all[0].settings.MacAddress = firstMAC(s)
		if versions.LessThan(version, "1.44") { // containerConfig carries it
			all[0].settings.MacAddress = ""
		}
	}
	return all
}

func endpointSettings(s spec.Spec, e spec.Endpoint) *network.EndpointSettings {
	settings := &network.EndpointSettings{MacAddress: e.MacAddress, GwPriority: e.GatewayPriority, DriverOpts: e.DriverOpts}
	if container.NetworkMode(e.Network).IsUserDefined() { // the engine's own networks have no names to resolve
		settings.Links = linksOf(s)
		settings.Aliases = []string{s.Name} // so that it resolves whatever the container is called during a swap
		if !e.NoServiceAlias {
			settings.Aliases = append(settings.Aliases, s.Service)
		}
		settings.Aliases = append(settings.Aliases, e.Aliases...)
	}
	if e.IPv4Address != "" || e.IPv6Address != "" || len(e.LinkLocalIPs) > 0 {
		settings.IPAMConfig = &network.EndpointIPAMConfig{IPv4Address: e.IPv4Address, IPv6Address: e.IPv6Address, LinkLocalIPs: e.LinkLocalIPs}
	}
	if e.InterfaceName != "" {
		settings.DriverOpts = map[string]string{"com.docker.network.endpoint.ifname": e.InterfaceName}
		maps.Copy(settings.DriverOpts, e.DriverOpts)
	}
	return settings
}

func firstMAC(s spec.Spec) string {
	if keys := s.NetworkKeys(); len(keys) > 0 {
		return cmp.Or(s.Networks[keys[0]].MacAddress, s.MacAddress)
	}
	return s.MacAddress
}

func networkMode(s spec.Spec) string {
	if keys := s.NetworkKeys(); len(keys) > 0 {
		return s.Networks[keys[0]].Network
	}
	return cmp.Or(joinMode(s.NetworkMode), network.NetworkBridge)
}

func linksOf(s spec.Spec) []string { return slices.Concat(s.Links, s.ExternalLinks) }

func exposedPorts(s spec.Spec) nat.PortSet {
	exposed := nat.PortSet{}
	for port := range portBindings(s) {
		exposed[port] = struct{}{}
	}
	for _, entry := range s.Expose {
		first, last, _ := nat.Port(entry).Range() // the spec has checked it
		for number := first; number <= last; number++ {
			exposed[nat.Port(strconv.Itoa(number)+"/"+nat.Port(entry).Proto())] = struct{}{}
		}
	}
	return exposed
}

func portBindings(s spec.Spec) nat.PortMap {
	bindings := nat.PortMap{}
	for _, p := range s.Ports {
		port := nat.Port(fmt.Sprintf("%d/%s", p.Target, p.Protocol))
		bindings[port] = append(bindings[port], nat.PortBinding{HostIP: p.HostIP, HostPort: p.Published})
	}
	return bindings
}
