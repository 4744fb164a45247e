package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

const (
	stopGrace      = 5 * time.Second
	firstRedial    = 50 * time.Millisecond
	slowestRedial  = time.Second
	restAfter      = 40 * time.Second // idle connections to providers have closed by then
	maxConnections = 1024             // from one address
)

// Options say where a gateway runs.
type Options struct {
	Dir       string                                            // its volume
	Listener  net.Listener                                      // for agents; if nil, port 80
	Dial      func(context.Context) (io.ReadWriteCloser, error) // opens the link to drover: see Dialer
	Log       zerolog.Logger
	Transport http.RoundTripper // to providers; if nil, the network, with the Config's certificates
}

// Run is the gateway's process. When ctx ends, open requests get five seconds, and the counts are saved.
func Run(ctx context.Context, o Options) (err error) {
	log.SetOutput(io.Discard) // net/http quotes there what a provider sends out of turn
	g, err := Open(o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	if o.Listener == nil {
		if o.Listener, err = net.Listen("tcp", ":80"); err != nil {
			return err
		}
	}
	server := &http.Server{
		Handler: g, ConnState: limitConnections(maxConnections), ErrorLog: log.New(g.sampledLog, "", 0),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	g.log.Info().Stringer("address", o.Listener.Addr()).Msg("serving")

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() { g.keepLinked(ctx, o.Dial) })
	running.Go(func() { g.returnMemoryAtRest(ctx) })
	running.Go(func() {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.Background(), stopGrace)
		defer cancel()
		if server.Shutdown(grace) != nil {
			g.log.Warn().AnErr("error", server.Close()).Msg("cut the requests that were still open")
		}
	})
	if err := server.Serve(o.Listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// keepLinked dials drover whenever there is no link, and logs each new reason why there is none.
func (g *Gateway) keepLinked(ctx context.Context, dial func(context.Context) (io.ReadWriteCloser, error)) {
	var lastReason string
	for wait := firstRedial; ctx.Err() == nil; wait = min(2*wait, slowestRedial) {
		conn, err := dial(ctx)
		if err == nil {
			g.log.Info().Msg("linked to drover")
			began := time.Now()
			err, lastReason = g.ServeLink(ctx, conn), ""
			if time.Since(began) > slowestRedial {
				wait = firstRedial
			}
		}
		if reason := fmt.Sprint(err); reason != lastReason && ctx.Err() == nil {
			g.log.Warn().Str("cause", reason).Msg("no link to drover; agents are still served")
			lastReason = reason
		}
		sleep(ctx, wait)
	}
}

// returnMemoryAtRest hands back what a burst of requests took, which the runtime would keep for minutes.
func (g *Gateway) returnMemoryAtRest(ctx context.Context) {
	for ctx.Err() == nil {
		changed := g.changed.Next()
		sleep(ctx, restAfter)
		select {
		case <-changed:
			continue
		case <-ctx.Done():
			return
		default:
		}
		runtime.GC() // a sync.Pool lets go only at the second collection
		debug.FreeOSMemory()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// limitConnections closes an address's connections beyond the limit, so that one container cannot take them all.
func limitConnections(limit int) func(net.Conn, http.ConnState) {
	var mu sync.Mutex
	open := map[string]int{}
	return func(conn net.Conn, state http.ConnState) {
		if state == http.StateActive || state == http.StateIdle {
			return
		}
		host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
		mu.Lock()
		defer mu.Unlock()
		if state == http.StateNew {
			if open[host]++; open[host] > limit {
				_ = conn.Close() // the server then reports it closed
			}
		} else if open[host]--; open[host] == 0 {
			delete(open, host)
		}
	}
}

// Health returns nil if the gateway at address answers; empty is the one in this container. A gateway is healthy
// without drover, and before it is configured.
func Health(ctx context.Context, address string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+cmp.Or(address, "127.0.0.1:80")+healthPath, nil)
	if err != nil {
		return err
	}
	res, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return fmt.Errorf("the gateway does not answer: %w", err)
	}
	if res.StatusCode != http.StatusNoContent {
		err = fmt.Errorf("the gateway answered %s", res.Status)
	}
	return errors.Join(err, res.Body.Close())
}
