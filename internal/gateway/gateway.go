// Package gateway is the proxy between agents and their model providers. It keeps the keys, counts tokens,
// enforces budgets, and tells from the traffic which agents are busy. [Run] is the whole of its container,
// and [Link] is drover's end of the connection to it. It needs drover only to be configured.
//
// # Requests
//
// An agent calls http://GATEWAY/SECRET/PROVIDER/PATH. Bodies are never kept, and pass byte for byte, except that
// the key is starred out of replies (see [wire.Censor]), compressed replies are unpacked, and a chat stream is asked for
// its usage. With a key,
// only inference, token counting, embeddings, the list of models, and polls of the agent's own last 64 background
// responses pass. Redirects go to the agent unfollowed. An agent may have 256 requests open, and an address
// 1,024 connections; headers may be 64 KiB.
//
// # Busy
//
// A request answers a tool call if it holds the call's ID in one of the API's fields for that. A compressed
// request cannot be read, so it is taken to answer every call that came before it. If the gateway dies under
// a request, its agent is busy for the first 45 seconds of the next run, as after any failure that clients retry.
//
// # Budgets
//
// Windows move by the minute, so a budget lifts up to a minute late and never early. Every request that is work
// counts, whether or not it succeeds. A limit on requests is exact. Under a limit on tokens each open request reserves
// what it is likely to cost, and another passes only while something is left, so the last one can pass the limit.
// To learn that cost, up to 32 MiB of a request is read before it is sent. Where the provider reports nothing, four
// bytes of the request or of the model's text are a token.
//
// # The volume
//
// config.json is the [Config], and the only file with keys. usage.jsonl has a JSON object on each line, which
// adds to an agent's counts or replaces the rest of what is known of it. It is synced within a quarter of a
// second of a change, which is what a crash can lose, and rewritten when it has doubled. Lines that cannot be
// read are skipped. If it cannot be written, the gateway serves from memory and says so in [Status].
//
// # The link
//
// The gateway dials drover and upgrades the connection. Each side then writes a JSON object on each line:
// drover's questions carry an ID that the answer repeats, and the gateway sends {"changed":true} by itself. Fields and
// questions may be added but never changed, on the link and on the volume. Each side ignores the fields that it does
// not know, and a question that the gateway does not know gives [ErrUnsupported].
package gateway

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/drover/drover/internal/gateway/wire"
	"github.com/drover/drover/internal/tasks/wake"
)

// Gateway serves agents as an http.Handler, and drover with ServeLink.
type Gateway struct {
	log, sampledLog zerolog.Logger
	fixedTransport  http.RoundTripper
	changed         wake.Signal
	room            *semaphore.Weighted // for requests that are read ahead
	closing         chan struct{}
	configuring     sync.Mutex // so that configurations are saved and used in the same order

	mu         sync.Mutex
	revision   string
	agents     map[string]*agent
	bySecret   map[[sha256.Size]byte]*agent // hashed, so that a look-up's time tells nothing; nil until configured
	upstreams  map[Provider]upstream
	transport  *http.Transport
	disk       *disk
	working    map[Provider]bool
	stranger   string
	strangerAt time.Time // of the last call by any
}

// upstream is a Provider made ready for use.
type upstream struct {
	Provider
	base          *url.URL
	key           string
	censor        *wire.Censor // nil without a key
	transport     http.RoundTripper
	refusesAsking *sync.Map // the models for which it refuses to be asked for a stream's usage
}

// Open loads what the volume holds. It uses the Dir, Log and Transport of its options.
func Open(o Options) (*Gateway, error) {
	g := &Gateway{
		log: o.Log, sampledLog: o.Log.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Minute}),
		fixedTransport: o.Transport, agents: map[string]*agent{}, working: map[Provider]bool{},
		room: semaphore.NewWeighted(readAheadRoom), closing: make(chan struct{}),
	}
	if err := g.openDisk(o.Dir); err != nil {
		return nil, fmt.Errorf("cannot use the gateway's volume: %w", err)
	}
	return g, nil
}

