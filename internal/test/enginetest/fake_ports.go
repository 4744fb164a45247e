package enginetest

import (
	"cmp"
	"context"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/worker/ports"
)

// SetCallers gives a container established incoming connections from those addresses.
func (f *Fake) SetCallers(container string, addresses ...string) {
	f.with(container, func(b *box) {
		b.callers = nil
		for _, address := range addresses {
			b.callers = append(b.callers, netip.MustParseAddr(address))
		}
	})
}

// Serve changes the ports that a running container has open, until its next start.
func (f *Fake) Serve(container string, open ...Port) {
	f.with(container, func(b *box) { b.run.ports = open })
}

// Requests returns the paths for which a container has been asked, in all its lives.
func (f *Fake) Requests(container string) (paths []string) {
	f.with(container, func(b *box) { paths = slices.Clone(b.requests) })
	return paths
}

// declarePorts fills in Exposed and Published.
func (b *box) declarePorts() {
	s := b.blueprint.Spec
	for _, p := range s.Ports {
		if p.Protocol == "tcp" {
			b.Published = append(b.Published, int(p.Target))
		}
	}
	b.Exposed = slices.Concat(b.does.Exposes, b.Published)
	for _, port := range s.Expose {
		if n, err := strconv.Atoi(port[:max(0, len(port)-len("/tcp"))]); err == nil && port == strconv.Itoa(n)+"/tcp" {
			b.Exposed = append(b.Exposed, n)
		}
	}
	slices.Sort(b.Exposed)
	slices.Sort(b.Published)
	b.Exposed, b.Published = slices.Compact(b.Exposed), slices.Compact(b.Published)
}

func (f *Fake) portsProgram(ctx context.Context, call WorkerCall) int {
	if err := ports.Serve(ctx, namespace{f, call.NetworkOf}, call.Stdin, call.Stdout); err != nil {
		return 1
	}
	return 0
}

// namespace is a container's network.
type namespace struct {
	f  *Fake
	id string
}

// each calls fn, under the lock, for each port that is open.
func (n namespace) each(fn func(*box, Port)) {
	n.f.locked(func() {
		for _, b := range n.f.containers {
			if b.Status != engine.Running || b.ID != n.id && !slices.Contains(b.Joins, n.id) {
				continue
			}
			for _, p := range b.run.ports {
				if !p.UDP && time.Since(b.run.began) >= p.After {
					fn(b, p)
				}
			}
		}
	})
}

func (n namespace) Sockets() (s ports.Sockets, _ error) {
	n.each(func(_ *box, p Port) {
		s.Listening = append(s.Listening, netip.AddrPortFrom(netip.MustParseAddr(cmp.Or(p.Address, "0.0.0.0")), uint16(p.Number))) //nolint:gosec // a port
	})
	slices.SortFunc(s.Listening, netip.AddrPort.Compare)
	n.f.locked(func() {
		if b := n.f.find(n.id); b != nil {
			s.Callers = b.callers
		}
	})
	return s, nil
}

func (n namespace) Get(_ context.Context, address string) (status int) {
	u, err := url.Parse(address)
	n.each(func(b *box, p Port) {
		if err == nil && cmp.Or(u.Port(), "80") == strconv.Itoa(p.Number) {
			b.requests, status = append(b.requests, u.Path), cmp.Or(p.Paths[u.Path], p.Status)
		}
	})
	return status
}
