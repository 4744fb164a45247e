package gateway

import (
	"context"
	"strings"
	"time"
)

const (
	hangUpGrace  = 2 * time.Second // clients leave at the last event that they need, and the usage comes after that
	longestReply = 10 * time.Minute
)

// outlast returns the context of the call to the provider, which goes on for a while after the agent has hung up.
// A stream is then cut, which stops the model. Any other reply is billed whole, so it is awaited for its usage.
func (c *call) outlast() (_ context.Context, done func()) {
	if c.bill == nil || c.route.Response != "" {
		return context.WithCancel(c.client)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.client))
	wait := func(d time.Duration) bool {
		select {
		case <-time.After(d):
			return true
		case <-ctx.Done():
		case <-c.g.closing:
		}
		return false
	}
	stop := context.AfterFunc(c.client, func() {
		defer cancel()
		if !c.request.complete() {
			return
		}
		c.note(func() { c.hungUp = true })
		streams := c.request.asked().Stream || strings.Contains(c.route.Path, ":stream")
		if wait(hangUpGrace) && !streams && !c.replying.Load() {
			c.note(func() {
				if _, open := c.agent.open[c]; open && !c.orphaned {
					c.orphaned, c.agent.LastReply, c.agent.WillRetry = true, time.Now(), true // it timed out, most likely
				}
			})
			wait(longestReply)
		}
	})
	return ctx, func() {
		stop()
		cancel()
	}
}

// note changes what the gateway's lock guards.
func (c *call) note(change func()) {
	c.g.mu.Lock()
	defer c.g.mu.Unlock()
	change()
	c.g.disk.touch(c.agent)
	c.g.changed.Notify()
}
