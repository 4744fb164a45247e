package spec

import (
	"cmp"
	"maps"
	"slices"

	"github.com/drover/drover/internal/api"
)

// Process is what runs in the container, and how the engine watches it.
type Process struct {
	Command         []string           `json:"command,omitzero"`      // nil keeps the image's; empty clears it
	Entrypoint      []string           `json:"entrypoint,omitzero"`   // likewise
	Environment     map[string]*string `json:"environment,omitempty"` // a nil value unsets the image's variable
	WorkingDir      string             `json:"working_dir,omitempty"`
	Init            *bool              `json:"init,omitempty"`
	TTY             bool               `json:"tty,omitempty"`
	StdinOpen       bool               `json:"stdin_open,omitempty"`
	StopSignal      string             `json:"stop_signal,omitempty"`
	StopGracePeriod *api.Duration      `json:"stop_grace_period,omitempty"`
	Healthcheck     Healthcheck        `json:"healthcheck,omitzero"`
	Logging         Logging            `json:"logging,omitzero"`
	Labels          map[string]string  `json:"labels,omitempty"`
	Annotations     map[string]string  `json:"annotations,omitempty"`
}

// Healthcheck overrides the image's. A Test of ["NONE"] turns it off.
type Healthcheck struct {
	Test          []string     `json:"test,omitempty"`
	Interval      api.Duration `json:"interval,omitempty"`
	Timeout       api.Duration `json:"timeout,omitempty"`
	StartPeriod   api.Duration `json:"start_period,omitempty"`
	StartInterval api.Duration `json:"start_interval,omitempty"`
	Retries       int          `json:"retries,omitempty"`
}

// Logging is a log driver with its options.
type Logging struct {
	Driver  string            `json:"driver,omitempty"`
	Options map[string]string `json:"options,omitempty"`
}

// Network is how the container is reached, and how it reaches others.
type Network struct {
	NetworkMode   string              `json:"network_mode,omitempty"`
	Networks      map[string]Endpoint `json:"networks,omitempty"` // by the network's key in the project
	Hostname      string              `json:"hostname,omitempty"`
	Domainname    string              `json:"domainname,omitempty"`
	MacAddress    string              `json:"mac_address,omitempty"`
	Ports         []Port              `json:"ports,omitempty"`
	Expose        []string            `json:"expose,omitempty"` // "80/tcp" or "8000-8010/udp"
	DNS           []string            `json:"dns,omitempty"`
	DNSSearch     []string            `json:"dns_search,omitempty"`
	DNSOptions    []string            `json:"dns_opt,omitempty"`
	ExtraHosts    []string            `json:"extra_hosts,omitempty"`    // "host:address"
	Links         []string            `json:"links,omitempty"`          // "agent:alias"
	ExternalLinks []string            `json:"external_links,omitempty"` // "container:alias"
}

// Endpoint is the container's place on one network.
type Endpoint struct {
	Network         string            `json:"name"` // as the engine knows it
	Aliases         []string          `json:"aliases,omitempty"`
	NoServiceAlias  bool              `json:"no_service_alias,omitempty"`
	IPv4Address     string            `json:"ipv4_address,omitempty"`
	IPv6Address     string            `json:"ipv6_address,omitempty"`
	LinkLocalIPs    []string          `json:"link_local_ips,omitempty"`
	MacAddress      string            `json:"mac_address,omitempty"`
	InterfaceName   string            `json:"interface_name,omitempty"`
	DriverOpts      map[string]string `json:"driver_opts,omitempty"`
	Priority        int               `json:"priority,omitempty"`
	GatewayPriority int               `json:"gw_priority,omitempty"`
}

// NetworkKeys returns the keys of Networks in the order of joining: by priority, then by key.
func (n Network) NetworkKeys() []string {
	return slices.SortedFunc(maps.Keys(n.Networks), func(a, b string) int {
		return cmp.Or(cmp.Compare(n.Networks[b].Priority, n.Networks[a].Priority), cmp.Compare(a, b))
	})
}

// Port is a published port.
type Port struct {
	HostIP    string `json:"host_ip,omitempty"`
	Published string `json:"published,omitempty"` // a port or a range; empty for any free one
	Target    uint32 `json:"target"`
	Protocol  string `json:"protocol"`
}

