package ports

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"
)

// outsideTimeout is how long a published port has to answer, before the question is left to a worker.
const outsideTimeout = time.Second

// Outside is a running container's network namespace, as the engine's host sees it without a worker.
type Outside struct {
	Container string
	PID       int
	Published map[int]netip.AddrPort // the host's address for each of its published TCP ports
}

// Look reports whether what it has seen will do in place of a worker's look. From outside, a request may meet a firewall,
// the engine's proxy or a login that loopback does not. So only a success counts, or a port on which nothing listens.
func (o Outside) Look(ctx context.Context, urls ...string) (Sight, bool) {
	sockets, err := o.Sockets()
	if err != nil {
		return Sight{}, false
	}
	var asked []string
	for _, address := range urls {
		if open, _ := sockets.Open(PortOf(address)); open {
			asked = append(asked, address)
		}
	}
	sight := Sight{sockets, getAll(ctx, o, question{asked, outsideTimeout})}
	for _, status := range sight.Statuses {
		if status/100 != 2 {
			return Sight{}, false
		}
	}
	return sight, true
}

// Sockets reads the kernel's tables, which any user may. It fails unless the PID is still the container's: the engine
// may be on another machine.
func (o Outside) Sockets() (Sockets, error) {
	process := fmt.Sprint("/proc/", o.PID)
	sockets, err := socketsOf(process)
	if err != nil {
		return Sockets{}, err
	}
	if groups, err := os.ReadFile(process + "/cgroup"); err != nil || !strings.Contains(string(groups), o.Container) {
		return Sockets{}, fmt.Errorf("process %d is not that of container %s", o.PID, o.Container)
	}
	return sockets, nil
}

// Get asks at the address where the URL's port is published, whatever host the URL names.
func (o Outside) Get(ctx context.Context, url string) int {
	published, ok := o.Published[PortOf(url)]
	if !ok {
		return 0
	}
	return get(ctx, url, func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, published.String()) // a wildcard is dialled as loopback
	})
}
