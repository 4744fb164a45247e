// Package ports tells which TCP ports a container listens on, who is connected to them, and how they answer HTTP.
// It runs in a worker that shares the container's network namespace, so it needs no capability and no tool in the image.
// On the engine's own host, Outside often spares that worker.
package ports

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/netip"
	"net/url"
	"strconv"
	"sync"
	"time"
)

// Command is drover's hidden command that must call Serve with Own.
const Command = "ports"

// Sockets is the TCP sockets of a network namespace.
type Sockets struct {
	Listening []netip.AddrPort
	Callers   []netip.Addr // of the established incoming connections, loopback aside
}

// Network is a network namespace.
type Network interface {
	Sockets() (Sockets, error)
	// Get asks whatever listens on the URL's port, and follows no redirect. It returns 0 if no HTTP status comes back.
	Get(ctx context.Context, url string) int
}

type question struct {
	URLs    []string
	Timeout time.Duration
}

// Sight is what one look has found.
type Sight struct {
	Sockets
	Statuses map[string]int // by URL
}

// Serve answers a Client until its input ends.
func Serve(ctx context.Context, n Network, in io.Reader, out io.Writer) error {
	for questions := json.NewDecoder(in); ; {
		var q question
		if err := questions.Decode(&q); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		sockets, err := n.Sockets()
		if err != nil {
			return err
		}
		if err := json.NewEncoder(out).Encode(Sight{sockets, getAll(ctx, n, q)}); err != nil {
			return err
		}
	}
}

func getAll(ctx context.Context, n Network, q question) map[string]int {
	ctx, cancel := context.WithTimeout(ctx, q.Timeout)
	defer cancel()
	var mu sync.Mutex
	var all sync.WaitGroup
	statuses := map[string]int{}
	for _, url := range q.URLs {
		all.Go(func() {
			status := n.Get(ctx, url)
			mu.Lock()
			defer mu.Unlock()
			statuses[url] = status
		})
	}
	all.Wait()
	return statuses
}

// Client is drover's end of a worker's stream.
type Client struct {
	questions *json.Encoder
	answers   *json.Decoder
}

// NewClient returns a client of the worker on that stream.
func NewClient(stream io.ReadWriter) *Client {
	return &Client{json.NewEncoder(stream), json.NewDecoder(stream)}
}

// Look reads the sockets, and gives each URL that long to answer.
func (c *Client) Look(timeout time.Duration, urls ...string) (s Sight, err error) {
	if err = c.questions.Encode(question{urls, timeout}); err == nil {
		err = c.answers.Decode(&s)
	}
	return s, err
}

// Open reports whether anything listens on the port, and whether that can be reached from outside.
func (s Sockets) Open(port int) (open, outside bool) {
	for _, l := range s.Listening {
		if int(l.Port()) == port {
			open, outside = true, outside || !l.Addr().IsLoopback()
		}
	}
	return open, outside
}

// PortOf returns a URL's port, or 0.
func PortOf(address string) int {
	u, err := url.Parse(address)
	if err != nil {
		return 0
	}
	port, _ := strconv.Atoi(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	return port
}
