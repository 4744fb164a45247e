package spec

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/docker/go-units"

	"github.com/drover/drover/internal/api"
)

// Public returns the parts of the spec that are safe to show. Any other value may be a secret.
func (s Spec) Public() *api.Spec {
	public := &api.Spec{
		Hash: s.Hash(), Image: s.Image, Ports: []string{}, Mounts: []string{}, Networks: []string{}, Limits: s.limitTexts(),
		Environment: append([]string{}, slices.Sorted(maps.Keys(s.Environment))...),
	}
	for _, port := range s.Ports {
		public.Ports = append(public.Ports, port.String())
	}
	for _, mount := range s.Volumes {
		public.Mounts = append(public.Mounts, mount.String())
	}
	for _, key := range s.NetworkKeys() {
		public.Networks = append(public.Networks, s.Networks[key].Network)
	}
	if s.NetworkMode != "" {
		public.Networks = append(public.Networks, s.NetworkMode)
	}
	return public
}

// String writes the port in Compose's short syntax.
func (p Port) String() string {
	target := fmt.Sprintf("%d/%s", p.Target, p.Protocol)
	switch {
	case p.HostIP != "":
		return net.JoinHostPort(p.HostIP, p.Published) + ":" + target
	case p.Published != "":
		return p.Published + ":" + target
	}
	return target
}

// String writes the mount in Compose's short syntax, without its options.
func (m Mount) String() string {
	text := m.Target
	if m.Source != "" {
		text = m.Source + ":" + text
	}
	if m.ReadOnly {
		text += ":ro"
	}
	return text
}

func (r Resources) limitTexts() []string {
	texts, limits := []string{}, r.Limits()
	if limits.CPUs > 0 {
		texts = append(texts, "cpus "+strconv.FormatFloat(limits.CPUs, 'f', -1, 64))
	}
	if limits.Memory > 0 {
		texts = append(texts, "memory "+units.BytesSize(float64(limits.Memory)))
	}
	if limits.Pids > 0 {
		texts = append(texts, fmt.Sprint("pids ", limits.Pids))
	}
	for _, request := range r.Reservations().Devices {
		if !slices.Contains(request.Capabilities, "gpu") {
			continue
		}
		count := "all"
		if n := cmp.Or(len(request.IDs), request.Count); n > 0 {
			count = strconv.Itoa(n)
		}
		texts = append(texts, "gpus "+count)
	}
	return texts
}
