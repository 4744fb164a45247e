package spec

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/docker/go-connections/nat"

	"github.com/drover/drover/internal/api"
)

var protocolPattern = regexp.MustCompile(`^(tcp|udp|sctp)$`)

func (p *parser) network(c types.ServiceConfig) (Network, map[string]NetworkDefinition) {
	n := Network{
		NetworkMode: p.namespace("network_mode", c.NetworkMode), Networks: map[string]Endpoint{},
		Hostname: c.Hostname, Domainname: c.DomainName, MacAddress: p.mac("mac_address", c.MacAddress),
		Ports: p.ports(c.Ports), Expose: p.expose(c.Expose),
		DNS: c.DNS, DNSSearch: c.DNSSearch, DNSOptions: sorted(c.DNSOpts), ExtraHosts: sorted(c.ExtraHosts.AsList(":")),
	}
	if c.NetworkMode != "" && len(c.Networks) > 0 {
		p.refuse("network_mode", "%q cannot be used with `networks`; remove one of them", c.NetworkMode)
	}
	for _, server := range c.DNS {
		p.address("dns", server)
	}
	for _, entry := range n.ExtraHosts {
		if _, address, _ := strings.Cut(entry, ":"); address != "host-gateway" {
			p.address("extra_hosts", address)
		}
	}
	for _, link := range sorted(c.Links) {
		service, alias, _ := strings.Cut(link, ":")
		for _, agent := range p.agentsOf("links", service) {
			if p.countCopy("links", len(alias)) {
				n.Links = append(n.Links, agent+":"+cmp.Or(alias, service))
			}
		}
	}
	for _, link := range sorted(c.ExternalLinks) {
		container, alias, _ := strings.Cut(link, ":")
		n.ExternalLinks = append(n.ExternalLinks, container+":"+cmp.Or(alias, container))
	}
	definitions := map[string]NetworkDefinition{}
	for _, key := range slices.Sorted(maps.Keys(c.Networks)) {
		definitions[key] = p.networkDefinition(key)
		n.Networks[key] = p.endpoint("networks."+key, definitions[key].Name, cmp.Or(c.Networks[key], &types.ServiceNetworkConfig{}))
	}
	return n, orNil(definitions)
}

func (p *parser) endpoint(key, network string, c *types.ServiceNetworkConfig) Endpoint {
	for _, address := range c.LinkLocalIPs {
		p.address(key+".link_local_ips", address)
	}
	if c.Ipv4Address != "" {
		p.address(key+".ipv4_address", c.Ipv4Address)
	}
	if c.Ipv6Address != "" {
		p.address(key+".ipv6_address", c.Ipv6Address)
	}
	return Endpoint{
		Network: network, Aliases: sorted(c.Aliases), NoServiceAlias: !c.ServiceNameAliasEnabled(),
		IPv4Address: c.Ipv4Address, IPv6Address: c.Ipv6Address, LinkLocalIPs: sorted(c.LinkLocalIPs),
		MacAddress: p.mac(key+".mac_address", c.MacAddress), InterfaceName: c.InterfaceName, DriverOpts: c.DriverOpts,
		Priority: c.Priority, GatewayPriority: c.GatewayPriority,
	}
}

func (p *parser) networkDefinition(key string) NetworkDefinition {
	c, defined := p.project.Networks[key]
	if !defined && p.singleAgent == "" {
		p.refuse("networks", "%q is not defined; add it under the top-level `networks`", key)
	}
	definition := NetworkDefinition{
		Name: cmp.Or(c.Name, p.project.Name+"_"+key), External: bool(c.External), Driver: c.Driver, DriverOpts: c.DriverOpts,
		Labels: c.Labels, Internal: c.Internal, Attachable: c.Attachable, EnableIPv4: c.EnableIPv4, EnableIPv6: c.EnableIPv6,
		IPAM: IPAM{Driver: c.Ipam.Driver, Options: orNil(c.Ipam.Options)},
	}
	for _, pool := range c.Ipam.Config {
		if _, err := netip.ParsePrefix(pool.Subnet); err != nil && pool.Subnet != "" {
			p.fail(api.Invalidf("networks."+key+".ipam.config", "%q is not a subnet, such as 172.28.0.0/16", pool.Subnet))
		}
		definition.IPAM.Pools = append(definition.IPAM.Pools,
			Pool{Subnet: pool.Subnet, Gateway: pool.Gateway, IPRange: pool.IPRange, Reserved: pool.AuxiliaryAddresses})
	}
	return definition
}

func (p *parser) ports(configs []types.ServicePortConfig) []Port {
	var ports []Port
	for _, c := range configs {
		port := Port{HostIP: c.HostIP, Published: c.Published, Target: c.Target, Protocol: strings.ToLower(cmp.Or(c.Protocol, "tcp"))}
		p.portRange("ports", strconv.FormatUint(uint64(c.Target), 10), port.Protocol)
		if c.Published != "" && c.Published != "0" {
			p.portRange("ports", c.Published, port.Protocol)
		}
		ports = append(ports, port)
	}
	return sortedBy(ports, Port.String)
}

func (p *parser) expose(entries []string) []string {
	var exposed []string
	for _, entry := range entries {
		ports, protocol, _ := strings.Cut(entry, "/")
		protocol = strings.ToLower(cmp.Or(protocol, "tcp"))
		p.portRange("expose", ports, protocol)
		exposed = append(exposed, ports+"/"+protocol)
		p.exposed += portsIn(ports) * len(p.agents[p.service])
	}
	if p.exposed > maxExposed { // the engine takes them one by one
		p.fail(pastLimit([]string{"services", p.service, "expose"}, "the project is over the limit of %d exposed ports, with each port of a range counted; containers reach each other without `expose`", maxExposed))
	}
	return sorted(exposed)
}

func (p *parser) portRange(key, ports, protocol string) {
	if first, _, err := nat.ParsePortRange(ports); err != nil || first == 0 || strings.Contains(ports, "+") {
		p.refuse(key, "%q is not a port from 1 to 65535, or a range of them", ports)
	}
	if !protocolPattern.MatchString(protocol) {
		p.refuse(key, "%q is not tcp, udp or sctp", protocol)
	}
}

func (p *parser) address(key, address string) {
	if _, err := netip.ParseAddr(address); err != nil {
		p.refuse(key, "%q is not an IP address", address)
	}
}

func (p *parser) mac(key, address string) string {
	if _, err := net.ParseMAC(address); err != nil && address != "" {
		p.refuse(key, "%q is not a MAC address", address)
	}
	return address
}

func sortedBy[T any](list []T, key func(T) string) []T {
	slices.SortStableFunc(list, func(a, b T) int { return cmp.Compare(key(a), key(b)) })
	return list
}