// Close waits for the open requests to be counted, and saves the counts. Stop serving first.
func (g *Gateway) Close() error {
	close(g.closing)
	for next := g.changed.Next(); g.serving(); next = g.changed.Next() {
		<-next
	}
	if g.transport != nil {
		g.transport.CloseIdleConnections()
	}
	return g.disk.close()
}

// serving reports whether any request is open.
func (g *Gateway) serving() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, a := range g.agents {
		if len(a.open) > 0 {
			return true
		}
	}
	return false
}

// agent returns the agent of that name, which it makes if need be.
func (g *Gateway) agent(name string) *agent {
	if g.agents[name] == nil {
		g.agents[name] = &agent{Agent: Agent{Name: name}, open: map[*call]struct{}{}}
	}
	return g.agents[name]
}

// configure saves c and then uses it. After an error nothing has changed.
func (g *Gateway) configure(c Config) error {
	g.configuring.Lock()
	defer g.configuring.Unlock()
	transport, err := prepare(c)
	if err != nil {
		return err
	}
	if err := g.disk.saveConfig(c); err != nil {
		return fmt.Errorf("cannot save the configuration on the gateway's volume: %w", err)
	}
	g.use(c, transport)
	g.log.Info().Int("agents", len(c.Agents)).Msg("configured")
	return nil
}

// prepare checks c, and returns the transport that it asks for.
func prepare(c Config) (*http.Transport, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	var roots *x509.CertPool
	if c.CACerts != "" {
		if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM([]byte(c.CACerts)) {
			return nil, errors.New("the CA certificates are not in PEM form")
		}
	}
	// HTTP/1.1 only: HTTP/2 would buffer megabytes for each slow reader, on a connection that agents share.
	return &http.Transport{
		DialContext:            dialProvider,
		TLSClientConfig:        &tls.Config{RootCAs: roots, ClientSessionCache: tls.NewLRUClientSessionCache(16)},
		TLSHandshakeTimeout:    15 * time.Second,
		IdleConnTimeout:        30 * time.Second,
		MaxIdleConnsPerHost:    64,
		MaxResponseHeaderBytes: 256 << 10,
		DisableCompression:     true,
	}, nil
}

// use makes a checked configuration the current one. An agent that it lacks loses its keys, but keeps its
// counts until they are too old, so that removing an agent and adding it again lifts no budget.
func (g *Gateway) use(c Config, transport *http.Transport) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.transport != nil {
		g.transport.CloseIdleConnections()
	}
	g.revision, g.transport, g.disk.configDamaged = c.Revision, transport, false
	g.bySecret, g.upstreams = map[[sha256.Size]byte]*agent{}, map[Provider]upstream{}
	via := g.fixedTransport
	if via == nil {
		via = transport
	}
	listed := map[*agent]bool{}
	for _, settings := range c.Agents {
		a := g.agent(settings.Name)
		a.configure(settings)
		listed[a], g.bySecret[sha256.Sum256([]byte(a.Secret))] = true, a
		for _, p := range a.Providers {
			base, _ := url.Parse(p.URL) // Validate has parsed it
			to := upstream{Provider: p, base: base, key: strings.TrimSpace(p.Key), transport: via, refusesAsking: &sync.Map{}}
			if to.key != "" {
				to.censor = wire.NewCensor(to.key)
			}
			g.upstreams[p] = to
		}
	}
	maps.DeleteFunc(g.working, func(p Provider, _ bool) bool { return g.upstreams[p].base == nil })
	for name, a := range g.agents {
		if !listed[a] {
			a.Agent, a.configured, a.memory = Agent{Name: name}, false, memory{LastBegan: a.LastBegan} // LastBegan is kept for as long as the counts
		}
		g.disk.touch(a)
	}
	g.changed.Notify()
}
