package gateway

import (
	"cmp"
	"net/http"
	"time"

	"github.com/drover/drover/internal/gateway/wire"
)

const (
	bytesPerToken   = 4
	tokensPerSecond = 100  // that a model writes, or thinks unseen
	usualReply      = 1024 // tokens, where nothing better is known
	backgroundHold  = time.Hour
)

func tokensIn(size int64) int64 { return (max(0, size) + bytesPerToken - 1) / bytesPerToken }

// likelyCost is what a call reserves: its request, and as long a reply as it allows or as the agent has lately had.
func (c *call) likelyCost(size int64) int64 {
	switch {
	case c.infers():
		return tokensIn(size) + max(cmp.Or(c.request.asked().MaxOutput(), usualReply), cmp.Or(c.agent.Surplus, usualReply))
	case c.route.Kind == wire.Embedding:
		return tokensIn(size)
	}
	return max(c.agent.Surplus, usualReply)
}

// infers reports whether a model is to write a reply. On a route that the gateway does not know, only the request tells.
func (c *call) infers() bool {
	asked := c.request.asked()
	return c.route.Kind == wire.Inference || c.route.Kind == wire.Unknown && (asked.Prompts || asked.Stream)
}

// learnCost notes by how much a call cost more than its request shows. A large value fades over the next calls.
func (c *call) learnCost(u wire.Usage) {
	c.agent.Surplus = max(1, u.Tokens()-tokensIn(c.request.size()), c.agent.Surplus*3/4)
}

// outstanding is the part of a bill's reservation that has not been charged yet.
func (b *bill) outstanding() int64 {
	if b == nil || b.Final {
		return 0
	}
	return max(0, b.Reserved-b.Tokens)
}

// reserved returns what the agent's open requests, and its responses in the background, may yet spend.
func (a *agent) reserved(now time.Time) (tokens int64) {
	for c := range a.open {
		if c.bill != nil && c.bill.HeldUntil.IsZero() {
			tokens += c.bill.outstanding()
		}
	}
	for _, b := range a.Background {
		if now.Before(b.HeldUntil) {
			tokens += b.outstanding()
		}
	}
	return tokens
}

// abandoned estimates what the calls on which the agent has hung up will add to its counts.
func (a *agent) abandoned() (sum Counts) {
	for c := range a.open {
		if c.hungUp {
			tokens := c.bill.outstanding()
			sum.add(Counts{Requests: 1 - c.bill.Requests, Tokens: tokens, Estimated: tokens > 0})
		}
	}
	return sum
}

// spent returns what the call cost, with an estimate for whatever the provider has not reported.
func (c *call) spent() (u wire.Usage, estimated bool) {
	u, asked := c.reply.Usage, c.request.asked()
	if c.reply.Summed && !asked.Continues { // the request holds the whole conversation
		u.Context = min(u.Context, tokensIn(c.request.size()))
	}
	switch {
	case c.reply.Final, c.route.Kind == wire.Poll, c.route.Kind == wire.Unknown && !c.infers(): // which may be an upload
		return u, false
	case c.to.API == Gemini && c.complete && !c.reply.Failed && u.Tokens() > 0: // it gave no finishReason
		return u, false
	case c.status >= http.StatusMultipleChoices, c.status == 0 && c.broken: // no model ran
		return u, false
	case c.reply.Failed && u.Tokens() == 0 && c.reply.OutputBytes() == 0: // an error in place of a stream
		return u, false
	}
	if u.Input == 0 {
		u.Input = tokensIn(c.request.size())
		u.Context = u.Input
	}
	if !c.infers() {
		return u, true
	}
	u.Output = max(u.Output, tokensIn(c.reply.OutputBytes()))
	if !c.complete && c.request.complete() { // it was cut, and the model may have thought for all that time
		unseen := int64(time.Since(c.began).Seconds()) * tokensPerSecond
		if c.hungUp { // and need not have stopped at once
			unseen = max(unseen, usualReply, c.agent.Surplus)
		}
		u.Output = max(u.Output, min(unseen, cmp.Or(asked.MaxOutput(), unseen)))
	}
	return u, true
}
