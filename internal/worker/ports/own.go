package ports

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Own is the network namespace of this process.
type Own struct{}

// The states of /proc/net/tcp.
const (
	established = "01"
	listening   = "0A"
)

// resolver is where the engine's own name server listens, inside each container.
var resolver = netip.MustParseAddr("127.0.0.11")

// Sockets reads the kernel's tables.
func (Own) Sockets() (Sockets, error) { return socketsOf("/proc/self") }

func socketsOf(process string) (Sockets, error) {
	v4, err := os.ReadFile(process + "/net/tcp")
	if err != nil {
		return Sockets{}, err
	}
	v6, err := os.ReadFile(process + "/net/tcp6")
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // IPv6 may be turned off
		return Sockets{}, err
	}
	return parse(string(v4) + string(v6))
}

func parse(tables string) (s Sockets, err error) {
	callers := map[uint16][]netip.Addr{} // by local port
	for line := range strings.Lines(tables) {
		fields := strings.Fields(line)
		if len(fields) < 4 || fields[3] != listening && fields[3] != established {
			continue
		}
		local, localErr := parseAddress(fields[1])
		remote, remoteErr := parseAddress(fields[2])
		switch err := errors.Join(localErr, remoteErr); {
		case err != nil:
			return s, fmt.Errorf("cannot read the socket %q: %w", line, err)
		case fields[3] == listening && local.Addr() != resolver:
			s.Listening = append(s.Listening, local)
		case fields[3] == established && !remote.Addr().IsLoopback():
			callers[local.Port()] = append(callers[local.Port()], remote.Addr())
		}
	}
	for _, l := range s.Listening {
		s.Callers = append(s.Callers, callers[l.Port()]...)
	}
	slices.SortFunc(s.Listening, netip.AddrPort.Compare)
	slices.SortFunc(s.Callers, netip.Addr.Compare)
	return Sockets{slices.Compact(s.Listening), slices.Compact(s.Callers)}, nil
}

// parseAddress reads "0100007F:1F90". The address is written as words of 32 bits, each in the host's byte order.
func parseAddress(text string) (netip.AddrPort, error) {
	words, portText, _ := strings.Cut(text, ":")
	var raw []byte
	for ; len(words) >= 8; words = words[8:] {
		word, err := strconv.ParseUint(words[:8], 16, 32)
		if err != nil {
			return netip.AddrPort{}, err
		}
		raw = binary.NativeEndian.AppendUint32(raw, uint32(word))
	}
	addr, ok := netip.AddrFromSlice(raw)
	if !ok {
		return netip.AddrPort{}, errors.New("its address is neither IPv4 nor IPv6")
	}
	port, err := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port)), err
}

// Get never leaves the namespace, whatever host the URL names.
func (o Own) Get(ctx context.Context, url string) int { return get(ctx, url, o.dial) }

func get(ctx context.Context, url string, dial func(ctx context.Context, network, address string) (net.Conn, error)) int {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0
	}
	request.Header.Set("User-Agent", "drover")
	request.Header.Set("Accept", "*/*")
	transport := http.Transport{
		DialContext: dial, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // no certificate names the container's loopback
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return 0
	}
	_ = reply.Body.Close() // only the status counts
	return reply.StatusCode
}

// dial connects to the address on which the port is open, since a server need not listen on loopback.
func (o Own) dial(ctx context.Context, network, address string) (net.Conn, error) {
	sockets, err := o.Sockets()
	if err != nil {
		return nil, err
	}
	for _, l := range sockets.Listening {
		if strings.HasSuffix(address, fmt.Sprint(":", l.Port())) {
			return new(net.Dialer).DialContext(ctx, network, l.String()) // a wildcard is dialled as loopback
		}
	}
	return nil, errors.New("nothing listens there")
}
