package gateway

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/gateway/wire"
)

const maxOpenRequests = 256 // of one agent

func notFound(format string, args ...any) *wire.Error {
	return &wire.Error{Status: http.StatusNotFound, Code: "not_found", Message: fmt.Sprintf(format, args...)}
}

// admit opens a call for the request, or says why not. A refused call holds as much as was found out.
func (g *Gateway) admit(r *http.Request) (*call, *wire.Error) {
	secret, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	name, path, _ := strings.Cut(rest, "/")
	secret, probes := strings.CutSuffix(secret, ProbeSuffix)
	c := &call{g: g, client: r.Context(), orphaned: probes}
	if refusal := c.identify(r, secret, name); refusal != nil {
		return c, refusal
	}
	if strings.Contains(strings.ToLower(r.Header.Get("Upgrade")), "websocket") {
		return c, &wire.Error{Status: http.StatusUpgradeRequired, Code: "upgrade_refused", Message: "WebSockets do not pass: use HTTP"}
	}
	var ok bool
	if c.route, ok = c.to.API.Route(c.to.base.Path, r.Method, path); !ok {
		return c, notFound("a path cannot hold a backslash, or a segment that is only dots")
	}
	readAhead, refusal := c.classify(r, path)
	if refusal != nil {
		return c, refusal
	}
	if readAhead {
		c.request.readAhead(c.g.room, r.ContentLength)
	}
	return c, c.open(r)
}

// identify finds the agent and the provider.
func (c *call) identify(r *http.Request, secret, provider string) *wire.Error {
	hash := sha256.Sum256([]byte(secret))
	c.g.mu.Lock()
	defer c.g.mu.Unlock()
	if c.g.bySecret == nil {
		return &wire.Error{Status: http.StatusServiceUnavailable, Message: "drover has not configured this gateway yet", Wait: time.Second}
	}
	if c.agent = c.g.bySecret[hash]; c.agent == nil {
		if !wire.Reads(r.Method) || secretForm.MatchString(secret) { // and not a look at the host, as by a monitor
			c.g.noteStranger(r.RemoteAddr)
		}
		return notFound("this URL is no agent's: `drover show NAME` gives an agent's URL")
	}
	p, ok := c.agent.provider(provider)
	if !ok {
		return notFound("%s was not given that provider: add it to the agent's x-drover.models", c.agent.Name)
	}
	c.to = c.g.upstreams[p]
	return nil
}

// classify checks the route, and says whether the request's body is needed before it is sent.
func (c *call) classify(r *http.Request, path string) (readAhead bool, _ *wire.Error) {
	c.g.mu.Lock()
	defer c.g.mu.Unlock()
	a := c.agent
	c.lists = c.route.Kind == wire.Probe && wire.Reads(r.Method)
	if c.route.Kind == wire.Poll {
		i := slices.IndexFunc(a.Background, func(b *bill) bool { return b.Response == c.route.Response && b.Provider == c.to.Name })
		switch {
		case i < 0:
			c.route.Kind = wire.Unknown // with a shared key, it could be another agent's
		case a.Background[i].Final:
			c.route.Kind = wire.Probe // it only repeats what has been counted
		default:
			c.bill = a.Background[i]
		}
	}
	kind := c.route.Kind
	if kind == wire.Unknown && c.to.key != "" {
		return false, notFound("%s does not pass, since it could escape the budget; with a key, only inference, token counting, embeddings "+
			"and the list of models do; for other routes, leave out the provider's key and give the agent its own", shortName(r.Method+" /"+path))
	}
	c.isWork = kind != wire.Probe && (kind != wire.Unknown || !wire.Reads(r.Method))
	if c.isWork && kind != wire.Embedding && kind != wire.Poll {
		c.awaited = slices.Clone(a.Calls)
	}
	c.request.watch(r, c.route, c.awaited)
	return c.route.Chat || c.isWork && kind != wire.Poll && a.Budget.limitsTokens(), nil
}

// open checks the agent's limits, and adds the call to its open ones.
func (c *call) open(r *http.Request) *wire.Error {
	c.g.mu.Lock()
	defer c.g.mu.Unlock()
	a, spends := c.agent, c.isWork && c.route.Kind != wire.Poll
	c.began = c.g.now(a)
	if spends {
		if over := c.g.overBudget(a, c.began); over != nil {
			a.outage = Outage{At: c.began, Budget: true}
			return over.refusal(a.Name, c.began)
		}
		if refusal := a.allReserved(c.began); refusal != nil {
			a.outage = Outage{At: c.began, Budget: true}
			return refusal
		}
	}
	if len(a.open) >= maxOpenRequests {
		return &wire.Error{
			Status: http.StatusTooManyRequests, Code: "too_many_open_requests", Wait: time.Second,
			Message: fmt.Sprintf("%s already has %d requests open", a.Name, maxOpenRequests),
		}
	}
	a.open[c] = struct{}{}
	if spends {
		c.bill = &bill{Provider: c.to.Name, Reserved: c.likelyCost(max(r.ContentLength, c.request.size()))}
		a.uncounted++
	}
	if c.bill != nil {
		c.reply = wire.NewReply(c.to.API)
		a.LastBegan = later(a.LastBegan, c.began)
	}
	if c.isWork {
		c.g.disk.touch(a)
		c.g.changed.Notify()
	}
	return nil
}
