package plan

import (
	"cmp"
	"fmt"
	"net"
	"slices"

	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
)

// contested names something that two containers cannot hold at once, and that both specs ask for: a published
// port, a fixed address or writable data. It is empty if there is nothing.
func contested(a, b spec.Spec) string {
	for _, port := range a.Ports {
		if slices.ContainsFunc(b.Ports, func(other spec.Port) bool { return samePort(port, other) }) {
			return "port " + port.Published
		}
	}
	for _, key := range a.NetworkKeys() {
		for _, other := range b.Networks {
			for _, address := range []string{a.Networks[key].IPv4Address, a.Networks[key].IPv6Address} {
				if address != "" && a.Networks[key].Network == other.Network && (address == other.IPv4Address || address == other.IPv6Address) {
					return "the address " + address
				}
			}
		}
	}
	for _, mount := range a.Volumes {
		if slices.ContainsFunc(b.Volumes, func(other spec.Mount) bool { return sameData(mount, other) }) {
			return "the data in " + mount.Source
		}
	}
	return ""
}

// NewlyContested is contested, without the data that the agent already shares. e.Agent is nil for a new agent.
func NewlyContested(e roster.Entry, next, from spec.Spec) string {
	if e.Agent != nil && e.Good != nil {
		next.Volumes = slices.DeleteFunc(slices.Clone(next.Volumes), func(mount spec.Mount) bool {
			return slices.ContainsFunc(e.Good.Spec.Volumes, func(had spec.Mount) bool { return sameData(mount, had) })
		})
	}
	return contested(next, from)
}

func samePort(a, b spec.Port) bool {
	everywhere := func(ip string) bool { return ip == "" || net.ParseIP(ip).IsUnspecified() }
	aFirst, aLast := published(a)
	bFirst, bLast := published(b)
	return aFirst != 0 && bFirst != 0 && aFirst <= bLast && bFirst <= aLast && a.Protocol == b.Protocol &&
		(a.HostIP == b.HostIP || everywhere(a.HostIP) || everywhere(b.HostIP))
}

// published returns the ends of a port's range on the host. They are 0 where any free port will do.
func published(p spec.Port) (first, last int) {
	_, _ = fmt.Sscanf(p.Published, "%d-%d", &first, &last) // one number, or none, ends the scan early
	return first, cmp.Or(last, first)
}

func sameData(a, b spec.Mount) bool {
	return a.Source != "" && a.Type == b.Type && a.Source == b.Source && a.Subpath == b.Subpath &&
		(a.Type == "volume" || a.Type == "bind") && !a.ReadOnly && !b.ReadOnly
}

// Replaced reports whether an agent that gave way has lost what it held for good, because a successor passed its
// gate with it. known is false while that is still open.
func Replaced(e roster.Entry, get Lookup) (replaced, known bool) {
	known = true
	for _, name := range e.GaveWay.To {
		switch next, exists := get(name); {
		case !exists:
		case next.Changing || next.At.IsZero() || NeedsRecovery(next, false):
			known = false
		case next.Good == nil || slices.Contains(e.GaveWay.Beside, next.Container):
		case next.MadeBy == e.GaveWay.Operation || contested(next.Good.Spec, e.Spec) != "":
			return true, true
		}
	}
	return false, known
}
