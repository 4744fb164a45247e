package enginetest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
)

// network is the state of a name. Every network exists until it is pruned, and again after a Prepare.
type network struct {
	generation int // how often it was removed; a container cannot use a later one than its own
	gone       bool
}

const defaultNetwork = "bridge"

// networksOf lists a spec's networks, the one that it joins at create first.
func networksOf(s spec.Spec) (names []string) {
	for _, key := range s.NetworkKeys() {
		names = append(names, s.Networks[key].Network)
	}
	if len(names) == 0 && (s.NetworkMode == "" || s.NetworkMode == defaultNetwork) {
		return []string{defaultNetwork}
	}
	return names
}

func (f *Fake) connect(b *box) {
	b.networks = map[string]int{}
	for _, name := range networksOf(b.blueprint.Spec) {
		n := f.networks[name]
		f.networks[name], b.networks[name] = n, n.generation // the entry lets a prune find it
	}
}

// freeAddress returns the lowest one, as the engine does.
func (f *Fake) freeAddress() (address int) {
	taken := map[int]bool{}
	for _, b := range f.containers {
		taken[b.address] = taken[b.address] || b.hasProcess()
	}
	for taken[address] {
		address++
	}
	return address
}

func (f *Fake) lostNetwork(b *box) error {
	for _, name := range slices.Sorted(maps.Keys(b.networks)) {
		if now := f.networks[name]; now.gone || now.generation != b.networks[name] {
			return engine.Refused("network " + name + " not found")
		}
	}
	return nil
}

// wiring is the Networks and Missing of a container that has a process.
func (b *box) wiring() (on, missing []string) {
	s := b.blueprint.Spec
	on, wanted := slices.Sorted(maps.Keys(b.networks)), networksOf(s)
	if b.Status != engine.Running || len(wanted) == 0 {
		return on, nil
	}
	if !slices.Contains(on, wanted[0]) {
		missing = append(missing, "network "+wanted[0])
	}
	for _, port := range s.Ports {
		if b.portless || len(on) == 0 {
			missing = append(missing, fmt.Sprintf("port %d/%s", port.Target, port.Protocol))
		}
	}
	slices.Sort(missing)
	return on, slices.Compact(missing)
}

// PruneNetworks is `docker network prune -f`. A stopped container does not keep its networks.
func (f *Fake) PruneNetworks() { f.locked(f.pruneNetworks) }

func (f *Fake) pruneNetworks() {
	for name, n := range f.networks {
		users := f.list(func(b *box) bool {
			_, connected := b.networks[name]
			return connected && b.hasProcess()
		})
		if len(users) == 0 && !n.gone && name != defaultNetwork {
			f.networks[name] = network{generation: n.generation + 1, gone: true}
		}
	}
}

// Disconnect is a person's `docker network disconnect`, of which no event tells drover.
func (f *Fake) Disconnect(container, network string) {
	f.with(container, func(b *box) { delete(b.networks, network) })
}

// DropNetworksOnFailedStart has the engine act as Docker 29: a container whose start fails on a taken port
// loses its networks and ports, and its next start succeeds without them.
func (f *Fake) DropNetworksOnFailedStart() { f.locked(func() { f.dropsNetworks = true }) }
