package compose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// buildFlags adds the keys of `build` that are one flag each. A flag is given only if its key is set, since
// Docker's older builder refuses those that it does not know.
func buildFlags(c *types.BuildConfig, args []string) []string {
	flags := map[string][]string{
		"--add-host": c.ExtraHosts.AsList(":"), "--allow": c.Entitlements, "--build-arg": c.Args.ToMapping().Values(),
		"--cache-from": c.CacheFrom, "--cache-to": c.CacheTo, "--isolation": {c.Isolation}, "--label": types.Mapping(c.Labels).Values(),
		"--network": {c.Network}, "--no-cache-filter": c.NoCacheFilter, "--provenance": {c.Provenance}, "--sbom": {c.SBOM},
		"--tag": c.Tags, "--target": {c.Target},
	}
	if c.NoCache {
		args = append(args, "--no-cache")
	}
	if c.Pull {
		args = append(args, "--pull")
	}
	if c.Privileged {
		args = append(args, "--allow=security.insecure")
	}
	if c.ShmSize > 0 {
		flags["--shm-size"] = []string{fmt.Sprint(c.ShmSize)}
	}
	for _, key := range c.SSH {
		flags["--ssh"] = append(flags["--ssh"], strings.TrimSuffix(key.ID+"="+key.Path, "="))
	}
	for name, u := range c.Ulimits {
		flags["--ulimit"] = append(flags["--ulimit"], fmt.Sprintf("%s=%d:%d", name, cmp.Or(u.Soft, u.Single), cmp.Or(u.Hard, u.Single)))
	}
	for _, flag := range slices.Sorted(maps.Keys(flags)) {
		args = flagEach(args, flag, slices.Sorted(slices.Values(flags[flag]))...)
	}
	return args
}
