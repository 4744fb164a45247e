package gateway

import (
	"slices"
	"time"

	"github.com/drover/drover/internal/gateway/wire"
)

const (
	retrySettle  = 45 * time.Second // covers the backoff of the SDKs' retries
	maxToolCalls = 256
	maxTools     = 512
)

// activity is what keeps an agent busy between its requests.
type activity struct {
	Calls []*toolCall `json:"calls,omitempty"` // unanswered, oldest first; expired ones stay, since a late answer shows that the tool gets answers
	// Answered holds true for a tool that has ever been answered, and false for one whose calls have only expired.
	Answered  map[string]bool `json:"answered,omitempty"`
	LastReply time.Time       `json:"last_reply,omitzero"`
	WillRetry bool            `json:"will_retry,omitempty"`
	WasOpen   bool            `json:"was_open,omitempty"` // a request was open when this was saved
}

type toolCall struct {
	wire.ToolCall
	At      time.Time `json:"at"`
	Expired bool      `json:"expired,omitempty"` // or never waited for
}

// ask notes that a reply asked for a tool.
func (a *activity) ask(call wire.ToolCall, now time.Time) *toolCall {
	if len(a.Calls) >= maxToolCalls {
		i := max(0, slices.IndexFunc(a.Calls, func(c *toolCall) bool { return c.Expired }))
		a.Calls = slices.Delete(a.Calls, i, i+1)
	}
	answered, known := a.Answered[call.Name]
	asked := &toolCall{ToolCall: call, At: now, Expired: known && !answered}
	a.Calls = append(a.Calls, asked)
	return asked
}

// drop stops waiting for a call.
func (a *activity) drop(call *toolCall) {
	a.Calls = slices.DeleteFunc(a.Calls, func(c *toolCall) bool { return c == call })
}

// learn notes whether a tool's call was answered. A tool that has been answered once stays marked as answered.
func (a *activity) learn(tool string, answered bool) {
	was, known := a.Answered[tool]
	if tool == "" || was || !known && len(a.Answered) >= maxTools {
		return
	}
	if a.Answered == nil {
		a.Answered = map[string]bool{}
	}
	a.Answered[tool] = answered
}

// expire gives up on the calls that have waited too long.
func (a *activity) expire(timeout time.Duration, now time.Time) {
	for _, c := range a.Calls {
		if !c.Expired && now.Sub(c.At) >= timeout {
			c.Expired = true
			a.learn(c.Name, false)
		}
	}
}

// openSince returns when the oldest open request that is work began, or zero.
func (a *agent) openSince() (since time.Time) {
	for c := range a.open {
		if c.isWork && !c.orphaned && (since.IsZero() || c.began.Before(since)) {
			since = c.began
		}
	}
	return since
}

// busy returns why the agent is busy, or nil.
func (a *agent) busy(now time.Time) *Busy {
	if since := a.openSince(); !since.IsZero() {
		return &Busy{Cause: RequestOpen, Since: since}
	}
	a.expire(time.Duration(a.ToolTimeout), now)
	for _, c := range slices.Backward(a.Calls) {
		if !c.Expired {
			return &Busy{Cause: ToolRunning, Tool: shortName(c.Name), Since: c.At, Until: c.At.Add(time.Duration(a.ToolTimeout))}
		}
	}
	cause, wait := Settling, time.Duration(a.Settle)
	if a.WillRetry {
		cause, wait = Retrying, max(wait, retrySettle)
	}
	if until := a.LastReply.Add(wait); now.Before(until) {
		return &Busy{Cause: cause, Since: a.LastReply, Until: until}
	}
	return nil
}

// exited forgets the work of a container that was gone by that time, and keeps its successor's.
func (a *agent) exited(at, now time.Time) {
	a.expire(time.Duration(a.ToolTimeout), now)
	for c := range a.open {
		c.orphaned = c.orphaned || !c.began.After(at)
	}
	if a.LastBegan.After(at) {
		a.Calls = slices.DeleteFunc(a.Calls, func(c *toolCall) bool { return !c.At.After(at) })
	} else { // a request may have ended after the exit, but before drover reported the exit
		a.Calls, a.LastReply, a.WillRetry, a.Context = nil, time.Time{}, false, 0
	}
	if !a.ContextFullAt.After(at) {
		a.ContextFullAt = time.Time{}
	}
}