// Storage is what the container's file system is made of.
type Storage struct {
	Volumes     []Mount           `json:"volumes,omitempty"`
	VolumesFrom []string          `json:"volumes_from,omitempty"` // "container" or "container:ro"
	Tmpfs       []string          `json:"tmpfs,omitempty"`        // "target" or "target:options"
	Configs     []File            `json:"configs,omitempty"`
	Secrets     []File            `json:"secrets,omitempty"`
	ReadOnly    bool              `json:"read_only,omitempty"`
	StorageOpt  map[string]string `json:"storage_opt,omitempty"`
}

// Mount is an entry of `volumes`.
type Mount struct {
	Type        string            `json:"type"`             // bind, volume, tmpfs or image
	Source      string            `json:"source,omitempty"` // a host path, or a name as the engine knows it; empty for an anonymous volume
	Target      string            `json:"target"`
	ReadOnly    bool              `json:"read_only,omitempty"`
	Consistency string            `json:"consistency,omitempty"`
	CreatePath  bool              `json:"create_host_path,omitempty"`
	SELinux     string            `json:"selinux,omitempty"`
	Propagation string            `json:"propagation,omitempty"`
	Recursive   string            `json:"recursive,omitempty"`
	NoCopy      bool              `json:"nocopy,omitempty"`
	Subpath     string            `json:"subpath,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Size        int64             `json:"size,omitempty"`
	Mode        uint32            `json:"mode,omitempty"`
}

// File is a config or a secret: the host's file at Source, mounted read-only, or else Content, copied in.
type File struct {
	Target  string `json:"target"`
	Source  string `json:"source,omitempty"`
	Content string `json:"content,omitempty"`
	UID     int    `json:"uid,omitempty"`
	GID     int    `json:"gid,omitempty"`
	Mode    *int64 `json:"mode,omitempty"`
}

// Security is the container's user, privileges and isolation.
type Security struct {
	User        string            `json:"user,omitempty"`
	GroupAdd    []string          `json:"group_add,omitempty"`
	Privileged  bool              `json:"privileged,omitempty"`
	CapAdd      []string          `json:"cap_add,omitempty"`
	CapDrop     []string          `json:"cap_drop,omitempty"`
	SecurityOpt []string          `json:"security_opt,omitempty"` // a seccomp profile is its JSON, not a path
	Sysctls     map[string]string `json:"sysctls,omitempty"`
	IPC         string            `json:"ipc,omitempty"`
	PID         string            `json:"pid,omitempty"`
	UTS         string            `json:"uts,omitempty"`
	Cgroup      string            `json:"cgroup,omitempty"`
	UsernsMode  string            `json:"userns_mode,omitempty"`
	Runtime     string            `json:"runtime,omitempty"`
	Isolation   string            `json:"isolation,omitempty"`
}

// Definitions are the networks and volumes that a spec uses, by their keys in the project, so that whatever
// creates the container can also create those that are missing.
type Definitions struct {
	Networks map[string]NetworkDefinition `json:"networks,omitempty"`
	Volumes  map[string]VolumeDefinition  `json:"volumes,omitempty"`
}

// NetworkDefinition is an entry of a project's `networks`.
type NetworkDefinition struct {
	Name       string            `json:"name"`
	External   bool              `json:"external,omitempty"`
	Driver     string            `json:"driver,omitempty"`
	DriverOpts map[string]string `json:"driver_opts,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	Internal   bool              `json:"internal,omitempty"`
	Attachable bool              `json:"attachable,omitempty"`
	EnableIPv4 *bool             `json:"enable_ipv4,omitempty"`
	EnableIPv6 *bool             `json:"enable_ipv6,omitempty"`
	IPAM       IPAM              `json:"ipam,omitzero"`
}

// IPAM says how a network hands out addresses.
type IPAM struct {
	Driver  string            `json:"driver,omitempty"`
	Options map[string]string `json:"options,omitempty"`
	Pools   []Pool            `json:"config,omitempty"`
}

// Pool is a range of addresses.
type Pool struct {
	Subnet   string            `json:"subnet,omitempty"`
	Gateway  string            `json:"gateway,omitempty"`
	IPRange  string            `json:"ip_range,omitempty"`
	Reserved map[string]string `json:"aux_addresses,omitempty"`
}

// VolumeDefinition is an entry of a project's `volumes`.
type VolumeDefinition struct {
	Name       string            `json:"name"`
	External   bool              `json:"external,omitempty"`
	Driver     string            `json:"driver,omitempty"`
	DriverOpts map[string]string `json:"driver_opts,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
}
