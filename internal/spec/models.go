package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
)

// GatewayService is the service name of a project's model gateway, and the key of its network and its volume.
const GatewayService = "drover-gateway"

// GatewayDir is where a gateway has its volume.
const GatewayDir = "/data"

// keyPlaceholder is what an agent has in place of a provider's key.
const keyPlaceholder = "drover-gateway-has-the-key"

// secretMark takes the place of the agent's secret in a spec's URLs, so that the secret is not part of the hash.
const secretMark = "{secret}"

// Budget limits an agent's use of its models over rolling windows. Zero is no limit.
type Budget struct {
	TokensPerHour   int `json:"tokens_per_hour,omitempty"`
	TokensPerDay    int `json:"tokens_per_day,omitempty"`
	RequestsPerHour int `json:"requests_per_hour,omitempty"`
}

// Activity says for how long an agent's model traffic makes it busy.
type Activity struct {
	Settle      *api.Duration `json:"settle,omitempty"`
	ToolTimeout *api.Duration `json:"tool_timeout,omitempty"`
}

// GatewayName is the name of a project's gateway, as an agent, a container and a host.
func GatewayName(project string) string { return project + "-" + GatewayService }

// GatewayImage is the tag that the gateways of one drover follow.
func GatewayImage(instance string) string {
	return fmt.Sprintf("%s:%.12s", GatewayService, strings.ToLower(instance))
}

// IsGateway reports whether the agent is a project's gateway. No file can make it one.
func (s Spec) IsGateway() bool { return s.Settings.Gateway }

// UsesModels reports whether the agent calls its models through the gateway.
func (s Spec) UsesModels() bool { return len(s.Settings.Models) > 0 }

// ModelURLs returns the variables that lead to the gateway, with the agent's secret in them.
func (s Spec) ModelURLs(secret string) map[string]string {
	urls, host := map[string]string{}, GatewayName(s.Project)
	for name, value := range s.Environment {
		if value == nil {
			continue
		}
		if marked := gateway.BaseURL(host, secretMark, ""); strings.Contains(*value, marked) { // a list or a piece of JSON may hold several
			urls[name] = strings.ReplaceAll(*value, marked, gateway.BaseURL(host, secret, ""))
		}
	}
	return urls
}

// NoProxy returns the variables that keep a container's calls to those hosts away from its HTTP proxy. image is
// its image's environment. A container that names no proxy gets none, since they would hide those of its own files.
func (s Spec) NoProxy(image, direct []string) map[string]string {
	env, proxied := map[string]string{}, false
	for _, pair := range image {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	for name, value := range s.Environment {
		env[name] = *cmp.Or(value, new(""))
	}
	for name, value := range env {
		proxied = proxied || value != "" && strings.HasSuffix(strings.ToLower(name), "_proxy")
	}
	if !proxied {
		return nil
	}
	withDirect := func(hosts string) string {
		if strings.TrimSpace(hosts) == "*" { // which means every host only when it stands alone
			return hosts
		}
		return strings.TrimPrefix(hosts+","+strings.Join(direct, ","), ",")
	}
	upper, lower := env["NO_PROXY"], env["no_proxy"] // clients differ on which they read first
	return map[string]string{"NO_PROXY": withDirect(cmp.Or(upper, lower)), "no_proxy": withDirect(cmp.Or(lower, upper))}
}

// NamedNetworks returns the networks on which the container resolves other containers' names, as the engine
// knows them. It has none of its own if it shares another's.
func (n Network) NamedNetworks() []string {
	names := []string{n.NetworkMode}
	for endpoint := range maps.Values(n.Networks) {
		names = append(names, endpoint.Network)
	}
	return slices.DeleteFunc(sorted(names), func(name string) bool {
		return slices.Contains([]string{"", "default", "bridge", "host", "none"}, name) || strings.Contains(name, ":")
	})
}

// GatewayHalts reports whether a halt stops the gateway of these agents. It stays up if one of them does.
func GatewayHalts(agents []Spec) bool {
	return !slices.ContainsFunc(agents, func(s Spec) bool { return s.UsesModels() && !s.Halts() })
}

// Gateway returns the spec of the project's gateway. Its agents' networks are not in it, so that it can join
// them without being replaced.
func (p Project) Gateway(image string) Spec {
	own := p.Name + "_" + GatewayService
	return Spec{
		Name: GatewayName(p.Name), Project: p.Name, Service: GatewayService, Image: image, PullPolicy: "never", Restart: "unless-stopped",
		Process: Process{
			Command: []string{"gateway", "serve"}, StopGracePeriod: new(api.Duration(10 * time.Second)),
			Healthcheck: Healthcheck{Test: []string{"CMD", "/drover", "gateway", "health"}},
		},
		Network: Network{
			Networks: map[string]Endpoint{GatewayService: {Network: own}}, ExtraHosts: []string{"host.docker.internal:host-gateway"},
		},
		Storage:  Storage{Volumes: []Mount{{Type: "volume", Source: own, Target: GatewayDir}}, ReadOnly: true},
		Security: Security{CapDrop: []string{"ALL"}, CapAdd: []string{"NET_BIND_SERVICE"}, SecurityOpt: []string{"no-new-privileges"}},
		Settings: Settings{Gateway: true, API: true, Halt: new(GatewayHalts(p.Specs))},
		Definitions: Definitions{
			Networks: map[string]NetworkDefinition{GatewayService: {Name: own}},
			Volumes:  map[string]VolumeDefinition{GatewayService: {Name: own}},
		},
	}
}
