package roster

import "slices"

// Resolved is the addresses that a proxy's upstreams had when one of its lives began. It uses those until it restarts.
type Resolved struct {
	Life      Life                `json:"life"`
	Addresses map[string][]string `json:"addresses,omitempty"` // by agent, sorted
}

// AddressesOf returns a container's, in the order in which Resolved has them.
func AddressesOf(s Seen) []string { return slices.Sorted(slices.Values(s.Named.Addresses)) }

// hasStaleAddress reports whether a running proxy would find another address for one of its upstreams, if it were
// restarted. It says no while any of them is down or being changed, since the proxy would not start without that name.
func (r *Roster) hasStaleAddress(e Entry) (stale bool) {
	if e.Resolved == nil || !e.Running() {
		return false
	}
	for _, name := range e.Spec.Upstreams() {
		upstream, managed := r.tracked[name]
		if !managed {
			continue
		}
		seen := upstream.seen
		if r.changing[name] || seen.Parked != nil || !seen.Running() {
			return false
		}
		if had, noted := e.Resolved.Addresses[name]; noted && e.Resolved.Life == e.Life() {
			stale = stale || !slices.Equal(had, AddressesOf(seen))
		} else {
			stale = stale || len(seen.Named.Addresses) > 0 && seen.Named.StartedAt.After(e.Named.StartedAt)
		}
	}
	return stale
}
