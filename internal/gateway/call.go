package gateway

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/drover/drover/internal/gateway/wire"
)

const maxBackground = 64

// call is one request and its reply.
type call struct {
	g        *Gateway
	client   context.Context // ends when the agent hangs up
	agent    *agent
	to       upstream
	route    wire.Route
	isWork   bool
	lists    bool        // the models
	awaited  []*toolCall // the agent's unanswered tool calls when it began
	request  requestBody
	replying atomic.Bool // the body of the reply has begun

	// Used only by the goroutine that handles the request.
	reply         *wire.Reply // nil if the call spends no tokens
	status        int         // 0 until the provider answers
	complete      bool        // the reply's body was read to its end
	broken        bool        // the provider could not be reached, or broke off
	noted         progress
	asked         []*toolCall
	askedForUsage bool // in the agent's place

	// Guarded by Gateway.mu.
	began    time.Time
	bill     *bill
	hungUp   bool // the agent left after it had sent the whole request
	orphaned bool // it counts, but makes nobody busy: its container has exited, its agent has left it, or it is a probe's
}

// bill is what a request has been charged so far. The polls of a background response share its bill.
type bill struct {
	Provider string `json:"provider"`
	Response string `json:"response"`
	Model    string `json:"model"`
	Counts
	Final     bool      `json:"final,omitempty"`
	Reserved  int64     `json:"reserved,omitempty"`
	HeldUntil time.Time `json:"held_until,omitzero"` // the reservation of a response that goes on in the background
}

// progress is what in a reply must be known before the agent sees it.
type progress struct {
	calls                       int
	reported, final, background bool
}

// noteProgress runs before each piece of the reply goes to the agent, which may act on it at once: its next
// request must find the tool calls awaited and the tokens counted.
func (c *call) noteProgress() {
	r := c.reply
	usage := r.Usage
	if c.to.API == Gemini && !r.Final { // its last report wins, and may be lower
		usage = wire.Usage{}
	}
	p := progress{len(r.Calls), usage.Tokens() > 0, r.Final, r.Background && r.ID != ""}
	if p == c.noted {
		return
	}
	c.g.mu.Lock()
	defer c.g.mu.Unlock()
	a, now := c.agent, c.g.now(c.agent)
	if !c.orphaned && !c.hungUp {
		a.expire(time.Duration(a.ToolTimeout), now)
		for _, call := range r.Calls[c.noted.calls:] {
			c.asked = append(c.asked, a.ask(call, now))
		}
	}
	if p.background && c.bill.Response == "" {
		if c.bill.Response = r.ID; c.request.asked().Background {
			c.bill.HeldUntil = now.Add(backgroundHold)
		}
		a.Background = append(a.Background[max(0, len(a.Background)+1-maxBackground):], c.bill)
	}
	c.noted = p
	if r.Summed { // finish settles its context
		usage.Context = 0
	}
	c.charge(usage, false, now)
}

// charge brings the bill up to u, and counts the difference.
func (c *call) charge(u wire.Usage, estimated bool, now time.Time) {
	a, b := c.agent, c.bill
	unsaved := c.g.disk.touch(a)
	more := Counts{
		Requests: 1 - b.Requests, Tokens: max(0, u.Tokens()-b.Tokens), CachedTokens: max(0, u.Cached-b.CachedTokens),
		Estimated: estimated && !b.Estimated,
	}
	b.Final = b.Final || c.reply.Final
	if more == (Counts{}) {
		return
	}
	more.Estimated = estimated
	b.add(more)
	a.uncounted -= more.Requests
	if b.Model == "" {
		b.Model = shortName(cmp.Or(c.route.Model, c.request.asked().Model, c.reply.Model, "unknown"))
	}
	hour := HourUsage{Hour: now.UTC().Truncate(time.Hour), Model: b.Model, Counts: more}
	if c.converses() {
		hour.Context = u.Context
	}
	for _, l := range []*ledger{&a.ledger, unsaved} {
		l.addMinute(minute{Last: now.Round(0), Counts: more})
		l.addHour(hour)
	}
	c.g.overBudget(a, now)
	c.g.changed.Notify()
}

// converses reports whether the call is a part of the agent's conversation.
func (c *call) converses() bool { return c.route.Kind == wire.Inference || c.route.Kind == wire.Poll }

// finish closes the call, however it ended.
func (c *call) finish() {
	c.g.mu.Lock()
	defer c.g.mu.Unlock()
	defer c.g.changed.Notify()
	a, now := c.agent, c.g.now(c.agent)
	delete(a.open, c)
	if c.isWork {
		c.g.disk.touch(a)
	}
	current, _ := a.provider(c.to.Name)
	if c.reply == nil {
		// An agent that is refused the list may never make another call. But a good key, too, may lack the right to it.
		if c.lists && c.status >= http.StatusUnauthorized && c.status <= http.StatusForbidden && a.configured && current == c.to.Provider {
			c.g.forbidden(a, current.Name, now)
			c.g.disk.touch(a)
		}
		return
	}
	usage, estimated := c.spent()
	c.charge(usage, estimated, now)
	if c.infers() && !estimated && usage.Tokens() > 0 {
		c.learnCost(usage)
	}
	if !a.configured {
		return
	}
	failed := c.broken || c.reply.Failed
	succeeded := c.status/100 == 2 && !failed
	if succeeded {
		a.outage = Outage{}
	} else if c.broken || c.status/100 == 2 || c.status == http.StatusTooManyRequests || c.status >= http.StatusInternalServerError || c.reply.NoCredit(c.status) {
		a.outage = Outage{At: now}
	}
	switch {
	case current != c.to.Provider: // the provider's settings changed during the call, so its result says nothing about the new key
	case succeeded:
		c.g.accepted(a, current)
	case c.reply.DeadKey(c.status):
		c.g.refused(a, current.Name, DeadKey, now)
	case c.reply.NoCredit(c.status):
		c.g.refused(a, current.Name, NoCredit, now)
	case c.status == http.StatusForbidden:
		c.g.forbidden(a, current.Name, now)
	}
	if c.orphaned {
		return
	}
	c.noteAnswers(succeeded)
	for _, call := range c.asked {
		call.At = now // the tool's time begins when the reply ends
		if failed || slices.Contains(c.reply.ServerRan, call.ID) {
			a.drop(call)
		}
	}
	a.LastReply = now
	a.WillRetry = c.status == http.StatusTooManyRequests || c.status >= http.StatusInternalServerError ||
		c.reply.Paused || failed && c.status < http.StatusMultipleChoices
	if succeeded && c.converses() && usage.Context > 0 {
		a.Context = usage.Context
		if a.RolloverAt > 0 && a.Context >= a.RolloverAt {
			a.ContextFullAt = later(a.ContextFullAt, c.began)
		}
	}
}

// noteAnswers ends the wait for the tool calls that a successful request carried. One that failed will be sent
// again, so the wait goes on, but it still shows that those tools get answers.
func (c *call) noteAnswers(succeeded bool) {
	for i, call := range c.awaited {
		if c.request.carries(i) {
			c.agent.learn(call.Name, true)
			if succeeded {
				c.agent.drop(call)
			}
		}
	}
}
