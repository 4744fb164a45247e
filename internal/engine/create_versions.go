package engine

import (
	"slices"

	"github.com/docker/docker/api/types/versions"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
)

// releases are the first releases of Docker to speak the API versions that some key needs.
var releases = map[string]string{"1.42": "23", "1.43": "24", "1.44": "25", "1.45": "26", "1.48": "28", "1.49": "28.1"}

// checkAPIVersion refuses a key that this engine does not know, since the engine would drop it without a word.
func checkAPIVersion(s spec.Spec, version string) (err error) {
	need := func(used bool, key, least string) {
		if used && err == nil && versions.LessThan(version, least) {
			err = api.Invalidf("services."+s.Service+"."+key,
				"needs Docker %s (API %s) or later, and this engine speaks API %s; upgrade Docker or do without it", releases[least], least, version)
		}
	}
	need(len(s.Annotations) > 0, "annotations", "1.43")
	need(slices.ContainsFunc(s.Devices, isCDI), "devices", "1.44")
	for _, m := range s.Volumes {
		need(m.CreatePath && !asBind(m), "volumes.bind.create_host_path", "1.42")
		need(m.Recursive == "writable" || m.Recursive == "readonly", "volumes.bind.recursive", "1.44")
		need(m.Type == "volume" && m.Subpath != "", "volumes.volume.subpath", "1.45")
		need(m.Type == "image", "volumes.image", "1.48")
	}
	for i, key := range s.NetworkKeys() {
		e, ipv4 := s.Networks[key], s.Definitions.Networks[key].EnableIPv4
		need(i > 0 && e.MacAddress != "", "networks."+key+".mac_address", "1.44")
		need(e.GatewayPriority != 0, "networks."+key+".gw_priority", "1.48")
		need(ipv4 != nil && !*ipv4, "networks."+key+".enable_ipv4", "1.48")
		need(e.InterfaceName != "", "networks."+key+".interface_name", "1.49")
	}
	return err
}
