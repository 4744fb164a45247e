package heal

import (
	"maps"
	"reflect"

	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

// noteAddresses records what a running proxy has resolved: the address of each upstream that was there before it started.
// The roster compares those with today's. A proxy that drover meets for the first time is taken to be up to date.
func (h *Healer) noteAddresses(e roster.Entry) {
	s := e.Spec
	s.SafeDefaults = true // so that the very apply which brings the defaults can tell what it has moved
	upstreams := s.Upstreams()
	if !e.Running() || upstreams == nil && e.Resolved == nil {
		return
	}
	next := &roster.Resolved{Life: e.Life()}
	addresses := map[string][]string{}
	if e.Resolved != nil && e.Resolved.Life == next.Life {
		maps.Copy(addresses, e.Resolved.Addresses)
	}
	for _, name := range upstreams {
		other, managed := h.Roster.Get(name)
		if _, noted := addresses[name]; !noted && managed && other.Running() && (e.Resolved == nil || other.Named.StartedAt.Before(e.Named.StartedAt)) {
			addresses[name] = roster.AddressesOf(other.Seen)
		}
	}
	if len(addresses) > 0 {
		next.Addresses = addresses
	}
	if upstreams == nil {
		next = nil
	}
	if !reflect.DeepEqual(next, e.Resolved) {
		h.Roster.Update(e.Spec.Name, func(_ *store.Tx, a *roster.Agent) error {
			a.Resolved = next
			return nil
		})
	}
}
